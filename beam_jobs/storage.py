"""Files for the build: the local disk, and through Beam's file systems any URL."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, cast

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from readers.storage import FileStatus, Storage

# Beam would unpack by file name, and takes a gzip file that is cut short for a whole one.
_AS_STORED = CompressionTypes.UNCOMPRESSED


def is_url(path: str) -> bool:
    return "://" in path


@dataclass(frozen=True)
class BeamStorage(Storage):
    """Adds URLs, and what only the writing side needs."""

    def status(self, path: str) -> FileStatus | None:
        if not is_url(path):
            return super().status(path)
        system = FileSystems.get_filesystem(path)
        if path.endswith("/") or not system.exists(path):
            return None
        found = system.metadata(path)
        return FileStatus(path, found.size_in_bytes, found.last_updated_in_seconds)

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileStatus]:
        if not is_url(folder):
            yield from super().walk(folder, depth)
            return
        prefix = folder.rstrip("/") + "/"
        # The public `match` would read brackets in the name as a pattern.
        for found in FileSystems.get_filesystem(prefix)._list(prefix):
            levels = found.path.removeprefix(prefix).count("/") + 1
            if not found.path.endswith("/") and (depth is None or levels <= depth):
                yield FileStatus(found.path, found.size_in_bytes, found.last_updated_in_seconds)

    def open(self, path: str) -> BinaryIO:
        if not is_url(path):
            return super().open(path)
        return cast(BinaryIO, FileSystems.open(path, compression_type=_AS_STORED))

    def create(self, path: str) -> BinaryIO:
        if not is_url(path):
            return super().create(path)
        return cast(BinaryIO, FileSystems.create(path, compression_type=_AS_STORED))

    def fetch(self, path: str) -> pa.Table:
        if not is_url(path):
            return super().fetch(path)
        return pa.ipc.open_stream(self.read_bytes(path)).read_all()

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write_bytes(self, path: str, data: bytes) -> None:
        with self.create(path) as file:
            file.write(data)

    def replace(self, source: str, destination: str) -> None:
        """Moves a whole file. Readers of `destination` see the old one or the new, never a part."""
        if is_url(source):
            FileSystems.rename([source], [destination])
        else:
            os.replace(source, destination)

    def remove(self, path: str) -> None:
        if is_url(path):
            FileSystems.delete([path])
        else:
            with suppress(FileNotFoundError):
                os.remove(path)

    def remove_tree(self, folder: str) -> None:
        if not is_url(folder):
            shutil.rmtree(folder, ignore_errors=True)
        elif paths := [found.path for found in self.walk(folder)]:
            FileSystems.delete(paths)
