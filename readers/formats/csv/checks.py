"""Finds the records of delimited text that are not rows of its table."""

from codecs import BOM_UTF8

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.faults import Fault, escape_hint
from readers.formats.csv import totals
from readers.formats.csv.header import UNQUOTED_DELIMITER, CsvHead, in_cells
from readers.formats.csv.records import CsvRecords
from readers.options import Dialect
from readers.values.text import matches, slices
from tfrecord_io.cells.numbers import MISSING_WORDS

_LITERAL = "If quotes in this file are ordinary characters, use --no-quoting."
_MAY_BE_NOTE = (
    "If it is a comment, and no data row starts the same way, give its prefix with --comment."
)
_GLANCE = 1 << 10  # bytes of a record that has no end
_ONE_CELL = "If it is one cell, confirm that with --escape '\"'."


class RecordChecks:
    """Decides which records to keep. Faults and warnings are paired with record indices."""

    def __init__(self, records: CsvRecords, head: CsvHead, dialect: Dialect) -> None:
        self._records, self._head, self._dialect = records, head, dialect
        self._width, self._header = len(head.names), head.header.rstrip(b"\r\n")
        self._blank = records.blank()
        self._is_row = ~(self._blank | records.comments)  # good or bad
        self.keep = self._is_row.copy()
        self.faults: list[tuple[int, Fault]] = []
        self.warnings: list[tuple[int, Fault]] = []

    def check(self, file_ends: np.ndarray, unclosed: bool) -> None:
        """Runs the cheap checks. `file_ends` bounds the records of each file that ends here."""
        self._repeated_headers()
        self._stray_quotes()
        self._rows_in_quotes()
        self._totals(file_ends)
        if unclosed:
            rest = self._records.text[self._records.offsets[-1] :][:_GLANCE].decode(errors="ignore")
            remedy = escape_hint(rest, self._dialect) or _LITERAL
            problem = f"a quote opens a cell here and is never closed.\n{remedy}"
            fault = Fault(None, "stray quote", problem, fatal=True)
            self.faults.append((len(self._records), fault))

    def empty_steps(self, file_ends: np.ndarray) -> np.ndarray:
        """Returns the rows of empty cells, except those that a spreadsheet left at a file's end."""
        blank = np.flatnonzero(self._blank)
        if len(blank) and (self._width > 1 or self._head.is_double_spaced):  # not blank lines
            separator = self._head.delimiter.decode().replace(" ", '"')
            has_cells = pc.match_substring(self._records.written.take(blank), separator)
            blank = blank[np.asarray(has_cells)]
        if not len(blank):
            return blank
        rows_before = arrays.bounds_of(self._is_row)
        at_ends = np.append(rows_before[file_ends], len(rows_before))
        return blank[rows_before[blank] < at_ends[np.searchsorted(file_ends, blank, "right")]]

    def evened(self) -> CsvRecords:
        """Pads or trims records to the table's width. Rejects those where that would lose data."""
        records, fewest = self._records, self._head.fewest_cells
        widths, filled = records.widths()
        odd = self.keep & ((widths < fewest) | ((widths > self._width) & (filled > fewest)))
        odd[odd] = ~matches(records.written.filter(odd), r"^```\s*$")  # as Markdown ends a block
        for width in np.unique(widths[odd]):
            cause = _MAY_BE_NOTE if width < self._width else UNQUOTED_DELIMITER
            problem = f"the row has {in_cells(width)}, but the file has {self._width} columns."
            bad = np.flatnonzero(odd & (widths == width))
            self._reject(bad, "wrong number of cells", f"{problem}\n{cause}")
        self.keep &= widths >= fewest
        if (widths[self.keep] == self._width).all():
            return records
        return records.with_empty_cells(self._width - filled)

    def _repeated_headers(self) -> None:
        """Drops repeated header rows, as `cat` leaves them, unless there is only one column."""
        records, header = self._records, self._header
        if self._width < 2 or not header:
            return
        extra = np.diff(records.offsets) - len(header)  # its line break, and any byte order mark
        suspects = np.flatnonzero((extra > 0) & (extra <= 2 + len(BOM_UTF8)) & self.keep)
        written = pc.ascii_rtrim(records.written.take(suspects), "\r\n").cast(pa.large_binary())
        same = pc.is_in(written, pa.array([header, BOM_UTF8 + header], written.type))
        repeats = suspects[np.asarray(same)]
        self.keep[repeats] = False
        warning = Fault(None, "header again", "the header is repeated. Such rows are skipped.")
        self.warnings += [(record, warning) for record in repeats[:1]]

    def _stray_quotes(self) -> None:
        records = self._records
        strays = np.unique(records.holding(records.quotes.strays))
        strays = strays[strays < len(records)]
        long = records.lines[strays + 1] - records.lines[strays] > 1
        problem = f"a cell starts with a quote but does not end with one.\n{_LITERAL}"
        self._reject(strays[~long], "stray quote", problem)
        # It has swallowed other rows, and nobody can say which.
        self._reject(strays[long], "stray quote", problem, fatal=True)

    def _rows_in_quotes(self) -> None:
        """Rejects a quoted cell whose lines look like rows, as when two stray quotes pair up."""
        records = self._records
        spans = np.diff(records.lines)
        long = np.flatnonzero((spans > 1) & self.keep)
        if self._width < 2 or len(long) == 0 or self._dialect.escape:
            return
        lines = slices(records.text, records.line_offsets)
        lines = lines.take(arrays.ranges(records.lines[long], spans[long]))
        lines, starts = pc.ascii_trim(lines, "\r\n "), arrays.bounds_of(spans[long])[:-1]
        filled = np.add.reduceat(pc.binary_length(lines).to_numpy() > 0, starts)
        rows = np.add.reduceat(self._look_like_rows(lines), starts)
        problem = f"a quoted cell spans lines that look like rows.\n{_LITERAL} {_ONE_CELL}"
        is_prose = self._head.has_paragraphs and self._head.numeric_column is None
        suspect = (2 * rows > filled) & (rows > (2 if is_prose else 0))
        self._reject(long[suspect], "stray quote", problem, fatal=True)

    def _look_like_rows(self, lines: pa.Array) -> np.ndarray:
        """Returns a mask of the lines that have a row's width, with a number in the right place."""
        head = self._head
        delimiter, column = head.delimiter.decode(), head.numeric_column
        if not (head.is_padded or delimiter in " \t"):  # prose has a space after its commas
            lines = pc.replace_substring(lines, f"{delimiter} ", " ")
        split = pc.ascii_split_whitespace if delimiter == " " else pc.split_pattern
        cells = split(lines, *delimiter.strip(" "))
        widths = pc.list_value_length(cells).to_numpy()
        fits = (max(head.fewest_cells, 2, (column or 0) + 1) <= widths) & (widths <= self._width)
        if self._width == 2 and delimiter == ",":  # a line of prose may end in one
            fits &= ~np.asarray(pc.ends_with(lines, ","))
        if column is not None and delimiter != "\t":  # text seldom holds tabs
            some = pc.ascii_trim(pc.list_element(cells.filter(fits), column), ' \t"')
            is_gap = pc.is_in(some, pa.array((*MISSING_WORDS, *self._dialect.missing_cells)))
            fits[fits] = matches(some, r"^[^\pL]*$|^[-+.\d]+[eE]") | np.asarray(is_gap)
        return np.asarray(fits)

    def _totals(self, file_ends: np.ndarray) -> None:
        """Rejects or skips rows of totals at each file's end, and elsewhere if it has subtotals."""
        written, choice, head = self._records.written, self._dialect.totals, self._head
        if self._width < 2 or choice == "keep":
            return
        rows, found = np.flatnonzero(self._is_row), np.zeros(len(self.keep), bool)
        if choice == "skip" or head.has_sums:
            pattern = totals.GROUP_ROW if head.has_sums else totals.PLAIN_ROW
            found = self._is_row & matches(written, rf"^{pattern}[\r\n]*$")
            words = map(totals.word_of, written.filter(found).to_pylist())
            found[found] = [word not in head.data_words for word in words]
        bounds = np.unique(np.searchsorted(rows, file_ends))
        pattern = rf"^(?:{totals.LAST_ROW}|{totals.UNNAMED_ROW}|{totals.NOTE})[\r\n]*$"
        for file in np.flatnonzero(matches(written.take(rows[bounds[1:] - 1]), pattern)):
            last = rows[bounds[file] : bounds[file + 1]][:-10:-1]
            texts, delimiter = written.take(last).to_pylist(), head.delimiter.decode()
            found[last[: totals.count_last(texts, delimiter, head.sample, head.data_words)]] = True
        problem = (
            "the row looks like totals.\nSkip such rows with --totals skip. If they are data, use "
            "--totals keep."
        )
        if choice != "skip":
            self._reject(np.flatnonzero(found), "totals row", problem)
        if len(skipped := np.flatnonzero(found & self.keep)):
            problem = "the row looks like totals. Such rows are skipped."
            self.warnings.append((skipped[0], Fault(None, "totals", problem, rows=len(skipped))))
        self._is_row &= ~found
        self.keep &= ~found

    def _reject(self, which: np.ndarray, reason: str, problem: str, fatal: bool = False) -> None:
        which = which[self.keep[which]]
        if len(which) == 0:
            return
        self.keep[which] = False
        for record, text in zip(which, self._records.written.take(which).to_pylist(), strict=True):
            hint = escape_hint(text, self._dialect)
            if text.startswith("#") and reason == "wrong number of cells":
                hint = "If every line that starts with # is a comment, use --comment '#'."
            said = f"{problem.splitlines()[0]}\n{hint}" if hint else problem
            fault = Fault(None, reason, said, text.rstrip("\r\n"), fatal=fatal)
            self.faults.append((record, fault))
