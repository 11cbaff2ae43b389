"""Files for the build: the local disk, and object stores."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

import pyarrow as pa

from beam_jobs.options.spec import Spec
from beam_jobs.stores import store_for
from readers.storage import FileStatus, Storage

T = TypeVar("T")
R = TypeVar("R")

#: Small files asked for at once. A request is mostly waiting, and a client keeps ten connections.
_REQUESTS = 10


def is_url(path: str) -> bool:
    return "://" in path


def paths_of(spec: Spec) -> list[tuple[str, str]]:
    """Every path or pattern that the user gave, with its flag."""
    inputs = spec.reading.inputs
    named = [
        *(("--split-input" if each.split else "--input", each.pattern) for each in inputs),
        *(("--target-input", each.aligned) for each in inputs),
        ("--join", spec.join.table.inputs[0].pattern if spec.join else None),
        ("--output", spec.destination.output),
        ("--scratch", spec.destination.scratch),
    ]
    return [(flag, path) for flag, path in named if path]


@dataclass(frozen=True)
class BeamStorage(Storage):
    """Adds URLs, and what only the writing side needs."""

    def status(self, path: str) -> FileStatus | None:
        return store_for(path).status(path) if is_url(path) else super().status(path)

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileStatus]:
        if is_url(folder):
            return store_for(folder).walk(folder, depth)
        return super().walk(folder, depth)

    def open(self, path: str) -> BinaryIO:
        return store_for(path).open(path) if is_url(path) else super().open(path)

    def create(self, path: str) -> BinaryIO:
        """Use in a `with`. In a store the file appears when that ends well, whole or not at all."""
        return store_for(path).create(path) if is_url(path) else super().create(path)

    def fetch(self, path: str) -> pa.Table:
        if is_url(path):
            return pa.ipc.open_stream(self.read_bytes(path)).read_all()
        return super().fetch(path)

    def read_listed(self, listed: FileStatus) -> bytes | None:
        if not is_url(listed.path):
            return super().read_listed(listed)
        data = self.read_bytes(listed.path)
        return data if self.status(listed.path) == listed else None

    def read_each(self, read: Callable[[T], R], items: Sequence[T], beside: str) -> list[R]:
        if not is_url(beside):
            return super().read_each(read, items, beside)
        with ThreadPoolExecutor(_REQUESTS) as pool:
            return list(pool.map(read, items))

    def read_range(self, path: str, start: int, size: int) -> bytes | pa.Buffer:
        if is_url(path):
            return store_for(path).read(path, start, size)
        with pa.OSFile(path) as file:
            file.seek(start)
            return file.read_buffer(size)

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write_bytes(self, path: str, data: bytes) -> None:
        with self.create(path) as file:
            file.write(data)

    def remove(self, *paths: str) -> None:
        """Removes files of one folder, where they still exist."""
        if paths and is_url(paths[0]):
            store_for(paths[0]).remove(paths)
            return
        for path in paths:
            with suppress(FileNotFoundError):
                os.remove(path)

    def remove_tree(self, folder: str) -> None:
        if is_url(folder):
            self.remove(*(found.path for found in self.walk(folder)))
        else:
            shutil.rmtree(folder, ignore_errors=True)
