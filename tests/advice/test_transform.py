"""Advice about the fitted flags."""

from functools import partial
from unittest import mock

import numpy as np

from beam_jobs.transform.operations import one_hot
from tests.advice.following import Case, Remedy, following
from tests.advice.inputs import ROWS, TEXTS, has_shape, stores, table

WHOLE = "--input a.csv --splits train=1"
GAPS = {"a.csv": "n,x,town\n1,1.5,Rome\n2,,\n3,3.5,Oslo\n"}
STEPS = {"a.csv": "run,x,town,site\n1,0.5,Rome,a\n1,1.5,Rome,b\n2,2.5,Oslo,c\n"}
CODES = {"a.csv": "code,n\n01,1\n03,2\n"}


def has_ids(name):
    return lambda built: built.features[name]["dtype"] == "int64"


def is_scaled(name):
    return lambda built: sorted(built.column(name)) == [-1, 1]


CASES = {
    "scaling the label": Case(
        "which is stored as class indices",
        {"a.csv": "x,y\n1,10\n2,30\n"},
        f"{WHOLE} --label y --normalize y",
        Remedy("--target <y>", without="--label", gives=is_scaled("target")),
    ),
    "scaling a column that is not selected": Case(
        "which is not stored. Store it with",
        {"a.csv": "x,y,z\n1,10,5\n2,30,6\n"},
        f"{WHOLE} --select x --where 'y != 0' --normalize y",
        Remedy("--select <x,y>", gives=is_scaled("y")),
        Remedy("--stack <v=y,z>", gives={"v": [[-1.0, 5.0], [1.0, 6.0]]}),
        Remedy(without="--normalize", gives=stores("x")),
    ),
    "ids for a sequence's column that is not stored": Case(
        "which is not stored. Store it with",
        STEPS,
        f"""{WHOLE} --sequence-id run --select x --where 'town != ""' --vocabulary town""",
        Remedy("--context <town>", gives=has_ids("town")),
    ),
    "ids for a part of a stack": Case(
        "names only some columns of",
        TEXTS,
        f"{WHOLE} --stack both=q,r --vocabulary q",
        Remedy("--vocabulary <both>", gives=has_ids("both")),
    ),
    "scaling text": Case(
        "holds text or is empty. For ids",
        CODES,
        f"{WHOLE} --normalize code",
        Remedy("--vocabulary <code>", without="--normalize", gives=has_ids("code")),
        Remedy("--type code=float32", gives=is_scaled("code")),
    ),
    "scaling ids": Case(
        '{} and {} both name "{}". Leave it out of one.',
        ROWS,
        f"{WHOLE} --normalize n --vocabulary n",
        Remedy(without="--normalize", gives=has_ids("n")),
        Remedy(without="--vocabulary", gives=20),
    ),
    "one-hot ids": Case(
        "--one-hot and {} both name",
        ROWS,
        f"{WHOLE} --one-hot town --vocabulary town",
        Remedy(without="--one-hot", gives=has_ids("town")),
        Remedy(without="--vocabulary", gives=has_shape("town", 4)),
    ),
    "ids for floats": Case(
        "Read its column as text with",
        {"a.npy": lambda path: np.save(path, np.array([[0.5], [1.5]]))},
        "--input a.npy --splits train=1 --column-names x --vocabulary x",
        Remedy("--type x=string", gives=has_ids("x")),
    ),
    "one-hot floats": Case(
        "--one-hot needs text or integers",
        ROWS,
        f"{WHOLE} --type x=float32 --one-hot x",
        Remedy(without="--one-hot", gives=20),
        Remedy("--type x=string", gives=has_shape("x", 20)),
    ),
    "the mean of text": Case(
        "Give the value to fill with",
        GAPS,
        f"{WHOLE} --fill-missing town=mean",
        Remedy(
            "--fill-missing <town=none>",
            without="--fill-missing",
            gives={"town": ["Rome", "none", "Oslo"]},
        ),
    ),
    "text for a missing number": Case(
        "Give a number, mean or median",
        GAPS,
        f"{WHOLE} --fill-missing x=none",
        *(
            Remedy(
                f"--fill-missing <x={how}>", without="--fill-missing", gives={"x": [1.5, 2.5, 3.5]}
            )
            for how in ("2.5", "mean", "median")
        ),
    ),
    "many categories": Case(
        "If it is an id, leave it out",
        {"a.csv": table("n,town", lambda n: (n, f"t{n}"), 1001)},
        f"{WHOLE} --one-hot town",
        Remedy("--max-categories 100", gives=has_shape("town", 100)),
        Remedy(without="--one-hot", gives=has_shape("town")),
        Remedy("--vocabulary <town>", without="--one-hot", gives=has_ids("town")),
        warns=True,
    ),
    "too many categories": Case(
        "categories, and the limit is",
        {"a.csv": table("n,town", lambda n: (n, f"t{n}"), 201)},
        f"{WHOLE} --one-hot town",
        Remedy("--max-categories 100", gives=has_shape("town", 100)),
        Remedy(without="--one-hot", gives=has_shape("town")),
        Remedy("--vocabulary <town>", without="--one-hot", gives=has_ids("town")),
        patch=partial(mock.patch.object, one_hot, "_CATEGORY_LIMIT", 200),
    ),
    "room for no category": Case(
        "Give 2 or more",
        ROWS,
        f"{WHOLE} --one-hot town --max-categories 1",
        Remedy("--max-categories <2>", gives=has_shape("town", 2)),
    ),
    "scaling the weight": Case(
        "which is stored as it is",
        ROWS,
        f"{WHOLE} --weight x --normalize n,x",
        Remedy("--normalize <n>", gives={"x": [n + 0.5 for n in range(20)]}),
    ),
    "no category": Case(
        "--one-hot: the training split has no value",
        {"a.csv": "n,town\n1,\n", "b.csv": "n,town\n2,Rome\n"},
        "--split-input train=a.csv --split-input test=b.csv --one-hot town",
        Remedy(without="--one-hot", gives=2),
    ),
    "tokens of a list": Case(
        "--tokenize needs one text for each example",
        {"a.jsonl": '{"words": ["a", "b"]}\n{"words": ["a"]}\n'},
        "--input a.jsonl --splits train=1 --tokenize words=whitespace",
        Remedy("--vocabulary <words>", without="--tokenize", gives={"words": [[4, 5], [4]]}),
    ),
    "a shared vocabulary with one side": Case(
        "needs a fitted vocabulary on both sides",
        TEXTS,
        f"{WHOLE} --source q --tokenize q=whitespace --shared-vocabulary",
        Remedy("--target <r> --tokenize <r=whitespace>", gives=has_ids("target")),
        Remedy("--target <r> --vocabulary <r>", gives=has_ids("target")),
    ),
}
test_the_advice_works = following(CASES, "scaling text")
