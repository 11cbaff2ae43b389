"""What the names of folders say of the files in them: Hive's columns, labels and splits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote

from readers.errors import BuildError
from readers.faults import shell_flag
from readers.files.patterns import MatchedFiles
from readers.names import Names
from readers.options import Input, ReadOptions

TRAINING_NAME = re.compile("train(ing)?", re.IGNORECASE)
HELD_OUT_NAME = re.compile("test(ing)?|val|valid|validation|dev|eval", re.IGNORECASE)

_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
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
            if key.casefold() == "split" and key not in used and not source.split:
                found.warnings.append(
                    f"{source.pattern} has folders called {key}=..., but they don't decide the "
                    "splits, so test rows may be trained on. To keep them, use "
                    f"--split-column {key}."
                )
    if matches.is_folder:
        _add_plain_folders(found, folders, source, root, options)
    return found


def _partitions(folder: str) -> dict[str, str]:
    """The keys and values of folders such as `city=New%20York`."""
    pairs = filter(None, map(_PARTITION.fullmatch, folder.split("/")))
    return {_unescaped(pair[1]): _partition_value(pair[2]) for pair in pairs}


def _partition_value(text: str) -> str:
    return "" if text == _NULL_PARTITION else _unescaped(text)


def _unescaped(text: str) -> str:
    return unquote(text, errors="backslashreplace")


def _add_plain_folders(
    found: PathFields, folders: list[str], source: Input, root: str, options: ReadOptions
) -> None:
    """With --per-file, subfolders are the labels, and those above or below them may be splits."""
    levels = {folder: tuple(_plain_names(folder)) for folder in dict.fromkeys(folders)}
    depth = max(map(len, levels.values()))
    names = [{some[level] for some in levels.values() if some[level:]} for level in range(depth)]
    of_splits = next((at for at, some in enumerate(names) if all(map(is_split_name, some))), None)
    labels = [name for name, role in options.columns.required.items() if role == "label"]

    def at_level(level: int) -> list[str]:
        return ["".join(levels[folder][level : level + 1]) for folder in folders]

    if options.per_file and labels in ([], ["label"]) and "label" not in found.fields:
        if depth == 1:
            found.fields["label"] = at_level(0)
            return
        if depth == 2 and of_splits is not None and not source.split:
            found.fields["label"] = at_level(1 - of_splits)
            if options.folder_splits:
                found.splits = at_level(of_splits)
                return
            found.fields.setdefault("split", at_level(of_splits))
        elif depth and not labels:
            nested = next(folder for folder, some in levels.items() if len(some) == depth)
            above = "{split}/" if of_splits == 0 else ""
            raise BuildError(
                f"{root}{nested} is a folder within a folder, so either may be the label.\nSay "
                f"which, as in {shell_flag('--input', f'{root}{above}{{label}}/**')} or "
                f"{shell_flag('--input', f'{root}*/{{label}}/**')}, or use "
                f"{shell_flag('--input', f'{root}**')} for no label."
            )
    is_used = "split" in found.fields and "split" in options.columns.needed
    if of_splits is not None and len(names[of_splits]) > 1 and not (source.split or is_used):
        found.warnings.append(
            f"{root} has the folders {' and '.join(sorted(names[of_splits]))}, but they don't "
            "decide the splits, so test examples may be trained on. To keep them, name each with "
            "--split-input."
        )


def _plain_names(folder: str) -> Iterator[str]:
    return (name for name in folder.split("/") if name and not _PARTITION.fullmatch(name))
