"""The second pass: casts a chunk's rows to the InputSchema's types, and rejects bad rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from readers import arrays
from readers.faults import Fault, empty_file, first_of_each_file, in_order
from readers.files.chunks import Chunk, split_into_chunks
from readers.files.fetching import PartFetcher, parse_chunk
from readers.files.listing import list_inputs
from readers.formats import format_named
from readers.options import Dialect, ReadOptions
from readers.rows import FILE, LINE, PATH, REJECTS, SPLIT, Rows, sort_key
from readers.scanning import align_boundaries, scan
from readers.schema.casts import Converter
from readers.schema.input_stats import BatchSummary, ScannedChunk, chunk_stats, merge_input_stats
from readers.schema.settled import SettledColumns
from readers.scratch import Scratch
from readers.unifying import InputSchema, unify_schemas
from readers.values.text import split_lines

_CODED = pa.dictionary(pa.int32(), pa.large_string())
_ORIGIN = [(FILE, pa.int64()), (LINE, pa.int64()), (PATH, _CODED), (SPLIT, _CODED)]


def read(
    scanned: ScannedChunk, schema: InputSchema, options: ReadOptions, scratch: Scratch
) -> Rows:
    """Returns the chunk's good rows and its rejects. With --per-file, a bad file is one reject."""
    table, faults = typed_rows(scanned, schema, options, scratch)
    rejects, names = [], REJECTS.names
    for fault in (fault.shifted(scanned.lines_before) for fault in faults):
        file = scanned.chunk.group.file(fault.position)
        message = file.message(fault, options.per_file)
        row = file.index, file.path, fault.line, fault.reason, message, fault.text
        rejects.append(dict(zip(names, row, strict=True)))
    return Rows(table, pa.Table.from_pylist(rejects, REJECTS))


def typed_rows(
    scanned: ScannedChunk, schema: InputSchema, options: ReadOptions, scratch: Scratch
) -> tuple[pa.Table, list[Fault]]:
    """Returns the chunk's good rows, and the sorted faults of the others."""
    faults: list[Fault] = []
    summary = scanned.summary(scratch)
    kept, rejected_files = [], list(map(empty_file, summary.empty_files))
    for one in summary.batches:
        if odd := schema.odd_files.get(one.schema):
            rejected_files += [replace(odd, position=at) for at in one.positions]
        else:
            kept.append(one)
    batches = _batches(kept, scanned.chunk, schema, options, scratch)
    tables = [_typed(batch, scanned, schema, options, faults) for batch in batches]
    faults = first_of_each_file(faults) if options.per_file else in_order(faults)
    faults = list(with_text(faults, scanned.chunk, options))
    spilled = scratch.load(summary.faults_path).to_pylist() if summary.faults_path else []
    faults = in_order(faults, rejected_files, (Fault(**row) for row in spilled))
    table = pa.concat_tables(tables) if tables else _arrow_schema(schema).empty_table()
    return table, faults


def read_all(
    options: ReadOptions, scratch: Scratch, settled: SettledColumns | None = None
) -> tuple[InputSchema, Rows]:
    """Runs both passes in this thread, for an input that fits in memory."""
    groups = list_inputs(options)
    chunks = (chunk for group in groups for chunk in split_into_chunks(group, options, scratch))
    scanned = align_boundaries((scan(one, options, scratch) for one in chunks), options, scratch)
    stats = merge_input_stats(chunk_stats(one, options, scratch) for one in scanned)
    schema = unify_schemas(stats, options, settled)
    parts = [read(one, schema, options, scratch) for one in scanned]
    table = pa.concat_tables(part.table for part in parts)
    return schema, Rows(table, pa.concat_tables(part.rejects for part in parts))


def _arrow_schema(schema: InputSchema) -> pa.Schema:
    casts = schema.casts.items()
    fields = [(n, pa.large_list(c.element_type) if c.shape else c.element_type) for n, c in casts]
    fields += [(sort_key(name), pa.int64()) for name, cast in casts if cast.order]
    return pa.schema(fields + _ORIGIN)


