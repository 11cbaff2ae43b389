"""The local disk. The function of the same name in `storage` describes each method."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from stat import S_ISREG
from typing import BinaryIO

from tfrecord_io.storage.filesystem import FileStatus, ReadOnlyFileSystem

_REMOVERS, _FEW_FILES = 8, 64
#: How a disk says that it has no such operation. Lustre may be mounted without locks.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


@contextmanager
def if_supported() -> Iterator[None]:
    """Ignores the error from a disk that doesn't support locks or syncing."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def lock(file: BinaryIO | int, wait: bool = True) -> bool:
    """Locks an open file until it is closed. Returns False if its disk has no locks.

    Without `wait`, raises BlockingIOError if another has the lock.
    """
    with if_supported():
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


@contextmanager
def descriptor_of(path: str) -> Iterator[int]:
    """Opens a file or a folder for reading."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class LocalDisk(ReadOnlyFileSystem):
    size = staticmethod(os.path.getsize)
    exists = staticmethod(os.path.exists)
    is_folder = staticmethod(os.path.isdir)

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def status(self, path: str) -> FileStatus | None:
        try:
            found = os.stat(path)
        except OSError:
            return None
        return FileStatus(path, found.st_size, found.st_mtime) if S_ISREG(found.st_mode) else None

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileStatus]:
        if depth == 0 or not os.path.isdir(folder or "."):
            return
        prefix = os.path.join(folder, "")
        with os.scandir(folder or ".") as entries:
            for entry in entries:
                if entry.is_dir():
                    yield from self.walk(prefix + entry.name, depth and depth - 1)
                elif entry.is_file() or entry.name[0] != ".":  # editors leave broken links
                    found = entry.stat()
                    yield FileStatus(prefix + entry.name, found.st_size, found.st_mtime)

    def last_written(self, folder: str) -> float:
        return max((float(found.version) for found in self.walk(folder)), default=0)

    def read_range(self, path: str, start: int, size: int) -> bytes:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(size)

    def read_listed(self, listed: FileStatus) -> bytes | None:
        descriptor = os.open(listed.path, os.O_RDONLY)  # a file object takes as long as the reading
        try:
            if len(data := os.read(descriptor, listed.size + 1)) != listed.size:
                data += b"".join(iter(lambda: os.read(descriptor, 1 << 20), b""))
            found = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        return data if (found.st_size, found.st_mtime) == listed[1:] else None

    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return open(path, "wb")

    def sync(self, path: str) -> None:
        with descriptor_of(path) as descriptor, if_supported():
            os.fsync(descriptor)

    def remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.remove(path)

    def remove_tree(self, folder: str) -> None:
        # Freeing gigabytes of scratch takes a twentieth of a build, and threads can share that.
        with suppress(OSError, RuntimeError), ThreadPoolExecutor(_REMOVERS) as pool:
            entries = [] if os.path.islink(folder) else list(os.scandir(folder))
            for entry in entries if len(entries) > _FEW_FILES else ():
                pool.submit(os.remove, entry.path)
        shutil.rmtree(folder, ignore_errors=True)
