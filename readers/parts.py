"""Fetches the bytes of a chunk's spans, as parts for a format to parse."""

import io
import re
from codecs import BOM_UTF8
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

import numpy as np

from readers.chunks import Span
from readers.errors import BuildError
from readers.formats import Fault, Format, Part, format_named
from readers.options import MAX_ROW_BYTES, ReadOptions
from readers.storage import FileStatus, Storage
from readers.text import first_invalid_byte, line_offsets
from readers.unpacking import blocks, check_unchanged, is_plain, read_whole, reading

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


def fetch(span: Span, as_text: frozenset[str], options: ReadOptions, storage: Storage) -> Fetched:
    form, file = format_named(span.file.format), span.file
    fetched = _fetch_side(span, file.status, form, as_text, options, storage)
    if file.aligned:
        target = _fetch_side(span.aligned or span, file.aligned, form, as_text, options, storage)
        if target.fault:
            raise BuildError(f"{file.aligned.path}: {target.fault.problem}")
        if fetched.fault:
            raise BuildError(f"{file.path}: {fetched.fault.problem}")
        part = replace(fetched.part, aligned=target.part)
        return Fetched(part, fetched.start + target.start, fetched.stop + target.stop)
    return fetched


def row_too_long(path: str) -> BuildError:
    return BuildError(
        f"{path} has a row of more than {MAX_ROW_BYTES >> 20} MB, which is the limit.\n"
        "If a stray quote runs its lines together, use --no-quoting."
    )


def _fetch_side(
    span: Span,
    status: FileStatus,
    form: Format,
    as_text: frozenset[str],
    options: ReadOptions,
    storage: Storage,
) -> Fetched:
    encoding = options.dialect.encoding if form.text else None
    path, source = status.path, span.source
    open_first = partial(_open_start, span.file.first, encoding, storage)
    if source is None:
        data = read_whole(status, encoding, storage)
        text = data.removeprefix(BOM_UTF8) if form.text else b""
        part = Part(path, partial(io.BytesIO, data), text, 0, None, as_text, None, open_first)
        return _checked(part, 0, len(data))
    opener = partial(storage.open, source.path)
    if not form.text:
        check_unchanged(status, storage)
        return Fetched(Part(path, opener, b"", span.start, span.stop, as_text), 0, source.size)
    with reading(source, storage) if source.path == path else opener() as file:
        mark = len(BOM_UTF8) * (file.read(3) == BOM_UTF8)
        start, stop = _bounds(file, span, form, options)
        file.seek(begin := max(start, mark))
        text = file.read(max(stop - begin, 0))
    end = None if stop == source.size else stop - mark
    part = Part(path, opener, text, begin - mark, end, as_text, None, open_first)
    return _checked(part, start, stop)


def _open_start(status: FileStatus, encoding: str | None, storage: Storage) -> BinaryIO:
    if is_plain(status.path, encoding):
        return storage.open(status.path)
    with closing(blocks(status, encoding, storage)) as unpacked:
        return io.BytesIO(next(unpacked, b""))


def _bounds(file: BinaryIO, span: Span, form: Format, options: ReadOptions) -> tuple[int, int]:
    if span.file.aligned:
        return span.start, span.stop
    start = span.start
    if start and not span.exact:
        start = _record_start(file, start, span, form, options)
    return start, max(start, _record_start(file, span.stop, span, form, options))


def _record_start(file: BinaryIO, near: int, span: Span, form: Format, options: ReadOptions) -> int:
    """Where the first record at or after `near` seems to start."""
    start = _line_start(file, near, span.file.path)
    if form.next_record:
        file.seek(start)
        if further := form.next_record(file.read(_WINDOW), options):
            return _line_start(file, start + further, span.file.path)
    return start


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
    if part.start == 0 and _NUL_IN_FIRST_LINE.match(text):  # as in UTF-16
        invalid = 0
    if invalid is None:
        return Fetched(part, start, stop)
    offsets = line_offsets(text)
    line = int(np.searchsorted(offsets, invalid, "right"))
    problem = (
        "this is not UTF-8 text.\nName the file's encoding with --encoding, such as utf-16, "
        "cp1252 or latin-1. If it is not text, name its format with --format."
    )
    valid = text[: offsets[line - 1]]
    part = replace(part, text=valid, stop=part.start + len(valid))
    return Fetched(part, start, stop, Fault(line, "not UTF-8", problem, fatal=True))
