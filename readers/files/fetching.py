"""Fetches the bytes of a chunk's files, as parts for a format to parse."""

import io
import re
from codecs import BOM_UTF8
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from readers.errors import BuildError
from readers.faults import Fault, row_too_long
from readers.files.chunks import Chunk
from readers.files.compression import blocks, check_unchanged, is_plain, open_input, read_whole
from readers.formats import FilePart, format_named
from readers.options import MAX_ROW_BYTES, ReadOptions
from readers.values.text import first_invalid_byte, line_offsets
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_WINDOW = 1 << 15  # text after a cut: enough rows to tell whether the cut is inside quotes
# No cut falls before a blank row, so the chunk with a file's last row knows that it is the last.
_BREAK_BEFORE_ROW = re.compile(rb"[\r\n](?=[ \t,;|]*+[^\r\n])")
_NUL_IN_FIRST_LINE = re.compile(rb"[^\r\n\0]{0,256}+\0")


class PartFetcher:
    """Fetches the files of one chunk."""

    def __init__(self, chunk: Chunk, as_text: frozenset[str], options: ReadOptions) -> None:
        self._chunk, self._group, self._options = chunk, chunk.group, options
        self._form = format_named(chunk.group.format)
        self._encoding = options.dialect.encoding if self._form.text else None
        open_first = partial(_open_start, chunk.group.first, self._encoding)
        self._part = partial(FilePart, as_text=as_text, open_first=open_first)

    def fetch(self, position: int) -> FilePart:
        """The chunk's share of the file at this position in its group."""
        status = self._group.status(position)
        part = self._range(status, 0) if self._chunk.ranges else self._whole(status)
        part.position = position
        if self._group.targets:
            status = self._group.targets[position]
            part.aligned = self._range(status, 1) if self._chunk.ranges else self._whole(status)
            for side in (part, part.aligned):
                if side.fault:
                    raise BuildError(f"{side.path}: {side.fault.problem}")
        return part

    def _whole(self, status: FileStatus) -> FilePart:
        data = read_whole(status, self._encoding)
        text = data.removeprefix(BOM_UTF8) if self._form.text else b""
        opener = partial(io.BytesIO, data)
        return _checked(self._part(status.path, opener, text, byte_range=(0, len(data))))

    def _range(self, status: FileStatus, side: int) -> FilePart:
        path, source = status.path, self._chunk.sources[side]
        start, stop = self._chunk.ranges[side].start, self._chunk.ranges[side].stop
        opener = partial(storage.open, source.path)
        check_unchanged(status)
        if not self._form.text:
            return self._part(path, opener, b"", start, stop, byte_range=(0, source.size))
        with open_input(source) if source.path == path else opener() as file:
            mark = len(BOM_UTF8) * (file.read(3) == BOM_UTF8)
            if not self._group.targets:
                if start and not self._chunk.exact_start:
                    start = self._record_start(file, start)
                stop = max(start, self._record_start(file, stop))
            file.seek(begin := max(start, mark))
            text = file.read(max(stop - begin, 0))
        end = None if stop == source.size else stop - mark
        return _checked(self._part(path, opener, text, begin - mark, end, byte_range=(start, stop)))

    def _record_start(self, file: BinaryIO, near: int) -> int:
        """Where the first record at or after `near` seems to start."""
        path = self._group.paths[0]
        start = _line_start(file, near, path)
        if self._form.next_record:
            file.seek(start)
            if further := self._form.next_record(file.read(_WINDOW), self._options):
                return _line_start(file, start + further, path)
        return start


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


def _checked(part: FilePart) -> FilePart:
    """Ends the part before its first line that is not UTF-8."""
    text = part.text
    if len(text) > MAX_ROW_BYTES and np.diff(line_offsets(text)).max() > MAX_ROW_BYTES:
        raise row_too_long(part.path)
    invalid = None if text.isascii() else first_invalid_byte(text)
    if part.start == 0 and b"\0" in text[:256] and _NUL_IN_FIRST_LINE.match(text):  # as in UTF-16
        invalid = 0
    if invalid is None:
        return part
    offsets = line_offsets(text)
    line = int(np.searchsorted(offsets, invalid, "right"))
    problem = (
        "this is not UTF-8 text.\nName the file's encoding with --encoding, such as utf-16, "
        "cp1252 or latin-1. If it is a spreadsheet, save it as CSV; if it is in another format, "
        "name that with --format."
    )
    valid = text[: offsets[line - 1]]
    fault = Fault(line, "not UTF-8", problem, fatal=True)
    return replace(part, text=valid, stop=part.start + len(valid), fault=fault)
