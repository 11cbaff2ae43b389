"""The local disk."""

import builtins
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from stat import S_ISREG
from typing import BinaryIO, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_TURN, _TURN_SECONDS, _MANY_FILES = threading.Lock(), 0.25, 256


class FileStatus(NamedTuple):
    """A file as it was at one moment. Two differ if the file changed in between."""

    path: str
    size: int
    modified: float


def status(path: str) -> FileStatus | None:
    """The file at `path`, or None where there is a folder or nothing."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return FileStatus(path, found.st_size, found.st_mtime) if S_ISREG(found.st_mode) else None


def walk(folder: str, depth: int | None = None) -> Iterator[FileStatus]:
    """The files at most `depth` levels below `folder`, in any order. "" is the current one."""
    if depth == 0 or not os.path.isdir(folder or "."):
        return
    prefix = os.path.join(folder, "")
    with os.scandir(folder or ".") as entries:
        for entry in entries:
            if entry.is_dir():
                yield from walk(prefix + entry.name, depth and depth - 1)
            elif entry.is_file() or entry.name[0] != ".":  # editors leave broken links
                found = entry.stat()
                yield FileStatus(prefix + entry.name, found.st_size, found.st_mtime)


def open(path: str) -> BinaryIO:
    """A seekable stream."""
    return builtins.open(path, "rb")


def read_listed(listed: FileStatus) -> bytes | None:
    """The whole file, or None if it has changed.

    Each system call hands the GIL to another thread, and `open` alone would make four.
    """
    descriptor, data = os.open(listed.path, os.O_RDONLY), b""
    try:
        while len(data) < listed.size and (more := os.read(descriptor, listed.size)):
            data += more
        found = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    return data if (found.st_size, found.st_mtime) == listed[1:] else None


def read_each(read: Callable[[T], R], items: Sequence[T], beside: str) -> list[R]:
    """`read` of each item, in order. Where `beside` is in a store, several at once.

    Threads that read small files side by side spend more on passing the GIL to each other than
    on reading, so they take turns. A turn that lasts is waiting for a disk, and is not awaited.
    """
    has_turn = len(items) >= _MANY_FILES and _TURN.acquire(timeout=_TURN_SECONDS)
    try:
        return list(map(read, items))
    finally:
        if has_turn:
            _TURN.release()


def create(path: str) -> BinaryIO:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return builtins.open(path, "wb")
