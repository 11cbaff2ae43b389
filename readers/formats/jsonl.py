"""JSON Lines: an object on each line. `json_array` turns an array of objects into that.

Arrow reads a part where it can do so exactly. Otherwise `json_by_line` reads it line by line, to
the same result, and finds the lines at fault.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from readers import arrays
from readers.errors import BuildError
from readers.faults import Fault, in_order, too_many_columns
from readers.formats import (
    FilePart,
    Format,
    ParsedChunk,
    ParsedRows,
    each_part,
    json_array,
    json_by_line,
)
from readers.formats.nested import flatten, table_of
from readers.names import KeyOrder, Names
from readers.options import MAX_COLUMNS, MAX_DEPTH, ReadOptions
from readers.values.numbers import EXACT_INTEGERS, nullify_nan
from readers.values.text import buffers, matches, split_lines

_NO_RECORD = r"^(#|//|```)"  # a comment, or Markdown's fence
_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 18, 200  # whose keys give the order of the columns


def parse(parts: Sequence[FilePart], options: ReadOptions) -> ParsedChunk:
    parsed = each_part(_parse_part)(parts, options)
    usual = _usual_keys(parts[0]) if parsed.batches else ()
    # A key that a flag needs is a column even if it is always null, unless it is an object's.
    objects = {key[:at] for key in usual for at, mark in enumerate(key) if mark == "."}
    plain = [key for key in usual if key not in objects]
    needed = Names(plain).resolve(options.columns.needed, lenient=True)
    for index, rows in enumerate(parsed.batches):
        columns = arrays.named_columns(rows.table)
        columns |= {key: pa.nulls(len(rows.lines)) for key in needed if key not in columns}
        orders = {**rows.key_orders, **dict.fromkeys(usual, usual)}
        table = table_of(columns, len(rows.lines))
        parsed.batches[index] = replace(rows, table=table, key_orders=orders)
    return parsed


def _usual_keys(part: FilePart) -> tuple[str, ...]:
    """Returns the keys of the input's first lines, ordered as in the line with the most keys."""
    order = KeyOrder()
    with suppress(BuildError, OSError), (part.open_first or part.open)() as file:
        lines = file.read(_SAMPLE_BYTES).splitlines()[:_SAMPLE_LINES]
        texts = (line.decode("utf-8-sig", "replace").rstrip(", ") for line in lines)
        for keys in sorted(map(json_by_line.keys, texts), key=len, reverse=True):
            order.add(keys)
    return order.keys()


def _parse_part(part: FilePart, options: ReadOptions) -> ParsedRows:
    written = pc.ascii_trim(split_lines(part.text), " \t")
    has_commas = pc.any(pc.ends_with(written, ",")).as_py()  # as the items of an array have
    lines = pc.ascii_rtrim(written, ", \t") if has_commas else written
    # Arrow takes no notice of line breaks, and crashes on a line that is only `null` or too deep.
    braced = np.asarray(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}")))
    deep = _too_deep(lines)
    others = np.flatnonzero(~braced & ~deep & (pc.binary_length(lines).to_numpy() > 0))
    strays = others[~matches(lines.take(others), _NO_RECORD)]
    problem = f"It is nested more than {MAX_DEPTH} deep, which is the limit."
    faults = [
        Fault(int(n) + 1, "not JSON", problem, lines[n].as_py()) for n in np.flatnonzero(deep)
    ]
    rows, text = np.flatnonzero(braced & ~deep), part.text
    if len(strays):
        if part.start == 0 and not braced[: strays[0]].any():
            _refuse_indented(lines[strays[0]].as_py(), part.path)
        faults += json_by_line.parse(lines, strays, part, options).faults
    if faults or has_commas or len(others):
        text = "\n".join(lines.take(rows).to_pylist()).encode()
    table = _read_quickly(text, len(rows), part.path)
    parsed = None if table is None else _exactly(table, lines, rows, part, options)
    parsed = parsed or json_by_line.parse(lines, rows, part, options)
    faults = in_order(faults, parsed.faults)
    return replace(_with_ordered_columns(parsed, lines), count=len(lines), faults=faults)


def _too_deep(lines: pa.Array) -> np.ndarray:
    """Returns a mask of the lines that nest lists and objects beyond the limit."""
    offsets, data = buffers(lines)
    opened = np.searchsorted(np.flatnonzero(data | 0x20 == ord("{")), offsets)  # or [
    deep = np.diff(opened) > MAX_DEPTH
    if deep.any():
        bare = pc.replace_substring_regex(lines.filter(deep), json_by_line.STRING, "_")
        offsets, data = buffers(bare)
        depths = np.append(np.int32(0), np.cumsum(json_array.STEP[data], dtype=np.int32))
        peaks = np.maximum.reduceat(depths[1:], offsets[:-1])
        deep[deep] = peaks - depths[offsets[:-1]] > MAX_DEPTH
    return deep


def _exactly(
    table: pa.Table, lines: pa.Array, rows: np.ndarray, part: FilePart, options: ReadOptions
) -> ParsedRows | None:
    """Flattens Arrow's table. Returns None if `json_by_line` might give another result."""
    try:
        parsed = flatten(table, part, options, rows + 1)
    except BuildError:
        return None
    if parsed.faults:
        return None
    columns = arrays.named_columns(parsed.table)
    as_text = set(Names(list(columns)).resolve(part.as_text, lenient=True))
    in_lists, cells = tuple(_lists_of_objects(table.schema)), set[str]()
    if in_lists and matches(lines, r"\[\s*null|NaN").any():
        return None  # Arrow can't tell these from the gaps that it leaves for absent keys
    for name, column in columns.items():
        is_list = pa.types.is_large_list(column.type)
        values = pc.list_flatten(column) if is_list else column
        if name.startswith(in_lists) and values.null_count:
            columns[name] = _nullify_absent(arrays.whole(column))
        if not pa.types.is_floating(values.type):
            continue
        if name in as_text:
            if is_list or (written := _as_written(name, column, lines.take(rows))) is None:
                return None
            columns[name], cells = written, {*cells, name}
        elif (pc.max(pc.abs(values)).as_py() or 0) >= EXACT_INTEGERS:
            return None  # it may have been an integer that Arrow rounded
        elif _may_be_integers(name, values, lines):
            return None
    return replace(parsed, table=table_of(columns, len(rows)), cells=frozenset(cells))


