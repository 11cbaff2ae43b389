"""Turns a column into its settled type, and says which rows won't go."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from readers import times
from readers.cells import parse_lists, unpack_raw
from readers.evidence import normalized
from readers.faults import shown
from readers.inference import Recipe
from readers.numbers import Kind, classify, plain_integers, whole_numbers, without_gaps
from readers.options import Dialect
from readers.text import list_offsets


@dataclass(frozen=True)
class Flaw:
    """Rows that are bad for one reason."""

    rows: np.ndarray  # a mask
    reason: str
    problem: Callable[[int], str]  # for one of the rows


def arrow_type(recipe: Recipe) -> pa.DataType:
    return pa.large_list(_element_type(recipe)) if recipe.shape else _element_type(recipe)


class Converter:
    """Converts one column of one batch. Bad rows get some value, and are listed in `flaws`."""

    def __init__(
        self, name: str, column: pa.Array | pa.ChunkedArray, recipe: Recipe, dialect: Dialect
    ) -> None:
        self._name, self._recipe, self._dialect = name, recipe, dialect
        given = normalized(_as_lists(column, recipe) if recipe.shape else column)
        self._given = without_gaps(given, dialect) if _is_bytes(given) else given
        self.flaws: list[Flaw] = []
        self.values = self._shaped(self._lists()) if recipe.shape else self._scalars()
        self.key = self._sort_key() if recipe.order else None

    def _scalars(self) -> pa.Array:
        name, recipe = self._name, self._recipe
        values, bad = _cast(self._given, _element_type(recipe), self._dialect)
        self._flag(bad, "not a number", self._not_a_number)
        if values.null_count:
            gaps = np.asarray(values.is_null())
            if what := recipe.required:
                problem = f"the {what} is empty.\nFill it in."
                self._flag(gaps, f"empty {what}", lambda _: problem)
            elif recipe.gapless:
                problem = f"a value is missing, and int64 has no NaN.\nUse --type {name}=float32."
                self._flag(gaps, "missing integer", lambda _: problem)
        return values

    def _not_a_number(self, row: int) -> str:
        name, cell = self._name, self._given.slice(row, 1)
        if not _cast(cell, pa.float64(), self._dialect)[1][0]:
            wider = "float64" if self._recipe.dtype == "float32" else "float64 or string"
            return f"{self._cell(row)} does not fit {self._recipe.dtype}.\nStore it as {wider}."
        remedy = (
            f"Store the column as text with --type {name}=string, or list the cell in --na-values."
        )
        return f"{self._cell(row)} is not a number.\n{remedy}"

    def _lists(self) -> pa.Array:
        given, recipe = self._given, self._recipe
        bad = np.zeros(len(given), bool)
        if recipe.raw and _is_bytes(given):
            lists, rows = unpack_raw(given, recipe.raw)
            problem = f"its bytes are not whole {recipe.raw} values.\nCheck the type after raw:."
            bad[rows] = True
            self._flag(bad, "not packed values", lambda _: problem)
            return lists
        if _is_text(given):
            lists, rows = parse_lists(given, recipe.dtype)
            bad[rows] = True
        else:
            offsets, flat = list_offsets(given), given.flatten()
            if _is_text(flat) and recipe.dtype != "string":
                flat = without_gaps(flat, self._dialect)
            values, unfit = _cast(flat, _element_type(recipe), self._dialect)
            lists, bad = pa.LargeListArray.from_arrays(offsets, values), _holding(unfit, offsets)
        remedy = f"Store the column as text with --type {self._name}=string."
        problem = f"is not a list of {recipe.dtype} values.\n{remedy}"
        self._flag(bad, "not a list", lambda row: f"{self._cell(row)} {problem}")
        return lists

    def _shaped(self, lists: pa.Array) -> pa.Array:
        shape, offsets = self._recipe.shape, list_offsets(lists)
        lengths, step = np.diff(offsets), math.prod(filter(None, shape))
        unfit = lengths % step != 0 if shape[0] is None else (lengths != step) & (lengths != 0)
        sizes = ",".join(str(size or -1) for size in shape)
        problem = f"values, which do not fit the shape {sizes}.\nCheck --shape."
        self._flag(unfit, "other shape", lambda row: f"it has {lengths[row]} {problem}")
        if shape[0] is not None and not lengths.all():
            absent = np.repeat(lengths == 0, np.where(lengths == 0, step, lengths))
            values = lists.flatten().take(pa.array(np.cumsum(~absent) - 1, mask=absent))
            offsets = np.append(0, np.cumsum(np.where(lengths == 0, step, lengths)))
            lists = pa.LargeListArray.from_arrays(offsets, values)
        if self._recipe.gapless and (values := lists.flatten()).null_count:
            gap = (
                f"a value is missing, and int64 has no NaN.\nUse --type {self._name}=list:float32."
            )
            self._flag(
                _holding(np.asarray(values.is_null()), offsets), "missing integer", lambda _: gap
            )
        return lists

    def _sort_key(self) -> pa.Array:
        order = self._recipe.order
        if isinstance(order, times.TimeFormat):
            key = times.sort_keys(self.values.cast(pa.large_string()).fill_null(""), order)
        else:
            numbers, _ = _cast(self._given, pa.type_for_alias(order), self._dialect)
            key = times.sort_keys(numbers, None)
        if key.null_count:
            gaps = np.asarray(self.values.is_null())
            empty = "it is empty, so the row has no place in the order.\nFill it in."
            problem = "can't be put in order.\nWrite numbers, or times such as 2020-12-31 23:59:00."
            self._flag(gaps, "empty time", lambda _: empty)
            self._flag(
                np.asarray(key.is_null()), "not a time", lambda r: f"{self._cell(r)} {problem}"
            )
        return key

    def _cell(self, row: int) -> str:
        return shown(self._given[row].as_py())

    def _flag(self, rows: np.ndarray, reason: str, problem: Callable[[int], str]) -> None:
        if rows.any():
            self.flaws.append(Flaw(rows, reason, problem))


def _as_lists(column: pa.Array | pa.ChunkedArray, recipe: Recipe) -> pa.Array | pa.ChunkedArray:
    """Some formats can't tell one value from a list of one. Cells to be parsed stay as they are."""
    if pa.types.is_nested(column.type):
        return column
    values = normalized(column)
    if (recipe.raw and _is_bytes(values)) or (recipe.parsed and _is_text(values)):
        return values
    present = np.asarray(column.is_valid())
    return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(present)), values.filter(present))


