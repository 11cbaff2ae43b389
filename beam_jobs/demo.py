"""Made-up readings from machines, for a build with no input and for docs/tutorial.md."""

import csv
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

FOLDER = "evenshard-example"

_ROWS = 5000
_CHANNELS = ("temperature", "vibration", "pressure", "current")
#: For each state, its share of the rows and the mean of each channel, in standard deviations.
_STATES = {
    "healthy": (0.90, (0.0, 0.0, 0.0, 0.0)),
    "worn": (0.08, (1.0, 3.0, 0.0, 1.5)),
    "failing": (0.02, (3.5, 1.0, -2.5, 2.0)),
}
_SITES = ("east", "north", "west")
_REPAIRS = {"healthy": "none", "worn": "service", "failing": "replace"}


def settings() -> dict[str, Any]:
    """Writes the example's CSV files below the current folder, and returns how to build one."""
    path = _write("machines.csv", _machines(_ROWS, seed=0))
    _write("fleet.csv", _fleet(range(1, 3001), is_inspected=True))
    _write("new-fleet.csv", _fleet(range(3001, 3201), is_inspected=False))
    return {
        "input": (str(path),),
        "output": f"{FOLDER}/dataset",
        "label": "state",
        "stack": {"readings": _CHANNELS},
        "balance": "oversample",
        "overwrite": True,
    }


def _machines(count: int, seed: int) -> Iterator[dict[str, str]]:
    """Yields the four readings and the state of each machine."""
    rng = random.Random(seed)
    for state in rng.choices(list(_STATES), [share for share, _ in _STATES.values()], k=count):
        readings = (f"{rng.gauss(mean, 1):.3f}" for mean in _STATES[state][1])
        yield dict(zip(_CHANNELS, readings, strict=True), state=state)


def _fleet(numbers: range, is_inspected: bool) -> Iterator[dict[str, str]]:
    """Yields rows with what real tables have too: an id, a category, gaps and a leak."""
    for number, machine in zip(numbers, _machines(len(numbers), numbers.start), strict=True):
        state = machine.pop("state")
        row = {"machine": f"M{number:04}", "site": _SITES[number % len(_SITES)], **machine}
        if number % 25 == 2:
            row["pressure"] = ""
        yield row | {"repair": _REPAIRS[state], "state": state} if is_inspected else row


def _write(name: str, rows: Iterable[dict[str, str]]) -> Path:
    """Writes a CSV file into the example's folder, unless the file is already there."""
    path = Path(FOLDER, name)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        first, *others = rows
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([first, first.values(), *(row.values() for row in others)])
    return path
