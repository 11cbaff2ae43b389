"""Protobuf's varints, for compiled code: seven bits to a byte, low bits first.

The high bit of a byte says that another follows. A negative number takes ten bytes.
"""

from tfrecord_io.codec.jit import inline, subroutine
from tfrecord_io.codec.memory import (
    leading_zeros,
    load8,
    load64,
    shift_right,
    store16,
    store64,
    trailing_zeros,
)

LONGEST = 10
_GOES_ON = 0x0080808080808080


@inline
def varint_size(value: int) -> int:
    return (70 - leading_zeros(value | 1)) * 37 >> 8  # the bits divided by 7, rounded up


@inline
def write_varint(at: int, value: int) -> int:
    """Returns the address after the varint. Up to `LONGEST` bytes from `at` are overwritten."""
    size = varint_size(value)
    word = value & 0x0FFFFFFF | (value & 0x00FFFFFFF0000000) << 4
    word = word & 0x00003FFF00003FFF | (word & 0x0FFFC0000FFFC000) << 2
    word = word & 0x007F007F007F007F | (word & 0x3F803F803F803F80) << 1
    if size <= 8:
        store64(at, word | _GOES_ON >> 64 - 8 * size)
    else:
        store64(at, word | _GOES_ON << 8 | 0x80)
        store16(at + 8, shift_right(value, 56) | 0x100)
    return at + size


@inline
def read_varint(at: int, end: int) -> tuple[int, int]:
    """The value and the address after it, which is past `end` if no whole varint is there.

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
    while at < end and shift < 7 * LONGEST:
        byte = load8(at)
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
    return 0, end + 1
