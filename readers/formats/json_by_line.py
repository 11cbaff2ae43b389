"""JSON Lines that Arrow can't read exactly: bad lines, mixed types and very large integers."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.errors import BuildError
from readers.faults import Fault, in_order
from readers.formats import FilePart, ParsedRows
from readers.formats.nested import flatten, table_of
from readers.options import ReadOptions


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
    """Reads the `lines` that `rows` index."""
    records, kept, faults = [], [], []
    for number, line in zip((rows + 1).tolist(), lines.take(rows).to_pylist(), strict=True):
        try:
            records.append(_record(line))
            kept.append(number)
        except (ValueError, RecursionError) as error:
            why = error if not isinstance(error, json.JSONDecodeError) else _explain(error)
            problem = f"It can't be read as JSON: {why}. Each line must be one whole object."
            faults.append(Fault(number, "not JSON", problem, line))
    arrays, cells = {}, set()
    for name in dict.fromkeys(chain.from_iterable(records)):
        values = [record.get(name) for record in records]
        arrays[name], mixed = _column(values, name, part)
        cells |= {name} if mixed else set()
    parsed = flatten(table_of(arrays, len(records)), part, options, np.array(kept, np.int64))
    return replace(parsed, faults=in_order(faults, parsed.faults), cells=frozenset(cells))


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


def _column(values: list[Any], name: str, part: FilePart) -> tuple[pa.Array, bool]:
    """The values in Arrow, and whether they are text that may yet turn out to be numbers."""
    if is_list := list in set(map(type, values)):
        values = [None if value == [] else value for value in values]
    if is_list := is_list and list in set(map(type, values)):  # [] alone is only a gap
        values = [None if value == "" else value for value in values]
    innermost = list(_innermost(values)) if is_list else values
    kinds = set(map(type, innermost)) - {type(None)}
    if kinds == {_Decimal} and not is_list and name not in part.as_text:  # the commonest, quickly
        numbers = pa.array(values, pa.string()).cast(pa.float64())
        if not pc.any(pc.is_inf(numbers)).as_py():
            return numbers, False
    as_text = str in kinds or name in part.as_text or any(map(_is_huge, innermost))
    if as_text:
        values = _mapped(values, _spelling)
    elif len(kinds) > 1 or _Decimal in kinds:
        values = _mapped(values, int if kinds == {int, bool} else float)
    if is_list:
        values = [v if v is None or isinstance(v, list) else [v] for v in values]
    try:
        return pa.array(values), as_text and kinds != {str}
    except pa.ArrowException:
        raise BuildError(
            f'{part.path}, column "{name}": its lists are nested to different depths. '
            "Give every line the same form."
        ) from None
