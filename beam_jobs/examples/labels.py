"""From a label column to class names, and from class names to indices."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from unicodedata import category, normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.counting.name_counts import NameCounts
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.keys import as_numbers, as_text
from beam_jobs.examples.tables import kept
from beam_jobs.options.settings import Settings
from readers import arrays, parse_lists
from tfrecord_io.cells.numbers import NUMBER

#: With --step-labels, the stored label: the classes that occur in `target`.
TARGET_CLASSES = "target_classes"

_NUMBER = re.compile(NUMBER, re.ASCII)
_CODE = r"^0\d+$"


@dataclass(frozen=True)
class ClassNames:
    """Turns label cells into class names, applying --label-map and --keep-labels.

    A name in a flag matches the label with exactly that text. If there is none, it matches labels
    that are the same number: 1 matches 1.0, but never 01.
    """

    separator: str | None  # of --multi-label
    renames: dict[str, str]
    entries: dict[str, str]  # for each label in `renames`, the name that --label-map has for it
    keep: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings, present: Collection[str]) -> "ClassNames":
        """Matches the classes that the flags name to the labels in the data.

        `present` has at least the data's labels that are equal to one of `numbers_named`.
        """
        label_map = settings.get("label_map", {})
        entries = _meant(label_map, present)
        staying = set(present) - entries.keys()
        joined = {new: label for label, new in _meant(label_map.values(), staying).items()}
        renames = {label: joined.get(label_map[e], label_map[e]) for label, e in entries.items()}
        keep = _meant(settings.get("keep_labels", ()), staying.union(renames.values()))
        return cls(settings.get("multi_label"), renames, entries, tuple(keep))

    def classes(self, cells: pa.Array, counters: Counters) -> pa.Array:
        """Returns each cell's class name, or with --multi-label its sorted list of them."""
        names = self.renamed(several(cells, self.separator) if self.separator else cells, counters)
        return distinct(names) if arrays.is_list(names) else names

    def renamed(self, cells: pa.Array, counters: Counters) -> pa.Array:
        """Returns values, or lists of them, as class names. Counts the used --label-map entries."""
        if cells.type == pa.large_string() and not self.renames:
            return cells
        coded = arrays.flat(cells).dictionary_encode()
        names = as_text(coded.dictionary)
        found = pc.index_in(names, texts(self.renames))
        used = names.filter(found.is_valid()).to_pylist()
        counters.tally.update(("renamed", self.entries[label]) for label in used)
        names = pc.coalesce(texts(self.renames.values()).take(found), names).take(coded.indices)
        return arrays.lists(arrays.bounds(cells), names) if arrays.is_list(cells) else names


def texts(names: Iterable[str]) -> pa.Array:
    return pa.array(list(names), pa.large_string())


def numbers_named(settings: Settings) -> pa.Array:
    """Returns the numeric labels that --label-map and --keep-labels name."""
    label_map, keep = settings.get("label_map", {}), settings.get("keep_labels", ())
    return _numbers(texts([*label_map, *label_map.values(), *keep])).drop_null()


def spellings(values: pa.Array, numbers: pa.Array) -> list[str]:
    """Returns the distinct labels among `values` that are equal to one of these numbers."""
    names = as_text(values.unique())
    return list(names.filter(pc.is_in(_numbers(names), numbers)).to_pylist())


def _numbers(names: pa.Array) -> pa.Array:
    """Parses names as numbers. A code such as 007, or an id that float64 would round, is null."""
    numbers = as_numbers(names)
    is_exact = pc.less(pc.abs(numbers), 2.0**53)
    return pc.if_else(pc.and_not(is_exact, pc.match_substring_regex(names, _CODE)), numbers, None)


def _meant(names: Iterable[str], present: Collection[str]) -> dict[str, str]:
    """Maps each matching label to the flag's name for it. An unmatched name maps to itself."""
    names, labels = list(names), sorted(present)
    by_number: dict[float | None, list[str]] = defaultdict(list)
    for label, number in zip(labels, _numbers(texts(labels)).to_pylist(), strict=True):
        by_number[number] += [] if number is None else [label]
    numbers = zip(names, _numbers(texts(names)).to_pylist(), strict=True)
    absent = ((name, number) for name, number in numbers if name not in present)
    loose = {label: name for name, number in absent for label in by_number[number] or [name]}
    return loose | {name: name for name in names if name in present}


