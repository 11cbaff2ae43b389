"""The table as TFRecords, rebalanced: against the first release, taken from git."""

import subprocess
from pathlib import Path

from benchmarks import data
from benchmarks.digest import TABLE, digest
from benchmarks.harness import ROOT, Bench, Trial, python
from benchmarks.writers import build

_RELEASE = "5559d13"
_RUN_THERE = """
import runpy, sys
sys.path[0] = sys.argv.pop(1)
runpy.run_module("beam_jobs.build", run_name="__main__")
"""


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)

    def write_records(path: Path) -> None:
        flags = ("--input", data.table(bench, rows), "--label=label", "--splits=train=1")
        python("-m", "beam_jobs.build", *flags, "--output", path)

    def check_out(path: Path) -> None:
        path.mkdir()
        archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", path], input=archive, check=True)
        python("-m", "compileall", "-q", path)

    records, release = bench.data(f"records-{rows}", write_records), bench.data(_RELEASE, check_out)
    flags = ("--input", records / "*/*.tfrecord", "--label=label", "--balance=undersample")

    def theirs() -> Trial:
        output = bench.output()
        process = python("-c", _RUN_THERE, release, *flags, "--output", output)
        return Trial(process.seconds, *digest(output, TABLE), process.peak)

    work, against = "TFRecords rebalanced, whole process", f"commit {_RELEASE}"
    ours, released = bench.race(
        work, {"evenshard": build(bench, TABLE, *flags), against: theirs}
    ).values()
    bench.report(work, against, released.seconds / ours.seconds, 4)
