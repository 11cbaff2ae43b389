"""`python -m tfrecord_io profile` of the table of 10M rows: its time and memory."""

import json
from functools import partial
from pathlib import Path

from benchmarks import data
from benchmarks.harness import Bench, Trial, python


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    dataset = bench.output()
    table = data.table(bench, rows)
    python("-m", "beam_jobs.build", "--input", table, "--label=label", "--output", dataset)
    work = "Profile of the table, whole process"
    trial = bench.race(work, {"evenshard": partial(_profile, dataset)})["evenshard"]
    bench.report(work, "seconds", trial.seconds, 10, at_most=True)
    bench.report(work, "peak memory in GB", (trial.peak or 0) / 1e9, 0.5, at_most=True)


def _profile(dataset: Path) -> Trial:
    """Makes the page and the JSON. The trial's examples are those that were read."""
    flags = ("--json", "--html", dataset / "report.html")
    process = python("-m", "tfrecord_io", "profile", dataset, *flags)
    splits = json.loads(process.output)["splits"].values()
    return Trial(process.seconds, sum(split["read"] for split in splits), peak=process.peak)
