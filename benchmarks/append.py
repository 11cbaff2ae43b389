"""A hundredth more rows of the table: added to its dataset, against a rebuild of both files."""

from benchmarks import data
from benchmarks.digest import TABLE, digest
from benchmarks.harness import Bench, Trial, python
from benchmarks.writers import build


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    old, new = data.table(bench, rows), data.table(bench, rows // 100, seed=1)

    def append() -> Trial:
        output = bench.output()
        python("-m", "beam_jobs.build", "--input", old, "--label=label", "--output", output)
        flags = ("--input", old, "--input", new, "--append", "--output", output)
        process = python("-m", "benchmarks.timed_build", *flags)
        return Trial(float(process.output.splitlines()[-1]), *digest(output, TABLE), process.peak)

    work = "1% more of the table, imports excluded"
    rebuild = build(bench, TABLE, "--input", old, "--input", new, "--label=label", imports=False)
    added, rebuilt = bench.race(work, {"--append": append, "a rebuild": rebuild}).values()
    bench.report(work, "time of a rebuild", added.seconds / rebuilt.seconds, 0.1, at_most=True)
