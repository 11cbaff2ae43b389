"""Finds which cells of a text column are numbers, and parses them."""

import re
from contextlib import suppress
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.options import Dialect
from readers.values.text import buffers, byte_set, matches
from tfrecord_io.cells.numbers import (
    BLANKS,
    MINUS_SIGNS,
    MISSING_WORDS,
    WIDE_FORMS,
    grouped_pattern,
    number_pattern,
)

EXACT_INTEGERS = 2.0**53  # a float64 holds every integer below this

_MAY_START_NUMBER = byte_set(b"0123456789+-.,($iI \t\xc2\xe2\xef")  # £, €, minus and wide forms
_MAY_START_WORD = byte_set(bytes({word.encode()[0] for word in MISSING_WORDS}))
_GROUP_MARKS = "'\u2019\xa0\u202f\u2009"  # these can mean nothing else
_IP_ADDRESS = r"^(?:(?:1\d\d|2[0-4]\d|25[0-5]|\d\d?)(?:\.|$)){4}$"
_GROUPED = rf"\d{{1,3}}(?:[.,_ {_GROUP_MARKS}]\d{{3}})+"
_FORMATTED = (
    rf"^[-+(]?[$£€¥]? ?-?(?:(?:{_GROUPED}|\d+)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
    r"[ \x{a0}]?[%$£€]?\)?$"
)
_ZERO, _MINUS, _PLUS, _POINT = b"0-+."
_WORDS = frozenset(("", *MISSING_WORDS))
#: An id: `A/5 100`, `C536379`, `85123A`, `12B4`, `94103-1522`. Not `12 kg`, `5M` or `0x10`.
_LETTERED = (
    r"^(?:[A-Z](?:[A-Z\d ./_-]|[./][A-Z][a-z]+)*\d[A-Z]*|[A-Za-z]+[_-]?\d\w*"
    r"|\d{4,}[A-Z]|\d+[A-DF-Z][A-Z]*\d+|\d{5}-\d{3,4})$"
)
_GLANCE = 8  # cells that show whether a column may be one of numbers


class CellKind(IntEnum):
    """What a cell holds."""

    EMPTY = 0  # nothing, or one of --na-values
    MISSING_WORD = 1  # one of MISSING_WORDS
    INTEGER = 2
    CODE = 3  # digits that int64 would not give back: 007, or too many
    DECIMAL = 4
    FORMATTED = 5  # a number to people only: 1,234.5 or $12 or 45%
    TEXT = 6


class Points(IntEnum):
    """What the points in a column's numbers can be: decimal marks or thousands separators."""

    NONE = 0
    EITHER = 1  # all are as in 1.234, which is over a thousand where 1,5 is a decimal
    DECIMAL = 2


def _are_numbers(cells: list[str], dialect: Dialect) -> bool:
    number = re.compile(number_pattern(dialect.point), re.ASCII)
    return all(map(number.fullmatch, (set(cells) - _WORDS).difference(dialect.missing_cells)))


def written_form(numbers: pa.Array) -> tuple[Points, bool]:
    """Returns the `Points` of numbers written as text, and whether any is zero-padded."""
    offsets, data = buffers(numbers)
    starts, ends = offsets[:-1], offsets[1:]
    first = data.take(starts, mode="clip")
    starts = starts + ((first == _MINUS) | (first == _PLUS))
    sizes, from_zero = ends - starts, data.take(starts, mode="clip") == _ZERO
    padded = from_zero & (sizes > 1) & (data.take(starts + 1, mode="clip") - _ZERO < 10)
    grouped = (sizes > 4) & (sizes < 8) & ~from_zero & (data.take(ends - 4, mode="clip") == _POINT)
    points = np.count_nonzero(data == _POINT)
    return Points(int(points > 0) + int(points > np.count_nonzero(grouped))), bool(padded.any())


def without_wide_forms(cells: pa.Array) -> pa.Array:
    """Replaces full-width digits, signs and marks with those of ASCII."""
    has_some = (arrays.octets(cells) == 0xEF).any()  # the first byte of each
    for wide, plain in WIDE_FORMS.items() if has_some else ():
        cells = pc.replace_substring(cells, wide, plain)
    return cells


def group_marks(mark: str, dialect: Dialect) -> str:
    """Returns the characters that may separate thousands where `mark` is the decimal mark."""
    given = (dialect.thousands or "").replace("space", " ")
    return "".join(dict.fromkeys(".,".replace(mark, "") + given + _GROUP_MARKS))


