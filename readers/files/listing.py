"""The input's files, numbered and put in groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import pyarrow as pa

from readers.errors import BuildError
from readers.faults import InputFile
from readers.files.compression import compression_of
from readers.files.patterns import MatchedFiles, Skips, expand
from readers.formats import format_named, format_of
from readers.options import Input, ReadOptions
from tfrecord_io.storage import FileStatus

_GROUP_FILES = (
    2048  # tiny files cost by their number, so their bytes alone would make too few groups
)
_EXPANSION = 8  # about how much a compressed table grows when unpacked


@dataclass(frozen=True)
class FileGroup:
    """One large file, or small ones that follow each other in one input and format.

    It is a few flat tuples, because a runner pickles it at every step.
    """

    index: int  # of its first file among all inputs
    format: str
    weight: int  # roughly the bytes that reading it takes
    paths: tuple[str, ...]
    sizes: tuple[int, ...]
    modified: tuple[float, ...]
    targets: tuple[FileStatus, ...]  # the aligned file of each, if any
    fields: dict[str, tuple[str, ...]]  # each file's text for the pattern's fields
    folder_label: bool  # the one field is the name of a folder, which no flag asked for
    first: FileStatus  # of the whole input
    split: str | None

    def file(self, position: int) -> InputFile:
        unit = format_named(self.format).unit
        return InputFile(self.paths[position], self.index + position, self.format, unit)

    def field_values(self, name: str) -> pa.Array:
        """Each file's text for a field of the pattern, or null."""
        texts = self.fields.get(name, [None] * len(self.paths))
        return pa.array([text or None for text in texts], pa.large_string())

    def status(self, position: int) -> FileStatus:
        return FileStatus(self.paths[position], self.sizes[position], self.modified[position])


def list_inputs(options: ReadOptions, skips: Skips = lambda path: False) -> Iterator[FileGroup]:
    """Every file once: inputs in the order given, and the files of each in order of their paths."""
    index, seen = 0, dict[tuple[str, str], Input]()
    for source in options.inputs:
        matches = expand(source.pattern, skips)
        labelled = _labelled_by_folder(matches, options)
        statuses, fields = matches.files, labelled or matches.fields
        targets = _targets(source, matches, skips)
        _refuse_repeats(source, statuses, targets, seen)
        given = "lines" if targets else options.format
        formats = [given or format_of(status.path) for status in statuses]
        weights = list(map(_weight, statuses, formats))
        for position, target in enumerate(targets):
            weights[position] += _weight(target, "lines")
        for some in _group_slices(formats, weights, options.chunk_size):
            paths, sizes, modified = zip(*statuses[some], strict=True)
            yield FileGroup(
                index=index + some.start,
                format=formats[some.start],
                weight=sum(weights[some]),
                paths=paths,
                sizes=sizes,
                modified=modified,
                targets=tuple(targets[some]),
                fields={name: tuple(texts[some]) for name, texts in fields.items()},
                folder_label=bool(labelled),
                first=statuses[0],
                split=source.split,
            )
        index += len(statuses)


def _group_slices(formats: list[str], weights: list[int], most: int) -> Iterator[slice]:
    start = total = 0
    for position, weight in enumerate(weights):
        is_full = total + weight > most or position - start == _GROUP_FILES
        if position > start and (is_full or formats[position] != formats[start]):
            yield slice(start, position)
            start, total = position, 0
        total += weight
    yield slice(start, len(weights))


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


def _labelled_by_folder(matches: MatchedFiles, options: ReadOptions) -> dict[str, list[str]]:
    """With --per-file and a plain folder, its subfolders are the labels, unless a flag says not."""
    named = [name for name, role in options.columns.required.items() if role == "label"]
    if not options.per_file or matches.folder is None or named not in ([], ["label"]):
        return {}
    start = len(matches.folder)
    folders = [status.path[start:].rpartition("/")[0] for status in matches.files]
    if nested := next((folder for folder in folders if "/" in folder), None):
        if named:
            return {}
        raise BuildError(
            f"{matches.folder}{nested} is a folder within a folder, so either may be the label.\n"
            f"Say which, as in --input '{matches.folder}{{label}}/**', or use "
            f"'{matches.folder}**' for no label."
        )
    return {"label": folders} if any(folders) else {}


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


def _weight(status: FileStatus, format_name: str) -> int:
    is_compressed = format_named(format_name).compressed or compression_of(status.path)
    return status.size * (_EXPANSION if is_compressed else 1)