def several(column: pa.Array, separator: str) -> pa.Array:
    """Splits each cell into a list of values, and drops the blank ones."""
    if not arrays.is_list(column):
        cells = as_text(column).fill_null("")
        column = pc.split_pattern(cells, separator).cast(pa.large_list(pa.large_string()))
        is_written_out = pc.match_substring_regex(cells, r"^\[.*\]$")  # as pandas saves a list
        if separator == "," and pc.any(is_written_out).as_py():
            column = pc.if_else(is_written_out, parse_lists(cells, "string")[0], column)
    values = pc.utf8_trim_whitespace(as_text(column.flatten()))
    keep = pc.not_equal(values, "").fill_null(False)
    return kept(arrays.lists(arrays.bounds(column), values), arrays.numbers(keep))


def distinct(lists: pa.Array) -> pa.Array:
    """Sorts each list, and drops its repeated values."""
    offsets = arrays.bounds(lists)
    rank = arrays.numbers(pc.rank(lists.flatten(), tiebreaker="dense")).astype(np.int64)
    owner = arrays.owners(offsets)
    _, first = np.unique(owner * (len(rank) + 1) + rank, return_index=True)
    sizes = np.bincount(owner[first], minlength=len(lists))
    return arrays.lists(arrays.bounds_of(sizes), lists.flatten().take(first))


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sorts class names, by value if all of them are numbers."""
    ordered = sorted(names)
    if all(map(_NUMBER.fullmatch, ordered)):
        with suppress(ArithmeticError):  # an exponent of 19 digits or more, as in a hash
            return tuple(sorted(ordered, key=Decimal))
    return tuple(ordered)


def lookalikes(names: Sequence[str]) -> list[list[str]]:
    """Returns groups of names that differ only in case, spacing, Unicode form or a final mark."""
    hashes = np.fromiter(map(hash, map(_look, names)), np.int64, len(names))
    _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    sets = defaultdict(list)
    for name in compress(names, counts[places] > 1):  # a list for every name would be too large
        sets[_look(name)].append(name)
    return [alike for key, alike in sets.items() if key and len(alike) > 1]


def _look(name: str) -> str:
    if not name.isascii():  # format characters, such as a zero-width space, don't show
        name = "".join(each for each in normalize("NFKD", name) if category(each) != "Cf")
    return " ".join(name.casefold().split()).rstrip(".,;:!")


class ClassIndex:
    """The class names in index order, kept as an Arrow array since every task gets a copy."""

    def __init__(self, names: Iterable[str], found: NameCounts) -> None:
        self.names = texts(names)
        self._by_rarity = np.argsort(self.counted(found)[0], kind="stable")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> str:
        return self.names[index].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names.to_pylist())

    def counted(self, found: NameCounts) -> tuple[np.ndarray, np.ndarray]:
        """Returns each class's number of examples, and their size in bytes, from `found`."""
        places = arrays.numbers(pc.index_in(self.names, found.names).fill_null(len(found)))
        return np.append(found.counts, 0)[places], np.append(found.sizes, 0)[places]

    def indices(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Returns the class indices, in ascending order within an example that has several."""
        found = self.of_each(column)
        return distinct(found) if arrays.is_list(found) else found

    def of_each(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Replaces each class name by its index, and keeps their order."""
        coded = arrays.flat(column).dictionary_encode()
        # The batch's names are hashed, and not the classes, of which there may be many more.
        codes = pc.index_in(self.names, coded.dictionary.cast(self.names.type))
        places = np.empty(len(coded.dictionary), np.int64)
        places[arrays.numbers(codes.drop_null())] = np.flatnonzero(arrays.numbers(codes.is_valid()))
        found = pa.array(places).take(coded.indices)
        return arrays.lists(arrays.bounds(column), found) if arrays.is_list(column) else found

    def rarest(self, lists: pa.Array) -> np.ndarray:
        """Returns the class with the fewest examples from each list of class indices."""
        rarity = np.argsort(self._by_rarity)[arrays.numbers(lists.flatten())]
        return self._by_rarity[np.minimum.reduceat(rarity, arrays.bounds(lists)[:-1])]
