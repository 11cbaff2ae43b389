"""What the top of a delimited file says: its delimiter, its columns and where its data starts."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from readers.delimited.sample import (
    FIGURES,
    Row,
    find_delimiter,
    first_row,
    sample_rows,
    usual_width,
)
from readers.errors import BuildError
from readers.faults import shown, too_many_columns
from readers.numbers import MISSING_WORDS
from readers.options import MAX_COLUMNS, Dialect, ReadOptions
from readers.text import count_breaks

_DECLARED = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)  # Excel's own
_REST_OF_LINE = re.compile(rb"[^\r\n]*+")
_SENTENCE = re.compile(r".{80}|.*\w[.!。]$")
_ASK = "Use --header if it names the columns, or --no-header if it is data."


@dataclass(frozen=True)
class Hints:
    """What the flags say about the top of a file."""

    dialect: Dialect
    names: frozenset[str]  # that flags mention, folded
    lists: bool
    skip_errors: bool

    @classmethod
    def of(cls, options: ReadOptions) -> "Hints":
        wanted = options.columns
        names = {end.strip().casefold() for name in wanted.names for end in name.split("..")}
        lists = any(kind.startswith("list:") for kind in wanted.types.values())
        return cls(options.dialect, frozenset(names), lists, options.skip_errors)


@dataclass(frozen=True)
class Head:
    """How to read a file's rows."""

    delimiter: bytes
    names: tuple[str, ...]
    header: bytes = b""  # as written, with its line break
    spare: frozenset[str] = frozenset()  # unnamed columns that may be only stray separators
    figures: int | None = None  # a column that holds numbers
    doubt: str | None = None  # a warning

    def body_of(self, text: bytes, dialect: Dialect) -> int | None:
        """Where the data of another file starts, if that file starts just as this one does.

        This spares thousands of small files a close look each, and reads them all alike.
        """
        start = first_row(text, dialect)
        if not text.startswith(self.header, start):
            return None
        start += len(self.header)
        if self.header and (text[start - 1] not in b"\r\n" or text.startswith(b"\r\n", start - 1)):
            return None  # this header goes on where the other ends
        line = _REST_OF_LINE.match(text, start)
        cells = line[0].split(None if self.delimiter == b" " else self.delimiter) if line else []
        if len(cells) != len(self.names):
            return None
        if self.header or self.figures is None:
            return start
        return start if cells[self.figures].strip(b' "+-.')[:1].isdigit() else None


@lru_cache(maxsize=16)  # every chunk of a large file asks
def read_head(path: str, text: bytes, hints: Hints) -> tuple[Head, int] | None:
    """The head of the file that opens with `text`, and where its data starts. None if empty."""
    dialect = hints.dialect
    start, delimiter = first_row(text, dialect), (dialect.separator or "").encode()
    if declared := _DECLARED.match(text, start):
        start, delimiter = declared.end(), delimiter or declared[1]
    delimiter = delimiter or find_delimiter(text, start, dialect, hints.lists)
    rows = sample_rows(text, start, delimiter, dialect)
    if not rows:
        return None
    top = _Top(path, text, rows, hints)
    header = top.has_header()
    names = top.names(header)
    figures = min(top.numeric, default=None)
    written = text[top.row.start : top.row.end] if header else b""
    head = Head(delimiter, names, written, top.spare(names, header), figures, top.doubt)
    return head, top.row.end if header else start


