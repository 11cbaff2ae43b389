"""The loader's peak memory on examples of 1 MB, as the dataset grows fourfold."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import readers
from benchmarks.harness import Bench, Trial, python

_EXAMPLES = 250
_STEPS = 2**18  # of one float32

_READ = """
import sys, time
from tfrecord_io import load
start = time.perf_counter()
options = {"batch_size": 4, "padding": "pre", "bucket_by_length": True}
examples = sum(len(y) for _, y in load(sys.argv[1], **options).take(int(sys.argv[2])))
print(time.perf_counter() - start, examples)
"""


def run(bench: Bench) -> None:
    def reader(count: int, batches: int = -1) -> Callable[[], Trial]:
        def make(path: Path) -> None:
            rng = np.random.default_rng(0)
            for index in range(count):
                (folder := path / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
                np.save(folder / f"{index}.npy", rng.random((_STEPS - index, 1), np.float32))

        folder = readers.built(bench, bench.data(f"long-{count}", make), "--per-file")

        def read() -> Trial:
            process = python("-c", _READ, folder, batches)
            seconds, examples = process.output.split()
            return Trial(float(seconds), int(examples), peak=process.peak)

        return read

    count, work = bench.size(_EXAMPLES), "Loading examples of 1 MB"
    contenders = {
        "TensorFlow, reading nothing": reader(count, 0),
        f"{count} examples": reader(count),
        f"{4 * count} examples": reader(4 * count),
    }
    idle, small, large = (trial.peak or 0 for trial in bench.race(work, contenders).values())
    bench.report(work, "peak memory in GB, above TensorFlow's own", (large - idle) / 1e9)
    bench.report(work, "peak memory on a quarter of the data", large / small, 1.2, at_most=True)
