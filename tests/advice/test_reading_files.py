"""Advice on which files to read, in which format, and on the limits of their size."""

from contextlib import ExitStack
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from tests.advice.following import Case, Remedy, build, following

TABLE = "n,word\n1,a\n2,b\n"
ROWS = {"n": [1, 2], "word": ["a", "b"]}
SERIES = "@problemName walks\n@classLabel true slow fast\n@data\n1,2:slow\n3,4:fast\n"
TAGGED = "Ada B-PER\nsings O\n\nRome B-LOC\n"
OR_A_TABLE = "If it is a table, use --format csv."
NAMED_BY_DATES = "are named by dates that don't sort by time"
FORECAST = {"source": [[[1], [2]]], "target": [[[3]]]}
STEPS = np.array([(1, 2), (3, 4)], [("x", "i8"), ("y", "i8")])


def array(values):
    def save(path):
        with path.open("wb") as file:
            np.save(file, values)

    return save


def steps(*values):
    return "x\n" + "".join(f"{value}\n" for value in values)


def limit(name, value, *modules):
    """Returns a `patch` that lowers a limit in these modules of `readers`."""

    def patch():
        stack = ExitStack()
        for module in modules:
            stack.enter_context(mock.patch(f"readers.{module}.{name}", value))
        return stack

    return patch


def misnamed(says, name):
    return Case(says, {name: TABLE}, f"--input {name}", Remedy("--format <csv>", gives=ROWS))


FOLDERS = {
    "a folder within a folder": Case(
        "is a folder within a folder, so either may be the label.",
        {"in/ada/sit/1.csv": steps(1), "in/bo/run/2.csv": steps(2)},
        "--input in --per-file",
        Remedy("--input 'in/{label}/**'", without="--input", gives={"label": ["ada", "bo"]}),
        Remedy("--input 'in/*/{label}/**'", without="--input", gives={"label": ["sit", "run"]}),
        Remedy(
            "--input 'in/**'", without="--input", gives=lambda b: list(b.features) == ["sequence"]
        ),
    ),
    "folders within folders of splits": Case(
        "is a folder within a folder, so either may be the label.",
        {"in/train/sit/ada/1.csv": steps(1), "in/test/sit/bo/2.csv": steps(2)},
        "--input in --per-file",
        *(
            Remedy(flag, without="--input", gives=lambda b: b.column("sequence", "test") == [[[2]]])
            for flag in (
                "--input 'in/{split}/{label}/**'",
                "--input 'in/*/{label}/**'",
                "--input 'in/**'",
            )
        ),
    ),
    "a file beside the folders of labels": Case(
        "Move it, narrow --input, or skip such files with --on-error skip.",
        {"in/sit/1.csv": steps(1), "in/run/2.csv": steps(2), "in/3.csv": steps(3)},
        "--input in --per-file",
        Remedy(
            files={"in/3.csv": None, "in/run/3.csv": steps(3)},
            gives={"label": ["sit", "run", "run"]},
        ),
        Remedy("--input <'in/{label}/*'>", without="--input", gives={"label": ["sit", "run"]}),
        Remedy("--on-error skip", gives={"label": ["sit", "run"]}),
    ),
    "a file that names no split": Case(
        "Narrow --input to leave that file out, or give each split's files with",
        {"in/train.csv": steps(1, 2), "in/test.csv": steps(3), "in/more.csv": steps(4)},
        "--input in",
        Remedy("--input <'in/{train,test}.csv'>", without="--input", gives={"x": [1, 2, 3]}),
        Remedy(
            "--split-input <'train=in/{train,more}.csv'> --split-input <test=in/test.csv>",
            without="--input",
            gives=lambda built: sorted(built.column("x", "train")) == [1, 2, 4],
        ),
        Remedy("--splits train=0.8,validation=0.1,test=0.1", gives={"x": [1, 2, 3, 4]}),
    ),
    "pooled files that each number their sequences": Case(
        "put a field such as {part} in the pattern, and add it to --sequence-id.",
        {"in/train.csv": "unit,x\n1,1\n1,2\n", "in/test.csv": "unit,x\n1,3\n"},
        "--input 'in/{part}.csv' --sequence-id unit --drop part --splits train=1",
        Remedy(
            "--sequence-id <unit,part>",
            gives={"sequence": [[[1], [2]], [[3]]]},
        ),
        warns=True,
    ),
    "a series in files that are named by days": Case(
        NAMED_BY_DATES,
        {"in/31-12-2019.csv": steps(1, 2), "in/01-01-2020.csv": steps(3)},
        "--input in --window 2 --horizon 1 --splits train=1",
        Remedy("--input <'in/{date}.csv'> --order-by date", without="--input", gives=FORECAST),
    ),
    "a series in files that are named by months": Case(
        NAMED_BY_DATES,
        {"in/jan.csv": steps(1, 2), "in/feb.csv": steps(3)},
        "--input in --window 2 --horizon 1 --splits train=1",
        Remedy("--input <in/jan.csv> --input <in/feb.csv>", without="--input", gives=FORECAST),
    ),
    "a file that no job committed": Case(
        "Leave it out of --input, or run that job again.",
        {"a.csv": TABLE, "job/part-0-tid-7-a.csv": "n,word\n3,c\n", "job/_started_7": ""},
        "--input a.csv --input job",
        Remedy("--input <a.csv>", without="--input", gives=ROWS),
        Remedy(files={"job/_committed_7": '{"added": ["part-0-tid-7-a.csv"]}'}, gives=3),
    ),
    "a built dataset": Case(
        "For its records as they are stored, use {}.",
        {"a.csv": TABLE},
        "--input first",
        Remedy("--input 'first/shards-*/*.tfrecord*'", without="--input", gives=ROWS),
        before="--input a.csv --output first",
    ),
    "an empty image": Case(
        "is empty. Remove it, or leave it out of --input.",
        {"in/a.png": b"a", "in/b.png": b""},
        "--input in",
        Remedy(files={"in/b.png": None}, gives={"bytes": ["a"]}),
        Remedy("--input <in/a.png>", without="--input", gives={"bytes": ["a"]}),
    ),
    "an empty table": Case(
        ("the file has no rows of data", "with --on-error skip."),
        {"in/a.csv": TABLE, "in/b.csv": ""},
        "--input in",
        Remedy(files={"in/b.csv": None}, gives=ROWS),
        Remedy("--on-error skip", gives=ROWS),
    ),
    "a bad row in a file that is one example": Case(
        "such files with --on-error skip.",
        {"in/a.csv": "x,y\n1,2\n", "in/b.csv": "x,y\n3,4\n5,6\n7,8,9\n"},
        "--input in --per-file",
        Remedy("--on-error skip", gives={"sequence": [[[1, 2]]]}),
    ),
}