class _Top:
    """The first row of the usual width, and the rows below it."""

    def __init__(self, path: str, text: bytes, rows: list[Row], hints: Hints) -> None:
        self._path, self._text, self._hints, self._dialect = path, text, hints, hints.dialect
        self._width = usual_width(rows[1:] if _differ_by_separators(rows) else rows)
        self._first = rows[0]
        if max(self._width, len(self._first.cells)) > MAX_COLUMNS:
            raise too_many_columns(path)
        usual = [row for row in rows if len(row.cells) == self._width]
        self.row = rows[0] if _differ_by_separators(rows) else usual[0]
        self._cells = (*self.row.cells, *[""] * self._width)[: self._width]
        self._below = [row for row in usual if row is not self.row]
        self._missing = {"", *MISSING_WORDS, *self._dialect.na_values}
        self.numeric = [place for place in range(self._width) if self._is_numeric(place)]
        self.doubt: str | None = None

    def has_header(self) -> bool:
        header = self._dialect.header
        if header is None and self._dialect.column_names:
            header = False
        if header is not False:
            self._refuse_padded_title()
            self._refuse_lower_header()
        if self.row is not self._first and not self._skips_strays(header):
            raise self._title(self.row, f"has {_cells(self._first)}, but the rows below have")
        return self._looks_like_header() if header is None else header

    def names(self, header: bool) -> tuple[str, ...]:
        given = self._dialect.column_names
        rows = [row.cells for row in self._below] or [self._cells]
        if given and len(given) != self._width:
            if len(given) > self._width or any(any(row[len(given) :]) for row in rows):
                raise BuildError(
                    f"{self._path} has {self._width} columns, but --column-names gives "
                    f"{len(given)}.\nGive one name for each column, and check --delimiter."
                )
            given += ("",) * (self._width - len(given))
        written = given or (self._cells if header else [""] * self._width)
        names = tuple(name or f"c{place}" for place, name in enumerate(written))
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise BuildError(
                f"{self._place(self.row)}: {times} columns are called {shown(name)}.\nRename them "
                "with --header --column-names, or use --no-header if this row is data."
            )
        return names

    def spare(self, names: tuple[str, ...], header: bool) -> frozenset[str]:
        if given := self._dialect.column_names:
            return frozenset(names[len(given) :])
        if header:
            return frozenset(n for n, cell in zip(names, self._cells, strict=True) if not cell)
        return frozenset(names[len(_trimmed(self._cells)) :])

    def _skips_strays(self, header: bool | None) -> bool:
        """Odd lines above data are just bad rows. Above a header, they could be the header."""
        if not self._hints.skip_errors:
            return False
        return not (self._looks_like_header() if header is None else header)

    def _is_numeric(self, place: int) -> bool:
        cells = [row.cells[place] for row in self._below if row.cells[place] not in self._missing]
        figures = sum(map(_is_figure, cells))
        return 2 * figures >= len(cells) > 0 or (not cells and _is_figure(self._cells[place]))

    def _looks_like_header(self) -> bool:
        tops = [self._cells[place] for place in self.numeric]
        figures = [cell for cell in tops if _is_figure(cell)]
        words = [cell for cell in tops if not _is_figure(cell) and cell not in self._missing]
        if self._is_mentioned(self._cells):
            return True
        if words and (not figures or _count_up(figures) or len(words) > len(figures)):
            return True
        if words or self._may_be_numbered(figures) or self._may_be_a_scale(figures):
            raise BuildError(f"{self._place(self.row)} may be a header or data.\n{_ASK}")
        return not figures and not any(tops) and self._text_is_header()

    def _may_be_numbered(self, figures: list[str]) -> bool:
        """pandas names columns 0, 1, 2, ..., and people name them by years."""
        if not _count_up(figures):
            return False
        from_zero = figures[0] == "0" and (len(figures) > 2 or len(figures) == self._width)
        return from_zero or 1800 < int(figures[0]) < 2200

    def _may_be_a_scale(self, figures: list[str]) -> bool:
        """Rising whole numbers above nothing but decimals, such as wavelengths above spectra."""
        if not (figures and self._below and all(c.isdecimal() and len(c) < 9 for c in figures)):
            return False
        if len(figures) == 1 and "".join(self._cells) != "0":  # what pandas calls a lone column
            return False
        places = [place for place in self.numeric if self._cells[place] in figures]
        below = (row.cells[place] for row in self._below for place in places)
        rising = all(int(before) < int(after) for before, after in pairwise(figures))
        return rising and all(self._dialect.decimal in cell for cell in below)

    def _text_is_header(self) -> bool:
        """With no numbers and no flag to go by, a header is the rule, and the choice is said."""
        if any(re.fullmatch(r"c\d+", name) for name in self._hints.names) and all(self._cells):
            return False
        others = [row.cells for row in self._below if row.cells != self._cells]
        recurs = any(a and a == b for row in others for a, b in zip(self._cells, row, strict=True))
        if recurs:
            self.doubt = f"the first row was read as data, since its values recur below. {_ASK}"
        elif any(_is_figure(cell) or _SENTENCE.match(cell) for cell in self._cells):
            raise BuildError(f"{self._place(self.row)} may be a header or data.\n{_ASK}")
        else:
            self.doubt = f"the first row was read as a header, though all rows are text. {_ASK}"
        return not recurs

    def _refuse_padded_title(self) -> None:
        """A spreadsheet pads a title with separators, to the width of the table below it."""
        filled = _trimmed(self._cells)
        if len(filled) > max(2, self._width // 2) or len(filled) == self._width:
            return
        for row in self._below[:10]:
            names = _trimmed(row.cells)
            if len(names) > len(filled):
                if not all(names) or any(map(_is_figure, names)):
                    return
                problem = "looks like a title, above a table whose rows have"
                if self.numeric:
                    raise self._title(row, problem)
                if self._dialect.header is None:  # in a table of text, any row looks like names
                    raise BuildError(f"{self._title(row, problem)} If it is no title: {_ASK}")
                return

    def _refuse_lower_header(self) -> None:
        """The names that flags use stand further down, below a title or a row of headings."""
        if not self.numeric or self._dialect.column_names or self._is_mentioned(self._cells):
            return
        for row in self._below[:10]:
            tops = [row.cells[place] for place in self.numeric]
            if self._is_mentioned(row.cells) and all(tops) and not any(map(_is_figure, tops)):
                raise self._title(row, "seems to stand above the header, which has")

    def _is_mentioned(self, cells: tuple[str, ...]) -> bool:
        return any(not _is_figure(cell) and cell.casefold() in self._hints.names for cell in cells)

    def _title(self, table: Row, problem: str) -> BuildError:
        written = self._text[self._first.start : self._first.end].decode(errors="replace").strip()
        lines = count_breaks(self._text[: table.start])
        mark = written[:1] if written[:1] in tuple("#%|;/!*@") else None
        comment = f", or --comment '{mark}' if such lines are comments" if mark else ""
        return BuildError(
            f"{self._place(self._first)}: {shown(written)} {problem} {_cells(table)}.\n"
            f"If the table starts on line {lines + 1}, use --skip-rows {lines}{comment}. "
            "If the cells are parted wrongly, use --delimiter or --decimal."
        )

    def _place(self, row: Row) -> str:
        return f"{self._path} line {count_breaks(self._text[: row.start]) + 1}"


def _differ_by_separators(rows: list[Row]) -> bool:
    """Whether the first row and the rest differ only in that one side has trailing separators."""
    first, width = rows[0].cells, usual_width(rows[1:])
    if width in (0, len(first)) or any(map(_is_figure, first)):
        return False
    shared = min(width, len(first))
    usual = [row.cells for row in rows[1:] if len(row.cells) == width]
    return not any(any(cells[shared:]) for cells in (first, *usual))


def _is_figure(cell: str) -> bool:
    return FIGURES.fullmatch(cell) is not None


def _count_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(cells))


def _trimmed(cells: tuple[str, ...]) -> tuple[str, ...]:
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _cells(row: Row) -> str:
    return "1 cell" if len(row.cells) == 1 else f"{len(row.cells)} cells"
