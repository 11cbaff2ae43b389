"""The input's files, numbered and grouped into runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from readers.errors import BuildError
from readers.formats import format_of
from readers.options import Input, ReadOptions
from readers.patterns import Fields, Matches, expand
from readers.storage import FileStatus, Storage
from readers.unpacking import compression_of

_RUN_FILES = 2048  # tiny files cost by their number, so their bytes alone would make too few runs
_EXPANSION = 8  # about how much a compressed table grows when unpacked


@dataclass(frozen=True)
class InputFile:
    """One file, and what its place in the input says about it."""

    status: FileStatus
    index: int
    format: str
    first: FileStatus  # of the same input
    split: str | None = None
    fields: Fields = ()
    folder_label: bool = False  # its one field is the name of its folder, which no flag asked for
    aligned: FileStatus | None = None

    @property
    def path(self) -> str:
        return self.status.path

    @property
    def weight(self) -> int:
        """Roughly the bytes that reading it takes."""
        return _weight(self.status) + (_weight(self.aligned) if self.aligned else 0)


@dataclass(frozen=True)
class Run:
    """One large file, or small ones that follow each other in one input and format."""

    files: tuple[InputFile, ...]


def list_inputs(options: ReadOptions, storage: Storage) -> Iterator[Run]:
    """Every file once: inputs in the order given, and the files of each in order of their paths."""
    files: list[InputFile] = []
    weight = 0
    for file in _files(options, storage):
        weight += file.weight
        if files and (
            weight > options.chunk_size
            or len(files) == _RUN_FILES
            or file.first is not files[0].first
            or file.format != files[0].format
        ):
            yield Run(tuple(files))
            files, weight = [], file.weight
        files.append(file)
    yield Run(tuple(files))


def _files(options: ReadOptions, storage: Storage) -> Iterator[InputFile]:
    numbers = count()
    seen: dict[tuple[str, FileStatus | None], Input] = {}
    for source in options.inputs:
        matches = expand(source.pattern, storage)
        labelled = _labelled_by_folder(matches, options)
        first = matches.files[0][0]
        targets = _targets(source, matches, storage)
        for (status, fields), target in zip(labelled or matches.files, targets, strict=True):
            if earlier := seen.get((status.path, target)):
                raise BuildError(
                    f"{status.path} would be read twice: both {earlier.pattern} and "
                    f"{source.pattern} match it.\nNarrow one of them."
                )
            seen[status.path, target] = source
            name = "lines" if target else options.format or format_of(status.path)
            yield InputFile(
                status, next(numbers), name, first, source.split, fields, bool(labelled), target
            )


def _labelled_by_folder(matches: Matches, options: ReadOptions) -> list[tuple[FileStatus, Fields]]:
    """With --per-file and a plain folder, its subfolders are the labels, unless a flag says not."""
    named = [name for name, role in options.wanted.required.items() if role == "label"]
    if not options.per_file or matches.folder is None or named not in ([], ["label"]):
        return []
    start = len(matches.folder)
    folders = [status.path[start:].rpartition("/")[0] for status, _ in matches.files]
    if nested := next((folder for folder in folders if "/" in folder), None):
        if named:
            return []
        raise BuildError(
            f"{matches.folder}{nested} is a folder within a folder, so either may be the label.\n"
            f"Say which, as in --input '{matches.folder}{{label}}/**', or use "
            f"'{matches.folder}**' for no label."
        )
    if not any(folders):
        return []
    pairs = zip(matches.files, folders, strict=True)
    return [(status, (("label", folder),)) for (status, _), folder in pairs]


def _targets(source: Input, matches: Matches, storage: Storage) -> list[FileStatus | None]:
    if source.aligned is None:
        return [None] * len(matches.files)
    targets = expand(source.aligned, storage).files
    if len(targets) != len(matches.files):
        raise BuildError(
            f"{source.pattern} and {source.aligned} match different numbers of files: "
            f"{len(matches.files)} and {len(targets)}.\nEach source file needs one target file."
        )
    for (status, fields), (target, its_fields) in zip(matches.files, targets, strict=True):
        if any(dict(its_fields).get(name, text) != text for name, text in fields):
            raise BuildError(
                f"{status.path} would be paired with {target.path}, but their fields differ.\n"
                "Files are paired in order of their paths; check that none is missing."
            )
    return [status for status, _ in targets]


def _weight(status: FileStatus) -> int:
    return status.size * (_EXPANSION if compression_of(status.path) else 1)
