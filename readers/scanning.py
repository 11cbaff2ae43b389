"""The first pass: parses a chunk, spills its rows to scratch, and summarizes their types."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.faults import Fault, InputFile
from readers.files.chunks import Chunk
from readers.files.fetching import parse_chunk
from readers.files.listing import FileGroup
from readers.files.splits import splits_among
from readers.formats import ParsedRows, format_named
from readers.names import Names
from readers.options import COLUMN_OF_SPLITS, ColumnOptions, Dialect, ReadOptions
from readers.rows import FILE, LINE
from readers.schema.input_stats import BatchSchema, BatchSummary, ChunkSummary, ScannedChunk
from readers.schema.stats import ColumnStats, collect_stats, normalized, spellings_of
from readers.scratch import Scratch
from readers.values.lists import parse_lists
from readers.values.numbers import nullify_missing, plain_integers
from readers.values.times import number_time_stats, time_stats
from tfrecord_io import storage

_NUMBER_TYPES = {pa.int64(): "int64", pa.float32(): "float32", pa.float64(): "float64"}


def scan(chunk: Chunk, options: ReadOptions, scratch: Scratch) -> ScannedChunk:
    """Parses, spills and summarizes a chunk.

    Bad data raises nothing here, because the chunk may have started inside a quoted cell.
    """
    parsed, parts = parse_chunk(chunk, _surely_text(options.columns, chunk), options)
    ranges = [side.byte_range for part in parts for side in (part, part.aligned) if side]
    del parts  # their bytes are no longer needed
    scanned = (scan_batch(batch, chunk.group, options) for batch in parsed.batches)
    batches = [replace(one, path=scratch.spill_packed(pa.table(found))) for found, one in scanned]
    faults = parsed.faults
    filled = {fault.position for fault in faults}.union(*(batch.positions for batch in batches))
    empty_files = [at for at in range(len(chunk.group.paths)) if at not in filled]
    return ScannedChunk(
        chunk=chunk,
        summary_path=save_summary(batches, faults, parsed.warnings, empty_files, scratch),
        start=ranges[0][0],
        size=sum(stop - start for start, stop in ranges) - parsed.unread,
        lines=parsed.lines,
        has_rows=bool(batches),
        has_empty_files=bool(empty_files),
        fatal=next((replace(fault, text=None) for fault in faults if fault.fatal), None),
    )


def save_summary(
    batches: Sequence[BatchSummary],
    faults: list[Fault],
    warnings: Sequence[Fault],
    empty_files: Sequence[int],
    scratch: Scratch,
) -> str:
    """Writes a chunk's ChunkSummary to scratch, and returns its path."""
    # A chunk may have a fault on every line, and its summary must stay small.
    faults_path = scratch.spill(pa.Table.from_pylist(list(map(vars, faults)))) if faults else None
    summary = ChunkSummary(
        batches=tuple(batches),
        faults_path=faults_path,
        first_fault=next(iter(faults), None),
        warnings=tuple({one.reason: one for one in reversed(warnings)}.values()),
        empty_files=tuple(empty_files),
    )
    with storage.create(path := scratch.new_path()) as file:
        file.write(pickle.dumps(summary))
    return path


def _surely_text(flags: ColumnOptions, chunk: Chunk) -> frozenset[str]:
    """Returns the columns that the flags need as written. `read` may parse others again."""
    typed = (name for name, kind in flags.types.items() if not kind.startswith("float"))
    ordered = flags.ordered if chunk.group.format == "csv" else ()  # 2018.10 may not be 2018.1
    return frozenset((*typed, *flags.categorical, *flags.texts, *ordered))


