"""What the first pass learns: a summary of each chunk, and statistics of the whole input.

The statistics merge in any order, as a Beam combiner needs. They have an entry for each column of
each schema among the files, however many chunks there are.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple, TypeVar

from readers.faults import Fault, InputFile, empty_file, in_order
from readers.files.chunks import Chunk
from readers.formats import format_named
from readers.options import ReadOptions
from readers.schema.stats import ColumnStats, merge_stats
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.schema import Shape

K = TypeVar("K")
V = TypeVar("V")

Place = tuple[int, ...]  # the numbers of a chunk, a batch in it, and a column in that
_AT_ONCE = 32  # parts in memory during a merge


@dataclass(frozen=True)
class BatchSchema:
    """The traits that files are compared by. Batches with equal traits share one verdict."""

    names: tuple[str, ...] | None  # None in a sparse format, where any column may be absent
    shapes: frozenset[tuple[str, Shape]]  # of the columns of lists
    channels: frozenset[tuple[str, tuple[str, ...]]]
    positional: bool
    unnamed: frozenset[str]
    named_fields: frozenset[str]  # those that the pattern names, so no column may


@dataclass(frozen=True)
class BatchSummary:
    """Rows with the same columns, spilled to scratch. Their FILE column holds `positions`."""

    path: str
    rows: int
    positions: tuple[int, ...]  # in the FileGroup, of the files that it has rows of
    stats: dict[str, ColumnStats]  # for every column, in order
    field_stats: dict[str, ColumnStats]  # for the fields of its files' paths
    #: Columns that were spilled as this type of number, and so lost their spelling or some digits.
    spilled_as: dict[str, str]
    schema: BatchSchema
    key_orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # as in `ParsedRows`


@dataclass(frozen=True)
class ChunkSummary:
    """What one chunk holds. Lines are counted from the chunk's start."""

    batches: tuple[BatchSummary, ...]
    faults_path: str | None  # in scratch
    first_fault: Fault | None
    warnings: tuple[Fault, ...]
    empty_files: tuple[int, ...]  # the positions of those with neither a row nor a fault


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
    fatal: Fault | None  # its first fault that --on-error skip can't get past
    # `align_boundaries` sets the rest.
    index: int = 0  # among all chunks, in input order
    lines_before: int = 0  # in its file
    rows_before: bool = False  # an earlier chunk has rows of its file

    def summary(self, scratch: Scratch) -> ChunkSummary:
        summary = pickle.loads(storage.read_bytes(self.summary_path))
        return summary if self.has_empty_files else replace(summary, empty_files=())

    def describe(self, fault: Fault) -> str:
        """Returns the message for one of the chunk's faults, with its line counted in the file."""
        file = self.chunk.group.file(fault.position)
        return file.describe(fault.shifted(self.lines_before))


class PlacedColumn(NamedTuple):
    place: Place  # where it first appears
    stats: ColumnStats
    key_order: tuple[str, ...] = ()  # at that place; see `ParsedRows.key_orders`


class PlacedText(NamedTuple):
    """A message with its position in the input, by which it sorts."""

    chunk: int
    message: str
    skipped: int = 0  # the rows that it stands for

    @property
    def text(self) -> str:
        return f"{self.message} In all: {self.skipped:,}." if self.skipped else self.message


@dataclass(frozen=True)
class BatchStats:
    """The statistics of all batches that have one BatchSchema."""

    place: Place  # of the first
    file: InputFile  # the first
    files: int  # their votes, where files disagree
    columns: dict[str, PlacedColumn]
    fields: dict[str, PlacedColumn]  # of their paths


@dataclass(frozen=True)
class InputStats:
    """The statistics of some chunks, for `unify_schemas`. The default is for no chunks."""

    batches: dict[BatchSchema, BatchStats] = field(default_factory=dict)
    warnings: dict[str, PlacedText] = field(default_factory=dict)  # the first of each reason
    first_fault: PlacedText | None = None  # of the chunks that have no rows
    samples: bool = True  # each row is already a whole sample
    files: int = 0
    size: int = 0
    rows: int = 0


