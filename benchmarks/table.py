"""A table of 2M rows x 20 columns: against the tuned script and parsing alone."""

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import Bench, Trial, python
from benchmarks.writers import baseline, build


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    table = data.table(bench, rows)
    flags = ("--input", table, "--label", "label")

    def parse_only() -> Trial:
        process = python("-m", "benchmarks.baselines.parse_only", table)
        return Trial(float(process.output), rows, peak=process.peak)

    work = "Table, whole process"
    whole = bench.race(
        work,
        {
            "evenshard": build(bench, TABLE, *flags),
            "tuned script": baseline(bench, TABLE, "tuned", table),
            "evenshard, gzip": build(bench, TABLE, *flags, "--compression=gzip"),
            "tuned script, gzip": baseline(bench, TABLE, "tuned", table, "GZIP"),
        },
    )
    ours, gzip = whole["evenshard"], whole["evenshard, gzip"]
    bench.report(work, "the tuned script", ours.rate / whole["tuned script"].rate, 2.5)
    bench.report(work, "peak memory in GB", (ours.peak or 0) / 1e9, 1, at_most=True)
    bench.report(
        f"{work}, gzip", "the tuned script, gzip", gzip.rate / whole["tuned script, gzip"].rate, 4
    )

    work = "Table, imports excluded"
    inner = bench.race(
        work,
        {
            "evenshard": build(bench, TABLE, *flags, imports=False),
            "pyarrow.csv alone": parse_only,
        },
    )
    parsing = inner["evenshard"].rate / inner["pyarrow.csv alone"].rate
    bench.report(work, "pyarrow.csv parsing alone", parsing, 1 / 3)
