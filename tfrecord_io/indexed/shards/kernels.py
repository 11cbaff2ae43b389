"""The compiled loops that read frames and take `tf.train.Example`s apart.

Nothing that a file says is trusted: every length is checked against the message that holds it. Only
the encoding that protobuf's own writers use is accepted, with packed numbers and no field twice.
Anything else is reported as malformed, so any value returned is the one that protobuf would give.
"""

import os
from typing import Any

import numpy as np

from tfrecord_io.codec.crc32c import crc_at, crc_of_word, mask
from tfrecord_io.codec.jit import inline, instruction, kernel
from tfrecord_io.codec.memory import (
    copy,
    load,
    load8,
    load32,
    load64,
    shift_right,
    store32,
    store64,
    wrapping_product,
)
from tfrecord_io.codec.records import FRAME_HEAD, FRAME_OVERHEAD, FRAME_TAIL
from tfrecord_io.codec.wire import BYTES, FIRST, FLOATS, SECOND, next_field, read_varint

#: What can be wrong with a record.
SOUND, UNREADABLE, CUT_SHORT, WRONG_CHECKSUM, MALFORMED, LACKS_FEATURE, WRONG_VALUES = range(7)
#: The columns of `parse`'s table of features. NAME is an address with eight bytes before it.
NAME, NAME_SIZE, KIND, WIDTH, IS_SEQUENCE = range(5)
#: The columns of a sequence's span.
START, STOP, STEPS = range(3)
SPAN_BYTES = 3 * 8
#: Strings up to this size become objects in one cast by NumPy; longer ones, one at a time.
SHORT_STRING = 32

_LOW_BITS = 0x0101010101010101


@kernel
def locate(
    numbers: np.ndarray, firsts: np.ndarray, offsets: int, width: int, found: np.ndarray
) -> None:
    """Finds each record's shard, its offset there, and the bounds of the concatenated frames.

    These fill the three rows of `found`. `offsets` is the address of integers of `width` bytes.
    """
    shards, starts, bounds = found[0], found[1], found[2]
    for row in range(len(numbers)):
        shard, left = 0, len(firsts) - 1
        while left > 1:
            shard += (firsts[shard + (left >> 1)] <= numbers[row]) * (left >> 1)
            left -= left >> 1
        shards[row] = shard
    bounds[0] = 0
    for row in range(len(numbers)):
        # Record n of shard s is at n + s, since each shard has one more offset than records.
        at = offsets + (numbers[row] + shards[row]) * width
        starts[row] = load(at, width)
        bounds[row + 1] = bounds[row] + load(at + width, width) - starts[row]


@kernel
def read_frames(
    descriptors: np.ndarray, starts: np.ndarray, bounds: np.ndarray, data: int
) -> tuple[int, int]:
    """Reads frame i, from `starts[i]` of its file, to `bounds[i]` past the address `data`.

    Returns the first fault and its row. Rows with a negative descriptor are skipped.
    """
    for row in range(len(descriptors)):
        if descriptors[row] < 0:
            continue
        at, size, done = data + bounds[row], bounds[row + 1] - bounds[row], 0
        while done < size:
            got = _pread(descriptors[row], at + done, size - done, starts[row] + done)
            if got <= 0:
                return UNREADABLE if got else CUT_SHORT, row
            done += got
        if not is_sound(at, size):
            return WRONG_CHECKSUM, row
    return SOUND, 0


@inline
def is_sound(at: int, size: int) -> bool:
    """Whether the bytes at an address are one whole frame with both of its checksums right."""
    size -= FRAME_OVERHEAD
    return (
        load64(at) == size
        and load32(at + 8) == mask(crc_of_word(size))
        and load32(at + FRAME_HEAD + size) == mask(crc_at(at + FRAME_HEAD, size))
    )


@kernel
def ask_for(ranges: np.ndarray) -> None:
    """Tells the system that each (descriptor, start, size) range will be read soon."""
    for row in range(len(ranges)):
        _will_need(ranges[row, 0], ranges[row, 1], ranges[row, 2])


@kernel
def parse(
    data: int, bounds: np.ndarray, features: np.ndarray, columns: np.ndarray, seen: np.ndarray
) -> tuple[int, int, int]:
    """Decodes the fixed-size features, and finds the sequences. Returns a fault, row and feature.

    A feature's column is written at its address in `columns`. That of a sequence has its spans.
    `seen` starts as -1, and keeps the last row that had each feature.
    """
    count = len(features)
    for row in range(len(bounds) - 1):
        limit = data + bounds[row + 1] - FRAME_TAIL
        tag, at, end = next_field(data + bounds[row] + FRAME_HEAD, limit)
        if tag != FIRST or end != limit:
            return MALFORMED, row, 0
        found = guess = 0  # records keep to one order, which the caller tries to match
        while at < end:
            feature = guess if guess < count else 0
            stop = _scalar(at, end, features[feature], columns[feature], row)
            if stop:
                at = stop
            else:
                entry_tag, entry, at = next_field(at, end)
                key_tag, key, key_end = next_field(entry, at)
                value_tag, value, value_end = next_field(key_end, at)
                is_entry = entry_tag == key_tag == FIRST and value_tag == SECOND
                if not is_entry or value_end != at:
                    return MALFORMED, row, 0
                feature = _find(features, key, key_end - key, guess)
                if feature < 0:
                    continue
                if not _feature(value, at, features[feature], columns[feature], row):
                    return WRONG_VALUES, row, feature
            if seen[feature] == row:
                return MALFORMED, row, 0
            seen[feature], found, guess = row, found + 1, feature + 1
        for feature in range(count if found < count else 0):
            if seen[feature] != row:
                return LACKS_FEATURE, row, feature
    return SOUND, 0, 0


