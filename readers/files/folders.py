"""Derives columns from folder names: Hive partitions, and labels."""

import re
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote

from readers.errors import BuildError
from readers.faults import shell_flag
from readers.files.patterns import MatchedFiles
from readers.files.splits import are_splits, is_split_name, split_in
from readers.names import Names
from readers.options import Input, ReadOptions

_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class PathFields:
    """The columns derived from one input's paths. Each list has a text for each file."""

    fields: dict[str, list[str]]
    has_splits: bool = False  # as folders above or below those of the labels

    def labels(self, options: ReadOptions) -> list[str]:
        """Returns each file's label, or nothing if the label is not among the fields."""
        named = Names(list(self.fields)).resolve(_label_names(options) or ["label"], lenient=True)
        return self.fields[named[0]] if named else []


def path_fields(source: Input, matches: MatchedFiles, options: ReadOptions) -> PathFields:
    """Returns the pattern's own fields, and the fields that folder names imply."""
    root, flags = matches.root, options.columns
    folders = [status.path[len(root) :].rpartition("/")[0] for status in matches.files]
    found = PathFields(dict(matches.fields))
    # A folder that the pattern spells out is a column only on request.
    partitions, spelled = cache(_partitions), set(_partitions(root))
    for key, name in re.findall(r"([^/=]+)=\{(\w+)\}", source.pattern):
        if name in found.fields:
            found.fields[name] = list(map(cache(_partition_value), found.fields[name]))
            spelled.add(key)
    distinct = dict.fromkeys(folders)
    keys = list(dict.fromkeys(key for folder in distinct for key in partitions(root + folder)))
    asked_for = Names(keys).resolve(flags.names, lenient=True)
    for key in keys:
        if key not in found.fields and (key in asked_for or key not in spelled):
            found.fields[key] = [partitions(root + folder).get(key, "") for folder in folders]
    if matches.is_folder and options.per_file and "label" not in found.fields:
        _add_labels(found, _Levels(folders), source, matches, options)
    return found


def _label_names(options: ReadOptions) -> list[str]:
    return [name for name, role in options.columns.required.items() if role == "label"]


def _partitions(folder: str) -> dict[str, str]:
    """Returns the keys and values of folders such as `city=New%20York`."""
    pairs = filter(None, map(_PARTITION.fullmatch, folder.split("/")))
    return {_unescaped(pair[1]): _partition_value(pair[2]) for pair in pairs}


def _partition_value(text: str) -> str:
    return "" if text == _NULL_PARTITION else _unescaped(text)


def _unescaped(text: str) -> str:
    return unquote(text, errors="backslashreplace")


class _Levels:
    """The folders above each file, except Hive partitions. Level 0 is the outermost."""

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
        """Returns each file's folder at this level, or "" where it has none."""
        names = {folder: "".join(way[level : level + 1]) for folder, way in self.ways.items()}
        return [names[folder] for folder in self._folders]


def _add_labels(
    found: PathFields, levels: _Levels, source: Input, matches: MatchedFiles, options: ReadOptions
) -> None:
    """With --per-file, takes labels from subfolders, and splits from the adjacent level."""
    labels, root, depth = _label_names(options), matches.root, len(levels.names)
    if not depth or labels not in ([], ["label"]):
        return
    shares = [_share_of_splits(names) for names in levels.names]
    of_splits = shares.index(max(shares)) if any(shares) else None
    if depth == 1:
        # Classes may be called `train` and `test`, but not most of them.
        if shares[0] > 0.5 and len(levels.names[0]) > 1 and not labels:
            return
        found.fields["label"] = levels.of_files(0)
    elif depth == 2 and of_splits is not None and not source.split:
        # A file with only one folder has no label, whichever that folder is.
        pairs = zip(levels.of_files(1 - of_splits), levels.of_files(1), strict=True)
        found.fields["label"] = [inner and label for label, inner in pairs]
        found.has_splits = True
        if not options.folder_splits:
            found.fields.setdefault("split", levels.of_files(of_splits))
    elif labels:
        return
    else:
        nested = next(folder for folder, way in levels.ways.items() if len(way) == depth)
        above = f"{root}{{split}}/" if of_splits == 0 else root
        raise BuildError(
            f"{root}{nested} is a folder within a folder, so either may be the label.\nSay "
            f"which, as in {shell_flag('--input', f'{above}{{label}}/**')} or "
            f"{shell_flag('--input', f'{root}*/{{label}}/**')}, or use "
            f"{shell_flag('--input', f'{root}**')} for no label."
        )
    if "" in (innermost := levels.of_files(depth - 1)) and not (labels or options.skip_errors):
        raise BuildError(
            f"{matches.files[innermost.index('')].path} is not in a label's folder, as the other "
            "files are.\nMove it, narrow --input, or skip such files with --on-error skip."
        )


def _share_of_splits(names: set[str]) -> float:
    """Returns the share of these folders that name a split, or 0 if they are not the splits."""
    splits = list(filter(None, map(split_in, names)))
    return len(splits) / len(names) if are_splits(splits) or all(map(is_split_name, names)) else 0