OTHER_FORMATS = {
    "Parquet under another name": Case(
        "this is a Parquet file.\nUse --format parquet.",
        {"a.dat": pd.DataFrame(ROWS).to_parquet},
        "--input a.dat",
        Remedy("--format parquet", gives=ROWS),
    ),
    "an array under another name": Case(
        "this is a NumPy array.\nUse --format npy.",
        {"a.dat": array([1, 2])},
        "--input a.dat",
        Remedy("--format npy", gives={"c0": [1, 2]}),
    ),
    "JSON under another name": Case(
        ("JSON.\nUse --format jsonl.", OR_A_TABLE),
        {"a.txt": '{"n": 1}\n{"n": 2}\n'},
        "--input a.txt",
        Remedy("--format jsonl", gives={"n": [1, 2]}),
    ),
    "a JSON array under another name": Case(
        "JSON.\nUse --format jsonl.",
        {"a.txt": '[\n {"n": 1},\n {"n": 2}\n]\n'},
        "--input a.txt",
        Remedy("--format jsonl", gives={"n": [1, 2]}),
    ),
    "time series under another name": Case(
        "a .ts file of time series.\nUse --format ts.",
        {"a.txt": SERIES},
        "--input a.txt",
        Remedy("--format ts", gives={"label": ["slow", "fast"]}),
    ),
    "tagged tokens under another name": Case(
        ("CoNLL, with a row for each token.\nUse --format conll.", OR_A_TABLE),
        {"a.txt": TAGGED.replace(" ", "\t")},
        "--input a.txt --no-header",
        Remedy("--format conll", gives={"c0": [["Ada", "sings"], ["Rome"]]}),
        Remedy("--format csv", gives={"c0": ["Ada", "sings", "Rome"]}),
    ),
    "ARFF": Case(
        "read the rows below its @data line with --skip-rows, --column-names and --na-values '?'.",
        {"a.arff": "@relation r\n@attribute n real\n@attribute word string\n@data\n1,a\n?,b\n"},
        "--input a.arff",
        Remedy(
            "--skip-rows <4> --column-names <n,word> --na-values '?'",
            gives={"n": [1.0, float("nan")], "word": ["a", "b"]},
        ),
    ),
    "a table named as Parquet": misnamed(
        "can't be read as Parquet: {}\nCopy it again", "a.parquet"
    ),
    "a table named as an array": misnamed(
        "Save it with numpy.save, or give its --format.", "a.npy"
    ),
    "a table named as time series": misnamed("of time series. Give its --format.", "a.ts"),
    "a table named as records": misnamed(
        "{} {}.\nCopy it again if it is damaged, or give its --format.", "a.tfrecord"
    ),
    "time series with their times": Case(
        "a row for each step, and read that with --sequence-id and --order-by.",
        {"in/a.ts": "@timeStamps true\n@data\n(0,5),(1,6)\n"},
        "--input in",
        Remedy(
            "--sequence-id <id> --order-by <time>",
            files={"in/a.ts": None, "in/a.csv": "id,time,x\n1,1,6\n1,0,5\n"},
            gives={"sequence": [[[5], [6]]]},
        ),
    ),
}

