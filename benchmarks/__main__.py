"""python -m benchmarks [SUITE ...]"""

import argparse
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.harness import Bench

SUITES = (
    "table",
    "compressed",
    "rivals",
    "scale",
    "cores",
    "disk",
    "samples",
    "pairs",
    "frames",
    "normalize",
    "append",
    "series",
    "folds",
    "profiling",
    "tokenizing",
    "startup",
    "indexed",
    "rival_loaders",
    "shuffling",
    "packing",
    "mining",
    "feeding",
    "growth",
    "one_hot",
    "labels",
    "flink",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each contender")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the data's size")
    parser.add_argument("--data", type=Path, help="keep the data in this folder, and reuse it")
    given = parser.parse_args()
    if unknown := set(given.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    with ExitStack() as stack:
        folder = given.data or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(folder.resolve(), given.repeats, given.scale)
        stack.callback(show, bench)
        for name in given.suites or SUITES:
            import_module(f"benchmarks.{name}").run(bench)


def show(bench: Bench) -> None:
    trials = Table("Work", "Contender", "Seconds", "Examples/s", "Peak MB", box=box.MARKDOWN)
    for (work, name), trial in bench.trials.items():
        peak = f"{trial.peak / 1e6:,.0f}" if trial.peak else ""
        trials.add_row(work, name, f"{trial.seconds:.2f}", f"{trial.rate:,.0f}", peak)
    figures = Table("Work", "Against", "Measured", "Target", "Met", box=box.MARKDOWN)
    for each in bench.figures:
        bound = "at most" if each.at_most else "at least"
        target = () if each.target is None else (f"{bound} {each.target:.3g}", str(each.is_met))
        value = f"{each.value:,.0f}" if each.value >= 100 else f"{each.value:.3g}"
        figures.add_row(each.work, each.against, value, *target)
    Console(width=200, markup=False).print(trials, figures)


if __name__ == "__main__":
    main()
