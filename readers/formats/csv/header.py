"""What the top of a delimited file says: its delimiter, its columns and where its data starts."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from readers.errors import BuildError
from readers.faults import quote_cell, too_many_columns
from readers.formats.csv import sniffing
from readers.formats.csv.sniffing import SampleRow, first_row, is_number_like, usual_width
from readers.options import MAX_COLUMNS, Dialect, ReadOptions
from readers.values.numbers import MISSING_WORDS
from readers.values.text import count_breaks

_DECLARED = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)  # Excel's own
_REST_OF_LINE = re.compile(rb"[^\r\n]*+")
_SENTENCE = re.compile(r".{80}|.*\w[.!。]$")
_ASK = "Use --header if it names the columns, or --no-header if it is data."


@dataclass(frozen=True)
class HeaderHints:
    """What the flags say about the top of a file."""

    dialect: Dialect
    names: frozenset[str]  # that flags mention, folded
    lists: bool
    skip_errors: bool

    @classmethod
    def of(cls, options: ReadOptions) -> "HeaderHints":
        flags = options.columns
        names = {end.strip().casefold() for name in flags.names for end in name.split("..")}
        lists = any(kind.startswith("list:") for kind in flags.types.values())
        return cls(options.dialect, frozenset(names), lists, options.skip_errors)


@dataclass(frozen=True)
class CsvHead:
    """A file's delimiter and columns, as detected from its first rows."""

    delimiter: bytes
    names: tuple[str, ...]
    header: bytes = b""  # as written, with its line break
    unnamed: frozenset[str] = frozenset()  # unnamed columns that may be only stray separators
    numeric_column: int | None = None
    warning: str | None = None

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
        if self.header or self.numeric_column is None:
            return start
        return start if cells[self.numeric_column].strip(b' "+-.')[:1].isdigit() else None


@lru_cache(maxsize=16)  # every chunk of a large file asks
def read_head(path: str, text: bytes, hints: HeaderHints) -> tuple[CsvHead, int] | None:
    """The head of the file that opens with `text`, and where its data starts. None if empty."""
    dialect = hints.dialect
    start, delimiter = first_row(text, dialect), (dialect.separator or "").encode()
    if declared := _DECLARED.match(text, start):
        start, delimiter = declared.end(), delimiter or declared[1]
    delimiter = delimiter or sniffing.find_delimiter(text, start, dialect, hints.lists)
    rows = sniffing.sample_rows(text, start, delimiter, dialect)
    if not rows:
        return None
    top = _HeaderSniffer(path, text, rows, hints)
    header = top.has_header()
    names = top.names(header)
    numbers = min(top.numeric, default=None)
    written = text[top.row.start : top.row.end] if header else b""
    head = CsvHead(delimiter, names, written, top.unnamed(names, header), numbers, top.warning)
    return head, top.row.end if header else start


