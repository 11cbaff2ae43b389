"""Gathers the elements of a bundle into batches of about a chunk's size, and spills those."""

import reprlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from beam_jobs.output.folder import BuildFolder
from beam_jobs.runners.failures import naming_full_disk
from readers.errors import BuildError
from readers.formats.batches import cells_of, has_type, with_cells
from readers.values.objects import ConvertedColumn, Row, as_row, convert_rows
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

#: Rows wait as Python's objects until they make about this many bytes of Arrow, going by those
#: before them, or are this many. More would convert no faster.
_WAITING_BYTES, _WAITING_ROWS = 1 << 20, 512
_COLUMN_BYTES = 512  # what Arrow's own objects take for a column, however few rows it has
_LARGEST = 64 << 20  # a batch is read whole


@dataclass(frozen=True)
class SpilledBatch:
    file: FileStatus
    columns: int  # that have a type


class Batcher:
    """Takes rows and Arrow tables, and holds about `size` bytes of them at most."""

    def __init__(self, folder: BuildFolder, size: int) -> None:
        self._folder, self._size = folder, min(size, _LARGEST)
        self._rows: list[Row] = []
        self._most_rows = 1
        self._tables: list[pa.Table] = []
        self._bytes = 0

    def add(self, element: Any) -> list[SpilledBatch]:
        """Takes a row or a table, and returns the batches that it filled, usually none."""
        if (row := as_row(element)) is not None:
            self._rows.append(row)
            return self._convert() if len(self._rows) >= self._most_rows else []
        if not isinstance(element, pa.Table | pa.RecordBatch):
            raise BuildError(
                f"WriteDataset got {reprlib.repr(element)}, of type {type(element).__name__}.\n"
                "Give it dicts, beam.Rows, named tuples, dataclasses or Arrow tables."
            )
        table = with_cells(pa.table(element), ())
        step = max(len(table) * self._size // max(table.nbytes, 1), 1)
        slices = (table.slice(start, step) for start in range(0, len(table), step))
        return [batch for some in slices for batch in self._hold(some)]

    def finish(self) -> list[SpilledBatch]:
        """Spills the rows that are still held, and returns their batches."""
        return [*(self._convert() if self._rows else ()), *self._spill()]

    def _convert(self) -> list[SpilledBatch]:
        table, self._rows = rows_to_table(self._rows), []
        fitting = len(table) * min(_WAITING_BYTES, self._size) // max(table.nbytes, 1)
        self._most_rows = max(min(fitting, 8 * len(table), _WAITING_ROWS), 1)
        return self._hold(table)

    def _hold(self, table: pa.Table) -> list[SpilledBatch]:
        self._tables.append(table)
        self._bytes += table.nbytes + _COLUMN_BYTES * table.num_columns
        return self._spill() if self._bytes >= self._size else []

    def _spill(self) -> list[SpilledBatch]:
        tables, self._tables, self._bytes = self._tables, [], 0
        return [self._written(table) for table in _merged(tables)]

    def _written(self, table: pa.Table) -> SpilledBatch:
        with naming_full_disk(self._folder):
            status = storage.status(self._folder.scratch.spill(table))
        assert status
        return SpilledBatch(status, sum(map(has_type, table.schema.types)))


def rows_to_table(rows: list[Row]) -> pa.Table:
    """Converts the rows to Arrow. Raises BuildError for a value that no feature can hold."""
    columns = list(convert_rows(rows)) or [ConvertedColumn("", pa.nulls(len(rows)))]
    try:
        table = pa.table([each.array for each in columns], [each.name for each in columns])
    except UnicodeEncodeError as error:
        raise BuildError(
            f"a row has the key {error.object!a}, which is not Unicode. Rename it."
        ) from None
    return with_cells(table, [each.name for each in columns if each.is_cells])


def _merged(tables: list[pa.Table]) -> Iterator[pa.Table]:
    """Concatenates the tables, except those that give one column different types."""
    groups: list[tuple[pa.Schema, list[pa.Table]]] = []
    # The first table of a group gives the order of its columns.
    for table in sorted(tables, key=lambda table: -sum(map(has_type, table.schema.types))):
        for index, (schema, members) in enumerate(groups):
            if cells_of(members[0]) == cells_of(table) and (both := _unified(schema, table.schema)):
                members.append(table)
                groups[index] = both, members
                break
        else:
            groups.append((table.schema, [table]))
    for _, members in groups:
        yield pa.concat_tables(members, promote_options="default") if members[1:] else members[0]


def _unified(one: pa.Schema, other: pa.Schema) -> pa.Schema | None:
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.unify_schemas([one, other])
    return None
