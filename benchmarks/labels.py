"""The memory of a build with as many labels as the limit allows, and two rows of each."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from beam_jobs.examples.counters import LABEL_LIMIT
from benchmarks.harness import Bench, Trial, python
from tfrecord_io import info

_MEMORY_CAP = 6 << 30
_WORKERS = 2  # each holds the class names, so the figure depends on their number


def run(bench: Bench) -> None:
    labels = min(bench.size(LABEL_LIMIT), LABEL_LIMIT)
    table = bench.data(f"labels-{labels}.csv", partial(_write, labels))
    work = f"{labels:,} labels in {2 * labels:,} rows"
    (trial,) = bench.race(work, {"evenshard": partial(_build, bench, table, labels)}).values()
    bench.report(work, "GB, all processes", (trial.peak or 0) / 1e9, 2, at_most=True)


def _write(labels: int, path: Path) -> None:
    rows = np.random.default_rng(0).permutation(2 * labels)
    names = pc.binary_join_element_wise("class", pa.array(rows % labels).cast(pa.string()), "")
    csv.write_csv(pa.table({"x": rows, "y": names}), path)


def _build(bench: Bench, table: Path, labels: int) -> Trial:
    output = bench.output()
    flags = ("--input", table, "--label=y", "--output", output, f"--direct_num_workers={_WORKERS}")
    process = python("-m", "beam_jobs.build", *flags, memory_cap=_MEMORY_CAP)
    manifest = info(output).manifest
    if not manifest.label or len(manifest.label.classes) != labels:
        raise RuntimeError(f"The dataset should have {labels:,} classes.")
    return Trial(process.seconds, manifest.accounting.written, peak=process.peak, cpu=process.cpu)
