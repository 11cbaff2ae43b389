"""Applies --map between the two passes, replacing each chunk's columns with the function's.

The input is scanned with `before_map` of the options, and `unify_input` types it. `scan_results`
scans what the function returns as if a Parquet file held it, and `unify_mapped` types that. The
second pass then reads the chunk as it would any other.
"""

import io
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter, itemgetter

import numpy as np
import pyarrow as pa

from readers import arrays
from readers.errors import BuildError
from readers.faults import Fault, first_of_each_file, in_order
from readers.files.listing import unit_of
from readers.formats import FilePart, ParsedRows
from readers.formats.nested import flatten
from readers.names import Names, differences
from readers.options import ColumnOptions, Columns, ColumnUse, ReadOptions
from readers.reading import with_text
from readers.rows import FILE, LINE, PATH, Column
from readers.scanning import save_summary, scan_batch
from readers.schema.inference import ColumnCast
from readers.schema.input_stats import (
    BatchSummary,
    InputStats,
    PlacedText,
    ScannedChunk,
    chunk_stats,
    merge_input_stats,
)
from readers.schema.settled import SettledColumns
from readers.schema.stats import normalized
from readers.scratch import Scratch
from readers.unifying import InputSchema, unify_schemas
from tfrecord_io.schema import Shape

#: Each column's name and type. A column with nothing but gaps may not show its type.
Signature = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class MappedStats:
    """The statistics of what the function returned for some chunks."""

    stats: InputStats = field(default_factory=InputStats)
    signatures: dict[Signature, PlacedText] = field(default_factory=dict)  # and the first rows'


def before_map(options: ReadOptions) -> ReadOptions:
    """Returns the options for reading the function's input: all columns, and lenient names."""
    flags = options.columns
    uses = dict(flags.uses)
    uses[ColumnUse()] = (*uses.get(ColumnUse(), ()), *flags.select, *flags.drop)
    columns = replace(flags, select=(), drop=(), uses=uses, lenient=True, categories=(), texts=())
    return replace(options, columns=columns)


def unify_input(
    stats: InputStats, options: ReadOptions, settled: SettledColumns | None = None
) -> InputSchema:
    """Infers the types of the function's input. Labels and times are checked only after it."""
    options = before_map(options)
    uses = defaultdict[ColumnUse, Columns](tuple)
    for use, names in options.columns.uses.items():
        uses[replace(use, ordered=False)] += names
    uses[ColumnUse()] += settled.names if settled else ()
    unordered = replace(options, columns=replace(options.columns, uses=uses))
    schema = unify_schemas(stats, unordered, settled)
    casts = {name: replace(cast, required=None) for name, cast in schema.casts.items()}
    for name in Names(list(casts)).resolve(options.columns.ordered, lenient=True):
        if casts[name].dtype == "float32":  # rounding could make two times equal
            casts[name] = replace(casts[name], unrounded=True)
    return replace(schema, casts=casts)


def order_cast(
    name: str, stats: InputStats, options: ReadOptions, settled: SettledColumns | None
) -> ColumnCast | None:
    """Returns the cast that orders an input column, or None if only --map can parse it."""
    options = before_map(options)
    with suppress(BuildError):
        cast = unify_schemas(stats, options, settled).casts[name]
        return cast if cast.order else None
    return None


def arguments(rows: pa.Table, schema: InputSchema) -> pa.Table:
    """Returns typed rows in the form that the function receives."""
    return pa.table({name: _nested(rows[name], c.shape) for name, c in schema.columns.items()})


def results(
    returned: Sequence[pa.Table], rows: pa.Table, schema: InputSchema, *carried: str
) -> list[pa.Table]:
    """Returns what the function gave for consecutive parts of the rows, for `scan_results`.

    Each table ends with its rows' FILE and LINE, and any `carried` columns. Raises BuildError if
    a field of the path was changed.
    """
    found, start = [], 0
    for table in _joined(returned):
        own, start = rows.slice(start, len(table)), start + len(table)
        for name in _path_fields(table, schema):
            if not normalized(table[name]).equals(normalized(own[name])):
                raise BuildError(
                    f'--map changed "{name}" for {place_of(own)}, but that column comes from the '
                    "file's path.\nReturn the new values under another name."
                )
        more = own.select([FILE, LINE, *carried])
        found.append(pa.table(table.columns + more.columns, table.column_names + more.column_names))
    return found


