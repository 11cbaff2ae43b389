"""JSON Lines that Arrow can't read exactly: bad lines, mixed types and very large integers."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.formats import Fault, Parsed, Part
from readers.formats.nested import flatten
from readers.options import ReadOptions


class _Decimal(float):
    """A number with a point or an exponent, which remembers how it was written."""

    def __init__(self, spelling: str) -> None:
        if math.isinf(self):
            raise ValueError(f"{spelling} is too large")
        self.spelling = spelling


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_DECODER = json.JSONDecoder(parse_float=_Decimal, object_pairs_hook=_object)


def parse(lines: list[str], numbers: np.ndarray, part: Part, options: ReadOptions) -> Parsed:
    records, kept, faults = [], [], []
    for number, line in zip(numbers.tolist(), lines, strict=True):
        try:
            records.append(_record(line))
            kept.append(number)
        except (ValueError, RecursionError) as error:
            why = error if not isinstance(error, json.JSONDecodeError) else _explain(error)
            problem = f"It can't be read as JSON: {why}. Each line must be one whole object."
            faults.append(Fault(number, "not JSON", problem, line))
    table, cells = pa.table({"": pa.nulls(len(records))}).select([]), set()
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record.get(name) for record in records]
        column, mixed = _column(values, name, part)
        table = table.append_column(name, column)
        cells |= {name} if mixed else set()
    parsed = flatten(table, part, options, np.array(kept, np.int64))
    faults = sorted([*faults, *parsed.faults], key=lambda fault: fault.line or 0)
    return replace(parsed, faults=faults, cells=frozenset(cells))


def columns(value: Any, name: str | None = None) -> dict[str, Any]:
    """Values by column name. A list of objects gives a list for each of their keys."""
    if isinstance(value, dict):
        prefix = "" if name is None else f"{name}."
        return {n: v for key in value for n, v in columns(value[key], prefix + key).items()}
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
    return columns(record)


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
    if isinstance(value, _Decimal):
        return value.spelling
    return value if isinstance(value, str) else json.dumps(value)


def _column(values: list[Any], name: str, part: Part) -> tuple[pa.Array, bool]:
    """The values in Arrow, and whether they are text that may yet turn out to be numbers."""
    innermost = list(_innermost(values))
    kinds = set(map(type, innermost))
    huge = any(type(value) is int and not -(2**63) <= value < 2**63 for value in innermost)
    as_text = huge or str in kinds or name in part.as_text
    if as_text:
        values = _mapped(values, _spelling)
    elif len(kinds) > 1:
        values = _mapped(values, int if kinds == {int, bool} else float)
    if is_list := any(isinstance(value, list) for value in values):
        values = [v if v is None or isinstance(v, list) else [v] for v in values]
    try:
        return pa.array(values), as_text and kinds != {str} and not is_list
    except pa.ArrowException:
        raise BuildError(
            f'{part.path}, column "{name}": its lists are nested to different depths. '
            "Give every line the same form."
        ) from None
