"""Converts Python values of mixed types to Arrow columns, independently of their neighbours.

Arrow's own inference takes a type from the first values, and coerces later ones: after a date, a
datetime loses its time. So the values of each class are converted separately, and then joined as
the readers join a column whose type varies between files.
"""

import dataclasses
import datetime as dt
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.errors import BuildError
from readers.options import MAX_DEPTH
from readers.values.numbers import nullify_nan
from tfrecord_io.cells.objects import kind_of, plain_value

Row = dict[str, Any]


class FloatText(str):
    """A float as a file wrote it. It keeps that spelling if its column turns out to be text."""


class _Digits(str):
    """A number kept as text so that it stays exact. Its type is inferred as a CSV cell's is."""


class ConvertedColumn(NamedTuple):
    name: str
    array: pa.Array
    is_cells: bool = False  # text that spells numbers, whose type is inferred as in a CSV


_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), bytes: pa.binary()}
_TYPES |= {np.float32: pa.float32(), np.float64: pa.float64()}
_TYPES |= dict.fromkeys((str, FloatText, _Digits), pa.string())
_PLAIN = {*_TYPES, list, dict}  # the classes that `_plain` returns
#: These need no `_plain` where a column has just one of them.
_TYPES |= {np.dtype(code).type: pa.from_numpy_dtype(np.dtype(code)) for code in "?bhilBHIL"}


def as_row(value: Any) -> Row | None:
    """Returns the fields of a mapping, `beam.Row`, named tuple or dataclass; otherwise None."""
    if type(value) is dict or isinstance(value, Mapping):
        return dict(value)
    if hasattr(type(value), "_asdict"):
        return dict(value._asdict())
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def convert_rows(
    rows: Sequence[Row], prefix: str = "", depth: int = 0
) -> Iterator[ConvertedColumn]:
    """Yields a column for each key, in the order of the row that has the most keys."""
    widest = max(rows, key=len)
    for key in dict.fromkeys(chain(widest, chain.from_iterable(rows))):
        if not isinstance(key, str):
            raise BuildError(
                f"a row has the key {prefix}{reprlib.repr(key)}, but a column's name must be text."
            )
        yield from convert_values(prefix + key, [row.get(key) for row in rows], depth=depth)


def convert_values(
    name: str, values: list[Any], as_text: bool = False, depth: int = 0, in_list: bool = False
) -> Iterator[ConvertedColumn]:
    """Yields the values as one column or, if they hold rows, a column `name.key` for each key.

    With `as_text`, numbers become text. Raises BuildError for a value that no feature can hold.
    """
    if depth > MAX_DEPTH:
        raise BuildError(f'column "{name[:60]}" is nested more than {MAX_DEPTH} deep.')
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {np.ndarray} and (lists := _from_arrays(values)) is not None:
        yield ConvertedColumn(name, lists)
        return
    if not (kinds <= _PLAIN or (len(kinds) == 1 and kinds <= _TYPES.keys())):
        values = [v if v is None or type(v) in _PLAIN else _plain(name, v) for v in values]
        kinds = set(map(type, values)) - {NoneType}
    if list in kinds and not (in_list or any(type(v) is list and v for v in values)):
        singles = [None if type(v) is list else v for v in values]  # every list is empty
        yield from convert_values(name, singles, as_text, depth)
    elif list in kinds:
        yield from _lists(name, values, as_text, depth, in_list)
    elif dict in kinds:
        others = [None if type(v) is dict else v for v in values]
        if not all(map(_is_gap, others)):
            yield _scalars(name, others, kinds - {dict}, as_text)
        rows = [v if type(v) is dict else {} for v in values]
        yield from convert_rows(rows, f"{name}.", depth + 1)
    elif not kinds or (not in_list and all(map(_is_gap, values))):
        yield ConvertedColumn(name, pa.nulls(len(values)))
    else:
        yield _scalars(name, values, kinds, as_text)


def _plain(name: str, value: Any) -> Any:
    """Returns the value as None or as a class in `_PLAIN`. A time becomes text, as in Parquet."""
    if kind_of(value.__class__) is list and not hasattr(value, "_asdict"):  # a named tuple is a row
        if not isinstance(value, np.ndarray):
            return list(value)
        if value.ndim:  # `tolist` would make other floats and times of NumPy's
            return value.tolist() if value.dtype.kind in "biuUS" else list(value)
        value = value[()]
    if hasattr(value, "to_utc_datetime"):  # Beam's Timestamp
        value = value.to_utc_datetime(has_tz=True)
    if (value := plain_value(value)) is None or type(value) in _PLAIN:
        return value
    match value:
        case dt.datetime():
            unit = "nanoseconds" if getattr(value, "nanosecond", 0) else "microseconds"  # pandas
            return value.isoformat(" ", unit).replace("+00:00", "Z")
        case dt.time(tzinfo=None):
            return value.isoformat("microseconds")
        case dt.date() | UUID():
            return str(value)
        case np.datetime64() if np.datetime_data(value.dtype)[0] == "ns":
            return str(value).replace("T", " ")
        case np.datetime64() if isinstance(value.item(), dt.date):
            return _plain(name, value.item())
        case _ if type(value).__name__ == "Period":  # of pandas, as a frame gives it
            return str(value)
        case Decimal():
            return _Digits(format(value, "f"))
        case float():
            return float(value)
        case np.floating(itemsize=2):
            return np.float32(value)
    if (row := as_row(value)) is not None:
        return row
    raise BuildError(
        f'column "{name}": {reprlib.repr(value)}, of type {type(value).__name__}, can\'t be '
        "stored.\nMake it a number, text, bytes, a time, or a list or dict of those; or leave it "
        "out of the row."
    )


