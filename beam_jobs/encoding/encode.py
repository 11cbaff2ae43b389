"""Rows of Arrow tables to serialised `tf.train.Example`s.

Two compiled loops serve every schema. The first is given the addresses of the columns' buffers, and
gathers the rows' cells a column at a time: a row at a time would touch more pages than a processor
keeps track of. The second writes each record once, where it belongs in the output.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from beam_jobs.encoding.varints import varint_bytes, varint_size, write_varint, write_varints
from readers import arrays, packing
from tfrecord_io.codec.crc32c import crc_at, crc_of_word, mask
from tfrecord_io.codec.jit import inline, kernel, subroutine
from tfrecord_io.codec.memory import (
    address,
    address_of,
    copy,
    load,
    load8,
    load64,
    prefetch,
    store8,
    store16,
    store32,
    store64,
)
from tfrecord_io.codec.records import FRAME_HEAD, FRAME_OVERHEAD
from tfrecord_io.codec.wire import BYTES, FIRST, FLOATS, INTEGERS, KINDS, SECOND
from tfrecord_io.schema import Feature

#: More than a map entry takes, apart from its name and any list or string in it.
_ROOM = 64
_UNSIGNED_WIDTHS = {pa.uint8().id: 1, pa.uint16().id: 2, pa.uint32().id: 4}
#: The Arrow types that the kernel reads as they are, and their widths. Others are converted.
_WIDTHS = {
    "int64": {pa.int64().id: 8, **_UNSIGNED_WIDTHS},
    "float32": {pa.float32().id: 4},
    "float64": {pa.float64().id: 8},
}
#: What a feature's cell holds: one number, packed floats or one string, or a list of either kind.
_FLOAT, _INTEGER, _PACKED, _INTEGER_LIST, _STRING_LIST = range(5)
_STRINGS = (pa.large_string().id, pa.large_binary().id)


class RecordEncoder:
    """Encodes rows of several tables, numbered as if the tables were concatenated.

    A column's type may differ from table to table. A missing number becomes NaN, and a missing
    string empty. Threads may share an encoder.
    """

    def __init__(self, tables: Sequence[pa.Table], features: Mapping[str, Feature]) -> None:
        # Records list their float32 features of fixed shape first.
        names = sorted(features, key=lambda name: not _is_fixed_float(features[name]))
        keys = [field(FIRST, name.encode()) for name in names]
        self._keys = np.frombuffer(b"".join(keys) + bytes(16), np.uint8)
        key_bounds = arrays.bounds_of(np.array([len(key) for key in keys], np.int64))
        self._room = len(self._keys) + _ROOM * (len(names) + 1)

        batches = [batch for table in tables for batch in table.to_batches() if len(batch)]
        self._held: list[object] = []  # all that `_sources` points into
        sources = [self._source(b.column(name), features[name]) for b in batches for name in names]
        self._sources = np.array(sources, np.int64).reshape(len(batches), len(names), 5)
        kinds = np.array([KINDS[features[name].dtype] for name in names], np.int64)
        forms = [_form(kind, self._sources[:, at, 2].any()) for at, kind in enumerate(kinds)]
        keys_at = address(self._keys) + key_bounds[:-1]
        self._entries = np.column_stack([forms, kinds, keys_at, np.diff(key_bounds)]).astype(int)
        self._starts = arrays.bounds_of(np.array([len(batch) for batch in batches], np.int64))
        # The batch of every 2^shift-th row, from which that of any row is a step or two away.
        self._shift = (len(self) // (32 * len(batches) + 1)).bit_length()
        marks = np.arange(0, len(self), 1 << self._shift)
        self._batch_near = np.searchsorted(self._starts, marks, "right") - 1
        self._record_size = len(self._keys) + 20 * len(names)  # a guess, then the last mean

    def __len__(self) -> int:
        return int(self._starts[-1])

    def frames(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows as TFRecord bytes, and the offsets of the frames' boundaries."""
        data, offsets = self._write(rows, FRAME_HEAD, FRAME_OVERHEAD - FRAME_HEAD)
        _seal(data, offsets)
        return data, offsets

    def records(self, rows: np.ndarray) -> pa.Array:
        """Returns the rows' records without frames, as large_binary."""
        data, offsets = self._write(rows, 0, 0)
        return arrays.binary(offsets, data)

    def _write(self, rows: np.ndarray, before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the records and their offsets, with spare bytes around each for framing."""
        rows = np.array(rows, np.int64)
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"The rows must lie in range({len(self)}).")
        shape = 3, len(self._entries), len(rows)  # most features use only the first of the three
        cells = np.frombuffer(pa.allocate_buffer(8 * math.prod(shape)), np.int64).reshape(shape)
        batches = np.empty_like(rows)
        _locate(self._starts, self._batch_near, self._shift, batches, rows)
        _gather(self._entries, self._sources, batches, rows, cells)
        offsets, done = np.zeros(len(rows) + 1, np.int64), 0
        data, size = np.zeros(0, np.uint8), self._record_size * len(rows) * 9 // 8
        while done < len(rows):
            written = data[: offsets[done]]
            data = np.frombuffer(pa.allocate_buffer(size + self._room), np.uint8)
            data[: len(written)] = written
            done = _write_records(self._entries, cells, done, before, after, data[:size], offsets)
            size *= 2
        self._record_size = int(offsets[-1]) // max(len(rows), 1) + FRAME_OVERHEAD
        return data[: offsets[-1]], offsets

    def _source(self, column: pa.Array, feature: Feature) -> tuple[int, int, int, int, int]:
        """Returns the addresses and the width by which the kernel reads a column.

        In order: its values, the width of a value, its lists' offsets, its strings' offsets and
        their codes. The address of what the column lacks is 0.
        """
        values, lists, codes = column, 0, 0
        if arrays.is_list(column):
            bounds, values = arrays.bounds(column), column.flatten()
            if bounds[-1] != len(values):
                raise ValueError("A missing list must be empty.")
            self._held.append(bounds)
            lists = address(bounds)
        if feature.dtype == "string":
            if packing.is_coded(values) and not values.null_count:
                self._held.append(values)
                values, codes = values.dictionary, _start(values.buffers()[1]) + values.offset
            values = large_strings(values)
            self._held.append(values)
            _, strings, data = values.buffers()
            return _start(data), 1, lists, _start(strings) + 8 * values.offset, codes
        width = _WIDTHS[feature.dtype].get(values.type.id)
        if width and not values.null_count:
            self._held.append(values)
            return _start(values.buffers()[1]) + width * values.offset, width, lists, 0, 0
        if feature.dtype == "int64" and values.null_count:
            raise ValueError("An int64 feature can't hold a missing value.")
        numbers = arrays.numbers(values).astype(feature.dtype, copy=False)
        self._held.append(numbers)
        return address(numbers), numbers.itemsize, lists, 0, 0


def encode(table: pa.Table, features: Mapping[str, Feature]) -> pa.Array:
    """Returns a serialized `tf.train.Example` for each row, as large_binary."""
    return RecordEncoder([table], features).records(np.arange(len(table)))


def large_strings(values: pa.Array) -> pa.Array:
    """Returns the strings with 64-bit offsets, and with nulls replaced by empty strings."""
    if values.null_count or values.type.id not in _STRINGS:
        return packing.unpacked(values).cast(pa.large_binary()).fill_null(b"")
    return values


def _form(kind: int, is_list: np.bool_) -> int:
    if is_list:
        return {FLOATS: _PACKED, INTEGERS: _INTEGER_LIST, BYTES: _STRING_LIST}[kind]
    return {FLOATS: _FLOAT, INTEGERS: _INTEGER, BYTES: _PACKED}[kind]


def _is_fixed_float(feature: Feature) -> bool:
    return feature.dtype == "float32" and not feature.is_sequence


def _start(buffer: pa.Buffer | None) -> int:
    return 0 if buffer is None else int(buffer.address)


def field(tag: int, content: bytes) -> bytes:
    """Returns a protobuf field: its tag, its length and its content."""
    head, size = [tag], len(content)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + content


@kernel
def _seal(data: np.ndarray, offsets: np.ndarray) -> None:
    """Fills in the frames between `offsets`, around records that are already in place."""
    for number in range(len(offsets) - 1):
        at = address_of(data) + offsets[number]
        size = offsets[number + 1] - offsets[number] - FRAME_OVERHEAD
        store64(at, size)
        store32(at + 8, mask(crc_of_word(size)))
        store32(at + FRAME_HEAD + size, mask(crc_at(at + FRAME_HEAD, size)))


@kernel
def _locate(
    starts: np.ndarray, batch_near: np.ndarray, shift: int, batches: np.ndarray, rows: np.ndarray
) -> None:
    """Fills in each row's batch, and replaces the row by its number there."""
    for number, row in enumerate(rows):
        batch = batch_near[row >> shift]
        while row >= starts[batch + 1]:
            batch += 1
        batches[number], rows[number] = batch, row - starts[batch]


@kernel
def _gather(
    entries: np.ndarray,
    sources: np.ndarray,
    batches: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fills in up to three numbers for each feature of each row.

    One number is its bits. Anything else is where it starts and its bytes, and then the width of an
    integer. A list of strings starts among their offsets, and the third is where their bytes are.
    """
    for feature in range(len(entries)):
        form, own = entries[feature, 0], sources[:, feature]
        firsts, sizes, extras = cells[0, feature], cells[1, feature], cells[2, feature]
        if form <= _INTEGER:
            for number in range(len(rows)):
                source = address_of(own) + own.strides[0] * batches[number]
                width = load64(source + 8)
                firsts[number] = load(load64(source) + width * rows[number], width)
            continue
        for number in range(len(rows)):
            values, width, lists, strings, codes = own[batches[number]]
            row = load8(codes + rows[number]) if codes else rows[number]
            bounds = (lists or strings) + 8 * row
            start, width, extra = (
                (strings, 8, values) if lists and strings else (values, width, width)
            )
            firsts[number] = start + width * load64(bounds)
            sizes[number] = width * (load64(bounds + 8) - load64(bounds))
            if form > _PACKED:
                extras[number] = extra


@kernel
def _write_records(
    entries: np.ndarray,
    cells: np.ndarray,
    done: int,
    before: int,
    after: int,
    data: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Writes the records from number `done` on, and returns the first that did not fit.

    Only lists and strings are checked against the end of `data`, so there must be room past it.
    """
    origin, plane, stride = address_of(data), cells.strides[0], cells.strides[1]
    limit, opening = origin + len(data), 2
    for number in range(done, len(offsets) - 1):
        # The record opens with its length, which is guessed to take as many bytes as the last.
        record = origin + offsets[number] + before
        at, entry, cell = record + opening, address_of(entries), address_of(cells) + 8 * number
        for _ in range(len(entries)):
            if at > limit:
                return number
            at = _write_entry(at, limit, entry, cell, plane)
            entry, cell = entry + 32, cell + stride
        if at > limit:
            return number
        size = at - record - opening
        if _opening_size(size) != opening:
            copy(record + _opening_size(size), record + opening, size)
            opening = _opening_size(size)
        _open(record, FIRST, size)
        offsets[number + 1] = record + opening + size + after - origin
    return len(offsets) - 1


@inline
def _write_entry(at: int, limit: int, entry: int, cell: int, plane: int) -> int:
    """Writes one feature of a row. Returns its end, which exceeds `limit` if it didn't fit."""
    form, key, key_size, first = load64(entry), load64(entry + 16), load64(entry + 24), load64(cell)
    if form == _FLOAT:
        at = _open_entry(at, FLOATS, key, key_size, 4, 1)
        store32(at, first)
        return at + 4
    if form == _INTEGER:
        return write_varint(_open_entry(at, INTEGERS, key, key_size, varint_size(first), 1), first)
    kind, size = load64(entry + 8), load64(cell + plane)
    prefetch(first + size + 64)  # each table is read in order
    if form == _PACKED:
        if at + size > limit:
            return limit + 1
        at = _open_entry(at, kind, key, key_size, size, size > 0 or kind == BYTES)
        copy(at, first, size)
        return at + size
    extra = load64(cell + 2 * plane)
    if form == _STRING_LIST:
        return _write_strings(at, limit, key, key_size, first, first + size, extra)
    return _write_integers(at, limit, key, key_size, first, extra, size // extra)


@subroutine
def _write_strings(
    at: int, limit: int, key: int, key_size: int, first: int, last: int, values: int
) -> int:
    """Writes the entry of the strings whose offsets lie from the address `first` to `last`."""
    size = load64(last) - load64(first)
    for string in range(first, last, 8):
        size += _opening_size(load64(string + 8) - load64(string))
    if at + size > limit:
        return limit + 1
    at = _open_long_entry(at, BYTES, key, key_size, size, 0)
    for string in range(first, last, 8):
        size = load64(string + 8) - load64(string)
        at = _open(at, FIRST, size)
        copy(at, values + load64(string), size)
        at += size
    return at


@subroutine
def _write_integers(
    at: int, limit: int, key: int, key_size: int, start: int, width: int, count: int
) -> int:
    size = varint_bytes(start, width, count)
    if at + size > limit:
        return limit + 1
    at = _open_entry(at, INTEGERS, key, key_size, size, size > 0)
    if width == 2:  # most token ids, for which the loop is much shorter
        return write_varints(at, start, 2, count)
    return write_varints(at, start, width, count)


@inline
def _open_entry(at: int, kind: int, key: int, key_size: int, size: int, is_packed: int) -> int:
    """Writes the header of a map entry with `size` bytes of values. Returns the values' address.

    Numbers, or a single string, are packed in one field. Several strings open their own.
    """
    if key_size + 6 + size >= 0x80 or not is_packed:
        return _open_long_entry(at, kind, key, key_size, size, is_packed)
    store16(at, FIRST | key_size + 6 + size << 8)
    store64(at + 2, load64(key))
    store64(at + 10, load64(key + 8))
    if key_size > 16:
        copy(at + 2, key, key_size)
    at += 2 + key_size
    store64(at, SECOND | size + 4 << 8 | kind << 16 | size + 2 << 24 | FIRST << 32 | size << 40)
    return at + 6


@subroutine
def _open_long_entry(at: int, kind: int, key: int, key_size: int, size: int, is_packed: int) -> int:
    list_size = size + _opening_size(size) if is_packed else size
    feature_size = list_size + _opening_size(list_size)
    at = _open(at, FIRST, key_size + feature_size + _opening_size(feature_size))
    copy(at, key, key_size)
    at = _open(_open(at + key_size, SECOND, feature_size), kind, list_size)
    return _open(at, FIRST, size) if is_packed else at


@inline
def _opening_size(size: int) -> int:
    return 1 + varint_size(size)


@inline
def _open(at: int, tag: int, size: int) -> int:
    """Writes the tag and length that open a field, and no byte beyond them."""
    store8(at, tag)
    while size >= 0x80:
        at += 1
        store8(at, size | 0x80)
        size >>= 7
    store8(at + 1, size)
    return at + 2
