"""Classifies Python objects as missing values, numbers, text or times."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

#: The classes that count as each kind of value. The first entry that fits a class decides.
_KINDS = (
    (bool, np.bool_),
    (timedelta, np.timedelta64),
    (int, np.integer),
    (float, np.floating),
    (str,),
    (bytes, bytearray, memoryview),
    (datetime, np.datetime64),
    (list, tuple, range, np.ndarray),
)
_GAPS = ("NoneType", "NAType", "NaTType", "MaskedConstant")  # by name, as pandas may be absent


@cache
def kind_of(cls: Any) -> Any:
    """Returns the standard class that `cls` counts as, such as int for np.uint8; else `cls`."""
    return next((alike[0] for alike in _KINDS if issubclass(cls, alike)), cls)


def is_missing(value: Any) -> bool:
    """Whether the value is None, a NaN or NaT of any type, `pd.NA`, or masked."""
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value.is_nan() if isinstance(value, Decimal) else type(value).__name__ in _GAPS


def plain_value(value: Any) -> Any:
    """Returns None for a missing value, seconds for a duration, and a zoned time in UTC.

    A boolean, integer, text or bytes comes back in its built-in class. Other values are unchanged.
    """
    if is_missing(value):
        return None
    if (kind := kind_of(value.__class__)) in (bool, int, bytes):
        return kind(value)
    match value:
        case str():
            return str.__str__(value)  # `str` would give an enum's name
        case timedelta():
            return value.total_seconds()
        case np.timedelta64() if np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic"):
            return float(value / np.timedelta64(1, "s"))
        case datetime() if value.utcoffset() is not None:
            return value.astimezone(UTC)
    return value


@dataclass(frozen=True)
class Notation:
    """How the input wrote a column's values."""

    holds_numbers: bool = False  # as it was read, though a vocabulary takes integers as text
    decimal: str = "."
    #: How its texts wrote a boolean or a time: "TRUE", or "0000-00-00T00:00". Empty if they are
    #: neither, and None if the build did not record it.
    form: str | None = None

    def spelled(self, value: bool | np.datetime64 | time) -> str:
        """Returns a boolean or a time written in the form that the input's texts had."""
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
    """Returns `values` as an array [rows, *shape] of numbers, or else of objects."""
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


def cell_text(value: Any, notation: Notation) -> bytes:
    """Returns the value written as the input wrote it. A missing value is empty."""
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if (value := plain_value(value)) is None or isinstance(value, bytes):
        return value or b""
    if kind_of(value.__class__) is list:
        raise ValueError("its rows differ in shape.")
    if isinstance(value, date):  # the text has the nanoseconds of a pandas Timestamp
        value = np.datetime64(value.isoformat().removesuffix("+00:00"))
    elif isinstance(value, bool) and notation.holds_numbers:
        value = int(value)
    if isinstance(value, bool | np.datetime64 | time):
        value = notation.spelled(value)
    elif isinstance(value, float | np.floating | Decimal):  # pandas holds integers with gaps so
        point = notation.decimal if notation.holds_numbers else "."
        value = int(value) if float(value).is_integer() else str(value).replace(".", point)
    return str(value).encode()
