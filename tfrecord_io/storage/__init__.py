"""Files by path or URL: the local disk and object stores."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO, TypeVar

from tfrecord_io.storage import local
from tfrecord_io.storage.connections import (
    StoreUnavailable,
    check_reachable,
    configure,
    require,
    store_for,
)
from tfrecord_io.storage.local import FileStatus
from tfrecord_io.storage.store import StoreError

__all__ = [
    "FileStatus",
    "StoreError",
    "StoreUnavailable",
    "check_reachable",
    "configure",
    "require",
]

T = TypeVar("T")
R = TypeVar("R")

#: Small files asked for at once. A request is mostly waiting, and a client keeps ten connections.
_REQUESTS = 10


def is_url(path: str) -> bool:
    return "://" in path


def status(path: str) -> FileStatus | None:
    return store_for(path).status(path) if is_url(path) else local.status(path)


def walk(folder: str, depth: int | None = None) -> Iterator[FileStatus]:
    if is_url(folder):
        return store_for(folder).walk(folder, depth)
    return local.walk(folder, depth)


def open(path: str) -> BinaryIO:
    return store_for(path).open(path) if is_url(path) else local.open(path)


def create(path: str) -> BinaryIO:
    """Use in a `with`. In a store the file appears when that ends well, whole or not at all."""
    return store_for(path).create(path) if is_url(path) else local.create(path)


def read_listed(listed: FileStatus) -> bytes | None:
    if not is_url(listed.path):
        return local.read_listed(listed)
    data = read_bytes(listed.path)
    return data if status(listed.path) == listed else None


def read_each(read: Callable[[T], R], items: Sequence[T], beside: str) -> list[R]:
    if not is_url(beside):
        return local.read_each(read, items, beside)
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return list(pool.map(read, items))


def read_range(path: str, start: int, size: int) -> bytes:
    if is_url(path):
        return store_for(path).read(path, start, size)
    with local.open(path) as file:
        file.seek(start)
        return file.read(size)


def read_bytes(path: str) -> bytes:
    with open(path) as file:
        return file.read()


def write_bytes(path: str, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def remove(*paths: str) -> None:
    """Removes files of one folder, where they still exist."""
    if paths and is_url(paths[0]):
        store_for(paths[0]).remove(paths)
        return
    for path in paths:
        with suppress(FileNotFoundError):
            os.remove(path)


def remove_tree(folder: str) -> None:
    if is_url(folder):
        remove(*(found.path for found in walk(folder)))
    else:
        shutil.rmtree(folder, ignore_errors=True)