def ungrouped(cells: pa.Array, mark: str, dialect: Dialect) -> pa.Array:
    """Removes the marks between thousands from the cells that are grouped correctly."""
    marks, cells = group_marks(mark, dialect), without_wide_forms(cells)
    fits = pc.match_substring_regex(cells, f"^{grouped_pattern(mark, marks)}$")
    if not dialect.thousands:
        fits = pc.and_not(fits, pc.match_substring_regex(cells, _IP_ADDRESS))
    if not pc.any(fits).as_py():
        return cells
    return pc.if_else(fits, pc.replace_substring_regex(cells, f"[ {marks}]", ""), cells)


def count_lettered(cells: pa.Array, kinds: np.ndarray) -> int:
    """Counts the cells of text that are ids of letters and digits."""
    if (arrays.octets(cells) - _ZERO).min(initial=10) >= 10:
        return 0
    return int(np.count_nonzero(matches(cells.filter(kinds == CellKind.TEXT), _LETTERED)))


def nullify_words(cells: pa.Array) -> pa.Array:
    """Replaces the cells that are MISSING_WORDS with null."""
    return _erased(cells, np.asarray(pc.is_in(cells, pa.array(MISSING_WORDS, cells.type))))


def nullify_missing(cells: pa.Array, dialect: Dialect) -> pa.Array:
    """Replaces the cells that are empty or among --na-values with null."""
    offsets = arrays.stored_bounds(cells)
    gaps = offsets[1:] == offsets[:-1]
    if dialect.na_values:
        gaps |= np.asarray(pc.is_in(cells, pa.array(dialect.missing_cells, cells.type)))
    return _erased(cells, gaps) if gaps.any() else cells


def nullify_nan(values: pa.Array) -> pa.Array:
    """Replaces NaN with null. Values that are not floats come back as they are."""
    if pa.types.is_floating(values.type):
        gaps = np.isnan(arrays.numbers(values))
        if np.count_nonzero(gaps) > values.null_count:
            return pc.if_else(gaps, None, values)
    return values


def _erased(cells: pa.Array, which: np.ndarray) -> pa.Array:
    """Makes the masked cells null and removes their bytes, which `if_else` would leave."""
    return cells.take(pa.array(np.arange(len(cells)), mask=which))


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """Returns int64s if every cell is null or an integer as a program writes it; else None."""
    offsets, data = buffers(cells)
    if len(data) == 0 or data.max() > ord("9"):
        return None
    starts, sizes = offsets[:-1], np.diff(offsets)
    negative = (data.take(starts, mode="clip") == _MINUS) & (sizes > 0)
    if np.count_nonzero(data - _ZERO > 9) != np.count_nonzero(negative):
        return None
    if ((data.take(starts + negative, mode="clip") == _ZERO) & (sizes > 1)).any():
        return None
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    return None


def plain_numbers(cells: pa.Array, dialect: Dialect) -> pa.Array | None:
    """Returns int64s or float64s if one cast reads the cells as `classify` would; else None.

    Missing words become null. This is several times as fast as `classify`.
    """
    if not _are_numbers(cells[:_GLANCE].drop_null().to_pylist(), dialect):
        return None  # a cast that fails is slow, since it fails for each cell
    if (integers := plain_integers(cells)) is not None:
        return integers
    offsets, data = buffers(cells)
    if data.max(initial=0) > ord("9"):
        suspects = np.flatnonzero(data.take(offsets[1:] - 1, mode="clip") > ord("9"))
        words = np.zeros(len(cells), bool)
        words[suspects] = pc.is_in(cells.take(suspects), pa.array(MISSING_WORDS, cells.type))
        if words.any():
            cells = _erased(cells, words)
            if (integers := plain_integers(cells)) is not None:
                return integers
    if dialect.point != "." or not (data == ord(".")).any():
        return None
    with suppress(pa.ArrowInvalid):
        if _is_ordinary(floats := cells.cast(pa.float64())):
            return floats
    return None


def _is_ordinary(values: pa.Array) -> bool:
    """Whether no value is NaN, infinite or huge, as from `nan(1)`, `1e999` or a long integer."""
    numbers = (values.drop_null() if values.null_count else values).to_numpy()
    return bool(numbers.min() > -EXACT_INTEGERS and numbers.max() < EXACT_INTEGERS)


