"""The folder in which a build's tables wait between two stages."""

import json
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from readers import arrays, packing
from tfrecord_io import storage

#: In a packed table: by each column's name, the path of the file that holds it, and its name there.
_PLACES = b"places"

_Place = tuple[str, str]  # the path is empty for the file itself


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

    def spill_packed(self, table: pa.Table) -> str:
        """As `spill`, but in fewer bytes. `load` gives any narrow integers back as int64."""
        return self._spill_packed(table, {})

    def load(self, path: str) -> pa.Table:
        table, places = self._stored(path)
        return packing.unpacked_table(table) if places else table

    def _spill_packed(self, table: pa.Table, elsewhere: dict[str, _Place]) -> str:
        columns = arrays.named_columns(table)
        own = {n: packing.packed(arrays.whole(c)) for n, c in columns.items() if n not in elsewhere}
        places = json.dumps({name: elsewhere.get(name, ("", name)) for name in columns})
        return self.spill(pa.table(own, metadata={_PLACES: places}))

    def _stored(self, path: str) -> tuple[pa.Table, dict[str, _Place]]:
        """Returns a table in its stored form and, if that is packed, the place of each column."""
        table = _read(path)
        if not (found := (table.schema.metadata or {}).get(_PLACES)):
            return table, {}
        places = {name: (file or path, old) for name, (file, old) in json.loads(found).items()}
        files = {file for file, _ in places.values()}
        tables = {file: table if file == path else _read(file) for file in files}
        return pa.table({name: tables[file][old] for name, (file, old) in places.items()}), places


@dataclass(frozen=True)
class LinkingScratch(Scratch):
    """For one task. A column that it packs just as it loaded it is linked to, not written again.

    That is only on a local disk, where loading a table reads just the columns that are used. Only
    the task's first packed table has links, so each file is needed by one table at most.
    """

    #: Whether no other task, and no second try of this one, will load what this one loads.
    is_last_reader: bool = False
    #: By `_identity`. The column is kept, so that no other can take its place in memory.
    _loaded: dict[object, tuple[_Place, pa.Array]] = field(default_factory=dict)
    _unlinked: set[str] = field(default_factory=set)  # among the files that were loaded

    def load(self, path: str) -> pa.Table:
        table, places = self._stored(path)
        table = packing.unpacked_table(table) if places else table
        for name, place in places.items() if not storage.is_url(path) else ():
            column = arrays.whole(table[name])
            self._loaded[_identity(column)] = place, column
        return table

    def load_packed(self, path: str) -> pa.Table:
        """Returns a table with its columns in the forms in which they were written."""
        return self._stored(path)[0]

    def spill_packed(self, table: pa.Table) -> str:
        found = {n: self._place(arrays.whole(c)) for n, c in arrays.named_columns(table).items()}
        links = {name: place for name, place in found.items() if place}
        self._unlinked.difference_update(file for file, _ in links.values())
        self._loaded.clear()
        return self._spill_packed(table, links)

    def release(self) -> None:
        """Removes the files that were loaded and that nothing links to, if this is their last use.

        That bounds the disk space, and new files then reuse the memory in which these were cached.
        """
        for path in self._unlinked if self.is_last_reader else ():
            discard(path)

    def _stored(self, path: str) -> tuple[pa.Table, dict[str, _Place]]:
        table, places = super()._stored(path)
        self._unlinked.update((path, *(file for file, _ in places.values())))
        return table, places

    def _place(self, column: pa.Array) -> _Place | None:
        """Returns where the same values were loaded from."""
        place, loaded = self._loaded.get(_identity(column), (None, column))
        if place and arrays.is_list(column):
            return place if np.array_equal(arrays.bounds(column), arrays.bounds(loaded)) else None
        return place


def discard(path: str) -> None:
    """Removes a file of scratch early. If that fails, the final clean-up tries again, and warns."""
    with suppress(OSError, storage.StoreError):
        storage.remove(path)


def write_stream(table: pa.Table, sink: BinaryIO | pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)


def _read(path: str) -> pa.Table:
    if storage.is_url(path):
        return pa.ipc.open_stream(storage.read_bytes(path)).read_all()
    with pa.memory_map(path) as file:
        return pa.ipc.open_stream(file).read_all()


def _identity(column: pa.Array) -> object:
    """Equal for two columns only if they are the same values in the same memory.

    For lists it covers only the values, since steps often recreate the same offsets.
    """
    values = arrays.flat(column)
    if pa.types.is_dictionary(values.type) or pa.types.is_nested(values.type):
        return object()  # their buffers alone don't tell
    addresses = (None if each is None else each.address for each in values.buffers())
    return column.type, column.null_count, values.offset, len(values), *addresses
