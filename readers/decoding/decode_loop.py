"""The compiled loop that sorts the values of records into columns, as protobuf would read them.

Example          1: Features
SequenceExample  1: Features, 2: FeatureLists
Features         1: repeated {1: name, 2: Feature}
FeatureLists     1: repeated {1: name, 2: {1: repeated Feature}}
Feature          1: BytesList, 2: FloatList or 3: Int64List, each {1: repeated value}

Unknown fields are skipped, and a message that comes in pieces is merged. If a name is repeated, or
a `Feature` has two kinds of list, the last one wins.
"""

import numpy as np

from tfrecord_io.codec.jit import inline, kernel, subroutine
from tfrecord_io.codec.memory import (
    copy,
    load8,
    load32,
    load64,
    shift_right,
    store32,
    store64,
    wrapping_product,
)
from tfrecord_io.codec.records import FRAME_HEAD, FRAME_TAIL
from tfrecord_io.codec.wire import (
    BYTES,
    FIRST,
    FIXED32,
    FLOATS,
    INTEGERS,
    SECOND,
    VARINT,
    next_field,
    read_varint,
)

#: An output buffer. Bytes that don't fit in its `room` are only counted, towards its `need`.
_BUFFER = np.dtype([(name, np.int64) for name in ("start", "room", "used", "need", "before_row")])
#: A slot in the hash table of columns.
COLUMN = np.dtype(
    [
        ("half", np.int64),  # FIRST for a feature, SECOND for a feature list, 0 in a free slot
        ("name", np.int64),  # an address within the records
        ("name_size", np.int64),
        ("digest", np.int64),
        ("last_row", np.int64),  # that had this column, plus 1
        ("rows", np.int64),  # the address of a code for each record, which starts as 0; or 0
        ("values", _BUFFER),  # int64s, float32s, or the start and stop of each string
        ("steps", _BUFFER),  # a code for each `Feature` in the feature lists
    ]
)
#: A code is `size << SIZE_SHIFT | kind`: the bytes put in a buffer, and the tag of their list.
SIZE_SHIFT, NO_KIND = 8, 1

# The same fields, as offsets in bytes.
_HALF, _NAME, _NAME_SIZE, _DIGEST, _LAST_ROW, _ROWS, _VALUES = range(0, 56, 8)
_STEPS = _VALUES + _BUFFER.itemsize
_START, _ROOM, _USED, _NEED, _BEFORE_ROW = range(0, _BUFFER.itemsize, 8)
_SLOT = COLUMN.itemsize
_LONE_INTEGER, _LONE_FLOAT = 1 << 3 | VARINT, 1 << 3 | FIXED32
_MALFORMED = -1
_OPENING = 6  # the tags and sizes of a short `Feature`, of its list, and of one field in that


@kernel
def read_columns(
    data: int, offsets: np.ndarray, malformed: np.ndarray, table: int, slots: int, spare: int
) -> bool:
    """Decodes the frames at `offsets` from `data`, skipping those marked in `malformed`.

    Marks any new malformed record, which may already have written to the columns. `slots` is a
    power of two. Stops and returns False if more than `spare` free slots are needed.
    """
    for row in range(len(malformed)):
        if malformed[row]:
            continue
        at = data + offsets[row] + FRAME_HEAD
        end = data + offsets[row + 1] - FRAME_TAIL
        is_sound, is_example = True, at == end  # only unknown fields: some other message
        while at < end and is_sound:
            half, entries, at = next_field(at, end)
            is_sound = half != 0
            if half not in (FIRST, SECOND):
                continue
            is_example = True
            while entries < at and is_sound:
                tag, entry, entries = next_field(entries, at)
                is_sound = tag != 0
                if tag != FIRST:
                    continue
                name, name_end, value, kind = _name_and_value(entry, entries)
                column, is_new = _find(table, slots, half, name, name_end)
                spare -= is_new
                if spare < 0:
                    return False
                is_sound = value != _MALFORMED and _read_entry(
                    value, entries, kind, column, row, data
                )
        malformed[row] = not (is_sound and is_example)
    return True


@kernel
def join_strings(data: int, edges: int, offsets: np.ndarray, to: int) -> None:
    """Copies the strings whose starts and stops `read_columns` gave, each to its offset."""
    for string in range(len(offsets) - 1):
        size = offsets[string + 1] - offsets[string]
        copy(to + offsets[string], data + load64(edges + 16 * string), size)


@inline
def _name_and_value(at: int, end: int) -> tuple[int, int, int, int]:
    """Returns the start and stop of an entry's name, its first value's address, and a kind.

    The kind is the list's, if the entry has protobuf's usual short layout, and otherwise 0.
    """
    size = end - at - 2 - load8(at + 1) - _OPENING
    if end - at < 0x80 and size >= 0 and load8(at) == FIRST:
        value = end - size - _OPENING
        found = shift_right(load64(value + _OPENING - 8), 16)
        kind = found >> 16 & 0xFF
        usual = SECOND | size + 4 << 8 | kind << 16 | size + 2 << 24 | FIRST << 32 | size << 40
        if found == usual and kind in (BYTES, FLOATS, INTEGERS):
            return at + 2, value, value, kind
    name = name_end = value = end
    while at < end:
        tag, start, stop = next_field(at, end)
        if tag == FIRST:
            name, name_end = start, stop
        elif tag == SECOND:
            value = min(value, at)
        elif tag == 0:
            value = _MALFORMED
        at = stop
    return name, name_end, value, 0


