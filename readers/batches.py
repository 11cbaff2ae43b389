"""Parses a chunk into batches: tables that each hold the rows of consecutive, like files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pyarrow as pa

from readers.chunks import Chunk
from readers.errors import BuildError
from readers.faults import unreadable
from readers.formats import Fault, Format, Parsed, Part, format_named
from readers.options import ReadOptions
from readers.parts import Fetched, fetch
from readers.storage import Storage
from readers.unpacking import InputChanged
from tfrecord_io.schema import Shape

Numbered = Sequence[tuple[int, Part]]  # parts, each with its place in the chunk


@dataclass(frozen=True)
class Batch:
    """Rows with the same columns, and where each came from."""

    table: pa.Table
    parts: np.ndarray  # [rows] the place of each row's span in the chunk
    lines: np.ndarray  # [rows] from 1 within that span
    cells: frozenset[str] = frozenset()
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    channels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    positional: bool = False  # the file does not name its columns, so their number must match
    spare: frozenset[str] = frozenset()  # columns that are none at all if they stay empty


@dataclass
class Outcome:
    """All that parsing a chunk gave. Faults and notes are paired with their span's place."""

    batches: list[Batch] = field(default_factory=list)
    faults: list[tuple[int, Fault]] = field(default_factory=list)
    notes: list[tuple[int, Fault]] = field(default_factory=list)  # to be shown as warnings
    size: int = 0
    # The rest matters only for a stretch of a large file.
    start: int = 0
    lines: int = 0
    unread: int = 0  # bytes at its end that belong to a record which goes on in the next one


def parse_chunk(
    chunk: Chunk, as_text: frozenset[str], options: ReadOptions, storage: Storage
) -> Outcome:
    outcome, fetched = Outcome(), {}
    for place, span in enumerate(chunk.spans):
        try:
            fetched[place] = fetch(span, as_text, options, storage)
        except InputChanged:
            raise
        except BuildError as error:
            outcome.faults.append((place, unreadable(error)))
    parts = list(_readable(fetched, outcome))
    name = chunk.spans[0].file.format
    if name == "csv":
        # Imported here because it builds on this module.
        from readers.delimited.parse import parse_together

        parse_together(parts, options, outcome)
    else:
        _parse_each(parts, format_named(name), options, outcome)
    return outcome


def _readable(fetched: dict[int, Fetched], outcome: Outcome) -> Iterator[tuple[int, Part]]:
    for place, one in fetched.items():
        outcome.start = one.start
        outcome.size += one.stop - one.start
        if one.fault:
            outcome.faults.append((place, one.fault))
        if one.part.text or not one.fault:
            yield place, one.part


def _parse_each(parts: Numbered, form: Format, options: ReadOptions, outcome: Outcome) -> None:
    results = []
    for place, part in parts:
        try:
            parsed = form.parse(part, options)
        except BuildError as error:
            outcome.faults.append((place, unreadable(error)))
            continue
        outcome.faults += [(place, fault) for fault in parsed.faults]
        outcome.lines = parsed.table.num_rows if parsed.count is None else parsed.count
        if parsed.table.num_rows:
            results.append((place, parsed))
    for _, alike in groupby(results, lambda result: _kind(result[1])):
        outcome.batches.append(_joined(list(alike)))


def _kind(parsed: Parsed) -> tuple[object, ...]:
    return parsed.table.schema, parsed.shapes, parsed.channels, parsed.cells


def _joined(results: list[tuple[int, Parsed]]) -> Batch:
    places, parsed = zip(*results, strict=True)
    lines = [np.arange(1, len(one.table) + 1) if one.lines is None else one.lines for one in parsed]
    return Batch(
        pa.concat_tables(one.table for one in parsed),
        np.repeat(places, [len(some) for some in lines]),
        np.concatenate(lines).astype(np.int64),
        parsed[0].cells,
        parsed[0].shapes,
        parsed[0].channels,
    )
