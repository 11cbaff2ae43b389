"""What the first pass learns about a chunk: a summary that waits in scratch, and a handle on it."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace

from readers.faults import Fault, InputFile
from readers.files.chunks import Chunk
from readers.schema.stats import ColumnStats
from readers.scratch import Scratch
from tfrecord_io import storage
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

    batches: tuple[BatchSummary, ...]
    faults_path: str | None  # in scratch
    first_fault: Fault | None
    first_fatal: Fault | None
    warnings: tuple[Fault, ...]
    empty_files: tuple[int, ...]  # the positions of those with neither a row nor a fault

    def save(self, scratch: Scratch) -> str:
        with storage.create(path := scratch.new_path()) as file:
            file.write(pickle.dumps(self))
        return path


@dataclass(frozen=True)
class ScannedChunk:
    """A chunk after the first pass. It is small however many columns there are."""

    chunk: Chunk
    summary_path: str  # in scratch
    start: int  # the byte of its file at which it started reading
    size: int  # bytes that it read, not counting a last record that goes on in the next chunk
    lines: int
    has_rows: bool
    has_empty_files: bool
    is_fatal: bool  # it has a fault that --on-error skip can't get past
    # `align_boundaries` sets the rest.
    index: int = 0  # among all chunks, in input order
    lines_before: int = 0  # in its file
    rows_before: bool = False  # an earlier chunk has rows of its file

    def summary(self, scratch: Scratch) -> ChunkSummary:
        summary = pickle.loads(storage.read_bytes(self.summary_path))
        return summary if self.has_empty_files else replace(summary, empty_files=())

    def locate(self, fault: Fault) -> tuple[InputFile, Fault]:
        """The fault's file, and the fault with its line counted from that file's start."""
        return self.chunk.group.file(fault.position), fault.shifted(self.lines_before)

    def message(self, fault: Fault, per_file: bool) -> str:
        return InputFile.message(*self.locate(fault), per_file)
