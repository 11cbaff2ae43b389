"""Guesses a delimited file's delimiter, and whether it has a header, from its first rows."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import dropwhile, pairwise
from statistics import median_high
from typing import BinaryIO

from readers.options import MAX_COLUMNS, MAX_ROW_BYTES, Dialect, ReadOptions
from readers.values.text import count_breaks
from tfrecord_io.cells.numbers import MISSING_WORDS, WIDE_FORMS

SAMPLE_ROWS = 30  # enough to outvote a few titles, and few enough to split in Python
_CANDIDATES = (b"\t", b",", b";", b"|")
_LINE = rb"[^\r\n]*+(?:\r\n?|\n|\Z)"
#: `# note` or `#a note`, with the blank lines below it. Not `#id,x` or `#f00`.
_REMARK = re.compile(
    rb"#(?=[ #\r\n]|[^\s,;|]++ [^\t,;|\r\n]*+[\r\n])%b(?:[ \t]*+(?:\r\n?|\n))*+" % _LINE
)
_QUOTED_WORDS = re.compile(rb'"[^"\r\n]*+"(?: "[^"\r\n]*+")++[\r\n]')  # a header, as R writes it
_PARTING_COMMA = re.compile(rb",\D|[^\d\s;|+-],")  # one that can't be a decimal mark
_PARTING_TAB = re.compile(rb"[^,;\t ] *+\t[\t ]*+[^,;]")  # one that does not pad another delimiter
#: Numbers, dates, times and lists of numbers: what a column's name rarely looks like.
_NUMBER_LIKE = re.compile(r"[\[( ]*[-+$€£\u2212\u2013]?\.?\d[-+\d .,:/eETZ%\[\]()]*|[-+]?inf")
_SENTENCE = re.compile(r".{80}|.*\w[.!。]$")
_COMMON_NAME = re.compile(
    r"(?i)#?(\w+[_ ])?(id|key|name|text|label|class|category|tag|type|value|word|token|sentence"
    r"|title|source|target|input|output|question|answer|prompt|user|file|path|url|note)s?_?\d?"
)
_NARROWED = str.maketrans(WIDE_FORMS)


@dataclass(frozen=True)
class SampleRow:
    cells: tuple[str, ...]
    start: int
    end: int


def is_number_like(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell.strip("\xa0").translate(_NARROWED)) is not None


def opening(open_file: Callable[[], BinaryIO], dialect: Dialect) -> bytes:
    """Reads a sample of whole lines from a file's start. Every chunk gets the same sample."""
    with open_file() as file:
        text = file.read(1 << 14).removeprefix(BOM_UTF8)
        while len(text) <= MAX_ROW_BYTES and (more := file.read(len(text))):
            text += more
            start = first_row(text, dialect)
            if count_breaks(text[_remark_ends(text, start)[-1] :]) > SAMPLE_ROWS:
                return text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
    return text


def first_row(text: bytes, dialect: Dialect) -> int:
    """Returns where the first row starts: after --skip-rows, comments and blank lines."""
    found = _preamble(dialect.skip_rows, dialect.comment).match(text)
    return found.end() if found else len(text)


def remarks(text: bytes, start: int) -> list[int]:
    """Returns the offsets of the leading `# note` lines and of the text after them, or []."""
    bounds = _remark_ends(text, start)
    return bounds if len(bounds) > 1 and text[bounds[-1] :].strip() else []


def _remark_ends(text: bytes, start: int) -> list[int]:
    bounds = [start]
    while found := _REMARK.match(text, bounds[-1]):
        bounds.append(found.end())
    return bounds


def sample_rows(
    text: bytes, start: int, delimiter: bytes, dialect: Dialect, most: int = SAMPLE_ROWS
) -> list[SampleRow]:
    """Splits the first rows that are not empty into cells. A stray quote is taken literally."""
    cell, rows = _cell(delimiter, dialect.quoting, dialect.escape_byte), list[SampleRow]()
    between, escaped = _preamble(0, dialect.comment), _escaped(dialect.escape_byte)
    while len(rows) < most and start < len(text):
        cells = []
        for found in cell.finditer(text, start):
            quoted = found["quoted"]
            value = found["bare"] if quoted is None else escaped.sub(rb"\1", quoted)
            cells.append(value.strip().decode(errors="replace"))
            if found["end"] is not None:
                break
            if len(cells) > MAX_COLUMNS:  # too wide to read, and slow to split
                return [*rows, SampleRow(tuple(cells), start, found.end())]
        if any(cells):
            rows.append(SampleRow(tuple(cells), start, found.end()))
        skipped = between.match(text, found.end())
        start = skipped.end() if skipped else len(text)
    return rows


def usual_width(rows: list[SampleRow]) -> int:
    """Returns the most common number of cells. The earlier row wins a tie."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def filled_width(rows: Iterable[tuple[str, ...]]) -> int:
    """Returns the rows' median width, not counting trailing empty cells."""
    return median_high(len(trimmed(cells)) for cells in rows)