def scan_results(
    scanned: ScannedChunk,
    tables: Iterable[pa.Table],
    faults: list[Fault],
    schema: InputSchema,
    options: ReadOptions,
    scratch: Scratch,
) -> tuple[ScannedChunk, MappedStats]:
    """Scans the `results` for a chunk's good rows. `faults` are those of its other rows."""
    options = replace(options, columns=_after_map(options.columns, schema, kept=()))
    batches, signatures, group = [], dict[Signature, PlacedText](), scanned.chunk.group
    for table in _joined(tables):
        returned = table.select(range(table.num_columns - 2))
        files, lines = map(arrays.numbers, table.columns[-2:])
        if (np.where(np.diff(files), np.diff(files), np.diff(lines)) < 0).any():
            order = np.lexsort((lines, files))
            returned, files, lines = returned.take(order), files[order], lines[order]
        paths = [group.paths[files[at] - group.index] for at in (0, -1)]
        place = place_of(pa.table({PATH: paths, LINE: lines[[0, -1]]}))
        origins = files - group.index, lines - scanned.lines_before
        rows, more = _flat_rows(returned, *origins, options, f"--map's result for {place}")
        signatures.setdefault(_signature(rows), PlacedText(scanned.index, place))
        faults = in_order(faults, with_text(in_order(more), scanned.chunk, options))
        if len(rows.lines):
            batches.append(_spill(rows, _path_fields(returned, schema), scanned, options, scratch))
    path = save_summary(batches, faults, (), (), scratch)
    mapped = replace(scanned, summary_path=path, has_rows=bool(batches), has_empty_files=False)
    return mapped, MappedStats(chunk_stats(mapped, options, scratch), signatures)


def merge_mapped_stats(parts: Iterable[MappedStats]) -> MappedStats:
    """Merges statistics. The order and grouping of the parts don't affect the result."""
    firsts: dict[Signature, PlacedText] = {}

    def stats_of(part: MappedStats) -> InputStats:
        for signature, place in part.signatures.items():
            firsts[signature] = min(place, firsts.get(signature, place))
        return part.stats

    return MappedStats(merge_input_stats(map(stats_of, parts)), firsts)


def unify_mapped(
    mapped: MappedStats,
    given: InputSchema,
    options: ReadOptions,
    settled: SettledColumns | None = None,
) -> InputSchema:
    """Infers the types of the function's columns. Raises if the batches' schemas differ.

    A column that comes back with its name and type is still the input's: its --type, its channels
    and the way its cells were written hold for it.
    """
    types = _agreed_types(mapped.signatures)
    own = {name: _type_text(cast.element_type, cast.shape) for name, cast in given.casts.items()}
    kept = {name for name in own if name in types and types[name] in (own[name], None)}
    options = replace(options, columns=_after_map(options.columns, given, kept))
    schema = unify_schemas(mapped.stats, options, settled)
    columns = {}
    for name, column in schema.columns.items():
        source = given.columns[name] if name in kept else Column(column.dtype)
        columns[name] = replace(
            source,
            dtype=column.dtype,
            shape=column.shape,
            largest=column.largest,
            form=column.form,
            from_path=column.from_path,
            names_splits=column.names_splits,
            selected=column.selected,
            unrounded=column.unrounded,
        )
    warnings = tuple(dict.fromkeys((*given.warnings, *schema.warnings)))
    return replace(schema, columns=columns, warnings=warnings, before_map=given)


def _after_map(flags: ColumnOptions, given: InputSchema, kept: Container[str]) -> ColumnOptions:
    """Returns the flags without each --type or --shape that applied only to the input."""
    names = Names(list(given.columns))

    def remaining(by_name: dict[str, str] | dict[str, Shape]) -> dict:
        held = {n: each for n, each in names.spread(by_name, lenient=True).items() if n in kept}
        return held | {entry: each for entry, each in by_name.items() if not given.has(entry)}

    return replace(flags, types=remaining(flags.types), shapes=remaining(flags.shapes))


