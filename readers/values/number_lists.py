"""The compiled loop that cuts cells into numbers.

It reads the numbers that it can read exactly, which are nearly all. It sets other tokens aside for
Arrow: words, integers of 19 digits, and decimals whose rounding needs more than a float64.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from readers import arrays
from readers.options import Dialect
from readers.values.digits import first_digits
from readers.values.numbers import parse_numbers
from readers.values.text import matches
from tfrecord_io.codec.jit import inline, kernel, subroutine
from tfrecord_io.codec.memory import (
    address,
    bytes_between,
    copy,
    load8,
    load64,
    shift_right,
    store64,
    trailing_zeros,
    without_lowest_bit,
)

_SPACE, _COMMA, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E = b" ,+-.09e"
_OPEN, _CLOSE, _OPEN_ROUND, _CLOSE_ROUND = b"[]()"
_UNSIGNED = ("uint8", "uint16", "uint32")
_POWERS = np.array([float(10**exponent) for exponent in range(64)])
_EXACT_POWER = 22  # the last power of ten that a float64 holds exactly
_UNREAD = -(2**63) + 1  # in place of a number's bits


def read_numbers(
    cells: pa.Array, dtype: str, narrow: bool
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Returns the values of all cells end to end, each cell's count, and a mask of the bad cells.

    With `narrow`, plain integers get the smallest unsigned type that holds them, if there is one.
    """
    text, bounds = arrays.content(cells), arrays.bounds(cells)
    most = (text.size + len(cells)) // 2 + 8  # only the memory that is written to is really taken
    offsets, bad = np.zeros(len(cells) + 1, np.int64), np.zeros(len(cells), bool)
    aside, ends, places = np.empty(text.size, np.uint8), *np.empty((2, most), np.int64)
    for kind in map(np.dtype, (*_UNSIGNED, dtype) if narrow and dtype == "int64" else (dtype,)):
        values = np.frombuffer(pa.allocate_buffer(most * kind.itemsize), kind)
        count = _read_cells(
            text.address, bounds, kind.kind == "f", kind.itemsize, address(values), offsets, bad,
            address(aside), ends, places,
        )  # fmt: skip
        if count >= 0:
            break
    values, places, missing = values[: offsets[-1]], places[:count], None
    if count:
        tokens = arrays.binary(ends[: count + 1], aside).view(pa.large_string())
        others, unreadable = _cast(tokens, dtype)
        values[places] = arrays.numbers(others.fill_null(0))
        bad[np.searchsorted(offsets, places[unreadable], "right") - 1] = True
        if others.null_count:
            missing = np.zeros(len(values), bool)
            missing[places] = arrays.numbers(others.is_null())
    return pa.array(values, mask=missing), np.diff(offsets), bad


def _cast(tokens: pa.Array, dtype: str) -> tuple[pa.Array, np.ndarray]:
    """Reads each token as a cell is read. Returns the numbers, and a mask of the bad tokens."""
    # Arrow also takes 0x1F and nan(x), which must not pass just because all else here is clean.
    if not np.any(arrays.octets(tokens) | 0x20 > ord("e")):
        with suppress(pa.ArrowInvalid):
            values = tokens.cast(dtype)
            if np.isfinite(values.to_numpy()).all():
                return values, np.zeros(len(tokens), bool)
    values, bad = parse_numbers(tokens, dtype, Dialect())
    if dtype == "float32":  # 1e39 is past its end
        bad |= np.isinf(arrays.numbers(values)) & ~matches(tokens, "(?i)inf")
    return values, bad


@kernel
def _read_cells(
    text: int,
    bounds: np.ndarray,
    is_float: bool,
    width: int,
    values: int,
    offsets: np.ndarray,
    bad: np.ndarray,
    aside: int,
    ends: np.ndarray,
    places: np.ndarray,
) -> int:
    """Parses the cells. Returns how many tokens were left for Arrow, or -1 if `width` is short."""
    too_wide = 0 if is_float or width == 8 else -1 << 8 * width
    set_aside = ends[0] = 0
    for cell in range(len(bad)):
        at, end, first = text + bounds[cell], text + bounds[cell + 1], offsets[cell]
        count = -1
        if not is_float and end + 64 <= text + bounds[-1]:
            count = _read_token_ids(at, end, values + width * first, width, too_wide)
        if count >= 0:
            offsets[cell + 1] = first + count
            continue
        count = commas = depth = 0
        while at < end:
            byte = load8(at)
            if _is_separator(byte):
                depth += (byte == _OPEN) + (byte == _OPEN_ROUND)
                depth -= (byte == _CLOSE) + (byte == _CLOSE_ROUND)
                if byte == _COMMA:
                    commas += 1
                    bad[cell] |= commas != count
                at += 1
                continue
            bits, after = _decimal(at, end, width) if is_float else _integer(at, end)
            while after < end and not _is_separator(load8(after)):
                bits, after = _UNREAD, after + 1
            if bits & too_wide:
                return -1
            if bits == _UNREAD:
                copy(aside + ends[set_aside], at, after - at)
                ends[set_aside + 1] = ends[set_aside] + after - at
                places[set_aside] = first + count
                bits, set_aside = 0, set_aside + 1
            store64(values + width * (first + count), bits)
            count, at = count + 1, after
        bad[cell] |= depth != 0 or 0 < commas < count - 1
        offsets[cell + 1] = first + count
    return set_aside


