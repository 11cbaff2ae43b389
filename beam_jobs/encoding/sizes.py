"""Estimates the size of rows in a shard, without encoding them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from beam_jobs.encoding.encode import field, large_strings
from beam_jobs.encoding.varints import varint_bytes, varint_size
from readers import arrays
from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.memory import address, load, load64
from tfrecord_io.codec.records import FRAME_OVERHEAD
from tfrecord_io.codec.wire import FIRST
from tfrecord_io.schema import Feature

FLOAT_SIZES = {"float32": 4, "float64": 9}


def stored_sizes(table: pa.Table, features: Mapping[str, Feature]) -> np.ndarray:
    """Estimates each row's bytes in a shard. A change to it would change the number of shards."""
    sizes, in_every_row = np.zeros(len(table), np.int64), FRAME_OVERHEAD + 3
    for name, feature in features.items():
        # The length of an entry with one byte of values, less that byte.
        in_every_row += len(field(FIRST, field(FIRST, name.encode()) + bytes(7))) - 1
        values = arrays.flat(table[name])
        lists = arrays.bounds(table[name]) if arrays.is_list(table[name]) else None
        if feature.dtype == "string":
            ends = arrays.bounds(large_strings(values))
            sizes += np.diff(ends if lists is None else ends[lists])
        elif feature.dtype == "int64":
            if values.null_count:  # no bytes, where the 0 that replaces it has one
                gaps = arrays.bounds_of(arrays.numbers(values.is_null()))
                sizes -= np.diff(gaps if lists is None else gaps[lists])
                values = values.fill_null(pa.scalar(0).cast(values.type))
            numbers = arrays.numbers(values)
            _add_varint_bytes(
                sizes, address(numbers), numbers.itemsize, 0 if lists is None else address(lists)
            )
        elif lists is None:
            in_every_row += FLOAT_SIZES[feature.dtype]
        else:
            sizes += np.diff(lists) * FLOAT_SIZES[feature.dtype]
    return sizes + in_every_row


@kernel
def _add_varint_bytes(sizes: np.ndarray, values: int, width: int, lists: int) -> None:
    for row in range(len(sizes)):
        if lists:
            first, last = load64(lists + 8 * row), load64(lists + 8 * row + 8)
            sizes[row] += varint_bytes(values + width * first, width, last - first)
        else:
            sizes[row] += varint_size(load(values + width * row, width))
