"""Statistics that show a column's type. Those of batches merge into those of the whole input."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.faults import InputFile
from readers.options import Dialect
from readers.values.numbers import (
    EXACT_INTEGERS,
    CellKind,
    classify,
    nullify_missing,
    plain_numbers,
)
from readers.values.times import TimeStats, merge_time_stats
from tfrecord_io.codec import arrays

_EXACT_IN_FLOAT32 = 2**24
_VISIBLE = 0.005  # an error that changes the cents of a price
_SAFE = 2**17  # below this, float32 is never that far off
_KEPT = 200  # characters of a cell, for messages


@dataclass(frozen=True)
class ExampleCell:
    """A cell that a message may show."""

    file: InputFile
    line: int | None
    text: str


@dataclass(frozen=True)
class ColumnStats:
    """What a column holds. Fields are counts, maxima or firsts, so chunk size has no effect."""

    integers: int = 0  # this and the next five count the cells of each CellKind
    codes: int = 0
    decimals: int = 0
    formatted: int = 0
    texts: int = 0
    missing_words: int = 0
    largest: float = 0  # magnitude
    needs_float64: bool = False  # float32 would visibly damage a value
    inferred: bool = False  # the format does not say that these are all strings
    from_text: bool = False  # some came as text
    binary: bool = False
    is_list: bool = False
    first_text: ExampleCell | None = None  # or formatted number
    times: TimeStats = field(default_factory=TimeStats)

    @property
    def numbers(self) -> int:
        return self.integers + self.codes + self.decimals

    @property
    def is_empty(self) -> bool:
        return not (self.numbers + self.formatted + self.texts + self.missing_words or self.is_list)

    def shifted(self, lines: int) -> "ColumnStats":
        """The same stats, for a chunk that starts `lines` into its file."""
        cell = self.first_text
        if not (lines and cell and cell.line):
            return self
        return replace(self, first_text=replace(cell, line=cell.line + lines))


def merge_stats(parts: list[ColumnStats]) -> ColumnStats:
    sums = ("integers", "codes", "decimals", "formatted", "texts", "missing_words")
    maxima = ("largest", "needs_float64", "inferred", "from_text", "binary", "is_list")
    values = {name: max(getattr(part, name) for part in parts) for name in maxima}
    values |= {name: sum(getattr(part, name) for part in parts) for name in sums}
    cells = [part.first_text for part in parts if part.first_text]
    first = min(cells, key=lambda cell: (cell.file.index, cell.line or 0), default=None)
    times = merge_time_stats(part.times for part in parts)
    return ColumnStats(**values, first_text=first, times=times)


Locate = Callable[[int], tuple[InputFile, int | None]]  # a row's file and line


def normalized(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """One array of int64, float32, float64, large_string, large_binary, or large_list of those."""
    column = arrays.whole(column)
    kind = column.type
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        return arrays.lists(arrays.bounds_of(lengths), normalized(column.flatten()))
    if pa.types.is_floating(kind):
        gaps = np.isnan(column.to_numpy(zero_copy_only=False))
        has_nan = np.count_nonzero(gaps) > column.null_count
        return pc.if_else(gaps, None, column) if has_nan else column
    if kind == pa.uint64() and (pc.max(column).as_py() or 0) >= 2**63:
        return column.cast(pa.large_string())  # ids or hashes, as in a CSV
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.int64())
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return column.cast(pa.large_binary())
    return column if pa.types.is_null(kind) else column.cast(pa.large_string())


def collect_stats(
    values: pa.Array, is_cells: bool, dialect: Dialect, locate: Locate
) -> tuple[pa.Array, ColumnStats]:
    """The `normalized` values and their stats. Cells that are all numbers come back as numbers."""
    if pa.types.is_large_list(values.type):

        def locate_item(item: int) -> tuple[InputFile, int | None]:
            return locate(pc.list_parent_indices(values)[item].as_py())

        _, stats = collect_stats(values.flatten(), is_cells, dialect, locate_item)
        return values, replace(stats, is_list=True)
    if pa.types.is_large_binary(values.type):
        return values, _of_values(nullify_missing(values, dialect))
    if not pa.types.is_large_string(values.type):
        return values, _of_values(values)
    cells = nullify_missing(values, dialect)
    if is_cells and (numbers := plain_numbers(cells, dialect)) is not None:
        words = numbers.null_count - cells.null_count
        return numbers, replace(_of_values(numbers), missing_words=words, from_text=True)
    kinds, numbers = classify(cells, dialect)
    counts = np.bincount(kinds, minlength=len(CellKind)).tolist()
    odd = counts[CellKind.FORMATTED] + counts[CellKind.TEXT]
    stats = ColumnStats()
    if numbers.null_count < len(numbers):
        whole = not (counts[CellKind.CODE] or counts[CellKind.DECIMAL])
        numbers = numbers.cast(pa.int64() if whole else pa.float64())
        stats = _of_values(numbers)
        if is_cells and not odd and not counts[CellKind.CODE] and stats.largest < EXACT_INTEGERS:
            cells = numbers
    row = int(np.argmax(kinds >= CellKind.FORMATTED)) if odd else 0
    return cells, replace(
        stats,
        integers=counts[CellKind.INTEGER],
        codes=counts[CellKind.CODE],
        decimals=counts[CellKind.DECIMAL],
        formatted=counts[CellKind.FORMATTED],
        texts=counts[CellKind.TEXT],
        missing_words=counts[CellKind.MISSING_WORD],
        inferred=is_cells,
        from_text=counts[CellKind.EMPTY] < len(cells),
        first_text=ExampleCell(*locate(row), cells[row].as_py()[:_KEPT]) if odd else None,
    )


def _of_values(values: pa.Array) -> ColumnStats:
    count = len(values) - values.null_count
    if count == 0:
        return ColumnStats()
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return ColumnStats(texts=count, binary=pa.types.is_large_binary(values.type))
    numbers = (values.drop_null() if values.null_count else values).to_numpy()
    largest = max(-numbers.min().item(), numbers.max().item())
    if pa.types.is_integer(values.type):
        wide = largest > _EXACT_IN_FLOAT32
        return ColumnStats(integers=count, largest=largest, needs_float64=wide, inferred=True)
    if largest == np.inf:
        numbers = numbers[np.isfinite(numbers)]
        largest = np.abs(numbers).max(initial=0).item()
    wide = values.type == pa.float64() and _is_damaged(numbers, largest)
    return ColumnStats(decimals=count, largest=largest, needs_float64=wide, inferred=True)


def _is_damaged(numbers: np.ndarray, largest: float) -> bool:
    if not _SAFE <= largest <= _EXACT_IN_FLOAT32:
        return largest > _EXACT_IN_FLOAT32
    return bool((np.abs(numbers - numbers.astype(np.float32)) >= _VISIBLE).any())
