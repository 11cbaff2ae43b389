"""Detects a delimited file's delimiter, its columns and where its data starts."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise

from readers.errors import BuildError
from readers.faults import escape_hint, quote_cell, too_many_columns
from readers.formats.csv import other_formats, sniffing, totals
from readers.formats.csv.sniffing import (
    SAMPLE_ROWS,
    HeaderHints,
    SampleRow,
    TopRow,
    differ_by_separators,
    first_row,
    has_flag_name,
    is_number_like,
    trimmed,
    usual_width,
)
from readers.options import MAX_COLUMNS, Dialect
from readers.values.text import count_breaks

_DECLARED = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)  # Excel's own
_REST_OF_LINE = re.compile(rb"[^\r\n]*+")
UNQUOTED_DELIMITER = "Put quotes around a cell that holds the delimiter, or check --delimiter."
_ASK = "Use --header if it names the columns, or --no-header if it is data."


@dataclass(frozen=True)
class CsvHead:
    """A file's delimiter and columns, as detected from its first rows."""

    delimiter: bytes
    names: tuple[str, ...]
    fewest_cells: int  # a row may leave off the others, since most of the first leave them empty
    header: bytes = b""  # as written, with its line break
    unnamed: frozenset[str] = frozenset()  # unnamed columns that may be only stray separators
    numeric_column: int | None = None
    row_names: bool = False  # the first column has no name in the header, and is left out
    is_padded: bool = False  # a space follows most delimiters
    has_paragraphs: bool = False  # one of the first cells plainly holds several lines
    is_double_spaced: bool = False  # a blank line follows each row
    has_sums: bool = False  # one of the first rows is shown to be totals
    data_words: frozenset[str] = frozenset()  # words for totals that are data in this file
    sample: list[tuple[str, ...]] = field(default_factory=list, compare=False)  # the first rows
    warnings: tuple[tuple[str, str], ...] = ()  # each one's `Fault.reason` and `Fault.problem`

    def body_of(self, text: bytes, dialect: Dialect) -> int | None:
        """Returns where another file's data starts if it has the same head, or else None.

        This avoids sniffing each of thousands of small files, and reads them all the same way.
        """
        start = first_row(text, dialect)
        if not text.startswith(self.header, start):
            return None
        start += len(self.header)
        if self.header and (text[start - 1] not in b"\r\n" or text.startswith(b"\r\n", start - 1)):
            return None  # this header goes on where the other ends
        line = _REST_OF_LINE.match(text, start)
        cells = line[0].split(None if self.delimiter == b" " else self.delimiter) if line else []
        fewest, width = self.fewest_cells if self.header else len(self.names), len(self.names)
        if not fewest <= len(cells) <= width or text.startswith(b"#", start):
            return None
        if self.header and fewest == width and not cells[-1]:
            return None  # this file's rows may leave off their last cells
        if self.header or self.numeric_column is None:
            return start
        return start if cells[self.numeric_column].strip(b' "+-.')[:1].isdigit() else None


def in_cells(count: int) -> str:
    return "1 cell" if count == 1 else f"{count} cells"


@lru_cache(maxsize=16)  # every chunk of a large file asks
def read_head(path: str, text: bytes, hints: HeaderHints) -> tuple[CsvHead, int] | None:
    """Returns the head of the file starting with `text`, and its data's offset. None if empty."""
    dialect = hints.dialect
    start, delimiter = first_row(text, dialect), (dialect.separator or "").encode()
    if not hints.is_table:
        other_formats.refuse_by_content(path, text, start)
    if declared := _DECLARED.match(text, start):
        start, delimiter = declared.end(), delimiter or declared[1]
    remarks = sniffing.remarks(text, start)
    body = remarks[-1] if remarks else start
    delimiter = delimiter or sniffing.find_delimiter(text, body, dialect, hints.lists)
    if not (rows := sniffing.sample_rows(text, body, delimiter, dialect)):
        return None
    if max(len(row.cells) for row in rows) > MAX_COLUMNS:
        raise too_many_columns(path)
    if delimiter != b" ":  # where no cell can be empty
        if len(rows[0].cells) > usual_width(rows):  # full rows may only come further down
            rows = sniffing.sample_rows(text, body, delimiter, dialect, most=1000)
        rows = sniffing.with_last_cells(rows, hints)[:SAMPLE_ROWS]
    sniffer = _HeaderSniffer(path, text, delimiter, hints)
    top = sniffer.top_of_table(rows, remarks[-2] if remarks else None)
    if top.row.start > (remarks[0] if remarks else rows[0].start):
        sniffer.warn_of_title(start, top.row)
    return sniffer.head(top, rows)


