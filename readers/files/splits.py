"""Detects splits from names with no flag: `train.csv` and `test.csv`, folders, or a column."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from readers.errors import BuildError
from readers.names import Names
from readers.options import COLUMN_OF_SPLITS, ReadOptions
from tfrecord_io.schema import HELD_OUT_NAME, TRAINING_NAME

SPLIT_NAMES = f"{TRAINING_NAME.pattern}|{HELD_OUT_NAME.pattern}"
_HINT = re.compile("train|test|val|dev")  # most names can be ruled out without finding their words
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPLIT_WORD = re.compile(f"[xy]?({SPLIT_NAMES})(?:set|data|(?<=test)[ab])?")
_ONLY_A_SPLIT = re.compile(rf"(.*=)?({SPLIT_NAMES})[\W\d_]*", re.IGNORECASE)
#: A path with a file, folder or ending whose name is that of a split, and perhaps a number.
_BARE_NAME = re.compile(rf"(?i)(^|[/.]|split=)({SPLIT_NAMES})([\d_-]|-of-)*(\.[^/]*)?(/|$)")

#: A file's place: the split that its input's own folder names, the folders below that one, and
#: the split that the file's own name gives.
_Place = tuple[str, ...]


class Paths(NamedTuple):
    """The files of one input."""

    root: str  # the folder that its pattern starts in
    paths: Sequence[str]
    labels: Sequence[str]  # each file's label, if its path gives one


def is_split_name(name: str) -> bool:
    return bool(TRAINING_NAME.fullmatch(name) or HELD_OUT_NAME.fullmatch(name))


def split_in(name: str) -> str:
    """Returns the split in a name such as `Val`, `x_train.csv` or `split=test`, or else ""."""
    if not _HINT.search(name.lower()):
        return ""
    if is_split_name(value := name.rpartition("=")[2]):
        return value
    words = (_SPLIT_WORD.fullmatch(word.lower()) for word in _WORDS.findall(value))
    found = [word[1] for word in words if word]
    return found[0] if len(set(map(is_held_out, found))) == 1 else ""


def is_held_out(split: str) -> bool:
    return bool(HELD_OUT_NAME.fullmatch(split))


def are_splits(names: Iterable[str | None]) -> bool:
    """Whether these split names divide an input: at least two, one of them held out."""
    distinct = {_meaning(name): name for name in names if name}
    return len(distinct) > 1 and any(map(is_held_out, distinct.values()))


def spelled_as(split: str, others: Iterable[str]) -> str:
    """Returns the name in `others` for the same split, as `val` for `validation`, if any."""
    return next((other for other in others if _meaning(other) == _meaning(split)), split)


def _meaning(split: str) -> str:
    return split.lower()[: 3 if is_split_name(split) else None]


def splits_among(cells: pa.Array, whole: str | None, options: ReadOptions) -> frozenset[str]:
    """Returns the split names among these COLUMN_OF_SPLITS cells of a file in split `whole`."""
    is_given = whole and any(source.split == whole for source in options.inputs)
    labels = [name for name, role in options.columns.required.items() if role == "label"]
    is_asked = options.folder_splits or options.earlier_splits
    if is_given or not is_asked or Names(labels).find(COLUMN_OF_SPLITS):
        return frozenset()
    found = cells.unique()
    is_name = pc.match_substring_regex(found, f"^({SPLIT_NAMES})$", ignore_case=True)
    return frozenset(found.filter(is_name).to_pylist())


def named_splits(inputs: Sequence[Paths], options: ReadOptions, is_sure: bool) -> list[str]:
    """Returns a split for each file of these inputs, or "" for all if their names give none.

    Raises BuildError if some files name a split and others don't. With `is_sure`, or when appending
    to a dataset that was split by names, each file just gets the split in its name.
    """
    places = _places(inputs, options)
    found = _split_of_each(set(places))
    known = [*options.earlier_splits, *sorted(set(found.values()))]
    spelled = {name: spelled_as(name, known) for name in set(found.values())}
    splits, names = [spelled[found[place]] for place in places], set(spelled.values())
    if is_sure or options.earlier_splits:
        return splits
    paths = [path for each in inputs for path in each.paths]
    if not any(map(TRAINING_NAME.fullmatch, names)):  # then `blood_test.csv` is chance
        named = (path for path, split in zip(paths, splits, strict=True) if is_held_out(split))
        if not all(map(_BARE_NAME.search, named)):
            return [""] * len(splits)
    is_divided = are_splits(names)
    has_test = any(name.lower().startswith("test") for name in names)
    if "" in names and (has_test or (is_divided and any(map(TRAINING_NAME.fullmatch, names)))):
        held_out = max(names, key=lambda name: (is_held_out(name), name))
        raise BuildError(
            f'{paths[splits.index(held_out)]} is named as the split "{held_out}", but '
            f"{paths[splits.index('')]} is not named as any split.\nNarrow --input to leave that "
            "file out, or give each split's files with --split-input NAME=PATTERN. To pool all the "
            "files and split them again, use --splits train=0.8,validation=0.1,test=0.1."
        )
    return splits if is_divided and "" not in names else [""] * len(splits)


def _places(inputs: Sequence[Paths], options: ReadOptions) -> list[_Place]:
    """Returns the `_Place` of every file."""
    roots, folders, names = _root_splits([each.root for each in inputs], options), [], []
    for root, each in zip(roots, inputs, strict=True):
        below = _without_labels([path[len(each.root) :] for path in each.paths], each.labels)
        ends = [path.rpartition("/") for path in below]
        ways = {way: (root, *filter(None, way.split("/"))) for way in {end[0] for end in ends}}
        folders += [ways[end[0]] for end in ends]
        names += [split_in(end[2]) for end in ends]
    if options.per_file and 2 * names.count("") >= len(names):
        names = [""] * len(names)  # among many samples, a `test_tube.jpg` is chance
    return [(*way, name) for way, name in zip(folders, names, strict=True)]


def _root_splits(roots: Sequence[str], options: ReadOptions) -> list[str]:
    """Returns the split that each input's root folder names, ignoring shared parent folders."""
    ways = [(root if "://" in root else os.path.abspath(root)).split("/") for root in roots]
    shared = len(os.path.commonprefix(ways))  # noqa: RUF071
    own = [way[shared:] for way in ways]
    found = [_innermost(sorted(map(split_in, way), key=is_held_out)) for way in own]
    if are_splits(found):
        return found
    if options.earlier_splits:  # an addition may have just one folder
        own = [way + root.split("/")[-3:] for way, root in zip(own, roots, strict=True)]
    return [_innermost(map(split_in, filter(_ONLY_A_SPLIT.fullmatch, way))) for way in own]


