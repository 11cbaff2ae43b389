"""Python's rows as an Arrow table, in which no value depends on the rows beside it.

Arrow's own inference takes a type from the first values, and bends later ones to it: after a date,
a datetime loses its time. So each value is converted with those of its own type, and the results
are joined by the rules that the readers have for columns whose type varies.
"""

import dataclasses
import datetime as dt
import reprlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.errors import BuildError
from readers.formats.batches import has_type, with_cells
from readers.formats.nested import plain
from readers.options import MAX_DEPTH

Row = dict[str, Any]

#: Stands for the type of numbers that only their digits hold exactly: decimals, and huge integers.
_DIGITS = pa.large_string()
_PYTHON_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
}
_NUMPY_NUMBERS = (np.dtype(code) for code in "?bhilBHILefd")
_TYPES = _PYTHON_TYPES | {each.type: pa.from_numpy_dtype(each) for each in _NUMPY_NUMBERS}
_GAPS = ("NAType", "NaTType", "MaskedConstant")  # by name, since pandas may not be installed


@dataclasses.dataclass(frozen=True)
class _Converted:
    name: str
    array: pa.Array
    is_cells: bool = False  # text that spells numbers, whose type is inferred as in a CSV


def as_row(value: Any) -> Row | None:
    """The fields of a mapping, `beam.Row`, named tuple or dataclass. None for any other value."""
    if type(value) is dict or isinstance(value, Mapping):
        return dict(value)
    if hasattr(type(value), "_asdict"):
        return dict(value._asdict())
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def rows_to_table(rows: Sequence[Row]) -> pa.Table:
    """A column for each key, in the order of the row that has most. A dict in `a` gives `a.b`.

    Raises BuildError for a value that no feature can hold.
    """
    columns = list(_fields(rows, "", 0)) or [_Converted("", pa.nulls(len(rows)))]
    table = pa.table([each.array for each in columns], [each.name for each in columns])
    return with_cells(table, [each.name for each in columns if each.is_cells])


def _fields(rows: Sequence[Row], prefix: str, depth: int) -> Iterator[_Converted]:
    widest = max(rows, key=len)
    for key in dict.fromkeys(chain(widest, chain.from_iterable(rows))):
        if not isinstance(key, str):
            raise BuildError(
                f"a row has the key {prefix}{reprlib.repr(key)}, and a column's name must be text."
            )
        yield from _columns(prefix + key, [row.get(key) for row in rows], depth)


def _columns(
    name: str, values: list[Any], depth: int, in_list: bool = False
) -> Iterator[_Converted]:
    """One, or where the values hold rows of their own, one for each key of those."""
    if depth > MAX_DEPTH:
        raise BuildError(f'column "{name[:60]}" is nested more than {MAX_DEPTH} deep.')
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {np.ndarray} and (lists := _from_arrays(values)) is not None:
        yield _Converted(name, lists)
        return
    if not kinds <= {*_TYPES, list, dict}:
        values = list(map(_builtin, values))
        kinds = set(map(type, values)) - {NoneType}
    if list in kinds and not (in_list or any(type(v) is list and v for v in values)):
        yield from _columns(
            name, [None if type(v) is list else v for v in values], depth
        )  # all empty
    elif list in kinds:
        yield from _lists(name, values, depth, in_list)
    elif dict in kinds:
        others = _scalars(name, [None if type(value) is dict else value for value in values])
        yield from [others] if has_type(others.array.type) else ()
        yield from _fields([v if type(v) is dict else {} for v in values], f"{name}.", depth + 1)
    else:
        yield _of_one_type(name, values, kinds) or _scalars(name, values)


def _builtin(value: Any) -> Any:
    """None for a gap, a dict for a row, and a list for a sequence. Other values stay."""
    if type(value) in _TYPES:
        return value
    if value is None or type(value).__name__ in _GAPS:
        return None
    if (row := as_row(value)) is not None:
        return row
    if isinstance(value, np.ndarray) and not value.ndim:
        return _builtin(value[()])
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuUS":
        return value.tolist()  # which would make other floats and times of NumPy's
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else value


def _from_arrays(values: list[np.ndarray | None]) -> pa.Array | None:
    """Nested lists, if all hold one type of number and differ only along their first axis."""
    given = [value for value in values if value is not None]
    (dtype, axes, inner), *others = {(v.dtype, v.ndim, v.shape[1:]) for v in given}
    if others or not (axes and dtype.type in _TYPES and dtype.isnative):
        return None
    if not len(array := pa.array(np.concatenate(given).ravel())):
        return None
    for width in reversed(inner):
        array = arrays.lists(np.arange(0, len(array) + 1, width), array)
    return _in_lists(values, array)


