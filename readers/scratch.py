"""The folder in which a build's tables wait between two stages."""

import uuid
from dataclasses import dataclass

import pyarrow as pa

from tfrecord_io import storage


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
        with storage.create(path) as file, pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)
        return path

    def load(self, path: str) -> pa.Table:
        if storage.is_url(path):
            return pa.ipc.open_stream(storage.read_bytes(path)).read_all()
        with pa.memory_map(path) as file:
            return pa.ipc.open_stream(file).read_all()