@inline
def _find(table: int, slots: int, half: int, name: int, end: int) -> tuple[int, int]:
    """Finds or claims a name's slot in the hash table. Returns its address, and 1 if it is new."""
    size = end - name
    digest = shift_right(load64(end - 8), 64 - 8 * min(size, 8)) if size else 0
    for at in range(name, end - 8, 8):
        digest = _mixed(digest) ^ load64(at)
    slot = _mixed(digest) >> 32
    while True:
        column = table + (slot & slots - 1) * _SLOT
        if load64(column + _HALF) == 0:
            store64(column + _HALF, half)
            store64(column + _NAME, name)
            store64(column + _NAME_SIZE, size)
            store64(column + _DIGEST, digest)
            return column, 1
        differs = load64(column + _DIGEST) ^ digest | load64(column + _NAME_SIZE) ^ size
        if differs | load64(column + _HALF) ^ half == 0:
            # The digest of a short name is the name. That of a long one vouches for its last word.
            for at in range(0, size - 8, 8):
                differs |= load64(load64(column + _NAME) + at) ^ load64(name + at)
            if not differs:
                return column, 0
        slot += 1


@inline
def _mixed(word: int) -> int:
    """Hashes a word one to one, so that the result's high bits depend on all of its bits."""
    return wrapping_product(word ^ shift_right(word, 32), 0x2545F4914F6CDD1D)


@inline
def _read_entry(at: int, end: int, kind: int, column: int, row: int, data: int) -> bool:
    """Adds an entry's value to its column, replacing any earlier value from this record."""
    values, steps, is_list = column + _VALUES, column + _STEPS, load64(column + _HALF) == SECOND
    is_repeated = load64(column + _LAST_ROW) == row + 1
    store64(column + _LAST_ROW, row + 1)
    source, target = (_BEFORE_ROW, _USED) if is_repeated else (_USED, _BEFORE_ROW)
    store64(values + target, load64(values + source))
    store64(steps + target, load64(steps + source))
    if kind and not is_list:
        size = _read_values(at + _OPENING, end, FIRST, kind, values, data)
        if size == _MALFORMED:
            return False
        store64(values + _USED, load64(values + _USED) + size)
        code = size << SIZE_SHIFT | kind
    else:
        code = _read_value_fields(at, end, column, data)
    rows = load64(column + _ROWS)
    if rows:
        store64(rows + 8 * row, code)
    return code != _MALFORMED


@subroutine
def _read_value_fields(at: int, end: int, column: int, data: int) -> int:
    """Adds an entry's value, whatever its layout, and returns its code."""
    code = NO_KIND
    while at < end and code != _MALFORMED:
        tag, start, at = next_field(at, end)
        if tag == SECOND and load64(column + _HALF) == SECOND:
            code = _read_steps(start, at, column, data)
        elif tag == SECOND:
            code = _read_feature(start, at, code, column + _VALUES, data)
    return code


@subroutine
def _read_steps(at: int, end: int, column: int, data: int) -> int:
    """Adds a feature list's steps. Returns the code of all this record's steps so far."""
    steps = column + _STEPS
    while at < end:
        tag, start, at = next_field(at, end)
        if tag == FIRST:
            code = _read_feature(start, at, NO_KIND, column + _VALUES, data)
            if code == _MALFORMED:
                return _MALFORMED
            to = _reserve(steps, 8)
            if to:
                store64(to, code)
            store64(steps + _USED, load64(steps + _USED) + 8)
        elif tag == 0:
            return _MALFORMED
    return load64(steps + _USED) - load64(steps + _BEFORE_ROW) << SIZE_SHIFT | NO_KIND


@subroutine
def _read_feature(at: int, end: int, code: int, values: int, data: int) -> int:
    """Merges a `Feature` into the last one in `values`, which has this code. Returns its code."""
    kind, size = code & 0xFF, code >> SIZE_SHIFT
    first = load64(values + _USED) - size
    while at < end:
        tag, fields, at = next_field(at, end)
        if tag == 0:
            return _MALFORMED
        if tag not in (BYTES, FLOATS, INTEGERS):
            continue
        if tag != kind:
            kind, size = tag, 0
            store64(values + _USED, first)
        while fields < at:
            tag, start, fields = next_field(fields, at)
            added = _read_values(start, fields, tag, kind, values, data)
            if added == _MALFORMED:
                return _MALFORMED
            size += added
            store64(values + _USED, first + size)
    return size << SIZE_SHIFT | kind


@inline
def _read_values(at: int, end: int, tag: int, kind: int, values: int, data: int) -> int:
    """Writes the values in one field of a list, and returns their size in bytes."""
    size = end - at
    if kind == FLOATS and tag in (FIRST, _LONE_FLOAT):
        to = _reserve(values, size)
        if to and size == 4:
            store32(to, load32(at))
        elif to:
            copy(to, at, size)
        return _MALFORMED if size & 3 else size
    if kind == INTEGERS and tag in (FIRST, _LONE_INTEGER):
        to, size = _reserve(values, 8 * size), 0
        while at < end:
            value, at = read_varint(at, end)
            if to:
                store64(to + size, value)
            size += 8
        return _MALFORMED if at > end else size
    if kind == BYTES and tag == FIRST:
        to = _reserve(values, 16)
        if to:
            store64(to, at - data)
            store64(to + 8, end - data)
        return 16
    return 0 if tag else _MALFORMED


@inline
def _reserve(buffer: int, size: int) -> int:
    """Returns the address of the buffer's next `size` bytes, or 0 if the buffer must grow."""
    used = load64(buffer + _USED)
    if used + size <= load64(buffer + _ROOM):
        return load64(buffer + _START) + used
    store64(buffer + _NEED, max(load64(buffer + _NEED), used + size))
    return 0
