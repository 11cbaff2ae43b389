"""Statistics that show a column's type. Those of batches merge into those of the whole input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.faults import Fault, InputFile, quote_cell
from readers.options import Dialect
from readers.schema.spellings import Spellings, collect_spellings, merge_spellings
from readers.values.forms import form_of
from readers.values.numbers import (
    EXACT_INTEGERS,
    CellKind,
    Points,
    classify,
    count_lettered,
    nullify_missing,
    nullify_nan,
    plain_integers,
    plain_numbers,
    ungrouped,
    written_form,
)
from readers.values.times import TimeStats, merge_time_stats

_EXACT_IN_FLOAT32 = 2**24
_VISIBLE = 0.005  # an error that changes the cents of a price
_PLACES = 4  # a decimal with no more places than this must come back from float32 as written
_SAFE = 2**10  # below this, float32 passes both tests
_TINY = float(np.finfo(np.float32).tiny)
_KEPT = 200  # characters of a cell, for messages


@dataclass(frozen=True)
class ExampleCell:
    """A cell that a message may show."""

    file: InputFile
    line: int | None
    text: str

    def describe(self, column: str, problem: str) -> str:
        """Returns a message with the cell's location and quoted text, followed by `problem`."""
        problem = f"{quote_cell(self.text.strip())} {problem}"
        return self.file.describe(Fault(self.line, "text", problem, column=column))


@dataclass(frozen=True)
class ColumnStats:
    """Statistics of a column's cells. They merge exactly, so chunk size has no effect."""

    integers: int = 0  # this and the next five count the cells of each CellKind
    codes: int = 0
    decimals: int = 0
    formatted: int = 0
    texts: int = 0
    missing_words: int = 0
    lettered: int = 0  # texts that are ids of letters and digits
    points: Points = Points.NONE
    padded: bool = False  # a number starts with a zero that it does not need
    largest: float = 0  # magnitude
    needs_float64: bool = False  # float32 would visibly damage a value
    from_float64: bool = False  # some decimals came finer than float32
    fractional: bool = False  # some decimal is not whole
    inferred: bool = False  # the format does not say that these are all strings
    from_text: bool = False  # some came as text
    binary: bool = False
    is_list: bool = False
    first_text: ExampleCell | None = None  # or formatted number
    times: TimeStats = field(default_factory=TimeStats)
    spellings: Spellings = field(default_factory=Spellings)  # only of labels and keys
    splits: frozenset[str] = frozenset()  # such as `train`, only of the column that may name them
    #: By decimal mark, the stats of the formatted numbers when they are read with it. `first_text`
    #: there is the first cell of the whole column that is still no number.
    readings: Mapping[str, "ColumnStats"] = field(default_factory=dict)

    @property
    def numbers(self) -> int:
        return self.integers + self.codes + self.decimals

    @property
    def is_empty(self) -> bool:
        return not (self.numbers + self.formatted + self.texts + self.missing_words or self.is_list)

    @property
    def form(self) -> str:
        return form_of(self.first_text.text) if self.first_text else ""

    def as_integers(self) -> "ColumnStats":
        """Returns the stats with decimals counted as integers, if all are whole and exact."""
        if self.fractional or self.largest >= EXACT_INTEGERS:
            return self
        readings = {mark: reading.as_integers() for mark, reading in self.readings.items()}
        return replace(self, integers=self.integers + self.decimals, decimals=0, readings=readings)

    def shifted(self, lines: int) -> "ColumnStats":
        """Returns the same stats for a chunk that starts `lines` into its file."""
        cell = self.first_text
        if not (lines and cell and cell.line):
            return self
        readings = {mark: reading.shifted(lines) for mark, reading in self.readings.items()}
        return replace(self, first_text=replace(cell, line=cell.line + lines), readings=readings)


_SUMS = ("integers", "codes", "decimals", "formatted", "texts", "missing_words", "lettered")
_MAXIMA = (
    *("points", "padded", "largest", "needs_float64", "from_float64", "fractional"),
    *("inferred", "from_text", "binary", "is_list"),
)


def merge_stats(parts: list[ColumnStats]) -> ColumnStats:
    values = {name: max(getattr(part, name) for part in parts) for name in _MAXIMA}
    values |= {name: sum(getattr(part, name) for part in parts) for name in _SUMS}
    values["readings"] = {
        mark: merge_stats(
            [part.readings.get(mark) or ColumnStats(first_text=part.first_text) for part in parts]
        )
        for mark in next((part.readings for part in parts if part.readings), ())
    }
    values["spellings"] = merge_spellings([part.spellings for part in parts])
    values["splits"] = frozenset().union(*(part.splits for part in parts))
    cells = [part.first_text for part in parts if part.first_text]
    first = min(cells, key=lambda cell: (cell.file.index, cell.line or 0), default=None)
    times = merge_time_stats(part.times for part in parts)
    return ColumnStats(**values, first_text=first, times=times)


Locate = Callable[[int], tuple[InputFile, int | None]]  # a row's file and line


