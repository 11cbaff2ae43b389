"""A fifth of the table, written with gzip: against the tuned script with gzip."""

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import Bench
from benchmarks.writers import baseline, build


def run(bench: Bench) -> None:
    work = "A fifth of the table, writing gzip"
    fifth = data.table(bench, bench.size(data.TABLE_ROWS) // 5)
    flags = ("--input", fifth, "--label=label", "--compression=gzip")
    theirs = baseline(bench, TABLE, "tuned", fifth, "GZIP")
    contenders = {"evenshard": build(bench, TABLE, *flags), "tuned script": theirs}
    ours, tuned = bench.race(work, contenders).values()
    bench.report(work, "the tuned script", ours.rate / tuned.rate, 4)
