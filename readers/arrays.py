"""Converts between Arrow columns and NumPy arrays without copies. Offsets are always 64-bit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfrecord_io.codec import crc32c
from tfrecord_io.codec.offsets import bounds_of as bounds_of
from tfrecord_io.codec.offsets import ranges as ranges


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns the column as one contiguous array, copying only if it has several chunks."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns a column of numbers or booleans as a NumPy array. A null number becomes NaN."""
    return whole(column).to_numpy(zero_copy_only=False)


def is_list(column: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pa.types.is_large_list(column.type))


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns the flattened values of a column of lists, or else the column itself."""
    return whole(column).flatten() if is_list(column) else whole(column)


def bounds(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns a list or string column's offsets from 0. Row i spans offsets i to i + 1."""
    offsets = stored_bounds(column)
    return offsets - offsets[0]


def stored_bounds(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns `bounds` without a copy, so the offsets of a slice don't start at 0."""
    array = whole(column)
    if not len(array):
        return np.zeros(1, np.int64)
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)


def owners(offsets: np.ndarray) -> np.ndarray:
    """Returns the row of each flat value: the offsets [0, 2, 3] give [0, 0, 1]."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def lists_with(flagged: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Returns a mask of the lists between `offsets` that hold a flagged value."""
    return np.diff(np.searchsorted(np.flatnonzero(flagged), offsets)) > 0


def run_bounds(values: np.ndarray) -> np.ndarray:
    """Returns the offsets of the runs of equal values: [7, 7, 4] gives [0, 2, 3]."""
    if not len(values):
        return np.zeros(1, np.int64)
    return np.concatenate(([0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]))


def lists(offsets: np.ndarray, values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(offsets, values)


def binary(offsets: np.ndarray, data: np.ndarray | pa.Buffer) -> pa.Array:
    """Returns the byte strings that lie between `offsets` in `data`."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def content(strings: pa.Array) -> pa.Buffer:
    """Returns the concatenated bytes of a column of strings."""
    if not len(strings) or (data := strings.buffers()[2]) is None:
        return pa.py_buffer(b"")
    ends = stored_bounds(strings)
    return data.slice(ends[0], ends[-1] - ends[0])


def octets(strings: pa.Array) -> np.ndarray:
    """Returns `content` as an array of uint8."""
    return np.frombuffer(content(strings), np.uint8)


def join(*pieces: pa.Array) -> pa.Array:
    """Concatenates large_binary columns, row by row."""
    return pc.binary_join_element_wise(*pieces, pa.scalar(b"", pa.large_binary()))


def fixed_width(rows: np.ndarray) -> pa.Array:
    """Returns a large_binary column with the bytes of each row of a contiguous array."""
    width = rows.nbytes // max(len(rows), 1)
    return binary(np.arange(len(rows) + 1, dtype=np.int64) * width, rows)


def checksums(strings: pa.Array) -> np.ndarray:
    """Returns the CRC-32C of each string."""
    strings = strings.cast(pa.large_binary())
    crcs = np.empty(len(strings), np.uint32)
    crc32c.of_each(content(strings).address, bounds(strings), crcs)
    return crcs


def take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Returns the rows at these indices, which must be in range."""
    indices = pa.array(rows)
    columns = [_taken(whole(column), indices) for column in table.columns]
    return pa.table(columns, table.column_names)


def _taken(column: pa.Array, indices: pa.Array) -> pa.Array:
    """Does `pc.take`, viewing lists of numbers as strings, which Arrow copies in one piece."""
    values = flat(column)
    is_numbers = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not (is_list(column) and is_numbers and len(values)) or values.null_count:
        return pc.take(column, indices, boundscheck=False)
    width = values.type.byte_width
    taken = pc.take(binary(bounds(column) * width, numbers(values)), indices, boundscheck=False)
    offsets = bounds(taken) // width
    return lists(offsets, pa.Array.from_buffers(values.type, offsets[-1], [None, content(taken)]))


def named_columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def put(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray | np.ndarray) -> pa.Table:
    """Returns the table with this column added, or replacing the column of that name."""
    column = pa.array(column) if isinstance(column, np.ndarray) else column
    index = table.schema.get_field_index(name)
    return table.append_column(name, column) if index < 0 else table.set_column(index, name, column)
