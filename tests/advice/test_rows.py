"""Advice from the steps that work on rows: labels, stacks, joins, weights and --where."""

from functools import partial
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from beam_jobs.steps import length
from tests.advice.following import Case, Remedy, following
from tests.advice.inputs import ROWS, has_shape, has_splits, lines, table

WHOLE = "--input a.csv --splits train=1"
LISTS = {"a.jsonl": lines({"v": [1, 2], "y": ["p", "q"]}, {"v": [3], "y": ["q"]})}
CODES = {"a.csv": "code,n\n01,1\n03,2\n"}
TIMES = {"a.csv": "at,n\n2020-01-01 10:00,1\n2021-01-01 10:00,2\n"}
JOINED = {"a.csv": "key,n\nk1,1\nk2,2\n", "labels.csv": "key,y\nk1,p\nk2,q\n"}
JOIN = "--input a.csv --join labels.csv"
WEIGHTS = {"a.csv": "n,my w\n1,0.5\n2,-1\n3,\n"}
FUNCTIONS = {
    "f.py": "def same(rows):\n    return rows\n\n"
    "def only_n(rows):\n    return rows.select(['n'])\n\n"
    "def with_time(rows):\n    return rows.append_column('time', rows['lap'])\n\n"
    "def with_copy(rows):\n    return rows.append_column('copy', rows['x'])\n"
}


def write_unknown_zone(path):
    pq.write_table(pa.table({"at": pa.array([0, 2 * 10**9], pa.timestamp("s", "No/Where"))}), path)