ARRAYS = {
    "several records in a file that is one example": Case(
        "use a pattern such as '{id}.npy' with --sequence-id id",
        {"a.npy": array(STEPS)},
        "--input '{id}.npy' --per-file",
        Remedy(
            "--sequence-id id",
            without="--per-file",
            gives={"sequence": [[[1, 2], [3, 4]]]},
        ),
        Remedy(without="--per-file", gives={"x": [1, 3]}),
    ),
    "an array that holds no pairs": Case(
        "--pair-array needs (n, 2, length).",
        {"a.npy": array([[1, 2, 3], [4, 5, 6]])},
        "--input a.npy --pair-array",
        Remedy(files={"a.npy": array([[[1, 2], [3, 4]]])}, gives={"target": [[3, 4]]}),
        Remedy(without="--pair-array", gives={"c0": [1, 4]}),
    ),
    "too few names for an array": Case(
        "--column-names gives {}. Name every column",
        {"a.npy": array([[1, 2], [3, 4]])},
        "--input a.npy --column-names x",
        Remedy("--column-names <x,y>", gives={"y": [2, 4]}),
    ),
    "a name that an array lacks": Case(
        "To name them, use --column-names.",
        {"a.npy": array([[1, 2], [3, 4]])},
        "--input a.npy --select y",
        Remedy("--column-names <x,y>", gives={"y": [2, 4]}),
    ),
    "an array of objects": Case(
        "save one file each and read them with --per-file.",
        {"in/a.npy": array(np.array([[1, 2], [3]], object))},
        "--input in",
        Remedy(files={"in/a.npy": array([1, 2, 3])}, gives={"c0": [1, 2, 3]}),
        Remedy(
            "--per-file",
            files={"in/a.npy": array([1, 2]), "in/b.npy": array([3])},
            gives={"sequence": [[[1], [2]], [[3]]]},
        ),
    ),
}

TOKENS = {
    "a comment among tokens": Case(
        "If it is a comment, give the comment prefix with --comment.",
        {"a.conll": "Ada B-PER\n# checked by hand\nsings O\n\nRome B-LOC\n"},
        "--input a.conll",
        Remedy("--comment <'#'>", gives={"c0": [["Ada", "sings"], ["Rome"]]}),
        Remedy("--on-error skip", gives={"c0": [["Rome"]]}),
    ),
    "too few names for tokens": Case(
        "Name every column, and leave those that you don't need out with --drop.",
        {"a.conll": TAGGED},
        "--input a.conll --column-names token",
        Remedy(
            "--column-names <token,tag> --drop <tag>", gives=lambda b: list(b.features) == ["token"]
        ),
    ),
}

LIMITS = {
    "too many columns": Case(
        "such as one cell read with --type COL=list:float32.",
        {"a.csv": "1,2,3,4\n5,6,7,8\n"},
        "--input a.csv",
        Remedy(
            "--type <v=list:float32>",
            files={"a.csv": "v\n1 2 3 4\n5 6 7 8\n"},
            gives={"v": [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]},
        ),
        patch=limit("MAX_COLUMNS", 3, "formats.csv.header"),
    ),
    "too many columns in an array": Case(
        "Save it with a third axis",
        {"a.npy": array([[1, 2, 3, 4]])},
        "--input a.npy",
        Remedy(
            files={"a.npy": array(np.array([[1, 2, 3, 4]])[..., None])},
            gives={"tensor": [[[1], [2], [3], [4]]]},
        ),
        patch=limit("MAX_COLUMNS", 3, "formats.npy"),
    ),
    "a quote that makes a row too long": Case(
        "If a stray quote runs its lines together, use --no-quoting.",
        {"a.csv": 'n,word\n1,"a\n' + "2,b\n" * 30},
        "--input a.csv",
        Remedy("--no-quoting", gives=31),
        patch=limit("MAX_ROW_BYTES", 100, "formats.csv.parse"),
    ),
    "a sentence that is too long": Case(
        "Put a blank line between sentences, or give another --format.",
        {"a.conll": "word O\n" * 40},
        "--input a.conll --chunk-size 100",
        Remedy(files={"a.conll": "word O\nword O\n\n" * 20}, gives=20),
        Remedy("--format <lines>", gives=40),
        patch=limit("MAX_ROW_BYTES", 100, "formats.conll"),
    ),
    "a file that is too large to read whole": Case(
        "which is the limit for a file that is read whole.",
        {"in/a.csv": steps(*range(60))},
        "--input 'in/{id}.csv' --per-file --chunk-size 100",
        Remedy(files={"in/a.csv": steps(*range(30)), "in/b.csv": steps(*range(30, 60))}, gives=2),
        Remedy(
            "--sequence-id <id>",
            without="--per-file",
            gives={"sequence": [[[n] for n in range(60)]]},
        ),
        patch=limit("MAX_SAMPLE_BYTES", 100, "files.content"),
    ),
}

CASES = FOLDERS | OTHER_FORMATS | ARRAYS | TOKENS | LIMITS

test_the_advice_works = following(CASES, "JSON under another name")


@pytest.mark.parametrize("name, text", [("a.csv", ""), ("a.jsonl", "{oops}\n")])
def test_skipping_is_not_advised_where_no_row_would_be_left(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    status, printed = build(["--input", str(tmp_path / name), "--output", str(tmp_path / "out")])
    assert status == 1
    assert name in printed
    assert "--on-error" not in printed
