"""Whole columns to serialised `tf.train.Example`s.

An Example is a length-prefixed run of entries, one for each feature. All of an entry but its
values depends only on the feature and on how many bytes the values take. So a record is a row of
pieces: these heads, looked up by size, and values, encoded in bulk. Arrow joins them in one pass.
"""

from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfrecord_io.codec import arrays
from tfrecord_io.codec.framing import FRAME_OVERHEAD, by_size, fixed_width, join
from tfrecord_io.schema import Feature

# Field numbers in tensorflow/core/example/feature.proto.
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3


def encode(table: pa.Table, features: Mapping[str, Feature]) -> pa.Array:
    """A record for each row. A missing number becomes NaN, and a missing string empty."""
    floats = {n: f for n, f in features.items() if f.dtype == "float32" and not f.is_sequence}
    pieces = [_float_entries(table, floats)] if floats else []
    for name, feature in features.items():
        if name not in floats:
            pieces += _entry(name, arrays.whole(table[name]), feature)
    sizes = sum(np.diff(arrays.bounds(piece)) for piece in pieces)
    return join(by_size(_first_field, np.asarray(sizes)), *pieces)


def stored_size(table: pa.Table, features: Mapping[str, Feature]) -> int:
    """The rows' estimated bytes in a shard. The sum is the same however a table is sliced."""
    total = len(table) * (FRAME_OVERHEAD + 3)
    for name, feature in features.items():
        values = arrays.flat(table[name])
        total += len(table) * len(_head(name, _FLOAT_LIST, True, 1))
        if feature.dtype == "string":
            total += pc.sum(pc.binary_length(values), min_count=0).as_py()
        elif feature.dtype == "int64":
            total += int(_varint_sizes(_unsigned(arrays.numbers(values.drop_null()))).sum())
        else:
            total += len(values) * (4 if feature.dtype == "float32" else 9)
    return total


def _float_entries(table: pa.Table, features: Mapping[str, Feature]) -> pa.Array:
    """The entries of all float32 features of fixed shape. They have one layout in every row."""
    heads = [_head(name, _FLOAT_LIST, True, 4 * features[name].width) for name in features]
    blank = [head + bytes(4 * f.width) for head, f in zip(heads, features.values(), strict=True)]
    rows = np.tile(np.frombuffer(b"".join(blank), np.uint8), (len(table), 1))  # [rows, bytes]
    end = 0
    for (name, feature), entry in zip(features.items(), blank, strict=True):
        end += len(entry)
        slots = rows[:, end - 4 * feature.width : end].view("<f4")  # [rows, width]
        slots[:] = _floats(arrays.flat(table[name]), np.float32).reshape(slots.shape)
    return fixed_width(rows)


def _entry(name: str, column: pa.Array, feature: Feature) -> list[pa.Array]:
    """Two columns that join into a feature's map entry: the bytes before the values, and those."""
    values = arrays.flat(column)
    ends = arrays.bounds(column) if feature.shape else None
    if feature.dtype == "string":
        kind, payload = _BYTES_LIST, _strings(values, ends)
    elif feature.dtype == "float32":
        assert ends is not None
        kind, payload = _FLOAT_LIST, arrays.binary(ends * 4, _floats(values, np.float32))
    else:
        bits = _floats(values, np.float64) if feature.dtype == "float64" else arrays.numbers(values)
        kind, payload = _INT64_LIST, _varints(_unsigned(bits), ends)
    # Packed numbers, like a single string, are one field; several strings bring their own heads.
    is_one_field = kind != _BYTES_LIST or ends is None
    sizes = np.diff(arrays.bounds(payload))
    return [by_size(partial(_head, name, kind, is_one_field), sizes), payload]


def _floats(values: pa.Array, dtype: type[np.floating]) -> np.ndarray:
    return arrays.numbers(values).astype(dtype, copy=False)


def _unsigned(values: np.ndarray) -> np.ndarray:
    """A view as unsigned. Narrower integers never are negative, so no sign needs extending."""
    return values.view(f"u{values.itemsize}")


def _strings(values: pa.Array, ends: np.ndarray | None) -> pa.Array:
    strings = values.cast(pa.large_binary())
    if strings.null_count:
        strings = strings.fill_null(b"")
    if ends is None:
        return strings
    fields = join(by_size(_first_field, np.diff(arrays.bounds(strings))), strings)
    return arrays.binary(arrays.bounds(fields)[ends], arrays.content(fields))


def _varints(values: np.ndarray, ends: np.ndarray | None) -> pa.Array:
    """Protobuf varints: a string for each value or, given the offsets `ends`, for each list."""
    values = values.astype(np.min_scalar_type(values.max(initial=0)), copy=False)
    sizes = _varint_sizes(values)
    offsets, most = arrays.bounds_of(sizes), int(sizes.max(initial=0))
    data = np.empty(offsets[-1] + most, np.uint8)
    # Every value gets `most` digits, high ones first. Later values overwrite those it can spare.
    for place in reversed(range(most)):
        goes_on = (sizes > place + 1).view(np.uint8) * np.uint8(0x80)
        data[place:][offsets[:-1]] = (values >> 7 * place).astype(np.uint8) | goes_on
    return arrays.binary(offsets if ends is None else offsets[ends], data)


def _varint_sizes(values: np.ndarray) -> np.ndarray:
    sizes = np.ones(len(values), np.uint8)
    for bits in range(7, int(values.max(initial=0)).bit_length(), 7):
        sizes += values >= 1 << bits
    return sizes


@lru_cache(maxsize=1 << 16)
def _head(name: str, kind: int, is_one_field: bool, size: int) -> bytes:
    """The tags, lengths and name that precede `size` bytes of values in a feature's map entry."""
    has_field = is_one_field and (size or kind == _BYTES_LIST)  # no numbers are no field
    head = _field(1, size) if has_field else b""
    head = _field(kind, len(head) + size) + head
    key = name.encode()
    head = _field(1, len(key)) + key + _field(2, len(head) + size) + head
    return _field(1, len(head) + size) + head


def _field(number: int, size: int) -> bytes:
    """The tag and length that open a length-delimited field."""
    head = [number << 3 | 2]
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


_first_field = lru_cache(maxsize=1 << 14)(partial(_field, 1))
