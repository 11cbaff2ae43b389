"""What a batch shows about each column's type, in a form that adds up over the whole input."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.listing import InputFile
from readers.numbers import EXACT_INTEGERS, Kind, classify, plain_numbers, without_gaps
from readers.options import Dialect
from readers.times import TimeEvidence, merge

_EXACT_IN_FLOAT32 = 2**24
_VISIBLE = 0.005  # an error that changes the cents of a price
_SAFE = 2**17  # below this, float32 is never that far off
_KEPT = 200  # characters of a cell, for messages


@dataclass(frozen=True)
class Cell:
    """A cell that a message may show."""

    file: InputFile
    line: int | None
    text: str


@dataclass(frozen=True)
class Evidence:
    """Every field is a count, a maximum or a first, so the total is the same however it is cut."""

    integers: int = 0
    codes: int = 0
    decimals: int = 0
    dressed: int = 0
    texts: int = 0
    words: int = 0
    largest: float = 0
    wide: bool = False  # float32 would visibly damage a value
    inferred: bool = False  # the format does not say that these are all strings
    spelled: bool = False  # some came as text
    binary: bool = False
    listed: bool = False
    first_text: Cell | None = None  # dressed numbers too
    times: TimeEvidence = field(default_factory=TimeEvidence)

    @property
    def numbers(self) -> int:
        return self.integers + self.codes + self.decimals

    @property
    def is_empty(self) -> bool:
        return not (self.numbers or self.dressed or self.texts or self.words or self.listed)

    def moved(self, lines: int) -> "Evidence":
        """With lines counted from the file's start: `lines` lie before its chunk."""
        cell = self.first_text
        if not (lines and cell and cell.line):
            return self
        return replace(self, first_text=replace(cell, line=cell.line + lines))


def total(parts: list[Evidence]) -> Evidence:
    sums = ("integers", "codes", "decimals", "dressed", "texts", "words")
    maxima = ("largest", "wide", "inferred", "spelled", "binary", "listed")
    values = {name: max(getattr(part, name) for part in parts) for name in maxima}
    values |= {name: sum(getattr(part, name) for part in parts) for name in sums}
    cells = [part.first_text for part in parts if part.first_text]
    first = min(cells, key=lambda cell: (cell.file.index, cell.line or 0), default=None)
    return Evidence(**values, first_text=first, times=merge(part.times for part in parts))


Locate = Callable[[int], tuple[InputFile, int | None]]  # a row's file and line


def normalized(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """One array of int64, float32, float64, large_string, large_binary, or large_list of those."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        return pa.LargeListArray.from_arrays(offsets, normalized(column.flatten()))
    if pa.types.is_floating(kind):
        gaps = np.isnan(column.to_numpy(zero_copy_only=False))
        return (
            pc.if_else(gaps, None, column) if np.count_nonzero(gaps) > column.null_count else column
        )
    if kind == pa.uint64() and (pc.max(column).as_py() or 0) >= 2**63:
        return column.cast(pa.large_string())  # ids or hashes, as in a CSV
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.int64())
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return column.cast(pa.large_binary())
    return column if pa.types.is_null(kind) else column.cast(pa.large_string())


def examine(
    values: pa.Array, is_cells: bool, dialect: Dialect, locate: Locate
) -> tuple[pa.Array, Evidence]:
    """The evidence, and the `normalized` values: as numbers, if they are cells that all are."""
    if pa.types.is_large_list(values.type):

        def locate_item(item: int) -> tuple[InputFile, int | None]:
            return locate(pc.list_parent_indices(values)[item].as_py())

        _, found = examine(values.flatten(), is_cells, dialect, locate_item)
        return values, replace(found, listed=True)
    if pa.types.is_large_binary(values.type):
        return values, _of_values(without_gaps(values, dialect))
    if not pa.types.is_large_string(values.type):
        return values, _of_values(values)
    cells = without_gaps(values, dialect)
    if is_cells and (numbers := plain_numbers(cells, dialect)) is not None:
        words = numbers.null_count - cells.null_count
        return numbers, replace(_of_values(numbers), words=words, spelled=True)
    kinds, numbers = classify(cells, dialect)
    counts = np.bincount(kinds, minlength=len(Kind)).tolist()
    odd = counts[Kind.DRESSED] + counts[Kind.TEXT]
    found = Evidence()
    if numbers.null_count < len(numbers):
        whole = not (counts[Kind.CODE] or counts[Kind.DECIMAL])
        numbers = numbers.cast(pa.int64() if whole else pa.float64())
        found = _of_values(numbers)
        if is_cells and not odd and not counts[Kind.CODE] and found.largest < EXACT_INTEGERS:
            cells = numbers
    row = int(np.argmax(kinds >= Kind.DRESSED)) if odd else 0
    return cells, replace(
        found,
        integers=counts[Kind.INTEGER],
        codes=counts[Kind.CODE],
        decimals=counts[Kind.DECIMAL],
        dressed=counts[Kind.DRESSED],
        texts=counts[Kind.TEXT],
        words=counts[Kind.WORD],
        inferred=is_cells,
        spelled=counts[Kind.EMPTY] < len(cells),
        first_text=Cell(*locate(row), cells[row].as_py()[:_KEPT]) if odd else None,
    )


def _of_values(values: pa.Array) -> Evidence:
    count = len(values) - values.null_count
    if count == 0:
        return Evidence()
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return Evidence(texts=count, binary=pa.types.is_large_binary(values.type))
    numbers = (values.drop_null() if values.null_count else values).to_numpy()
    largest = max(-numbers.min().item(), numbers.max().item())
    if pa.types.is_integer(values.type):
        wide = largest > _EXACT_IN_FLOAT32
        return Evidence(integers=count, largest=largest, wide=wide, inferred=True)
    if largest == np.inf:
        numbers = numbers[np.isfinite(numbers)]
        largest = np.abs(numbers).max(initial=0).item()
    wide = values.type == pa.float64() and _is_damaged(numbers, largest)
    return Evidence(decimals=count, largest=largest, wide=wide, inferred=True)


def _is_damaged(numbers: np.ndarray, largest: float) -> bool:
    if not _SAFE <= largest <= _EXACT_IN_FLOAT32:
        return largest > _EXACT_IN_FLOAT32
    return bool((np.abs(numbers - numbers.astype(np.float32)) >= _VISIBLE).any())