def _batches(
    kept: list[BatchSummary],
    chunk: Chunk,
    schema: InputSchema,
    options: ReadOptions,
    scratch: Scratch,
) -> Iterator[pa.Table]:
    """Yields the tables that `scan` spilled, or parses again if they lost spelling or digits."""
    types = (item for one in kept for item in one.spilled_as.items())
    if all(schema.casts[name].can_use(kind) for name, kind in types if name in schema.casts):
        yield from (scratch.load(one.path) for one in kept)
        return
    as_text = frozenset(name for name, one in schema.casts.items() if not one.can_use("float64"))
    positions = {at for one in kept for at in one.positions}
    for batch in parse_chunk(chunk, as_text, options)[0].batches:
        if batch.positions[0] in positions:
            yield pa.table(
                {FILE: batch.positions, LINE: batch.lines, **arrays.named_columns(batch.table)}
            )


def _typed(
    batch: pa.Table,
    scanned: ScannedChunk,
    schema: InputSchema,
    options: ReadOptions,
    faults: list[Fault],
) -> pa.Table:
    """Returns the batch's good rows in their types. Adds the faults of the others to `faults`."""
    group = scanned.chunk.group
    positions, lines = batch[FILE].to_numpy(), batch[LINE].to_numpy()
    present = set(batch.column_names)
    columns, keys, bad = [], [], np.zeros(len(batch), bool)

    def reject(name: str, mask: np.ndarray, reason: str, problem: Callable[[int], str]) -> None:
        if not mask.any():
            return
        from_path = schema.columns[name].from_path  # then the mask is of files, not rows
        rows = np.flatnonzero((mask[positions] if from_path else mask) & ~bad)
        bad[rows] = True
        if options.per_file:  # a file's first is enough
            rows = rows[np.unique(positions[rows], return_index=True)[1]]
        for row, position in zip(rows.tolist(), positions[rows].tolist(), strict=True):
            text = problem(position if from_path else row)
            faults.append(Fault(int(lines[row]), reason, text, column=name, position=position))

    for name, cast in schema.casts.items():
        given, dialect = batch[name] if name in present else None, options.dialect
        if from_path := schema.columns[name].from_path:
            given, dialect = group.field_values(name), Dialect()
        given = pa.nulls(len(batch)) if given is None else given
        converted = Converter(name, given, cast, dialect, partial(reject, name))
        columns.append(converted.values.take(positions) if from_path else converted.values)
        if converted.key is not None:
            keys.append(converted.key.take(positions) if from_path else converted.key)
    codes = pa.array(positions.astype(np.int32))
    paths = pa.array(group.paths, pa.large_string())
    split = pa.array([group.split or ""], pa.large_string())
    splits = pa.repeat(pa.scalar(0 if group.split else None, pa.int32()), len(batch))
    coded = partial(pa.DictionaryArray.from_arrays, safe=False)
    numbers = positions + group.index, lines + scanned.lines_before
    origin = (*numbers, coded(codes, paths), coded(splits, split))
    table = pa.Table.from_arrays([*columns, *keys, *origin], schema=_arrow_schema(schema))
    if not bad.any():
        return table
    return table.filter(~np.isin(positions, positions[bad]) if options.per_file else ~bad)


def with_text(faults: list[Fault], chunk: Chunk, options: ReadOptions) -> Iterator[Fault]:
    """Adds each fault's original line of text, for the rejects file."""
    if not (faults and options.skip_errors and format_named(chunk.group.format).text):
        yield from faults
        return
    fetcher = PartFetcher(chunk, frozenset(), options)
    for position, of_file in groupby(faults, lambda fault: fault.position):
        lines = split_lines(fetcher.fetch(position).text, format_named(chunk.group.format).breaks)
        for fault in of_file:
            assert fault.line
            yield replace(fault, text=lines[fault.line - 1].as_py())
