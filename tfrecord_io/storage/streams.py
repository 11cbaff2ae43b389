"""File objects for a store: one that reads by ranges, and one that uploads as it is written."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tfrecord_io.storage.requests import PART, Parts, Requests, locate, store_errors

_GZIP_MAGIC = b"\x1f\x8b"
_PACKED_READ = 4 << 20
#: S3 takes 10,000 parts, so they grow by PART after each of this many. That reaches 880 GiB.
_EQUAL_PARTS = 1000


def is_packed(encoding: str | None) -> bool:
    """Returns whether this Content-Encoding is gzip. Raises for any other compression."""
    names = {name.strip() for name in (encoding or "").lower().split(",")}
    if names & {"br", "compress", "deflate", "zstd"}:
        raise ValueError(f"it has Content-Encoding: {encoding}, but only gzip can be unpacked")
    return bool(names & {"gzip", "x-gzip"})


class Download(io.RawIOBase):
    """A seekable stream over an object's content. Each read is one request for a range.

    A response may show that the object is packed. From then on it is read through gzip, unless
    `as_stored` says to leave it so.
    """

    def __init__(self, requests: Requests, url: str, as_stored: bool = False) -> None:
        self._requests, self._url, self._as_stored = requests, url, as_stored
        self._position = 0
        self._end: int | None = None  # nothing lies at or past it; saves a request that finds so
        self._unpacked: gzip.GzipFile | None = None
        self.version: str | None = None  # as the last response gave it

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._size()
        self._position = offset + self._position * (whence == io.SEEK_CUR)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self.read()

    def read(self, size: int = -1) -> bytes:
        if size == 0 or (self._end is not None and self._position >= self._end):
            return b""
        data = b"" if self._unpacked else self._get(size)
        if self._unpacked:
            with _damage():
                self._unpacked.seek(self._position)
                data = self._unpacked.read(size)
        self._position += len(data)
        if len(data) != size:
            self._end = self._position
        return data

    def _get(self, size: int) -> bytes:
        last = self._position + size - 1 if size > 0 else None
        with store_errors(self._url):
            reply = self._requests.get(*locate(self._url), self._position, last)
        self.version = reply.version
        if reply.data:
            is_whole = self._position == 0 and len(reply.data) != size
            self._learn(reply.encoding, reply.data if is_whole else None)
        elif self._position and not self._as_stored:  # a packed object's content may reach here
            self._size()
        return reply.data

    def _size(self) -> int:
        with store_errors(self._url):
            if not (found := self._requests.head(*locate(self._url))):
                raise FileNotFoundError
        self._learn(found.encoding)
        with _damage():
            return self._unpacked.seek(0, io.SEEK_END) if self._unpacked else found.size

    def _learn(self, encoding: str | None, whole: bytes | None = None) -> None:
        """Decides whether to unpack. `whole` is the stored object, if that is at hand."""
        if self._as_stored or self._unpacked:
            return
        with store_errors(self._url):
            self._as_stored = not is_packed(encoding)
        if self._as_stored:
            return
        stored = io.BytesIO(whole) if whole else Download(self._requests, self._url, True)
        unpacked = gzip.GzipFile(fileobj=io.BufferedReader(stored, _PACKED_READ))
        # Some tools give a .gz file this header as it is, and others pack it a second time.
        with _damage():
            self._as_stored = self._url.lower().endswith(".gz") and unpacked.read(2) != _GZIP_MAGIC
        self._unpacked = None if self._as_stored else unpacked


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OSError(f"it has Content-Encoding: gzip, and can't be unpacked: {error}") from None


class Upload(io.BufferedIOBase):
    """A stream that becomes an object when its `with` block ends without an exception.

    It holds one part in memory, and nothing on the disk.
    """

    def __init__(self, requests: Requests, url: str) -> None:
        self._requests, self._url = requests, url
        self._waiting = bytearray()
        self._parts: Parts | None = None
        self._sent = self._size = 0  # parts, and bytes that were written

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        view = memoryview(data)
        rest = view.cast("B") if view.nbytes else memoryview(b"")
        self._size += len(rest)
        while len(rest) > (room := PART * (1 + self._sent // _EQUAL_PARTS) - len(self._waiting)):
            self._waiting += rest[:room]
            rest = rest[room:]
            self._send()
        self._waiting += rest
        return view.nbytes

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._complete()
        finally:
            if self._parts:
                with suppress(Exception):  # the failure that led here is the one to report
                    self._parts.abort()
            self.close()

    def _send(self) -> None:
        with store_errors(self._url):
            self._parts = self._parts or self._requests.put_in_parts(*locate(self._url))
            self._parts.add(self._take())
        self._sent += 1

    def _complete(self) -> None:
        with store_errors(self._url):
            if self._parts:
                self._parts.add(self._take())
                self._parts.complete()
                self._parts = None
            else:
                self._requests.put(*locate(self._url), self._take(), over=None)

    def _take(self) -> bytes:
        part, self._waiting = bytes(self._waiting), bytearray()
        return part
