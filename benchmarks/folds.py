"""Five folds of a table, each with --normalize: against one such dataset."""

from benchmarks import data
from benchmarks.baselines.columns import DECIMALS
from benchmarks.digest import TABLE, digest
from benchmarks.harness import Bench, Trial, python
from benchmarks.writers import build

_FOLDS = 5
#: Each fold scales the decimals by its own statistics, so the others are compared.
_EXACT = {name: dtype for name, dtype in TABLE.items() if name not in DECIMALS}


def run(bench: Bench) -> None:
    for rows in (6000, bench.size(data.TABLE_ROWS // 5)):
        _compare(bench, rows)


def _compare(bench: Bench, rows: int) -> None:
    flags = ("--input", data.table(bench, rows), "--label=label", "--normalize", ",".join(DECIMALS))

    def folds() -> Trial:
        output = bench.output()
        process = python("-m", "beam_jobs.build", *flags, "--folds", _FOLDS, "--output", output)
        last = digest(output / f"fold-{_FOLDS - 1}", _EXACT)  # every fold holds every row
        return Trial(process.seconds, *last, process.peak)

    work = f"{_FOLDS} fitted folds of {rows:,} rows, whole process"
    many, one = bench.race(work, {"--folds": folds, "one": build(bench, _EXACT, *flags)}).values()
    bench.report(work, "time of one fitted build", many.seconds / one.seconds, 3, at_most=True)
