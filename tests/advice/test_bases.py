"""Advice under --like and --append, which refuse to change most of a dataset's flags."""

import json
from contextlib import chdir
from pathlib import Path

import pyarrow as pa

from tests.advice.following import Case, Remedy, facts, following
from tests.advice.inputs import has_splits, rows, table, writing
from tests.beam_jobs.basis.test_continued_series import forget_last_rows
from tests.building import Workshop

FILES = {"a.csv": rows(), "b.csv": rows(10, 20)}
FIRST, ALL_FILES = "--input a.csv --label y", "--input [ab].csv --label y"
APPEND, LIKE = "--input b.csv --append", "--input b.csv --like out --output new"
HEADER = "n,x,town,y\n"
NEW_CLASS = FILES | {"b.csv": HEADER + "30,1.5,t1,A\n31,1.5,t1,b\n"}
TEXT_FOR_NUMBER = FILES | {"b.csv": HEADER + "30,heavy,t1,a\n31,1.5,t1,b\n"}
RUNNING_TOTAL = """import pyarrow.compute as pc

def total(rows):
    return rows.append_column("total", pc.cumulative_sum(rows["x"]))
"""
WINDOWS = "--split-by-time t --window 3 --horizon 1 --stride 1"
FORECAST = f"--map f.py:total {WINDOWS}"
SAME = {"f.py": "def same(rows):\n    return rows\n"}
KEEPING_NUMBERS = "--overwrite --like <out> --splits <train=0.8,test=0.2>"


def anew(flags="--overwrite", **more):
    """Returns the remedy of running the first build again, on all the files."""
    return Remedy(flags, command=ALL_FILES, **more)


def has_classes(*classes):
    return lambda built: tuple(built.manifest["label"]["classes"]) == classes


def build_in_another_folder():
    with chdir("first"):
        Workshop(".").build(input="data/*.csv", output="../out")


def forget_files():
    """Makes the dataset one of a release that did not record its files."""
    manifest = json.loads(Path("out/manifest.json").read_text())
    del manifest["settled"]
    Path("out/manifest.json").write_text(json.dumps(manifest))


