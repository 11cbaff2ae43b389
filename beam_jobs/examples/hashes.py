"""64-bit hashes of rows. Datasets store them, so they must never change."""

import zlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from readers import arrays
from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.memory import address, load8, load64
from tfrecord_io.permute import mixed
from tfrecord_io.schema import DType, Feature

_EXACT_IN_FLOAT64 = 2**53


def row_hashes(columns: Mapping[str, pa.Array], rows: int) -> np.ndarray:
    """Returns a uint64 for each row. The columns' order, and a number's type, play no part."""
    hashes = np.zeros(rows, np.uint64)
    for name, column in columns.items():
        _add(hashes, np.uint64(zlib.crc32(name.encode())), _words(column))
    return hashes


def input_hashes(examples: pa.Table, features: Mapping[str, Feature]) -> np.ndarray:
    """Returns a uint64 for each example, of the values that these features are stored with.

    How a column holds its values plays no part. All NaNs are equal, and so are 0 and -0.
    """
    hashes = np.zeros(len(examples), np.uint64)
    for name in sorted(features):
        column, dtype = arrays.whole(examples[name]), features[name].dtype
        values = _words(column) if dtype == "string" else _stored(arrays.flat(column), dtype)
        if dtype != "string" and arrays.is_list(column):
            values = _byte_hashes(values, arrays.bounds(column) * values.itemsize)
        _chain(hashes, values.view(f"u{values.itemsize}"))
    return paired(hashes, np.zeros_like(hashes))  # which spreads the last word over all the bits


def paired(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns a hash of each hash and the integer beside it. Their order counts."""
    result = np.empty(len(hashes), np.uint64)
    _pair(hashes, others.astype(np.uint64, copy=False), result)
    return result


def _words(column: pa.Array) -> np.ndarray:
    """Returns a uint64 for each value: a number's bits as a float64, or else a hash."""
    if pa.types.is_dictionary(column.type):
        known = _words(pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)]))
        indices = column.indices
        if indices.null_count:
            indices = indices.cast(pa.int64()).fill_null(-1)
        return known.take(arrays.numbers(indices))
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _number_words(column)
    if arrays.is_list(column):
        data, offsets = _words(column.flatten()), arrays.bounds(column) * 8
    else:
        texts = column.cast(pa.large_binary()).fill_null(b"")
        data, offsets = arrays.octets(texts), arrays.bounds(texts)
    return _byte_hashes(data, offsets)


def _byte_hashes(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    _hash_bytes(address(data), offsets, hashes)
    return hashes


def _stored(column: pa.Array, dtype: DType) -> np.ndarray:
    """Returns the numbers as this type, with one form of zero and one of NaN."""
    values = arrays.numbers(column).astype(dtype, copy=False)
    if dtype != "int64":
        with np.errstate(invalid="ignore"):
            values = values + 0
        if np.isnan(values.min(initial=0)):
            values[np.isnan(values)] = np.nan
    return values


def _number_words(column: pa.Array) -> np.ndarray:
    floats = arrays.numbers(column).astype(np.float64, copy=False)
    words = floats.view(np.uint64)
    if column.type == pa.int64() and (is_large := np.abs(floats) >= _EXACT_IN_FLOAT64).any():
        words[is_large] = arrays.numbers(column.filter(is_large)).view(np.uint64)
    return words


@kernel
def _add(hashes: np.ndarray, name: np.uint64, words: np.ndarray) -> None:
    salt = mixed(np.uint64(0), name)
    for row in range(len(hashes)):
        hashes[row] += mixed(salt, words[row])


@kernel
def _chain(hashes: np.ndarray, words: np.ndarray) -> None:
    """Mixes a word into each hash, half as thoroughly as `mixed` and twice as fast."""
    for row in range(len(hashes)):
        state = (hashes[row] ^ words[row]) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(1)
        hashes[row] = state ^ state >> np.uint64(29)


@kernel
def _pair(hashes: np.ndarray, words: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(hashes)):
        result[row] = mixed(hashes[row], words[row])


@kernel
def _hash_bytes(start: int, offsets: np.ndarray, hashes: np.ndarray) -> None:
    """Sums the hashes of each string's words, which is faster than to chain them."""
    for row in range(len(hashes)):
        at, end = start + offsets[row], start + offsets[row + 1]
        total, salt, tail = np.uint64(0), np.uint64(0), 1
        while end - at >= 8:
            salt += np.uint64(0xD6E8FEB86659FD93)
            total += mixed(salt, np.uint64(load64(at)))
            at += 8
        if at + 8 <= start + offsets[-1]:  # one load is faster, where it stays within the data
            mark = 1 << 8 * (end - at)
            tail = load64(at) & mark - 1 | mark
        else:
            for last in range(end - 1, at - 1, -1):
                tail = tail << 8 | load8(last)
        hashes[row] = mixed(total, np.uint64(tail))