def _is_gap(value: Any) -> bool:
    """Whether a plain value is None, NaN or empty text."""
    return not value if isinstance(value, str | bytes) else value is None or value != value


def _from_arrays(values: list[np.ndarray | None]) -> pa.Array | None:
    """Returns nested lists, if all arrays hold one type of number and differ only in length."""
    given = [value for value in values if value is not None]
    (dtype, axes, inner), *others = {(v.dtype, v.ndim, v.shape[1:]) for v in given}
    if others or not (axes and dtype.char in "?bhilBHILefd" and dtype.isnative):
        return None
    if not len(array := pa.array(np.concatenate(given).ravel())):
        return None
    for width in reversed(inner):
        array = arrays.lists(np.arange(0, len(array) + 1, width), array)
    return _in_lists(values, array)


def _lists(
    name: str, values: list[Any], as_text: bool, depth: int, in_list: bool
) -> Iterator[ConvertedColumn]:
    """Converts values of which some are lists. A single value among them is a list of one."""
    singles = [v for v in values if type(v) is not list and not _is_gap(v)]
    lists = [v if type(v) is list else None if _is_gap(v) else [v] for v in values]
    flat = list(chain.from_iterable(filter(None, lists)))
    for items in convert_values(name, flat, as_text, depth + 1, in_list=True):
        is_nested = arrays.is_list(items.array) and items.name == name
        if singles and (in_list or is_nested):
            raise BuildError(
                f'column "{name}": its lists are nested to different depths, as at '
                f"{reprlib.repr(singles[0])}.\nGive every row the same number of axes."
            )
        yield items._replace(array=_in_lists(lists, items.array))


def _in_lists(lists: list[Any], items: pa.Array) -> pa.Array:
    """Cuts `items` into lists as long as those in `lists`, with null for None."""
    lengths = np.array([0 if each is None else len(each) for each in lists], np.int64)
    absent = pa.array([each is None for each in lists], pa.bool_())
    return pa.LargeListArray.from_arrays(arrays.bounds_of(lengths), items, mask=absent)


def _scalars(name: str, values: list[Any], kinds: set[type], as_text: bool) -> ConvertedColumn:
    """Joins single values of these classes: as the widest number, else as text, else as bytes."""
    if len(kinds) == 1:
        parts = {kind: _array(name, values, kind) for kind in kinds}
    else:
        apart = {kind: [v if type(v) is kind else None for v in values] for kind in kinds}
        filled = (kind for kind in kinds if as_text or not all(map(_is_gap, apart[kind])))
        parts = {kind: nullify_nan(_array(name, apart[kind], kind)) for kind in filled}
    has_numbers = bool(parts.keys() - {str, bytes})
    if bytes in parts and has_numbers:
        raise BuildError(
            f'column "{name}" holds bytes in some rows and numbers in others.\n'
            "Give it one type everywhere."
        )
    as_text |= any(parts[kind].type == pa.string() for kind in parts.keys() - {FloatText})
    if FloatText in parts and not as_text:
        floats = parts[FloatText].cast(pa.float64())
        overflows = pc.and_not(pc.is_inf(floats), pc.ends_with(parts[FloatText], "Infinity"))
        if not (as_text := bool(pc.any(overflows).as_py())):
            parts[FloatText] = floats
    joined = list(parts.values()) or [pa.nulls(len(values))]
    if bytes in parts or as_text:
        joined = [part.cast(pa.binary() if bytes in parts else pa.string()) for part in joined]
    elif len({part.type for part in joined}) > 1:
        joined = [part.cast(pa.float64(), safe=False) for part in joined]
    array = pc.coalesce(*joined) if joined[1:] else joined[0]
    return ConvertedColumn(name, array, as_text and has_numbers)


def _array(name: str, values: list[Any], kind: type) -> pa.Array:
    """Converts values of one class. Booleans become 0 and 1, and integers past int64 text."""
    try:
        array = pa.array(values, _TYPES[kind])
    except OverflowError:
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    except UnicodeError as error:
        raise BuildError(f'column "{name}" has a string that is not Unicode: {error}.') from None
    return array.cast(pa.int64()) if array.type == pa.bool_() else array
