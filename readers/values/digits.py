"""Parses numbers exactly, eight digits at a time, for compiled code.

The functions that take an address load whole words. After the number, the text must have a byte
that is no digit, and eight bytes more.
"""

from typing import Any

import numpy as np

from tfrecord_io.codec.jit import inline, instruction, subroutine
from tfrecord_io.codec.memory import (
    leading_zeros,
    load8,
    load64,
    shift_right,
    trailing_zeros,
    wrapping_product,
    wrapping_sum,
)

#: In place of a number that was not read. It is no integer of 18 digits, and as a float it is NaN.
UNREAD = 2**63 - 1
#: The forms of a decimal's point. `1.234` may be over a thousand, where `1,5` is a decimal.
NO_POINT, MAY_GROUP, DECIMAL_POINT = range(3)

_PLUS, _MINUS, _ZERO, _E = b"+-0e"
_ZEROS, _LOW_HALVES = 0x3030303030303030, 0x0F0F0F0F0F0F0F0F
_TENS = 10 ** np.arange(9)
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_LEAST_EXPONENT, _MOST_EXPONENT = -307, 22
_TOO_LARGE = int(np.float64(2**53).view(np.int64))  # from here on, a float64 may round an id


def _wide_power(exponent: int) -> tuple[int, int, int]:
    """Returns the first 128 bits of 10^exponent, as two words, and the power of two of the last."""
    scaled = (10 ** max(exponent, 0) << 1200) // 10 ** max(-exponent, 0)
    dropped = scaled.bit_length() - 128
    return scaled >> dropped + 64, (scaled >> dropped) % 2**64, (dropped - 1200) % 2**64


_WIDE_POWERS = np.array(
    list(map(_wide_power, range(_LEAST_EXPONENT, _MOST_EXPONENT + 1))), np.uint64
).view(np.int64)


@inline
def first_digits(word: int, count: int) -> int:
    """Returns the number that the first `count` bytes of a word spell, for a count of 0 to 8."""
    return _joined(word << 32 - 4 * count << 32 - 4 * count & _LOW_HALVES)


@inline
def integer(start: int, end: int) -> int:
    """Returns an integer of up to 18 digits that is written as a program would, or else UNREAD."""
    minus = int(load8(start) == _MINUS)
    size, word = end - start - minus, load64(start + minus) ^ _ZEROS
    if (word & 0xFF == 0) & (end - start > 1):  # 007, or -0
        return UNREAD
    if 0 < size <= 8:
        word <<= 64 - 8 * size
        value, is_read = _joined(word), _above_nine(word) == 0
    else:
        value, after = _digits(start + minus, 0)
        is_read = after == end and 0 < size <= 18
    return (value ^ -minus) + minus if is_read else UNREAD


@inline
def decimal(start: int, end: int, mark: int) -> tuple[int, int]:
    """Returns the bits of the nearest float64, or UNREAD, and the form of the number's point.

    It leaves unread a number that is padded with zeros, is 2^53 or more, or has over 19 digits.
    """
    sign = load8(start)
    start += (sign == _MINUS) | (sign == _PLUS)
    size, word = end - start, load64(start) ^ _ZEROS
    from_zero, whole = word & 0xFF == 0, trailing_zeros(_above_nine(word)) >> 3
    if (from_zero & (whole > 1) & (size > 1)) | (size <= 0):
        return UNREAD, NO_POINT
    # Most numbers fit in a word, from which the point is cut out.
    before, places = ~(-1 << 4 * whole << 4 * whole), size - whole - 1
    digits = (word & before | word >> 8 & ~before) << (72 - 8 * size & 63)
    has_point = (whole < size) & (load8(start + whole) == mark)
    if has_point & (size > 1) & (size <= 8) & (_above_nine(digits) == 0):
        bits = _quotient(_joined(digits), places)
        may_group = (places == 3) & (whole > 0) & (whole <= 3) & (not from_zero)
        return bits | int(sign == _MINUS) << 63, DECIMAL_POINT - may_group
    bits, point = _any_decimal(start, end, mark)
    return bits | int(sign == _MINUS) << 63 if bits < _TOO_LARGE else UNREAD, point