def chunk_stats(scanned: ScannedChunk, options: ReadOptions, scratch: Scratch) -> InputStats:
    """Returns the statistics of a chunk that `align_boundaries` has numbered."""
    summary, group = scanned.summary(scratch), scanned.chunk.group
    batches = grouped(
        item
        for number, batch in enumerate(summary.batches)
        for item in _batch_stats(batch, number, scanned, options.per_file)
    )
    faults = in_order(map(empty_file, summary.empty_files), filter(None, [summary.first_fault]))
    warnings = {text: PlacedText(scanned.index, text) for text in group.warnings}
    for one in summary.warnings:
        warnings[one.reason] = PlacedText(scanned.index, scanned.describe(one), one.rows)
    first_fault = None
    if faults and not batches:  # it is shown only if no row is good, so skipping is no remedy
        first_fault = PlacedText(scanned.index, scanned.describe(faults[0]))
    return InputStats(
        batches={schema: _merge_batches(some) for schema, some in batches.items()},
        warnings=warnings,
        first_fault=first_fault,
        samples=not batches or format_named(group.format).samples(options),
        files=group.index + len(group.paths),
        size=scanned.size,
        rows=sum(batch.rows for batch in summary.batches),
    )


def merge_input_stats(parts: Iterable[InputStats]) -> InputStats:
    """Merges statistics. The order and grouping of the parts don't affect the result."""
    total, waiting = InputStats(), iter(parts)
    while some := list(islice(waiting, _AT_ONCE)):
        some.append(total)
        batches = grouped(item for part in some for item in part.batches.items())
        warnings = grouped(item for part in some for item in part.warnings.items())
        total = InputStats(
            batches={schema: _merge_batches(alike) for schema, alike in batches.items()},
            warnings={
                reason: min(alike)._replace(skipped=sum(one.skipped for one in alike))
                for reason, alike in warnings.items()
            },
            first_fault=min((part.first_fault for part in some if part.first_fault), default=None),
            samples=all(part.samples for part in some),
            files=max(part.files for part in some),
            size=sum(part.size for part in some),
            rows=sum(part.rows for part in some),
        )
    return total


def merge_columns(parts: Iterable[Mapping[str, PlacedColumn]]) -> dict[str, PlacedColumn]:
    def merged(some: list[PlacedColumn]) -> PlacedColumn:
        first = min(some, key=attrgetter("place"))
        return first._replace(stats=merge_stats([column.stats for column in some]))

    columns = grouped(item for part in parts for item in part.items())
    return {name: merged(some) if some[1:] else some[0] for name, some in columns.items()}


def _batch_stats(
    batch: BatchSummary, number: int, scanned: ScannedChunk, per_file: bool
) -> Iterator[tuple[BatchSchema, BatchStats]]:
    def placed(columns: dict[str, ColumnStats]) -> dict[str, PlacedColumn]:
        return {
            name: PlacedColumn((*place, at), stats.shifted(lines), batch.key_orders.get(name, ()))
            for at, (name, stats) in enumerate(columns.items())
        }

    place, lines = (scanned.index, number), scanned.lines_before
    schema, file = batch.schema, scanned.chunk.group.file(batch.positions[0])
    files = 0 if scanned.rows_before or (number and scanned.chunk.ranges) else len(batch.positions)
    columns = placed(batch.stats)
    if schema.names is None and not per_file:
        # Every chunk may have another set of lists. No file is left out for its shapes, so each
        # list can stand alone. It has no votes, as the chunks of its file might each give one.
        for name, shape in schema.shapes:
            column = columns.pop(name)
            alone = replace(schema, shapes=frozenset({(name, shape)}))
            yield alone, BatchStats(column.place, file, 0, {name: column}, {})
        schema = replace(schema, shapes=frozenset())
    yield schema, BatchStats(place, file, files, columns, placed(batch.field_stats))


def _merge_batches(parts: list[BatchStats]) -> BatchStats:
    return replace(
        min(parts, key=attrgetter("place")),
        files=sum(part.files for part in parts),
        columns=merge_columns(part.columns for part in parts),
        fields=merge_columns(part.fields for part in parts),
    )


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
