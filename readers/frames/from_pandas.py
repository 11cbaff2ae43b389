"""Converts a pandas frame to an Arrow table.

Arrow's own conversion loses a named RangeIndex, stores a period as its ordinal, and reads a column
of mixed objects as the first one's type: 5 among times would be a moment in 1970.
"""

import datetime
import sys
from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.faults import quote_cell, unusable_column
from readers.values.objects import convert_values
from tfrecord_io.cells.objects import kind_of

if TYPE_CHECKING:  # every worker imports this module, and few need pandas
    import pandas as pd


def let_arrow_see_pandas() -> None:
    """Makes Arrow detect pandas again, since local workers hide it during the first check."""
    if "pandas" in sys.modules:
        pa.nulls(0).to_pandas()


def arrow_table(
    frame: "pd.DataFrame", name: str, unread: Callable[[list[str]], Container[str]]
) -> pa.Table:
    """Converts the frame's columns, and then each level of its index that has its own name."""
    import pandas as pd

    let_arrow_see_pandas()
    columns = [(_column_name(label), column) for label, column in frame.items()]
    taken = {column for column, _ in columns}
    for level, label in enumerate(frame.index.names):
        if label is not None and _column_name(label) not in taken:
            columns.append((_column_name(label), pd.Series(frame.index.get_level_values(level))))
    names, arrays = [column for column, _ in columns], []
    left_out = unread(names)
    for column, values in columns:
        try:
            arrays.append(_array(values))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            if column not in left_out:
                remedy = "Convert it with pandas.to_numeric or astype"
                why = f"its {values.dtype} values have no type in Arrow: {error}"
                why = str(error) if type(error) is TypeError else why
                raise unusable_column(name, column, why, remedy) from None
            arrays.append(pa.nulls(len(frame)))
    return pa.table(arrays, names)


def _column_name(label: Hashable) -> str:
    """Returns a label as text. The levels of a MultiIndex are joined, as in `price.mean`."""
    parts = label if isinstance(label, tuple) else (label,)
    return ".".join(filter(None, map(str, parts)))


def _array(values: "pd.Series") -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
        codes, categories = values.cat.codes.to_numpy(), _array(pd.Series(values.cat.categories))
        indices, categories = pa.array(codes, mask=codes < 0), pa.chunked_array(categories)
        return pa.DictionaryArray.from_arrays(indices, categories.combine_chunks())
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if pd.api.types.infer_dtype(values) in ("period", "interval"):
        codes, distinct = pd.factorize(values)
        return pa.array(map(str, distinct), pa.string()).take(pa.array(codes, mask=codes < 0))
    if values.dtype == object:
        _refuse_mixed(values)
        values = values.where(values.notna(), None)  # in a local worker Arrow knows no NA or NaT
    try:
        return pa.array(values)
    except pa.ArrowException:  # Arrow takes only arrays of one axis, all of one type
        with suppress(BuildError, ValueError):
            (column,) = convert_values("", values.tolist())
            if pa.types.is_large_list(column.array.type) and not column.is_cells:
                return column.array
        raise


def _refuse_mixed(values: "pd.Series") -> None:
    """Raises TypeError unless the objects are all numbers, all text, all naive times, and so on."""
    rows = np.flatnonzero(values.notna())
    present = values.to_numpy()[rows]
    kinds = {each: _kind(each) for each in set(map(type, present))}
    traits: Iterator[object]
    if len(set(kinds.values())) > 1:
        traits = map(kinds.get, map(type, present))
    elif kinds and all(issubclass(each, datetime.datetime) for each in kinds):
        traits = map(bool, map(attrgetter("tzinfo"), present))
    else:
        return
    found = np.fromiter(traits, object)
    if (others := np.flatnonzero(found != found[:1])).size:
        first, other = (
            f"the {type(present[at]).__name__} {quote_cell(present[at])} in row {rows[at] + 1}"
            for at in (0, others[0])
        )
        raise TypeError(f"it mixes {first} with {other}")


def _kind(cls: type) -> type:
    """Returns one class for all classes that may share a column: float for every number."""
    return float if kind_of(cls) in (int, Decimal) else kind_of(cls)
