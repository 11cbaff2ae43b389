"""Lists the input's files, numbers them and puts them in groups."""

import json
import os
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any

import pyarrow as pa

from readers.errors import BuildError
from readers.faults import InputFile
from readers.files.compression import compression_of
from readers.files.folders import PathFields, path_fields
from readers.files.managed import FolderRecords
from readers.files.patterns import MatchedFiles, Skips, check_order_of_steps, expand
from readers.files.splits import Paths, are_splits, is_held_out, named_splits
from readers.formats import format_named
from readers.options import FORMATS, Input, ReadOptions
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_GROUP_FILES = 2048  # tiny files cost by their number, so bytes alone would make too few groups
_EXPANSION = 8  # a guess at how much a compressed table grows when unpacked
_BY_EXTENSION = {ending: name for name, (_, all_) in FORMATS.items() for ending in all_.split()}


@dataclass(frozen=True)
class FileGroup:
    """One large file, or consecutive small files of one input and format.

    It is a few flat tuples, because a runner pickles it at every step.
    """

    index: int  # of its first file among all inputs
    format: str
    paths: tuple[str, ...]  # as they are shown and stored; `statuses` has those to open
    statuses: tuple[tuple[Any, ...], ...]  # a tuple for each field of FileStatus
    first: FileStatus  # of the whole input
    split: str | None = None
    targets: tuple[FileStatus, ...] = ()  # the aligned file of each, if any
    #: Each file's text for the fields of its path.
    fields: dict[str, tuple[str, ...]] = field(default_factory=dict)
    #: The pattern's own fields. The others give way to a file's columns.
    named_fields: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()  # about the input's files and folders
    second: FileStatus | None = None  # the file after `first`
    is_frame: bool = False  # its one file is a frame that was spilled; `paths` has the frame's name

    def file(self, position: int) -> InputFile:
        unit = format_named(self.format).unit
        return InputFile(self.paths[position], self.index + position, self.format, unit)

    def field_values(self, name: str) -> pa.Array:
        """Returns each file's text for a field of its path, or null."""
        texts = self.fields.get(name, [None] * len(self.paths))
        return pa.array([text or None for text in texts], pa.large_string())

    def status(self, position: int) -> FileStatus:
        return FileStatus._make([values[position] for values in self.statuses])

    def each_status(self) -> list[FileStatus]:
        return list(map(FileStatus, *self.statuses))

    def only(self, positions: Sequence[int], index: int) -> "FileGroup":
        """Returns a group of the files at these positions, numbered from `index`."""

        def some(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return values and tuple(map(values.__getitem__, positions))

        return replace(
            self,
            index=index,
            paths=some(self.paths),
            statuses=tuple(map(some, self.statuses)),
            targets=some(self.targets),
            fields={name: some(texts) for name, texts in self.fields.items()},
        )

    def __getitem__(self, some: slice) -> "FileGroup":
        group = self.only(range(some.start, some.stop), self.index + some.start)
        return replace(group, warnings=()) if some.start else group


@dataclass
class _Listed:
    """The files of one input. Each list has an entry for each file, or is empty."""

    source: Input
    matches: MatchedFiles
    targets: list[FileStatus]
    found: PathFields
    splits: list[str]
    warnings: tuple[str, ...] = ()


def list_inputs(options: ReadOptions, skips: Skips = lambda path: False) -> Iterator[FileGroup]:
    """Yields every file once, in groups: inputs in the order given, and files by their paths."""
    listed, records = {}, FolderRecords()
    for at, source in enumerate(options.inputs):
        if not (source.batches or source.frame):
            matches = records.checked(expand(source.pattern, skips))
            targets, found = _targets(source, matches, skips), path_fields(source, matches, options)
            splits = [source.split or ""] * len(matches.files)
            listed[at] = _Listed(source, matches, targets, found, splits)
    _name_splits([each for each in listed.values() if not each.source.split], options)
    repeats, index = dict(zip(listed, _repeats(list(listed.values())), strict=True)), 0
    for at, source in enumerate(options.inputs):
        if at in listed:
            groups = _file_groups(listed[at], repeats[at], index, options)
        else:
            groups = _spilled_groups(source, index, options.chunk_size)
        yield from groups
        index += sum(len(group.paths) for group in groups)


def format_of(path: str) -> str:
    """Returns the format that a name such as `a.jsonl.gz` or `a_tfrecord-00000` suggests."""
    name = path.rpartition("/")[2].lower()
    stem, _, ending = name.rpartition(".")
    if compression_of(name):
        stem, _, ending = stem.rpartition(".")
    known = _BY_EXTENSION.get(ending.partition("-")[0]) if stem else None
    return known or ("tfrecord" if "tfrecord" in name else "csv")


@lru_cache
def unit_of(path: str) -> str:
    """Returns "line", "row" or "record" for a path such as `a.parquet` or `<frame 2>`."""
    return "row" if path.startswith("<") else format_named(format_of(path)).unit


def printable(text: str) -> str:
    """Returns a file name with each byte that is not UTF-8 replaced by a backslash escape."""
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def group_slices(
    weights: Sequence[int], most: int, kinds: Sequence[Hashable] = ()
) -> Iterator[slice]:
    """Yields slices of consecutive files of one kind, each up to `most` or a single file."""
    start = total = 0
    for position, weight in enumerate(weights):
        is_full = total + weight > most or position - start == _GROUP_FILES
        if position > start and (is_full or (kinds and kinds[position] != kinds[start])):
            yield slice(start, position)
            start, total = position, 0
        total += weight
    yield slice(start, len(weights))


def _name_splits(inputs: list[_Listed], options: ReadOptions) -> None:
    """Assigns files the splits in their names, if those names divide these inputs."""
    ids = [name for name, role in options.columns.required.items() if role == "sequence id"]
    may_merge = ids and not any(each.found.fields.keys() & {*ids, "split"} for each in inputs)
    if not (inputs and (options.folder_splits or may_merge)):
        return
    paths = [
        Paths(each.matches.root, [f.path for f in each.matches.files], each.found.labels(options))
        for each in inputs
    ]
    is_sure = not options.folder_splits or any(each.found.has_splits for each in inputs)
    splits = iter(named_splits(paths, options, is_sure))
    for each in inputs if options.folder_splits else ():
        each.splits = list(islice(splits, len(each.splits)))
    if are_splits(splits):  # they are pooled
        inputs[0].warnings += (
            "files that are named as splits are pooled, so rows with the same --sequence-id in "
            "different files become one sequence. If each file has its own numbering, put a field "
            "such as {part} in the pattern, and add it to --sequence-id.",
        )


def _file_groups(
    listed: _Listed, repeats: dict[int, int], index: int, options: ReadOptions
) -> list[FileGroup]:
    """Returns the groups of an input's files, without the `repeats`."""
    matches, targets, fields = listed.matches, listed.targets, listed.found.fields
    if options.rows_are_steps and not (options.per_file or options.step_keys):
        check_order_of_steps(matches)
    statuses, given = matches.files, "lines" if targets else options.format
    formats = [given or format_of(status.path) for status in statuses]
    weights = list(map(_guessed_size, statuses, formats))
    for position, target in enumerate(targets):
        weights[position] += _guessed_size(target, "lines")
    whole = FileGroup(
        index=index,
        format=formats[0],
        paths=tuple(printable(status.path) for status in statuses),
        statuses=tuple(zip(*statuses, strict=True)),
        targets=tuple(targets),
        fields={printable(name): tuple(map(printable, texts)) for name, texts in fields.items()},
        named_fields=frozenset(matches.fields),
        first=statuses[0],
        second=statuses[1] if statuses[1:] else None,
        warnings=tuple(map(printable, (*listed.warnings, *_passed_over(matches, repeats)))),
    )
    kinds = list(zip(formats, listed.splits, strict=True))
    if repeats:
        kept = [at for at in range(len(statuses)) if at not in repeats]
        whole = whole.only(kept, index)
        weights, kinds = [weights[at] for at in kept], [kinds[at] for at in kept]
    return [
        replace(whole[some], format=kinds[some.start][0], split=kinds[some.start][1] or None)
        for some in group_slices(weights, options.chunk_size, kinds)
    ]


def _spilled_groups(source: Input, index: int, chunk_size: int) -> list[FileGroup]:
    """Returns the groups of an input that waits in scratch: a pipeline's batches, or a frame."""
    if source.batches:
        files = list(map(FileStatus._make, json.loads(storage.read_bytes(source.batches))))
        names = tuple(f"<batch {number + 1}>" for number in range(len(files)))
        whole = FileGroup(index, "batches", names, tuple(zip(*files, strict=True)), files[0])
        return [whole[some] for some in group_slices([file.size for file in files], chunk_size)]
    assert source.frame
    if not (status := storage.status(source.frame.path)):
        raise BuildError(
            f"{source.pattern} was written to {source.frame.path}, but a worker can't find that "
            "file."
        )
    frame = FileGroup(index, "parquet", (source.pattern,), tuple(zip(status)), status, source.split)
    return [replace(frame, is_frame=True)]


def save_batches(files: Sequence[FileStatus], source: Input) -> None:
    """Records these `batches` files as the whole content of the input `source`."""
    assert source.batches
    storage.write_bytes(source.batches, json.dumps(files).encode())


def _passed_over(matches: MatchedFiles, repeats: dict[int, int]) -> Iterator[str]:
    if matches.unfinished:
        yield (
            f"files such as {matches.unfinished[0]} are skipped, since a job did not finish them "
            "or has replaced them. Check that the job has ended."
        )
    if repeats:
        again, first = (matches.files[at].path for at in min(repeats.items()))
        more = f", as are {len(repeats) - 1:,} more links" if len(repeats) > 1 else ""
        yield f"{again} is the same file as {first}, so it is skipped{more}."


def _repeats(inputs: list[_Listed]) -> list[dict[int, int]]:
    """Finds files that one input matches twice. Raises if two inputs match the same file.

    For each input, maps the position of each name to skip to the position of the name to read. It
    prefers a name in a held-out split, and then one that is not a link. A file may be paired with
    several targets.
    """
    # Only files with equal sizes and times can be the same, so few need another look.
    counts = Counter(status[1:] for each in inputs for status in each.matches.files)
    places: dict[Hashable, list[tuple[int, int]]] = {}
    for number, each in enumerate(inputs):
        for at, (status, target) in enumerate(zip_longest(each.matches.files, each.targets)):
            if counts[status[1:]] > 1:
                key = _identity(status.path), target and _identity(target.path)
                places.setdefault(key, []).append((number, at))
    found: list[dict[int, int]] = [{} for _ in inputs]
    for same in (same for same in places.values() if same[1:]):
        (number, _), (last, again) = same[0], same[-1]
        each, files = inputs[number], inputs[last].matches.files
        if last != number:
            raise BuildError(
                f"{files[again].path} would be read twice: both {each.source.pattern} and "
                f"{inputs[last].source.pattern} match it.\nNarrow one of them."
            )
        root = each.matches.root
        ranked = sorted(
            (not is_held_out(each.splits[at]), _is_linked(files[at].path, root), at)
            for _, at in same
        )
        found[number] |= {other[2]: ranked[0][2] for other in ranked[1:]}
    return found


def _identity(path: str) -> Hashable:
    """Returns a value that all the names of one file share."""
    if storage.is_url(path):
        return path
    found = os.stat(path)
    return (found.st_dev, found.st_ino) if found.st_ino else os.path.realpath(path)


def _is_linked(path: str, root: str) -> bool:
    """Whether there is a symbolic link between the folder `root` and the file."""
    return os.path.realpath(path) != os.path.join(os.path.realpath(root), path[len(root) :])


def _targets(source: Input, matches: MatchedFiles, skips: Skips) -> list[FileStatus]:
    if source.aligned is None:
        return []
    aligned = expand(source.aligned, skips)
    targets = aligned.files
    if len(targets) != len(matches.files):
        raise BuildError(
            f"{source.pattern} and {source.aligned} match different numbers of files: "
            f"{len(matches.files)} and {len(targets)}.\nEach source file needs one target file."
        )
    shared = matches.fields.keys() & aligned.fields.keys()
    for position, (status, target) in enumerate(zip(matches.files, targets, strict=True)):
        if any(matches.fields[name][position] != aligned.fields[name][position] for name in shared):
            raise BuildError(
                f"{status.path} would be paired with {target.path}, but their fields differ.\n"
                "Files are paired in order of their paths; check that none is missing."
            )
    return targets


def _guessed_size(status: FileStatus, format_name: str) -> int:
    is_compressed = format_named(format_name).compressed or compression_of(status.path)
    return status.size * (_EXPANSION if is_compressed else 1)
