"""Cells that hold many values: `1 2 3`, `[1, 2, 3]`, or packed bytes.

Both functions return the lists and the indices of the rows that could not be read. Such a row's
list is empty, and so is that of an empty or null cell.
"""

import ast
import json
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.options import RAW_TYPES
from readers.values.text import buffers, matches
from tfrecord_io.codec import arrays

_BLOCK_BYTES = 1 << 18  # the arrays made from this much text stay in the processor's cache
_INTEGER = r"^[+-]?0*\d{1,19}$"
_DECIMAL = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_MISSING = r"(?i)^(nan|na|null|none)$"
_QUOTED = r"""(?:"([^"\\\x1f]*)"|'([^'\\\x1f]*)')"""
_END = "\x1f"  # ASCII's unit separator; a cell that has one takes the slow path

ListsAndBadRows = tuple[pa.LargeListArray, np.ndarray]


def parse_lists(cells: pa.Array | pa.ChunkedArray, dtype: str) -> ListsAndBadRows:
    """Values parted by spaces or else by commas, flat whatever brackets they are in.

    `nan` and `null` among numbers are missing values. `1,,2`, `1,5 2,5` and `[1, 2` are bad.
    """
    cells = _filled(cells, pa.large_string())
    if dtype == "string":
        return _parse_strings(cells)
    offsets = arrays.bounds(cells)
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], _BLOCK_BYTES)[1:])
    bounds = [0, *np.unique(cuts).tolist(), len(cells)]
    blocks = [_parse_numbers(cells[start:stop], dtype) for start, stop in pairwise(bounds)]
    values, lengths, bad = zip(*blocks, strict=True)
    return _lists(pa.concat_arrays(values), np.concatenate(lengths), np.concatenate(bad))


def unpack_raw(cells: pa.Array | pa.ChunkedArray, dtype: str) -> ListsAndBadRows:
    """Little-endian values of a type in RAW_TYPES. A cell that ends inside a value is bad."""
    cells, packed = _filled(cells, pa.large_binary()), np.dtype(dtype).newbyteorder("<")
    lengths, extra = np.divmod(np.diff(arrays.bounds(cells)), packed.itemsize)
    bad = extra != 0
    lengths[bad] = 0
    numbers = buffers(cells.filter(~bad) if bad.any() else cells)[1].view(packed)
    numbers = numbers.astype(RAW_TYPES[dtype])
    if dtype == "uint64":
        bad |= lists_with(numbers < 0, arrays.bounds_of(lengths))
    return _lists(pa.array(numbers, from_pandas=True), lengths, bad)  # NaN becomes null


