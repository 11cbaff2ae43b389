"""Batches of a pipeline's rows, which wait in scratch as Arrow streams. No --format names them.

Which rows share a batch is chance, so a column that a batch lacks is missing there, and a batch
says nothing of a column in which it has no value.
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
    """The table, noting which of its columns are `ParsedRows.cells`."""
    return table.replace_schema_metadata({_CELLS: json.dumps(sorted(names))})


def cells_of(table: pa.Table) -> frozenset[str]:
    return frozenset(json.loads((table.schema.metadata or {}).get(_CELLS, "[]")))


def has_type(kind: pa.DataType) -> bool:
    """False for a column `a` of nothing but None. Elsewhere it may be a dict that gives `a.b`."""
    return not pa.types.is_null(kind)


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    with part.open() as stream:
        table = pa.ipc.open_stream(stream).read_all()
    typed = [index for index, kind in enumerate(table.schema.types) if has_type(kind)]
    rows = flatten(table.select(typed), part, options)
    return replace(rows, cells=cells_of(table))


FORMAT = Format(each_part(parse), sparse=True, unit="row")
