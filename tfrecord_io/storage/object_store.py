"""A file system made of the few requests that every object store has."""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import BinaryIO, TypeVar, cast

from tfrecord_io.storage.filesystem import FileStatus
from tfrecord_io.storage.requests import Entry, Requests, locate, store_errors
from tfrecord_io.storage.streams import Download, Upload, is_packed

T = TypeVar("T")

#: The least that one request reads: about what a store sends in the time it takes to answer.
_READ_AHEAD = 4 << 20
#: Seconds that a store has for its first answer. The search for credentials may take thirty.
PATIENCE = 40


@dataclass(frozen=True)
class ObjectStore:
    """A store as a file system. It raises FileNotFoundError, FileExistsError or StoreError."""

    requests: Requests

    def check_access(self, url: str) -> None:
        """Raises unless the bucket exists, and `url` can be read or listed as a folder."""
        if not self.status(url):
            with store_errors(url):
                next(self.requests.list(*locate(_as_folder(url)), is_shallow=True), None)

    def status(self, url: str) -> FileStatus | None:
        bucket, key = locate(url)
        if not key or key.endswith("/"):
            return None
        with store_errors(url):
            found = self.requests.head(bucket, key)
        return found and FileStatus(url, found.size, found.version)

    def walk(self, folder: str, depth: int | None = None) -> Iterator[FileStatus]:
        folder = _as_folder(folder)
        prefix = locate(folder)[1]
        for entry in self._list(folder, is_shallow=depth == 1):
            below = entry.key.removeprefix(prefix)
            # Consoles stand for a folder with an empty object whose name ends in a slash.
            if not entry.key.endswith("/") and (depth is None or below.count("/") < depth):
                yield FileStatus(folder + below, entry.size, entry.version)

    def last_written(self, folder: str) -> float:
        entries = self._list(_as_folder(folder), is_shallow=False)
        return max((entry.modified for entry in entries), default=0)

    def is_packed(self, url: str) -> bool:
        with store_errors(url):
            found = self.requests.head(*locate(url))
            return bool(found and is_packed(found.encoding))

    def read_range(self, url: str, start: int, size: int) -> bytes:
        download = Download(self.requests, url)
        download.seek(start)
        return download.read(size)

    def read_listed(self, listed: FileStatus) -> bytes | None:
        download = Download(self.requests, listed.path)
        data = download.read()
        is_same = download.version == listed.version or self.status(listed.path) == listed
        return data if is_same else None

    def remove(self, urls: Sequence[str]) -> None:
        keys, step = [locate(url)[1] for url in urls], self.requests.deleted_at_once
        for start in range(0, len(keys), step):
            with store_errors(urls[0]):
                self.requests.delete(locate(urls[0])[0], keys[start : start + step])

    def remove_tree(self, folder: str) -> None:
        self.remove([found.path for found in self.walk(folder)])

    def open(self, url: str) -> BinaryIO:
        return io.BufferedReader(Download(self.requests, url), _READ_AHEAD)

    def create(self, url: str) -> BinaryIO:
        return cast(BinaryIO, Upload(self.requests, url))

    def write_over(self, url: str, data: bytes, version: str) -> None:
        with store_errors(url):
            self.requests.put(*locate(url), data, over=version)

    def _list(self, folder: str, is_shallow: bool) -> Iterator[Entry]:
        with store_errors(folder):
            yield from self.requests.list(*locate(folder), is_shallow)


def answered(ask: Callable[[str], T], url: str) -> T:
    """Returns `ask(url)`, or raises TimeoutError if that takes more than PATIENCE seconds."""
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


def _as_folder(url: str) -> str:
    """Returns the URL with a closing slash, without which S3's directory buckets won't list."""
    return url.rstrip("/") + "/"
