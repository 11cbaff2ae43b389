"""Parses delimited text. Small files that start alike are joined and parsed as one buffer."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from readers.errors import BuildError
from readers.faults import Fault, row_too_long, unreadable_file
from readers.formats import FilePart, Format, ParsedChunk, ParsedRows
from readers.formats.csv import other_formats, scan, totals
from readers.formats.csv.checks import RecordChecks
from readers.formats.csv.header import CsvHead, read_head
from readers.formats.csv.records import CsvRecords, first_record
from readers.formats.csv.sniffing import HeaderHints, first_row, opening
from readers.names import Names
from readers.options import MAX_ROW_BYTES, Dialect, ReadOptions
from readers.values.text import count_breaks

_BLOCK = 1 << 20  # text that Arrow parses in one call, which bounds its working memory
_BLOCK_PER_COLUMN = 4 << 10  # but each column of each block has a fixed cost


class _RaggedRows(Exception):
    """Some record has the wrong number of cells."""


class _CsvBody(NamedTuple):
    """The text of a part, without its file's header."""

    part: FilePart
    head: CsvHead
    text: bytes
    lines_above: int


def parse(parts: Sequence[FilePart], options: ReadOptions) -> ParsedChunk:
    parsed = ParsedChunk()
    for _, alike in groupby(_bodies(parts, options, parsed), lambda body: body.head):
        _parse(list(alike), options, parsed)
    skipped = sum(one.rows for one in parsed.warnings)  # only one warning of each reason is kept
    parsed.warnings = [replace(one, rows=skipped) if one.rows else one for one in parsed.warnings]
    return parsed


def _bodies(
    parts: Sequence[FilePart], options: ReadOptions, parsed: ParsedChunk
) -> Iterator[_CsvBody]:
    hints, dialect = HeaderHints.of(options), options.dialect
    model = _first_head(parts[0], hints) if parts else None
    if parts and not model:
        hints = replace(hints, shared_top=_shared_top(parts[0], dialect))
        model = _first_head(parts[0], hints)
    for part in parts:
        text = part.text if part.start == 0 and part.stop is None else opening(part.open, dialect)
        try:
            if not hints.is_table:
                other_formats.refuse_by_name(part.path)
            if model and (start := model.body_of(text, dialect)) is not None:
                head = model
            elif found := read_head(part.path, opening(part.open, dialect), hints):
                head, start = found
            else:
                continue
        except BuildError as error:
            parsed.faults.append(unreadable_file(error, part.position))
            continue
        parsed.warnings += [Fault(None, *one, position=part.position) for one in head.warnings]
        above = max(start - part.start, 0)
        yield _CsvBody(part, head, part.text[above:], above and count_breaks(part.text[:above]))


def _first_head(part: FilePart, hints: HeaderHints) -> CsvHead | None:
    """Returns the head of the input's first file, if it has one. Its own chunk reports faults."""
    with suppress(BuildError, OSError):
        found = part.open_first and read_head("", opening(part.open_first, hints.dialect), hints)
        return found[0] if found else None
    return None


def _shared_top(part: FilePart, dialect: Dialect) -> bytes:
    """Returns the first row of the input's first two files, if it is the same in both."""
    with suppress(BuildError, OSError, ValueError):  # or there is only one file
        texts = (opening(one, dialect) for one in (part.open_first, part.open_second) if one)
        first, second = (re.split(b"[\r\n]", t[first_row(t, dialect) :])[0].strip() for t in texts)
        return first if first == second else b""
    return b""


