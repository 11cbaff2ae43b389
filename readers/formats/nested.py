"""Flattens Arrow's many types into the few that `ParsedRows` may hold.

A struct's fields become columns `a.b`, also inside lists. Lists of lists become flat lists with a
shape. Dates and times become ISO text.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.errors import BuildError
from readers.faults import Fault, drop_flag, in_order, shell_flag
from readers.formats import FilePart, ParsedRows
from readers.names import Names
from readers.options import COLUMN_OF_SPLITS, ColumnOptions, ReadOptions
from tfrecord_io.schema import Shape

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


@dataclass(frozen=True)
class _Leaf:
    """A column's innermost values, and the length of every list around them."""

    name: str
    values: pa.Array
    lengths: tuple[np.ndarray, ...] = ()  # outermost first; that one has an entry for each row
    fixed: Shape = ()  # what the type itself says of the leading axes


def flatten(
    table: pa.Table,
    part: FilePart,
    options: ReadOptions,
    lines: np.ndarray | None = None,
    finer: pa.Table | None = None,
) -> ParsedRows:
    """Flattens the table's columns. A row with uneven lists or an impossible date is a fault.

    `finer` is the same table in nanoseconds, which may have overflowed, where it has milliseconds.
    """
    lines = np.arange(1, len(table) + 1) if lines is None else lines
    typed = _table_leaves(table)
    names = [leaf.name for leaf in typed]
    unread = unread_columns(names, options.columns)
    stored_flat = shapeless(names, options.columns)
    keys = set(Names(names).resolve(options.columns.categorical, lenient=True))
    faults: list[Fault] = []
    leaves, good = [], np.ones(len(table), bool)

    def reject(bad: np.ndarray, name: str, reason: str, problem: str) -> None:
        faults.extend(Fault(n, reason, problem, None, name) for n in lines[bad & good].tolist())
        good[bad] = False

    for given, fine in zip(typed, typed if finer is None else _table_leaves(finer), strict=True):
        leaf = replace(given, values=plain(given.values, fine.values))
        if leaf.name in keys and _outgrows_float64(given.values.type):
            leaf = replace(leaf, values=_decimal_texts(given.values))
        leaf = _as_one_list(leaf) if leaf.name in stored_flat else leaf
        if len(leaf.lengths) > 1:
            problem = f"Its inner lists are empty or differ in length. {flat_remedy(leaf.name)}"
            reject(_ragged(leaf), leaf.name, "uneven lists", problem)
        is_time = pa.types.is_temporal(given.values.type) and leaf.values.type == pa.large_string()
        if is_time and leaf.name not in unread:
            drop = drop_flag(leaf.name)
            problem = f"it is not a valid date or time.\nFix it, or use {drop}."
            reject(_out_of_range(leaf), leaf.name, "not a time", problem)
        leaves.append(leaf)
    columns: dict[str, pa.Array] = {}
    shapes: dict[str, Shape] = {}
    for leaf in leaves:
        if leaf.name in columns:
            raise BuildError(f'{part.path} has two columns called "{leaf.name}". Rename one.')
        columns[leaf.name], shape = _column(leaf, good, part.path)
        shapes |= {leaf.name: shape} if shape else {}
    flat = table_of(columns, len(table))
    flat = flat if good.all() else flat.take(np.flatnonzero(good))
    zones = {leaf.name: zone for leaf in typed if (zone := getattr(leaf.values.type, "tz", None))}
    return ParsedRows(flat, lines[good], len(table), in_order(faults), shapes, zones=zones)


def shapeless(columns: list[str], flags: ColumnOptions) -> set[str]:
    """Returns the columns whose lists may be uneven: those with a --shape, and unread ones."""
    return unread_columns(columns, flags).union(Names(columns).resolve(flags.shapes, lenient=True))


def table_of(columns: dict[str, pa.Array], rows: int) -> pa.Table:
    """Makes a table of the columns. Unlike `pa.table`, it keeps its rows if there are none."""
    return pa.table([pa.nulls(rows), *columns.values()], ["", *columns]).remove_column(0)


def plain(values: pa.Array, finer: pa.Array | None = None) -> pa.Array:
    """Converts non-nested values to a type that `ParsedRows` allows."""
    kind = values.type
    if pa.types.is_timestamp(kind):  # in UTC, which needs no database of zones
        parts = [values.cast(pa.timestamp(kind.unit)).cast(pa.string())]
        if finer is not None and finer.type != kind:  # both sides overflow alike
            rest = pc.subtract(finer.cast(pa.int64()), pc.multiply(values.cast(pa.int64()), 10**6))
            parts.append(pc.ascii_lpad(rest.cast(pa.string()), 6, "0"))
        parts += ["Z"] if kind.tz else []
        return pc.binary_join_element_wise(*parts, "").cast(pa.large_string())
    if pa.types.is_duration(kind):
        return pc.divide(values.cast(pa.int64()).cast(pa.float64(), False), _PER_SECOND[kind.unit])
    if pa.types.is_decimal(kind) and kind.scale == 0 and kind.precision <= 18:
        return values.cast(pa.int64())
    if pa.types.is_decimal(kind):  # through text, which rounds correctly; whole ones may be ids
        return values.cast(pa.large_string()).cast(pa.float64() if kind.scale else pa.string())
    if pa.types.is_temporal(kind) or pa.types.is_string_view(kind):
        return values.cast(pa.large_string())
    if pa.types.is_fixed_size_binary(kind) or pa.types.is_binary_view(kind):
        return values.cast(pa.large_binary())
    return values.cast(pa.float32()) if pa.types.is_float16(kind) else values