def _without_labels(paths: list[str], labels: Sequence[str]) -> list[str]:
    """Removes the labels from the paths if a label, such as `train`, looks like a split."""
    if not any(map(split_in, set(labels))):
        return paths
    files = [(path.split("/"), label) for path, label in zip(paths, labels, strict=True)]
    folders = range(min(len(parts) for parts, _ in files) - 1)
    of_labels = [at for at in folders if all(label in parts[at] for parts, label in files)]
    for parts, label in files:
        for at in (*of_labels[-1:], -1):
            parts[at] = parts[at].replace(label, "_") if label else parts[at]
    return ["/".join(parts) for parts, _ in files]


def _split_of_each(places: Collection[_Place]) -> dict[_Place, str]:
    """Returns each place's split, or "". Prefers names at a depth where they divide the files.

    If two such names disagree, the held-out one wins, so that nothing in `test/` is trained on. A
    sibling of split folders is a split too, as `extra/` is beside `train/`.
    """
    ways = {place: list(map(split_in, place)) for place in places}
    depths = [at for at, names in enumerate(zip_longest(*ways.values())) if are_splits(names)]
    beside: dict[_Place, set[str]] = {}  # the names within each folder
    found = {}
    for place, way in ways.items():
        dividing = [at for at in depths if way[at:] and way[at]]
        for at in dividing:
            beside.setdefault(place[:at], set()).add(way[at])
        names = sorted((way[at] for at in dividing), key=is_held_out)
        found[place] = _innermost(names or way)
    for place in (place for place in places if not found[place]):
        others = (at for at in range(1, len(place) - 1) if are_splits(beside.get(place[:at], ())))
        found[place] = _innermost(place[at].rpartition("=")[2] for at in others)
    return found


def _innermost(names: Iterable[str]) -> str:
    return ["", *filter(None, names)][-1]
