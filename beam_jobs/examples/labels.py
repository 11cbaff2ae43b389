"""From a label column to class names, and from class names to indices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples.keys import as_text
from readers import parse_lists
from tfrecord_io.codec import arrays

#: The class name of each example: a large_string, or a large_list of them when multi-label.
CLASSES = "__evenshard:label"

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_TRAILING_ZEROS = r"^(-?(?:0|[1-9]\d*))(?:\.0*|(\.\d*[1-9])0+)$"


def spelled(names: pa.Array) -> pa.Array:
    """One spelling for each number: 1.0 is 1 and 0.50 is 0.5. 007 stays as it is."""
    return pc.replace_substring_regex(names, _TRAILING_ZEROS, r"\1\2")


def given(names: Iterable[str]) -> pa.Array:
    """Names from a flag, spelled as those from the data are."""
    return spelled(pa.array(list(names), pa.large_string()))


def classes(values: pa.Array, label_map: Mapping[str, str]) -> tuple[pa.Array, list[str]]:
    """Each value's class name, and the entries of `label_map` that were used."""
    coded = values.dictionary_encode()
    names = spelled(as_text(coded.dictionary))
    entry = pc.index_in(names, given(label_map))
    names = pc.coalesce(given(label_map.values()).take(entry), names)
    old = list(label_map)
    return names.take(coded.indices), [old[index] for index in entry.drop_null().to_pylist()]


def several(column: pa.Array, separator: str) -> pa.Array:
    """A list of values for each example, without blanks."""
    if not arrays.is_list(column):
        cells = as_text(column).fill_null("")
        column = pc.split_pattern(cells, separator).cast(pa.large_list(pa.large_string()))
        is_written_out = pc.match_substring_regex(cells, r"^\[.*\]$")  # as pandas saves a list
        if separator == "," and pc.any(is_written_out).as_py():
            column = pc.if_else(is_written_out, parse_lists(cells, "string")[0], column)
    values = pc.utf8_trim_whitespace(as_text(column.flatten()))
    keep = pc.not_equal(values, "").fill_null(False)
    return kept(arrays.lists(arrays.bounds(column), values), arrays.numbers(keep))


def kept(lists: pa.Array, keep: np.ndarray) -> pa.Array:
    """The lists with only those values for which `keep` holds."""
    return arrays.lists(arrays.bounds_of(keep)[arrays.bounds(lists)], lists.flatten().filter(keep))


def distinct(lists: pa.Array) -> pa.Array:
    """The lists in sorted order, with no value twice."""
    offsets = arrays.bounds(lists)
    rank = arrays.numbers(pc.rank(lists.flatten(), tiebreaker="dense")).astype(np.int64)
    owner = arrays.owners(offsets)
    _, first = np.unique(owner * (len(rank) + 1) + rank, return_index=True)
    sizes = np.bincount(owner[first], minlength=len(lists))
    return arrays.lists(arrays.bounds_of(sizes), lists.flatten().take(first))


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Class names sorted: as numbers where all are numbers."""
    ordered = sorted(names)
    if all(map(_NUMBER.fullmatch, ordered)):
        ordered.sort(key=Decimal)
    return tuple(ordered)


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Sets of names that differ only in case, spacing or a closing mark."""
    sets = defaultdict(list)
    for name in names:
        sets[" ".join(name.casefold().split()).rstrip(".,;:!")].append(name)
    return [alike for key, alike in sets.items() if key and len(alike) > 1]


def indices(column: pa.Array | pa.ChunkedArray, names: pa.Array) -> pa.Array:
    """Class names as indices into `names`; ascending within each example when multi-label."""
    found = pc.index_in(arrays.flat(column), names).cast(pa.int64())
    return distinct(arrays.lists(arrays.bounds(column), found)) if arrays.is_list(column) else found


def rarest(lists: pa.Array, counts: np.ndarray) -> np.ndarray:
    """Of each list of class indices, the one with the fewest examples."""
    by_rarity = np.argsort(counts, kind="stable")
    rarity = np.argsort(by_rarity)[arrays.numbers(lists.flatten())]
    return by_rarity[np.minimum.reduceat(rarity, arrays.bounds(lists)[:-1])]
