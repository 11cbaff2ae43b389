"""The remedies that the findings of `python -m tfrecord_io profile` name."""

from tests.advice.following import Case, Remedy, following
from tests.tfrecord_io.profiles import csv_of, profile

Y = ["a", "b"] * 100
X = [n % 7 for n in range(200)]
STEPS = {"t": range(600), "x": [n % 7 for n in range(600)]}


def refuse_findings(folder):
    if found := profile(folder)["findings"]:
        raise ValueError(" ".join(each["message"] for each in found))


def case(says, columns, flags, *remedies):
    says = (says, "rebuild with {}, and remove it from any other flag")
    files, command = {"a.csv": csv_of(columns)}, f"--input a.csv --overwrite {flags}"
    return Case(says, files, command, *remedies, before=command, use=refuse_findings)


CASES = {
    "leak": case("it is a leak", {"x": X, "the end": Y, "y": Y}, "--label y", "--drop 'the end'"),
    "leak in a stack": case(
        "it is a leak",
        {"x": X, "end": Y, "z": X, "y": Y},
        "--label y --stack v=x..z --one-hot end --normalize v",
        Remedy("--drop end", without="--one-hot"),
    ),
    "identifier": case(
        "To keep it for joining, give {} instead.",
        {"row": range(200), "x": X, "z": X, "y": Y},
        "--label y --stack v=row..z",
        "--drop row",
        "--id row",
    ),
    "constant": case(
        "A model can't learn from it", {"x": X, "a,b": 1, "y": Y}, "--label y", "--drop '\"a,b\"'"
    ),
    "drift": case(
        "If it is only a counter of time",
        STEPS | {"-day": [n // 9 for n in range(600)]},
        "--split-by-time t --window 4 --horizon 1",
        "--drop=-day",
    ),
}
test_the_advice_works = following(CASES, "leak")
