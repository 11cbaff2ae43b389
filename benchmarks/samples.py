"""100,000 per-sample files, against numpy.loadtxt and TFRecordWriter."""

from benchmarks import data
from benchmarks.harness import Bench
from benchmarks.writers import baseline, build

_DTYPES = {"sequence": "float32", "label": "int64"}


def run(bench: Bench) -> None:
    folder = data.samples(bench, bench.size(data.SAMPLES))
    work, against = "Per-sample files, whole process", "numpy.loadtxt + TFRecordWriter"
    ours, theirs = bench.race(
        work,
        {
            "evenshard": build(bench, _DTYPES, "--input", folder, "--per-file"),
            against: baseline(bench, _DTYPES, "loadtxt", folder),
        },
    ).values()
    bench.report(work, against, ours.rate / theirs.rate, 6)