def _filled(cells: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    return arrays.whole(cells.cast(kind).fill_null(pa.scalar("", kind)))


def _lists(values: pa.Array, lengths: np.ndarray, bad: np.ndarray) -> ListsAndBadRows:
    if bad.any():
        values, lengths = values.filter(np.repeat(~bad, lengths)), np.where(bad, 0, lengths)
    return arrays.lists(arrays.bounds_of(lengths), values), np.flatnonzero(bad)


def lists_with(flagged: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Which of the lists between `offsets` hold a flagged value."""
    return np.diff(np.searchsorted(np.flatnonzero(flagged), offsets)) > 0


def _parse_numbers(cells: pa.Array, dtype: str) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """A block's values, how many each row has, and which rows are bad."""
    # Spaces around each cell keep its last token from running into the next cell's first.
    nothing, space = pa.scalar("", cells.type), pa.scalar(" ", cells.type)
    bounds, text = buffers(pc.binary_join_element_wise(nothing, cells, nothing, space))
    inside = text > ord(" ")
    digits_only = np.count_nonzero(inside) == np.count_nonzero(text - ord("0") < 10)
    bad, commas = np.zeros(len(cells), bool), np.zeros(0, np.int64)
    if not digits_only:
        opening, closing = (np.flatnonzero((text == a) | (text == b)) for a, b in (b"[(", b"])"))
        commas = np.flatnonzero(text == ord(","))
        inside[opening] = inside[closing] = inside[commas] = False
        bad |= np.diff(np.searchsorted(opening, bounds) - np.searchsorted(closing, bounds)) != 0
        digits_only = np.count_nonzero(inside) == np.count_nonzero(text - ord("0") < 10)
    edges = np.flatnonzero(inside[1:] != inside[:-1])
    before, last = edges[::2], edges[1::2]  # the byte before each token, and its last byte
    lengths = np.diff(np.searchsorted(last, bounds))
    if len(commas):
        bad |= _misplaced_commas(commas, last, bounds, lengths)
    sizes = last - before
    if dtype == "int64" and digits_only and sizes.max(initial=0) <= 8:
        return pa.array(_short_integers(text, before, sizes)), lengths, bad
    token_offsets = pa.py_buffer(arrays.bounds_of(sizes))
    tokens = pa.LargeStringArray.from_buffers(len(sizes), token_offsets, pa.py_buffer(text[inside]))
    values, unreadable = _cast(tokens, dtype)
    return values, lengths, bad | lists_with(unreadable, arrays.bounds_of(lengths))


def _misplaced_commas(
    commas: np.ndarray, last: np.ndarray, bounds: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Rows that have commas, but not exactly one after each token. The last may go without."""
    counts = np.diff(np.searchsorted(commas, bounds))
    bad = (counts > lengths) | ((counts > 0) & (counts < lengths - 1))
    if bad.any():
        commas, counts = commas[np.repeat(~bad, counts)], np.where(bad, 0, counts)
    surplus = lengths - counts
    follows = np.arange(len(commas)) + np.repeat(np.cumsum(surplus) - surplus, counts)
    next_last = np.append(last, bounds[-1])[follows + 1]
    return bad | lists_with(
        (commas < last[follows]) | (commas > next_last), arrays.bounds_of(counts)
    )


def _short_integers(text: np.ndarray, before: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Reads up to eight digits as one 64-bit word, several times as fast as a cast does."""
    padded = np.append(text, np.zeros(8, np.uint8))
    words = np.ndarray(len(text), "<u8", padded, offset=1, strides=(1,)).take(before)
    words <<= (64 - 8 * sizes).view(np.uint64)  # drops what follows, and leaves leading zeros
    # Each step joins neighbours: digits into pairs, pairs into fours, fours into eights.
    for digits, mask in ((1, 0x0F0F0F0F0F0F0F0F), (2, 0x00FF00FF00FF00FF), (4, 0x0000FFFF0000FFFF)):
        words &= mask
        words *= (10**digits << 8 * digits) + 1
        words >>= 8 * digits
    return words.view(np.int64)


def _cast(tokens: pa.Array, dtype: str) -> tuple[pa.Array, np.ndarray]:
    """The numbers, with missing ones null, and which tokens are not numbers of that type."""
    # Arrow also takes 0x1F and nan(x), which must not pass just because all else here is clean.
    if not np.any(buffers(tokens)[1] | 0x20 > ord("e")):
        with suppress(pa.ArrowInvalid):
            values = tokens.cast(dtype)
            if np.isfinite(values.to_numpy()).all():
                return values, np.zeros(len(tokens), bool)
    return _cast_checked(tokens, dtype)


def _cast_checked(tokens: pa.Array, dtype: str) -> tuple[pa.Array, np.ndarray]:
    def only(readable: np.ndarray) -> pa.Array:
        return pc.if_else(readable, pc.ascii_ltrim(tokens, "+"), None)

    missing = matches(tokens, _MISSING)
    if dtype == "int64":
        readable = matches(tokens, _INTEGER)
        wide = only(readable).cast(pa.decimal128(38))
        in_range = pc.and_(pc.greater_equal(wide, -(2**63)), pc.less_equal(wide, 2**63 - 1))
        readable &= np.asarray(in_range.fill_null(False))
    else:
        readable = matches(tokens, _DECIMAL) & ~missing
        infinite = np.asarray(pc.is_inf(only(readable).cast(dtype)).fill_null(False))
        readable &= ~infinite | matches(tokens, "(?i)inf")  # 1e39 is past the end of float32
    return only(readable).cast(dtype), ~readable & ~missing


def _parse_strings(cells: pa.Array) -> ListsAndBadRows:
    """Items in quotes, or else parted by commas, or else by spaces."""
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
    """A list of strings with escapes, as JSON or Python writes it."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return pa.array(parse(cell), pa.string()).to_pylist()
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return None