@inline
def _is_separator(byte: int) -> bool:
    if byte <= _SPACE or byte == _COMMA:
        return True
    return (byte == _OPEN) | (byte == _CLOSE) | (byte == _OPEN_ROUND) | (byte == _CLOSE_ROUND)


@subroutine
def _read_token_ids(start: int, end: int, values: int, width: int, too_wide: int) -> int:
    """Parses a cell of spaces and numbers of up to 7 digits. Returns their count, or else -1.

    It looks at 64 bytes at a time, and so at up to 64 past `end`.
    """
    count = carried = seen = sizes = 0
    for block in range(start, end, 64):
        inside = shift_right(-1, max(block + 64 - end, 0))
        digits = bytes_between(block, _ZERO, _NINE) & inside
        if inside & ~digits & ~bytes_between(block, _SPACE, _SPACE):
            return -1
        firsts, carried = digits & ~(digits << 1 | carried), shift_right(digits, 63)
        while firsts:
            at = block + trailing_zeros(firsts)
            firsts = without_lowest_bit(firsts)
            word = load64(at)
            size = min(trailing_zeros(~word & 0x1010101010101010) >> 3, end - at)  # not in a space
            word = first_digits(word, size)
            store64(values + width * count, word)
            count, seen, sizes = count + 1, seen | word, sizes | size
    return -1 if sizes > 7 or seen & too_wide else count


@inline
def _sign(at: int, end: int) -> tuple[int, int]:
    """Returns 1 for a minus and else 0, and the address after any sign."""
    byte = load8(at) if at < end else 0
    return int(byte == _MINUS), at + ((byte == _MINUS) | (byte == _PLUS))


@inline
def _digits(at: int, end: int, value: int) -> tuple[int, int, int]:
    """Appends up to 18 digits to `value`. Returns it, the count of dropped digits, and the end."""
    dropped = 0
    while at < end and _ZERO <= load8(at) <= _NINE:
        if value < 10**17:
            value = 10 * value + load8(at) - _ZERO
        else:
            dropped += 1
        at += 1
    return value, dropped, at


@inline
def _integer(at: int, end: int) -> tuple[int, int]:
    is_negative, start = _sign(at, end)
    value, dropped, at = _digits(start, end, 0)
    if at == start or dropped:
        return _UNREAD, at
    return -value if is_negative else value, at


@inline
def _decimal(at: int, end: int, width: int) -> tuple[int, int]:
    """Returns the bits of the nearest float of `width` bytes, and the address after the number."""
    is_negative, start = _sign(at, end)
    digits, exponent, at = _digits(start, end, 0)
    count = at - start
    if at < end and load8(at) == _POINT:
        start = at + 1
        digits, dropped, at = _digits(start, end, digits)
        count, exponent = count + at - start, exponent - (at - start - dropped)
    if at < end and load8(at) | 0x20 == _E:
        power, at = _integer(at + 1, end)
        exponent = len(_POWERS) if power == _UNREAD else exponent + power
    if count == 0 or abs(exponent) >= len(_POWERS):
        return _UNREAD, at
    value = digits * _POWERS[exponent] if exponent >= 0 else digits / _POWERS[-exponent]
    bits = np.float64(value).view(np.int64)
    if width == 8:  # one operation on two exact numbers rounds correctly
        is_sure: bool | np.bool_ = digits <= 2**53 and abs(exponent) <= _EXACT_POWER
        return bits | is_negative << 63 if is_sure else _UNREAD, at  # type: ignore[return-value]
    # The float64 is at most a few steps out, which matters only halfway between two float32s.
    is_sure = abs((bits & 0x1FFFFFFF) - 0x10000000) > 16 and (digits == 0 or 1e-37 < value < 1e38)
    bits = np.int64(np.float32(value).view(np.int32))
    return bits | is_negative << 31 if is_sure else _UNREAD, at  # type: ignore[return-value]
