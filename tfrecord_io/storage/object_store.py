"""A file system made of the five requests that every object store has."""

import errno
import io
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, Protocol, cast

from tfrecord_io.storage.filesystem import FileStatus, FileSystem, R, T

#: The least that one request reads: about what a store sends in the time it takes to answer.
_READ_AHEAD = 4 << 20
#: A file that is being written waits in memory up to this size, and then on the local disk.
_IN_MEMORY = 32 << 20
#: Small files asked for at once. A request is mostly waiting, and a client keeps ten connections.
_REQUESTS = 10
#: Seconds that a store has for its first answer. The search for credentials may take thirty.
PATIENCE = 40

ADVICE = "Check the bucket's name, the credentials, the endpoint and the network."

Entry = tuple[str, int, float]  # key, size, time of the last change


class StoreError(Exception):
    """A request failed. It is no OSError, which readers would take for the fault of one file."""


class Requests(Protocol):
    """A store's five requests. `get` includes the byte `last`; `delete` passes over the missing."""

    def head(self, bucket: str, key: str) -> Entry | None: ...
    def list(self, bucket: str, prefix: str, is_shallow: bool) -> Iterator[Entry]: ...
    def get(self, bucket: str, key: str, start: int, last: int | None) -> bytes: ...
    def put(self, bucket: str, key: str, file: IO[bytes]) -> None: ...
    def delete(self, bucket: str, keys: Sequence[str]) -> None: ...


@dataclass(frozen=True)
class ObjectStore(FileSystem):
    """Its failures are FileNotFoundError and StoreError, which name the URL."""

    requests: Requests

    def check_access(self, url: str) -> None:
        """Fails unless the bucket exists, and `url` can be read or listed as a prefix."""
        if not self.status(url):
            with _store_errors(url):
                next(self.requests.list(*locate(url), is_shallow=True), None)

    def status(self, url: str) -> FileStatus | None:
        bucket, key = locate(url)
        if not key or key.endswith("/"):
            return None
        with _store_errors(url):
            found = self.requests.head(bucket, key)
        return found and FileStatus(url, *found[1:])

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileStatus]:
        folder = folder.rstrip("/") + "/"
        bucket, prefix = locate(folder)
        with _store_errors(folder):
            for key, size, modified in self.requests.list(bucket, prefix, is_shallow=depth == 1):
                below = key.removeprefix(prefix)
                # Consoles stand for a folder with an empty object whose name ends in a slash.
                if not key.endswith("/") and (depth is None or below.count("/") < depth):
                    yield FileStatus(folder + below, size, modified)

    def read_range(self, url: str, start: int, size: int | None) -> bytes:
        with _store_errors(url):
            return self.requests.get(*locate(url), start, size and start + size - 1)

    def read_listed(self, listed: FileStatus) -> bytes | None:
        data = self.read_range(listed.path, 0, None)
        return data if self.status(listed.path) == listed else None

    def read_each(self, read: Callable[[T], R], items: Sequence[T]) -> list[R]:
        with ThreadPoolExecutor(_REQUESTS) as pool:
            return list(pool.map(read, items))

    def remove(self, urls: Sequence[str]) -> None:
        with _store_errors(urls[0]):
            self.requests.delete(locate(urls[0])[0], [locate(url)[1] for url in urls])

    def remove_tree(self, folder: str) -> None:
        if urls := [found.path for found in self.walk(folder)]:
            self.remove(urls)

    def open(self, url: str) -> BinaryIO:
        return io.BufferedReader(_Download(self, url), _READ_AHEAD)

    def create(self, url: str) -> BinaryIO:
        return cast(BinaryIO, _Upload(self, url))


def answered(ask: Callable[[str], T], url: str) -> T:
    """What `ask(url)` returns or raises; after PATIENCE, TimeoutError("no answer in N seconds")."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(ask(url))
        except Exception as error:
            answer.set_exception(error)

    # Clients go on trying for minutes, and the process would wait for an executor's thread.
    threading.Thread(target=work, daemon=True).start()
    try:
        return answer.result(PATIENCE)
    except TimeoutError:
        raise TimeoutError(f"no answer in {PATIENCE} seconds") from None


def locate(url: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


@contextmanager
def _store_errors(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such object", url) from None
    except Exception as error:  # the clients, and what they are built on, share no base class
        reason = str(error).rstrip(".")
        raise StoreError(f"the request for {url} failed: {reason}.\n{ADVICE}") from None


class _Download(io.RawIOBase):
    """A seekable stream over an object. Each read is one request for a range."""

    def __init__(self, store: ObjectStore, url: str) -> None:
        self._store, self._url = store, url
        self._position = 0
        self._end: int | None = None  # nothing lies at or past it; saves a request that finds so

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            if not (found := self._store.status(self._url)):
                raise FileNotFoundError(errno.ENOENT, "No such object", self._url)
            offset += found.size
        self._position = offset + self._position * (whence == io.SEEK_CUR)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._read(None)

    def _read(self, size: int | None) -> bytes:
        if size == 0 or (self._end is not None and self._position >= self._end):
            return b""
        data = self._store.read_range(self._url, self._position, size)
        self._position += len(data)
        if len(data) != size:
            self._end = self._position
        return data


class _Upload(SpooledTemporaryFile[bytes]):
    """Becomes an object, all at once, when its `with` block ends without an exception."""

    def __init__(self, store: ObjectStore, url: str) -> None:
        super().__init__(_IN_MEMORY)
        self._store, self._url = store, url

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.seek(0)
                with _store_errors(self._url):
                    self._store.requests.put(*locate(self._url), self)
        finally:
            self.close()
