"""Operations on Arrow tables and list columns that several steps share."""

from collections.abc import Container, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from readers import arrays


def without_columns(table: pa.Table, names: Container[str]) -> pa.Table:
    return table.select([index for index, n in enumerate(table.column_names) if n not in names])


def with_columns(table: pa.Table, new: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Table:
    """Adds or replaces these columns. Doing so one by one would take quadratic time."""
    if not new:
        return table
    return pa.table({**arrays.named_columns(table), **new})


def list_sizes(lists: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns the number of values in each list, or of bytes in each string."""
    return np.diff(arrays.stored_bounds(lists))


def kept(lists: pa.Array, keep: np.ndarray) -> pa.Array:
    """Returns the lists with only the values for which `keep` is true."""
    return arrays.lists(arrays.bounds_of(keep)[arrays.bounds(lists)], lists.flatten().filter(keep))


def runs(values: pa.Array, starts: np.ndarray, size: int) -> pa.Array:
    """Returns a list of `size` consecutive values from each of the `starts`."""
    if pa.types.is_primitive(values.type) and not values.null_count:
        found = pa.array(sliding_window_view(arrays.numbers(values), size)[starts].ravel())
    else:
        found = values.take((starts[:, None] + np.arange(size)).ravel())
    return arrays.lists(np.arange(len(starts) + 1) * size, found)


def words(texts: pa.Array) -> pa.Array:
    """Returns each text's list of words, as Python's `str.split` gives it."""
    found = pc.utf8_split_whitespace(texts).cast(pa.large_list(pa.large_string()))
    return kept(found, list_sizes(found.flatten()) > 0)


def count_tokens(texts: pa.ChunkedArray, unit: str) -> np.ndarray:
    """Returns the number of characters or words in each text."""
    texts = texts.cast(pa.large_string()).fill_null("")
    if unit == "chars":
        return arrays.numbers(pc.utf8_length(texts))
    # A token ends wherever Python's `str.split` would cut.
    return arrays.numbers(pc.count_substring_regex(texts, r"[^\t-\r\x1c-\x1f\x85\pZ]+"))