def _parse(bodies: list[_CsvBody], options: ReadOptions, parsed: ParsedChunk) -> None:
    head, last, dialect = bodies[0].head, bodies[-1], options.dialect
    texts = [text if text[-1:] in b"\n" else text + b"\n" for _, _, text, _ in bodies]
    starts = np.cumsum([0, *map(len, texts)])  # [bodies + 1]
    records = CsvRecords(b"".join(texts), head.delimiter, dialect)
    if len(bodies) > 1 and records.quotes.inside(starts - 1).any():
        # One file's open quote runs into the next file. Halving finds it in a few steps.
        _parse(bodies[: len(bodies) // 2], options, parsed)
        _parse(bodies[len(bodies) // 2 :], options, parsed)
        return
    firsts = np.searchsorted(records.offsets, starts).clip(max=len(records))  # [bodies + 1]
    unread = max(len(last.text) - int(records.offsets[-1] - starts[-2]), 0)
    if max(unread, np.diff(records.offsets).max(initial=0)) > MAX_ROW_BYTES:
        remedy = "If a stray quote runs its lines together, use --no-quoting."
        error = row_too_long(last.part.path, remedy)
        parsed.faults.append(unreadable_file(error, last.part.position))
        return

    ends = firsts if last.part.stop is None else firsts[:1]
    checks = RecordChecks(records, head, dialect)
    checks.check(file_ends=ends, unclosed=unread > 0 and last.part.stop is None)
    table, keep = _read(records, checks, last, dialect), checks.keep
    if _has_empty_steps(head, options) and len(empty := checks.empty_steps(file_ends=ends)):
        table, keep = _with_null_rows(table, keep, empty, head.names)

    # One entry more than there are records, for one that is never closed.
    sizes = np.diff([*firsts[:-1], len(records) + 1])
    positions = np.repeat([body.part.position for body in bodies], sizes)
    above = np.array([body.lines_above for body in bodies]) - records.lines[firsts[:-1]]
    lines = records.lines + np.repeat(above + 1, sizes)
    for found, into in ((checks.faults, parsed.faults), (checks.warnings, parsed.warnings)):
        into += [replace(f, line=int(lines[at]), position=int(positions[at])) for at, f in found]
    parsed.lines, parsed.unread = int(lines[-1]) - 1, unread
    if table is not None:
        table = table.remove_column(0) if head.row_names else table
        rows = ParsedRows(table, lines[:-1][keep], positions=positions[:-1][keep])
        cells, positional = frozenset(head.names), not head.header
        rows = replace(rows, cells=cells, positional=positional, unnamed=head.unnamed)
        parsed.batches.append(rows)


def _has_empty_steps(head: CsvHead, options: ReadOptions) -> bool:
    """Whether a row of empty cells counts as a step: in a series with no id or time column."""
    is_series = options.per_file or options.rows_are_steps
    return is_series and not Names(head.names).resolve(options.step_keys, lenient=True)


def _with_null_rows(
    table: pa.Table | None, keep: np.ndarray, empty: np.ndarray, names: Sequence[str]
) -> tuple[pa.Table, np.ndarray]:
    """Adds a row of nulls for each `empty` record. Returns the table and its record mask."""
    if table is None:
        table = pa.table(dict.fromkeys(names, pa.array([], pa.large_string())))
    wider = keep.copy()
    wider[empty] = True
    return table.take(pa.array(np.cumsum(keep)[wider] - 1, mask=~keep[wider])), wider


def _read(
    records: CsvRecords, checks: RecordChecks, body: _CsvBody, dialect: Dialect
) -> pa.Table | None:
    """Parses the good records. Counts their cells only if a row has the wrong width."""
    if not records.has_quotes:  # both parsers are quicker without
        dialect = replace(dialect, quoting=False, escape=None)
    head = body.head
    as_text = set(Names(head.names).resolve(body.part.as_text, lenient=True))

    def read(records: CsvRecords) -> pa.Table | None:
        if not checks.keep.any():
            return None
        data, offsets = records.tidy(checks.keep)
        if not (records.escape and records.escape in records.text):
            is_text = [name in as_text for name in head.names]
            if columns := scan.typed_columns(data, offsets, head.delimiter, is_text, dialect):
                return pa.table(columns, head.names)
        return text_table(data, offsets, head.delimiter, head.names, dialect)

    with suppress(_RaggedRows):
        return read(records)
    return read(checks.evened())


def text_table(
    data: np.ndarray, offsets: np.ndarray, delimiter: bytes, names: Sequence[str], dialect: Dialect
) -> pa.Table:
    """Parses the records as text with Arrow, which is the reference for the compiled scan."""
    parsing = csv.ParseOptions(
        delimiter=delimiter.decode(),
        quote_char='"' if dialect.quoting else False,
        escape_char=dialect.escape_byte.decode() or False,
        newlines_in_values=dialect.quoting,
    )
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_string()),
        check_utf8=False,  # done already, for the whole text
    )
    # Each call is one block of whole records. Arrow's own blocks can split a quoted CRLF.
    size = max(_BLOCK, _BLOCK_PER_COLUMN * len(names))
    cuts = np.unique(offsets[np.searchsorted(offsets, [*range(0, offsets[-1], size), offsets[-1]])])
    tables = []
    for start, stop in pairwise(cuts.tolist()):
        block = data[start:stop]
        if block[:3].tobytes() == BOM_UTF8:  # part of a cell here, but Arrow would drop it
            block = np.append(np.uint8(10), block)
        reading = csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names)
        try:
            tables.append(csv.read_csv(pa.py_buffer(block), reading, parsing, converting))
        except pa.ArrowInvalid as error:
            if str(error).startswith("CSV parse error"):
                raise _RaggedRows from error
            raise
    return pa.concat_tables(tables).combine_chunks()


def next_record(text: bytes, options: ReadOptions) -> int:
    """Guesses where the first row starts. A possible footer stays with the previous chunk."""
    dialect = options.dialect
    lines = [totals.LAST_ROW, f'[ \t",;|{re.escape(dialect.separator or "")}]*']
    lines += [rf"[ \t]*{re.escape(dialect.comment)}[^\r\n]*"] if dialect.comment else []
    line, end = "|".join(lines), r"(?:\r\n?|\n|\Z)"
    footer = rf"(?>(?:{line}|{totals.NOTE}){end}){{1,9}}\Z"
    ending = re.compile(rf"(?:(?:{line}){end})*(?:{footer})?".encode())
    start = first_record(text, options)
    return found.end() if (found := ending.match(text, start)) else start


FORMAT = Format(parse, text=True, has_header=True, next_record=next_record)
