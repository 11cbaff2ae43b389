"""The folder in which a build's tables wait between two stages."""

import json
import uuid
from dataclasses import dataclass, field
from typing import BinaryIO

import pyarrow as pa

from tfrecord_io import storage

_LINKS = b"links"


@dataclass(frozen=True)
class Scratch:
    """A folder or URL that lasts as long as the build."""

    folder: str

    def new_path(self) -> str:
        """A name that no other call gets, so that a retried task never meets an earlier try."""
        return f"{self.folder}/{uuid.uuid4().hex}"

    def spill(self, table: pa.Table) -> str:
        """Writes `table` as an Arrow stream, and returns the path to `load` it by."""
        path = self.new_path()
        with storage.create(path) as file:
            write_stream(table, file)
        return path

    def load(self, path: str) -> pa.Table:
        if storage.is_url(path):
            return pa.ipc.open_stream(storage.read_bytes(path)).read_all()
        with pa.memory_map(path) as file:
            table = pa.ipc.open_stream(file).read_all()
        if not (links := (table.schema.metadata or {}).get(_LINKS)):
            return table
        columns = json.loads(links)  # by name, the path and name under which each is stored
        tables = {path: table} | {
            p: self.load(p) for p in {p for p, _ in columns.values()} - {None}
        }
        return pa.table({name: tables[p or path][old] for name, (p, old) in columns.items()})


@dataclass(frozen=True)
class LinkingScratch(Scratch):
    """For one task. A column that it spills just as it loaded it is linked to, not written again.

    That is only on a local disk, where loading a table reads just the columns that are used.
    """

    #: By `_identity`. The column is kept, so that no other can take its place in memory.
    _loaded: dict[object, tuple[str, str, pa.ChunkedArray]] = field(default_factory=dict)

    def load(self, path: str) -> pa.Table:
        table = super().load(path)
        if not storage.is_url(path):
            named = zip(table.column_names, table.columns, strict=True)
            self._loaded.update({_identity(column): (path, name, column) for name, column in named})
        return table

    def spill(self, table: pa.Table) -> str:
        named = zip(table.column_names, table.columns, strict=True)
        places = {name: self._place(column) or (None, name) for name, column in named}
        own = table.select([name for name, (path, _) in places.items() if not path])
        return super().spill(own.replace_schema_metadata({_LINKS: json.dumps(places)}))

    def _place(self, column: pa.ChunkedArray) -> tuple[str, str] | None:
        """The path and name under which the same values were loaded."""
        if not (found := self._loaded.get(_identity(column))):
            return None
        return found[:2] if not _is_integer_lists(column) or found[2].equals(column) else None


def write_stream(table: pa.Table, sink: BinaryIO | pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)


def _is_integer_lists(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_large_list(column.type) and pa.types.is_integer(column.type.value_type))


def _identity(column: pa.ChunkedArray) -> object:
    """Equal for two columns only if they are the same values in the same memory.

    Lists of integers are widened when read and narrowed again, so theirs only says what to compare.
    """
    if _is_integer_lists(column):
        return column.type, len(column), sum(len(chunk.values) for chunk in column.chunks)
    if pa.types.is_dictionary(column.type) or pa.types.is_nested(column.type):
        return object()  # their buffers alone don't tell
    addresses = [[b and b.address for b in chunk.buffers()] for chunk in column.chunks]
    return column.type, repr([addresses, [(chunk.offset, len(chunk)) for chunk in column.chunks]])
