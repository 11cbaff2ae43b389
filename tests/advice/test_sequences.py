"""Advice about sequences, windows and forecasts."""

import numpy as np

from tests.advice.following import Case, Remedy, facts, following
from tests.advice.inputs import has_shape, lines, stores, table

BY_RUN = "--input a.csv --sequence-id run --splits train=1"
RUNS = {"a.csv": "run,x,site,y\n1,0.5,p,a\n1,1.5,p,b\n2,2.5,q,b\n"}
SERIES = {"a.csv": table("t,x,z", lambda n: (n, n + 0.5, n % 3 / 2), 40)}
FORECAST = "--input a.csv --order-by t --window 3 --horizon 1 --splits train=1"
WINDY = {"a.csv": table("t,x,wind", lambda n: (n, n + 0.5, "NS"[n % 2]), 10)}
GAP_IN_Z = {"a.csv": table("t,x,z", lambda n: (n, n + 0.5, "" if n == 3 else n / 4), 10)}
TWO_LISTS = {"a.jsonl": lines({"u": [1, 2, 3, 4], "v": [5, 6, 7, 8]})}
HOURLY = "--input a.csv --per-file --order-by at --window 3 --stride 1 --splits train=1"


def hours(*numbers):
    return table("at,x", lambda n: (f"2020-01-01 {numbers[n]:02}:00", n + 0.5), len(numbers))


def is_forecast(built):
    return {"source", "target"} <= set(built.features)