def _cast(given: pa.Array, kind: pa.DataType, dialect: Dialect) -> tuple[pa.Array, np.ndarray]:
    """Single values as `kind`, and which of them are not of that kind."""
    bad = np.zeros(len(given), bool)
    if given.type == kind or pa.types.is_null(given.type):
        return given.cast(kind), bad
    if kind in (pa.large_string(), pa.large_binary()):
        return (given if _is_bytes(given) else given.cast(pa.large_string())).cast(kind), bad
    if pa.types.is_large_binary(given.type):
        return pa.nulls(len(given), kind), np.asarray(given.is_valid())
    if _is_text(given):
        if (integers := plain_integers(given)) is not None:
            return _cast(integers, kind, dialect)
        kinds, numbers = classify(given, dialect)
        values = whole_numbers(numbers) if kind == pa.int64() else numbers.cast(pa.float64())
        bad = (kinds > Kind.WORD) & np.asarray(values.is_null())
        values, unfit = _cast(values, kind, dialect)
        return values, bad | unfit
    if pa.types.is_integer(given.type):  # through float64, as its text would go
        return given.cast(pa.float64(), safe=False).cast(kind), bad
    floats, values = given.to_numpy(zero_copy_only=False), given.cast(kind, safe=False)
    if kind == pa.int64():
        bad = ~np.isnan(floats) & ((floats != np.floor(floats)) | (np.abs(floats) >= 2.0**63))
    else:
        bad = np.isinf(values.to_numpy(zero_copy_only=False)) & np.isfinite(floats)
    return values, bad


def _element_type(recipe: Recipe) -> pa.DataType:
    if recipe.dtype == "string":
        return pa.large_binary() if recipe.binary else pa.large_string()
    return pa.type_for_alias(recipe.dtype)


def _is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_large_string(values.type))


def _is_bytes(values: pa.Array) -> bool:
    return _is_text(values) or bool(pa.types.is_large_binary(values.type))


def _holding(flagged: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Which lists hold a flagged value."""
    return np.diff(np.searchsorted(np.flatnonzero(flagged), offsets)) > 0
