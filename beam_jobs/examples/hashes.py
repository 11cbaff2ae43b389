"""64-bit hashes of rows. Datasets store them, so they must never change."""

import zlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from readers import arrays
from tfrecord_io.codec.jit import inline, kernel
from tfrecord_io.codec.memory import address, load8, load64
from tfrecord_io.permute import mixed
from tfrecord_io.schema import DType, Feature

_EXACT_IN_FLOAT64 = 2**53


def row_hashes(columns: Mapping[str, pa.Array], rows: int) -> np.ndarray:
    """Returns a uint64 hash of each row, regardless of column order and numeric types."""
    hashes = np.zeros(rows, np.uint64)
    for name, column in columns.items():
        _add(hashes, np.uint64(zlib.crc32(name.encode())), _words(column))
    return hashes


def input_hashes(examples: pa.Table, features: Mapping[str, Feature]) -> np.ndarray:
    """Returns a uint64 hash of each example's stored values of these features.

    The Arrow type of a column doesn't matter. All NaNs are equal, and so are 0 and -0.
    """
    hashes = np.zeros(len(examples), np.uint64)
    for name in sorted(features):
        column, dtype = arrays.whole(examples[name]), features[name].dtype
        if dtype == "string":
            _chain(hashes, _words(column))
        elif arrays.is_list(column):
            _chain(hashes, _list_hashes(column, dtype))
        elif dtype == "int64":
            _chain(hashes, arrays.numbers(column))
        else:
            _chain_floats(hashes, arrays.numbers(column).astype(dtype, copy=False))
    return paired(hashes, np.zeros_like(hashes))  # which spreads the last word over all the bits


def paired(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Combines each hash with the matching integer of `others`. The order of the two matters."""
    result = np.empty(len(hashes), np.uint64)
    _pair(hashes, others.astype(np.uint64, copy=False), result)
    return result


def _words(column: pa.Array) -> np.ndarray:
    """Returns a uint64 for each value: a number's bits as a float64, or else a hash."""
    if pa.types.is_dictionary(column.type):
        known = _words(pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)]))
        indices = column.indices
        if indices.null_count:
            indices = indices.cast(pa.int64()).fill_null(len(known) - 1)
        _take(known, arrays.numbers(indices), words := np.empty(len(column), np.uint64))
        return words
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


def _list_hashes(column: pa.Array, dtype: DType) -> np.ndarray:
    values = arrays.numbers(column.flatten()).astype(dtype, copy=False)
    if dtype != "int64":
        with np.errstate(invalid="ignore"):
            values = values + 0
        if np.isnan(values.min(initial=0)):
            values[np.isnan(values)] = np.nan
    return _byte_hashes(values, arrays.bounds(column) * values.itemsize)


def _number_words(column: pa.Array) -> np.ndarray:
    if column.type != pa.int64():
        return arrays.numbers(column).astype(np.float64, copy=False).view(np.uint64)
    words = np.empty(len(column), np.uint64)
    filled = column.fill_null(0) if column.null_count else column
    _integer_words(arrays.numbers(filled), words, words.view(np.float64))
    if column.null_count:
        words.view(np.float64)[arrays.numbers(column.is_null())] = np.nan
    return words


@kernel
def _integer_words(integers: np.ndarray, words: np.ndarray, floats: np.ndarray) -> None:
    """Fills in each integer as a float, or as it is if a float might round it."""
    for row, value in enumerate(integers):
        if -_EXACT_IN_FLOAT64 < value < _EXACT_IN_FLOAT64:
            floats[row] = value
        else:
            words[row] = value


@kernel
def _add(hashes: np.ndarray, name: np.uint64, words: np.ndarray) -> None:
    salt = mixed(np.uint64(0), name)
    for row in range(len(hashes)):
        hashes[row] += mixed(salt, words[row])


@inline
def _chained(state: np.uint64, word: np.uint64) -> np.uint64:
    """Mixes a word into a hash, half as thoroughly as `mixed` and twice as fast."""
    state = (state ^ word) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(1)
    return state ^ state >> np.uint64(29)


@kernel
def _chain(hashes: np.ndarray, integers: np.ndarray) -> None:
    for row in range(len(hashes)):
        hashes[row] = _chained(hashes[row], np.uint64(np.int64(integers[row])))


@kernel
def _chain_floats(hashes: np.ndarray, floats: np.ndarray) -> None:
    for row in range(len(hashes)):
        value = np.float64(np.nan if np.isnan(floats[row]) else floats[row] + 0.0)
        hashes[row] = _chained(hashes[row], value.view(np.uint64))


@kernel
def _take(known: np.ndarray, indices: np.ndarray, words: np.ndarray) -> None:
    for row in range(len(words)):
        words[row] = known[indices[row]]


@kernel
def _pair(hashes: np.ndarray, words: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(hashes)):
        result[row] = mixed(hashes[row], words[row])


@kernel
def _hash_bytes(start: int, offsets: np.ndarray, hashes: np.ndarray) -> None:
    """Hashes each string by summing its words' hashes, which is faster than chaining them."""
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