@kernel
def fill_rows(
    spans: np.ndarray,
    kind: int,
    width: int,
    skipped: np.ndarray,
    kept: np.ndarray,
    places: np.ndarray,
    filler: int,
    out: int,
    steps: int,
) -> int:
    """Decodes `kept[i]` steps of sequence i, after `skipped[i]`, to step `places[i]` of `out`.

    `places` ascend. The rest of the `steps` steps get the bits of `filler`. Returns a row with a
    malformed number, or -1.
    """
    size, done = width * _item_size(kind), 0
    for row in range(len(kept)):
        start, stop, to = spans[row, START], spans[row, STOP], out + places[row] * size
        _pad(out + done * size, (places[row] - done) * size, filler)
        skip = skipped[row] if kept[row] else 0  # a shift passes the end of an empty sequence
        if not _decode(start, stop, kind, skip * width, kept[row] * width, to):
            return row
        done = places[row] + kept[row]
    _pad(out + done * size, (steps - done) * size, filler)
    return -1


@kernel
def number_strings(
    fields: np.ndarray, end: int, numbers: np.ndarray, spans: np.ndarray, recent: np.ndarray
) -> int:
    """Gives each string the number of its row in `spans`, and returns how many rows there are.

    `fields` are addresses before `end`, as `parse` and `fill_rows` leave them. An address of 0 is
    padding, and has row 0. A short string shares the row of an equal one that `recent` still has:
    a hash table that starts as zeros, and whose size is a power of two.
    """
    count = 1
    spans[0, START] = spans[0, STOP] = 0
    for item in range(len(fields)):
        number = 0
        if fields[item]:
            _, start, stop = next_field(fields[item], end)
            size = stop - start
            slot = crc_at(start, min(size, SHORT_STRING)) & len(recent) - 1
            number = recent[slot]
            is_alike = number and spans[number, STOP] - spans[number, START] == size <= SHORT_STRING
            if not (is_alike and _same(spans[number, START], start, size)):
                spans[count, START], spans[count, STOP] = start, stop
                recent[slot] = number = count
                count += 1
        numbers[item] = number
    return count


@kernel
def copy_strings(spans: np.ndarray, short: int) -> None:
    """Copies each string that NumPy's type of short strings can hold, and clears its span.

    The slots, from the address `short` on, start as zeros.
    """
    for item in range(len(spans)):
        start, stop = spans[item, START], spans[item, STOP]
        if start == stop or (stop - start <= SHORT_STRING and load8(stop - 1)):  # NumPy drops zeros
            copy(short + item * SHORT_STRING, start, stop - start)
            spans[item, STOP] = 0


@inline
def _scalar(at: int, end: int, feature: np.ndarray, column: int, row: int) -> int:
    """Decodes a map entry that is this feature's one value, if each length in it takes one byte.

    Such an entry's tags and lengths all follow from its size, so they are compared as two words.
    Returns the address after the entry, or 0 for any other entry.
    """
    size, name_size, kind = load8(at + 1), feature[NAME_SIZE], feature[KIND]
    value, stop = at + 4 + name_size, at + 2 + size
    inner = stop - value - 6
    if feature[WIDTH] != 1 or feature[IS_SEQUENCE] or size >= 0x80 or inner < 1 or stop > end:
        return 0
    before_name = FIRST | size << 8 | FIRST << 16 | name_size << 24
    after_name = SECOND | inner + 4 << 8 | kind << 16 | inner + 2 << 24 | FIRST << 32 | inner << 40
    if load32(at) != before_name or load64(value) & 0xFFFFFFFFFFFF != after_name:
        return 0
    if not _same(feature[NAME], at + 4, name_size):
        return 0
    if kind == FLOATS:
        if inner != 4:
            return 0
        store32(column + 4 * row, load32(value + 6))
        return stop
    number, after = (value + 4, stop) if kind == BYTES else read_varint(value + 6, stop)
    store64(column + 8 * row, number)
    return stop if after == stop else 0