def _may_be_integers(name: str, floats: pa.ChunkedArray, lines: pa.Array) -> bool:
    """Whether a column that Arrow read as floats may hold only integers and NaN."""
    if not pc.any(pc.is_nan(floats)).as_py() or pc.any(pc.less(pc.floor(floats), floats)).as_py():
        return False
    key = name.rpartition(".")[2]
    return not (key.isidentifier() and matches(lines, rf'"{key}"\s*:[\s\[]*-?\d+\.').any())


def _lists_of_objects(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    """Yields the prefix, such as `p.`, of the columns of each list of objects."""
    for field in fields:
        kind = field.type
        while pa.types.is_list(kind):
            kind = kind.value_type
        if pa.types.is_struct(field.type):
            yield from _lists_of_objects(kind, f"{prefix}{field.name}.")
        elif pa.types.is_struct(kind):
            yield f"{prefix}{field.name}."


def _nullify_absent(lists: pa.Array) -> pa.Array:
    """Makes a list null where no object of its row has the key. Arrow fills it with nulls."""
    present = arrays.bounds_of(np.asarray(lists.flatten().is_valid()))[arrays.bounds(lists)]
    return lists.take(pa.array(np.arange(len(lists)), mask=np.diff(present) == 0))


def _as_written(name: str, numbers: pa.ChunkedArray, lines: pa.Array) -> pa.Array | None:
    """Returns a column's numbers as written, or None unless each line has its key just once."""
    key = f'"{name.rpartition(".")[2]}"'
    if not key[1:-1].isidentifier() or pc.max(pc.count_substring(lines, key)).as_py() > 1:
        return None
    written = pc.extract_regex(lines, rf"{key}\s*:\s*(?P<n>-?\d[-+.\deE]*)").flatten()[0]
    return written if written.cast(pa.float64()).equals(arrays.whole(numbers)) else None


def _nullify_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replaces `""` and NaN with null, so that in a list column they mean a missing list."""
    if not pa.types.is_string(column.type):
        return nullify_nan(column)
    gaps = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(gaps, None, column) if pc.any(gaps).as_py() else column


def _refuse_indented(first_line: str, path: str) -> None:
    if first_line == "{":
        raise BuildError(
            f"{path} starts as one indented object. Give an array of objects, or an object on each "
            f"line.\nIf the objects are in one of its keys: jq -c '.KEY[]' {shlex.quote(path)}"
        )


def _read_quickly(text: bytes, rows: int, path: str) -> pa.Table | None:
    if not rows:
        return None

    def read(schema: pa.Schema | None) -> pa.Table:
        at_once = pa.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        return pa.json.read_json(pa.BufferReader(text), at_once, pa.json.ParseOptions(schema))

    try:
        table = read(None)
        if _count_keys(table.schema) > MAX_COLUMNS:  # now, since each step below is slow for each
            raise too_many_columns(path)
        schema = pa.schema(_without_times(pa.struct(table.schema)))
        if schema != table.schema or not _is_valid(table):
            table = read(schema)
    except pa.ArrowException:
        return None
    return table if len(table) == rows and _is_valid(table) else None


def _count_keys(fields: Iterable[pa.Field]) -> int:
    kinds = (field.type for field in fields)
    return sum(_count_keys(map(k.field, range(k.num_fields))) or 1 for k in kinds)


def _without_times(kind: pa.DataType) -> pa.DataType:
    """Replaces timestamps with strings in a type that Arrow inferred, to keep their spelling."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _is_valid(table: pa.Table) -> bool:
    """Whether Arrow's table is sound. With no schema, it miscounts a list's leading nulls."""
    try:
        table.validate()
    except pa.ArrowInvalid:
        return False
    return True


def _with_ordered_columns(parsed: ParsedRows, lines: pa.Array) -> ParsedRows:
    """Orders the columns by first appearance, so that chunking doesn't change the order.

    A column with no value here is left out: elsewhere, `a` may be an object that gives `a.b`.
    """
    given = arrays.named_columns(parsed.table)
    columns = {name: _nullify_empty(column) for name, column in given.items()}
    firsts: dict[int, set[str]] = {}
    for name, column in columns.items():
        is_list = pa.types.is_large_list(column.type)
        present = pc.greater(pc.list_value_length(column), 0) if is_list else column.is_valid()
        if (row := pc.index(present, True).as_py()) >= 0:
            firsts.setdefault(row, set()).add(name)
    orders: dict[str, tuple[str, ...]] = {}
    for row in sorted(firsts):
        keys = json_by_line.keys(lines[parsed.lines[row] - 1].as_py())
        keys += tuple(sorted(firsts[row].difference(keys)))
        orders |= {name: keys for name in keys if name in firsts[row]}
    table = table_of({name: columns[name] for name in orders}, len(parsed.lines))
    return replace(parsed, table=table, key_orders=orders)


FORMAT = Format(
    parse, text=True, sparse=True, needs_recoding=json_array.is_array, recode=json_array.as_lines
)
