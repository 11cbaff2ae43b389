"""Parquet files, read a few row groups at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from readers.errors import BuildError
from readers.formats import FilePart, FileRange, Format, ParsedRows, each_part
from readers.formats.nested import flatten
from readers.options import ReadOptions

# A row group can only be decoded from its start, so one is cut only when it is this many chunks.
_LARGEST_GROUP = 8
_PANDAS_INDEX = "__index_level_"  # row numbers that pandas adds unasked


def divide(part: FilePart, options: ReadOptions) -> Iterator[FileRange]:
    """Ranges of rows, which end where row groups do unless one is very large."""
    with _open(part) as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    start = stop = size = 0
    for group in groups:
        decoded = _decoded_size(group)
        slices = decoded // (_LARGEST_GROUP * options.chunk_size) + 1
        slices, first = min(slices, group.num_rows), stop
        for number in range(1, slices + 1):
            stop, size = first + group.num_rows * number // slices, size + decoded // slices
            if size >= options.chunk_size:
                yield FileRange(start, stop, size)
                start, size = stop, 0
    if stop > start or not stop:
        yield FileRange(start, stop, size)


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    with _open(part) as file:
        table = _read_rows(file, part.start, part.stop or file.metadata.num_rows)
    index = [name for name in table.column_names if name.startswith(_PANDAS_INDEX)]
    return flatten(table.drop_columns(index), part, options)


def _decoded_size(group: pq.RowGroupMetaData) -> int:
    """Repeated values take almost no room in the file, and eight bytes each once read."""
    values = sum(group.column(index).num_values for index in range(group.num_columns))
    return max(group.total_byte_size, 8 * values)


def _read_rows(file: pq.ParquetFile, start: int, stop: int) -> pa.Table:
    sizes = (file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))
    batches = []
    for group, (first, end) in enumerate(pairwise(accumulate(sizes, initial=0))):
        if first < stop and start < end:
            for batch in file.iter_batches(stop - start, [group], use_threads=False):
                if first + len(batch) > start:
                    batches.append(batch[max(start - first, 0) : stop - first])
                if (first := first + len(batch)) >= stop:
                    break
    return pa.Table.from_batches(batches, file.schema_arrow)


@contextmanager
def _open(part: FilePart) -> Iterator[pq.ParquetFile]:
    with part.open() as stream:
        try:
            yield pq.ParquetFile(
                stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise BuildError(
                f"{part.path} can't be read as Parquet: {str(error).strip()}\n"
                "Copy it again if it is damaged, or give its --format."
            ) from None


FORMAT = Format(each_part(parse), divide=divide, compressed=True, unit="row")
