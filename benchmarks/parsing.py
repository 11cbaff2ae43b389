"""The table against parsing it alone, and against the same table with quotes and gaps."""

from functools import partial
from pathlib import Path

from benchmarks import data
from benchmarks.harness import Bench, Trial, python


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    table, untidy = data.table(bench, rows), data.untidy_table(bench, rows)

    def timed(*arguments: object) -> Trial:
        process = python("-m", *arguments)
        return Trial(float(process.output.splitlines()[-1]), rows, peak=process.peak)

    def build(source: Path) -> Trial:
        flags = ("--input", source, "--label=label", "--output", bench.output())
        return timed("benchmarks.timed_build", *flags)

    work = "Table, imports excluded"
    plain, parsing, quoted = bench.race(
        work,
        {
            "evenshard": partial(build, table),
            "pyarrow.csv alone": partial(timed, "benchmarks.baselines.parse_only", table),
            "evenshard, with quotes and gaps": partial(build, untidy),
        },
    ).values()
    bench.report(work, "pyarrow.csv parsing alone", plain.rate / parsing.rate, 0.7)
    bench.report(f"{work}, with quotes and gaps", "the plain table", quoted.rate / plain.rate)
