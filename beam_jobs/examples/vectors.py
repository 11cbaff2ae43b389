"""Columns side by side as one vector, and vectors without their trailing padding."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from tfrecord_io.schema import DType


def stack(table: pa.Table, members: tuple[str, ...], dtype: DType) -> pa.Array:
    """A list for each row, of its values in these columns. Missing values stay missing."""
    columns = [arrays.whole(table[name]) for name in members]
    offsets = np.arange(len(table) + 1) * len(members)
    if dtype == "string":
        across = np.arange(offsets[-1]).reshape(len(members), len(table)).T.ravel()
        return arrays.lists(offsets, pa.concat_arrays(columns).take(across))
    if any(column.type == pa.float64() for column in columns):  # --dedupe rounds them later
        dtype = "float64"
    values = np.empty((len(table), len(members)), dtype)
    missing = np.zeros(values.shape, bool) if any(c.null_count for c in columns) else None
    for index, column in enumerate(columns):
        if missing is not None and column.null_count:
            missing[:, index] = arrays.numbers(column.is_null())
            column = column.fill_null(0)
        if column.type == pa.float32() and dtype == "float64":
            # Through its digits, 0.1 becomes 0.1 and not 0.10000000149.
            column = column.cast(pa.string()).cast(pa.float64())
        values[:, index] = arrays.numbers(column)
    mask = None if missing is None else missing.ravel()
    return arrays.lists(offsets, pa.array(values.ravel(), mask=mask))


def as_float32(column: pa.Array) -> pa.Array:
    """Floats, or lists of them, rounded."""
    return column.cast(pa.large_list(pa.float32()) if arrays.is_list(column) else pa.float32())


def real_steps(lists: pa.Array, width: int, markers: Iterable[str]) -> np.ndarray:
    """Each list's steps, of `width` values, up to the last that is not all missing or `markers`."""
    values, offsets = lists.flatten(), arrays.bounds(lists) // width
    is_padding = values.is_null()
    is_integer = pa.types.is_integer(values.type)
    for marker in (text.removesuffix(".0") if is_integer else text for text in markers):
        with suppress(pa.ArrowInvalid):  # a marker of another type matches nothing
            is_padding = pc.or_kleene(
                is_padding, pc.equal(values, pa.scalar(marker).cast(values.type))
            )
    is_real = ~arrays.numbers(is_padding).reshape(-1, width).all(axis=1)
    real_ends = np.append(0, np.flatnonzero(is_real) + 1)
    ends = real_ends[np.searchsorted(real_ends, offsets[1:], "right") - 1]
    return np.maximum(ends - offsets[:-1], 0)


def slices(values: pa.Array, starts: np.ndarray, sizes: np.ndarray) -> pa.Array:
    """A list for each of these runs of the values."""
    return arrays.lists(arrays.bounds_of(sizes), values.take(arrays.ranges(starts, sizes)))


def chosen_channels(lists: pa.Array, channels: int, chosen: tuple[int, ...]) -> pa.Array:
    """Lists of steps that have so many channels each, with only the chosen ones."""
    if chosen == tuple(range(channels)):
        return lists
    offsets = arrays.bounds(lists) // channels
    places = np.arange(offsets[-1])[:, None] * channels + chosen  # [steps, chosen]
    return arrays.lists(offsets * len(chosen), lists.flatten().take(places.ravel()))
