"""From a label column to class names, and from class names to indices."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples.keys import NUMBER, as_numbers, as_text
from beam_jobs.options.spec import Spec
from readers import arrays, parse_lists

#: The class name of each example: a large_string, or a large_list of them when multi-label.
CLASSES = "__evenshard:label"
#: With --step-labels, the stored label: the classes that occur in `target`.
TARGET_CLASSES = "target_classes"

_NUMBER = re.compile(NUMBER, re.ASCII)
_CODE = r"^0\d+$"


@dataclass(frozen=True)
class LabelFlags:
    """--label-map and --keep-labels, in the data's own spelling.

    A name in a flag means the label that is written so. Where there is none, it means those that
    spell the same number: 1 finds 1.0, but never 01.
    """

    renames: dict[str, str]
    entries: dict[str, str]  # for each label in `renames`, the name that --label-map has for it
    keep: tuple[str, ...]

    @classmethod
    def of(cls, spec: Spec, present: Collection[str]) -> "LabelFlags":
        """`present` has at least those labels of the data that spell one of `numbers_named`."""
        label_map = spec.examples.label_map
        entries = _meant(label_map, present)
        staying = set(present) - entries.keys()
        joined = {new: label for label, new in _meant(label_map.values(), staying).items()}
        renames = {label: joined.get(label_map[e], label_map[e]) for label, e in entries.items()}
        keep = _meant(spec.filters.keep_labels, staying.union(renames.values()))
        return cls(renames, entries, tuple(keep))

    def classes(self, values: pa.Array) -> tuple[pa.Array, list[str]]:
        """Each value's class name, and the entries of --label-map that were used."""
        coded = values.dictionary_encode()
        names = as_text(coded.dictionary)
        found = pc.index_in(names, texts(self.renames))
        used = [self.entries[label] for label in names.filter(found.is_valid()).to_pylist()]
        names = pc.coalesce(texts(self.renames.values()).take(found), names)
        return names.take(coded.indices), used


def texts(names: Iterable[str]) -> pa.Array:
    return pa.array(list(names), pa.large_string())


def numbers_named(spec: Spec) -> pa.Array:
    """The numbers that --label-map and --keep-labels spell."""
    label_map = spec.examples.label_map
    return _numbers(texts([*label_map, *label_map.values(), *spec.filters.keep_labels])).drop_null()


def spellings(values: pa.Array, numbers: pa.Array) -> list[str]:
    """The distinct labels among `values` that spell one of these numbers."""
    names = as_text(values.unique())
    return list(names.filter(pc.is_in(_numbers(names), numbers)).to_pylist())


def _numbers(names: pa.Array) -> pa.Array:
    """Null for what is no number, and for a code or an id that float64 would blur."""
    numbers = as_numbers(names)
    is_exact = pc.less(pc.abs(numbers), 2.0**53)
    return pc.if_else(pc.and_not(is_exact, pc.match_substring_regex(names, _CODE)), numbers, None)


def _meant(names: Iterable[str], present: Collection[str]) -> dict[str, str]:
    """Each label that one of the names means, with that name. One that means none stays."""
    names, labels = list(names), sorted(present)
    by_number: dict[float | None, list[str]] = defaultdict(list)
    for label, number in zip(labels, _numbers(texts(labels)).to_pylist(), strict=True):
        by_number[number] += [] if number is None else [label]
    numbers = zip(names, _numbers(texts(names)).to_pylist(), strict=True)
    absent = ((name, number) for name, number in numbers if name not in present)
    loose = {label: name for name, number in absent for label in by_number[number] or [name]}
    return loose | {name: name for name in names if name in present}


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


class ClassIndex:
    """Finds classes by name, in a time that follows a batch and not the number of classes."""

    def __init__(self, names: Iterable[str], counts: Iterable[int]) -> None:
        self._places = {name: index for index, name in enumerate(names)}
        self._by_rarity = np.argsort(np.fromiter(counts, np.int64), kind="stable")
        self._rarity = np.argsort(self._by_rarity)

    def indices(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Class names as indices; ascending within each example when multi-label."""
        found = self.of_each(column)
        return distinct(found) if arrays.is_list(found) else found

    def of_each(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        """The column with an index in place of each class name."""
        coded = arrays.flat(column).dictionary_encode()
        places = map(self._places.__getitem__, coded.dictionary.to_pylist())
        found = pa.array(np.fromiter(places, np.int64)).take(coded.indices)
        return arrays.lists(arrays.bounds(column), found) if arrays.is_list(column) else found

    def rarest(self, lists: pa.Array) -> np.ndarray:
        """Of each list of class indices, the one with the fewest examples."""
        rarity = self._rarity[arrays.numbers(lists.flatten())]
        return self._by_rarity[np.minimum.reduceat(rarity, arrays.bounds(lists)[:-1])]