def with_last_cells(rows: list[SampleRow], hints: "HeaderHints") -> list[SampleRow]:
    """Pads rows that omit trailing cells, if those cells are usually empty or absent."""
    usual = usual_width(rows)
    top = next(index for index, row in enumerate(rows) if len(row.cells) >= usual)
    width, below = len(rows[top].cells), rows[top + 1 :]
    full = [row.cells for row in below if len(row.cells) == width]
    fewest = filled_width(full) if full else width
    if full and usual < fewest and TopRow(rows[top:], usual, hints).is_header:
        fewest = usual
    padded = (replace(row, cells=row.cells + ("",) * (width - len(row.cells))) for row in below)
    pairs = zip(below, padded, strict=True)
    return rows[: top + 1] + [new if len(row.cells) >= fewest else row for row, new in pairs]


def find_delimiter(text: bytes, start: int, dialect: Dialect, lists: bool) -> bytes:
    """Returns the delimiter that gives the most rows of one width, then the most numbers.

    Spaces are the delimiter only if no other fits and most cells are then numbers. `lists` says
    that a cell is expected to hold several values.
    """
    if dialect.quoting and _QUOTED_WORDS.match(text, start):
        return b" "
    scores = {}
    for delimiter in _CANDIDATES:
        if delimiter in text and _may_part_cells(delimiter, text, dialect):
            rows = sample_rows(text, start, delimiter, dialect)
            if (width := usual_width(_below_titles(rows))) > 1:
                even = sum(len(row.cells) == width for row in rows) / len(rows)
                scores[delimiter] = (even, delimiter == b"\t", _share_of_numbers(rows))
    if lists and all(len(sample_rows(text, start, one, dialect)[0].cells) < 2 for one in scores):
        return b"\t"
    if scores:
        return max(scores, key=scores.__getitem__)
    rows = sample_rows(text, start, b" ", dialect)
    if not lists and usual_width(rows) > 1 and _are_numbers(rows[1:] or rows):
        return b" "
    return b";" if dialect.decimal == "," else b","


def _below_titles(rows: list[SampleRow]) -> list[SampleRow]:
    """Returns the rows below any one-cell titles, if they form an even table with numbers."""
    rest = list(dropwhile(lambda row: len(row.cells) == 1, rows))
    is_table = len(rest) > 1 and len({len(row.cells) for row in rest}) == 1
    return rest if is_table and _share_of_numbers(rest[1:]) else rows


def _may_part_cells(delimiter: bytes, text: bytes, dialect: Dialect) -> bool:
    if delimiter == b"\t":
        return _PARTING_TAB.search(text) is not None
    return delimiter.decode() != dialect.decimal or _PARTING_COMMA.search(text) is not None


def _share_of_numbers(rows: list[SampleRow]) -> float:
    cells = [cell for row in rows for cell in row.cells]
    return sum(map(is_number_like, cells)) / len(cells)


def _are_numbers(rows: list[SampleRow]) -> bool:
    """Whether at least half the cells are numbers. A date and its time are not two cells."""
    cells = [cell for row in rows for cell in row.cells]
    numbers = sum(is_number_like(cell) and ":" not in cell for cell in cells)
    return 2 * numbers > len(cells)


@cache
def _preamble(skipped: int, comment: str | None) -> re.Pattern[bytes]:
    comments = b"|" + re.escape(comment.encode()) + _LINE if comment else b""
    return re.compile(rb"(?:%b){%d}(?:[ \t]*+(?:\r\n?|\n%b))*+" % (_LINE, skipped, comments))


@cache
def _escaped(escape: bytes) -> re.Pattern[bytes]:
    """Matches a character that is escaped within quotes, and captures it."""
    mark = re.escape(escape or b'"')
    return re.compile(rb'(?:"(?=")|%b)(["%b])' % (mark, mark))


@cache
def _cell(delimiter: bytes, quoting: bool, escape: bytes) -> re.Pattern[bytes]:
    """Matches a cell and what ends it. `end` is set where that is the end of the row."""
    edge = rb" \t" if delimiter == b" " else re.escape(delimiter)
    blank = rb" " if delimiter == b"\t" else rb" \t"
    mark = re.escape(escape)
    inside = rb'[^"%b]++|""|%b["%b]?' % (mark, mark, mark) if escape else rb'[^"]++|""'
    quoted = rb'"(?P<quoted>(?:%b)*+)"' % inside if quoting else rb"(?P<quoted>(?!))"
    return re.compile(
        rb"[%b]*+(?:%b|(?P<bare>[^%b\r\n]*+))(?:[%b]*+(?P<end>\r\n?|\n|\Z)|[%b]*[%b])"
        % (blank, quoted, edge, blank, blank, edge)
    )


