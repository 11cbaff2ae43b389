"""Which bytes of delimited text lie inside quoted cells, worked out for a whole buffer at once.

Only a run of an odd number of quotes changes anything. At the start of a cell it opens or closes
a quoted cell; anywhere else it leaves the text outside, whether it closes a cell or is literal. So
the state after a run is the parity of the first kind since the last of the second.
"""

from dataclasses import dataclass

import numpy as np

from readers.options import ReadOptions
from readers.values.text import byte_set, find_byte, line_offsets

QUOTE = ord('"')
_REACH = 1 << 16  # bytes that `skip` looks at for one position at a time


@dataclass(frozen=True)
class CsvSyntax:
    """What bytes mean between cells."""

    edge: np.ndarray  # ends a cell
    blank: np.ndarray  # pads a cell

    @classmethod
    def of(cls, delimiters: bytes) -> "CsvSyntax":
        edge = byte_set(b"\r\n" + (b" \t" if delimiters == b" " else delimiters))
        return cls(edge, byte_set(b" \t") & ~edge)


def skip(data: np.ndarray, at: np.ndarray, step: int, over: np.ndarray) -> np.ndarray:
    """Moves each position by `step` while its byte is in `over`. `data` ends in a line break."""
    at = at.copy()
    moving, reach = np.flatnonzero(over[data[at]]), 1
    while len(moving):  # each round looks twice as far, so that one long run takes few
        ahead = at[moving, None] + step * np.arange(1, reach + 1)  # [moving, reach]
        passed = np.logical_and.accumulate(over[data.take(ahead, mode="wrap")], 1).sum(1)
        at[moving] += step * np.minimum(passed + 1, reach)
        moving, reach = moving[passed == reach], min(2 * reach, _REACH)
    return at


@dataclass(frozen=True)
class Quotes:
    """The quoted cells of a text."""

    bounds: np.ndarray  # where each opens and closes, in turn; the last may never close
    strays: np.ndarray  # closing quotes that have more of the cell after them

    def inside(self, at: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, at, "right") & 1 == 1


NO_QUOTES = Quotes(np.empty(0, np.int64), np.empty(0, np.int64))


def find_quotes(data: np.ndarray, marks: np.ndarray, syntax: CsvSyntax) -> Quotes:
    """The quoted cells of `data`, given the positions of the quote characters that count."""
    if len(marks) == 0:
        return NO_QUOTES
    gaps = np.flatnonzero(np.diff(marks) != 1)
    first, last = marks[np.append(0, gaps + 1)], marks[np.append(gaps, len(marks) - 1)]  # [runs]
    odd = (last - first) & 1 == 0
    leading = syntax.edge[data[skip(data, first - 1, -1, syntax.blank)]]  # -1 wraps to a break
    toggles = np.cumsum(odd & leading)
    after = (toggles - np.maximum.accumulate(np.where(odd & ~leading, toggles, 0))) & 1 == 1
    before = np.append(False, after[:-1])
    closing = last[~after & (before | leading)]
    ends_cell = syntax.edge[data[skip(data, closing + 1, 1, syntax.blank)]]
    return Quotes(first[before != after], closing[~ends_cell])


def well_formed(data: np.ndarray, marks: np.ndarray, syntax: CsvSyntax) -> Quotes | None:
    """The usual case, quickly: quotes open and close in turn, at a cell's edge or doubled."""
    beside = syntax.edge | byte_set(b'"')
    if (
        beside.take(data.take(marks[::2] - 1)).all()
        and beside.take(data[1:].take(marks[1::2])).all()
    ):
        return Quotes(marks, NO_QUOTES.strays)
    return None


def next_record(text: bytes, options: ReadOptions) -> int:
    """How far into `text`, which starts a line, a record seems to start.

    Read from the wrong side of a quote, opening quotes look like closing ones with text after
    them, or closing quotes look literal. A wrong guess costs time, and nothing else.
    """
    if not options.dialect.quoting or b'"' not in text:
        return 0
    if escape := options.dialect.escape_byte:
        text = text.replace(2 * escape, b"__").replace(escape + b'"', b"__")
    data = np.frombuffer(b'" ' + text + b"\n", np.uint8)
    marks = find_byte(data, QUOTE)
    syntax = CsvSyntax.of((options.dialect.separator or ",;|\t").encode())
    if_inside, if_outside = find_quotes(data, marks, syntax), find_quotes(data, marks[1:], syntax)
    if len(if_inside.bounds) < 2 or len(if_inside.strays) > len(if_outside.strays):
        return 0
    closes = if_inside.bounds[1]
    if len(if_inside.strays) == len(if_outside.strays) and closes in if_outside.bounds[1::2]:
        return 0  # that quote closes a cell which opens within the text
    ends = line_offsets(text)[1:-1]
    ends = ends[~if_inside.inside(ends + 1)]  # each line's last byte, as a position in `data`
    return int(ends[0]) if len(ends) else 0
