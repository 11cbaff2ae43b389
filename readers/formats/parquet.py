"""Parquet files, split into ranges of rows by their decoded size."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readers import arrays
from readers.errors import BuildError
from readers.formats import FilePart, FileRange, Format, ParsedRows, each_part
from readers.formats.nested import LISTS, flatten
from readers.names import Names
from readers.options import ReadOptions

# A row group can only be decoded from its start, so a part of one may be this many chunks. That
# does not hold for the texts of a dictionary: the rows before a part cost only their indices.
_LARGEST_GROUP = 8
_VALUE = 8  # the least bytes that a value takes once read, however little it takes in the file
_SHORT = 32  # bytes of a text that `_VALUE` stands for well enough
_DICTIONARY = 32 << 20  # the most that a column read as a dictionary takes, beside its indices
_REPEATING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
_SAMPLE = 16  # rows that stand for such a column where it can't be read as a dictionary
_BATCH = 8 << 20  # bytes decoded at a time; no fewer, since each batch copies the dictionaries
_ROW_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # added unasked

OpenFile = Callable[..., pq.ParquetFile]  # Arrow settles the types that it gives on opening a file


def divide(part: FilePart, options: ReadOptions) -> Iterator[FileRange]:
    """Yields ranges of rows: whole row groups, or parts of a large row group."""
    start = stop = size = 0
    with _opened(part) as (open_file, metadata):
        for number in range(metadata.num_row_groups):
            parts = list(_RowGroup(open_file, metadata, number).parts(options.chunk_size))
            for rows, decoded in parts:
                if stop > start and (parts[1:] or size + decoded > options.chunk_size):
                    yield FileRange(start, stop, size)
                    start, size = stop, 0
                stop, size = stop + rows, size + decoded
            if parts[1:]:
                yield FileRange(start, stop, size)
                start, size = stop, 0
    if stop > start or not stop:
        yield FileRange(start, stop, size)


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    with _opened(part) as (open_file, metadata):
        rows = part.start, part.stop or metadata.num_rows
        table, finer = _read_rows(open_file, metadata, *rows), None
        if any(column.physical_type == "INT96" for column in metadata.schema):
            # Spark's timestamps hold more than any one unit of Arrow's can.
            coarse = partial(open_file, coerce_int96_timestamp_unit="ms")
            table, finer = _read_rows(coarse, metadata, *rows), table
    index = [name for name in table.column_names if _ROW_INDEX.fullmatch(name)]
    asked_for = Names(index).resolve(options.columns.names, lenient=True)
    index = [name for name in index if name not in asked_for]
    finer = None if finer is None else finer.drop_columns(index)
    return flatten(table.drop_columns(index), part, options, finer=finer)


def _read_rows(open_file: OpenFile, metadata: pq.FileMetaData, start: int, stop: int) -> pa.Table:
    """Reads a range of rows from `divide`: whole row groups, or a part of one group."""
    file, tables = open_file(), []
    sizes = (metadata.row_group(number).num_rows for number in range(metadata.num_row_groups))
    for number, (first, end) in enumerate(pairwise(accumulate(sizes, initial=0))):
        if start <= first < end <= stop:
            tables.append(file.read_row_group(number, use_threads=False))
        elif first <= start < stop <= end:
            return _RowGroup(open_file, metadata, number).read(start - first, stop - first)
    return pa.concat_tables(tables) if tables else file.schema_arrow.empty_table()


@contextmanager
def _opened(part: FilePart) -> Iterator[tuple[OpenFile, pq.FileMetaData]]:
    with part.open() as stream:
        settings = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        try:
            metadata = pq.ParquetFile(stream, **settings).metadata
            yield partial(pq.ParquetFile, stream, metadata=metadata, **settings), metadata
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise BuildError(
                f"{part.path} can't be read as Parquet: {str(error).strip()}\n"
                "Copy it again if it is damaged, or give its --format."
            ) from None


class _RowGroup:
    """A row group and its decoded size, which Parquet's metadata understates for repeated text."""

    def __init__(self, open_file: OpenFile, metadata: pq.FileMetaData, number: int) -> None:
        group = metadata.row_group(number)
        self._open_file, self._number, self._rows = open_file, number, group.num_rows
        self._dictionaries: list[int] = []  # columns whose texts are measured row by row
        self._size, sampled = 1, []  # of all the rest
        for index, kind in enumerate(metadata.schema):
            column = group.column(index)
            stored, least = column.total_uncompressed_size, max(_VALUE, kind.length)
            if kind.physical_type == "BYTE_ARRAY" and not _REPEATING.isdisjoint(column.encodings):
                is_small = stored <= _DICTIONARY + 4 * column.num_values
                is_text = kind.logical_type.type in ("STRING", "NONE")
                if is_small and is_text and "DELTA_BYTE_ARRAY" not in column.encodings:
                    self._dictionaries.append(index)
                    stored = 0
                else:
                    sampled.append(index)
            self._size += max(stored, least * column.num_values)
        if sampled and self._rows:
            sample = next(open_file().reader.iter_batches(_SAMPLE, [number], sampled, False))
            self._size = max(self._size, sample.nbytes * self._rows // len(sample))

    def parts(self, chunk_size: int) -> Iterator[tuple[int, int]]:
        """Yields the row count and decoded size of each part in which the group is read."""
        per_row = self._size / max(self._rows, 1)
        rows, size, load = 0, 0.0, 0.0
        for texts in self._text_sizes():
            loads = load + np.cumsum(texts + per_row / _LARGEST_GROUP)
            # A part ends with the row that takes the load past a multiple of the chunk size.
            ends = np.flatnonzero(np.diff(loads // chunk_size, prepend=load // chunk_size)) + 1
            for number, some in enumerate(np.split(texts, ends)):
                rows, size = rows + len(some), size + some.sum() + per_row * len(some)
                if number < len(ends):
                    yield rows, int(size)
                    rows, size = 0, 0.0
            load = loads[-1]
        if rows:
            yield rows, int(size)

    def read(self, start: int, stop: int) -> pa.Table:
        first, batches = 0, []
        for batch in self._batches(None):
            if first + len(batch) > start:
                batches.append(batch[max(start - first, 0) : stop - first])
            if (first := first + len(batch)) >= stop:
                break
        return pa.Table.from_batches(batches)

    def _text_sizes(self) -> Iterator[np.ndarray]:
        """Yields each row's bytes of long dictionary-coded text, one batch at a time."""
        if self._dictionaries and self._rows:
            return (_row_sizes(b.to_struct_array()) for b in self._batches(self._dictionaries))
        starts = range(0, self._rows, self._batch_rows)
        return (np.zeros(min(self._batch_rows, self._rows - start), np.int64) for start in starts)

    def _batches(self, columns: list[int] | None) -> Iterator[pa.RecordBatch]:
        file = self._open_file(read_dictionary=self._dictionaries)
        yield from file.reader.iter_batches(self._batch_rows, [self._number], columns, False)

    @property
    def _batch_rows(self) -> int:
        return max(min(self._rows, self._rows * _BATCH // self._size), 1)


def _row_sizes(array: pa.Array) -> np.ndarray:
    kind, nothing = array.type, np.zeros(len(array), np.int64)
    if isinstance(kind, pa.BaseExtensionType):
        return _row_sizes(array.storage)
    if pa.types.is_struct(kind):
        return sum(map(_row_sizes, array.flatten()), nothing)
    if pa.types.is_map(kind):
        return _row_sizes(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if isinstance(kind, LISTS):
        offsets = arrays.bounds_of(pc.list_value_length(array).fill_null(0).to_numpy())
        return np.diff(arrays.bounds_of(_row_sizes(array.flatten()))[offsets])
    if pa.types.is_dictionary(kind):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return np.maximum(lengths.fill_null(0).to_numpy().astype(np.int64) - _SHORT, 0)
    return nothing


FORMAT = Format(each_part(parse), divide=divide, compressed=True, unit="row")