def classify(cells: pa.Array, dialect: Dialect) -> tuple[np.ndarray, pa.Array]:
    """Returns each cell's CellKind, and the numbers as text that Arrow can cast, null elsewhere.

    `cells` are from `nullify_missing`.
    """
    offsets, data = buffers(cells)
    kinds = np.full(len(cells), CellKind.TEXT, np.uint8)
    first = data.take(offsets[:-1], mode="clip") if len(data) else np.zeros(len(cells), np.uint8)
    rows = np.flatnonzero((_MAY_START_NUMBER | _MAY_START_WORD).take(first))
    numbers = pa.nulls(len(cells), pa.large_string())
    if len(rows):  # most text is ruled out by its first byte
        suspects = (cells if len(rows) == len(cells) else cells.take(rows)).fill_null("")
        kinds[rows], literals = _classify(suspects, dialect.point)
        indices = np.zeros(len(cells), np.int64)
        indices[rows] = np.arange(len(rows))
        if (found := (kinds >= CellKind.INTEGER) & (kinds <= CellKind.DECIMAL)).any():
            numbers = literals.take(pa.array(indices, mask=~found))
    if cells.null_count:
        kinds[np.asarray(cells.is_null())] = CellKind.EMPTY
    return kinds, numbers


def parse_numbers(cells: pa.Array, dtype: str, dialect: Dialect) -> tuple[pa.Array, np.ndarray]:
    """Returns the cells as `dtype`, and a mask of those that are neither valid nor missing."""
    kinds, numbers = classify(cells, dialect)
    values = _whole_numbers(numbers) if dtype == "int64" else numbers.cast(dtype)
    return values, (kinds > CellKind.MISSING_WORD) & np.asarray(values.is_null())


def _whole_numbers(numbers: pa.Array) -> pa.Array:
    """Converts `classify`'s numbers such as `7`, `007` and `7.0` to int64. Others become null."""
    digits = pc.replace_substring_regex(numbers, r"\.0*$", "")
    exact = _fit_int64(digits)
    floats = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
    rounded = (np.abs(floats) < EXACT_INTEGERS) & (floats == np.floor(floats))  # as in 1.5e+03
    others = pa.array(np.where(rounded, floats, 0).astype(np.int64), mask=~rounded)
    return pc.coalesce(pc.if_else(exact, digits, None).cast(pa.int64()), others)


def _classify(cells: pa.Array, decimal: str) -> tuple[np.ndarray, pa.Array]:
    def matching(pattern: str, among: np.ndarray) -> np.ndarray:
        found = among.copy()
        if among.any():
            some = cells if among.all() else cells.filter(among)
            found[among] = matches(some, pattern)
        return found

    cells = pc.ascii_trim(cells, " \t")  # as Arrow does inside quotes
    if arrays.octets(cells).max(initial=0) > 127:
        cells = pc.replace_substring_regex(without_wide_forms(cells), f"[{MINUS_SIGNS}]", "-")
        cells = pc.utf8_trim(cells, BLANKS)
    word = np.asarray(pc.is_in(cells, pa.array(("", *MISSING_WORDS), cells.type)))
    number = matching(f"^{number_pattern(decimal)}$", ~word)
    kinds = np.full(len(cells), CellKind.TEXT, np.uint8)
    kinds[word], kinds[number] = CellKind.MISSING_WORD, CellKind.DECIMAL
    kinds[matching(_FORMATTED, ~word & ~number)] = CellKind.FORMATTED
    if not number.any():
        return kinds, cells
    literals = pc.ascii_ltrim(cells, "+")
    literals = literals if decimal == "." else pc.replace_substring(literals, decimal, ".")
    digits = matching(r"^[-+]?\d+$", number)
    kinds[digits] = CellKind.INTEGER
    kinds[matching(r"^[-+]?0\d", digits)] = CellKind.CODE
    kinds[matching(r"^-0$", digits)] = CellKind.DECIMAL  # only a float has this value
    sizes = np.diff(arrays.stored_bounds(cells))
    if len(long := np.flatnonzero(digits & (sizes > 18))):
        kinds[long[~_fit_int64(literals.take(long))]] = CellKind.CODE
    if len(vast := np.flatnonzero(matching(r"[eE]\+?\d{3}", number & ~digits))):  # a hash: 52e8412
        kinds[vast[np.isinf(literals.take(vast).cast(pa.float64()))]] = CellKind.TEXT
    return kinds, literals


def _fit_int64(texts: pa.Array) -> np.ndarray:
    short = pc.match_substring_regex(texts, r"^-?\d{1,38}$")
    wide = pc.if_else(short, texts, None).cast(pa.decimal128(38))
    fits = pc.and_(pc.greater_equal(wide, -(2**63)), pc.less_equal(wide, 2**63 - 1))
    return np.asarray(fits.fill_null(False))
