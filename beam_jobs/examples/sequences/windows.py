"""Sequences to windows."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from beam_jobs.examples import vectors
from beam_jobs.examples.columns import with_columns, without_columns
from beam_jobs.examples.counters import Counters
from tfrecord_io.codec import arrays

#: The step of its sequence at which a window starts.
WINDOW = "__evenshard:window"


def windows(
    examples: pa.Table,
    widths: Mapping[str, int],
    size: int,
    stride: int,
    most: int,
    counters: Counters,
) -> Iterator[pa.Table]:
    """Every whole window of the columns in `widths`, in tables of about `most` values."""

    def lengths() -> np.ndarray:  # [columns, examples]
        return np.stack([np.diff(arrays.bounds(examples[n])) // w for n, w in widths.items()])

    message = "its sequences differ in length, so --window can't cut them alike."
    examples = counters.reject(examples, np.ptp(lengths(), axis=0) > 0, "unequal lengths", message)
    examples = counters.filter(examples, lengths()[0] >= size, "--window")
    offsets = arrays.bounds_of((lengths()[0] - size) // stride + 1)  # of each example's windows
    counters.regrouped(len(examples), int(offsets[-1]))
    columns = {name: arrays.whole(examples[name]) for name in widths}
    others = without_columns(examples, widths)
    at_a_time = max(most // (size * sum(widths.values())), 1)
    for first in range(0, offsets[-1], at_a_time):
        owner = arrays.owners(np.clip(offsets, first, first + at_a_time))
        step = (np.arange(first, first + len(owner)) - offsets[owner]) * stride
        cut = {WINDOW: pa.array(step)}
        for name, width in widths.items():
            starts = arrays.bounds(columns[name])[owner] + step * width
            sizes = np.full(len(owner), size * width)
            cut[name] = vectors.slices(columns[name].flatten(), starts, sizes)
        yield with_columns(others.take(owner), cut)
