"""--sequence-id and --per-file: which rows make a sequence, and bringing them together."""

from dataclasses import dataclass, replace

import pyarrow as pa

from beam_jobs.examples import keys
from beam_jobs.examples.counters import SEQUENCE_KEYS, Counters
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Report, ShufflingStep, Step
from readers import arrays
from readers.errors import UsageError
from readers.options import NO_ORDER, Columns
from readers.rows import FILE, LINE, SPLIT


class OnePerFile(Step):
    """Says that each file's rows are one sequence. The readers never divide such a file."""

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
                f"{counters.bad_rows:,} rejected rows are missing from their sequences, in which "
                f"the steps before and after them now adjoin{windows}. To keep a step as NaN, name "
                "its cell in --na-values."
            )


class RecordSequences(Step):
    """Sets the sequences' keys aside, so that --append can tell which ones a dataset holds."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        found = pa.table({"key": sequence_keys(table, schema).unique()})
        counters.set_aside(SEQUENCE_KEYS, found, first_place(table))
        return table


def sequence_keys(rows: pa.Table, schema: Schema) -> pa.Array:
    """Returns for each row a value that the other rows of its sequence share."""
    return (
        keys.combined(rows, schema.sequence_key) if schema.spans_files else arrays.whole(rows[FILE])
    )


def first_place(table: pa.Table) -> tuple[int, int]:
    """Returns the file and line of a table's first row."""
    return table[FILE][0].as_py(), table[LINE][0].as_py()
