"""How much of one epoch's order is left in the next, on a build with default options."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import tfrecord_io
from benchmarks.harness import Bench, python

_ROWS, _BATCH, _EPOCHS = 1_000_000, 64, 3
_MIX = [0.70, 0.20, 0.09, 0.01]


def run(bench: Bench) -> None:
    rows = bench.size(_ROWS)

    def make(path: Path) -> None:
        labels = np.random.default_rng(0).choice(len(_MIX), rows, p=_MIX)
        csv.write_csv(pa.table({"row": np.arange(rows), "y": labels}), raw := f"{path}.csv")
        python("-m", "beam_jobs.build", "--input", raw, "--label=y", "--output", path)

    folder = bench.data(f"numbered-{rows}", make)
    arguments = {"features": "row", "batch_size": _BATCH}
    streamed = tfrecord_io.load(folder, **arguments).rebatch(rows)
    batches = tfrecord_io.batches(folder, **arguments)
    epochs = {
        "load": [next(streamed.as_numpy_iterator()) for _ in range(_EPOCHS)],
        "batches": [tuple(map(np.hstack, zip(*batches, strict=True))) for _ in range(_EPOCHS)],
    }
    for name, each in epochs.items():
        work = f"Shuffling {len(each[0][0]):,} examples in batches of {_BATCH}: `{name}`"
        pairs = list(pairwise(np.argsort(numbers) for numbers, _ in each))
        alike = max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs)
        bench.report(work, "correlation of places between epochs", alike, 0.2, at_most=True)
        again = max(_batchmates(*pair) for pair in pairs)
        bench.report(work, "batchmates that recur", again, 1, at_most=True)
        labels = each[0][1]
        plain = _unevenness(np.random.default_rng(0).permutation(labels))
        against = "a batch's distance from the label mix, of a plain shuffle's"
        bench.report(work, against, _unevenness(labels) / plain, 1, at_most=True)


def _batchmates(before: np.ndarray, after: np.ndarray) -> float:
    """Of an example's batchmates at the places `before`, how many it has `after`, on average."""
    _, together = np.unique(before // _BATCH * len(after) + after // _BATCH, return_counts=True)
    return (together * (together - 1)).sum() / len(after)


def _unevenness(labels: np.ndarray) -> float:
    """The mean difference between a label's count in a full batch and its mean count."""
    full = labels[: len(labels) // _BATCH * _BATCH].reshape(-1, _BATCH)
    counts = np.eye(len(_MIX), dtype=np.int8)[full].sum(axis=1)
    return abs(counts - counts.mean(axis=0)).mean()
