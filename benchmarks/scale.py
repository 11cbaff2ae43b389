"""The table at ten times its usual size, plain and as one gzip file."""

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import Bench
from benchmarks.writers import build


def run(bench: Bench) -> None:
    usual = bench.size(data.TABLE_ROWS)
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
                for rows in (usual, 10 * usual)
            },
        ).values()
        slowing = small.rate / large.rate
        bench.report(work, "time per row at the usual size", slowing, 1.3, at_most=True)
        bench.report(work, "peak memory in GB", (large.peak or 0) / 1e9, 1.5, at_most=True)
