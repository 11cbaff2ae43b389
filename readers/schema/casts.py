"""Casts a column to its type in the InputSchema, and reports the rows that can't be cast."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.faults import quote_cell, shell_flag, type_flag
from readers.options import Dialect
from readers.schema.inference import ColumnCast
from readers.schema.spellings import without_point_zero
from readers.schema.stats import normalized
from readers.values import forms, numbers, times
from readers.values.lists import parse_lists, unpack_raw

Values: TypeAlias = pa.Array | pa.ChunkedArray
#: Takes a mask of bad rows, their `Fault.reason`, and a function from a row to its `problem`.
Reject = Callable[[np.ndarray, str, Callable[[int], str]], None]


class Converter:
    """Converts one column of a batch. Bad rows get a placeholder, and go to `reject`."""

    def __init__(
        self, name: str, column: Values, cast: ColumnCast, dialect: Dialect, reject: Reject
    ) -> None:
        self._name, self._cast, self._dialect = name, cast, dialect
        given = normalized(_as_lists(column, cast) if cast.shape else column)
        self._given = numbers.nullify_missing(given, dialect) if _is_bytes(given) else given
        if cast.booleans:
            self._given = forms.respelled(self._given, cast.booleans)
        if cast.mark and _is_text(given):
            self._given = numbers.ungrouped(self._given, cast.mark, dialect)
            self._dialect = replace(dialect, decimal=cast.mark)
        self._reject = reject
        self.values = self._shaped(self._lists()) if cast.shape else self._scalars()
        self.key = self._sort_key() if cast.order else None

    def _scalars(self) -> pa.Array:
        cast = self._cast
        values, bad = _cast_values(self._given, cast.element_type, self._dialect)
        if cast.dtype != "string" and self._dialect.missing_numbers:
            gaps = self._marked_as_missing()
            values, bad = pc.if_else(gaps, None, values), bad & ~gaps
        self._reject(bad, "not a number", self._not_a_number)
        if cast.number_text:
            values = numbers.nullify_words(values)
        if cast.folds_point_zero:
            values = without_point_zero(values)
        if values.null_count and cast.required:
            self._reject(np.asarray(values.is_null()), f"empty {cast.required}", self._absent)
        elif values.null_count and cast.rejects_missing:
            self._flag_missing(np.asarray(values.is_null()), "float32")
        return values

    def _marked_as_missing(self) -> np.ndarray:
        """Returns a mask of the cells whose value equals a number in --na-values."""
        kind = pa.float32() if self._given.type == pa.float32() else pa.float64()
        values, _ = _cast_values(self._given, kind, self._dialect)
        markers = pa.array(self._dialect.missing_numbers).cast(kind, safe=False)
        return np.isin(values.to_numpy(zero_copy_only=False), markers.to_numpy())

    def _absent(self, row: int) -> str:
        what = self._cast.required
        if not self._given[row].is_valid:
            return f"the {what} is empty.\nFill it in."
        return (
            f"the {what} is {self._cell(row)}, which counts as missing in a column of numbers.\nIf "
            f"it is a real {what}, use {type_flag(self._name, 'string')}."
        )

    def _not_a_number(self, row: int) -> str:
        cell = self._given.slice(row, 1)
        if not _cast_values(cell, pa.float64(), self._dialect)[1][0]:
            wider = ("float64",) if self._cast.dtype == "float32" else ("float64", "string")
            flags = " or ".join(type_flag(self._name, kind) for kind in wider)
            return f"{self._cell(row)} does not fit {self._cast.dtype}.\nStore it with {flags}."
        return (
            f"{self._cell(row)} is not a number.\nStore the column as text with "
            f"{type_flag(self._name, 'string')}, or list the cell in --na-values."
        )

    def _lists(self) -> pa.Array:
        given, cast = self._given, self._cast
        bad = np.zeros(len(given), bool)
        if cast.raw and _is_bytes(given):
            lists, rows = unpack_raw(given, cast.raw)
            problem = f"its bytes are not whole {cast.raw} values.\nCheck the type after raw:."
            bad[rows] = True
            self._reject(bad, "not packed values", lambda _: problem)
            return lists
        if _is_text(given):
            lists, rows = parse_lists(given, cast.dtype, decimal=self._dialect.point)
            bad[rows] = True
        else:
            offsets, flat = arrays.bounds(given), given.flatten()
            if _is_text(flat) and cast.dtype != "string":
                flat = numbers.nullify_missing(flat, self._dialect)
            values, unfit = _cast_values(flat, cast.element_type, self._dialect)
            lists, bad = arrays.lists(offsets, values), arrays.lists_with(unfit, offsets)
        as_text = type_flag(self._name, "string")
        problem = f"is not a list of {cast.dtype} values.\nStore the column as text with {as_text}."
        self._reject(bad, "not a list", lambda row: f"{self._cell(row)} {problem}")
        return lists

    def _shaped(self, lists: pa.Array) -> pa.Array:
        shape, offsets = self._cast.shape, arrays.bounds(lists)
        lengths, step = np.diff(offsets), math.prod(filter(None, shape))
        unfit = lengths % step != 0 if shape[0] is None else (lengths != step) & (lengths != 0)
        sizes = ",".join(str(size or -1) for size in shape)
        problem = (
            f"values, which do not fit the shape {sizes}.\nCheck --shape, or store the values flat "
            f"with {shell_flag('--shape', f'{self._name}=-1')}."
        )
        self._reject(unfit, "other shape", lambda row: f"it has {lengths[row]} {problem}")
        if shape[0] is not None and not lengths.all():
            padded = np.where(lengths == 0, step, lengths)
            absent, offsets = np.repeat(lengths == 0, padded), arrays.bounds_of(padded)
            values = lists.flatten().take(pa.array(np.cumsum(~absent) - 1, mask=absent))
            lists = arrays.lists(offsets, values)
        if self._cast.rejects_missing and (values := lists.flatten()).null_count:
            has_gap = arrays.lists_with(np.asarray(values.is_null()), offsets)
            self._flag_missing(has_gap, "list:float32")
        return lists

    def _sort_key(self) -> pa.Array:
        order = self._cast.order
        if isinstance(order, times.TimeFormat):
            key = times.sort_keys(self.values, order)
        else:
            values, _ = _cast_values(self._given, pa.type_for_alias(order), self._dialect)
            key = times.sort_keys(values, None)
        if key.null_count:
            gaps, unread = np.asarray(self.values.is_null()), np.asarray(key.is_null())
            empty = "it is empty, so the row can't be put in order.\nFill it in."
            problem = "can't be put in order.\nWrite numbers, or times such as 2020-12-31 23:59:00."
            self._reject(gaps, "empty time", lambda _: empty)
            self._reject(unread, "not a time", lambda r: f"{self._cell(r)} {problem}")
        return key

    def _cell(self, row: int) -> str:
        return quote_cell(self._given[row].as_py())

    def _flag_missing(self, rows: np.ndarray, wider: str) -> None:
        problem = f"a value is missing, and int64 has no NaN.\nUse {type_flag(self._name, wider)}."
        self._reject(rows, "missing integer", lambda _: problem)


def _as_lists(column: Values, cast: ColumnCast) -> Values:
    """Wraps each single value in a list, unless it is text or bytes that hold a whole list."""
    if pa.types.is_nested(column.type):
        return column
    values = normalized(column)
    if (cast.raw and _is_bytes(values)) or (cast.parsed and _is_text(values)):
        return values
    present = np.asarray(column.is_valid())
    return arrays.lists(arrays.bounds_of(present), values.filter(present))


def _cast_values(
    given: pa.Array, kind: pa.DataType, dialect: Dialect
) -> tuple[pa.Array, np.ndarray]:
    """Returns single values cast to `kind`, and a mask of those that don't fit it."""
    bad = np.zeros(len(given), bool)
    if given.type == kind or pa.types.is_null(given.type):
        return given.cast(kind), bad
    if kind in (pa.large_string(), pa.large_binary()):
        return (given if _is_bytes(given) else given.cast(pa.large_string())).cast(kind), bad
    if pa.types.is_large_binary(given.type):
        return pa.nulls(len(given), kind), np.asarray(given.is_valid())
    if _is_text(given):
        if (integers := numbers.plain_integers(given)) is not None:
            return _cast_values(integers, kind, dialect)
        widest = "int64" if kind == pa.int64() else "float64"
        values, bad = numbers.parse_numbers(given, widest, dialect)
        values, unfit = _cast_values(values, kind, dialect)
        return values, bad | unfit
    if pa.types.is_integer(given.type):  # through float64, as its text would go
        return given.cast(pa.float64(), safe=False).cast(kind), bad
    floats, values = given.to_numpy(zero_copy_only=False), given.cast(kind, safe=False)
    if kind == pa.int64():
        bad = ~np.isnan(floats) & ((floats != np.floor(floats)) | (np.abs(floats) >= 2.0**63))
    else:
        bad = np.isinf(values.to_numpy(zero_copy_only=False)) & np.isfinite(floats)
    return values, bad


def _is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_large_string(values.type))


def _is_bytes(values: pa.Array) -> bool:
    return _is_text(values) or bool(pa.types.is_large_binary(values.type))
