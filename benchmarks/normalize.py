"""--normalize on the table's 12 decimal columns, against a build without it."""

from benchmarks import data
from benchmarks.baselines.columns import DECIMALS
from benchmarks.digest import TABLE
from benchmarks.harness import Bench
from benchmarks.writers import Contender, build

# Fitted floats differ in their last bits, so the contenders are compared on the other columns.
_EXACT = {name: dtype for name, dtype in TABLE.items() if name not in DECIMALS}
_SMALL_ROWS = 6000


def run(bench: Bench) -> None:
    def evenshard(rows: int, *flags: str) -> Contender:
        return build(bench, _EXACT, "--input", data.table(bench, rows), "--label", "label", *flags)

    rows, flag = bench.size(data.TABLE_ROWS), f"--normalize={','.join(DECIMALS)}"
    work = "Table, --normalize, whole process"
    without, ours, fifth = bench.race(
        work,
        {
            "evenshard, without it": evenshard(rows),
            "evenshard": evenshard(rows, flag),
            "evenshard, a fifth of the rows": evenshard(rows // 5, flag),
        },
    ).values()
    bench.report(work, "time without it", ours.seconds / without.seconds, 1.6, at_most=True)
    bench.report(work, "peak memory at a fifth of the rows", (ours.peak or 0) / (fifth.peak or 1))

    small = f"{_SMALL_ROWS:,} rows, --normalize, whole process"
    without, fitted = bench.race(
        small,
        {
            "evenshard, without it": evenshard(_SMALL_ROWS),
            "evenshard": evenshard(_SMALL_ROWS, flag),
        },
    ).values()
    bench.report(small, "time without it", fitted.seconds / without.seconds)
