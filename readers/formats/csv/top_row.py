"""Whether one of a file's first rows looks like a header, judged by the rows below it."""

import re
from dataclasses import dataclass
from itertools import pairwise

from readers.formats.csv.sniffing import SampleRow, is_number_like, usual_width
from readers.options import Dialect, ReadOptions
from tfrecord_io.cells.numbers import MISSING_WORDS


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


class TopRow:
    """A row that may name the columns, and the rows below it that are as wide as the table."""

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
        """Whether it surely is one: it has a name that a flag uses, or words above numbers."""
        outvoted = len(self.words) > len(self.numbers) or _count_up(self.numbers)
        return self.is_mentioned or (bool(self.words) and outvoted)

    @property
    def may_be_names(self) -> bool:
        """Whether its numbers could be names: 0, 1, 2 as pandas writes, years, or a scale."""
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

    def _is_numeric(self, index: int) -> bool:
        cells = [row[index] for row in self.below if row[index] not in self._missing]
        numbers = sum(map(is_number_like, cells))
        return 2 * numbers >= len(cells) > 0 or (not cells and is_number_like(self.cells[index]))


def has_flag_name(cells: tuple[str, ...], hints: HeaderHints) -> bool:
    return any(cell.casefold() in hints.names and not is_number_like(cell) for cell in cells)


def differ_by_separators(rows: list[SampleRow]) -> bool:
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


def trimmed(cells: tuple[str, ...]) -> tuple[str, ...]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]