@subroutine
def _any_decimal(start: int, end: int, mark: int) -> tuple[int, int]:
    """Reads a number that has no sign, and may be long, lack a point or have an exponent."""
    digits, at = _digits(start, 0)
    whole, places, point = at - start, 0, NO_POINT
    if at < end and load8(at) == mark:
        digits, at = _digits(at + 1, digits)
        places, point = at - start - whole - 1, DECIMAL_POINT
    zeros = 0  # those of 0.001 don't count
    while whole + places - zeros > 19 and load8(start + zeros + (zeros >= whole)) == _ZERO:
        zeros += 1
    is_cut = at > end or (at < end and load8(at) | 0x20 != _E)
    if is_cut or not 0 < whole + places - zeros <= 19:
        return UNREAD, point
    exponent = (_exponent(at + 1, end) if at < end else 0) - places
    if 0 <= digits < 2**53 and -len(_EXACT_POWERS) < exponent <= 0:
        return _quotient(digits, -exponent), point
    return _nearest(digits, exponent), point


@inline
def _quotient(digits: int, places: int) -> int:
    """Returns the bits of digits / 10^places. One operation on exact numbers rounds correctly."""
    return np.float64(digits / _EXACT_POWERS[places]).view(np.int64)  # type: ignore[return-value]


@inline
def _joined(word: int) -> int:
    """Returns the number that a word of eight values of 0 to 9 spells. They join in twos."""
    word = wrapping_product(word, 10 << 8 | 1) >> 8 & 0x00FF00FF00FF00FF
    word = wrapping_product(word, 100 << 16 | 1) >> 16 & 0x0000FFFF0000FFFF
    return shift_right(wrapping_product(word, 10_000 << 32 | 1), 32)


@inline
def _above_nine(word: int) -> int:
    """Returns a word that has a bit set in the first byte above 9, and none before that."""
    return (word | wrapping_sum(word, 0x0606060606060606)) & ~_LOW_HALVES


@inline
def _digits(at: int, value: int) -> tuple[int, int]:
    """Appends the digits at an address to `value`, modulo 2^64. Also returns where they end."""
    while True:
        word = load64(at)
        count = trailing_zeros(_above_nine(word ^ _ZEROS)) >> 3
        value = wrapping_sum(wrapping_product(value, _TENS[count]), first_digits(word, count))
        at += count
        if count < 8:
            return value, at


@subroutine
def _exponent(start: int, end: int) -> int:
    """Returns an exponent of up to three digits. For other text, one that is past every limit."""
    sign = load8(start)
    start += (sign == _MINUS) | (sign == _PLUS)
    value, after = _digits(start, 0)
    if after != end or not 0 < end - start <= 3:
        return 1 << 40
    return -value if sign == _MINUS else value


@subroutine
def _nearest(digits: int, exponent: int) -> int:
    """Returns the bits of the float64 nearest to the unsigned `digits` * 10^exponent, or UNREAD.

    As Eisel and Lemire do, it multiplies by the first 128 bits of the power. The first 128 bits of
    the product are then less than 2 too low, which matters only halfway between two floats.
    """
    if not _LEAST_EXPONENT <= exponent <= _MOST_EXPONENT:
        return UNREAD
    if digits == 0:
        return 0
    first, second, scale = _WIDE_POWERS[exponent - _LEAST_EXPONENT]
    shift = leading_zeros(digits)
    high = _product_word(digits << shift, first, second, 128)
    low = _product_word(digits << shift, first, second, 64)
    dropped = 10 + shift_right(high, 63)  # which leaves 53 bits
    past_half = (high & (1 << dropped) - 1) - (1 << dropped - 1)
    if (past_half == 0 and low == 0) or (past_half == -1 and -2 <= low < 0):
        return UNREAD
    # The mantissa's first bit, and any carry from rounding, add to the exponent's field.
    mantissa = shift_right(high, dropped) + (past_half >= 0)
    return (scale + 128 - shift + dropped + 52 + 1022 << 52) + mantissa


@instruction
def _product_word(context: Any, builder: Any, word: Any, high: Any, low: Any, start: Any) -> Any:
    """The 64 bits from `start` on, of the unsigned product of a word and a number of two words."""
    wide = type(word.type)(192)
    left, high, low, start = (builder.zext(each, wide) for each in (word, high, low, start))
    product = builder.mul(left, builder.or_(builder.shl(high, wide(64)), low))
    return builder.trunc(builder.lshr(product, start), word.type)
