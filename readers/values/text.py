"""Lines of UTF-8 text, found a buffer at a time. A line ends in LF, CRLF or CR."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfrecord_io.codec import arrays

LF, CR = 10, 13
_BLOCK = 1 << 18  # a comparison's mask of this size stays in the processor's cache


def byte_set(members: bytes) -> np.ndarray:
    """A table to look bytes up in."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def buffers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of large strings, from zero, and the bytes that they index."""
    data = arrays.content(cells) if len(cells) and cells.buffers()[2] is not None else b""
    return arrays.bounds(cells), np.frombuffer(data, np.uint8)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells hold a match of the regular expression."""
    return np.asarray(pc.match_substring_regex(cells, pattern))


def find_byte(data: np.ndarray, byte: int) -> np.ndarray:
    """Where `byte` occurs in `data`."""
    starts = range(0, len(data), _BLOCK)
    found = [np.flatnonzero(data[start : start + _BLOCK] == byte) + start for start in starts]
    return np.concatenate(found) if found else np.empty(0, np.int64)


def find_escapes(data: np.ndarray, escape: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the escape character occurs, and which of those escape a quote or another escape."""
    at = find_byte(data, escape)
    order = np.arange(len(at))
    run_start = np.maximum.accumulate(np.where(np.diff(at, prepend=-2) != 1, order, 0))
    return at, ((order - run_start) & 1 == 0) & np.isin(data[at + 1], (ord('"'), escape))


def line_offsets(text: bytes) -> np.ndarray:
    """Where each line starts, and then where the last one ends."""
    data = np.frombuffer(text, np.uint8)
    breaks = find_byte(data, LF)
    if b"\r" in text:
        returns = find_byte(data, CR)
        alone = returns[data[np.minimum(returns + 1, len(data) - 1)] != LF]
        breaks = np.union1d(breaks, alone) if len(alone) else breaks
    unfinished = [len(text)] if text and text[-1] not in (LF, CR) else []
    return np.concatenate([[0], breaks + 1, np.array(unfinished, np.int64)])


def count_breaks(text: bytes) -> int:
    """The number of line breaks in a short text."""
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def slices(text: bytes, offsets: np.ndarray, kind: pa.DataType | None = None) -> pa.Array:
    """The slices of `text` between `offsets`, as strings that share its memory."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(text)]
    return pa.Array.from_buffers(kind or pa.large_string(), len(offsets) - 1, buffers)


def split_lines(text: bytes) -> pa.Array:
    """Every line as a large_string without its line break, blank ones too."""
    return pc.ascii_rtrim(slices(text, line_offsets(text)), "\r\n")


def first_invalid_byte(text: bytes) -> int | None:
    """Where `text` stops being UTF-8, if it does."""
    try:
        slices(text, np.array([0, len(text)])).validate(full=True)  # quick, and needs no copy
    except pa.ArrowInvalid:
        try:
            text.decode()
        except UnicodeDecodeError as error:
            return error.start
    return None