@dataclass(frozen=True)
class HeaderHints:
    """What the flags say about the top of a file."""

    dialect: Dialect
    names: frozenset[str]  # that flags mention, folded
    lists: bool
    skip_errors: bool
    is_table: bool  # by --format or --delimiter, whatever it looks like
    shared_top: bytes = b""  # the row with which the input's first two files both start

    @classmethod
    def of(cls, options: ReadOptions) -> "HeaderHints":
        flags = options.columns
        names = {end.strip().casefold() for name in flags.names for end in name.split("..")}
        lists = any(kind.startswith("list:") for kind in flags.types.values())
        is_table = bool(options.format or options.dialect.delimiter)
        return cls(options.dialect, frozenset(names), lists, options.skip_errors, is_table)


class TopRow:
    """A candidate header row, and the rows below it that are as wide as the table."""

    def __init__(self, rows: list[SampleRow], width: int, hints: HeaderHints) -> None:
        self.row, self.width, self._hints = rows[0], width, hints
        self.cells = (*self.row.cells, *[""] * width)[:width]
        self.below = [row.cells for row in rows[1:] if len(row.cells) == width]
        self._missing = {"", *MISSING_WORDS, *hints.dialect.missing_cells}
        self.numeric = [index for index in range(width) if self._is_numeric(index)]
        #: What stands above the columns of numbers.
        self.tops = [self.cells[index] for index in self.numeric]
        self.numbers = [cell for cell in self.tops if is_number_like(cell)]
        self.words = [c for c in self.tops if not is_number_like(c) and c not in self._missing]
        self.is_mentioned = has_flag_name(self.cells, hints)
        self.row_names = False

    @property
    def is_header(self) -> bool:
        """Whether the row is surely a header: it has a flag's column, or words over numbers."""
        outvoted = len(self.words) > len(self.numbers) or _count_up(self.numbers)
        return self.is_mentioned or (bool(self.words) and outvoted)

    @property
    def may_be_names(self) -> bool:
        """Whether its numbers could be column names, such as 0, 1, 2, years or wavelengths."""
        numbers = self.numbers
        if not (numbers and all(cell.isdecimal() and len(cell) < 9 for cell in numbers)):
            return False
        from_zero = numbers[0] == "0" and (len(numbers) > 2 or len(numbers) == self.width)
        if _count_up(numbers) and (from_zero or 1800 < int(numbers[0]) < 2200):
            return True
        if not self.below or (len(numbers) == 1 and "".join(self.cells) != "0"):
            return False
        # Rising whole numbers above nothing but decimals, such as wavelengths above spectra.
        indices = [index for index in self.numeric if is_number_like(self.cells[index])]
        rising = all(int(before) < int(after) for before, after in pairwise(numbers))
        return rising and all(re.search("[.,]", row[i]) for row in self.below for i in indices)

    @property
    def recurs(self) -> bool:
        """Whether one of its cells is also a value of that column, in a different row."""
        others = (row for row in self.below if row != self.cells)
        return any(a and a == b for row in others for a, b in zip(self.cells, row, strict=True))

    @property
    def has_names(self) -> bool:
        """Whether a row of text has a common column name, or a word above sentences or classes."""
        if any(is_number_like(cell) or _SENTENCE.match(cell) for cell in self.cells):
            return False
        for top, *cells in zip(self.cells, *self.below, strict=True):
            are_sentences = 2 * sum(cell.count(" ") > 1 for cell in cells) > len(cells)
            are_classes = len(cells) > 5 and 1 not in Counter([*cells, top, top]).values()
            is_word = bool(top) and " " not in top and top not in cells
            if _COMMON_NAME.fullmatch(top) or (is_word and (are_sentences or are_classes)):
                return True
        return all(len(cell) < 2 and cell.isascii() for cell in self.cells)

    def _is_numeric(self, index: int) -> bool:
        cells = [row[index] for row in self.below if row[index] not in self._missing]
        numbers = sum(map(is_number_like, cells))
        return 2 * numbers >= len(cells) > 0 or (not cells and is_number_like(self.cells[index]))


def has_flag_name(cells: tuple[str, ...], hints: HeaderHints) -> bool:
    words = (cell.casefold() for cell in cells if not is_number_like(cell))
    return any(word in hints.names or word.removeprefix("#") in hints.names for word in words)


def differ_by_separators(rows: list[SampleRow]) -> bool:
    """Whether the first row and the rest differ only in that one side has trailing separators."""
    first, width = rows[0].cells, usual_width(rows[1:])
    if width in (0, len(first)):
        return False
    shared = min(width, len(first))
    usual = [row.cells for row in rows[1:] if len(row.cells) == width]
    return not any(any(cells[shared:]) for cells in (first, *usual))


def _count_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(cells))


def trimmed(cells: tuple[str, ...]) -> tuple[str, ...]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]
