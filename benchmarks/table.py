"""A table of 10M rows x 20 columns: against the tuned script and parsing alone."""

from functools import partial
from pathlib import Path

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import CORES, Bench, Trial, python
from benchmarks.writers import baseline, build


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    table = data.table(bench, rows)
    flags = ("--input", table, "--label", "label")

    def parse_only() -> Trial:
        process = python("-m", "benchmarks.baselines.parse_only", table)
        return Trial(float(process.output), rows, peak=process.peak)

    def timed_build(source: Path) -> Trial:
        given = ("--input", source, *flags[2:], "--output", bench.output())
        process = python("-m", "benchmarks.timed_build", *given)
        return Trial(float(process.output.splitlines()[-1]), rows, peak=process.peak)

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

    work, fifth = "A fifth of the table, writing gzip", data.table(bench, rows // 5)
    ours, tuned = bench.race(
        work,
        {
            "evenshard": build(bench, TABLE, "--input", fifth, *flags[2:], "--compression=gzip"),
            "tuned script": baseline(bench, TABLE, "tuned", fifth, "GZIP"),
        },
    ).values()
    bench.report(work, "the tuned script", ours.rate / tuned.rate, 4)

    work, untidy = "Table, imports excluded", data.untidy_table(bench, rows)
    plain, parsing, quoted = bench.race(
        work,
        {
            "evenshard": partial(timed_build, table),
            "pyarrow.csv alone": parse_only,
            "evenshard, with quotes and gaps": partial(timed_build, untidy),
        },
    ).values()
    bench.report(work, "pyarrow.csv parsing alone", plain.rate / parsing.rate, 0.7)
    bench.report(f"{work}, with quotes and gaps", "the plain table", quoted.rate / plain.rate)
