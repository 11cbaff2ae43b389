"""The input's files, numbered and put in groups."""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from readers.errors import BuildError
from readers.faults import InputFile, shell_flag
from readers.files.compression import compression_of
from readers.files.folders import inputs_like_splits, path_fields
from readers.files.patterns import MatchedFiles, Skips, expand
from readers.formats import format_named
from readers.options import FORMATS, Input, ReadOptions
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_GROUP_FILES = 2048  # tiny files cost by their number, so bytes alone would make too few groups
_EXPANSION = 8  # a guess at how much a compressed table grows when unpacked
_BY_EXTENSION = {ending: name for name, (_, all_) in FORMATS.items() for ending in all_.split()}
_SHARD = re.compile(r"(.*)shards-[^/]+/[^/]+\.tfrecord[^/]*", re.DOTALL)


@dataclass(frozen=True)
class FileGroup:
    """One large file, or small ones that follow each other in one input and format.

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


def list_inputs(options: ReadOptions, skips: Skips = lambda path: False) -> Iterator[FileGroup]:
    """Yields every file once, in groups: inputs in the order given, and files by their paths."""
    index, seen = 0, dict[tuple[str, str], Input]()
    for source in options.inputs:
        if source.batches or source.frame:
            yield from (groups := _spilled_groups(source, index, options.chunk_size))
            index += sum(len(group.paths) for group in groups)
            continue
        matches = expand(source.pattern, skips)
        _refuse_other_layouts(matches)
        statuses, targets = matches.files, _targets(source, matches, skips)
        _refuse_repeats(source, statuses, targets, seen)
        found = path_fields(source, matches, options)
        found.warnings += () if index else inputs_like_splits(options)
        given = "lines" if targets else options.format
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
            fields={
                printable(n): tuple(map(printable, texts)) for n, texts in found.fields.items()
            },
            named_fields=frozenset(matches.fields),
            first=statuses[0],
            split=source.split,
            warnings=tuple(map(printable, (*found.warnings, *_passed_over(matches)))),
        )
        kinds = list(zip_longest(formats, found.splits))
        for some in group_slices(weights, options.chunk_size, kinds):
            name, split = kinds[some.start]
            yield replace(whole[some], format=name, split=split or source.split)
        index += len(statuses)


def format_of(path: str) -> str:
    """The format that a file's name suggests: `a.jsonl.gz`, `data_tfrecord-00000-of-00002`."""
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
    r"""The text, with `\xe9` for each byte of a file's name that is not UTF-8."""
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def group_slices(
    weights: Sequence[int], most: int, kinds: Sequence[Hashable] = ()
) -> Iterator[slice]:
    """Yields runs of files of one kind that weigh at most `most` together, or are one file."""
    start = total = 0
    for position, weight in enumerate(weights):
        is_full = total + weight > most or position - start == _GROUP_FILES
        if position > start and (is_full or (kinds and kinds[position] != kinds[start])):
            yield slice(start, position)
            start, total = position, 0
        total += weight
    yield slice(start, len(weights))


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
            f"{source.pattern} was written to {source.frame.path}, and a worker finds no such file."
        )
    frame = FileGroup(index, "parquet", (source.pattern,), tuple(zip(status)), status, source.split)
    return [replace(frame, is_frame=True)]


def save_batches(files: Sequence[FileStatus], source: Input) -> None:
    """Makes these files, of the format `batches`, the whole of that input."""
    assert source.batches
    storage.write_bytes(source.batches, json.dumps(files).encode())


def _refuse_other_layouts(matches: MatchedFiles) -> None:
    """Raises for a folder whose own index says which of its files are data."""
    paths = [status.path for status in matches.files]
    manifests = {path for path in paths if path.endswith("manifest.json")}
    if f"{matches.root}manifest.json" in manifests:  # the pattern may not reach the shards
        paths += (status.path for status in storage.walk(matches.root, 2))
    if matches.is_folder and storage.status(f"{matches.root}.hoodie/hoodie.properties"):
        raise BuildError(
            f"{matches.root} is a Hudi table, whose files may hold several versions of a row.\n"
            "Export it as Parquet."
        )
    for path in paths:
        if "/_delta_log/" in path[max(len(matches.root) - 1, 0) :]:
            table = path.partition("_delta_log/")[0]
            raise BuildError(
                f"{table} is a Delta Lake table, whose files may hold rows that were deleted.\n"
                "Export it as Parquet or, if rows were only ever added, use "
                f"{shell_flag('--input', f'{table}**/part-*.parquet')}."
            )
        if (
            manifests
            and (shard := _SHARD.fullmatch(path))
            and f"{shard[1]}manifest.json" in manifests
        ):
            raise BuildError(
                f"{shard[1] or './'} is a dataset that was already built.\nRead it with "
                "tfrecord_io.load, or give the files that it was built from. For its records as "
                f"they are stored, use {shell_flag('--input', f'{shard[1]}shards-*/*.tfrecord*')}."
            )


def _passed_over(matches: MatchedFiles) -> Iterator[str]:
    if matches.unfinished:
        yield (
            f"files such as {matches.unfinished[0]} are left out, since that is where a job keeps "
            "its unfinished work. Check that the job has ended."
        )


def _refuse_repeats(
    source: Input,
    statuses: Sequence[FileStatus],
    targets: list[FileStatus],
    seen: dict[tuple[str, str], Input],
) -> None:
    """Raises if a file would be read twice, unless it is paired with another target file."""
    for status, target in zip_longest(statuses, targets):
        key = status.path.removeprefix("./"), target.path if target else ""
        if key in seen:
            raise BuildError(
                f"{status.path} would be read twice: both {seen[key].pattern} and "
                f"{source.pattern} match it.\nNarrow one of them."
            )
        seen[key] = source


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
