"""Cells that hold many values: `1 2 3`, `[1, 2, 3]`, or packed bytes.

Both functions return the lists and the indices of the rows that could not be read. Such a row's
list is empty, and so is that of an empty or null cell.
"""

import ast
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.options import RAW_TYPES
from readers.values.number_lists import read_numbers
from readers.values.text import matches

_DECIMAL_COMMAS = r"^(?:[^,.\s\[(]*(?:,\d[^,.\s]*)?(?:\s+|$))*$"
_QUOTED = r"""(?:"([^"\\\x1f]*)"|'([^'\\\x1f]*)')"""
_LITERAL = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')\s*,?""")
_END = "\x1f"  # ASCII's unit separator; a cell that has one takes the slow path

ListsAndBadRows = tuple[pa.LargeListArray, np.ndarray]


def parse_lists(
    cells: pa.Array | pa.ChunkedArray, dtype: str, narrow: bool = False, decimal: str = "."
) -> ListsAndBadRows:
    """Parses cells whose values are separated by spaces or commas. Nested lists become flat.

    Numbers and missing values are written as in ordinary cells. `1,,2`, `1,5 2,5` and `[1, 2` are
    bad, except that with a `decimal` comma, `1,5` and `1,5 2,5` are floats. With `narrow`, plain
    integers get the smallest unsigned type that holds them, if there is one.
    """
    cells = _filled(cells, pa.large_string())
    if dtype == "string":
        return _parse_strings(cells)
    if decimal == "," and dtype != "int64":
        pointed = pc.replace_substring(cells, ",", ".")
        cells = pc.if_else(matches(cells, _DECIMAL_COMMAS), pointed, cells)
    return _lists(*read_numbers(cells, dtype, narrow))


def unpack_raw(cells: pa.Array | pa.ChunkedArray, dtype: str) -> ListsAndBadRows:
    """Unpacks little-endian values of a type in RAW_TYPES. A cell with a partial value is bad."""
    cells, packed = _filled(cells, pa.large_binary()), np.dtype(dtype).newbyteorder("<")
    lengths, extra = np.divmod(np.diff(arrays.bounds(cells)), packed.itemsize)
    bad = extra != 0
    lengths[bad] = 0
    numbers = arrays.octets(cells.filter(~bad) if bad.any() else cells).view(packed)
    numbers = numbers.astype(RAW_TYPES[dtype])
    if dtype == "uint64":
        bad |= arrays.lists_with(numbers < 0, arrays.bounds_of(lengths))
    return _lists(pa.array(numbers, from_pandas=True), lengths, bad)  # NaN becomes null


def _filled(cells: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    cells = arrays.whole(cells.cast(kind))
    return cells.fill_null(pa.scalar("", kind)) if cells.null_count else cells


def _lists(values: pa.Array, lengths: np.ndarray, bad: np.ndarray) -> ListsAndBadRows:
    if bad.any():
        values, lengths = values.filter(np.repeat(~bad, lengths)), np.where(bad, 0, lengths)
    return arrays.lists(arrays.bounds_of(lengths), values), np.flatnonzero(bad)


def _parse_strings(cells: pa.Array) -> ListsAndBadRows:
    """Splits cells into their quoted items, or else at commas, or else at spaces."""
    cells = pc.utf8_trim_whitespace(cells)
    quoted = matches(cells, r"""^\[[\[\s]*["']""")
    plainly_quoted = matches(cells, rf"^\[(?:[\[\],\s]*{_QUOTED})+[\[\],\s]*\]$")
    bare = pc.replace_substring_regex(cells, r"^\[\s*([^\[\]]*?)\s*\]$", r"\1")
    items = pc.if_else(
        pc.match_substring(bare, ","),
        pc.split_pattern_regex(bare, r"\s*,\s*"),
        pc.utf8_split_whitespace(pc.if_else(pc.equal(bare, ""), None, bare)),
    ).cast(pa.large_list(pa.large_string()))
    ended = pc.replace_substring_regex(
        cells.filter(plainly_quoted), rf"[\[\],\s]*{_QUOTED}[\[\],\s]*", rf"\1\2{_END}"
    )
    unquoted = pc.split_pattern(pc.utf8_slice_codeunits(ended, 0, -1), _END).cast(items.type)
    escaped = quoted & ~plainly_quoted
    literals = pa.array(map(_string_literals, cells.filter(escaped).to_pylist()), items.type)
    source = np.arange(len(cells))
    source[plainly_quoted] = len(cells) + np.arange(len(unquoted))
    source[escaped] = len(cells) + len(unquoted) + np.arange(len(literals))
    lists = pa.concat_arrays([items, unquoted, literals]).take(source)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return _lists(lists.flatten(), lengths, escaped & np.asarray(lists.is_null()))


def _string_literals(cell: str) -> list[str] | None:
    """Parses a list of strings with escapes, as JSON, Python or NumPy writes it; else None."""
    with_commas = _LITERAL.sub(r"\1,", cell)  # NumPy has none, and Python would join the strings
    for parse, text in ((json.loads, cell), (ast.literal_eval, with_commas)):
        try:
            return pa.array(parse(text), pa.string()).to_pylist()
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return None
