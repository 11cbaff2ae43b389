"""JSON Lines that Arrow can't read exactly: bad lines, mixed types and very large integers."""

import json
import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.errors import BuildError
from readers.faults import Fault, in_order, too_many_columns
from readers.formats import FilePart, ParsedRows
from readers.formats.nested import flat_remedy, shapeless, table_of
from readers.names import Names
from readers.options import MAX_COLUMNS, ReadOptions
from tfrecord_io.schema import Shape


class _Decimal(str):
    """A number with a point or an exponent, as it was written."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_CONSTANTS = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}
_DECODER = json.JSONDecoder(
    parse_float=_Decimal, parse_constant=_CONSTANTS.get, object_pairs_hook=_object
)


def parse(lines: pa.Array, rows: np.ndarray, part: FilePart, options: ReadOptions) -> ParsedRows:
    """Reads the `lines` that `rows` index. What it makes of a line never depends on the others."""
    records, numbers, faults = [], [], []
    for number, line in zip((rows + 1).tolist(), lines.take(rows).to_pylist(), strict=True):
        try:
            records.append(_record(line))
            numbers.append(number)
        except ValueError as error:
            why = error if not isinstance(error, json.JSONDecodeError) else _explain(error)
            problem = f"It can't be read as JSON: {why}. Each line must be one whole object."
            faults.append(Fault(number, "not JSON", problem, line))
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(names) > MAX_COLUMNS:
        raise too_many_columns(part.path)
    as_text = set(Names(names).resolve(part.as_text, lenient=True))
    stored_flat = shapeless(names, options.columns)
    found = {name: [record.get(name) for record in records] for name in names}
    row_shapes: dict[str, list[Shape | None]] = {}
    for name, values in found.items():
        if list in set(map(type, values)):
            found[name], own = map(list, zip(*map(_flattened, values), strict=True))
            row_shapes |= {} if name in stored_flat else {name: own}
    uneven = dict[int, Fault]()
    for name, own in sorted(row_shapes.items()):
        problem = f"Its inner lists are empty or differ in length. {flat_remedy(name)}"
        for row in (row for row, shape in enumerate(own) if shape is None):
            uneven.setdefault(row, Fault(numbers[row], "uneven lists", problem, None, name))
    good = [row for row in range(len(records)) if row not in uneven]  # only these decide types
    shapes = {n: _agreed(n, [own[row] for row in good], part) for n, own in row_shapes.items()}
    typed = {
        n: _column([found[n][r] for r in good] if uneven else found[n], n in as_text) for n in names
    }
    return ParsedRows(
        table_of({name: values for name, (values, _) in typed.items()}, len(good)),
        np.array(numbers, np.int64)[good],
        faults=in_order(faults, uneven.values()),
        shapes={name: shape for name, shape in shapes.items() if shape},
        cells=frozenset(name for name, (_, is_mixed) in typed.items() if is_mixed),
    )


def _flattened(value: Any) -> tuple[Any, Shape | None]:
    """A list's innermost values and its shape: () for no list, and None for an uneven one."""
    if not isinstance(value, list) or not value:
        return None if value == [] else value, ()
    shape: Shape | None = (None,)
    while list in (kinds := set(map(type, value))):
        lengths = {len(item) for item in value if isinstance(item, list)}
        is_even = kinds == {list} and len(lengths) == 1 and 0 not in lengths
        shape = (*shape, *lengths) if shape and is_even else None
        inner = (item if isinstance(item, list) else [item] for item in value if item is not None)
        value = list(chain.from_iterable(inner))
    return value or None, shape


def _agreed(name: str, shapes: list[Shape | None], part: FilePart) -> Shape:
    """The one shape of a column's lists."""
    first, *others = dict.fromkeys(filter(None, shapes)) or [()]
    if others:
        raise BuildError(
            f'{part.path}, column "{name}": its lists are nested to different depths or widths.\n'
            f"{flat_remedy(name)}"
        )
    return first


def columns(value: Any, name: str | None = None) -> dict[str, Any]:
    """Values by column name. A list of objects gives a list for each of their keys."""
    if isinstance(value, dict):
        prefix = "" if name is None else f"{name}."
        return _object(
            [pair for key in value for pair in columns(value[key], prefix + key).items()]
        )
    if isinstance(value, list) and any(isinstance(item, dict) for item in _innermost(value)):
        items = [columns(item, name) for item in value]
        names = dict.fromkeys(name for item in items for name in item)
        return {name: [item.get(name) for item in items] for name in names}
    return {} if value is None or name is None else {name: value}


def _record(line: str) -> dict[str, Any]:
    record = _DECODER.decode(line)
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    if "\\ud" in line.lower():
        try:
            json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError("a \\u escape is only half of a character") from None
    return columns(record) if line.count("{") > 1 else record


def _explain(error: json.JSONDecodeError) -> str:
    return f"{error.msg.removesuffix(' at').lower()} at character {error.colno}"


def _innermost(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _innermost(value)
        elif value is not None:
            yield value


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return None if value is None else change(value)


def _spelling(value: Any) -> str:
    """Booleans are 1 and 0 here too, as they are in a part that has nothing else."""
    return value if isinstance(value, str) else json.dumps(+value)


def _is_huge(value: Any) -> bool:
    if type(value) is _Decimal:
        return math.isinf(float(value))
    return type(value) is int and not -(2**63) <= value < 2**63


def _column(values: list[Any], as_text: bool) -> tuple[pa.Array, bool]:
    """Single values and flat lists in Arrow, and whether they are text that may yet be numbers."""
    if is_list := list in set(map(type, values)):
        values = [v if isinstance(v, list) else None if v in ("", None) else [v] for v in values]
    innermost = list(_innermost(values)) if is_list else values
    kinds = set(map(type, innermost)) - {type(None)}
    if kinds == {_Decimal} and not is_list and not as_text:  # the commonest, quickly
        numbers = pa.array(values, pa.string()).cast(pa.float64())
        if not pc.any(pc.is_inf(numbers)).as_py():
            return numbers, False
    as_text = as_text or str in kinds or any(map(_is_huge, innermost))
    if as_text:
        values = _mapped(values, _spelling)
    elif len(kinds) > 1 or _Decimal in kinds:
        values = _mapped(values, int if kinds == {int, bool} else float)
    array = pa.array(values)
    array = array.cast(pa.large_list(array.type.value_type)) if is_list else array
    return array, as_text and kinds != {str}