CASES = {
    "no dataset to add to": Case(
        ("needs a dataset, and", "Build it first, without"),
        FILES,
        APPEND,
        Remedy(without="--append", gives=10),
    ),
    "folds to follow": Case(
        "needs a dataset, and",
        FILES,
        LIKE,
        Remedy("--like <out/fold-0>", gives=10),
        before=f"{FIRST} --folds 2",
    ),
    "a type that --append can't change": Case(
        ("{} can't change {}. {}", "run its first command on all the files"),
        TEXT_FOR_NUMBER,
        APPEND,
        anew("--type x=string --overwrite", gives=22),
        Remedy("--na-values <heavy>", gives=22),
        Remedy("--on-error skip", gives=21),
        before=FIRST,
    ),
    "a type that --like can't change": Case(
        "rebuild the original dataset",
        TEXT_FOR_NUMBER,
        LIKE,
        Remedy(before=(f"{FIRST} --type x=string --overwrite",), gives={"x": ["heavy", "1.5"]}),
        Remedy("--type x=string", without="--like", gives={"x": ["heavy", "1.5"]}),
        Remedy("--na-values <heavy>", gives=2),
        Remedy("--on-error skip", gives=1),
        before=FIRST,
    ),
    "a warning whose flag --append can't change": Case(
        ("is among the tokens of", "{} can't change {}. {}"),
        {"a.jsonl": '{"ids": [4, 5]}\n{"ids": [7]}\n', "b.jsonl": '{"ids": [0]}\n'},
        "--input b.jsonl --append",
        Remedy("--vocabulary <ids> --overwrite", command="--input *.jsonl", gives=3),
        before="--input a.jsonl",
        warns=True,
    ),
    "a working folder with other files": Case(
        "points somewhere else from the current folder",
        {"first/data/a.csv": rows(), "data/b.csv": rows(10, 20)},
        "--append",
        Remedy("--input <data/b.csv>", gives=30),
        before=(build_in_another_folder,),
    ),
    "a dataset of a frame": Case(
        "was not built from files alone",
        FILES,
        "--append",
        Remedy("--input <b.csv>", gives=11),
        before=(
            lambda: Workshop(".").build(input=pa.table({"n": [1]}), output="out", splits="train=1"),
        ),
    ),
    "a function that needs the earlier steps": Case(
        "can't pass it the earlier rows",
        {
            "a.csv": table("t,x", lambda n: (n, n + 0.5), 40),
            "b.csv": table("t,x", lambda n: (n, n + 0.5), 20, 40),
            "f.py": RUNNING_TOTAL,
        },
        f"{APPEND} --map f.py:total",
        Remedy("--overwrite", command=f"--input [ab].csv {FORECAST}", gives=57),
        before=f"--input a.csv {FORECAST}",
    ),
    "no last rows": Case(
        "did not save its last rows",
        {
            "a.csv": table("t,x", lambda n: (n, n + 0.5), 40),
            "b.csv": table("t,x", lambda n: (n, n + 0.5), 20, 40),
        },
        APPEND,
        Remedy("--overwrite", command=f"--input [ab].csv {WINDOWS}", gives=57),
        before=(f"--input a.csv {WINDOWS}", lambda: forget_last_rows(Path("out"))),
        warns=True,
    ),
    "a changed flag": Case(
        "reuses the options of",
        FILES,
        f"{APPEND} --drop town",
        Remedy(without="--drop", gives=30),
        before=FIRST,
    ),
    "a function that is not given again": Case(
        "is never run automatically",
        FILES | SAME,
        APPEND,
        Remedy("--map f.py:same", gives=30),
        before=f"{FIRST} --map f.py:same",
    ),
    "a dataset that can't grow": Case(
        ("can't add to a dataset that was built with", "To keep its classes and token ids"),
        FILES,
        APPEND,
        Remedy("--overwrite", command=f"{ALL_FILES} --dedupe", gives=30),
        Remedy(
            KEEPING_NUMBERS,
            command=f"{ALL_FILES} --dedupe",
            gives=has_splits(train=24),
        ),
        before=f"{FIRST} --dedupe",
    ),
    "a dataset of an early release": Case(
        "did not record them",
        FILES,
        APPEND,
        anew(gives=30),
        anew(KEEPING_NUMBERS, gives=has_splits(train=24)),
        before=(FIRST, forget_files),
    ),
    "a column of splits in the new file": Case(
        "so that the column decides the splits",
        {
            "a.csv": table("n,split,y", lambda n: (n, "train", "ab"[n % 2]), 20),
            "b.csv": table("n,split,y", lambda n: (n, "test", "ab"[n % 2]), 10, 20),
        },
        APPEND,
        anew(gives=has_splits(train=20, test=10)),
        before=FIRST,
    ),
    "a new test file": Case(
        "is named as a held-out split",
        {"a.csv": rows(), "test.csv": rows(10, 20)},
        "--input test.csv --append",
        Remedy("--split-input test=test.csv", without="--input", gives=has_splits(test=12)),
        Remedy(files=FILES, command=APPEND, gives=has_splits(test=3)),
        before=FIRST,
    ),
    "a file without a split": Case(
        "has no shares to divide them by",
        FILES,
        APPEND,
        Remedy("--split-input <test=b.csv>", without="--input", gives=has_splits(test=10)),
        before="--split-input train=a.csv --label y",
    ),
    "a file that has grown": Case(
        "has changed since it was added",
        FILES,
        "--input [ab].csv --append",
        Remedy("--input <b.csv>", without="--input", gives=30),
        anew(gives=31),
        before=(FIRST, writing("a.csv", rows() + "99,1.5,t1,a\n")),
    ),
    "rows that the dataset holds": Case(
        "They would be stored twice",
        FILES | {"b.csv": rows(20, 10)},
        APPEND,
        Remedy(files=FILES, gives=30),
        anew(gives=40),
        Remedy("--allow-repeats", gives=40),
        before=FIRST,
    ),
    "a sequence that the dataset holds": Case(
        "already holds the sequence whose",
        {"a.csv": "run,x\n1,0.5\n1,1.5\n", "b.csv": "run,x\n1,2.5\n2,3.5\n"},
        APPEND,
        Remedy("--on-error skip", gives=2),
        Remedy(files={"b.csv": "run,x\n2,3.5\n"}, gives=2),
        before="--input a.csv --sequence-id run",
    ),
    "an unknown class": Case(
        "is not among the dataset's classes",
        NEW_CLASS,
        LIKE,
        Remedy("--keep-labels <a,b>", gives={"y": ["b"]}),
        Remedy("--on-error skip", gives={"y": ["b"]}),
        before=FIRST,
    ),
    "a gap among integers": Case(
        "the dataset stores it as int64",
        FILES | {"b.csv": HEADER + ",1.5,t1,a\n31,1.5,t1,b\n"},
        LIKE,
        Remedy("--on-error skip", gives={"n": [31]}),
        Remedy(files=FILES, gives=10),
        before=FIRST,
    ),
    "fewer columns without names": Case(
        "can't be matched by position",
        {"a.csv": "a,1,2\nb,3,4\n", "b.csv": "5,6\n"},
        LIKE,
        Remedy(files={"b.csv": ",5,6\n"}, gives={"c1": [5], "c2": [6]}),
        Remedy("--column-names <c1,c2>", gives={"c1": [5], "c2": [6]}),
        before="--input a.csv --no-header --label c0",
    ),
    "a title to skip in another format": Case(
        "Say how many of its lines",
        {"a.csv": "A title\nn,m\n1,2\n", "b.jsonl": '{"n": 3, "m": 4}\n'},
        "--input b.jsonl --like out --output new",
        Remedy("--skip-rows 0", gives={"n": [3]}),
        before="--input a.csv --skip-rows 1",
    ),
    "groups that a new split divides": Case(
        "divides groups between splits",
        FILES,
        f"{LIKE} --splits train=0.5,test=0.5",
        Remedy(
            "--group-by <town>",
            gives=lambda built: set(built.column("town", "train")).isdisjoint(
                built.column("town", "test")
            ),
        ),
        before=f"{FIRST} --group-by town",
        warns=True,
    ),
    "classes that get other numbers": Case(
        "differ from those of the dataset that was",
        FILES | {"b.csv": HEADER + "30,1.5,t1,b\n31,1.5,t1,b\n"},
        "--input b.csv --label y --overwrite",
        Remedy("--like <out>", gives=has_classes("a", "b")),
        Remedy("--append", without="--overwrite", gives=has_classes("a", "b")),
        before=FIRST,
        warns=True,
    ),
}
EXEMPT = facts("without {}", "with {} {}", "not yet enough for a window")
test_the_advice_works = following(CASES, "rows that the dataset holds", "an unknown class")