@inline
def _feature(at: int, end: int, feature: np.ndarray, column: int, row: int) -> bool:
    """Writes a `Feature`'s values or span to its column, if it has the right kind and size."""
    kind, width = feature[KIND], feature[WIDTH]
    values, start, stop = _list(at, end, kind)
    if not feature[IS_SEQUENCE]:
        to = column + row * width * _item_size(kind)
        return values == width and _decode(start, stop, kind, 0, width, to)
    span = column + row * SPAN_BYTES
    store64(span + 8 * START, start)
    store64(span + 8 * STOP, stop)
    store64(span + 8 * STEPS, values // width)
    return values >= 0 and values % width == 0


@inline
def _find(features: np.ndarray, key: int, size: int, guess: int) -> int:
    """Returns the number of the feature with this name, or -1. It tries `guess` first."""
    count = len(features)
    for turn in range(guess, guess + count):
        feature = turn - count if turn >= count else turn
        if features[feature, NAME_SIZE] == size and _same(features[feature, NAME], key, size):
            return feature
    return -1


@inline
def _same(left: int, right: int, size: int) -> bool:
    """Whether two addresses have the same bytes. It may look at the eight bytes before each."""
    while size > 8:
        size -= 8
        if load64(left + size) != load64(right + size):
            return False
    differences = load64(left + size - 8) ^ load64(right + size - 8)
    return size == 0 or shift_right(differences, 64 - 8 * size) == 0


@inline
def _list(at: int, end: int, kind: int) -> tuple[int, int, int]:
    """Returns a `Feature`'s value count, or -1 if it isn't a valid `kind`, and the values' span."""
    if at == end:
        return 0, end, end
    tag, at, stop = next_field(at, end)
    if tag != kind or stop != end:
        return -1, end, end
    if at == end:
        return 0, end, end
    count = 0
    if kind == BYTES:
        stop = at
        while stop < end:
            tag, _, stop = next_field(stop, end)
            if tag != FIRST:
                return -1, end, end
            count += 1
        return count, at, end
    tag, at, stop = next_field(at, end)
    if tag != FIRST or stop != end:
        return -1, end, end
    if kind == FLOATS:
        return -1 if (end - at) & 3 else (end - at) >> 2, at, end
    if load8(end - 1) >= 0x80:
        return -1, end, end
    # A varint ends at each byte whose high bit is clear.
    stop = at
    while end - stop >= 8:
        count += wrapping_product(~load64(stop) >> 7 & _LOW_BITS, _LOW_BITS) >> 56
        stop += 8
    for byte in range(stop, end):
        count += load8(byte) < 0x80
    return count, at, end


@inline
def _decode(at: int, end: int, kind: int, skipped: int, count: int, to: int) -> bool:
    """Writes `count` values of a list that `_list` has counted. A string gives its address."""
    if kind == FLOATS:
        if count == 1:
            store32(to, load32(at + 4 * skipped))
        else:
            copy(to, at + 4 * skipped, 4 * count)
        return True
    for item in range(-skipped, count):
        if kind == BYTES:
            value, at = at, next_field(at, end)[2]
        else:
            value, at = read_varint(at, end)
            if at > end:
                return False
        if item >= 0:
            store64(to + 8 * item, value)
    return True


@inline
def _item_size(kind: int) -> int:
    return 4 if kind == FLOATS else 8


@inline
def _pad(to: int, size: int, filler: int) -> None:
    """Repeats the eight bytes of `filler`. `size` is a multiple of four."""
    if not filler:
        _clear(to, size)
        return
    for word in range(size >> 3):
        store64(to + 8 * word, filler)
    if size & 4:
        store32(to + size - 4, filler)


@instruction
def _clear(context: Any, builder: Any, to: Any, size: Any) -> None:
    from numba.core.cgutils import memset, voidptr_t

    memset(builder, builder.inttoptr(to, voidptr_t), size, 0)


@instruction
def _pread(context: Any, builder: Any, descriptor: Any, to: Any, size: Any, start: Any) -> Any:
    from llvmlite import ir
    from numba.core.cgutils import get_or_insert_function, voidptr_t

    i32, i64 = ir.IntType(32), ir.IntType(64)
    kind = ir.FunctionType(i64, [i32, voidptr_t, i64, i64])
    operands = [builder.trunc(descriptor, i32), builder.inttoptr(to, voidptr_t), size, start]
    return builder.call(get_or_insert_function(builder.module, kind, "pread"), operands)


@instruction
def _will_need(context: Any, builder: Any, descriptor: Any, start: Any, size: Any) -> None:
    from llvmlite import ir
    from numba.core.cgutils import get_or_insert_function

    if hasattr(os, "posix_fadvise"):  # macOS has none
        i32, i64 = ir.IntType(32), ir.IntType(64)
        kind = ir.FunctionType(i32, [i32, i64, i64, i32])
        operands = [builder.trunc(descriptor, i32), start, size, i32(os.POSIX_FADV_WILLNEED)]
        builder.call(get_or_insert_function(builder.module, kind, "posix_fadvise"), operands)