def _outgrows_float64(kind: pa.DataType) -> bool:
    """Whether a decimal type has more digits than a float64 can tell apart."""
    return bool(pa.types.is_decimal(kind) and kind.scale > 0 and kind.precision > 15)


def _decimal_texts(values: pa.Array) -> pa.Array:
    """Returns decimals as text with every digit, but without trailing zeros."""
    texts = values.cast(pa.large_string())
    return pc.replace_substring_regex(texts, r"^(0)E.*|\.0+$|(\.\d*[1-9])0+$", r"\1\2")


def _table_leaves(table: pa.Table) -> list[_Leaf]:
    columns = zip(table.column_names, table.columns, strict=True)
    return [leaf for name, column in columns for leaf in _leaves(name, arrays.whole(column))]


def _leaves(name: str, array: pa.Array) -> Iterator[_Leaf]:
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        leaf = next(_leaves(name, array.storage))
        indices = np.arange(len(leaf.values)).reshape(-1, *kind.shape)
        if kind.permutation:  # the axes are stored in another order
            indices = indices.transpose(0, *(axis + 1 for axis in kind.permutation))
        yield replace(leaf, values=leaf.values.take(indices.ravel()), fixed=indices.shape[1:])
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _leaves(name, array.storage)
    elif pa.types.is_dictionary(kind):
        yield from _leaves(name, array.dictionary_decode())
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child)
    elif pa.types.is_map(kind):
        yield from _leaves(name, array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    elif isinstance(kind, LISTS):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        fixed = (kind.list_size,) if pa.types.is_fixed_size_list(kind) else (None,)
        for leaf in _leaves(name, array.flatten()):
            yield replace(leaf, lengths=(lengths, *leaf.lengths), fixed=fixed + leaf.fixed)
    else:
        yield _Leaf(name, array)


def unread_columns(columns: list[str], flags: ColumnOptions) -> set[str]:
    """Returns the columns that --select or --drop leaves out, and that no flag needs."""

    def named(entries: Iterable[str]) -> set[str]:
        return set(Names(columns).resolve(entries, lenient=True))

    left_out = named(flags.drop) | (set(columns) - named(flags.select or columns))
    return left_out - named((*flags.needed, COLUMN_OF_SPLITS))


def _as_one_list(leaf: _Leaf) -> _Leaf:
    if len(leaf.lengths) < 2:
        return leaf
    return _Leaf(leaf.name, leaf.values, (np.diff(_offsets(leaf)),), (None,))


def _inner_levels(leaf: _Leaf) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields, for each inner axis, the length of each list on it and the row that holds it."""
    rows = np.arange(len(leaf.lengths[0]))
    for outer, inner in zip(leaf.lengths[:-1], leaf.lengths[1:], strict=True):
        rows = np.repeat(rows, outer)
        yield inner, rows


def _ragged(leaf: _Leaf) -> np.ndarray:
    ragged = np.zeros(len(leaf.lengths[0]), bool)
    for lengths, rows in _inner_levels(leaf):
        ragged[rows[lengths == 0]] = True
        ragged[rows[1:][(lengths[1:] != lengths[:-1]) & (rows[1:] == rows[:-1])]] = True
    return ragged


def _out_of_range(leaf: _Leaf) -> np.ndarray:
    """Returns a mask of the rows with a time that Arrow wrote as `<value out of range: ...>`."""
    bad = np.asarray(pc.starts_with(leaf.values, "<").fill_null(False))
    return arrays.lists_with(bad, _offsets(leaf)) if leaf.lengths else bad


def _offsets(leaf: _Leaf) -> np.ndarray:
    """Returns where each row starts among the innermost values."""
    offsets = np.arange(len(leaf.lengths[0]) + 1)
    for lengths in leaf.lengths:
        offsets = arrays.bounds_of(lengths)[offsets]
    return offsets


def _column(leaf: _Leaf, good: np.ndarray, path: str) -> tuple[pa.Array, Shape]:
    if not leaf.lengths:
        return leaf.values, ()
    shape = list(leaf.fixed)
    for axis, (lengths, rows) in enumerate(_inner_levels(leaf), 1):
        widths = pc.unique(lengths[good[rows]]).to_pylist()
        if len(widths) > 1:
            raise BuildError(
                f'{path}, column "{leaf.name}": some rows have inner lists of {widths[0]} values '
                f"and others of {widths[1]}.\n{flat_remedy(leaf.name)}"
            )
        if not widths:  # these rows say nothing of the shape, so they must not claim one
            return pa.nulls(len(good)), ()
        shape[axis] = widths[0]
    offsets = _offsets(leaf)
    absent = pa.array(np.diff(offsets) == 0) if shape[0] else None
    return pa.LargeListArray.from_arrays(offsets, leaf.values, mask=absent), tuple(shape)


def flat_remedy(name: str) -> str:
    flat, drop = shell_flag("--shape", f"{name}=-1"), drop_flag(name)
    return f"Store the values flat with {flat}, or leave them out with {drop}."
