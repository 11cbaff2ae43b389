"""Reads a file's bytes, decompressed and in UTF-8. Any failure is a BuildError that names it."""

import codecs
import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from readers.errors import BuildError
from readers.options import MAX_SAMPLE_BYTES
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_BLOCK = 4 << 20  # large enough that Python's share of a copy is nothing
_DAMAGE = (OSError, EOFError, UnicodeError, isal_zlib.error, pa.ArrowException)


def compression_of(path: str) -> str | None:
    return _COMPRESSIONS.get(path.rpartition(".")[2].lower())


def is_plain(path: str, encoding: str | None) -> bool:
    """Whether the file can be read where it lies. Binary files have no encoding."""
    return compression_of(path) is None and not _needs_decoding(encoding)


def read_whole(status: FileStatus, encoding: str | None) -> bytes:
    if status.size > MAX_SAMPLE_BYTES:
        raise _too_large(status.path)
    if not is_plain(status.path, encoding):
        whole = io.BytesIO()
        for block in blocks(status, encoding):
            if whole.tell() + whole.write(block) > MAX_SAMPLE_BYTES:
                raise _too_large(status.path)
        return whole.getvalue()
    try:
        data = storage.read_listed(status)
    except OSError as error:
        check_unchanged(status)
        raise _unreadable(status.path, error) from None
    if data is None:
        raise InputChanged(status.path)
    return data


def blocks(status: FileStatus, encoding: str | None) -> Generator[bytes]:
    """The file from start to end, a few megabytes at a time."""
    with open_input(status) as file:
        try:
            stream = _unpacked(file, compression_of(status.path))
            if _needs_decoding(encoding):
                text = io.TextIOWrapper(stream, encoding, newline="")
                yield from map(str.encode, iter(lambda: text.read(_BLOCK), ""))
            else:
                yield from iter(lambda: stream.read(_BLOCK), b"")
        except _DAMAGE as error:  # type: ignore[misc]
            check_unchanged(status)
            raise _damaged(status.path, encoding, error) from None


def seekable(status: FileStatus, encoding: str | None, scratch: Scratch) -> FileStatus:
    """A file with the same content that can be read at any offset: itself, or one in scratch."""
    if is_plain(status.path, encoding):
        return status
    path, size = scratch.new_path(), 0
    with storage.create(path) as copy:
        for block in blocks(status, encoding):
            copy.write(block)
            size += len(block)
    return FileStatus(path, size, status.modified)


class InputChanged(BuildError):
    """A file changed after it was listed. It is never skipped: the others may be stale too."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} changed during the build.\nBuild again once nothing writes to it."
        )


@contextmanager
def open_input(status: FileStatus) -> Iterator[BinaryIO]:
    """Opens an input, and checks afterwards that it is still the file that was listed."""
    try:
        with storage.open(status.path) as file:
            yield file
    except OSError as error:
        check_unchanged(status)
        raise _unreadable(status.path, error) from None
    check_unchanged(status)


def check_unchanged(status: FileStatus) -> None:
    if storage.status(status.path) != status:
        raise InputChanged(status.path)


@cache
def _needs_decoding(encoding: str | None) -> bool:
    return encoding is not None and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig")


def _unpacked(file: BinaryIO, compression: str | None) -> BinaryIO:
    if compression == "gzip":  # ISA-L is about three times as fast as Arrow's zlib
        return igzip.open(file, "rb")
    return pa.CompressedInputStream(file, compression) if compression else file


def _unreadable(path: str, error: OSError) -> BuildError:
    return BuildError(f"{path} can't be read: {error.strerror or error}.")


def _too_large(path: str) -> BuildError:
    return BuildError(
        f"{path} holds more than {MAX_SAMPLE_BYTES >> 20:,} MB, which is the limit for a file "
        "that is read whole.\nCut it into smaller files, or read its rows with --sequence-id."
    )


def _damaged(path: str, encoding: str | None, error: Exception) -> BuildError:
    if isinstance(error, UnicodeError):
        return BuildError(f"{path} is not {encoding} text.\nName its encoding with --encoding.")
    return BuildError(f"{path} is damaged or cut short: {error}.\nCopy or download it again.")
