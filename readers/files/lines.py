"""Finds line breaks in a large file, in bounded memory. Raises for a line that is too long."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from readers.faults import row_too_long
from readers.options import MAX_ROW_BYTES
from readers.values.text import line_offsets
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_BLOCK = 4 << 20
# No cut falls before a blank row, so the chunk with a file's last row knows that it is the last.
_BREAK_BEFORE_ROW = rb"[%b](?=[ \t,;|]*+[^\r\n])"


def next_break(file: BinaryIO, start: int, path: str, stop: int | None = None) -> int:
    """Returns the offset of the next line break from `start`, else `stop` or the file's end."""
    at, size = file.seek(start), 1 << 10
    while block := file.read(size if stop is None else min(size, stop - at)):
        if breaks := [found for found in map(block.find, b"\n\r") if found >= 0]:
            return at + min(breaks)
        at, size = at + len(block), min(2 * size, _BLOCK)
        if at - start > MAX_ROW_BYTES:
            raise row_too_long(path)
    return at


def row_start(file: BinaryIO, near: int, path: str, breaks: bytes) -> int:
    """Returns the start of the first line from `near` on that is not blank, or the file's end."""
    start, size = next_break(file, near - 1, path), 1 << 10
    while size <= 2 * MAX_ROW_BYTES:
        file.seek(start)
        window = file.read(size)
        if found := re.search(_BREAK_BEFORE_ROW % breaks, window):
            return start + found.end()
        if len(window) < size:
            return start + len(window)
        size *= 2
    raise row_too_long(path)


def line_ends(source: FileStatus, path: str) -> Iterator[np.ndarray]:
    """Yields the offset after each LF, and the file's end, as a series of non-empty arrays."""
    last = 0
    with storage.open(source.path) as file:
        for start in range(0, source.size, _BLOCK):
            if start - last > MAX_ROW_BYTES:
                raise row_too_long(path)
            file.seek(start)
            ends = line_offsets(file.read(_BLOCK + 1), b"\n")[1:]  # one more shows if it ends
            if len(ends := ends[ends <= _BLOCK] + start):
                last = int(ends[-1])
                yield ends


def with_short_lines(blocks: Iterable[bytes], path: str) -> Iterator[bytes]:
    """Yields the blocks, and raises if a line in them is too long."""
    unbroken = 0
    for block in blocks:
        unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
        if unbroken > MAX_ROW_BYTES:
            raise row_too_long(path)
        yield block
