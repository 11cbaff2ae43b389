"""4M pairs of token ids, against a Python loop and TFRecordWriter."""

from benchmarks import data
from benchmarks.harness import Bench
from benchmarks.writers import baseline, build

_DTYPES = {"source": "int64", "target": "int64"}


def run(bench: Bench) -> None:
    folder = data.pairs(bench, bench.size(data.PAIRS))
    flags = (
        *("--input", folder / "source.txt", "--target-input", folder / "target.txt"),
        *("--type", "source=list:int64", "--type", "target=list:int64"),
    )
    work, against = "Pairs, whole process", "a Python loop + TFRecordWriter"
    ours, theirs = bench.race(
        work,
        {
            "evenshard": build(bench, _DTYPES, *flags),
            against: baseline(bench, _DTYPES, "pair_loop", folder),
        },
    ).values()
    bench.report(work, against, ours.rate / theirs.rate, 8)
