"""Between the two passes: merges the chunks' summaries into the schema of the whole input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from readers.boundaries import align_boundaries
from readers.errors import BuildError
from readers.faults import Fault, InputFile, empty_file, in_order
from readers.files.chunks import Chunk
from readers.formats import format_named
from readers.names import Names
from readers.options import ColumnOptions, Columns, ColumnUse, ReadOptions
from readers.rows import FILE, LINE, PATH, SPLIT, Column
from readers.schema import agreement
from readers.schema.agreement import InputBatch
from readers.schema.inference import ColumnCast, infer_cast
from readers.schema.stats import ColumnStats, merge_stats
from readers.schema.summary import ChunkSummary
from readers.scratch import Scratch
from tfrecord_io.schema import Shape

_IMPLIED = ("label", "target")  # what a format or a folder's name supplies needs no flag


@dataclass(frozen=True)
class InputSchema:
    """The columns that `read` gives for every chunk. Nothing in it depends on the chunk size."""

    columns: dict[str, Column]
    casts: dict[str, ColumnCast]
    samples: bool  # each row is already a whole sample
    files: int
    size: int  # in bytes, unpacked
    warnings: tuple[str, ...]

    def resolve(self, names: Columns) -> tuple[str, ...]:
        """The columns that these names and ranges mean. Raises if one means none."""
        return self._names.resolve(names)

    def has(self, name: str) -> bool:
        return bool(self._names.resolve((name,), lenient=True))

    @cached_property
    def _names(self) -> Names:
        return Names(list(self.columns))


@dataclass(frozen=True)
class ScannedChunk:
    """One chunk, ready to be read. In the order of `index`, they make up the whole input."""

    index: int
    chunk: Chunk
    lines_before: int  # lines of its file before it
    batch_paths: tuple[str, ...] | None  # in scratch; None where the chunk must be parsed again
    faults_path: str | None  # in scratch
    rejected_files: tuple[Fault, ...]


def unify_schemas(
    summaries: Iterable[ChunkSummary], options: ReadOptions, scratch: Scratch
) -> tuple[InputSchema, list[ScannedChunk]]:
    """The type of every column, and the chunks in input order.

    Raises if the input is ambiguous or its files disagree. Bad rows are left for `read` to reject.
    """
    aligned = align_boundaries(summaries, options, scratch)
    batches = agreement.input_batches(aligned)
    if not batches:
        first = next(one for one in aligned if one.empty_files or one.first_fault)
        faults = in_order(map(empty_file, first.empty_files), filter(None, [first.first_fault]))
        raise first.error(faults[0], options.per_file)
    samples = all(format_named(batch.file.format).samples(options) for batch in batches)
    shapes = _compare_files(batches, samples, options)
    kept = [batch for batch in batches if not batch.fault]
    names, fields = _names(kept)
    to_read, selected = _choose(names, fields, samples, options.columns)
    known, lenient = Names(names), options.columns.lenient
    types = known.spread(options.columns.types, lenient)
    declared_shapes = known.spread(options.columns.shapes, lenient)
    required = known.spread(options.columns.required, lenient)
    ordered = set(known.resolve(options.columns.ordered, lenient))
    categorical = fields.union(known.resolve(options.columns.categorical, lenient))
    categorical |= {"label"} if samples else set()
    columns, casts, warnings = {}, {}, _first_warnings(aligned)
    for name in to_read:
        stats = _merged_stats(kept, name, name in fields)
        use = ColumnUse(name in categorical, name in ordered, required.get(name))
        shape = declared_shapes.get(name) or shapes.get(name)
        cast, warning = infer_cast(name, stats, use, types.get(name), shape, options)
        channels = (one.summary.channels[name] for one in kept if name in one.summary.channels)
        casts[name] = cast
        columns[name] = Column(
            cast.dtype,
            cast.shape,
            _largest(stats, cast),
            from_path=name in fields,
            selected=name in selected,
            channels=next(channels, ()) if name in shapes else (),
        )
        warnings += [warning] if warning else []
    last = aligned[-1].chunk.group
    files, size = last.index + len(last.paths), sum(summary.size for summary in aligned)
    schema = InputSchema(columns, casts, samples, files, size, tuple(warnings))
    return schema, list(_scanned_chunks(aligned, batches, casts))


def _compare_files(
    batches: list[InputBatch], samples: bool, options: ReadOptions
) -> dict[str, Shape | None]:
    """Marks files unlike the majority. Returns its shape for each column that has no --shape."""
    to_read, _ = _choose(*_names(batches), samples, options.columns)
    agreement.mark_odd_columns(batches, set(to_read))
    declared = Names(to_read).spread(options.columns.shapes, lenient=True)
    lists = {name for one in batches for name, stats in one.summary.stats.items() if stats.is_list}
    shapes = {
        name: agreement.agreed_shape(batches, name) if name in lists else None
        for name in to_read
        if name not in declared
    }
    for batch in batches:
        if batch.fault and not options.per_file:
            raise BuildError(batch.file.describe(batch.fault))
    return shapes


def _names(batches: list[InputBatch]) -> tuple[list[str], set[str]]:
    """Every column and then every path field, and which are the fields."""
    names, fields = agreement.column_names(batches), dict[str, None]()
    taken = set(names)
    if reserved := sorted(taken & {FILE, LINE, PATH, SPLIT}):
        raise BuildError(f'The column name "{reserved[0]}" is reserved. Rename that column.')
    for batch in batches:
        for name in batch.summary.field_stats:
            if name not in taken:
                fields[name] = None
            elif not batch.scan.chunk.group.folder_label:
                raise BuildError(
                    f'"{name}" is both a column of {batch.file.path} and a field of its '
                    "pattern.\nGive the field another name."
                )
    return [*names, *fields], set(fields)


def _choose(
    names: list[str], fields: set[str], samples: bool, flags: ColumnOptions
) -> tuple[list[str], set[str]]:
    """The columns to read, in order, and those of them that are to be stored."""
    known = Names(names)
    dropped = set(known.resolve(flags.drop))
    selected = set(known.resolve(flags.select, flags.lenient) if flags.select else names)
    selected -= dropped
    implied = {name for name in _IMPLIED if samples or name in fields} - dropped
    to_read = selected.union(known.resolve(flags.needed, flags.lenient), implied)
    return [name for name in names if name in to_read], selected


def _merged_stats(batches: list[InputBatch], name: str, is_field: bool) -> ColumnStats:
    parts = ((one.summary.field_stats if is_field else one.summary.stats, one) for one in batches)
    return merge_stats([s[name].shifted(one.scan.lines_before) for s, one in parts if name in s])


def _largest(stats: ColumnStats, cast: ColumnCast) -> float:
    if cast.dtype == "string":
        return 0
    return int(stats.largest) if cast.dtype == "int64" else float(stats.largest)


def _first_warnings(summaries: list[ChunkSummary]) -> list[str]:
    """The first warning of each kind."""
    firsts: dict[str, str] = {}
    for summary in summaries:
        for warning in summary.warnings:
            firsts.setdefault(warning.reason, InputFile.describe(*summary.locate(warning)))
    return [firsts[reason] for reason in sorted(firsts)]


def _scanned_chunks(
    summaries: list[ChunkSummary], batches: list[InputBatch], casts: dict[str, ColumnCast]
) -> Iterator[ScannedChunk]:
    waiting = iter(batches)
    for index, summary in enumerate(summaries):
        own = [next(waiting) for _ in summary.batches]
        kept = [one.summary for one in own if not one.fault]
        odd = ((one.fault, at) for one in own if one.fault for at in one.summary.positions)
        rejected = [replace(fault, position=at) for fault, at in odd]
        rejected += map(empty_file, summary.empty_files)
        types = (item for one in kept for item in one.spilled_as.items())
        will_do = all(casts[name].can_use(kind) for name, kind in types if name in casts)
        paths = tuple(one.path for one in kept) if will_do else None
        yield ScannedChunk(
            index, summary.chunk, summary.lines_before, paths, summary.faults_path, tuple(rejected)
        )
