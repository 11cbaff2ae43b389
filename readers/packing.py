"""Smaller forms of columns, in which they wait in scratch and move between workers.

Integers get the narrowest type that holds them, and a column of few distinct texts gets a code of
one byte for each. The form may differ from one batch of a column to the next.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from readers import arrays
from tfrecord_io.codec.jit import inline, kernel
from tfrecord_io.codec.memory import load8, load64, shift_right, wrapping_product

_NARROW = (np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32)
_NARROW_IDS = {pa.from_numpy_dtype(kind).id for kind in _NARROW}
_CODED = pa.dictionary(pa.uint8(), pa.large_string())
_SLOT_BITS = 11  # of the table in which the 256 texts are looked up
_LEAST_REPEATS = 8  # of the average text, for codes to pay


def packed(column: pa.Array) -> pa.Array:
    """Returns the column in its smallest form."""
    return coded(column) if column.type == pa.large_string() else narrowed(column)


def unpacked(column: pa.Array) -> pa.Array:
    """Returns a packed column with int64 for its integers, and large_string for its codes."""
    if is_coded(column):
        return column.dictionary.take(column.indices)
    if arrays.is_list(column) and column.type.value_type.id in _NARROW_IDS:
        return arrays.lists(arrays.bounds(column), unpacked(column.flatten()))
    return column.cast(pa.int64()) if column.type.id in _NARROW_IDS else column


def unpacked_table(table: pa.Table, which: Callable[[pa.Array], bool] = lambda _: True) -> pa.Table:
    """Returns the table with all its columns unpacked, or those for which a function holds."""
    columns = (unpacked(each) if which(each) else each for each in map(arrays.whole, table.columns))
    return pa.table(list(columns), table.column_names)


def is_coded(column: pa.Array) -> bool:
    return bool(column.type == _CODED)


def narrowed(column: pa.Array) -> pa.Array:
    """Returns int64s, or lists of them, in the narrowest type that holds them."""
    if column.type == pa.large_list(pa.int64()):
        return arrays.lists(arrays.bounds(column), narrowed(column.flatten()))
    if column.type != pa.int64() or column.null_count == len(column):
        return column
    numbers = arrays.numbers(column.drop_null())
    least, most = numbers.min(), numbers.max()
    kinds = (kind for kind in _NARROW if np.iinfo(kind).min <= least and most <= np.iinfo(kind).max)
    return column.cast(pa.from_numpy_dtype(next(kinds, np.int64)), safe=False)


def coded(texts: pa.Array) -> pa.Array:
    """Returns large strings as a dictionary array with codes of one byte, if few are distinct."""
    content, bounds = arrays.content(texts), arrays.bounds(texts)
    firsts = np.empty(min(len(texts) // _LEAST_REPEATS, 256), np.int64)
    codes, slots = np.empty(len(texts), np.uint8), np.full((1 << _SLOT_BITS, 3), -1)
    if (count := _code(content.address, bounds, slots, firsts, codes)) <= 0:
        return texts
    gaps = arrays.numbers(texts.is_null()) if texts.null_count else None
    distinct = arrays.binary(bounds, content).view(texts.type).take(firsts[:count])
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=gaps), distinct, safe=False)


@kernel
def _code(
    text: int, bounds: np.ndarray, slots: np.ndarray, firsts: np.ndarray, codes: np.ndarray
) -> int:
    """Fills in the codes, and the first row of each. Returns their number, or -1 if it is too many.

    A slot has a text's size, its first eight bytes and its code.
    """
    count, limit = 0, text + bounds[-1]
    for row in range(len(codes)):
        start, size = text + bounds[row], bounds[row + 1] - bounds[row]
        head = _word(start, size, limit)
        mixed = head ^ load64(start + size - 8) >> 3 if size > 8 else head
        slot = shift_right(wrapping_product(mixed, 0x2545F4914F6CDD1D), 64 - _SLOT_BITS)
        while slots[slot, 0] >= 0:
            is_alike = (slots[slot, 0] == size) & (slots[slot, 1] == head)
            if is_alike and (
                size <= 8 or _same(start, text + bounds[firsts[slots[slot, 2]]], size)
            ):
                break
            slot = slot + 1 & len(slots) - 1
        else:
            if count == len(firsts):
                return -1
            slots[slot, 0], slots[slot, 1], slots[slot, 2] = size, head, count
            firsts[count], count = row, count + 1
        codes[row] = slots[slot, 2]
    return count


@inline
def _word(start: int, size: int, limit: int) -> int:
    """Returns a text's first eight bytes, with zeros for those that it lacks."""
    size, word = min(size, 8), 0
    if start + 8 <= limit:
        return load64(start) & ~(-1 << 4 * size << 4 * size)
    for place in range(size):
        word |= load8(start + place) << 8 * place
    return word


@inline
def _same(one: int, other: int, size: int) -> bool:
    """Compares two texts of more than eight bytes, apart from their first eight."""
    for at in range(8, size - 8, 8):
        if load64(one + at) != load64(other + at):
            return False
    return load64(one + size - 8) == load64(other + size - 8)