class _HeaderSniffer:
    """Finds where a file's table starts, and whether it has a header, from its first rows."""

    def __init__(self, path: str, text: bytes, delimiter: bytes, hints: HeaderHints) -> None:
        self._path, self._text, self._delimiter = path, text, delimiter
        self._hints, self._dialect = hints, hints.dialect
        self._header = hints.dialect.header
        if self._header is None and hints.dialect.column_names:
            self._header = False
        self._warnings: dict[str, str] = {}

    def top_of_table(self, rows: list[SampleRow], remark: int | None) -> TopRow:
        """Returns the table's first row. `remark` is the offset of the last `#` line above."""
        top = self._below_titles(rows) or self._first_row(rows)
        if remark is None or (top.is_header and self._header is not False):
            return top
        # That line may be the header, as NumPy writes it, or just a row that starts with #.
        bare = self._sample(remark + 1)[0]
        named = TopRow([replace(bare, start=remark), *rows], top.width, self._hints)
        is_numpy = len(named.words) == top.width or named.is_mentioned
        whole = TopRow([self._sample(remark)[0], *rows], top.width, self._hints)
        if len(bare.cells) == top.width and is_numpy and self._header is not False:
            if has_flag_name(whole.cells[:1], self._hints):
                return whole
            self._warnings["header"] = "the line that starts with # was read as the header."
            return named
        return whole if len(whole.row.cells) == top.width and not is_numpy else top

    def head(self, top: TopRow, rows: list[SampleRow]) -> tuple[CsvHead, int]:
        header = self._is_header(top) if self._header is None else self._header
        names = self._names(top, header)
        if given := self._dialect.column_names:
            unnamed = frozenset(names[len(given) :])
        elif header:
            unnamed = frozenset(n for n, cell in zip(names, top.cells, strict=True) if not cell)
        else:
            unnamed = frozenset(names[len(trimmed(top.cells)) :])
        unquoted = re.sub(rb'"[^"]*+"', b"_", self._text[top.row.start : rows[-1].end])
        is_padded = 2 * unquoted.count(self._delimiter + b" ") >= unquoted.count(self._delimiter)
        start, sample = top.row.end if header else top.row.start, []
        if totals.HINT.search(self._text[start:].decode(errors="replace")):
            sample = [row.cells for row in self._sample(start, most=1000)]
        data_words, has_sums = totals.words_in(sample)
        mark = self._delimiter.decode()
        prose = (cell.replace(f"{mark} ", "") for row in rows for cell in row.cells if "\n" in cell)
        head = CsvHead(
            self._delimiter,
            names,
            fewest_cells=sniffing.filled_width(top.below) if top.below else top.width,
            header=self._text[top.row.start : top.row.end] if header else b"",
            unnamed=unnamed - set(names[:1]) if top.row_names else unnamed,
            numeric_column=min(top.numeric, default=None),
            row_names=top.row_names,
            is_padded=is_padded,
            has_paragraphs=not is_padded and any(mark not in cell for cell in prose),
            is_double_spaced=len(rows) > 2 and all(a.end < b.start for a, b in pairwise(rows)),
            has_sums=has_sums,
            data_words=data_words,
            sample=sample,
            warnings=tuple(self._warnings.items()),
        )
        return head, start

    def warn_of_title(self, start: int, table: SampleRow) -> None:
        lines = count_breaks(self._text[: table.start])
        title = self._text[start : table.start].decode(errors="replace").strip()
        self._warnings["title"] = (
            f"the table seems to start on line {lines + 1}, below {quote_cell(title)}, so the "
            f"lines above are skipped. To confirm that, give --skip-rows {lines}."
        )

    def _below_titles(self, rows: list[SampleRow]) -> TopRow | None:
        """Returns the header, if one is clearly found below rows that can only be titles."""
        if self._header is False:
            return None
        width = usual_width(rows[len(rows) // 2 :])
        for index, row in enumerate(rows[:-1]):
            if len(row.cells) > 1 and is_number_like(row.cells[0]):
                return None
            are_notes = all(one.cells[0].startswith("#") for one in rows[: index + 1])
            if index and len(row.cells) == width > 1 and not are_notes:
                top = TopRow(rows[index:], width, self._hints)
                is_full = all(top.tops) and not (top.numbers and not top.is_mentioned)
                if top.is_header and is_full and self._are_titles(rows[:index], top):
                    return top
            if len(row.cells) > 1 and has_flag_name(row.cells, self._hints):
                return None
        return None

    def _are_titles(self, rows: list[SampleRow], top: TopRow) -> bool:
        """Whether these rows are titles, even if a spreadsheet padded them to the table's width.

        Raises BuildError if they all look like its data, as when a file was sorted or shuffled.
        """
        if top.is_mentioned and top.words and not top.numbers:
            full = [row.cells for row in rows if len(row.cells) == top.width and all(row.cells)]
            if sum(all(is_number_like(row[i]) for i in top.numeric) for row in full) == len(rows):
                raise BuildError(
                    f"{self._quoted(rows[0])} may be a title, or data above the header.\n"
                    f"{self._skipping(top.row)} If it is data, move the header to the top."
                )
            return True
        if all(row.cells[0].startswith("#") for row in rows) and not top.numbers:
            return True
        most = min(max(2, top.width // 2), len(trimmed(top.cells)) - 1)
        alike = (row for row in rows if len(row.cells) == top.width)
        return all(sum(map(bool, row.cells)) <= most for row in alike) and not any(
            differ_by_separators([row, top.row]) and len(trimmed(row.cells)) > most for row in rows
        )

    def _first_row(self, rows: list[SampleRow]) -> TopRow:
        """Returns the first row as the table's top. Raises if its width makes that doubtful."""
        first, width = rows[0], usual_width(rows[1:] or rows)
        own = TopRow(rows, len(first.cells), self._hints)
        if own.width == width:
            self._refuse_padded_title(own, rows)
            return own
        if differ_by_separators(rows):
            return TopRow(rows, width, self._hints)
        if self._has_row_names(rows, width):
            top = TopRow([replace(first, cells=("", *first.cells)), *rows[1:]], width, self._hints)
            top.row_names = self._header = True
            self._warnings["row names"] = (
                "the header has one cell fewer than the rows, as R writes it. The first cell of "
                "each row was treated as a row name and dropped."
            )
            return top
        if own.below and (own.is_header or len(rows[1].cells) == own.width) and own.width > 1:
            return own  # the other rows are at fault
        if own.width == usual_width(rows) and len(rows) > 2:
            return own
        usual = TopRow(rows, width, self._hints)
        if self._hints.skip_errors and not (self._header or own.is_mentioned):
            rest = TopRow([row for row in rows if len(row.cells) == width], width, self._hints)
            if rest.numbers and not (rest.words or usual.words[1:]):  # no header, and a bad row
                rest.row = replace(rest.row, start=first.start)
                return rest
        raise self._unequal(first, next(row for row in rows[1:] if len(row.cells) == width), own)

    def _has_row_names(self, rows: list[SampleRow], width: int) -> bool:
        """Whether each row starts with a unique row name, either quoted or a row number."""
        names = [row.cells[0] for row in rows[1:]]
        if self._header is False or self._dialect.column_names or len(rows[0].cells) != width - 1:
            return False
        if len(set(names)) < len(names) or any(len(row.cells) != width for row in rows[1:]):
            return False
        if all(self._text.startswith(b'"', row.start) for row in rows) and self._dialect.quoting:
            return not any(b'\\"' in self._text[row.start : row.end] for row in rows)
        numbered = names == [str(number + 1) for number in range(len(names))]
        return numbered and self._delimiter in b" \t" and width > 2 and len(names) > 1

    def _is_header(self, top: TopRow) -> bool:
        if top.is_header:
            return True
        if top.words or top.may_be_names:
            raise BuildError(f"{self._where(top.row)} may be a header or data.\n{_ASK}")
        return not any(top.tops) and self._text_is_header(top)

    def _text_is_header(self, top: TopRow) -> bool:
        """Whether a table of only text has a header. Raises BuildError if nothing shows that."""
        if any(re.fullmatch(r"c\d+", name) for name in self._hints.names) and all(top.cells):
            return False
        is_shared = self._text[top.row.start : top.row.end].strip() == self._hints.shared_top
        if (has_names := top.has_names or is_shared) == top.recurs:
            raise BuildError(f"{self._where(top.row)} may be a header or data.\n{_ASK}")
        why = (
            "a header, since it looks like names"
            if has_names
            else "data, since its values also appear in other rows"
        )
        self._warnings["header"] = f"the first row was read as {why}. {_ASK}"
        return has_names

    def _names(self, top: TopRow, header: bool) -> tuple[str, ...]:
        given = self._dialect.column_names
        if given and len(given) != top.width:
            rows = top.below or [top.cells]
            if len(given) > top.width or any(any(row[len(given) :]) for row in rows):
                raise BuildError(
                    f"{self._path} has {top.width} columns, but --column-names gives "
                    f"{len(given)}.\nGive one name for each column, and check --delimiter."
                )
            given += ("",) * (top.width - len(given))
        written = given or (top.cells if header else [""] * top.width)
        names = tuple(name or f"c{index}" for index, name in enumerate(written))
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise BuildError(
                f"{self._where(top.row)}: {times} columns are called {quote_cell(name)}.\n"
                f"Rename them with {self._renaming(top.row)}, or use --no-header if it is data."
            )
        return names

    def _refuse_padded_title(self, top: TopRow, rows: list[SampleRow]) -> None:
        """Raises BuildError if a table of text starts with a short row that may be a title."""
        filled = len(trimmed(top.cells))
        is_short = filled <= max(2, top.width // 2) and filled < top.width
        if is_short and self._header is None and not (top.numeric or top.is_mentioned):
            row = next((row for row in rows[1:11] if len(trimmed(row.cells)) > filled), None)
            if row and all(trimmed(row.cells)) and not any(map(is_number_like, row.cells)):
                raise BuildError(
                    f"{self._quoted(top.row)} may be a title.\n{self._skipping(row)} If it is not "
                    f"a title: {_ASK}"
                )

    def _unequal(self, first: SampleRow, row: SampleRow, top: TopRow) -> BuildError:
        """Returns the error for a first row whose width differs from the rows below it."""
        written = self._text[row.start : row.end].decode(errors="replace")
        remedy = UNQUOTED_DELIMITER
        if top.width == 1 and re.fullmatch(r"-?\d+,\d+", written.strip()):
            remedy = "If the commas are decimal marks, use --decimal ','."
        above_data = any(map(is_number_like, row.cells)) > any(map(is_number_like, first.cells))
        if top.width > 1 and (top.is_mentioned or self._header or above_data):
            remedy += f" If the header is wrong, name every column with {self._renaming(first)}."
        else:
            remedy += (
                f" If line {self._line(first)} is a title and not a header: {self._skipping(row)}"
            )
        return BuildError(
            f"{self._where(row)}: the row has {in_cells(len(row.cells))}, but line "
            f"{self._line(first)} has {in_cells(top.width)}.\n"
            f"{escape_hint(written, self._dialect) or remedy}"
        )

    def _renaming(self, header: SampleRow) -> str:
        flags = f"--skip-rows {count_breaks(self._text[: header.end])} --column-names"
        return f"{flags} in place of --header" if self._dialect.header else flags

    def _sample(self, start: int, most: int = 1) -> list[SampleRow]:
        return sniffing.sample_rows(self._text, start, self._delimiter, self._dialect, most)

    def _skipping(self, table: SampleRow) -> str:
        line = self._line(table)
        return f"--skip-rows {line - 1} starts the table on line {line} of every file."

    def _quoted(self, row: SampleRow) -> str:
        written = self._text[row.start : row.end].decode(errors="replace").strip()
        return f"{self._where(row)}: {quote_cell(written)}"

    def _where(self, row: SampleRow) -> str:
        return f"{self._path} line {self._line(row)}"

    def _line(self, row: SampleRow) -> int:
        return count_breaks(self._text[: row.start]) + 1
