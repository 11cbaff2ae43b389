"""The interface between the readers' core and one file format.

A format is a module here that defines `FORMAT`, and a line in `readers.options.FORMATS`. The core
lists, unpacks, decodes and splits files, infers types over the whole input, applies --type, --shape
and --select, adds path fields and words the messages. A format turns bytes into rows:

    def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
        lines = split_lines(part.text)  # from readers.values.text
        return ParsedRows(pa.table({"length": pc.utf8_length(lines)}), np.arange(len(lines)) + 1)

    FORMAT = Format(each_part(parse), text=True)

`parse` runs in parallel threads, and may run twice on a part. What it says of a record must not
depend on which others are in the part. It reports a bad record as a `Fault`. For a file that can't
be read at all it raises `BuildError`, with a whole message that names `part.path`; that stops the
build, or with --per-file rejects the file.
"""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.faults import Fault, too_many_columns, unreadable_file
from readers.options import FORMATS, MAX_COLUMNS, ReadOptions
from readers.values.text import ANY_BREAK
from tfrecord_io.schema import Shape


@dataclass(frozen=True)
class FileRange:
    """A range of a large file: in bytes, rows or whatever suits its format."""

    start: int
    stop: int
    size: int  # roughly how many bytes it holds


@dataclass(slots=True)
class FilePart:
    """The content of one file, or of one range of a large file."""

    path: str  # for messages; never open it
    #: The whole file as a seekable stream: unpacked, and in UTF-8 if the format is text.
    open: Callable[[], BinaryIO]
    #: Text formats: the part's whole lines, in valid UTF-8, with no byte order mark.
    text: bytes = b""
    #: Binary formats: a range that `Format.divide` gave, or (0, None) for the whole file.
    #: Text formats: byte offsets, not counting a byte order mark; `stop` is None at the file's end.
    start: int = 0
    stop: int | None = None
    #: Columns that will be stored as text. Where numbers have a spelling in the file, give that.
    as_text: frozenset[str] = frozenset()
    aligned: "FilePart | None" = None  # the same lines of the file that holds the targets
    #: Opens the first file of the same input, for formats that take their cue from it.
    open_first: Callable[[], BinaryIO] | None = None
    open_second: Callable[[], BinaryIO] | None = None  # the next, if there is one
    position: int = 0  # of its file in the FileGroup
    byte_range: tuple[int, int] = (0, 0)  # in the unpacked file, counting any byte order mark
    fault: Fault | None = None  # met while fetching; `text` ends before it


@dataclass(frozen=True)
class ParsedRows:
    """Parsed records that have the same columns, in order, and the faults found among them.

    A column may be of any Arrow type for integers, floats, booleans, strings, bytes, dates or
    nulls, or a list of those that holds a record's values flat. Null and NaN both mean missing.
    Types may differ from part to part: integers in one and floats in the next make floats.
    """

    table: pa.Table
    #: Each row's line or record number within the part, from 1.
    lines: np.ndarray
    #: How many lines or records the part spans, bad and blank ones too. By default its rows.
    count: int | None = None
    faults: Sequence[Fault] = ()
    #: For list columns; by default (None,). Files must agree on a column's shape.
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    channels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: String columns whose type is to be inferred as a CSV column's is. Others stay strings.
    cells: frozenset[str] = frozenset()
    #: The position of each row's file in the FileGroup. `each_part` fills it in.
    positions: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int64))
    positional: bool = False  # the file does not name its columns, so their number must match
    unnamed: frozenset[str] = frozenset()  # columns that are dropped if empty in every file
    unread: int = 0  # as in `ParsedChunk`
    #: In a sparse format, for each column, keys in their written order with its own among them.
    key_orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    zones: Mapping[str, str] = field(default_factory=dict)  # of timestamps, which are given in UTC


@dataclass
class ParsedChunk:
    """The rows, faults and warnings of all the parts of a chunk."""

    batches: list[ParsedRows] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    # The rest matters only for a range of a large file.
    lines: int = 0  # how many it spans
    unread: int = 0  # bytes at its end that belong to a record which goes on in the next chunk


ParseChunk = Callable[[Sequence[FilePart], ReadOptions], ParsedChunk]


@dataclass(frozen=True)
class Format:
    """How to read one kind of file."""

    parse: ParseChunk
    #: One record to a line. The core decodes the file and cuts it at line breaks.
    text: bool = False
    breaks: bytes = ANY_BREAK
    #: Cuts a large binary file, given whole, into ranges of about `options.chunk_size` bytes.
    #: Without it, and with --per-file, a binary file is always one part.
    divide: Callable[[FilePart, ReadOptions], Iterable[FileRange]] | None = None
    #: Whether each row is already a whole sample.
    samples: Callable[[ReadOptions], bool] = lambda options: False
    #: A column that a part lacks is missing there, rather than a sign of the wrong file.
    sparse: bool = False
    compressed: bool = False  # only `divide` can tell how much memory its rows take
    #: For files that may be compressed with no ending to say so: which, given their first bytes.
    compression: Callable[[bytes], str | None] | None = None
    #: For text with a form that can't be cut at `breaks`: whether a file that starts with these
    #: bytes is in that form, and how to rewrite its blocks. A ValueError says why it can't be.
    needs_recoding: Callable[[bytes], bool] = lambda head: False
    recode: Callable[[Iterator[bytes]], Iterator[bytes]] | None = None
    has_header: bool = False  # a row may name its columns, so --skip-rows is a remedy
    unit: str = "line"  # what messages call a record's place: "line", "row" or "record"
    #: For text whose records may span lines: given what follows a line break, a guess at how far
    #: on the next record starts. `ParsedChunk.unread` shows a wrong guess.
    next_record: Callable[[bytes, ReadOptions], int] | None = None


@cache
def format_named(name: str) -> Format:
    """Returns the format that --format calls `name`, importing its module on first use."""
    module = FORMATS[name][0] if name in FORMATS else name  # as `batches`, which has no flag
    return importlib.import_module(f"{__name__}.{module}").FORMAT


def each_part(parse: Callable[[FilePart, ReadOptions], ParsedRows]) -> ParseChunk:
    """Makes a `Format.parse` from a function that parses one part at a time."""

    def parse_all(parts: Sequence[FilePart], options: ReadOptions) -> ParsedChunk:
        chunk, results = ParsedChunk(), []
        for part in parts:
            try:
                rows = parse(part, options)
                chunk.faults += [replace(fault, position=part.position) for fault in rows.faults]
                chunk.lines = len(rows.table) if rows.count is None else rows.count
                chunk.unread = rows.unread
                if rows.table.num_columns > MAX_COLUMNS:
                    raise too_many_columns(part.path)
                results += [(part.position, rows)] if len(rows.table) else []
            except BuildError as error:
                chunk.faults.append(unreadable_file(error, part.position))
        for _, alike in groupby(results, lambda result: _signature(result[1])):
            chunk.batches.append(_concatenate(*zip(*alike, strict=True)))
        return chunk

    return parse_all


def _signature(rows: ParsedRows) -> tuple[object, ...]:
    return rows.table.schema, rows.shapes, rows.channels, rows.cells, rows.zones


def _concatenate(positions: Sequence[int], files: Sequence[ParsedRows]) -> ParsedRows:
    table = pa.concat_tables(rows.table for rows in files)
    lines = np.concatenate([rows.lines for rows in files]).astype(np.int64)
    of_rows = np.repeat(positions, [len(rows.lines) for rows in files])
    return replace(files[0], table=table, lines=lines, positions=of_rows, count=None, faults=())
