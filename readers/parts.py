"""Fetches the bytes of a chunk's files, as parts for a format to parse."""

import io
import re
from codecs import BOM_UTF8
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

import numpy as np

from readers.chunks import Chunk, Span
from readers.errors import BuildError
from readers.formats import Fault, Part, format_named
from readers.options import MAX_ROW_BYTES, ReadOptions
from readers.text import first_invalid_byte, line_offsets
from readers.unpacking import blocks, check_unchanged, is_plain, read_whole, reading
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_WINDOW = 1 << 15  # text after a cut: enough rows to tell whether the cut is inside quotes
# No cut falls before a blank row, so the chunk with a file's last row knows that it is the last.
_BREAK_BEFORE_ROW = re.compile(rb"[\r\n](?=[ \t,;|]*+[^\r\n])")
_NUL_IN_FIRST_LINE = re.compile(rb"[^\r\n\0]{0,256}+\0")


@dataclass(slots=True)
class Fetched:
    """A part, with where it lies in its file."""

    part: Part
    start: int  # bytes of the unpacked file, with any byte order mark
    stop: int
    fault: Fault | None = None  # the part's text ends before this


class Fetcher:
    """Fetches the files of one chunk."""

    def __init__(self, chunk: Chunk, as_text: frozenset[str], options: ReadOptions) -> None:
        self._run, self._span, self._as_text = chunk.run, chunk.span, as_text
        self._options = options
        self._form = format_named(chunk.run.format)
        self._encoding = options.dialect.encoding if self._form.text else None
        self._open_first = partial(_open_start, chunk.run.first, self._encoding)

    def fetch(self, place: int) -> Fetched:
        span, status = self._span, self._run.status(place)
        fetched = self._stretch(span, status) if span else self._whole(status)
        if not self._run.targets:
            return fetched
        status = self._run.targets[place]
        target = (
            self._stretch(span.aligned, status) if span and span.aligned else self._whole(status)
        )
        for side in (fetched, target):
            if side.fault:
                raise BuildError(f"{side.part.path}: {side.fault.problem}")
        part = replace(fetched.part, aligned=target.part)
        return Fetched(part, fetched.start + target.start, fetched.stop + target.stop)

    def _whole(self, status: FileStatus) -> Fetched:
        data = read_whole(status, self._encoding)
        text = data.removeprefix(BOM_UTF8) if self._form.text else b""
        opener = partial(io.BytesIO, data)
        part = Part(status.path, opener, text, 0, None, self._as_text, None, self._open_first)
        return _checked(part, 0, len(data))

    def _stretch(self, span: Span, status: FileStatus) -> Fetched:
        path, source = status.path, span.source
        opener = partial(storage.open, source.path)
        check_unchanged(status)
        if not self._form.text:
            part = Part(path, opener, b"", span.start, span.stop, self._as_text)
            return Fetched(part, 0, source.size)
        with reading(source) if source.path == path else opener() as file:
            mark = len(BOM_UTF8) * (file.read(3) == BOM_UTF8)
            start, stop = span.start, span.stop
            if not self._run.targets:
                start = self._record_start(file, start) if start and not span.exact else start
                stop = max(start, self._record_start(file, stop))
            file.seek(begin := max(start, mark))
            text = file.read(max(stop - begin, 0))
        end = None if stop == source.size else stop - mark
        part = Part(path, opener, text, begin - mark, end, self._as_text, None, self._open_first)
        return _checked(part, start, stop)

    def _record_start(self, file: BinaryIO, near: int) -> int:
        """Where the first record at or after `near` seems to start."""
        path = self._run.paths[0]
        start = _line_start(file, near, path)
        if self._form.next_record:
            file.seek(start)
            if further := self._form.next_record(file.read(_WINDOW), self._options):
                return _line_start(file, start + further, path)
        return start


def row_too_long(path: str) -> BuildError:
    return BuildError(
        f"{path} has a row of more than {MAX_ROW_BYTES >> 20} MB, which is the limit.\n"
        "If a stray quote runs its lines together, use --no-quoting."
    )


def _open_start(status: FileStatus, encoding: str | None) -> BinaryIO:
    if is_plain(status.path, encoding):
        return storage.open(status.path)
    with closing(blocks(status, encoding)) as unpacked:
        return io.BytesIO(next(unpacked, b""))


def _line_start(file: BinaryIO, near: int, path: str) -> int:
    size = 1 << 10
    while size <= 2 * MAX_ROW_BYTES:
        file.seek(near - 1)
        window = file.read(size)
        if found := _BREAK_BEFORE_ROW.search(window):
            return near - 1 + found.end()
        if len(window) < size:
            return near - 1 + len(window)
        size *= 2
    raise row_too_long(path)


def _checked(part: Part, start: int, stop: int) -> Fetched:
    """Ends the part before its first line that is not UTF-8."""
    text = part.text
    if len(text) > MAX_ROW_BYTES and np.diff(line_offsets(text)).max() > MAX_ROW_BYTES:
        raise row_too_long(part.path)
    invalid = None if text.isascii() else first_invalid_byte(text)
    if part.start == 0 and b"\0" in text[:256] and _NUL_IN_FIRST_LINE.match(text):  # as in UTF-16
        invalid = 0
    if invalid is None:
        return Fetched(part, start, stop)
    offsets = line_offsets(text)
    line = int(np.searchsorted(offsets, invalid, "right"))
    problem = (
        "this is not UTF-8 text.\nName the file's encoding with --encoding, such as utf-16, "
        "cp1252 or latin-1. If it is a spreadsheet, save it as CSV; if it is in another format, "
        "name that with --format."
    )
    valid = text[: offsets[line - 1]]
    part = replace(part, text=valid, stop=part.start + len(valid))
    return Fetched(part, start, stop, Fault(line, "not UTF-8", problem, fatal=True))
