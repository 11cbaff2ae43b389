"""JSON Lines: an object on each line.

Arrow reads a part where it can do so exactly. Otherwise `json_by_line` reads it line by line, to
the same result, and finds the lines at fault.
"""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from readers.errors import BuildError
from readers.faults import Fault, in_order
from readers.formats import FilePart, Format, ParsedRows, each_part, json_by_line
from readers.formats.nested import flatten
from readers.options import ReadOptions
from readers.values.text import split_lines

_EXACT = 2.0**53  # a float past this may have been an integer that Arrow rounded
_TOO_DEEP = b"[" * 32  # Arrow recurses without a limit


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    lines = pc.ascii_trim(split_lines(part.text), " \t")
    # Arrow takes no notice of line breaks, and crashes on a line that is only `null`.
    braced = np.asarray(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}")))
    strays = np.flatnonzero(~braced & (pc.binary_length(lines).to_numpy() > 0))
    rows, text, faults = np.flatnonzero(braced), part.text, list[Fault]()
    if len(strays):
        if part.start == 0 and not braced[: strays[0]].any():
            _refuse_plain_json(lines[strays[0]].as_py(), part.path)
        faults += json_by_line.parse(lines, strays, part, options).faults
        text = "\n".join(lines.take(rows).to_pylist()).encode()
    table = _read_quickly(text, len(rows))
    parsed = None if table is None else flatten(table, part, options, rows + 1)
    if parsed is None or not _is_exact(parsed.table, part.as_text):
        parsed = json_by_line.parse(lines, rows, part, options)
    faults = in_order(faults, parsed.faults)
    table = _ordered_columns(replace(parsed, table=_nullify_empty(parsed.table)), lines)
    return replace(parsed, table=table, count=len(lines), faults=faults)


def _nullify_empty(table: pa.Table) -> pa.Table:
    """`""` and NaN as null. Among lists they stand for no list, not for a list of one."""
    for index, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            gaps = pc.equal(pc.binary_length(column), 0)
        elif pa.types.is_floating(column.type):
            gaps = pc.is_nan(column)
        else:
            continue
        if pc.any(gaps).as_py():
            table = table.set_column(index, table.field(index), pc.if_else(gaps, None, column))
    return table


def _refuse_plain_json(first_line: str, path: str) -> None:
    if first_line.startswith("[") or first_line == "{":
        form, items = ("a JSON array", ".[]") if first_line != "{" else ("indented JSON", ".")
        raise BuildError(
            f"{path} starts as {form}, and JSON Lines has one object on each line.\n"
            f"Convert it, for example with: jq -c '{items}' FILE > data.jsonl"
        )


def _read_quickly(text: bytes, rows: int) -> pa.Table | None:
    if not rows or _TOO_DEEP in text:
        return None

    def read(schema: pa.Schema | None) -> pa.Table:
        at_once = pa.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        return pa.json.read_json(pa.BufferReader(text), at_once, pa.json.ParseOptions(schema))

    try:
        table = read(None)
        schema = pa.schema(_without_times(pa.struct(table.schema)))
        if schema != table.schema or not _is_valid(table):
            table = read(schema)
    except (pa.ArrowException, RecursionError):
        return None
    return table if len(table) == rows and _is_valid(table) else None


def _without_times(kind: pa.DataType) -> pa.DataType:
    """Arrow takes some strings for timestamps, which would lose their spelling."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _is_valid(table: pa.Table) -> bool:
    """Arrow miscounts the nulls that a list starts with, unless it is told the list's type."""
    try:
        table.validate()
    except pa.ArrowInvalid:
        return False
    return True


def _is_exact(table: pa.Table, as_text: frozenset[str]) -> bool:
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = pc.list_flatten(column) if pa.types.is_large_list(column.type) else column
        if pa.types.is_floating(values.type) and (
            name in as_text or (pc.max(pc.abs(values)).as_py() or 0) >= _EXACT
        ):
            return False
    return True


def _ordered_columns(parsed: ParsedRows, lines: pa.Array) -> pa.Table:
    """The columns in the order of their first values, which no cut of the file can change.

    One with no value here is left out: elsewhere, `a` may be an object that gives `a.b`.
    """
    firsts: dict[int, set[str]] = {}
    for name, column in zip(parsed.table.column_names, parsed.table.columns, strict=True):
        is_list = pa.types.is_large_list(column.type)
        present = pc.greater(pc.list_value_length(column), 0) if is_list else column.is_valid()
        if (row := pc.index(present, True).as_py()) >= 0:
            firsts.setdefault(row, set()).add(name)
    names = []
    for row in sorted(firsts):
        record = json.loads(lines[parsed.lines[row] - 1].as_py())
        indices = {name: index for index, name in enumerate(json_by_line.columns(record))}
        names += sorted(firsts[row], key=lambda name: (indices.get(name, len(indices)), name))
    return parsed.table.select(names)


FORMAT = Format(each_part(parse), text=True, sparse=True)
