"""What to read and how. Every class here is frozen, and refuses bad values when it is made."""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from readers.errors import UsageError
from tfrecord_io.schema import Shape

#: The registry of formats: each name's module in `readers.formats`, and its file extensions.
FORMATS = {
    "csv": ("csv.parse", "csv tsv txt"),
    "lines": ("lines", ""),
    "jsonl": ("jsonl", "jsonl ndjson json"),
    "parquet": ("parquet", "parquet pq"),
    "npy": ("npy", "npy"),
    "ts": ("ts", "ts"),
    "conll": ("conll", "conll conllu"),
    "tfrecord": ("tfrecord", "tfrecord tfrecords tfrec"),
    "bytes": ("opaque", "jpg jpeg png gif bmp webp tif tiff wav flac mp3 ogg"),
}
_DTYPES = ("int64", "float32", "float64", "string")
#: What `raw:T` may name, and the type that holds it once unpacked.
RAW_TYPES = {
    **dict.fromkeys(("int8", "int16", "int32", "int64"), "int64"),
    **dict.fromkeys(("uint8", "uint16", "uint32", "uint64"), "int64"),
    **dict.fromkeys(("float16", "float32"), "float32"),
    "float64": "float64",
    "bool": "int64",
}
TYPES = (*_DTYPES, *(f"list:{name}" for name in _DTYPES), *(f"raw:{name}" for name in RAW_TYPES))
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_ESCAPES = tuple(string.punctuation)
#: The --na-values that are matched by value. One such as `007` or `+1` is matched only as text.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_PLAIN_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:[.,]([0-9]+))?")

# Far above what real tables have, so that a wrong file is refused before it fills the memory.
MAX_COLUMNS = 100_000
MAX_DEPTH = 64  # of JSON's lists and objects
MAX_ROW_BYTES = 128 << 20
MAX_SAMPLE_BYTES = 1 << 30  # a file that is one example, and so is never divided

#: What a manifest records in a frame's place, and what messages call a lone one.
FRAME = "<frame>"
#: The same for the rows of a user's pipeline; and why those can't just be taken in turn.
ROWS = "<rows>"
NO_ORDER = "a PCollection has no order. Name the column that orders a sequence's rows in order_by=."

#: The column that decides the splits with no flag, if it has values such as `train` and `test`.
COLUMN_OF_SPLITS = "split"

#: A comma list as the user wrote it, split at the commas. An entry may be a range, `a..b`.
Columns = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class FrameSource:
    """An in-memory frame. The launcher spills it to a file, and keeps only the path."""

    rows: Any = None
    path: str = ""


@dataclass(frozen=True)
class Input:
    """A file, folder or glob, in which each `{name}` becomes a column; or the name of a frame."""

    pattern: str
    split: str | None = None  # the split that its files go into whole
    aligned: str | None = None  # a pattern for the files that hold its lines' targets
    frame: FrameSource | None = None
    batches: str | None = None  # of `ROWS`: the file in scratch that lists them

    def __post_init__(self) -> None:
        if not self.pattern or self.aligned == "":
            raise UsageError("An input is empty. Give a file, a folder or a pattern.")


