"""The interface between the readers' core and one file format.

A format is a module here with a `FORMAT = Format(parse, ...)`, and a line in `_MODULES`. The core
lists, unpacks, decodes and cuts files, settles types over the whole input, applies --type, --shape
and --select, adds path fields and words the messages. A format turns one `Part` into one `Parsed`:

    def parse(part: Part, options: ReadOptions) -> Parsed:
        lines = split_lines(part.text)  # from readers.text
        return Parsed(pa.table({"length": pc.utf8_length(lines)}))

    FORMAT = Format(parse, text=True)

`parse` runs in parallel threads, and may run twice on a part. What it says of a record must not
depend on which others are in the part. It reports a bad record as a `Fault`. For a file that can't
be read at all it raises `BuildError`, with a whole message that names `part.path`; that stops the
build, or with --per-file rejects the file.
"""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from readers.options import ReadOptions
from tfrecord_io.schema import Shape

_MODULES = {
    "csv": "readers.delimited.parse",
    "lines": "readers.formats.lines",
    "jsonl": "readers.formats.jsonl",
    "parquet": "readers.formats.parquet",
    "npy": "readers.formats.npy",
    "ts": "readers.formats.ts",
    "tfrecord": "readers.formats.tfrecord",
    "bytes": "readers.formats.opaque",
}
_EXTENSIONS = {
    "csv": "csv tsv txt",
    "jsonl": "jsonl ndjson json",
    "parquet": "parquet pq",
    "npy": "npy",
    "ts": "ts",
    "tfrecord": "tfrecord tfrecords tfrec",
    "bytes": "jpg jpeg png gif bmp webp tif tiff wav flac mp3 ogg",
}
_BY_EXTENSION = {ending: name for name, all_ in _EXTENSIONS.items() for ending in all_.split()}


@dataclass(slots=True)
class Part:
    """A file, or a stretch of a large one."""

    path: str  # for messages; never open it
    #: The whole file as a seekable stream: unpacked, and in UTF-8 if the format is text.
    open: Callable[[], BinaryIO]
    #: Text formats: the part's whole lines, in valid UTF-8, with no byte order mark.
    text: bytes = b""
    #: Binary formats: a stretch that `Format.divide` gave, or (0, None) for the whole file.
    #: Text formats: byte offsets, not counting a byte order mark; `stop` is None at the file's end.
    start: int = 0
    stop: int | None = None
    #: Columns that will be stored as text. Where numbers have a spelling in the file, give that.
    as_text: frozenset[str] = frozenset()
    aligned: "Part | None" = None  # the same lines of the file that holds the targets
    #: Opens the first file of the same input, for formats that take their cue from it.
    open_first: Callable[[], BinaryIO] | None = None


@dataclass(frozen=True)
class Fault:
    """A record that can't be read. It is shown as `PATH line N, column "C": PROBLEM`."""

    line: int | None  # counted from 1 within the part; None for the whole file
    reason: str  # one of a few fixed phrases, for counting: "not JSON"
    problem: str  # what is wrong and what to do, in whole sentences; the core adds --on-error
    text: str | None = None  # the record as it was written
    column: str | None = None
    fatal: bool = False  # nothing after it can be trusted, so --on-error skip does not help


@dataclass(frozen=True)
class Parsed:
    """The good records of a part, in order, and the bad ones.

    A column may be of any Arrow type for integers, floats, booleans, strings, bytes, dates or
    nulls, or a list of those that holds a record's values flat. Null and NaN both mean missing.
    Types may differ from part to part: integers in one and floats in the next make floats.
    """

    table: pa.Table
    #: Each row's line or record number within the part, from 1. By default 1, 2, 3, ...
    lines: np.ndarray | None = None
    #: How many lines or records the part spans, bad and blank ones too. By default its rows.
    count: int | None = None
    faults: Sequence[Fault] = ()
    #: For list columns; by default (None,). Files that disagree on a shape are of another width.
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    channels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: String columns whose type is to be inferred as a CSV column's is. Others stay strings.
    cells: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Stretch:
    """Where `Format.divide` cuts: in bytes, rows, row groups or whatever suits the format."""

    start: int
    stop: int
    size: int  # roughly how many bytes it holds


@dataclass(frozen=True)
class Format:
    """How to read one kind of file."""

    #: None for delimited text, whose parts are parsed together.
    parse: Callable[[Part, ReadOptions], Parsed] | None
    #: One record to a line. The core decodes the file and cuts it at line breaks.
    text: bool = False
    #: Cuts a large binary file, given whole, into stretches of about `options.chunk_size` bytes.
    #: Without it, and with --per-file, a binary file is always one part.
    divide: Callable[[Part, ReadOptions], Iterable[Stretch]] | None = None
    #: Whether each row is already a whole sample.
    samples: Callable[[ReadOptions], bool] = lambda options: False
    #: A column that a part lacks is missing there, rather than a sign of the wrong file.
    sparse: bool = False
    unit: str = "line"  # what messages call a record's place: "line", "row" or "record"
    #: For text whose records may span lines: given what follows a line break, a guess at how far
    #: on the next record starts. `Batch.unread` shows a wrong guess.
    next_record: Callable[[bytes, ReadOptions], int] | None = None


def format_named(name: str) -> Format:
    """The format that --format calls `name`. Its module is imported on first use."""
    found: Format = importlib.import_module(_MODULES[name]).FORMAT
    return found


def format_of(path: str) -> str:
    """The format that a file's name suggests: `a.jsonl.gz`, `data_tfrecord-00000-of-00002`."""
    name = path.rpartition("/")[2].lower()
    stem, _, ending = name.rpartition(".")
    if ending in ("gz", "bz2", "zst"):
        stem, _, ending = stem.rpartition(".")
    known = _BY_EXTENSION.get(ending.partition("-")[0]) if stem else None
    return known or ("tfrecord" if "tfrecord" in name else "csv")