CASES = {
    "a rejected step": Case(
        "To keep such a step as NaN",
        {"a.csv": table("run,x", lambda n: (1, "broken" if n == 5 else n + 0.5), 20)},
        f"{BY_RUN} --type x=float32 --on-error skip",
        Remedy("--na-values <broken>", gives=lambda built: len(built.rows()[0]["sequence"]) == 20),
        warns=True,
    ),
    "text along a sequence": Case(
        "only numeric columns become channels",
        RUNS,
        f"{BY_RUN} --drop y",
        Remedy("--one-hot <site>", gives=has_shape("sequence", None, 3)),
        Remedy("--vocabulary <site>", gives=has_shape("site", None)),
        Remedy("--context <site>", gives={"site": ["p", "q"]}),
        Remedy("--drop <y,site>", gives=stores("run", "sequence")),
        warns=True,
    ),
    "a stack called sequence": Case(
        "--stack sequence clashes with",
        SERIES,
        "--input a.csv --per-file --stack sequence=x,z",
        Remedy("--stack <v=x,z>", without="--stack", gives=has_shape("v", None, 2)),
        Remedy("--drop <t>", gives=has_shape("sequence", None, 2)),
    ),
    "a channel that counts rows": Case(
        "looks like a row number",
        SERIES,
        "--input a.csv --per-file",
        Remedy("--drop t", gives=has_shape("sequence", None, 2)),
        warns=True,
    ),
    "a context that varies": Case(
        "must have one value for the whole",
        RUNS,
        f"{BY_RUN} --context y",
        Remedy("--sequence-id <run,y>", gives=3),
        Remedy("--drop <y>", without="--context", gives=2),
    ),
    "a field of the path that varies": Case(
        "must have one value for the whole",
        {"mon.csv": "run,x\n1,0.5\n", "tue.csv": "run,x\n1,1.5\n"},
        "--input {day}.csv --sequence-id run",
        Remedy("--sequence-id <run,day>", gives=2),
        Remedy("--drop <day>", gives=1),
    ),
    "a label that varies": Case(
        ("--sequence-label last or majority", "keep every step's label with"),
        RUNS,
        f"{BY_RUN} --label y",
        Remedy("--sequence-label last", gives={"y": ["b", "b"]}),
        Remedy("--sequence-label <majority>", gives={"y": ["b", "b"]}),
        Remedy("--step-labels <y>", without="--label", gives={"target": [[0, 1], [1]]}),
        Remedy("--sequence-id <run,y>", gives={"y": ["a", "b", "b"]}),
        Remedy("--on-error skip", gives={"y": ["b"]}),
    ),
    "a step and a whole in one condition": Case(
        "in the same condition as a value",
        {"a.csv": "run,x,age\n1,0.5,30\n1,1.5,30\n2,2.5,50\n3,3.5,20\n"},
        f"{BY_RUN} --where 'age > 40 or len(sequence) > 1'",
        Remedy("--where <'age < 40 and len(sequence) > 1'>", gives={"run": [1]}),
        Remedy("--context <age>", gives={"run": [1, 2]}),
    ),
    "a list in each step": Case(
        "holds a list in each row",
        {
            "a.jsonl": lines(
                *({"run": n // 2, "x": n / 2, "v": [1] * (n // 2 + 1)} for n in range(4))
            )
        },
        "--input a.jsonl --sequence-id run --source x --target v",
        Remedy("--context <v>", gives={"target": [[1], [1, 1]]}),
    ),
    "steps with one time": Case(
        "as the step before",
        {"a.csv": table("shop,t,x", lambda n: (n % 2, n // 2, n + 0.5), 80)},
        "--input a.csv --split-by-time t --window 2 --horizon 1",
        Remedy("--sequence-id <shop>", gives=has_shape("source", 2, 1)),
        warns=True,
    ),
    "two orders": Case(
        "increases, in the series that starts",
        {"a.csv": table("run,n,t,x", lambda n: (n // 40, n, n if n < 40 else -n, n / 2), 80)},
        "--input a.csv --sequence-id run --order-by n --split-by-time t --window 2 --horizon 1 "
        "--splits train=1",
        Remedy("--order-by <t>"),
        Remedy("--on-error skip", gives=lambda built: set(built.column("run")) == {0}),
    ),
    "times with a second reading": Case(
        "If the times are correct as written",
        {"a.csv": table("t,x", lambda n: (f"{n % 12 + 1}{2020 + n // 12}", n + 0.5), 36)},
        "--input a.csv --per-file --order-by t",
        "--type t=int64",
        Remedy(
            files={"a.csv": table("t,x", lambda n: (f"2020-{n + 1:02}", n + 0.5), 12)},
            gives={"sequence": [[[n + 0.5] for n in range(12)]]},
        ),
    ),
    "padding without a sequence": Case(
        "--trim-padding needs --stack",
        {"a.csv": "a,b\n1,2\n3,\n"},
        "--input a.csv --trim-padding",
        Remedy("--stack <v=a,b>", gives={"v": [[1, 2], [3]]}),
    ),
    "padding and one-hot channels": Case(
        "--trim-padding can't be used with",
        WINDY,
        "--input a.csv --per-file --order-by t --one-hot wind --trim-padding",
        Remedy(without="--trim-padding", gives=has_shape("sequence", 10, 3)),
        Remedy(without="--one-hot", gives=has_shape("sequence", 10, 1)),
    ),
    "windows without a sequence": Case(
        "--window needs --per-file",
        RUNS,
        "--input a.csv --window 1",
        Remedy("--per-file", gives=3),
        Remedy("--sequence-id <run>", gives=3),
    ),
    "windows of arrays of one shape": Case(
        "--window needs --per-file",
        {"a.npy": lambda path: np.save(path, np.zeros((3, 4, 6)))},
        "--input a.npy --window 2 --splits train=1",
        Remedy("--shape <tensor=-1,6>", gives=6),
    ),
    "too long a window": Case(
        (
            "which is too few: a window needs",
            " or --horizon",
            " or --stride",
            "give that split a larger share",
        ),
        SERIES,
        "--input a.csv --split-by-time t --window 3 --horizon 5 --stride 2",
        Remedy("--horizon <1>", gives=is_forecast),
        Remedy("--splits <train=0.5,validation=0.25,test=0.25>", gives=is_forecast),
    ),
    "too long a window for a period": Case(
        "which is too few: a window needs",
        SERIES,
        "--input a.csv --per-file --split-by-time t --window 5",
        "--window <2>",
        "--splits <train=0.5,validation=0.25,test=0.25>",
    ),
    "too long a stride": Case(
        "which is too few: a window needs",
        SERIES,
        "--input a.csv --split-by-time t --window 3 --horizon 1 --stride 20",
        Remedy("--stride <1>", gives=is_forecast),
    ),
    "a source that is no series": Case(
        'but "{}" is not one. Read it as a series',
        {"a.csv": 'u,v\n"1 2 3 4","5 6 7 8"\n'},
        "--input a.csv --type v=list:int64 --source u --window 3 --horizon 1",
        Remedy("--type <u=list:int64>", gives={"target": [[4]]}),
        Remedy("--source <v>", gives={"target": [[8]]}),
    ),
    "a source of a fixed length": Case(
        'but "{}" is not one. Read it as a series',
        {"a.jsonl": lines({"u": [1, 2, 3, 4]})},
        "--input a.jsonl --shape u=4 --source u --window 3 --horizon 1",
        Remedy("--shape <u=-1>", without="--shape", gives={"target": [[4]]}),
    ),
    "no series": Case(
        "--horizon needs a series of numbers: the rows",
        {"a.csv": "a,b,c,d\n1,2,3,4\n"},
        "--input a.csv --stack v=a..d --window 3 --horizon 1",
        Remedy("--trim-padding", gives={"target": [[4]]}),
        Remedy("--per-file", files={"a.csv": "a,b,c,d\n" + "1,2,3,4\n" * 4}, gives=1),
        Remedy("--sequence-id <a>", files={"a.csv": "a,b,c,d\n" + "1,2,3,4\n" * 4}, gives=1),
    ),
    "two series": Case(
        "--horizon needs one series",
        TWO_LISTS,
        "--input a.jsonl --type u=list:int64 --type v=list:int64 --window 3 --horizon 1",
        Remedy("--source <v>", gives={"target": [[8]]}),
    ),
    "a target that is no channel": Case(
        "chooses channels of the series",
        WINDY,
        f"{FORECAST} --target wind",
        Remedy("--target <x>", gives=has_shape("target", 1, 1)),
        Remedy("--one-hot <wind>", gives=has_shape("target", 1, 2)),
    ),
    "a known target": Case(
        "the values that it must forecast",
        SERIES,
        f"{FORECAST} --future x,z",
        Remedy("--future <z>", gives=has_shape("target", 1, 1)),
    ),
    "ids and numbers as the target": Case(
        "can't join the ids of",
        WINDY,
        f"{FORECAST} --vocabulary wind --target x,wind",
        Remedy("--target <wind>", gives=has_shape("target", 1)),
        Remedy("--one-hot <wind>", without="--vocabulary", gives=has_shape("target", 1, 3)),
    ),
    "a gap in the future": Case(
        "says that it is known in advance",
        GAP_IN_Z,
        f"{FORECAST} --future z --stride 1",
        Remedy("--fill-missing z=mean", gives=7),
        Remedy("--on-error skip", gives=6),
    ),
    "a gap in the target": Case(
        "Forecast only complete channels",
        GAP_IN_Z,
        f"{FORECAST} --stride 1",
        Remedy("--target <x>", gives=7),
        Remedy("--fill-missing target=mean", gives=7),
        Remedy("--fill-missing target=nan", gives=7),
        warns=True,
    ),
    "a long jump in time": Case(
        "that is longer than a window",
        {"a.csv": hours(0, 1, 2, 3, 20, 21, 22, 23)},
        HOURLY,
        Remedy("--max-gap none", gives=6),
        warns=True,
    ),
    "a short gap in time": Case(
        "windows span a gap in time",
        {"a.csv": hours(0, 1, 2, 3, 5, 6, 7, 8)},
        HOURLY,
        Remedy("--max-gap 1.5h", gives=4),
        Remedy("--max-gap none", gives=6),
        warns=True,
    ),
    "an encoded id": Case(
        "which only identifies an example",
        RUNS,
        f"{BY_RUN} --select run,x --vocabulary run",
        Remedy(without="--vocabulary", gives={"run": [1, 2]}),
        Remedy("--context <run>", gives=lambda built: built.features["run"]["role"] == "feature"),
        warns=True,
    ),
    "ends around the ids of steps": Case(
        "two more steps than the other features",
        RUNS,
        f"{BY_RUN} --select x,y --vocabulary y --bos-eos",
        Remedy(without="--bos-eos", gives={"y": [[5, 4], [4]]}),
    ),
    "a list as a weight": Case(
        "Compute that value with",
        TWO_LISTS
        | {"f.py": "def f(rows):\n    return rows.to_pandas().assign(v=lambda r: r.v.str[-1])"},
        "--input a.jsonl --weight v --splits train=1",
        Remedy("--map <f.py:f>", gives={"v": [8.0]}),
    ),
    "a largest gap without a time": Case(
        "--max-gap needs sequences of rows",
        SERIES,
        "--input a.csv --per-file --window 4 --max-gap 2",
        Remedy("--order-by <t>", gives=10),
        Remedy(without="--max-gap", gives=10),
    ),
    "a largest gap without a unit": Case(
        ("can't be measured in", "Add a unit, as in"),
        {"a.csv": hours(0, 1, 2, 3, 20, 21, 22, 23)},
        f"{HOURLY} --max-gap 2",
        Remedy("--max-gap 2h", gives=4),
    ),
    "a largest gap with a unit": Case(
        "in that column's own units",
        SERIES,
        "--input a.csv --per-file --order-by t --window 4 --max-gap 2h",
        Remedy("--max-gap 5", gives=10),
    ),
    "a step that the dataset holds": Case(
        ("adds only later steps", "If two steps really share that time"),
        SERIES | {"b.csv": table("t,x,z", lambda n: (n, n + 0.25, 0.5), 5, 39)},
        "--input b.csv --append",
        Remedy("--on-error skip", gives=41),
        Remedy("--allow-repeats", gives=42),
        Remedy(
            "--overwrite",
            command="--input [ab].csv --split-by-time t --window 3 --horizon 1 --stride 1",
            gives=42,
        ),
        before="--input a.csv --split-by-time t --window 3 --horizon 1 --stride 1",
    ),
}
EXEMPT = facts("no sequence ends in a missing value", "only sorts the steps")
test_the_advice_works = following(CASES, "a label that varies", "a short gap in time")