@dataclass(frozen=True)
class Dialect:
    """How text files are written. A field that is None is detected from each file."""

    delimiter: str | None = None  # one character, "tab" or "space"
    decimal: str | None = None
    thousands: str | None = None  # one character, or "space"
    encoding: str = "utf-8"
    comment: str | None = None
    skip_rows: int = 0
    na_values: tuple[str, ...] = ()
    quoting: bool = True
    escape: str | None = None  # within quotes, it makes the next quote or escape literal
    totals: str | None = None  # "skip" or "keep": what to do with rows that look like totals
    header: bool | None = None
    column_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        given = self.separator
        if given is not None and (len(given) != 1 or not given.isascii() or given in '"\r\n'):
            raise _refusal(
                "--delimiter",
                given,
                "one ASCII character other than a quote, or the word tab or space",
            )
        if self.decimal not in (None, ".", ","):
            raise _refusal("--decimal", self.decimal, '"." or ","')
        if self.thousands not in (None, ",", ".", "'", "_", " ", "space"):
            raise _refusal("--thousands", self.thousands, '",", ".", "\'", "_" or space')
        if self.thousands is not None and self.thousands == self.decimal:
            raise _refusal("--thousands", self.thousands, "a different mark from that of --decimal")
        if self.escape is not None and (self.escape not in _ESCAPES or self.escape == given):
            raise _refusal("--escape", self.escape, "one punctuation mark, such as a backslash")
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            choices = "a name that Python knows, such as utf-8, utf-16, latin-1 or cp1252"
            raise _refusal("--encoding", self.encoding, choices) from None
        if self.comment is not None and self.comment[:1] in ("", " ", "\t", "\r", "\n", given):
            raise _refusal("--comment", self.comment, "the text that starts a comment, such as #")
        if self.totals not in (None, "skip", "keep"):
            raise _refusal("--totals", self.totals, "skip or keep")
        if self.skip_rows < 0:
            raise _refusal("--skip-rows", self.skip_rows, "a number of lines, 0 or more")
        if "" in self.column_names or len(set(self.column_names)) < len(self.column_names):
            names = ",".join(self.column_names)
            raise _refusal("--column-names", names, "a different name for each column")

    @property
    def separator(self) -> str | None:
        """The delimiter as a character."""
        return self.delimiter and _DELIMITERS.get(self.delimiter, self.delimiter)

    @property
    def escape_byte(self) -> bytes:
        """The escape character as bytes, or b"" if quotes are escaped only by doubling."""
        return b"" if self.escape in (None, '"') else str(self.escape).encode()

    @property
    def mark(self) -> str | None:
        """The decimal mark, if a flag states or implies it."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    @property
    def point(self) -> str:
        """The decimal mark of plain numbers."""
        return self.mark or "."

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        """The values of the numbers in --na-values."""
        return tuple(map(float, filter(_NUMBER.fullmatch, self.na_values)))

    @cached_property
    def missing_cells(self) -> tuple[str, ...]:
        """--na-values, and its numbers with more or fewer zeros: -999 is also -999.0."""
        cells = list(self.na_values)
        for number in filter(None, map(_PLAIN_NUMBER.fullmatch, self.na_values)):
            whole, fraction = number[1], (number[2] or "").rstrip("0")
            padded = {fraction.ljust(places, "0") for places in range(9)}
            cells += [f"{whole}.{one}" if one else whole for one in padded]
            cells += [f"{whole},{one}" for one in padded if len(one) not in (0, 3)]
            cells.append(f"{float(f'{whole}.{fraction}'):.18e}")  # as NumPy writes it
        return tuple(sorted(set(cells)))


@dataclass(frozen=True)
class ColumnUse:
    """What reading must do for the columns that one flag names."""

    #: They are labels or keys: a mix of numbers and text is no fault, and makes a string.
    categorical: bool = False
    #: Each comes with a second column, `sort_key(name)`, of int64s that order as its values do.
    ordered: bool = False
    #: A row with no value in one is rejected. This is what the message calls it: "label".
    required: str | None = None


@dataclass(frozen=True)
class ColumnOptions:
    """Which columns to read, and as what. Names are as the user wrote them."""

    select: Columns = ()
    drop: Columns = ()
    types: dict[str, str] = field(default_factory=dict)  # by name or range
    shapes: dict[str, Shape] = field(default_factory=dict)
    #: The columns that other flags name. They are read even if --select or --drop omits them.
    uses: Mapping[ColumnUse, Columns] = field(default_factory=dict)
    #: Columns that may be compared as times, so their format is found. Names are lenient.
    compared: Columns = ()
    #: Columns that are text even if they hold numbers. Names are lenient.
    texts: Columns = ()
    #: Names that match no column are ignored, except in `select` and `drop`.
    lenient: bool = False
    #: Decimals that are inferred to be float32 come as float64, for the caller to round later.
    unrounded: bool = False
    #: Columns of categories, which are integers if all their decimals are whole. Names are lenient.
    categories: Columns = ()

    def __post_init__(self) -> None:
        for name, kind in self.types.items():
            if kind not in TYPES:
                raise _refusal("--type", f"{name}={kind}", f"one of {', '.join(TYPES)}")
        for name, shape in self.shapes.items():
            if not shape or None in shape[1:] or any(n is not None and n < 1 for n in shape):
                sizes = ",".join(str(-1 if size is None else size) for size in shape)
                choices = "sizes above 0, of which the first may be -1, as in -1,6"
                raise _refusal("--shape", f"{name}={sizes}", choices)

    @property
    def needed(self) -> Columns:
        return tuple(name for names in self.uses.values() for name in names)

    @property
    def categorical(self) -> Columns:
        return tuple(name for use, names in self.uses.items() if use.categorical for name in names)

    @property
    def ordered(self) -> Columns:
        return tuple(name for use, names in self.uses.items() if use.ordered for name in names)

    @property
    def required(self) -> dict[str, str]:
        return {n: use.required for use, names in self.uses.items() if use.required for n in names}

    @property
    def names(self) -> Columns:
        """Every name that some flag mentions."""
        return (*self.select, *self.drop, *self.types, *self.shapes, *self.needed)


@dataclass(frozen=True)
class ReadOptions:
    """Everything that readers need to know."""

    inputs: tuple[Input, ...]
    format: str | None = None
    dialect: Dialect = Dialect()
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    per_file: bool = False  # files are never divided, and a bad row rejects its whole file
    rows_are_steps: bool = False  # of sequences, so a row of empty cells is a missing step
    step_keys: Columns = ()  # the ids and times that say where each such row belongs
    folder_splits: bool = True  # names such as train/ and test.csv, or a column, may decide splits
    earlier_splits: tuple[str, ...] = ()  # of a dataset that names divided, and that now grows
    pair_array: bool = False
    skip_errors: bool = False
    chunk_size: int = 16 << 20  # bytes of input that one worker holds at a time

    def __post_init__(self) -> None:
        if not self.inputs:
            raise UsageError("There is nothing to read. Give a file or a folder with --input.")
        if self.format not in (None, *FORMATS):
            raise _refusal("--format", self.format, f"one of {', '.join(FORMATS)}")
        if self.format not in (None, "lines") and any(source.aligned for source in self.inputs):
            raise _refusal("--format", self.format, "lines with --target-input")
        if self.chunk_size < 1:
            raise _refusal("--chunk-size", self.chunk_size, "a number of bytes, 1 or more")


def _refusal(flag: str, value: object, choices: str) -> UsageError:
    return UsageError(f"{flag} {value!r} is not valid. Use {choices}.")
