"""A CSV of 100 rows, against importing Beam and doing nothing."""

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import Bench, Trial, python
from benchmarks.writers import build


def run(bench: Bench) -> None:
    def only_import() -> Trial:
        process = python("-c", "import apache_beam")
        return Trial(process.seconds, 0, peak=process.peak, cpu=process.cpu)

    work, against = "100 rows, whole process", "time to import apache_beam"
    flags = ("--input", data.table(bench, 100), "--label", "label")
    python("-m", "beam_jobs.build", *flags, "--output", bench.output())  # so kernels are cached
    ours, theirs = bench.race(
        work, {"evenshard": build(bench, TABLE, *flags), against: only_import}
    ).values()
    bench.report(work, against, ours.seconds / theirs.seconds, 1.3, at_most=True)
