"""The first pass: parse a chunk, park its rows, and say in a few numbers what they hold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from readers import faults, times
from readers.batches import Batch
from readers.cells import parse_lists
from readers.chunks import Chunk
from readers.evidence import Evidence, examine, normalized
from readers.formats import Fault, format_named
from readers.listing import FileGroup, InputFile
from readers.names import Names
from readers.numbers import plain_integers, without_gaps
from readers.options import ColumnOptions, Dialect, ReadOptions
from readers.parsing import parse_chunk
from readers.rows import FILE, LINE
from readers.scratch import Scratch
from tfrecord_io.codec.arrays import narrowed
from tfrecord_io.schema import Shape

_FORMS = {pa.int64(): "int64", pa.float32(): "float32", pa.float64(): "float64"}


@dataclass(frozen=True)
class Parked:
    """A batch that waits in scratch. Its FILE column holds places in the chunk."""

    path: str
    places: tuple[int, ...]  # of the files that it has rows of
    evidence: dict[str, Evidence]  # for every column, in order
    #: Columns that wait as this type of number, and so have lost their spelling or some digits.
    forms: dict[str, str]
    shapes: Mapping[str, Shape]
    channels: Mapping[str, tuple[str, ...]]
    positional: bool
    spare: frozenset[str]
    fields: dict[str, Evidence]  # of its files' paths


@dataclass(frozen=True)
class ChunkSummary:
    """What one chunk holds. Lines are counted from the chunk's start."""

    chunk: Chunk
    batches: tuple[Parked, ...]
    faults: str | None  # where they are parked
    first_fault: tuple[int, Fault] | None
    first_fatal: tuple[int, Fault] | None
    notes: tuple[tuple[int, Fault], ...]
    silent: tuple[int, ...]  # files with neither a row nor a fault
    start: int  # as in `Outcome`
    size: int
    unread: int
    lines: int


def scan(chunk: Chunk, options: ReadOptions, scratch: Scratch) -> ChunkSummary:
    """Bad data raises nothing here, because the chunk may have started inside a quoted cell."""
    outcome = parse_chunk(chunk, _surely_text(options.columns), options)
    batches = tuple(_park(batch, chunk, options, scratch) for batch in outcome.batches)
    found = outcome.faults
    heard = {place for place, _ in found}.union(*(batch.places for batch in batches))
    notes = {note.reason: (place, note) for place, note in reversed(outcome.notes)}
    return ChunkSummary(
        chunk=chunk,
        batches=batches,
        faults=scratch.spill(faults.to_table(found)) if found else None,
        first_fault=next(iter(found), None),
        first_fatal=next((entry for entry in found if entry[1].fatal), None),
        notes=tuple(notes.values()),
        silent=tuple(place for place in range(len(chunk.run.paths)) if place not in heard),
        start=outcome.start,
        size=outcome.size,
        unread=outcome.unread,
        lines=outcome.lines,
    )


def field_values(run: FileGroup, name: str) -> pa.Array:
    """Each file's text for a field of its pattern, or null."""
    texts = run.fields.get(name, [None] * len(run.paths))
    return pa.array([text or None for text in texts], pa.large_string())


def _surely_text(wanted: ColumnOptions) -> frozenset[str]:
    """A hint, by exact name. Any other column that needs its text is parsed again."""
    return frozenset(name for name, kind in wanted.types.items() if not kind.startswith("float"))


def _park(batch: Batch, chunk: Chunk, options: ReadOptions, scratch: Scratch) -> Parked:
    def locate(row: int) -> tuple[InputFile, int]:
        return chunk.run.file(int(batch.parts[row])), int(batch.lines[row])

    wanted, names = options.columns, Names(batch.table.column_names)
    form = format_named(chunk.run.format)
    declared = names.spread(wanted.types, lenient=True)
    ordered = names.resolve(wanted.ordered, lenient=True)
    exact = {*ordered, *names.resolve(wanted.categorical, lenient=True)}
    exact |= {name for name, kind in declared.items() if kind != "float32"}
    unused = set(names.resolve(wanted.drop, lenient=True))
    unused -= set(names.resolve((*wanted.needed, *wanted.required, *exact), lenient=True))
    columns, evidence, forms = {FILE: batch.parts, LINE: batch.lines}, {}, {}
    for name, column in zip(batch.table.column_names, batch.table.columns, strict=True):
        if name in unused and name not in batch.spare:
            evidence[name], forms[name] = Evidence(), "nothing"
            continue
        values = normalized(column)
        is_text = pa.types.is_large_string(values.type)
        if is_text and declared.get(name, "").startswith(("list:", "raw:")):
            columns[name], evidence[name] = values, Evidence(texts=len(values))
            if (lists := _number_lists(values, declared[name], options.dialect)) is not None:
                columns[name], forms[name] = lists, declared[name]
            continue
        is_cells = name in batch.cells or column.type == pa.uint64()
        parked, found = examine(values, is_cells, options.dialect, locate)
        if is_text and name in declared and not declared[name].startswith("float"):
            parked = parked if _FORMS.get(parked.type) == declared[name] else values
        if name in ordered and pa.types.is_large_string(parked.type):
            found = replace(found, times=times.evidence(parked))
        if parked.type == pa.float64() and not found.wide and name not in exact:
            parked = parked.cast(pa.float32(), safe=False)  # half the scratch
        if form.sparse and parked.null_count > column.null_count:
            parked = column  # "" or NaN may yet turn out to be the one value of a list
        if parked.type not in (values.type, column.type) or (
            found.numbers and not is_text and form.text
        ):
            forms[name] = _FORMS.get(parked.type, "list")
        columns[name], evidence[name] = parked, found
    places = tuple(np.flatnonzero(np.bincount(batch.parts)).tolist())
    return Parked(
        path=scratch.spill(pa.table(columns)),
        places=places,
        evidence=evidence,
        forms=forms,
        shapes=batch.shapes,
        channels=batch.channels,
        positional=batch.positional,
        spare=batch.spare,
        fields=_examine_fields(chunk.run, places, wanted),
    )


def _number_lists(cells: pa.Array, declared: str, dialect: Dialect) -> pa.Array | None:
    """Lists that are smaller than their text. A bad cell keeps all as text, for its message."""
    container, _, dtype = declared.partition(":")
    if container != "list" or dtype == "string":
        return None
    lists, bad = parse_lists(without_gaps(cells, dialect), dtype)
    return None if len(bad) else narrowed(lists)


def _examine_fields(
    run: FileGroup, places: tuple[int, ...], wanted: ColumnOptions
) -> dict[str, Evidence]:
    """A field is an integer or text, never a decimal: files 1.1 and 1.10 are two."""
    names = list(run.fields)
    ordered, evidence = Names(names).resolve(wanted.ordered, lenient=True), {}
    for name in names:
        cells = field_values(run, name).take(np.array(places))
        _, found = examine(cells, True, Dialect(), lambda row: (run.file(places[row]), None))
        if plain_integers(cells) is None:
            codes = found.numbers
            found = replace(
                found, integers=0, decimals=0, codes=codes, texts=found.texts + found.words
            )
        evidence[name] = replace(found, times=times.evidence(cells)) if name in ordered else found
    return evidence