def _lists(name: str, values: list[Any], depth: int, in_list: bool) -> Iterator[_Converted]:
    """Among lists, a single value is a list of one, as it is where another batch has the lists."""
    singles = [v for v in values if type(v) is not list and not _is_gap(v)]
    lists = [v if type(v) is list else None if _is_gap(v) else [v] for v in values]
    flat = list(chain.from_iterable(filter(None, lists)))
    for items in _columns(name, flat, depth + 1, in_list=True):
        is_nested = arrays.is_list(items.array) and items.name == name
        if singles and (in_list or is_nested):
            raise BuildError(
                f'column "{name}": its lists are nested to different depths, as at '
                f"{reprlib.repr(singles[0])}.\nGive every row the same number of axes."
            )
        yield dataclasses.replace(items, array=_in_lists(lists, items.array))


def _in_lists(lists: list[Any], items: pa.Array) -> pa.Array:
    lengths = np.array([0 if each is None else len(each) for each in lists], np.int64)
    absent = pa.array([each is None for each in lists], pa.bool_())
    return pa.LargeListArray.from_arrays(arrays.bounds_of(lengths), items, mask=absent)


def _is_gap(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    if isinstance(value, str | bytes):
        return not value
    return value.is_nan() if isinstance(value, Decimal) else value is None


def _of_one_type(name: str, values: list[Any], kinds: set[type]) -> _Converted | None:
    """The usual case, with no Python for each value."""
    if len(kinds) != 1 or not (kind := _TYPES.get(*kinds)) or all(map(_is_gap, values)):
        return None
    try:
        return _Converted(name, pa.array(values, kind))
    except (OverflowError, UnicodeError):
        return None


def _scalars(name: str, values: list[Any]) -> _Converted:
    """Single values of any types: numbers of the widest type, or else text, or else bytes."""
    groups: dict[pa.DataType, dict[int, Any]] = defaultdict(dict)  # each value, by its position
    for position, value in enumerate(values):
        if not _is_gap(value):
            kind, groups[kind][position] = _typed(name, value)
    if not groups:
        return _Converted(name, pa.nulls(len(values)))
    try:
        parts = [pa.array(list(some.values()), kind) for kind, some in groups.items()]
    except UnicodeError as error:
        raise BuildError(f'column "{name}" has a string that is not Unicode: {error}.') from None
    has_digits = _DIGITS in groups
    parts = [part.cast(pa.int64()) if part.type == pa.bool_() else plain(part) for part in parts]
    numbers = [p.type for p in parts if pa.types.is_integer(p.type) or pa.types.is_floating(p.type)]
    if pa.binary() in groups and (numbers or has_digits):
        raise BuildError(
            f'column "{name}" holds bytes in some rows and numbers in others.\n'
            "Give it one type everywhere."
        )
    if len(numbers) < len(parts):
        common = pa.binary() if pa.binary() in groups else pa.string()
    else:
        common = pa.from_numpy_dtype(np.result_type(*(t.to_pandas_dtype() for t in numbers)))
    joined = pa.concat_arrays([part.cast(common, safe=False) for part in parts])
    positions = pa.array(list(chain.from_iterable(groups.values())))
    array = joined.take(pc.inverse_permutation(positions, max_index=len(values) - 1))
    return _Converted(name, array, common == pa.string() and bool(numbers or has_digits))


def _typed(name: str, value: Any) -> tuple[pa.DataType, Any]:
    """The Arrow type that holds the value exactly, and the value in a form that Arrow takes."""
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        whole = int(value)
        return (pa.int64(), whole) if -(2**63) <= whole < 2**63 else (_DIGITS, str(whole))
    if kind := next((_TYPES[base] for base in type(value).__mro__ if base in _TYPES), None):
        return kind, value
    if hasattr(value, "to_utc_datetime"):  # Beam's Timestamp
        value = value.to_utc_datetime(has_tz=True)
    match value:
        case Decimal():
            return _DIGITS, format(value, "f")
        case UUID():
            return pa.string(), str(value)
        case bytearray() | memoryview():
            return pa.binary(), bytes(value)
        case dt.datetime():
            unit = "ns" if getattr(value, "nanosecond", 0) else "us"  # pandas has those
            return pa.timestamp(unit, None if value.utcoffset() is None else "UTC"), value
        case dt.date():
            return pa.date32(), value
        case dt.time(tzinfo=None):
            return pa.time64("us"), value
        case dt.timedelta():
            return pa.float64(), value.total_seconds()
        case np.datetime64() if np.datetime_data(value.dtype)[0] == "ns":
            return pa.timestamp("ns"), value
        case np.datetime64() if isinstance(value.item(), dt.date):
            return _typed(name, value.item())
        case np.timedelta64() if np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic"):
            return pa.float64(), value / np.timedelta64(1, "s")
    raise BuildError(
        f'column "{name}": {reprlib.repr(value)}, of type {type(value).__name__}, can\'t be '
        "stored.\nMake it a number, text, bytes, a time, or a list or dict of those; or leave it "
        "out of the row."
    )
