"""The memory of --one-hot, whose vectors are far larger than its input: at two numbers of rows."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import Bench, Trial, python

_MOST_MB = 1500
_MEMORY_CAP = 4 << 30
#: The numbers of categories and of rows, and more flags.
_CASES = (
    (5000, 100_000, ()),
    (1000, 400_000, ()),
    (5000, 100_000, ("--plan-only",)),
    (1000, 400_000, ("--plan-only",)),
    (5000, 100_000, ("--stack=x=kind,v", "--normalize=x")),
    (1000, 400_000, ("--num-shards=1",)),
)


def run(bench: Bench) -> None:
    for categories, usual, flags in _CASES:
        work = " ".join([f"--one-hot of {categories:,} categories", *flags])
        counts = bench.size(usual // 4), bench.size(usual)
        builds = {f"{n:,} rows": partial(_build, bench, categories, n, flags) for n in counts}
        small, large = (trial.peak or 0 for trial in bench.race(work, builds).values())
        bench.report(work, f"peak MB, for {counts[1]:,} rows", large / 1e6, _MOST_MB, at_most=True)
        bench.report(work, "memory for a quarter of the rows", large / small, 1.2, at_most=True)


def _write(categories: int, rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    kinds = np.char.add("k", rng.integers(categories, size=rows).astype(str))
    columns = {"kind": kinds, "v": rng.random(rows).round(4), "y": rng.integers(2, size=rows)}
    csv.write_csv(pa.table(columns), path)


def _build(bench: Bench, categories: int, rows: int, flags: tuple[str, ...]) -> Trial:
    path = bench.data(f"one-hot-{categories}-{rows}.csv", partial(_write, categories, rows))
    command = ["-m", "beam_jobs.build", "--input", path, "--label=y", "--one-hot=kind", *flags]
    try:
        process = python(*command, "--output", bench.output(), "--quiet", memory_cap=_MEMORY_CAP)
    finally:
        shutil.rmtree(bench.output())  # it takes up to 2 GB
    return Trial(process.seconds, rows, peak=process.peak)
