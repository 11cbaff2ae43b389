"""Protobuf's wire format, for compiled code that reads records within their frames.

A varint has seven bits in each byte, low bits first. The high bit of a byte says that another
follows. A negative number takes ten bytes.
"""

from tfrecord_io.codec.jit import inline, subroutine
from tfrecord_io.codec.memory import load8, load64, shift_right, trailing_zeros

#: The low three bits of a tag say how its value is written. The rest are the field's number.
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
#: The tags of fields 1, 2 and 3, when a length follows.
FIRST, SECOND, THIRD = 0x0A, 0x12, 0x1A
#: A `Feature` message holds one of these, by tensorflow/core/example/feature.proto.
BYTES, FLOATS, INTEGERS = FIRST, SECOND, THIRD
#: The kind of list that stores each dtype.
KINDS = {"string": BYTES, "float32": FLOATS, "float64": INTEGERS, "int64": INTEGERS}

_LONGEST_TAG = _LONGEST_LENGTH = 5
_LONGEST_VARINT = 10


@inline
def next_field(at: int, end: int) -> tuple[int, int, int]:
    """Returns the tag of the field at an address, and the start and stop of its value.

    For a truncated field, the tag is 0 and both addresses are `end`. The same is returned for a
    protobuf group, which `tf.train.Example` never has.
    """
    if end - at >= 2:
        tag, size = load8(at), load8(at + 1)
        if tag & 0x87 == DELIMITED and tag >= 8 and size < 0x80 and at + 2 + size <= end:
            return tag, at + 2, at + 2 + size
    return _any_field(at, end)


@subroutine
def _any_field(at: int, end: int) -> tuple[int, int, int]:
    tag, start = read_varint(at, end)
    if start >= end or start - at > _LONGEST_TAG or not 8 <= tag < 2**32:
        return 0, end, end
    form, stop = tag & 7, end + 1
    value, after = read_varint(start, end)
    if form == VARINT:
        stop = after
    elif form == DELIMITED and after - start <= _LONGEST_LENGTH:
        start, stop = after, after + value
    elif form in (FIXED32, FIXED64):
        stop = start + (4 if form == FIXED32 else 8)
    return (tag, start, stop) if stop <= end else (0, end, end)


@inline
def read_varint(at: int, end: int) -> tuple[int, int]:
    """Returns a varint and the address after it, which is past `end` if the varint is cut short.

    It may look at any of the eight bytes before `end`, which a record's frame provides.
    """
    if at + 8 <= end:
        word = load64(at)
    elif at < end:
        word = shift_right(load64(end - 8), 8 * (at + 8 - end))
    else:
        return 0, end + 1
    # No branch depends on the size, which tokens make hard to predict.
    stops = ~word & ~0x7F7F7F7F7F7F7F7F
    if not stops:
        return _read_long_varint(at, end)
    bits = trailing_zeros(stops) + 1
    word &= shift_right(-1, 64 - bits)
    word = word & 0x007F007F007F007F | (word & 0x7F007F007F007F00) >> 1
    word = word & 0x00003FFF00003FFF | (word & 0x3FFF00003FFF0000) >> 2
    return word & 0x0FFFFFFF | (word & 0x0FFFFFFF00000000) >> 4, at + (bits >> 3)


@subroutine
def _read_long_varint(at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 7 * _LONGEST_VARINT:
        byte = load8(at)
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
    return 0, end + 1
