"""The second pass: a piece's rows in their settled types, and what had to be left out."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from readers import faults
from readers.chunks import split_into_chunks
from readers.conversion import Converter, arrow_type
from readers.formats import Fault, format_named
from readers.layout import InputSchema, ScannedChunk, unify_schemas
from readers.listing import list_inputs
from readers.options import Dialect, ReadOptions
from readers.parsing import parse_chunk
from readers.parts import Fetcher
from readers.rows import FILE, LINE, PATH, SPLIT, Rows, sort_key
from readers.scratch import Scratch
from readers.surveys import field_values, scan
from readers.text import split_lines

Entries = list[tuple[int, Fault]]  # each with its file's place in the chunk

_CODED = pa.dictionary(pa.int32(), pa.large_string())


def read(piece: ScannedChunk, layout: InputSchema, options: ReadOptions, scratch: Scratch) -> Rows:
    """With --per-file, a rejected file has one row among the rejects and none in the table."""
    tables, found = [], list[tuple[int, Fault]]()
    for batch in _batches(piece, layout, options, scratch):
        tables.append(_typed(batch, piece, layout, options, found))
    found.sort(key=faults.order)
    if options.per_file:
        found = [next(some) for _, some in groupby(found, lambda entry: entry[0])]
    if options.skip_errors:
        found = list(_with_text(found, piece, options))
    found += piece.left_out
    found += faults.from_table(scratch.load(piece.faults)) if piece.faults else []
    located = (
        (piece.chunk.run.file(place), faults.moved(fault, piece.above))
        for place, fault in sorted(found, key=faults.order)
    )
    table = pa.concat_tables(tables) if tables else _schema(layout).empty_table()
    return Rows(table, faults.rejects_table(located, options.per_file))


def read_all(options: ReadOptions, scratch: Scratch) -> tuple[InputSchema, Rows]:
    """Both passes in this thread, for an input that fits in memory."""
    chunks = (
        chunk for run in list_inputs(options) for chunk in split_into_chunks(run, options, scratch)
    )
    layout, pieces = unify_schemas(
        [scan(one, options, scratch) for one in chunks], options, scratch
    )
    parts = [read(piece, layout, options, scratch) for piece in pieces]
    table = pa.concat_tables(part.table for part in parts)
    return layout, Rows(table, pa.concat_tables(part.rejects for part in parts))


def _schema(layout: InputSchema) -> pa.Schema:
    fields = [(name, arrow_type(recipe)) for name, recipe in layout.recipes.items()]
    fields += [(sort_key(name), pa.int64()) for name, one in layout.recipes.items() if one.order]
    return pa.schema(
        [*fields, (FILE, pa.int64()), (LINE, pa.int64()), (PATH, _CODED), (SPLIT, _CODED)]
    )


def _batches(
    piece: ScannedChunk, layout: InputSchema, options: ReadOptions, scratch: Scratch
) -> Iterator[pa.Table]:
    """Tables as a survey parks them."""
    if piece.batches is not None:
        yield from map(scratch.load, piece.batches)
        return
    as_text = frozenset(name for name, one in layout.recipes.items() if not one.can_use("float64"))
    left_out = {place for place, _ in piece.left_out}
    for batch in parse_chunk(piece.chunk, as_text, options).batches:
        if batch.parts[0] not in left_out:
            columns = dict(zip(batch.table.column_names, batch.table.columns, strict=True))
            yield pa.table({FILE: batch.parts, LINE: batch.lines, **columns})


def _typed(
    batch: pa.Table, piece: ScannedChunk, layout: InputSchema, options: ReadOptions, found: Entries
) -> pa.Table:
    """The good rows. Adds a fault to `found` for each of the others."""
    run = piece.chunk.run
    places, lines = batch[FILE].to_numpy(), batch[LINE].to_numpy()
    present = set(batch.column_names)
    columns, keys, bad = [], [], np.zeros(len(batch), bool)
    for name, recipe in layout.recipes.items():
        if from_path := layout.columns[name].from_path:
            converted = Converter(name, field_values(run, name), recipe, Dialect())
        else:
            given = batch[name] if name in present else pa.nulls(len(batch))
            converted = Converter(name, given, recipe, options.dialect)
        columns.append(converted.values.take(places) if from_path else converted.values)
        if converted.key is not None:
            keys.append(converted.key.take(places) if from_path else converted.key)
        for flaw in converted.flaws:
            rows = np.flatnonzero((flaw.rows[places] if from_path else flaw.rows) & ~bad)
            bad[rows] = True
            if options.per_file:  # a file's first is enough
                rows = rows[np.unique(places[rows], return_index=True)[1]]
            for row, place in zip(rows.tolist(), places[rows].tolist(), strict=True):
                problem = flaw.problem(place if from_path else row)
                found.append((place, Fault(int(lines[row]), flaw.reason, problem, column=name)))
    codes = pa.array(places.astype(np.int32))
    paths = pa.array(run.paths, pa.large_string())
    split = pa.array([run.split or ""], pa.large_string())
    splits = pa.repeat(pa.scalar(0 if run.split else None, pa.int32()), len(batch))
    origin = (
        places + run.index,
        lines + piece.above,
        pa.DictionaryArray.from_arrays(codes, paths, safe=False),
        pa.DictionaryArray.from_arrays(splits, split, safe=False),
    )
    table = pa.Table.from_arrays([*columns, *keys, *origin], schema=_schema(layout))
    if not bad.any():
        return table
    return table.filter(~np.isin(places, places[bad]) if options.per_file else ~bad)


def _with_text(
    found: Entries, piece: ScannedChunk, options: ReadOptions
) -> Iterator[tuple[int, Fault]]:
    """Adds the line on which each row starts, as it was written."""
    if not format_named(piece.chunk.run.format).text:
        yield from found
        return
    fetcher = Fetcher(piece.chunk, frozenset(), options)
    for place, entries in groupby(found, lambda entry: entry[0]):
        lines = split_lines(fetcher.fetch(place).part.text)
        for _, fault in entries:
            assert fault.line
            yield place, replace(fault, text=lines[fault.line - 1].as_py())
