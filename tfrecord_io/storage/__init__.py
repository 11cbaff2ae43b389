"""Files by path or URL. Each function passes its call to the file system of the path's scheme.

A build uses the local disk, or a store through its maker's client. The tf.data loader reads URLs
through `gfile`, since TensorFlow reads its shards. Nothing here imports Beam or Arrow.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

from tfrecord_io.storage.filesystem import FileStatus, R, T
from tfrecord_io.storage.object_store import StoreError
from tfrecord_io.storage.schemes import (
    StoreUnavailable,
    check_reachable,
    configure,
    file_system,
    is_url,
    require,
)

__all__ = [
    "FileStatus",
    "StoreError",
    "StoreUnavailable",
    "check_reachable",
    "configure",
    "is_url",
    "require",
]


def status(path: str) -> FileStatus | None:
    """The file at `path`, or None where there is a folder or nothing."""
    return file_system(path).status(path)


def walk(folder: str, depth: int | None = None) -> Iterator[FileStatus]:
    """The files at most `depth` levels below `folder`, in any order. "" is the current folder."""
    return file_system(folder).walk(folder, depth)


def open(path: str) -> BinaryIO:
    """A seekable stream of the file's bytes."""
    return file_system(path).open(path)


def create(path: str) -> BinaryIO:
    """A stream to write in a `with`. A store gets the file only if the block raises nothing."""
    return file_system(path).create(path)


def read_listed(listed: FileStatus) -> bytes | None:
    """The whole file, or None if it has changed since it was listed."""
    return file_system(listed.path).read_listed(listed)


def read_each(read: Callable[[T], R], items: Sequence[T], beside: str) -> list[R]:
    """`read` of each item, in order, with as many threads as suit the file system of `beside`."""
    return file_system(beside).read_each(read, items)


def read_range(path: str, start: int, size: int) -> bytes:
    """`size` bytes from `start`, or fewer where the file ends."""
    return file_system(path).read_range(path, start, size)


def read_bytes(path: str) -> bytes:
    with open(path) as file:
        return file.read()


def write_bytes(path: str, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def remove(*paths: str) -> None:
    """Removes files of one folder, where they still exist."""
    if paths:
        file_system(paths[0]).remove(paths)


def remove_tree(folder: str) -> None:
    """Removes the folder and all that is in it, if it exists."""
    file_system(folder).remove_tree(folder)
