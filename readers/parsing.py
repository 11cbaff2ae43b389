"""Parses a chunk into batches, by its format."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from readers.batches import Batch, Numbered, Outcome
from readers.chunks import Chunk
from readers.delimited.parse import parse_together
from readers.errors import BuildError
from readers.faults import order, too_many_columns, unreadable
from readers.formats import Fault, Format, Parsed, Part, format_named
from readers.options import MAX_COLUMNS, ReadOptions
from readers.parts import Fetched, Fetcher
from readers.unpacking import InputChanged, check_unchanged
from tfrecord_io import storage


def parse_chunk(chunk: Chunk, as_text: frozenset[str], options: ReadOptions) -> Outcome:
    outcome, paths = Outcome(), chunk.run.paths
    fetch = partial(_fetch, Fetcher(chunk, as_text, options))
    parts = list(_readable(storage.read_each(fetch, range(len(paths)), paths[0]), outcome))
    _parse(parts, chunk, options, outcome)
    if chunk.span:  # a format may have read it only now
        check_unchanged(chunk.run.status(0))
    outcome.faults.sort(key=order)
    if not (options.per_file and outcome.faults):
        return outcome
    # A spoiled file has one fault and no rows, and leaves no trace in its neighbours' types.
    firsts = {place: next(some) for place, some in groupby(outcome.faults, lambda entry: entry[0])}
    if any(np.isin(batch.parts, list(firsts)).any() for batch in outcome.batches):
        outcome = Outcome(size=outcome.size)
        _parse([entry for entry in parts if entry[0] not in firsts], chunk, options, outcome)
    notes = [entry for entry in outcome.notes if entry[0] not in firsts]
    return replace(outcome, faults=list(firsts.values()), notes=notes)


def _parse(parts: Numbered, chunk: Chunk, options: ReadOptions, outcome: Outcome) -> None:
    if chunk.run.format == "csv":
        parse_together(parts, options, outcome)
    else:
        _parse_each(parts, format_named(chunk.run.format), options, outcome)


def _fetch(fetcher: Fetcher, place: int) -> Fetched | Fault:
    try:
        return fetcher.fetch(place)
    except InputChanged:
        raise
    except BuildError as error:
        return unreadable(error)


def _readable(fetched: Iterable[Fetched | Fault], outcome: Outcome) -> Iterator[tuple[int, Part]]:
    for place, one in enumerate(fetched):
        if isinstance(one, Fault):
            outcome.faults.append((place, one))
            continue
        outcome.start = one.start
        outcome.size += one.stop - one.start
        if one.fault:
            outcome.faults.append((place, one.fault))
        if one.part.text or not one.fault:
            yield place, one.part


def _parse_each(parts: Numbered, form: Format, options: ReadOptions, outcome: Outcome) -> None:
    assert form.parse
    results = []
    for place, part in parts:
        try:
            parsed = form.parse(part, options)
        except BuildError as error:
            outcome.faults.append((place, unreadable(error)))
            continue
        outcome.faults += [(place, fault) for fault in parsed.faults]
        outcome.lines = parsed.table.num_rows if parsed.count is None else parsed.count
        if parsed.table.num_columns > MAX_COLUMNS:
            outcome.faults.append((place, unreadable(too_many_columns(part.path))))
        elif parsed.table.num_rows:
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
