"""Advice about splits, balance and what is stored."""

from functools import partial
from unittest import mock

from beam_jobs.examples import counters
from tests.advice.following import Case, Remedy, facts, following
from tests.advice.inputs import ROWS, has_splits, rows, stores, table

RARE = {"a.csv": table("n,y", lambda n: (n, f"c{max(n - 299, 0)}"), 500)}
ONE_RARE = {"a.csv": table("n,y", lambda n: (n, "ab"[n == 0]), 150)}
GROUPS = {"a.csv": rows(), "b.csv": rows(4, 20)}
NO_SPLIT = {"a.csv": "n,part\n1,train\n2,\n3,test\n", "b.csv": "n,part\n4,test\n"}
TOKENS = {"a.jsonl": '{"ids": [0, 5]}\n{"ids": [7]}\n'}


def limit(name, value):
    return partial(mock.patch.object, counters, name, value)


CASES = {
    "too many classes": Case(
        "different values, which is the limit",
        ROWS,
        "--input a.csv --label x",
        Remedy("--target <x>", without="--label", gives={"target": [n + 0.5 for n in range(20)]}),
        patch=limit("LABEL_LIMIT", 10),
    ),
    "a class that a split lacks": Case(
        "examples or groups to reach every split",
        {"a.csv": table("n,y", lambda n: (n, "c" if n < 2 else "ab"[n % 2]), 62)},
        "--input a.csv --label y",
        Remedy("--splits <train=0.5,test=0.5>", gives=62),
        Remedy("--label-map <c a>", gives=62),
        Remedy("--keep-labels <a,b>", gives=60),
        warns=True,
    ),
    "too many splits": Case(
        "splits, which is the limit",
        {"a.csv": table("n,user", lambda n: (n, f"u{n}"), 110)},
        "--input a.csv --split-column user",
        Remedy("--group-by <user>", without="--split-column", gives=110),
    ),
    "a row without a split": Case(
        ("which decides the split, is empty", "skip such examples with"),
        NO_SPLIT,
        "--input a.csv --split-column part --split-input test=b.csv",
        Remedy("--on-error skip", gives=has_splits(train=1, test=2)),
        Remedy(files={"a.csv": "n,part\n1,train\n2,train\n3,test\n"}, gives=4),
    ),
    "a split in the path, and shares": Case(
        "in the pattern is stored as a column",
        {"train/a.csv": rows(), "test/a.csv": rows(5, 20)},
        "--input {split}/a.csv --splits train=0.5,validation=0.5",
        Remedy(
            "--split-input <test=test/a.csv>",
            command="--input train/a.csv --splits train=0.5,validation=0.5",
            gives=has_splits(train=10, validation=10, test=5),
        ),
        warns=True,
    ),
    "groups in two inputs": Case(
        "in one split, but the inputs share",
        GROUPS,
        "--input a.csv --split-input test=b.csv --group-by town",
        Remedy(files={"b.csv": "n,x,town,y\n30,1.5,t9,a\n"}, gives=has_splits(test=1)),
        Remedy("--input <b.csv>", without="--split-input", gives=24),
        Remedy("--separate-groups", gives=has_splits(test=4)),
    ),
    "more folds than groups": Case(
        "has no example to validate on",
        ROWS,
        "--input a.csv --group-by town --folds 5",
        "--folds <4>",
    ),
    "oversampling many rare labels": Case(
        "would grow the training split",
        RARE,
        "--input a.csv --label y --balance oversample --splits train=1",
        Remedy("--per-label <3>", gives=603),
    ),
    "oversampling one rare label": Case(
        "Set a lower count",
        ONE_RARE,
        "--input a.csv --label y --balance oversample --splits train=1",
        Remedy("--per-label <5>", gives={"y": ["a", "b"] * 5}),
        warns=True,
    ),
    "one sequence in windows": Case(
        "the input is one sequence, so all",
        {"a.csv": table("t,x", lambda n: (n, n / 2), 100)},
        "--input a.csv --per-file --window 5",
        Remedy("--split-by-time <t>", gives=has_splits(train=16, validation=2, test=2)),
        warns=True,
    ),
    "nothing to fit on": Case(
        "nothing to fit on",
        ROWS,
        "--input a.csv --normalize x --split-by-hash n --splits train=0.001,test=0.999",
        Remedy("--splits <train=0.5,test=0.5>", gives=20),
    ),
    "large integers with a gap": Case(
        "would have to be stored as floats",
        {"a.csv": f"my key,n\n{2**60},1\n,2\n"},
        "--input a.csv",
        Remedy("--type 'my key=string'", gives={"my key": [str(2**60), ""]}),
        Remedy("--drop 'my key'", gives=stores("n")),
    ),
    "large integers in a stack": Case(
        "would have to be stored as floats",
        {"a.csv": f"key,n,x\n{2**60},1,0.5\n5,2,1.5\n"},
        "--input a.csv --stack v=key..x",
        Remedy(
            "--type key=string --stack <v=n..x>",
            without="--stack",
            gives={"key": [str(2**60), "5"]},
        ),
        Remedy("--drop key", command="--input a.csv --stack v=n..x", gives=stores("v")),
    ),
    "large integers in a sequence": Case(
        "would have to be stored as floats",
        {"a.csv": f"key,x\n{2**60},0.5\n5,1.5\n"},
        "--input a.csv --per-file",
        Remedy("--drop key", gives={"sequence": [[[0.5], [1.5]]]}),
    ),
    "two features of one name": Case(
        "two features would be called",
        {"a.csv": "target,x,price\n1,2,3\n"},
        "--input a.csv --target price",
        Remedy("--drop <target>", gives={"target": [3]}),
        Remedy(files={"a.csv": "goal,x,price\n1,2,3\n"}, gives=stores("goal", "x", "target")),
    ),
    "padding given as missing": Case(
        "To drop only padding",
        {"a.csv": "a,b,c\n1,0,2\n3,0,0\n"},
        "--input a.csv --stack v=a..c --na-values 0",
        Remedy(
            "--trim-padding --pad-value 0", without="--na-values", gives={"v": [[1, 0, 2], [3]]}
        ),
        warns=True,
    ),
    "a missing value within a list": Case(
        "--na-values matches whole cells",
        {"a.jsonl": '{"v": [1.5, -999]}\n'},
        "--input a.jsonl --na-values=-999",
        Remedy(files={"a.jsonl": '{"v": [1.5, NaN]}\n'}, gives={"v": [[1.5, float("nan")]]}),
        warns=True,
    ),
    "a token 0": Case(
        "is among the tokens of",
        TOKENS,
        "--input a.jsonl --splits train=1",
        Remedy("--vocabulary <ids>", gives=lambda built: min(map(min, built.column("ids"))) > 3),
        warns=True,
    ),
    "copies in two splits": Case(
        ("If they are copies, remove them with", "held-out scores may be too good"),
        {"a.csv": table("x,y", lambda n: (n // 2, "ab"[n // 2 % 2]), 80)},
        "--input a.csv --label y",
        Remedy("--dedupe", gives=40),
        warns=True,
    ),
    "a user's inputs in two splits": Case(
        "held-out scores may be too good",
        {"a.csv": table("user,x,y", lambda n: (n // 4, n // 4 + 0.5, "ab"[n % 2]), 120)},
        "--input a.csv --label y --dedupe",
        Remedy("--group-by <user>", gives=60),
        warns=True,
    ),
}
EXEMPT = facts("{} left out by {}", "--dedupe kept them")
test_the_advice_works = following(CASES, "groups in two inputs", "oversampling one rare label")
