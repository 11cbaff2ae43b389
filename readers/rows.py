"""What `read` returns: typed Arrow tables that say where each row came from."""

from dataclasses import dataclass

import pyarrow as pa

from tfrecord_io.schema import DType, Shape

# Columns that every table of rows has. Rows arrive in (FILE, LINE) order, whatever the chunk size.
FILE = "__file"  # int64: the file's index among all inputs
LINE = "__line"  # int64: the row's first line, or its record number, from 1
PATH = "__path"  # dictionary<int32, large_string>: the file's path, for messages
SPLIT = "__split"  # dictionary<int32, large_string>: `Input.split`, or null

#: One row for each row or file that was left out. `line` is null for a whole file. `reason` is
#: one of a few fixed phrases, for counting; `message` is the whole error, with place and remedy.
REJECTS = pa.schema(
    {
        "file": pa.int64(),
        "path": pa.large_string(),
        "line": pa.int64(),
        "reason": pa.large_string(),
        "message": pa.large_string(),
        "text": pa.large_string(),  # the row as it was written, where the format has text
    }
)


def sort_key(column: str) -> str:
    """Returns the name of the int64 sort key of `column`."""
    return f"__key:{column}"


@dataclass(frozen=True)
class Column:
    """A column's type, inferred over the whole input.

    In Arrow it is int64, float32, float64, large_string or large_binary; with a shape, a
    large_list of those that holds the values flat. A missing value is null and never NaN, in
    int64 too. A missing list is empty, unless its shape is fixed: then its values are null.
    """

    dtype: DType
    shape: Shape = ()
    largest: float = 0.0  # the greatest magnitude among its numbers
    from_path: bool = False
    #: Text only to keep the spelling of its decimals, such as 250.10 or 008.45.
    number_text: bool = False
    trimmed: bool = False  # it came from delimited text, which loses the blanks around a cell
    decimal: str = "."  # the mark that its numbers were written with
    thousands: str = ""  # the characters that may stand between their thousands
    form: str = ""  # of its first text, if that is a boolean or a time
    is_index: bool = False  # integers with no name beside named columns, as pandas writes its index
    has_held_out: bool = False  # it is the column `split`, and names a split such as `test`
    names_splits: bool = False  # it decides the splits, though no flag says so
    selected: bool = True  # False where it is read only because a flag needs it
    channels: tuple[str, ...] = ()
    unrounded: bool = False  # its float32s come as float64, and are rounded when they are stored


@dataclass(frozen=True)
class Rows:
    """The rows of a chunk that were read, and those that could not be."""

    table: pa.Table
    rejects: pa.Table
