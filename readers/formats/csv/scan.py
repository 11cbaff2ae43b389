"""The compiled scan, which cuts records into cells and reads their numbers in one pass.

A column comes as int64 or float64 only if every cell is an ordinary number or is missing. Any other
column comes as text, for the type inference to look at. Records that the scan does not fully
understand are declined, and go to Arrow.

It copies a few rows at a time into a padded buffer, so that it can load many bytes at once and
never reads past the end of the text.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from readers import arrays
from readers.formats.csv.records import QUOTE
from readers.options import Dialect
from readers.values import digits
from readers.values.digits import UNREAD
from readers.values.text import CR, LF
from tfrecord_io.cells.numbers import MISSING_WORDS
from tfrecord_io.codec.jit import inline, kernel, subroutine
from tfrecord_io.codec.memory import (
    address,
    address_of,
    bytes_between,
    copy,
    load8,
    load64,
    shift_right,
    store8,
    store64,
    trailing_zeros,
    without_lowest_bit,
)

_BLOCK = 16 << 10  # bytes of text that, with the bounds of their cells, stay in the nearest cache
_PADDING = 128
#: The kinds of column. Each is tried in turn, until all the column's cells fit one.
_INTEGERS, _DECIMALS, _TEXTS = range(3)
#: What is known of a column: its kind, whether it is yet to be read, its gaps, and its points.
_STATE = np.dtype([(name, np.int64) for name in ("kind", "is_due", "gaps", "point")])
_SIZE_BITS = 29  # a cell of text is noted as its offset, and then this many bits of its size

_Syntax = tuple[int, int, int]  # the delimiter, the quote or -1, and the decimal mark
#: The cells that are missing among decimals: for each last byte, a bit for each size; their bytes;
#: their offsets; and how many of the first are from --na-values, and missing among integers too.
_Gaps = tuple[np.ndarray, np.ndarray, np.ndarray, int]


def typed_columns(
    data: np.ndarray,
    offsets: np.ndarray,
    delimiter: bytes,
    is_text: Sequence[bool],
    dialect: Dialect,
) -> list[pa.Array] | None:
    """Returns the columns of the tidy records between `offsets`, or None to decline them.

    Each record ends in a line break. `is_text` marks the columns that must keep their spelling.
    """
    rows, width, longest = len(offsets) - 1, len(is_text), int(np.diff(offsets).max())
    if longest >> _SIZE_BITS or len(data) >> 63 - _SIZE_BITS:
        return None
    syntax = delimiter[0], QUOTE if dialect.quoting else -1, ord(dialect.point)
    states, values = np.zeros(width, _STATE), _empty(width * rows).reshape(width, rows)
    states["kind"], states["is_due"] = np.where(is_text, _TEXTS, _INTEGERS), True
    block = np.zeros(max(_BLOCK, longest) + _PADDING, np.uint8)
    bounds = np.empty((_BLOCK // width + 1, width + 1), np.int64)
    gaps, least_point = _gaps(dialect), digits.MAY_GROUP if dialect.mark else digits.DECIMAL_POINT
    while len(due := np.flatnonzero(states["is_due"])):
        states["is_due"] = False
        if not _read(address(data), offsets, syntax, gaps, due, states, block, bounds, values):
            return None
        # Only their text shows what these columns are: empty, or 1.234, or integers among words.
        is_unsure = (states["kind"] == _DECIMALS) & (states["point"] < least_point)
        is_unsure |= (states["kind"] != _TEXTS) & (states["gaps"] == rows)
        is_unsure &= states["is_due"] == 0
        states[is_unsure] = _TEXTS, True, 0, 0
    return [
        _texts(data, cells, syntax[1]) if kind == _TEXTS else _numbers(cells, kind, missing)
        for cells, (kind, _, missing, _) in zip(values, states.tolist(), strict=True)
    ]


def _gaps(dialect: Dialect) -> _Gaps:
    cells = [one.encode() for one in (*dialect.missing_cells, *sorted(MISSING_WORDS, key=len))]
    sizes = np.zeros(256, np.int64)
    for cell in filter(None, cells):
        sizes[cell[-1]] |= 1 << min(len(cell), 62)
    offsets = arrays.bounds_of(np.array(list(map(len, cells))))
    return sizes, np.frombuffer(b"".join(cells), np.uint8), offsets, len(dialect.missing_cells)


def _numbers(cells: np.ndarray, kind: int, gaps: int) -> pa.Array:
    present = pa.py_buffer(np.packbits(cells != UNREAD, bitorder="little")) if gaps else None
    numbers = pa.int64() if kind == _INTEGERS else pa.float64()
    return pa.Array.from_buffers(numbers, len(cells), [present, pa.py_buffer(cells)])


def _texts(data: np.ndarray, cells: np.ndarray, quote: int) -> pa.Array:
    offsets = _empty(len(cells) + 1)
    content = pa.allocate_buffer(int((cells & (1 << _SIZE_BITS) - 1).sum()) + 16)
    _gather(address(data), len(data), cells, quote, content.address, offsets)
    return arrays.binary(offsets, content).view(pa.large_string())


def _empty(size: int) -> np.ndarray:
    """Returns int64s from Arrow's pool, which reuses memory where NumPy would map it again."""
    return np.frombuffer(pa.allocate_buffer(8 * size), np.int64)


