"""Finds the records of delimited text that are not rows of its table."""

from codecs import BOM_UTF8

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.faults import Fault, escape_hint, shell_flag
from readers.formats.csv.header import CsvHead, in_cells
from readers.formats.csv.records import CsvRecords
from readers.options import Dialect
from readers.values.text import matches, slices
from tfrecord_io.cells.numbers import MISSING_WORDS

_LITERAL = "If quotes in this file are ordinary characters, use --no-quoting."
_GLANCE = 1 << 10  # bytes of a record that has no end
_NUMBERS = r'[-+\d\s",;|.eE%]*'
_TOTALS = (
    r'^[\s",;|]*(Totals?|TOTALS?|Grand [Tt]otal|GRAND TOTAL|Sum|SUM):?"?[\s,;|]'
    rf'[-+\s",;|.]*\d{_NUMBERS}$'
)
# These words may be a class or a category too, so they earn only a warning.
_PERHAPS_TOTALS = (
    rf'(?i)^({_NUMBERS}[\s",;|])?((grand |sub)?totals?|sum|average|mean)( ?\([^)]*\))?:?'
    rf'([\s",;|]{_NUMBERS})?$'
)


class RecordChecks:
    """Which records to keep. Each fault and warning is paired with its record, and has no line."""

    def __init__(self, records: CsvRecords, head: CsvHead, dialect: Dialect) -> None:
        self._records, self._head, self._dialect = records, head, dialect
        self._width, self._header = len(head.names), head.header.rstrip(b"\r\n")
        self._blank = records.blank()
        self.keep = ~(self._blank | records.comments)
        self.faults: list[tuple[int, Fault]] = []
        self.warnings: list[tuple[int, Fault]] = []

    def check(self, file_ends: np.ndarray, unclosed: bool) -> None:
        """The cheap checks. `file_ends` bounds the records of each file that ends in this text."""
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

    def empty_steps(self, file_ends: np.ndarray) -> None:
        """Warns of a row of empty cells between two steps of a file, as pandas writes NaNs."""
        blank = np.flatnonzero(self._blank)
        if len(blank):
            kept_before = np.append(0, np.cumsum(self.keep))
            file = np.searchsorted(file_ends, blank, "right").clip(max=len(file_ends) - 1)
            first, end = kept_before[file_ends[file - 1]], kept_before[file_ends[file]]
            blank = blank[(first < kept_before[blank]) & (kept_before[blank] < end)]
            problem = (
                "a row of empty cells is passed over, so the steps around it become neighbours. "
                "To keep it as a missing step, write NaN in its cells."
            )
            has_cells = matches(self._records.written.take(blank), r"\S")
            self._warn(blank[has_cells], "empty step", problem)

    def count_cells(self) -> None:
        widths = self._records.widths()
        for width in np.unique(widths[self.keep & (widths != self._width)]):
            cause = "Put quotes around a cell that holds the delimiter, or check --delimiter."
            if width < self._width:
                cause = (
                    "If it is a note, and no row starts as it does, name its start in --comment."
                )
            problem = f"the row has {in_cells(width)}, but the file has {self._width} columns."
            problem += f"\n{cause}"
            self._reject(np.flatnonzero(widths == width), "wrong number of cells", problem)

    def _repeated_headers(self) -> None:
        """Drops the header's repeats, as `cat` leaves them. A lone column's value may equal it."""
        records, header = self._records, self._header
        if self._width < 2 or not header:
            return
        extra = np.diff(records.offsets) - len(header)  # its line break, and any byte order mark
        suspects = np.flatnonzero((extra > 0) & (extra <= 2 + len(BOM_UTF8)) & self.keep)
        written = pc.ascii_rtrim(records.written.take(suspects), "\r\n").cast(pa.large_binary())
        same = pc.is_in(written, pa.array([header, BOM_UTF8 + header], written.type))
        repeats = suspects[np.asarray(same)]
        self.keep[repeats] = False
        self._warn(repeats, "header again", "the header is repeated. Such rows are passed over.")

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
        """Finds two stray quotes that paired up: most lines between still look like rows."""
        records, head = self._records, self._head
        spans = np.diff(records.lines)
        long = np.flatnonzero((spans > 1) & self.keep)
        if self._width < 2 or len(long) == 0:
            return
        lines = slices(records.text, records.line_offsets)
        lines = lines.take(arrays.ranges(records.lines[long], spans[long]))
        lines, starts = pc.ascii_trim(lines, "\r\n "), arrays.bounds_of(spans[long])[:-1]
        filled = np.add.reduceat(pc.binary_length(lines).to_numpy() > 0, starts)
        rows = np.add.reduceat(self._look_like_rows(lines), starts)
        problem = f"a quoted cell runs over lines that look like rows.\n{_LITERAL}"
        # In a table of text that quotes other cells, two lines with a comma each are common.
        is_likely_text = head.quotes_cells and head.numeric_column is None
        if self._dialect.delimiter is None and not is_likely_text:
            name = {b"\t": "tab", b" ": "space"}.get(head.delimiter, head.delimiter.decode())
            remedy = f"If it is one cell, {shell_flag('--delimiter', name)} confirms that."
            self._reject(long[rows == filled], "stray quote", f"{problem} {remedy}", fatal=True)
        self._warn(long[(2 * rows > filled) & self.keep[long]], "quoted rows", problem)

    def _look_like_rows(self, lines: pa.Array) -> np.ndarray:
        """Which lines have a row's cells, with a number where the table has one."""
        delimiter, column = self._head.delimiter.decode(), self._head.numeric_column
        split = pc.ascii_split_whitespace if delimiter == " " else pc.split_pattern
        cells = split(lines, *delimiter.strip(" "))
        fits = pc.list_value_length(cells).to_numpy() == self._width
        if column is not None and delimiter != "\t":  # text seldom holds tabs
            some = pc.ascii_trim(pc.list_element(cells.filter(fits), column), ' \t"')
            is_gap = pc.is_in(some, pa.array((*MISSING_WORDS, *self._dialect.missing_cells)))
            fits[fits] = matches(some, r"^[^\pL]*$|^[-+.\d]+[eE]") | np.asarray(is_gap)
        return np.asarray(fits)

    def _totals(self, file_ends: np.ndarray) -> None:
        filled = np.flatnonzero(~self._blank)
        counts = np.searchsorted(filled, file_ends)
        last = filled[counts[1:][np.diff(counts) > 0] - 1]
        if len(last) == 0 or self._width < 2:
            return
        written = self._records.written.take(last)
        problem = (
            "the last row looks like totals. If it is data, move it up.\n"
            "Else delete it or, if no other row starts as it does, use --comment, as in "
            "--comment 'Total,'."
        )
        self._reject(last[matches(written, _TOTALS)], "totals row", problem)
        perhaps = matches(written, _PERHAPS_TOTALS) & self.keep[last]
        problem = "the last row was read as data. If it holds totals, delete it or use --comment."
        self._warn(last[perhaps], "totals row", problem)

    def _warn(self, which: np.ndarray, reason: str, problem: str) -> None:
        if len(which):
            self.warnings.append((which[0], Fault(None, reason, problem)))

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
