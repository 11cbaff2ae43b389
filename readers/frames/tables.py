"""Converts a frame of any library to Arrow tables or a Parquet file, without importing it."""

import sys
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from readers.errors import BuildError
from readers.faults import unusable_column
from readers.formats.nested import unread_columns
from readers.frames.from_pandas import arrow_table
from readers.options import ColumnOptions
from tfrecord_io import storage

#: Given a frame's columns, those that the build leaves out. They need no type that it can read.
Unread = Callable[[list[str]], Container[str]]
#: Bytes of a row group, and so about all that is held of a stream. Two make a default chunk. It
#: must not follow --chunk-size, since the file's size decides the buckets of a shuffle.
_GROUP_SIZE = 7 << 20


def write_frame(frame: Any, name: str, flags: ColumnOptions, path: str) -> None:
    """Writes a frame as a Parquet file, which is then read as any other file is.

    Raises BuildError, which calls the frame `name`, unless it has rows that can be stored.
    """
    groups = _row_groups(frame_tables(frame, name, partial(unread_columns, flags=flags)))
    if (first := next(groups, None)) is None:
        raise BuildError(
            f"{name} has no rows.\nIf it is a reader, it may have been read already: a reader can "
            "be read only once."
        )
    # The file is read once and soon, so packing it would only take time.
    coded = [field.name for field in first.schema if pa.types.is_dictionary(field.type)]
    settings = {"compression": "none", "use_dictionary": coded, "write_statistics": False}
    with storage.create(path) as file, pq.ParquetWriter(file, first.schema, **settings) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Regroups the rows into tables of about `_GROUP_SIZE` bytes."""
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


def frame_tables(frame: Any, name: str, unread: Unread) -> Iterator[pa.Table]:
    """Yields the frame's rows in order, in types that Parquet can hold.

    Raises BuildError, which calls the frame `name`, if the source fails or a column won't convert.
    """
    try:
        yield from _storable_tables(_batches(frame, name, unread), name, unread)
    except (BuildError, MemoryError):
        raise
    except Exception as error:  # a lazy frame runs its query now
        raise BuildError(f"{name} can't be read: {type(error).__name__}: {error}") from error


def _batches(frame: Any, name: str, unread: Unread) -> Iterable[pa.RecordBatch | pa.Table]:
    if _is_a(frame, "pandas.Series", "polars.Series", "pyarrow.ChunkedArray"):
        raise BuildError(f"{name} is a single column. Give a table, such as series.to_frame().")
    if _is_a(frame, "pandas.DataFrame"):
        return [arrow_table(frame, name, unread)]
    if _is_a(frame, "polars.DataFrame", "polars.LazyFrame"):
        frame = _without_foreign_types(frame, name, unread)
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return [frame]
    if isinstance(frame, pa.RecordBatchReader):  # a stream of it would hide a batch's own schema
        return frame
    if hasattr(type(frame), "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(frame)
    if hasattr(type(frame), "collect_batches"):
        return (each.to_arrow() for each in frame.collect_batches())
    if hasattr(type(frame), "to_batches"):
        return frame.to_batches()
    raise BuildError(
        f"{name} is a {type(frame).__name__}.\nIt should be an Arrow, pandas or Polars table."
    )


def _is_a(frame: Any, *classes: str) -> bool:
    """Whether the frame is of a class such as `pandas.Series`, without importing the library."""
    places = (each.split(".") for each in classes)
    return isinstance(frame, tuple(getattr(sys.modules.get(m), name, ()) for m, name in places))


def _without_foreign_types(frame: Any, name: str, unread: Unread) -> Any:
    """Nulls a Polars frame's unread Object and Int128 columns, and raises for any that are read.

    Polars exports a Python object as its address, and Arrow has no integers of 128 bits.
    """
    schema = frame.collect_schema()
    foreign = [n for n, kind in schema.items() if str(kind) == "Object" or "Int128" in str(kind)]
    left_out = unread(schema.names())
    for column in foreign:
        if column not in left_out:
            problem = f"Arrow has no type for {schema[column]}"
            raise unusable_column(name, column, problem, "Cast it")
    return frame.with_columns(**dict.fromkeys(foreign)) if foreign else frame


def _storable_tables(
    batches: Iterable[pa.RecordBatch | pa.Table], name: str, unread: Unread
) -> Iterator[pa.Table]:
    first, changes = None, dict[int, pa.DataType]()
    for batch in batches:
        if first is None:
            first, changes = batch.schema, _changes(batch.schema, name, unread)
        elif batch.schema != first:
            raise BuildError(
                f"{name} has batches of different schemas: first {_described(first)}, and then "
                f"{_described(batch.schema)}.\nCast them all to one schema."
            )
        columns = batch.columns
        for at, kind in changes.items():
            is_void = pa.types.is_null(kind)
            columns[at] = pa.nulls(len(batch)) if is_void else columns[at].cast(kind)
        yield pa.table(columns, batch.schema.names)


def _described(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name}: {field.type}" for field in schema)


def _changes(schema: pa.Schema, name: str, unread: Unread) -> dict[int, pa.DataType]:
    """Returns the type to cast to, by index, for each column that can't be stored as it is."""
    changes, left_out = {}, unread(schema.names)
    for at, field in enumerate(schema):
        try:
            kind = _storable(field.type)
        except TypeError as error:
            if field.name not in left_out:
                raise unusable_column(name, field.name, str(error), "Cast it") from None
            kind = pa.null()
        if kind != field.type:
            changes[at] = kind
    return changes


def _storable(kind: pa.DataType) -> pa.DataType:
    """Returns a storable form of the type, without views. Raises TypeError if there is none."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_storable(field.type))

    types = pa.types
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return pa.large_string() if types.is_string_view(kind) else pa.large_binary()
    if types.is_dictionary(kind) and types.is_timestamp(kind.value_type):
        return kind.value_type  # Parquet would lose the zone
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _storable(kind.value_type), kind.ordered)
    if types.is_list(kind) or types.is_large_list(kind):
        return (pa.list_ if types.is_list(kind) else pa.large_list)(inner(kind.value_field))
    if types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if types.is_struct(kind) and kind.num_fields:
        return pa.struct(map(inner, kind))
    refused = types.is_struct, types.is_union, types.is_interval, types.is_run_end_encoded
    if isinstance(kind, pa.OpaqueType) or any(is_such(kind) for is_such in refused):
        raise TypeError(f"the type {kind} can't be stored")
    return kind