CASES = {
    "balance without a label": Case(
        "{} needs --label.", ROWS, "--input a.csv --balance oversample", "--label <y>"
    ),
    "a label of lists": Case(
        "but a label must be a single value",
        LISTS,
        "--input a.jsonl --label y",
        Remedy("--multi-label ','", gives={"y": [["p", "q"], ["q"]]}),
        Remedy("--step-labels <y>", without="--label", gives={"target": [[0, 1], [1]]}),
    ),
    "a label of lists as text": Case(
        "each whole list, such as",
        {"a.csv": 'v,y\n"[1, 2]","[p, q]"\n"[3]","[q]"\n'},
        "--input a.csv --label y --type v=list:int64",
        Remedy("--multi-label ','", gives={"y": [["p", "q"], ["q"]]}),
        Remedy("--step-labels <y>", without="--label", gives={"target": [[0, 1], [1]]}),
        warns=True,
    ),
    "an empty label": Case(
        'the label "{}" is empty',
        JOINED | {"labels.csv": "key,y\nk1,p\nk2,\n"},
        f"{JOIN} --join-on key --label y",
        Remedy("--on-error skip", gives={"n": [1]}),
    ),
    "labels that look alike": Case(
        "look alike, but are separate classes",
        {"a.csv": "n,y\n1,New York\n2,new york\n"},
        "--input a.csv --label y",
        Remedy("--label-map 'new york' 'New York'", gives={"y": ["New York"] * 2}),
        warns=True,
    ),
    "splits as labels": Case(
        "are the names of splits. If they are",
        {"train/a.csv": "n,m\n1,1\n2,2\n", "test/a.csv": "n,m\n3,3\n"},
        "--input {label}/a.csv",
        Remedy("--input <{split}/a.csv>", without="--input", gives=has_splits(train=2, test=1)),
        warns=True,
    ),
    "a column of splits as the label": Case(
        "are the names of splits. If they are",
        {"a.csv": "n,part\n1,train\n2,train\n3,test\n"},
        "--input a.csv --label part",
        Remedy("--split-column <part>", without="--label", gives=has_splits(train=2, test=1)),
        warns=True,
    ),
    "a number as the label": Case(
        "which is probably a mistake",
        ROWS,
        "--input a.csv --label n",
        Remedy("--target <n>", without="--label", gives={"target": range(20)}),
        warns=True,
    ),
    "an unknown class to keep": Case(
        "--keep-labels names {}, which no example has",
        ROWS,
        "--input a.csv --label y --keep-labels c",
        Remedy("--keep-labels <a>", gives=10),
    ),
    "a length for rows": Case(
        "needs sequences or --tokenize",
        {"a.csv": "text,n\na b,1\nc,2\n"},
        f"{WHOLE} --min-length 2",
        Remedy("--tokenize <text=whitespace>", gives={"n": [1]}),
    ),
    "too large an example": Case(
        "is above the limit of {} MiB",
        {"a.jsonl": lines({"v": [1] * 400}, {"v": [2] * 10})},
        "--input a.jsonl",
        Remedy("--window <10>", gives=41),
        Remedy("--max-length <10>", gives=1),
        Remedy("--on-error skip", gives=1),
        patch=partial(mock.patch.object, length, "EXAMPLE_LIMIT", 1000),
    ),
    "a function that drops the splits": Case(
        "decides the splits, but --map does not return it",
        {"a.csv": "n,split\n1,train\n2,test\n"} | FUNCTIONS,
        "--input a.csv --map f.py:only_n",
        Remedy("--map <f.py:same>", gives=has_splits(train=1, test=1)),
        Remedy("--splits <train=1>", gives=has_splits(train=2)),
    ),
    "a target with one-hot columns": Case(
        "a stack with --one-hot columns. Without",
        ROWS,
        f"{WHOLE} --stack v=x,town --one-hot town --target v",
        Remedy(without="--target", gives=has_shape("v", 5)),
    ),
    "a range as the source": Case(
        "takes one column. Join several with",
        ROWS,
        "--input a.csv --source n..x",
        Remedy("--stack NAME=n..x --source <NAME>", gives=has_shape("source", 2)),
    ),
    "text in a stack": Case(
        "needs columns that are all numbers or all text",
        CODES,
        f"{WHOLE} --stack v=code,n",
        Remedy("--one-hot <code>", gives={"v": [[1.0, 0.0, 1.0], [0.0, 1.0, 2.0]]}),
        Remedy("--type <code=int64>", gives={"v": [[1, 1], [3, 2]]}),
        Remedy("--stack <v=n>", without="--stack", gives={"v": [[1], [2]]}),
    ),
    "more text in a stack": Case(
        ("makes a vector of numbers", "Name it in --one-hot, or leave", "If the texts are numbers"),
        CODES,
        f"{WHOLE} --stack v=code,n --one-hot n",
        Remedy("--one-hot <code,n>", gives=has_shape("v", 4)),
        Remedy("--type code=float32", gives=has_shape("v", 3)),
        Remedy("--stack <v=n>", without="--stack", gives=has_shape("v", 2)),
    ),
    "a key that the input lacks": Case(
        "the input lacks the key column",
        JOINED | {"a.csv": "name,n\nk1,1\nk2,2\n"},
        f"{JOIN} --join-on key --label y",
        Remedy("--join-on <name=key>", without="--join-on", gives={"y": ["p", "q"]}),
    ),
    "files' names as keys": Case(
        "To join by each file's name",
        JOINED | {"raw/k1.csv": "x,z\n1.5,2\n", "raw/k2.csv": "x,z\n2.5,2\n"},
        "--input raw --per-file --join labels.csv --join-on key --label y",
        Remedy("--input <raw/{key}.csv>", without="--input", gives={"y": ["p", "q"]}),
        Remedy(
            "--input <raw/{key}>",
            without="--input",
            files={"labels.csv": "key,y\nk1.csv,p\nk2.csv,q\n"},
            gives={"y": ["p", "q"]},
        ),
    ),
    "a key that the table lacks": Case(
        "Name that table's column as RIGHT",
        JOINED | {"labels.csv": "name,y\nk1,p\nk2,q\n"},
        f"{JOIN} --join-on key --label y",
        Remedy("--join-on <key=name>", without="--join-on", gives={"y": ["p", "q"]}),
    ),
    "a row that the table lacks": Case(
        "Add it there, or skip such rows",
        JOINED | {"labels.csv": "key,y\nk1,p\n"},
        f"{JOIN} --join-on key --label y",
        Remedy(files=JOINED, gives=2),
        Remedy("--on-error skip", gives={"n": [1]}),
    ),
    "a table of which nothing is used": Case(
        "no flag names a column of",
        JOINED,
        f"{JOIN} --join-on key",
        Remedy("--select <n,y>", gives={"y": ["p", "q"]}),
        warns=True,
    ),
    "two tables and one key": Case(
        "give one --join-on for each --join",
        JOINED | {"more.csv": "key,z\nk1,r\nk2,s\n"},
        f"{JOIN} --join-on key --join more.csv --label y --select n,z",
        Remedy("--join-on <key> --join-on <key>", without="--join-on", gives={"z": ["r", "s"]}),
    ),
    "a key twice": Case(
        "appears twice",
        JOINED | {"labels.csv": "key,y\nk1,p\nk2,q\nk1,q\n"},
        f"{JOIN} --join-on key --label y",
        Remedy(files=JOINED, gives={"y": ["p", "q"]}),
    ),
    "a time in columns of unknown units": Case(
        "combine the columns with --map",
        {"a.csv": table("lap,race,n", lambda n: (n, 1, n), 10)} | FUNCTIONS,
        "--input a.csv --split-by-time race,lap",
        Remedy("--map <f.py:with_time> --split-by-time <time>", gives=has_splits(train=8)),
    ),
    "a month that is none": Case(
        "so the row has no time",
        {"a.csv": table("year,month,n", lambda n: (2020, n + 1, n), 13)},
        "--input a.csv --split-by-time year,month",
        Remedy("--on-error skip", gives={"n": range(12)}),
    ),
    "a column of two tables": Case(
        "and an earlier --join both",
        JOINED | {"more.csv": "key,y\nk1,r\nk2,s\n"},
        f"{JOIN} --join-on key --join more.csv --join-on key --label y",
        Remedy(files={"more.csv": "key,z\nk1,r\nk2,s\n"}, gives={"y": ["p", "q"]}),
    ),
    "a negative and a missing weight": Case(
        "it must be a finite number",
        WEIGHTS,
        "--input a.csv --weight 'my w'",
        Remedy("""--where '0 <= col("my w") < 1e38'""", gives={"n": [1]}),
        Remedy("--on-error skip", gives={"n": [1]}),
    ),
    "a weight of text": Case(
        "--weight needs numbers",
        CODES,
        "--input a.csv --weight code",
        Remedy("--type code=float32", gives={"code": [1.0, 3.0]}),
    ),
    "the target as the weight": Case(
        "or make a copy of the column with",
        ROWS | FUNCTIONS,
        "--input a.csv --target x --weight x",
        Remedy(without="--weight", gives=20),
        Remedy(without="--target", gives=20),
        Remedy("--map <f.py:with_copy> --weight <copy>", gives=20),
    ),
    "a constant that is no time": Case(
        "holds times, but {} is not a time",
        TIMES,
        """--input a.csv --where 'at < "2020~"'""",
        Remedy("""--where <"at < '2020-12-31 23:59'">""", gives={"n": [1]}),
        Remedy("--type at=string", gives={"n": [1]}),
    ),
    "a cell that is no time": Case(
        'in column "{}", {} can\'t be read as a time',
        {"a.csv": "at,n\n2019-12-31_23-59,1\n2021-12-31_23-59,2\n"},
        """--input a.csv --where 'at < "31 Dec 2020"'""",
        Remedy(files=TIMES, gives={"n": [1]}),
        Remedy("--type at=string"),
    ),
    "a stray cell among times": Case(
        "with a time, but {} is not a time",
        {"a.csv": table("at,n", lambda n: (f"2020-01-{n:02}" if n else "soon", n), 20)},
        """--input a.csv --where 'at < "2020-01-03"'""",
        Remedy("--na-values <soon>", gives={"n": [1, 2]}),
        Remedy("--type at=string", gives={"n": [1, 2]}),
        Remedy("--on-error skip", gives={"n": [1, 2]}),
    ),
    "a zone on one side": Case(
        "Write both in the same format",
        TIMES,
        """--input a.csv --where 'at < "2020-12-31 23:59+01:00"'""",
        Remedy("""--where <"at < '2020-12-31 23:59'">""", gives={"n": [1]}),
    ),
    "an unknown zone": Case(
        "is not known here",
        {"a.parquet": write_unknown_zone},
        """--input a.parquet --where 'at < "2020-12-31 23:59"'""",
        Remedy("""--where <"at < '2020-12-31 23:59+01:00'">""", gives=1),
    ),
    "text compared with a number": Case(
        "--where can't evaluate",
        CODES,
        "--input a.csv --where 'code > 2'",
        Remedy("""--where <"code > '02'">""", gives={"n": [2]}),
        Remedy("--type <code=int64>", gives={"n": [2]}),
    ),
    "an integer that overflows": Case(
        "is too large for a 64-bit integer",
        {"a.csv": f"n,m\n{2**62},1\n1,2\n"},
        "--input a.csv --where 'n * 4 > 9'",
        Remedy("--where <'n * 1.0 * 4 > 9'>", gives={"m": [1]}),
    ),
}
test_the_advice_works = following(
    CASES, "labels that look alike", "a negative and a missing weight"
)