def scan_batch(
    batch: ParsedRows, group: FileGroup, options: ReadOptions
) -> tuple[dict[str, pa.Array], BatchSummary]:
    """Returns the columns to spill, each in the smallest likely type, and their summary.

    The caller sets the summary's path.
    """

    def locate(row: int) -> tuple[InputFile, int]:
        return group.file(int(batch.positions[row])), int(batch.lines[row])

    flags, names = options.columns, Names(batch.table.column_names)
    form = format_named(group.format)
    declared = names.spread(flags.types, lenient=True)
    ordered = set(names.resolve(flags.ordered, lenient=True))
    categorical = set(names.resolve(flags.categorical, lenient=True))
    categorical |= {"label"} if form.samples(options) else set()
    timed = ordered.union(names.resolve(flags.compared, lenient=True))
    texts = set(names.resolve(flags.texts, lenient=True))
    exact = ordered | categorical | texts
    exact |= {name for name, kind in declared.items() if kind != "float32"}
    unused = set(names.resolve(flags.drop, lenient=True))
    unused -= set(names.resolve((*flags.needed, *exact, COLUMN_OF_SPLITS), lenient=True))
    columns, all_stats, spilled_as = {FILE: batch.positions, LINE: batch.lines}, {}, {}
    for name, column in zip(batch.table.column_names, batch.table.columns, strict=True):
        if name in unused and name not in batch.unnamed:
            all_stats[name], spilled_as[name] = ColumnStats(), "nothing"
            continue
        values = normalized(column)
        is_text = pa.types.is_large_string(values.type)
        if is_text and declared.get(name, "").startswith(("list:", "raw:")):
            columns[name], all_stats[name] = values, ColumnStats(texts=len(values))
            if (lists := _number_lists(values, declared[name], options.dialect)) is not None:
                columns[name], spilled_as[name] = lists, declared[name]
            continue
        is_cells = name in batch.cells or column.type == pa.uint64()
        spilled, stats = collect_stats(values, is_cells, options.dialect, locate)
        stats = replace(stats, from_text=True) if name in batch.cells and stats.numbers else stats
        if is_text and name in declared and not declared[name].startswith("float"):
            spilled = spilled if _NUMBER_TYPES.get(spilled.type) == declared[name] else values
        if name in categorical and name not in declared and stats.numbers:
            stats = replace(stats, spellings=spellings_of(values, options.dialect))
        if name in categorical and (stats.missing_words or stats.spellings.unusual) and is_text:
            spilled = values
        if is_text and name == names.find(COLUMN_OF_SPLITS):
            stats = replace(stats, splits=splits_among(values, group.split, options))
        if name in texts and is_text:
            spilled = values
        if name in timed and not (stats.is_list or stats.binary):
            cells = nullify_missing(values, options.dialect) if is_text else values
            zone = batch.zones.get(name)
            times = time_stats(cells, zone) if stats.texts else number_time_stats(cells)
            stats = replace(stats, times=times)
        may_round = not (stats.needs_float64 or name in exact or flags.unrounded)
        if spilled.type == pa.float64() and may_round and not options.dialect.missing_numbers:
            spilled = spilled.cast(pa.float32(), safe=False)  # half the scratch
        if form.sparse and spilled.null_count > column.null_count:
            spilled = column  # "" or NaN may yet turn out to be the one value of a list
        # In a binary format, the numbers among the strings are rewritten if they become text.
        lost_spelling = stats.numbers and (not is_text if form.text else name in batch.cells)
        if lost_spelling or spilled.type not in (values.type, column.type):
            spilled_as[name] = _NUMBER_TYPES.get(spilled.type, "list")
        columns[name], all_stats[name] = spilled, stats
    positions = tuple(np.flatnonzero(np.bincount(batch.positions)).tolist())
    lists = (name for name, stats in all_stats.items() if stats.is_list)
    schema = BatchSchema(
        names=None if form.sparse else tuple(all_stats),
        shapes=frozenset((name, batch.shapes.get(name, (None,))) for name in lists),
        channels=frozenset(batch.channels.items()),
        positional=batch.positional,
        unnamed=batch.unnamed,
        named_fields=group.named_fields,
    )
    field_stats = _field_stats(group, positions, flags)
    rows = len(batch.lines)
    summary = BatchSummary("", rows, positions, all_stats, field_stats, spilled_as, schema)
    return columns, replace(summary, key_orders=batch.key_orders)


def _number_lists(cells: pa.Array, declared: str, dialect: Dialect) -> pa.Array | None:
    """Parses cells as lists of numbers. Returns None if one is bad: its message needs the text."""
    container, _, dtype = declared.partition(":")
    if container != "list" or dtype == "string":
        return None
    lists, bad = parse_lists(nullify_missing(cells, dialect), dtype, True, dialect.point)
    return None if len(bad) else lists


def _field_stats(
    group: FileGroup, positions: tuple[int, ...], flags: ColumnOptions
) -> dict[str, ColumnStats]:
    """Returns the path fields' stats. They are never decimals, since 1.1 and 1.10 differ."""
    names = list(group.fields)
    timed, all_stats = Names(names).resolve((*flags.ordered, *flags.compared), lenient=True), {}
    for name in names:
        cells = group.field_values(name).take(np.array(positions))
        _, stats = collect_stats(cells, True, Dialect(), lambda n: (group.file(positions[n]), None))
        if plain_integers(cells) is None:
            texts = stats.texts + stats.missing_words
            stats = replace(stats, integers=0, decimals=0, codes=stats.numbers, texts=texts)
        all_stats[name] = replace(stats, times=time_stats(cells)) if name in timed else stats
    return all_stats


def align_boundaries(
    chunks: Iterable[ScannedChunk], options: ReadOptions, scratch: Scratch
) -> list[ScannedChunk]:
    """Numbers the chunks in input order, and scans again any that started inside a record.

    Raises at the first fault that --on-error skip can't skip.
    """
    ordered = sorted(chunks, key=lambda one: (one.chunk.group.index, one.chunk.number))
    aligned: list[ScannedChunk] = []
    for _, of_group in groupby(ordered, lambda one: one.chunk.group.index):
        some = list(_align_group(of_group, options, scratch))
        # A large file is empty only if all its chunks are, and then its first chunk says so.
        is_empty = all(one.has_empty_files for one in some)
        for one in some:
            aligned.append(replace(one, index=len(aligned), has_empty_files=is_empty))
            is_empty = False
    return aligned


def _align_group(
    chunks: Iterable[ScannedChunk], options: ReadOptions, scratch: Scratch
) -> Iterator[ScannedChunk]:
    end, lines, has_rows = 0, 0, False
    for scanned in chunks:
        chunk = scanned.chunk
        is_text = format_named(chunk.group.format).text
        if is_text and len(chunk.ranges) == 1 and _is_misplaced(scanned, end):
            ranges = (replace(chunk.ranges[0], start=end),)
            scanned = scan(replace(chunk, ranges=ranges, exact_start=True), options, scratch)
        # Each chunk of a binary file gives the size of the whole file.
        size = scanned.size if is_text or chunk.number == 0 else 0
        scanned = replace(scanned, size=size, lines_before=lines, rows_before=has_rows)
        if scanned.fatal and not options.per_file:
            raise BuildError(scanned.describe(scanned.fatal))
        yield scanned
        end, lines, has_rows = end + size, lines + scanned.lines, has_rows or scanned.has_rows


def _is_misplaced(scanned: ScannedChunk, end: int) -> bool:
    """Whether the chunk started at the wrong byte, given the `end` of the chunk before it."""
    if scanned.has_empty_files and not scanned.size:  # it found no record that starts in it
        return end < scanned.chunk.ranges[0].stop
    return scanned.start != end
