"""Lines of UTF-8 text, found a buffer at a time. A line ends in LF, CRLF or CR."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.memory import (
    address,
    bytes_between,
    load8,
    trailing_zeros,
    without_lowest_bit,
)

LF, CR = 10, 13
ANY_BREAK = b"\r\n"  # the bytes that may end a line; only LF where a lone CR is part of the text
_SHORT_LINE = 16  # a text whose lines average fewer bytes is searched twice


def byte_set(members: bytes) -> np.ndarray:
    """Returns a table of 256 booleans that is true for each byte in `members`."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def buffers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the offsets of large strings, from zero, and the bytes that they index."""
    return arrays.bounds(cells), arrays.octets(cells)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Returns a mask of the cells that hold a match of the regular expression."""
    return np.asarray(pc.match_substring_regex(cells, pattern))


def find_escapes(data: np.ndarray, escape: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions of `escape`, and a mask of those before a quote or an escape."""
    at = np.flatnonzero(data == escape)
    order = np.arange(len(at))
    run_start = np.maximum.accumulate(np.where(np.diff(at, prepend=-2) != 1, order, 0))
    return at, ((order - run_start) & 1 == 0) & np.isin(data[at + 1], (ord('"'), escape))


def line_offsets(text: bytes, breaks: bytes = ANY_BREAK) -> np.ndarray:
    """Returns the offset at which each line starts, and then the length of the text."""
    data, offsets = np.frombuffer(text, np.uint8), np.empty(len(text) // _SHORT_LINE + 2, np.int64)
    while (count := _find_lines(address(data), len(data), offsets)) > len(offsets):
        offsets = np.empty(count, np.int64)
    offsets = offsets[:count]
    if CR in breaks:
        return offsets
    return np.delete(offsets, np.flatnonzero(data[offsets[1:-1] - 1] == CR) + 1)


@kernel
def _find_lines(text: int, size: int, offsets: np.ndarray) -> int:
    """Writes as many line offsets as fit, and returns how many there are in all."""
    offsets[0], count, at = 0, 1, 0
    while at + 64 < size:  # a bit for each of 64 bytes; a CR's depends on the byte after it
        returns = bytes_between(text + at, CR, CR) & ~bytes_between(text + at + 1, LF, LF)
        ends = bytes_between(text + at, LF, LF) | returns
        while ends:
            if count < len(offsets):
                offsets[count] = at + trailing_zeros(ends) + 1
            ends, count = without_lowest_bit(ends), count + 1
        at += 64
    for end in range(at + 1, size + 1):
        byte = load8(text + end - 1)
        if end == size or byte == LF or (byte == CR and load8(text + end) != LF):
            if count < len(offsets):
                offsets[count] = end
            count += 1
    return count


def count_breaks(text: bytes) -> int:
    """Returns the number of line breaks in a short text."""
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def slices(text: bytes, offsets: np.ndarray) -> pa.Array:
    """Returns the slices of `text` between `offsets`, as strings that share its memory."""
    return arrays.binary(offsets, text).view(pa.large_string())


def split_lines(text: bytes, breaks: bytes = ANY_BREAK) -> pa.Array:
    """Returns every line, including blank ones, as a large_string without its line break."""
    return pc.ascii_rtrim(slices(text, line_offsets(text, breaks)), "\r\n")


def first_invalid_byte(text: bytes) -> int | None:
    """Returns the offset of the first byte that is not UTF-8, or None."""
    try:
        slices(text, np.array([0, len(text)])).validate(full=True)  # quick, and needs no copy
    except pa.ArrowInvalid:
        try:
            text.decode()
        except UnicodeDecodeError as error:
            return error.start
    return None
