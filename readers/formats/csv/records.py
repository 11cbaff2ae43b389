"""Finds the records in delimited text, and normalises their spacing and escapes for Arrow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.options import Dialect, ReadOptions
from readers.values.text import byte_set, find_escapes, line_offsets, matches, slices

_SPACE, _TAB = b" \t"
_BREAK, _WHITE = byte_set(b"\r\n"), byte_set(b" \t")
QUOTE = ord('"')
_REACH = 1 << 16  # bytes that `skip` looks at for one position at a time


@dataclass(frozen=True)
class CsvSyntax:
    """Lookup tables of the bytes that end a cell or pad it."""

    edge: np.ndarray  # ends a cell
    blank: np.ndarray  # pads a cell

    @classmethod
    def of(cls, delimiters: bytes) -> "CsvSyntax":
        edge = byte_set(b"\r\n" + (b" \t" if delimiters == b" " else delimiters))
        return cls(edge, byte_set(b" \t") & ~edge)


@dataclass(frozen=True)
class Quotes:
    """The quoted cells of a text."""

    bounds: np.ndarray  # where each opens and closes, in turn; the last may never close
    strays: np.ndarray  # closing quotes that have more of the cell after them

    def inside(self, at: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, at, "right") & 1 == 1


NO_QUOTES = Quotes(np.empty(0, np.int64), np.empty(0, np.int64))


class CsvRecords:
    """The records of a text that starts at a record and ends in a line break."""

    def __init__(self, text: bytes, delimiter: bytes, dialect: Dialect) -> None:
        self.text, self.delimiter, self._dialect = text, delimiter, dialect
        self.data = np.frombuffer(text, np.uint8)
        self._syntax = CsvSyntax.of(delimiter)
        self._blank = _WHITE if delimiter == b" " else self._syntax.blank
        self.has_quotes = dialect.quoting and b'"' in text
        self.escape = dialect.escape_byte if self.has_quotes else b""
        self.line_offsets = line_offsets(text)
        comments = self._comment_lines()
        self.quotes = self._find_quotes(comments)
        #: [records + 1] The line that each record starts on, from 0, then the first unread one.
        self.lines = np.arange(len(self.line_offsets))
        self.offsets, self.comments = self.line_offsets, comments
        if len(self.quotes.bounds):
            self.lines = self.lines[~self.quotes.inside(self.line_offsets - 1)]
            self.offsets, self.comments = self.line_offsets[self.lines], comments[self.lines[:-1]]

    def __len__(self) -> int:
        return len(self.lines) - 1

    @cached_property
    def written(self) -> pa.Array:
        """Each record as it stands in the text, with its line break."""
        return slices(self.text, self.offsets)

    def holding(self, at: np.ndarray) -> np.ndarray:
        """Returns the record that each position is in; `len(self)` for one after the last."""
        return np.searchsorted(self.offsets, at, "right") - 1

    def blank(self) -> np.ndarray:
        """Returns a mask of the records that have only spaces, or only empty cells."""
        separator = rf"\x{self.delimiter[0]:02x}"
        empty = r'[ \t]*(?:""[ \t]*)?' if self._dialect.quoting else r"[ \t]*"
        pattern = rf"^(?:[ \t]*|{empty}(?:{separator}{empty})+)[\r\n]*$"
        starts = self.offsets[:-1]
        first = self.data[starts]
        suspect = (self._syntax.edge | _WHITE)[first]
        quoted = np.flatnonzero(first == QUOTE)
        suspect[quoted] = self.data[starts[quoted] + 1] == QUOTE
        if suspect.any():
            suspect[suspect] = matches(self.written.filter(suspect), pattern)
        return suspect

    def separators(self) -> np.ndarray:
        """Returns the positions of the delimiters between cells."""
        found = self._outside(self._occurrences(self.delimiter))
        if self.delimiter != b" ":
            return found
        # A run of blanks is one separator, and none at either end of a line.
        found = np.union1d(found, self._outside(self._occurrences(b"\t")))
        found = found[~self._syntax.edge[self.data[found - 1]]]
        return found[~_BREAK[self.data[skip(self.data, found, 1, _WHITE)]]]

    def widths(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each record's number of cells, with and without the empty ones at its end."""
        separators, starts = self.separators(), self.offsets[:-1]
        before = np.searchsorted(separators, self.offsets)
        ends = starts + pc.binary_length(self._without_last_cells()).to_numpy()
        return np.diff(before) + 1, np.searchsorted(separators, ends) - before[:-1] + 1

    def with_empty_cells(self, counts: np.ndarray) -> "CsvRecords":
        """Returns the records with their trailing empty cells replaced by `counts` empty cells."""
        delimiter, end, nothing = pa.array([self.delimiter.decode(), "\n", ""], pa.large_string())
        added = pc.binary_repeat(delimiter, counts.clip(min=0))
        rows = pc.binary_join_element_wise(self._without_last_cells(), added, end, nothing)
        return CsvRecords(arrays.content(rows).to_pybytes(), self.delimiter, self._dialect)

    def _without_last_cells(self) -> pa.Array:
        return pc.ascii_rtrim(self.written, f"{self.delimiter.decode()} \t\r\n")

    def tidy(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the kept records without the spaces around their cells, and their offsets."""
        data, offsets = self.data, self.offsets
        if self.delimiter == b" ":
            data, padding = self._single_spaces()
        else:
            padding = self._padding()
        if len(padding):
            offsets = offsets - np.searchsorted(padding, offsets)
            data = np.delete(data, padding)
        if self.escape:  # Arrow takes every escape for one, so the others are doubled
            literal = self._literal_escapes()
            literal -= np.searchsorted(padding, literal)
            offsets = offsets + np.searchsorted(literal, offsets)
            data = np.insert(data, literal, self.escape[0])
        if not keep.all():
            sizes = np.diff(offsets)
            data = data[: offsets[-1]][np.repeat(keep, sizes)]
            offsets = arrays.bounds_of(sizes[keep])
        return data, offsets

    def _literal_escapes(self) -> np.ndarray:
        """Finds the escape characters that are literal. Outside quotes, only quotes are escaped."""
        at, escapes = find_escapes(self.data, self.escape[0])
        escapes &= self.quotes.inside(at) | (self.data[at + 1] == QUOTE)
        return np.setdiff1d(at[~escapes], at[escapes] + 1)

    def _padding(self) -> np.ndarray:
        """Returns the sorted positions of the unquoted blanks at the edges of cells."""
        present = [byte for byte in (b" ", b"\t") if byte != self.delimiter and byte in self.text]
        found = []
        for blanks in map(self._occurrences, present):
            for step in (1, -1):
                at = self._outside(blanks[self._syntax.edge[self.data[blanks - step]]])
                sizes = np.abs(skip(self.data, at, step, self._blank) - at)
                found.append(arrays.ranges(at if step == 1 else at + 1 - sizes, sizes))
        if not any(map(len, found)):
            return np.empty(0, np.int64)
        marked = np.zeros(len(self.data), bool)
        marked[np.concatenate(found)] = True
        return np.flatnonzero(marked)

    def _single_spaces(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the text with a space for each separator, and where its other blanks are."""
        data, separators = self.data.copy(), self.separators()
        data[separators] = _SPACE
        blanks = (data == _SPACE) | (data == _TAB)
        blanks[separators] = False
        return data, self._outside(np.flatnonzero(blanks))

    def _occurrences(self, byte: bytes) -> np.ndarray:
        return np.flatnonzero(self.data == byte[0]) if byte in self.text else np.empty(0, np.int64)

    def _outside(self, at: np.ndarray) -> np.ndarray:
        return at[~self.quotes.inside(at)] if len(self.quotes.bounds) else at

    def _comment_lines(self) -> np.ndarray:
        """Returns a mask of the lines that start as comments do, even inside a quoted cell."""
        lines = np.zeros(len(self.line_offsets) - 1, bool)
        if prefix := (self._dialect.comment or "").encode():
            at = skip(self.data, self.line_offsets[:-1], 1, self._blank)
            lines[:] = True
            for distance, byte in enumerate(prefix):
                lines &= self.data.take(at + distance, mode="clip") == byte
        return lines

    def _find_quotes(self, comments: np.ndarray) -> Quotes:
        if not self.has_quotes:
            return NO_QUOTES
        marks = np.flatnonzero(self.data == QUOTE)
        if self.escape:
            at, escapes = find_escapes(self.data, self.escape[0])
            marks = np.setdiff1d(marks, at[escapes] + 1, assume_unique=True)
        if not comments.any():
            usual = well_formed(self.data, marks, self._syntax)
            return usual or find_quotes(self.data, marks, self._syntax)
        # Quotes in a comment don't count, but what is a comment depends on the quotes before it.
        # Each round is right for at least one more line, and nearly always the first is for all.
        line_of_mark = np.searchsorted(self.line_offsets, marks, "right") - 1
        ignored = comments
        while True:
            found = find_quotes(self.data, marks[~ignored[line_of_mark]], self._syntax)
            real = comments & ~found.inside(self.line_offsets[:-1] - 1)
            if np.array_equal(real, ignored):
                return found
            ignored = real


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


def find_quotes(data: np.ndarray, marks: np.ndarray, syntax: CsvSyntax) -> Quotes:
    """Finds the quoted cells of `data`, given the positions of the quote characters that count.

    Only a run of an odd number of quotes changes anything. At the start of a cell it opens or
    closes a quoted cell; anywhere else it leaves the text outside, whether it closes a cell or is
    literal. So the state after a run is the parity of the first kind since the last of the second.
    """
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
    """Finds quoted cells quickly if every quote is at a cell's edge or doubled; else None."""
    beside = syntax.edge | byte_set(b'"')
    if (
        beside.take(data.take(marks[::2] - 1)).all()
        and beside.take(data[1:].take(marks[1::2])).all()
    ):
        return Quotes(marks, NO_QUOTES.strays)
    return None


def first_record(text: bytes, options: ReadOptions) -> int:
    """Guesses the offset of the first record in `text`, which starts at a line.

    It tries starting both inside and outside a quoted cell, and picks the reading with fewer stray
    quotes. A wrong guess only costs time.
    """
    if not options.dialect.quoting or b'"' not in text:
        return 0
    if escape := options.dialect.escape_byte:
        text = text.replace(2 * escape, b"__").replace(escape + b'"', b"__")
    data = np.frombuffer(b'" ' + text + b"\n", np.uint8)
    marks = np.flatnonzero(data == QUOTE)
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
