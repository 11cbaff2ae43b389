"""Filters examples by length, and rejects examples that are too large to store."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Step
from beam_jobs.examples.tables import count_tokens, list_sizes
from readers import arrays
from readers.errors import UsageError

EXAMPLE_LIMIT = 256 << 20  # bytes; far below the 2 GiB of protobuf, since a batch holds many


@dataclass(frozen=True)
class LimitLength(Step):
    """Keeps the examples whose sequences, and texts to be tokenised, are all within a bound."""

    flag: str  # --min-length or --max-length
    bound: int

    def bind(self, schema: Schema) -> Schema:
        if not (schema.sequences or schema.units):
            raise UsageError(f"{self.flag} needs sequences or --tokenize.")
        return schema

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        found = [lengths(table, name, schema) for name in (*schema.sequences, *schema.units)]
        within = np.greater_equal if self.flag == "--min-length" else np.less_equal
        return counters.filter(table, np.logical_and.reduce(within(found, self.bound)), self.flag)


class LimitSize(Step):
    """Rejects each example above EXAMPLE_LIMIT."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        if table.nbytes <= EXAMPLE_LIMIT:
            return table
        sizes = sum(_bytes(arrays.whole(table[each.column])) for each in schema.stored.values())
        message = (
            f"the example that starts here is above the limit of {EXAMPLE_LIMIT >> 20} MiB. Cut it "
            "with --window, or skip it with --max-length or --on-error skip."
        )
        is_large = np.asarray(sizes) > EXAMPLE_LIMIT
        return counters.reject(table, is_large, "example too large", message)


def lengths(table: pa.Table, column: str, schema: Schema) -> np.ndarray:
    """Returns each row's length: steps for a list, tokens for tokenized text, else characters."""
    values, unit = table[column], schema.units.get(column)
    if arrays.is_list(values):
        return list_sizes(values) // schema.fields[column].step_width
    if pa.types.is_large_binary(values.type) and not unit:
        return list_sizes(values.fill_null(b""))
    return count_tokens(values, unit or "chars")


def _bytes(column: pa.Array) -> np.ndarray:
    values = arrays.flat(column)
    if pa.types.is_primitive(values.type):
        ends = np.arange(len(values) + 1) * values.type.byte_width
    else:
        ends = arrays.bounds(values)
    return np.diff(ends[arrays.bounds(column)] if arrays.is_list(column) else ends)
