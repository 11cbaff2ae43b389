"""Writes a frame as a Parquet file, which is then read as any other is."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from readers.errors import BuildError
from readers.formats.nested import unread_columns
from readers.frames.tables import frame_tables
from readers.options import ColumnOptions
from tfrecord_io import storage

#: Bytes of a row group, and so about all that is held of a stream. Two make a default chunk. It
#: must not follow --chunk-size, since the file's size decides the buckets of a shuffle.
_GROUP_SIZE = 7 << 20


def write_frame(frame: Any, name: str, flags: ColumnOptions, path: str) -> None:
    """Raises BuildError, which calls the frame `name`, unless it has rows that can be stored."""
    groups = _row_groups(frame_tables(frame, name, partial(unread_columns, flags=flags)))
    if (first := next(groups, None)) is None:
        raise BuildError(
            f"{name} has no rows.\nIf it is a reader, it may have been used up: each can be read "
            "only once."
        )
    # The file is read once and soon, so packing it would only take time.
    coded = [field.name for field in first.schema if pa.types.is_dictionary(field.type)]
    settings = {"compression": "none", "use_dictionary": coded, "write_statistics": False}
    with storage.create(path) as file, pq.ParquetWriter(file, first.schema, **settings) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in tables of about `_GROUP_SIZE` bytes."""
    held, room = [], float(_GROUP_SIZE)
    for table in filter(len, tables):
        per_row, start = max(table.nbytes / len(table), 1), 0
        while start < len(table):
            held.append(some := table.slice(start, max(int(room / per_row), 1)))
            start, room = start + len(some), room - len(some) * per_row
            if room < per_row:
                yield pa.concat_tables(held)
                held, room = [], _GROUP_SIZE
    if held:
        yield pa.concat_tables(held)
