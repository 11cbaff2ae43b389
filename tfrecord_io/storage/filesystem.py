"""The interface that every file system has. Methods take paths or URLs, never patterns."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class FileStatus(NamedTuple):
    """A file as it was at one moment. Two differ if the file changed in between."""

    path: str
    size: int
    modified: float


class ReadOnlyFileSystem(ABC):
    """What a loader needs. `open` and `size` raise FileNotFoundError for a missing file."""

    @abstractmethod
    def open(self, path: str) -> AbstractContextManager[BinaryIO]: ...

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...


class FileSystem(ReadOnlyFileSystem):
    """What a build needs. The function of the same name in `storage` describes each method."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO: ...

    @abstractmethod
    def status(self, path: str) -> FileStatus | None: ...

    @abstractmethod
    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileStatus]: ...

    @abstractmethod
    def read_range(self, path: str, start: int, size: int) -> bytes: ...

    @abstractmethod
    def read_listed(self, listed: FileStatus) -> bytes | None: ...

    @abstractmethod
    def read_each(self, read: Callable[[T], R], items: Sequence[T]) -> list[R]: ...

    @abstractmethod
    def create(self, path: str) -> BinaryIO: ...

    @abstractmethod
    def remove(self, paths: Sequence[str]) -> None: ...

    @abstractmethod
    def remove_tree(self, folder: str) -> None: ...


def no_such_object(url: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such object", url)