def place_of(rows: pa.Table) -> str:
    """Returns the rows' location: `a.csv lines 2 to 90`, or `a.csv line 2 to b.csv line 7`."""
    (first, last), (start, end) = ([rows[n][at].as_py() for at in (0, -1)] for n in (PATH, LINE))
    unit = unit_of(first)
    if first != last:
        return f"{first} {unit} {start} to {last} {unit_of(last)} {end}"
    return f"{first} {unit}" + (f"s {start} to {end}" if end != start else f" {start}")


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins neighbouring tables that have the same schema."""
    return (pa.concat_tables(alike) for _, alike in groupby(tables, attrgetter("schema")))


def _path_fields(returned: pa.Table, schema: InputSchema) -> list[str]:
    return [n for n in returned.column_names if n in schema.columns and schema.columns[n].from_path]


def _nested(column: pa.ChunkedArray, shape: Shape) -> pa.Array | pa.ChunkedArray:
    """Nests flat lists, so that their type shows their shape."""
    if shape in ((), (None,)):
        return column
    values, offsets = arrays.flat(column), arrays.bounds(column)
    for size in filter(None, reversed(shape)):
        values, offsets = pa.FixedSizeListArray.from_arrays(values, size), offsets // size
    return values if shape[0] else arrays.lists(offsets, values)


def _flat_rows(
    returned: pa.Table, positions: np.ndarray, lines: np.ndarray, options: ReadOptions, name: str
) -> tuple[ParsedRows, list[Fault]]:
    """Flattens the function's result. Returns its good rows and faults, with their locations."""
    rows = flatten(returned, FilePart(name, io.BytesIO), options, np.arange(len(returned)))
    faults = [
        replace(fault, line=int(lines[fault.line]), position=int(positions[fault.line]))
        for fault in rows.faults
    ]
    rows = replace(rows, lines=lines[rows.lines], positions=positions[rows.lines], faults=())
    if options.per_file and faults:
        faults = first_of_each_file(faults)
        good = ~np.isin(rows.positions, [fault.position for fault in faults])
        table, lines, positions = rows.table.filter(good), rows.lines[good], rows.positions[good]
        rows = replace(rows, table=table, lines=lines, positions=positions)
    return rows, faults


def _spill(
    rows: ParsedRows,
    fields: list[str],
    scanned: ScannedChunk,
    options: ReadOptions,
    scratch: Scratch,
) -> BatchSummary:
    """Spills the function's columns unrounded, since there is no file to parse again."""
    rows = replace(rows, table=rows.table.drop_columns(fields))
    needed, summary = scan_batch(rows, scanned.chunk.group, options)
    columns = needed | {name: rows.table[name] for name in summary.stats if name in needed}
    return replace(
        summary,
        path=scratch.spill_packed(pa.table(columns)),
        spilled_as={},
        field_stats={name: summary.field_stats[name] for name in fields},
    )


def _signature(rows: ParsedRows) -> Signature:
    def of(name: str, column: pa.ChunkedArray) -> str | None:
        kind = arrays.flat(normalized(column.slice(0, 0))).type
        return None if pa.types.is_null(kind) else _type_text(kind, rows.shapes.get(name, ()))

    return tuple(
        (name, of(name, column)) for name, column in arrays.named_columns(rows.table).items()
    )


def _type_text(element: pa.DataType, shape: Shape) -> str:
    name = {pa.float32(): "float32", pa.float64(): "float64"}.get(element, str(element))
    return name.removeprefix("large_") + "".join(f"[{size or ''}]" for size in shape)


def _agreed_types(signatures: dict[Signature, PlacedText]) -> dict[str, str | None]:
    """Returns each column's type. Raises at the first batch that differs from an earlier one."""
    found: dict[str, tuple[str | None, str]] = {}  # with the rows that first showed it
    ordered = sorted(signatures.items(), key=itemgetter(1))
    for number, (signature, (_, place, *_)) in enumerate(ordered):
        if not number:
            found, first = {name: (kind, place) for name, kind in signature}, place
        if (names := [name for name, _ in signature]) != list(found):
            how = ", and ".join(f"it {each}" for each in differences(list(found), names))
            raise _changed(how or "the columns are in a different order", first, place)
        for name, kind in signature:
            known, earlier = found[name]
            # pandas makes floats of integers only in the batches that have a gap.
            if not known or kind == known.replace("int64", "float64"):
                found[name] = kind, place
            elif kind and known not in (kind, kind.replace("int64", "float64")):
                raise _changed(f'"{name}" was {known}, but is now {kind}', earlier, place)
    return {name: kind for name, (kind, _) in found.items()}


def _changed(how: str, earlier: str, place: str) -> BuildError:
    return BuildError(
        f"--map returned a different schema for {place} than for {earlier}: {how}.\nGive every "
        "batch the same columns and types, whatever its values are."
    )
