"""Hands tidy records to Arrow: decimals straight to floats, and all else as text."""

from codecs import BOM_UTF8
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyarrow import csv

from readers.formats.csv.header import CsvHead
from readers.options import Dialect
from readers.values.numbers import is_ordinary, look_like_decimals
from tfrecord_io.cells.numbers import MISSING_WORDS

_BLOCK = 1 << 20  # Arrow's passes over this much text stay in the processor's cache
_BLOCK_PER_COLUMN = 4 << 10  # but each column of each block has a fixed cost
_SAMPLE_ROWS = 16
_MANY_COLUMNS = 1000  # Arrow's table of the missing words takes about 25 kB in each


class RaggedRows(Exception):
    """Some record has the wrong number of cells."""


def read_columns(
    data: np.ndarray, offsets: np.ndarray, head: CsvHead, as_text: frozenset[str], dialect: Dialect
) -> pa.Table:
    """The records as a table of text, with float64 for columns that are plainly decimals.

    Integers come as text, because Arrow reads `0x10` as 16.
    """
    sample = _read(data, offsets[: _SAMPLE_ROWS + 1], head, set(), dialect)
    floats = {
        name
        for name, cells in zip(head.names, sample.columns, strict=True)
        if name not in as_text and look_like_decimals(cells.to_pylist(), dialect)
    }
    if floats:
        with suppress(pa.ArrowInvalid):
            table = _read(data, offsets, head, floats, dialect)
            if all(is_ordinary(table[name].chunk(0)) for name in floats):
                return table
    return _read(data, offsets, head, set(), dialect)


def _read(
    data: np.ndarray, offsets: np.ndarray, head: CsvHead, floats: set[str], dialect: Dialect
) -> pa.Table:
    parsing = csv.ParseOptions(
        delimiter=head.delimiter.decode(),
        quote_char='"' if dialect.quoting else False,
        escape_char=dialect.escape_byte.decode() or False,
        newlines_in_values=dialect.quoting,
    )
    converting = csv.ConvertOptions(
        column_types={n: pa.float64() if n in floats else pa.large_string() for n in head.names},
        null_values=_gaps(data, len(head.names), dialect) if floats else [],
        decimal_point=dialect.point,
        check_utf8=False,  # done already, for the whole text
    )
    # Each call is one block of whole records. Arrow's own blocks can split a quoted CRLF.
    size = max(_BLOCK, _BLOCK_PER_COLUMN * len(head.names))
    cuts = np.unique(offsets[np.searchsorted(offsets, [*range(0, offsets[-1], size), offsets[-1]])])
    tables = []
    for start, stop in pairwise(cuts.tolist()):
        block = data[start:stop]
        if block[:3].tobytes() == BOM_UTF8:  # part of a cell here, but Arrow would drop it
            block = np.append(np.uint8(10), block)
        reading = csv.ReadOptions(
            use_threads=False, block_size=len(block) + 1, column_names=head.names
        )
        try:
            tables.append(csv.read_csv(pa.py_buffer(block), reading, parsing, converting))
        except pa.ArrowInvalid as error:
            if str(error).startswith("CSV parse error"):
                raise RaggedRows from error
            raise
    return pa.concat_tables(tables).combine_chunks()


def _gaps(data: np.ndarray, columns: int, dialect: Dialect) -> list[str]:
    """The cells that are missing among decimals; for many columns, only those that may occur."""
    cells = ["", *MISSING_WORDS, *dialect.missing_cells]
    if columns < _MANY_COLUMNS:
        return cells
    text = data.tobytes()
    return [cell for cell in cells if cell.encode() in text]
