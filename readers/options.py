"""What to read and how. Every class here is frozen, and refuses bad values when it is made."""

from dataclasses import dataclass, field

from tfrecord_io.schema import Shape

FORMATS = ("csv", "lines", "jsonl", "parquet", "npy", "ts", "tfrecord", "bytes")

#: A comma list as the user wrote it, split at the commas. An entry may be a range, `a..b`.
Columns = tuple[str, ...]


@dataclass(frozen=True)
class Input:
    """A file, folder or glob. Each `{name}` in it becomes a column."""

    pattern: str
    split: str | None = None  # the split that its files go into whole
    aligned: str | None = None  # a pattern for the files that hold its lines' targets


@dataclass(frozen=True)
class Dialect:
    """How text is written. None leaves the choice to the file."""

    delimiter: str | None = None  # one character, "tab" or "space"
    decimal: str = "."
    encoding: str = "utf-8"
    comment: str | None = None
    skip_rows: int = 0
    na_values: tuple[str, ...] = ()
    quoting: bool = True
    header: bool | None = None
    column_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Wanted:
    """Which columns to deliver, and as what. Names are as the user wrote them."""

    select: Columns = ()
    drop: Columns = ()
    types: dict[str, str] = field(default_factory=dict)  # by name or range
    shapes: dict[str, Shape] = field(default_factory=dict)
    #: Named by other flags: delivered even if --select or --drop leaves them out.
    needed: Columns = ()
    #: Labels, keys and the like. A mix of numbers and text is no fault here, and makes a string.
    categorical: Columns = ()
    #: A row with no value in one of these is rejected. The value says what it is: "label".
    required: dict[str, str] = field(default_factory=dict)
    #: Delivered with a second column, `sort_key(name)`, of int64s that order as its values do.
    ordered: Columns = ()


@dataclass(frozen=True)
class ReadOptions:
    """Everything that readers need to know."""

    inputs: tuple[Input, ...]
    format: str | None = None
    dialect: Dialect = Dialect()
    wanted: Wanted = field(default_factory=Wanted)
    per_file: bool = False  # files are never divided, and a bad row rejects its whole file
    pair_array: bool = False
    skip_errors: bool = False
    chunk_size: int = 16 << 20  # bytes of input that one worker holds at a time