def normalized(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Converts to int64, float32, float64, large_string, large_binary, or a large_list of those."""
    column = arrays.whole(column)
    kind = column.type
    if arrays.is_list(column) and not column.null_count:
        return arrays.lists(arrays.bounds(column), normalized(column.flatten()))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        return arrays.lists(arrays.bounds_of(lengths), normalized(column.flatten()))
    if pa.types.is_floating(kind):
        return nullify_nan(column)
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
    """Returns the values to spill, and their stats. `values` must be `normalized`.

    With `is_cells`, text is inferred as in a CSV, and comes back as numbers if it is all numbers.
    """
    if pa.types.is_large_list(values.type):

        def locate_item(item: int) -> tuple[InputFile, int | None]:
            return locate(pc.list_parent_indices(values)[item].as_py())

        _, stats = collect_stats(values.flatten(), is_cells, dialect, locate_item)
        return values, replace(stats, is_list=True)
    if pa.types.is_large_binary(values.type):
        return values, replace(_of_values(nullify_missing(values, dialect)), inferred=is_cells)
    if not pa.types.is_large_string(values.type):
        return values, _of_values(values)
    cells = nullify_missing(values, dialect)
    if is_cells and (numbers := plain_numbers(cells, dialect)) is not None:
        stats = _of_values(numbers)
        points, padded = written_form(cells) if stats.decimals else (Points.NONE, False)
        words = numbers.null_count - cells.null_count
        stats = replace(stats, points=points, padded=padded, missing_words=words, from_text=True)
        return cells if padded else numbers, stats
    kinds, numbers, stats = _of_cells(cells, dialect)
    is_odd = kinds >= CellKind.FORMATTED.value  # NumPy would widen them to compare with an enum
    is_plain = not (is_odd.any() or stats.codes or stats.padded) and stats.largest < EXACT_INTEGERS

    def first(among: np.ndarray) -> ExampleCell | None:
        row = int(np.argmax(among))
        return ExampleCell(*locate(row), cells[row].as_py()[:_KEPT]) if among[row] else None

    readings = {}
    for mark in (dialect.mark or ".,") if stats.formatted else ():
        rows = np.flatnonzero(kinds == CellKind.FORMATTED)
        plain = ungrouped(cells.take(rows), mark, dialect)
        their_kinds, _, reading = _of_cells(plain, Dialect(decimal=mark))
        still_odd = is_odd.copy()
        still_odd[rows] = their_kinds >= CellKind.FORMATTED
        readings[mark] = replace(reading, first_text=first(still_odd), points=Points.NONE)
    return numbers if is_cells and is_plain and stats.numbers else cells, replace(
        stats,
        lettered=count_lettered(cells, kinds) if stats.texts else 0,
        inferred=is_cells,
        from_text=cells.null_count < len(cells),
        first_text=first(is_odd) if len(cells) else None,
        readings=readings,
    )


def spellings_of(values: pa.Array, dialect: Dialect) -> Spellings:
    """Returns how the numbers among the `normalized` values are written."""
    values = pc.unique(values.flatten() if pa.types.is_large_list(values.type) else values)
    if not pa.types.is_large_string(values.type):
        return collect_spellings(values)
    cells = nullify_missing(values, dialect)
    if (integers := plain_integers(cells)) is not None:
        return collect_spellings(integers)
    numbers = classify(cells, dialect)[1]
    # `classify` drops the plus sign, which is part of a telephone number.
    has_plus = pc.and_(pc.match_substring_regex(cells, r"^\+[\d.]+$"), numbers.is_valid())
    return collect_spellings(pc.if_else(has_plus, cells, numbers))


def _of_cells(cells: pa.Array, dialect: Dialect) -> tuple[np.ndarray, pa.Array, ColumnStats]:
    """Returns each cell's CellKind, the numbers among the cells, and their stats."""
    kinds, numbers = classify(cells, dialect)
    counts = [int(np.count_nonzero(kinds == kind.value)) for kind in CellKind]
    stats = ColumnStats()
    if numbers.null_count < len(numbers):
        points, padded = written_form(numbers)
        whole = not (counts[CellKind.CODE] or counts[CellKind.DECIMAL])
        numbers = numbers.cast(pa.int64() if whole else pa.float64())
        stats = replace(_of_values(numbers), points=points, padded=padded, inferred=False)
    stats = replace(
        stats,
        integers=counts[CellKind.INTEGER],
        codes=counts[CellKind.CODE],
        decimals=counts[CellKind.DECIMAL],
        formatted=counts[CellKind.FORMATTED],
        texts=counts[CellKind.TEXT],
        missing_words=counts[CellKind.MISSING_WORD],
    )
    return kinds, numbers, stats


def _of_values(values: pa.Array) -> ColumnStats:
    count = len(values) - values.null_count
    if count == 0:
        return ColumnStats()
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return ColumnStats(texts=count, binary=pa.types.is_large_binary(values.type))
    numbers = (values.drop_null() if values.null_count else values).to_numpy()
    if pa.types.is_integer(values.type):
        largest = max(-numbers.min().item(), numbers.max().item())
        wide = largest > _EXACT_IN_FLOAT32
        return ColumnStats(integers=count, largest=largest, needs_float64=wide, inferred=True)
    sizes = np.abs(numbers)
    if (largest := sizes.max().item()) == np.inf:
        sizes = sizes[np.isfinite(sizes)]
        largest = sizes.max(initial=0).item()
    return ColumnStats(
        decimals=count,
        points=Points.DECIMAL,
        largest=largest,
        needs_float64=values.type == pa.float64() and _is_damaged(sizes, largest),
        from_float64=values.type == pa.float64(),
        # Most columns of decimals show a fraction at once, which spares a pass over the rest.
        fractional=len(sizes) < count or any((np.floor(s) != s).any() for s in (sizes[:64], sizes)),
        inferred=True,
    )


def _is_damaged(sizes: np.ndarray, largest: float) -> bool:
    """Whether float32 would visibly change one of these magnitudes."""
    if largest > _EXACT_IN_FLOAT32 or sizes[sizes < _TINY].any():
        return True
    if largest < _SAFE:
        return False
    sizes = sizes[sizes >= _SAFE]
    errors, allowed = np.abs(sizes - sizes.astype(np.float32)), np.full(len(sizes), _VISIBLE)
    for places in range(_PLACES, 1, -1):
        allowed[sizes.round(places) == sizes] = 0.5 / 10**places
    return bool((errors >= allowed).any())
