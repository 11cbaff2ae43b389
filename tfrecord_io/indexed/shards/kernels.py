"""The compiled loops that read frames and take `tf.train.Example`s apart.

Nothing that a file says is trusted: every length is checked against the message that holds it.
Only the encoding that protobuf's own writers use is accepted, with packed numbers and no field
twice. Anything else is reported as malformed, so a value is either protobuf's or not given.
"""

import os
from typing import Any

import numpy as np

from tfrecord_io.codec.crc32c import crc_at, crc_of_word, mask
from tfrecord_io.codec.jit import inline, instruction, kernel
from tfrecord_io.codec.memory import copy, load8, load32, load64, store32, store64, wrapping_product
from tfrecord_io.codec.records import FRAME_HEAD, FRAME_OVERHEAD, FRAME_TAIL
from tfrecord_io.codec.wire import BYTES, FIRST, FLOATS, SECOND, next_field, read_varint

#: What can be wrong with a record.
SOUND, UNREADABLE, CUT_SHORT, WRONG_CHECKSUM, MALFORMED, LACKS_FEATURE, WRONG_VALUES = range(7)
#: The columns of `parse`'s table of features. PLACE is -1 for a sequence.
NAME, NAME_SIZE, KIND, WIDTH, PLACE = range(5)
#: The columns of a sequence's span.
START, STOP, STEPS = range(3)

_LOW_BITS = 0x0101010101010101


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
        size -= FRAME_OVERHEAD
        if (
            load64(at) != size
            or load32(at + 8) != mask(crc_of_word(size))
            or load32(at + FRAME_HEAD + size) != mask(crc_at(at + FRAME_HEAD, size))
        ):
            return WRONG_CHECKSUM, row
    return SOUND, 0


@kernel
def ask_for(ranges: np.ndarray) -> None:
    """Tells the system that each descriptor, start and size will be read soon."""
    for row in range(len(ranges)):
        _will_need(ranges[row, 0], ranges[row, 1], ranges[row, 2])


@kernel
def parse(
    data: int, bounds: np.ndarray, features: np.ndarray, spans: np.ndarray, fixed: int
) -> tuple[int, int, int]:
    """Decodes the fixed-size features, and finds the sequences. Returns a fault, row and feature.

    A fixed feature's column starts `PLACE * rows` bytes past the address `fixed`. A sequence gets
    its entry in `spans`, which is [rows, features, 3].
    """
    rows, count, guess = len(bounds) - 1, len(features), 0
    for row in range(rows):
        for feature in range(count):
            spans[row, feature, STEPS] = -1
        limit = data + bounds[row + 1] - FRAME_TAIL
        tag, at, end = next_field(data + bounds[row] + FRAME_HEAD, limit)
        if tag != FIRST or end != limit:
            return MALFORMED, row, 0
        while at < end:
            entry_tag, entry, at = next_field(at, end)
            key_tag, key, key_end = next_field(entry, at)
            value_tag, value, value_end = next_field(key_end, at)
            is_entry = entry_tag == key_tag == FIRST and value_tag == SECOND
            if not is_entry or value_end != at:
                return MALFORMED, row, 0
            feature = _find(features, key, key_end - key, guess)
            if feature < 0:
                continue
            guess = feature + 1  # records keep to one order, which the caller tries to match
            kind, width = features[feature, KIND], features[feature, WIDTH]
            values, start, stop = _list(value, at, kind)
            if spans[row, feature, STEPS] >= 0:
                return MALFORMED, row, 0
            if features[feature, PLACE] >= 0:
                to = fixed + features[feature, PLACE] * rows + row * width * _item_size(kind)
                if values != width or not _decode(start, stop, kind, 0, width, to):
                    return WRONG_VALUES, row, feature
                spans[row, feature, STEPS] = 1
            elif values < 0 or values % width:
                return WRONG_VALUES, row, feature
            else:
                spans[row, feature, START], spans[row, feature, STOP] = start, stop
                spans[row, feature, STEPS] = values // width
        for feature in range(count):
            if spans[row, feature, STEPS] < 0:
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
def copy_strings(fields: np.ndarray, end: int, spans: np.ndarray, short: int, width: int) -> None:
    """Copies each string that NumPy's type S`width` can hold to its slot, which starts as zeros.

    `fields` are addresses before `end`, as `parse` and `fill_rows` leave them, with 0 for padding.
    The span of each other string is put in `spans`, which starts as zeros.
    """
    for item in range(len(fields)):
        if fields[item]:
            _, start, stop = next_field(fields[item], end)
            if stop - start <= width and load8(stop - 1):  # NumPy would drop a last zero
                copy(short + item * width, start, stop - start)
            elif stop > start:
                spans[item, START], spans[item, STOP] = start, stop


@inline
def _find(features: np.ndarray, key: int, size: int, guess: int) -> int:
    """Returns the number of the feature with this name, or -1. It tries `guess` first."""
    count = len(features)
    for turn in range(guess, guess + count):
        feature = turn - count if turn >= count else turn
        if features[feature, NAME_SIZE] == size:
            name, same = features[feature, NAME], 0
            while same < size and load8(name + same) == load8(key + same):
                same += 1
            if same == size:
                return feature
    return -1


@inline
def _list(at: int, end: int, kind: int) -> tuple[int, int, int]:
    """Returns a `Feature`'s count of values, their start and stop. -1 means no sound `kind`."""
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
    """Calls C's `pread`. A mapped file would end the process if it were cut short while in use."""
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
