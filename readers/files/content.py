"""Reads a file as its format needs it. Any failure is a BuildError that names the file."""

import codecs
import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import BinaryIO

import webencodings

from readers.errors import BuildError
from readers.files.compression import DAMAGE, compression_of, unpacked
from readers.files.lines import with_short_lines
from readers.formats import Format
from readers.options import MAX_SAMPLE_BYTES
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_BLOCK = 4 << 20  # large enough that Python's share of a copy is nothing
_HEAD = 1 << 12  # bytes that a format's hooks are shown


@dataclass(frozen=True)
class ContentReader:
    """Reads files of one format, decompressing them and converting text to UTF-8."""

    form: Format
    encoding: str

    def read_whole(self, status: FileStatus) -> bytes:
        if status.size > MAX_SAMPLE_BYTES:
            raise _too_large(status.path)
        try:
            data = storage.read_listed(status)
        except OSError as error:
            raise _unreadable(status, error) from None
        if data is None:
            raise InputChanged(status.path)
        if self._is_plain(status, data[:_HEAD]):
            return data
        whole = io.BytesIO()
        for block in self._blocks(status, io.BytesIO(data)):
            if whole.tell() + whole.write(block) > MAX_SAMPLE_BYTES:
                raise _too_large(status.path)
        return whole.getvalue()

    def open_start(self, status: FileStatus) -> BinaryIO:
        """Opens the file's content, or at least its first megabytes."""
        if self._opens_plain(status):
            return storage.open(status.path)
        with closing(self._streamed(status)) as blocks:
            return io.BytesIO(next(blocks, b""))

    def seekable(self, status: FileStatus, scratch: Scratch) -> FileStatus:
        """Returns a seekable file of the content: the file itself, or a copy in scratch."""
        if self._opens_plain(status) and not storage.is_packed(status.path):
            return status
        path, size = scratch.new_path(), 0
        with storage.create(path) as copy:
            for block in self._streamed(status):
                copy.write(block)
                size += len(block)
        return FileStatus(path, size, status.version)

    def unpacked_size(self, status: FileStatus, limit: int) -> int:
        """Returns the content's size, stopping past `limit`. `scan` reports any damage."""
        may_be_packed = self.form.compression or compression_of(status.path)
        if not (may_be_packed or (status.size > _HEAD and storage.is_packed(status.path))):
            return status.size
        size = 0
        with suppress(BuildError), closing(self._streamed(status)) as blocks:
            while size <= limit and (block := next(blocks, b"")):
                size += len(block)
        return size

    def _opens_plain(self, status: FileStatus) -> bool:
        with open_input(status) as file:
            return self._is_plain(status, file.read(_HEAD))

    def _streamed(self, status: FileStatus) -> Generator[bytes]:
        """Yields the content from start to end, a few megabytes at a time."""
        with open_input(status) as file:
            yield from self._blocks(status, file)

    def _is_plain(self, status: FileStatus, head: bytes) -> bool:
        if self._compression(status, head):
            return False
        return not self.form.text or (
            _encoding(head[:3], self.encoding) == "utf-8" and not self.form.needs_recoding(head)
        )

    def _compression(self, status: FileStatus, head: bytes) -> str | None:
        named = compression_of(status.path)
        return named or (self.form.compression(head) if self.form.compression else None)

    def _blocks(self, status: FileStatus, file: BinaryIO) -> Iterator[bytes]:
        path, encoding = status.path, self.encoding
        try:
            compression = self._compression(status, file.read(_HEAD))
            file.seek(0)
            stream = unpacked(file, compression)
            blocks: Iterator[bytes] = iter(lambda: stream.read(_BLOCK), b"")
            if self.form.text:
                first, blocks = _peek(blocks)
                if (encoding := _encoding(first[:3], encoding)) != "utf-8":
                    first, blocks = _peek(map(str.encode, codecs.iterdecode(blocks, encoding)))
                if self.form.recode and self.form.needs_recoding(first[:_HEAD]):
                    blocks = self.form.recode(blocks)
                blocks = with_short_lines(filter(None, blocks), path)
            yield from blocks
        except UnicodeError:
            problem = f"is not {encoding} text.\nName its encoding with --encoding."
        except DAMAGE as error:  # type: ignore[misc]
            reason = str(error).rstrip(".")
            problem = f"is damaged or truncated: {reason}.\nCopy or download it again."
        except ValueError as error:
            problem = str(error)
            path += ":"
        else:
            return
        check_unchanged(status)
        raise BuildError(f"{path} {problem}")


class InputChanged(BuildError):
    """A file changed after it was listed. Never skipped, since others may be stale too."""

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
        raise _unreadable(status, error) from None
    check_unchanged(status)


def check_unchanged(status: FileStatus) -> None:
    if storage.status(status.path) != status:
        raise InputChanged(status.path)


@lru_cache
def _encoding(start: bytes, given: str) -> str:
    """Returns the encoding that the byte order mark shows, or `given`. Can't detect UTF-32."""
    name = codecs.lookup(given).name.removesuffix("-sig")
    if name.startswith("utf-32"):
        return name
    return webencodings.decode(start, webencodings.Encoding(name, codecs.lookup("ascii")))[1].name


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(blocks, b"")
    return first, chain([first], blocks)


def _unreadable(status: FileStatus, error: OSError) -> BuildError:
    """Returns the error for an unreadable file. Raises InputChanged if the file changed."""
    check_unchanged(status)
    return BuildError(f"{status.path} can't be read: {error.strerror or error}.")


def _too_large(path: str) -> BuildError:
    return BuildError(
        f"{path} holds more than {MAX_SAMPLE_BYTES >> 20:,} MB, which is the limit for a file that "
        "is read whole.\nSplit it into smaller files. If it is a table, read its rows with "
        "--sequence-id in place of --per-file."
    )
