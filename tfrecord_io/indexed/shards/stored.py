"""Reads a shard as it is stored, which may be gzipped or in an object store."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, BinaryIO

from tfrecord_io.codec import crc32c
from tfrecord_io.dataset_files import file_size, open_binary
from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import Shard

_GZIP: Any = gzip
_GZIP_ERRORS: tuple[type[Exception], ...] = (EOFError, gzip.BadGzipFile, zlib.error)
if find_spec("isal"):  # twice as fast, and a training host need not have it
    from isal import igzip, isal_zlib

    _GZIP, _GZIP_ERRORS = igzip, (*_GZIP_ERRORS, isal_zlib.error)  # type: ignore[arg-type]


def check_size(path: str, expected: int) -> None:
    if (size := file_size(path, client=True)) != expected:
        raise DatasetError(f"{path} has {size:,} bytes, and should have {expected:,}.")


@contextmanager
def unpacking(path: str, shard: Shard, compression: str) -> Iterator[Callable[[int], bytes]]:
    """Yields a `read` function. Read to the end, since the checksum is checked afterwards."""
    with open_binary(path, client=True) as file:
        stored = _Checksummed(file)
        try:
            yield (_GZIP.open(stored) if compression == "gzip" else stored).read
        except _GZIP_ERRORS as error:
            raise DatasetError(f"{path} can't be unpacked: {error}.") from None
    if stored.crc32c != shard.crc32c:
        raise DatasetError(f"{path} has checksum {stored.crc32c}, and should have {shard.crc32c}.")


class _Checksummed(io.RawIOBase):
    """A stream that keeps the checksum of what has been read from it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.crc32c = 0

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self.crc32c = crc32c.extend(self.crc32c, data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