class _HeaderSniffer:
    """Decides whether the first row of the usual width is a header, from the rows below it."""

    def __init__(self, path: str, text: bytes, rows: list[SampleRow], hints: HeaderHints) -> None:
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
        self.numeric = [index for index in range(self._width) if self._is_numeric(index)]
        self.warning: str | None = None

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
        names = tuple(name or f"c{index}" for index, name in enumerate(written))
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise BuildError(
                f"{self._where(self.row)}: {times} columns are called {quote_cell(name)}.\n"
                "Rename them with --header --column-names, or use --no-header if this row is data."
            )
        return names

    def unnamed(self, names: tuple[str, ...], header: bool) -> frozenset[str]:
        if given := self._dialect.column_names:
            return frozenset(names[len(given) :])
        if header:
            return frozenset(n for n, cell in zip(names, self._cells, strict=True) if not cell)
        return frozenset(names[len(_trimmed(self._cells)) :])

    def _skips_strays(self, header: bool | None) -> bool:
        """Whether odd first lines may be rejected as rows. Above a header, they could be it."""
        if not self._hints.skip_errors:
            return False
        return not (self._looks_like_header() if header is None else header)

    def _is_numeric(self, index: int) -> bool:
        cells = [row.cells[index] for row in self._below if row.cells[index] not in self._missing]
        numbers = sum(map(is_number_like, cells))
        return 2 * numbers >= len(cells) > 0 or (not cells and is_number_like(self._cells[index]))

    def _looks_like_header(self) -> bool:
        tops = [self._cells[index] for index in self.numeric]
        numbers = [cell for cell in tops if is_number_like(cell)]
        words = [cell for cell in tops if not is_number_like(cell) and cell not in self._missing]
        if self._is_mentioned(self._cells):
            return True
        if words and (not numbers or _count_up(numbers) or len(words) > len(numbers)):
            return True
        if words or self._may_be_numbered(numbers) or self._may_be_a_scale(numbers):
            raise BuildError(f"{self._where(self.row)} may be a header or data.\n{_ASK}")
        return not numbers and not any(tops) and self._text_is_header()

    def _may_be_numbered(self, numbers: list[str]) -> bool:
        """Whether these could be names: 0, 1, 2, ... as pandas writes, or consecutive years."""
        if not _count_up(numbers):
            return False
        from_zero = numbers[0] == "0" and (len(numbers) > 2 or len(numbers) == self._width)
        return from_zero or 1800 < int(numbers[0]) < 2200

    def _may_be_a_scale(self, numbers: list[str]) -> bool:
        """Rising whole numbers above nothing but decimals, such as wavelengths above spectra."""
        if not (numbers and self._below and all(c.isdecimal() and len(c) < 9 for c in numbers)):
            return False
        if len(numbers) == 1 and "".join(self._cells) != "0":  # what pandas calls a lone column
            return False
        indices = [index for index in self.numeric if self._cells[index] in numbers]
        below = (row.cells[index] for row in self._below for index in indices)
        rising = all(int(before) < int(after) for before, after in pairwise(numbers))
        return rising and all(self._dialect.decimal in cell for cell in below)

    def _text_is_header(self) -> bool:
        """For a table of only text: assumes a header unless its values recur, and warns."""
        if any(re.fullmatch(r"c\d+", name) for name in self._hints.names) and all(self._cells):
            return False
        others = [row.cells for row in self._below if row.cells != self._cells]
        recurs = any(a and a == b for row in others for a, b in zip(self._cells, row, strict=True))
        if recurs:
            self.warning = f"the first row was read as data, since its values recur below. {_ASK}"
        elif any(is_number_like(cell) or _SENTENCE.match(cell) for cell in self._cells):
            raise BuildError(f"{self._where(self.row)} may be a header or data.\n{_ASK}")
        else:
            self.warning = f"the first row was read as a header, though all rows are text. {_ASK}"
        return not recurs

    def _refuse_padded_title(self) -> None:
        """Raises if the first row is a title that a spreadsheet padded to the table's width."""
        filled = _trimmed(self._cells)
        if len(filled) > max(2, self._width // 2) or len(filled) == self._width:
            return
        for row in self._below[:10]:
            names = _trimmed(row.cells)
            if len(names) > len(filled):
                if not all(names) or any(map(is_number_like, names)):
                    return
                problem = "looks like a title, above a table whose rows have"
                if self.numeric:
                    raise self._title(row, problem)
                if self._dialect.header is None:  # in a table of text, any row looks like names
                    raise BuildError(f"{self._title(row, problem)} If it is no title: {_ASK}")
                return

    def _refuse_lower_header(self) -> None:
        """Raises if the names that flags use stand further down, below a title or headings."""
        if not self.numeric or self._dialect.column_names or self._is_mentioned(self._cells):
            return
        for row in self._below[:10]:
            tops = [row.cells[index] for index in self.numeric]
            if self._is_mentioned(row.cells) and all(tops) and not any(map(is_number_like, tops)):
                raise self._title(row, "seems to stand above the header, which has")

    def _is_mentioned(self, cells: tuple[str, ...]) -> bool:
        return any(not is_number_like(c) and c.casefold() in self._hints.names for c in cells)

    def _title(self, table: SampleRow, problem: str) -> BuildError:
        written = self._text[self._first.start : self._first.end].decode(errors="replace").strip()
        lines = count_breaks(self._text[: table.start])
        mark = written[:1] if written[:1] in tuple("#%|;/!*@") else None
        comment = f", or --comment '{mark}' if such lines are comments" if mark else ""
        return BuildError(
            f"{self._where(self._first)}: {quote_cell(written)} {problem} {_cells(table)}.\n"
            f"If the table starts on line {lines + 1}, use --skip-rows {lines}{comment}. "
            "If the cells are parted wrongly, use --delimiter or --decimal."
        )

    def _where(self, row: SampleRow) -> str:
        return f"{self._path} line {count_breaks(self._text[: row.start]) + 1}"


def _differ_by_separators(rows: list[SampleRow]) -> bool:
    """Whether the first row and the rest differ only in that one side has trailing separators."""
    first, width = rows[0].cells, usual_width(rows[1:])
    if width in (0, len(first)) or any(map(is_number_like, first)):
        return False
    shared = min(width, len(first))
    usual = [row.cells for row in rows[1:] if len(row.cells) == width]
    return not any(any(cells[shared:]) for cells in (first, *usual))


def _count_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(cells))


def _trimmed(cells: tuple[str, ...]) -> tuple[str, ...]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _cells(row: SampleRow) -> str:
    return "1 cell" if len(row.cells) == 1 else f"{len(row.cells)} cells"
