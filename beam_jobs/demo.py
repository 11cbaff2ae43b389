"""What a build with no input makes: made-up readings from machines, a few about to fail."""

import csv
import random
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


def settings() -> dict[str, Any]:
    """Writes the example's CSV below the current folder, and returns how to build it."""
    path = Path(FOLDER, "machines.csv")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        _write(path)
    return {
        "input": (str(path),),
        "output": f"{FOLDER}/dataset",
        "label": "state",
        "stack": {"readings": _CHANNELS},
        "balance": "oversample",
        "overwrite": True,
    }


def _write(path: Path) -> None:
    rng = random.Random(0)
    states = rng.choices(list(_STATES), [share for share, _ in _STATES.values()], k=_ROWS)
    rows = ([*(f"{rng.gauss(mean, 1):.3f}" for mean in _STATES[s][1]), s] for s in states)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[*_CHANNELS, "state"], *rows])
