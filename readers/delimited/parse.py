"""Parses delimited text. Small files that start alike are joined and parsed as one buffer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from readers.batches import Batch, Numbered, Outcome
from readers.delimited import checks
from readers.delimited.columns import Ragged, read_columns
from readers.delimited.head import Head, Hints, read_head
from readers.delimited.quotes import next_record
from readers.delimited.records import Records
from readers.delimited.sample import opening
from readers.errors import BuildError
from readers.faults import unreadable
from readers.formats import Fault, Format, Part
from readers.options import MAX_ROW_BYTES, Dialect, ReadOptions
from readers.parts import row_too_long
from readers.text import count_breaks


class _Body(NamedTuple):
    """What a part has below its file's header."""

    place: int
    part: Part
    head: Head
    text: bytes
    lines_above: int


def parse_together(parts: Numbered, options: ReadOptions, outcome: Outcome) -> None:
    """Adds the rows and faults of `parts`, which are of one input, to `outcome`."""
    for _, alike in groupby(_bodies(parts, options, outcome), lambda body: body.head):
        _parse(list(alike), options.dialect, outcome)


def _bodies(parts: Numbered, options: ReadOptions, outcome: Outcome) -> Iterator[_Body]:
    hints, dialect = Hints.of(options), options.dialect
    model = _first_head(parts[0][1], hints) if parts else None
    for place, part in parts:
        text = part.text if part.start == 0 and part.stop is None else opening(part.open, dialect)
        try:
            if model and (start := model.body_of(text, dialect)) is not None:
                head = model
            elif found := read_head(part.path, opening(part.open, dialect), hints):
                head, start = found
            else:
                continue
        except BuildError as error:
            outcome.faults.append((place, unreadable(error)))
            continue
        if head.doubt:
            outcome.notes.append((place, Fault(None, "header", head.doubt)))
        above = max(start - part.start, 0)
        yield _Body(place, part, head, part.text[above:], above and count_breaks(part.text[:above]))


def _first_head(part: Part, hints: Hints) -> Head | None:
    """The head of the input's first file. What is wrong with that file, its own chunk says."""
    with suppress(BuildError, OSError):
        found = part.open_first and read_head("", opening(part.open_first, hints.dialect), hints)
        return found[0] if found else None
    return None


def _parse(bodies: list[_Body], dialect: Dialect, outcome: Outcome) -> None:
    head, last = bodies[0].head, bodies[-1]
    texts = [text if text[-1:] in b"\n" else text + b"\n" for _, _, _, text, _ in bodies]
    starts = np.cumsum([0, *map(len, texts)])  # [bodies + 1]
    records = Records(b"".join(texts), head.delimiter, dialect)
    if len(bodies) > 1 and records.quotes.inside(starts - 1).any():
        # One file's open quote runs into the next file. Halving finds it in a few steps.
        _parse(bodies[: len(bodies) // 2], dialect, outcome)
        _parse(bodies[len(bodies) // 2 :], dialect, outcome)
        return
    firsts = np.searchsorted(records.offsets, starts).clip(max=len(records))  # [bodies + 1]
    unread = max(len(last.text) - int(records.offsets[-1] - starts[-2]), 0)
    if max(unread, np.diff(records.offsets).max(initial=0)) > MAX_ROW_BYTES:
        outcome.faults.append((last.place, unreadable(row_too_long(last.part.path))))
        return

    ends = firsts if last.part.stop is None else firsts[:1]
    found = checks.Findings(records, head, dialect)
    found.look(file_ends=ends, unclosed=unread > 0 and last.part.stop is None)
    table = _read(records, found, head, last.part.as_text, dialect)

    # One entry more than there are records, for one that is never closed.
    sizes = np.diff([*firsts[:-1], len(records) + 1])
    places = np.repeat([body.place for body in bodies], sizes)
    above = np.array([body.lines_above for body in bodies]) - records.lines[firsts[:-1]]
    lines = records.lines + np.repeat(above + 1, sizes)
    for entries, into in ((found.faults, outcome.faults), (found.notes, outcome.notes)):
        into += [(int(places[at]), fault(int(lines[at]))) for at, fault in entries]
    outcome.lines, outcome.unread = int(lines[-1]) - 1, unread
    if table is not None:
        kept = places[:-1][found.keep], lines[:-1][found.keep]
        cells, positional = frozenset(head.names), not head.header
        outcome.batches.append(Batch(table, *kept, cells, positional=positional, spare=head.spare))


def _read(
    records: Records, found: checks.Findings, head: Head, as_text: frozenset[str], dialect: Dialect
) -> pa.Table | None:
    """The good records. Cells are counted only once Arrow has met a row of the wrong width."""
    dialect = replace(dialect, quoting=records.has_quotes)  # Arrow is quicker without
    with suppress(Ragged):
        if found.keep.any():
            return read_columns(*records.tidy(found.keep), head, as_text, dialect)
    found.count_cells()
    if found.keep.any():
        return read_columns(*records.tidy(found.keep), head, as_text, dialect)
    return None


FORMAT = Format(None, text=True, next_record=next_record)
