"""A caller's Python values, as the cells of the input would have had them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Notation:
    """How the input wrote a column's values."""

    holds_numbers: bool = False  # as it was read, though a vocabulary takes integers as text
    decimal: str = "."
    #: How its texts wrote a boolean or a time: "TRUE", or "0000-00-00T00:00". Empty if they are
    #: neither, and None if the build did not record it.
    form: str | None = None

    def spelled(self, value: bool | np.datetime64 | time) -> str:
        """A boolean or a time, as the input's texts had it."""
        form, is_boolean = self.form, isinstance(value, bool)
        if form is None:
            return str(value)
        if is_boolean and form.isalpha():
            return {"true": str.lower, "TRUE": str.upper}.get(form, str)(str(value))
        is_clock = isinstance(value, time)
        if is_boolean or not form.startswith("00:" if is_clock else "0000-"):
            raise ValueError(f"give {value} as text, written as it was in the input.")
        digits = re.sub(r"\D", "", str(value))
        # A finer time than the input had stays another time, and is not rounded to one of those.
        if digits[form.removesuffix("+00:00").count("0") :].strip("0"):
            return str(value)
        remaining = iter(digits)
        return re.sub("0", lambda _: next(remaining, "0"), form)


def as_array(values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    """`values` as an array [rows, *shape] of numbers, or else of the objects that they were."""
    array = np.asarray(values, None if hasattr(values, "dtype") else object)
    if array.dtype == object and set(map(type, array.flat)) in ({int}, {float}):
        with suppress(OverflowError):
            array = array.astype(type(array.flat[0]))
    array = array if array.dtype.kind in "biufmM" else array.astype(object)
    if array.shape == (0,):
        return array.reshape(0, *shape)
    if not array.ndim or array.shape[1:] != shape:
        raise ValueError(f"found the shape {list(array.shape)}.")
    return array


def is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating | np.datetime64 | np.timedelta64)
    is_nan = is_nan and np.isnan(value)
    return is_nan or value is None or type(value).__name__ in ("NAType", "NaTType")  # of pandas


def cell_text(value: Any, notation: Notation) -> bytes:
    """The value as a cell of the input would have had it."""
    if isinstance(value, str | bytes):
        return value.encode(errors="surrogateescape") if isinstance(value, str) else value
    if is_missing(value):
        return b""
    if isinstance(value, list | tuple | np.ndarray):
        raise ValueError("its rows differ in shape.")
    if isinstance(value, timedelta | np.timedelta64):
        value = np.timedelta64(value) / np.timedelta64(1, "s")
    elif isinstance(value, date):
        value = _in_utc(value)
    elif isinstance(value, bool | np.bool_):
        value = int(value) if notation.holds_numbers else bool(value)
    if isinstance(value, bool | np.datetime64 | time):
        value = notation.spelled(value)
    elif isinstance(value, float | np.floating | Decimal):  # pandas holds integers with gaps so
        point = notation.decimal if notation.holds_numbers else "."
        value = int(value) if float(value).is_integer() else str(value).replace(".", point)
    return str(value).encode()


def _in_utc(moment: date) -> np.datetime64:
    if isinstance(moment, datetime) and moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(moment.isoformat())  # which has the nanoseconds of a pandas Timestamp