@kernel
def _read(
    text: int,
    offsets: np.ndarray,
    syntax: _Syntax,
    gaps: _Gaps,
    due: np.ndarray,
    states: np.ndarray,
    block: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
) -> bool:
    """Fills in the `values` of the columns that are `due`. Returns False to decline the records.

    A column whose kind changes after its first rows is due again.
    """
    (width, rows), first = values.shape, 0
    while first < rows:
        last, most = first + 1, min(rows, first + len(bounds))
        while last < most and offsets[last + 1] - offsets[first] <= _BLOCK:
            last += 1
        origin = address_of(block) - offsets[first]  # where the text would start
        copy(address_of(block), text + offsets[first], offsets[last] - offsets[first])
        store8(origin + offsets[last], 0)
        for row in range(first, last):
            start, end, into = origin + offsets[row], origin + offsets[row + 1], bounds[row - first]
            if not _split(start, end, syntax[0], syntax[1], address_of(into), width):
                return False
        for column in due:
            state, cells = states[column], values[column, first:last]
            state.gaps *= first > 0
            while state.kind < _TEXTS and not _parse(bounds, column, syntax, gaps, state, cells):
                state.kind, state.is_due = state.kind + 1, first > 0
            for row in range(last - first if state.kind == _TEXTS else 0):
                start, end = bounds[row, column], bounds[row, column + 1] - 1
                cells[row] = start - origin << _SIZE_BITS | end - start
        first = last
    return True


@inline
def _split(start: int, end: int, delimiter: int, quote: int, bounds: int, width: int) -> bool:
    """Writes where each cell of a record starts, and where one more would. Returns if it could.

    As in Arrow, a quote opens a cell only at its start, and is doubled within a quoted cell.
    """
    if end - start < 2 or (load8(end - 1) != LF and load8(end - 1) != CR):
        return False
    end -= 1 + ((load8(end - 1) == LF) & (load8(end - 2) == CR))
    store64(bounds, start)
    cells, opens_at, is_quoted = 1, start, False
    for block in range(start, end, 64):
        marks = bytes_between(block, delimiter, delimiter)
        marks |= bytes_between(block, quote, quote) if quote >= 0 else 0
        marks &= shift_right(-1, max(block + 64 - end, 0))
        while marks:
            at, marks = block + trailing_zeros(marks), without_lowest_bit(marks)
            if quote >= 0 and load8(at) == quote:
                if is_quoted and at + 1 < end and load8(at + 1) not in (delimiter, quote):
                    return False
                if is_quoted or at == opens_at:
                    opens_at, is_quoted = at + 1, not is_quoted
            elif not is_quoted:
                if cells == width:
                    return False
                store64(bounds + 8 * cells, at + 1)
                cells, opens_at = cells + 1, at + 1
    store64(bounds + 8 * cells, end + 1)
    return cells == width and start < end and not is_quoted


@subroutine
def _parse(
    bounds: np.ndarray,
    column: int,
    syntax: _Syntax,
    gaps: _Gaps,
    state: np.recarray,
    cells: np.ndarray,
) -> bool:
    """Reads a block's cells of one column as numbers of its kind. Returns whether all are such."""
    # With the kind as a constant, each gets a short loop of its own.
    if state.kind == _DECIMALS:
        return _parse_as(_DECIMALS, bounds[:, column:], syntax, gaps, state, cells)
    return _parse_as(_INTEGERS, bounds[:, column:], syntax, gaps, state, cells)


@inline
def _parse_as(
    kind: int,
    bounds: np.ndarray,
    syntax: _Syntax,
    gaps: _Gaps,
    state: np.recarray,
    cells: np.ndarray,
) -> bool:
    (_, quote, mark), (sizes, words, ends, listed) = syntax, gaps
    count, missing, point = len(ends) - 1 if kind == _DECIMALS else listed, 0, digits.NO_POINT
    for row in range(len(cells)):
        start, end = bounds[row, 0], bounds[row, 1] - 1
        if quote >= 0 and load8(start) == quote:
            start, end = start + 1, end - 1
        if kind == _DECIMALS:
            value, its_point = digits.decimal(start, end, mark)
        else:
            value, its_point = digits.integer(start, end), digits.NO_POINT
        if value == UNREAD or listed:
            if start == end or (
                sizes[load8(end - 1)] >> min(end - start, 62) & 1
                and _is_gap(start, end, address_of(words), address_of(ends), count)
            ):
                value, its_point, missing = UNREAD, digits.NO_POINT, missing + 1
            elif value == UNREAD:
                return False
        cells[row], point = value, max(point, its_point)
    state.gaps, state.point = state.gaps + missing, max(state.point, point)
    return True


@subroutine
def _is_gap(start: int, end: int, words: int, ends: int, count: int) -> bool:
    """Whether the cell is one of the first `count` words."""
    for index in range(count):
        at, word = start, words + load64(ends + 8 * index)
        if words + load64(ends + 8 * index + 8) - word == end - start:
            while at < end and load8(at) == load8(word + at - start):
                at += 1
            if at == end:
                return True
    return False


@kernel
def _gather(
    text: int, size: int, cells: np.ndarray, quote: int, content: int, offsets: np.ndarray
) -> None:
    """Copies cells of text end to end, without their quotes. `content` has 16 bytes to spare."""
    to, offsets[0] = content, 0
    for row in range(len(cells)):
        at, length = text + (cells[row] >> _SIZE_BITS), cells[row] & (1 << _SIZE_BITS) - 1
        if load8(at) == quote:
            at, end = at + 1, at + length - 1
            while at < end:
                store8(to, load8(at))
                to, at = to + 1, at + 1
                if load8(at - 1) == quote:
                    at += 1
        elif length <= 16 and at + 16 <= text + size:
            store64(to, load64(at))
            store64(to + 8, load64(at + 8))
            to += length
        else:
            copy(to, at, length)
            to += length
        offsets[row + 1] = to - content
