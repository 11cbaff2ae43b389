"""--normalize on the table's 12 decimal columns: against no transform, and a row-wise one."""

from benchmarks import data
from benchmarks.baselines.columns import DECIMALS
from benchmarks.digest import TABLE
from benchmarks.harness import Bench
from benchmarks.writers import baseline, build

# Fitted floats differ in their last bits, so the contenders are compared on the other columns.
_EXACT = {name: dtype for name, dtype in TABLE.items() if name not in DECIMALS}


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    table, larger = data.table(bench, rows), data.table(bench, 5 * rows)
    plain, scaled = ("--label", "label"), ("--label", "label", "--normalize", ",".join(DECIMALS))
    work, against = "Table, --normalize, whole process", "row-wise tensorflow-transform"
    without, ours, large, theirs = bench.race(
        work,
        {
            "evenshard, without it": build(bench, _EXACT, "--input", table, *plain),
            "evenshard": build(bench, _EXACT, "--input", table, *scaled),
            "evenshard, five times the rows": build(bench, _EXACT, "--input", larger, *scaled),
            # On a tenth, since it holds every row in memory; so its imports are not counted.
            against: baseline(
                bench, _EXACT, "row_transform", data.table(bench, rows // 10), imports=False
            ),
        },
    ).values()
    bench.report(work, against, ours.rate / theirs.rate, 5)
    bench.report(work, "time without it", ours.seconds / without.seconds, 1.6, at_most=True)
    bench.report(work, "peak memory at five times the rows", (large.peak or 0) / (ours.peak or 1))
