"""Parses JSON Lines that Arrow can't read exactly: bad lines, mixed types and huge integers."""

import json
import re
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.faults import Fault, in_order, too_many_columns
from readers.formats import FilePart, ParsedRows
from readers.formats.nested import flat_remedy, shapeless, table_of
from readers.names import Names
from readers.options import MAX_COLUMNS, ReadOptions
from readers.values.objects import FloatText, convert_values
from tfrecord_io.schema import Shape

STRING = r'"(?:[^"\\]|\\.)*"'
_LAST_COMMA = re.compile(rf"({STRING})|(?<=[^\s,:\[{{])\s*,(?=\s*[\]}}])")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_CONSTANTS = {"NaN": None, "Infinity": FloatText("Infinity"), "-Infinity": FloatText("-Infinity")}
_DECODER = json.JSONDecoder(
    parse_float=FloatText, parse_constant=_CONSTANTS.get, object_pairs_hook=_object
)


def parse(lines: pa.Array, rows: np.ndarray, part: FilePart, options: ReadOptions) -> ParsedRows:
    """Parses the `lines` at the indices `rows`. Each line is parsed independently."""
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
    if uneven:
        found = {name: [values[row] for row in good] for name, values in found.items()}
    typed = [each for n in names for each in convert_values(n, found[n], n in as_text)]
    return ParsedRows(
        table_of({each.name: each.array for each in typed}, len(good)),
        np.array(numbers, np.int64)[good],
        faults=in_order(faults, uneven.values()),
        shapes={name: shape for name, shape in shapes.items() if shape},
        cells=frozenset(each.name for each in typed if each.is_cells),
    )


def _flattened(value: Any) -> tuple[Any, Shape | None]:
    """Returns a list's innermost values and its shape: () for no list, None for an uneven one."""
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
    """Returns the shape that all of a column's lists have. Raises if they differ."""
    first, *others = dict.fromkeys(filter(None, shapes)) or [()]
    if others:
        raise BuildError(
            f'{part.path}, column "{name}": its lists are nested to different depths or widths.\n'
            f"{flat_remedy(name)}"
        )
    return first


def columns(value: Any, name: str | None = None, nulls: bool = False) -> dict[str, Any]:
    """Flattens objects to values by column name. A list of objects gives a list for each key."""
    if isinstance(value, dict):
        prefix = "" if name is None else f"{name}."
        return _object(
            [pair for key in value for pair in columns(value[key], prefix + key, nulls).items()]
        )
    if _holds_objects(value):
        items = [columns(item, name, nulls) for item in value]
        names = dict.fromkeys(name for item in items for name in item)
        return {name: [item.get(name) for item in items] for name in names}
    return {} if name is None or (value is None and not nulls) else {name: value}


def keys(line: str) -> tuple[str, ...]:
    """Returns a line's column names in order, including null ones, or () for a bad line."""
    try:
        return tuple(columns(_decoded(line), nulls=True))
    except (ValueError, RecursionError):
        return ()


def _decoded(line: str) -> Any:
    """Decodes JSON in which a comma may follow the last item of an object or a list."""
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError:
        return _DECODER.decode(_LAST_COMMA.sub(r"\1", line))


def _record(line: str) -> dict[str, Any]:
    record = _decoded(line)
    if not isinstance(record, dict):
        raise ValueError('it is not an object with keys, such as {"x": [1, 2]}')
    if "\\ud" in line.lower():
        try:
            json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError("a \\u escape is only half of a character") from None
    return columns(record) if line.count("{") > 1 else record


def _explain(error: json.JSONDecodeError) -> str:
    return f"{error.msg.removesuffix(' at').lower()} at character {error.colno}"


def _holds_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_objects, value)))
