"""A table of 10M rows x 20 columns: against the tuned script."""

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import CORES, Bench
from benchmarks.writers import baseline, build


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    table = data.table(bench, rows)
    flags = ("--input", table, "--label", "label")

    work = "Table, whole process"
    ours, tuned = bench.race(
        work,
        {
            "evenshard": build(bench, TABLE, *flags),
            "tuned script": baseline(bench, TABLE, "tuned", table),
        },
    ).values()
    bench.report(work, "the tuned script", ours.rate / tuned.rate, 8)
    bench.report(work, "peak memory in GB", (ours.peak or 0) / 1e9, 0.3 + 0.3 * CORES, at_most=True)
