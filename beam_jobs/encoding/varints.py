"""Compiled functions that measure and write protobuf's variable-length integers."""

from tfrecord_io.codec.jit import inline, subroutine
from tfrecord_io.codec.memory import leading_zeros, load, shift_right, store16, store64

_GOES_ON = 0x0080808080808080  # the high bit of each byte of a varint but its last


@inline
def varint_size(value: int) -> int:
    return (70 - leading_zeros(value | 1)) * 37 >> 8  # the bits divided by 7, rounded up


@inline
def write_varint(at: int, value: int) -> int:
    """Writes a varint and returns its end. Up to ten bytes from `at` are overwritten."""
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
def write_varints(at: int, start: int, width: int, count: int) -> int:
    for index in range(count):
        at = write_varint(at, load(start + width * index, width))
    return at


@subroutine
def varint_bytes(start: int, width: int, count: int) -> int:
    """Counts the bytes of some integers. Those below 2^21 are counted many at a time."""
    size = seen = 0
    for index in range(count):
        value = load(start + width * index, width)
        size, seen = size + 1 + (value >= 1 << 7) + (value >= 1 << 14), seen | value
    if seen >> 21:
        size = 0
        for index in range(count):
            size += varint_size(load(start + width * index, width))
    return size
