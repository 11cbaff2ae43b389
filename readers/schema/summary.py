"""What the first pass learns about a chunk: small enough to gather for the whole input."""

from collections.abc import Mapping
from dataclasses import dataclass

from readers.errors import BuildError
from readers.faults import Fault, InputFile
from readers.files.chunks import Chunk
from readers.schema.stats import ColumnStats
from tfrecord_io.schema import Shape


@dataclass(frozen=True)
class BatchSummary:
    """Rows with the same columns, spilled to scratch. Their FILE column holds `positions`."""

    path: str
    positions: tuple[int, ...]  # in the FileGroup, of the files that it has rows of
    stats: dict[str, ColumnStats]  # for every column, in order
    field_stats: dict[str, ColumnStats]  # for the fields of its files' paths
    #: Columns that were spilled as this type of number, and so lost their spelling or some digits.
    spilled_as: dict[str, str]
    shapes: Mapping[str, Shape]  # this and the rest are as in `ParsedRows`
    channels: Mapping[str, tuple[str, ...]]
    positional: bool
    unnamed: frozenset[str]


@dataclass(frozen=True)
class ChunkSummary:
    """What one chunk holds. Lines are counted from the chunk's start."""

    chunk: Chunk
    batches: tuple[BatchSummary, ...]
    faults_path: str | None  # in scratch
    first_fault: Fault | None
    first_fatal: Fault | None
    warnings: tuple[Fault, ...]
    empty_files: tuple[int, ...]  # the positions of those with neither a row nor a fault
    start: int  # the byte of its file at which it started reading
    size: int  # bytes that it read, not counting a last record that goes on in the next chunk
    lines: int
    lines_before: int = 0  # in its file; set by `align_boundaries`

    def locate(self, fault: Fault) -> tuple[InputFile, Fault]:
        """The fault's file, and the fault with its line counted from that file's start."""
        return self.chunk.group.file(fault.position), fault.shifted(self.lines_before)

    def error(self, fault: Fault, per_file: bool) -> BuildError:
        return BuildError(InputFile.message(*self.locate(fault), per_file))
