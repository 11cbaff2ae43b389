"""The internal format for a pipeline's rows: batches in scratch, as Arrow streams.

Rows are batched arbitrarily. So a column that a batch lacks is missing there, and a column with no
value in a batch says nothing about its type.
"""

import json
from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa

from readers.formats import FilePart, Format, ParsedRows, each_part
from readers.formats.nested import flatten
from readers.options import ReadOptions

_CELLS = b"evenshard:cells"


def with_cells(table: pa.Table, names: Collection[str]) -> pa.Table:
    """Returns the table, with metadata that lists its `ParsedRows.cells` columns."""
    return table.replace_schema_metadata({_CELLS: json.dumps(sorted(names))})


def cells_of(table: pa.Table) -> frozenset[str]:
    return frozenset(json.loads((table.schema.metadata or {}).get(_CELLS, "[]")))


def has_type(kind: pa.DataType) -> bool:
    """Whether the type is known. An all-None column `a` may be a dict elsewhere, giving `a.b`."""
    return not pa.types.is_null(kind)


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    with part.open() as stream:
        table = pa.ipc.open_stream(stream).read_all()
    typed = [index for index, kind in enumerate(table.schema.types) if has_type(kind)]
    rows = flatten(table.select(typed), part, options)
    return replace(rows, cells=cells_of(table))


FORMAT = Format(each_part(parse), sparse=True, unit="row")
