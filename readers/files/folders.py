"""What the names of folders say of the files in them: Hive's columns, labels and splits."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote

from readers.errors import BuildError
from readers.faults import shell_flag
from readers.files.patterns import MatchedFiles
from readers.names import Names
from readers.options import Input, ReadOptions
from tfrecord_io.schema import HELD_OUT_NAME, TRAINING_NAME

_SPLIT_WORDS = [
    re.compile(f"(?<![a-z])({name.pattern})(?![a-z])", re.IGNORECASE)
    for name in (TRAINING_NAME, HELD_OUT_NAME)
]
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NAMES_SEEN = 10_000  # files whose own names are looked at: splits that are files come in few
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class PathFields:
    """The columns that the paths of one input give. Each list has a text for each file."""

    fields: dict[str, list[str]]
    splits: list[str] = field(default_factory=list)  # empty unless folders decide them
    warnings: list[str] = field(default_factory=list)


def is_split_name(name: str) -> bool:
    return bool(TRAINING_NAME.fullmatch(name) or HELD_OUT_NAME.fullmatch(name))


def path_fields(source: Input, matches: MatchedFiles, options: ReadOptions) -> PathFields:
    """The pattern's own fields, and those that folders imply."""
    root, flags = matches.root, options.columns
    folders = [status.path[len(root) :].rpartition("/")[0] for status in matches.files]
    found = PathFields(dict(matches.fields))
    # A folder that the pattern spells out is a column only on request.
    partitions, spelled = cache(_partitions), set(_partitions(root))
    for key, name in re.findall(r"([^/=]+)=\{(\w+)\}", source.pattern):
        if name in found.fields:
            found.fields[name] = list(map(cache(_partition_value), found.fields[name]))
            spelled.add(key)
    keys = [
        *dict.fromkeys(k for folder in dict.fromkeys(folders) for k in partitions(root + folder))
    ]
    asked_for = Names(keys).resolve(flags.names, lenient=True)
    used = Names(keys).resolve((*flags.needed, *flags.drop), lenient=True)
    for key in keys:
        if key not in found.fields and (key in asked_for or key not in spelled):
            found.fields[key] = [partitions(root + folder).get(key, "") for folder in folders]
            are_splits = key.casefold() == "split" or _suggesting_splits(set(found.fields[key]))
            if are_splits and key not in used and not source.split:
                found.warnings.append(
                    f"{source.pattern} has folders called {key}=..., but they don't decide the "
                    "splits, so test rows may be trained on. To keep them, use "
                    f"{shell_flag('--split-column', key)}."
                )
    levels = _Levels(folders)
    if matches.is_folder and options.per_file and "label" not in found.fields:
        _add_labels(found, levels, source, matches, options)
    if not (source.split or found.splits or "split" in matches.fields):
        found.warnings += _unused_splits(found, levels, matches, options)
    return found


def inputs_like_splits(options: ReadOptions) -> Iterator[str]:
    """Warns of two inputs that seem to be the splits, unless a column may tell them apart."""
    patterns = {source.pattern for source in options.inputs if not source.split}
    shared = os.path.commonprefix(list(patterns)).rpartition("/")[0]  # noqa: RUF071
    if (pair := _suggesting_splits({each[len(shared) :] for each in patterns})) and not any(
        key in options.columns.needed for key in ("split", *_partitions(pair[0]))
    ):
        yield (
            f"{' and '.join(shared + rest for rest in pair)} don't decide the splits, so test "
            "examples may be trained on. To keep them, name each with --split-input."
        )


def _partitions(folder: str) -> dict[str, str]:
    """The keys and values of folders such as `city=New%20York`."""
    pairs = filter(None, map(_PARTITION.fullmatch, folder.split("/")))
    return {_unescaped(pair[1]): _partition_value(pair[2]) for pair in pairs}


def _partition_value(text: str) -> str:
    return "" if text == _NULL_PARTITION else _unescaped(text)


def _unescaped(text: str) -> str:
    return unquote(text, errors="backslashreplace")


