"""--sequence-id and --per-file: groups rows into sequences."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_jobs.examples import keys
from beam_jobs.examples.counters import SEQUENCE_KEYS, Counters, Message, Remark
from beam_jobs.examples.schema import INTERNAL, Schema
from beam_jobs.examples.step import Report, ShufflingStep, Step
from beam_jobs.options.roles import ColumnRole
from readers import arrays
from readers.errors import UsageError
from readers.files.listing import unit_of
from readers.options import NO_ORDER, Columns
from readers.rows import FILE, LINE, PATH, SPLIT

#: Numbers the sequences of a table whose rows are sorted.
SEQUENCE = INTERNAL + "sequence"


class OnePerFile(Step):
    """Marks each file's rows as one sequence. The readers never split such a file."""

    def bind(self, schema: Schema) -> Schema:
        return replace(schema, sequence_key=(FILE,))


@dataclass(frozen=True)
class CollectRows(ShufflingStep):
    """Brings together the rows that share their ids. With no ids, all rows are one sequence."""

    ids: Columns
    split_column: Columns
    is_ordered: bool  # by --order-by
    has_windows: bool

    def bind(self, schema: Schema) -> Schema:
        if "batches" in schema.input.formats and not self.is_ordered:
            raise UsageError(NO_ORDER)
        ids, split = (schema.find(filter(schema.has, n)) for n in (self.ids, self.split_column))
        # The split counts too, since official splits often both number their sequences from 1.
        in_path = (name for name in split if schema.fields[name].from_path)
        found = (name for name, field in schema.fields.items() if field.names_splits)
        return replace(schema, sequence_key=(*ids, *in_path, *found, SPLIT))

    def keys(self, table: pa.Table, schema: Schema) -> pa.Array:
        return sequence_keys(table, schema)

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        return table.sort_by([(FILE, "ascending"), (LINE, "ascending")])

    def report(self, schema: Schema, counters: Counters) -> Report:
        if counters.bad_rows:
            windows = ", so windows run across those gaps" if self.has_windows else ""
            yield (
                f"{counters.bad_rows:,} rejected rows are missing from their sequences, which "
                f"leaves gaps between consecutive steps{windows}. To keep such a step as NaN, list "
                "its bad value in --na-values."
            )


class RecordSequences(Step):
    """Records the sequences' keys, so that --append can tell which sequences a dataset holds."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        found = pa.table({"key": sequence_keys(table, schema).unique()})
        counters.set_aside(SEQUENCE_KEYS, found, first_place(table))
        return table


@dataclass(frozen=True)
class SortSteps(Step):
    """Adds the SEQUENCE column, and sorts rows by it and then by time, if there is one.

    Ties keep their order.
    """

    roles: tuple[ColumnRole, ...]  # the first that has a column decides

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        owners = keys.numbered(table, schema.sequence_key)
        table, by = arrays.put(table, SEQUENCE, owners), time_keys(schema, self.roles)[:1]
        columns = [*(arrays.numbers(table[key]) for key in by), owners]
        order = np.lexsort(columns)
        return table.take(order) if (order[1:] < order[:-1]).any() else table


def time_keys(schema: Schema, roles: Iterable[ColumnRole]) -> list[str]:
    """Returns the sort key of each of these roles that has a column."""
    names = filter(None, map(schema.roles.one, roles))
    return [key for name in names if (key := schema.fields[name].time_key)]


def sequence_keys(rows: pa.Table, schema: Schema) -> pa.Array:
    """Returns each row's sequence key, which all rows of a sequence share."""
    if not schema.spans_files:
        return arrays.whole(rows[FILE])
    numbers = keys.numbered(rows, schema.sequence_key)
    firsts = arrays.run_bounds(np.maximum.accumulate(numbers))[:-1]
    own = rows.select(dict.fromkeys(schema.sequence_key)).take(firsts)
    return keys.combined(own, schema.sequence_key).take(numbers)


def reject_rows(
    rows: pa.Table,
    bad: np.ndarray,
    reason: str,
    message: Message,
    schema: Schema,
    counters: Counters,
) -> pa.Table:
    """Rejects the bad rows. With --per-file, a bad row rejects its whole file."""
    counters.bad_rows += int(bad.sum())
    if schema.sequence_key != (FILE,) or not bad.any():
        return counters.reject(rows, bad, reason, message)
    files, is_first = arrays.numbers(rows[FILE]), np.zeros(len(rows), bool)
    is_first[np.flatnonzero(bad)[np.unique(files[bad], return_index=True)[1]]] = True
    counters.reject(rows, is_first, reason, message)
    is_lost = np.isin(files, files[bad])
    counters.regrouped(int(is_lost.sum()), int(is_first.sum()))
    return rows.filter(~is_lost)


def first_place(table: pa.Table) -> tuple[int, int]:
    """Returns the file and line of a table's first row."""
    return table[FILE][0].as_py(), table[LINE][0].as_py()


def place_of(table: pa.Table, rows: np.ndarray) -> tuple[int, Remark]:
    """Returns whichever of these rows is first in the input, and a `Remark` with its location."""
    row = rows[np.lexsort([arrays.numbers(table[name])[rows] for name in (LINE, FILE)])[0]]
    file, line, path = (table[name][row].as_py() for name in (FILE, LINE, PATH))
    return int(row), Remark(file, line, f"{path} {unit_of(path)} {line}")
