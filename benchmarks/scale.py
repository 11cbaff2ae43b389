"""The table at a tenth of its usual size and in full, plain and as one gzip file."""

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import CORES, Bench
from benchmarks.writers import build


def run(bench: Bench) -> None:
    least = bench.size(data.TABLE_ROWS) // 10
    for suffix in (".csv", ".csv.gz"):
        work = f"Table of ten times the rows, {suffix}"
        small, large = bench.race(
            work,
            {
                f"{rows:,} rows": build(
                    bench,
                    TABLE,
                    *("--input", data.table(bench, rows, suffix), "--label", "label"),
                    imports=False,
                )
                for rows in (least, 10 * least)
            },
        ).values()
        slowing = small.rate / large.rate
        bench.report(work, "time per row at a tenth", slowing, 1.3, at_most=True)
        bench.report(
            work, "peak memory in GB", (large.peak or 0) / 1e9, 0.3 + 0.3 * CORES, at_most=True
        )