class _Levels:
    """The folders on the way to each file, without Hive's. Level 0 is the outermost."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders
        self.ways = {
            folder: [name for name in folder.split("/") if name and not _PARTITION.fullmatch(name)]
            for folder in dict.fromkeys(folders)
        }
        depth = max(map(len, self.ways.values()))
        #: The distinct names at each level.
        self.names = [{way[at] for way in self.ways.values() if way[at:]} for at in range(depth)]

    def of_files(self, level: int) -> list[str]:
        """Each file's folder at this level, or "" where it has none."""
        return ["".join(self.ways[folder][level : level + 1]) for folder in self._folders]


def _add_labels(
    found: PathFields, levels: _Levels, source: Input, matches: MatchedFiles, options: ReadOptions
) -> None:
    """With --per-file, subfolders are the labels, and those above or below them may be splits."""
    labels = [name for name, role in options.columns.required.items() if role == "label"]
    root, depth = matches.root, len(levels.names)
    if not depth or labels not in ([], ["label"]):
        return
    of_splits = next((at for at, names in enumerate(levels.names) if _are_splits(names)), None)
    if depth == 1:
        found.fields["label"] = levels.of_files(0)
    elif depth == 2 and of_splits is not None and not source.split:
        # A file with only one folder has no label, whichever that folder is.
        pairs = zip(levels.of_files(1 - of_splits), levels.of_files(1), strict=True)
        found.fields["label"] = [inner and label for label, inner in pairs]
        if options.folder_splits:
            found.splits = levels.of_files(of_splits)
        else:
            found.fields.setdefault("split", levels.of_files(of_splits))
    elif labels:
        return
    else:
        nested = next(folder for folder, way in levels.ways.items() if len(way) == depth)
        has_splits = of_splits == 0 or _suggesting_splits(levels.names[0])
        above = f"{root}{{split}}/" if has_splits else root
        raise BuildError(
            f"{root}{nested} is a folder within a folder, so either may be the label.\nSay "
            f"which, as in {shell_flag('--input', f'{above}{{label}}/**')} or "
            f"{shell_flag('--input', f'{root}*/{{label}}/**')}, or use "
            f"{shell_flag('--input', f'{root}**')} for no label."
        )
    if "" in (innermost := levels.of_files(depth - 1)) and not (labels or options.skip_errors):
        raise BuildError(
            f"{matches.files[innermost.index('')].path} is not in a label's folder, as the other "
            "files are.\nMove it, narrow --input, or leave such files out with --on-error skip."
        )


def _are_splits(names: set[str]) -> bool:
    """Beside `train` and `test`, any other name is that of a split too."""
    has_both = all(any(map(kind.fullmatch, names)) for kind in (TRAINING_NAME, HELD_OUT_NAME))
    return has_both or all(map(is_split_name, names))


def _suggesting_splits(names: Collection[str]) -> list[str]:
    """A name with a word for training, such as `train2017`, and one with a word for held out."""
    training, held_out = (set(filter(word.search, names)) for word in _SPLIT_WORDS)
    if training <= held_out or held_out <= training:
        return []
    return sorted([min(training - held_out), min(held_out - training)])


def _unused_splits(
    found: PathFields, levels: _Levels, matches: MatchedFiles, options: ReadOptions
) -> Iterator[str]:
    """Warns of folders or files that seem to be the splits, unless a column tells them apart."""
    used = [set(texts) for name, texts in found.fields.items() if name in options.columns.names]
    used += [set(found.fields.get("label", ()))]  # such labels get a warning of their own
    files = {status.path.rpartition("/")[2] for status in matches.files[:_NAMES_SEEN]}
    for what, names in (*(("folders", some) for some in levels.names), ("files", files)):
        if pair := _suggesting_splits(names):
            if not any(map(_suggesting_splits, used)):
                yield (
                    f"{matches.root or './'} has the {what} {' and '.join(pair)}, but they don't "
                    "decide the splits, so test examples may be trained on. To keep them, name "
                    "each with --split-input."
                )
            return
