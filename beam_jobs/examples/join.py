"""--join: columns that are looked up, by a key, in a second table."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import readers
from beam_jobs.examples import keys
from beam_jobs.examples.counters import Counters
from beam_jobs.options.spec import Join
from readers.errors import BuildError
from readers.rows import LINE, Rows, sort_key
from readers.scratch import Scratch
from tfrecord_io.codec import arrays

_JOIN_KEY = "__evenshard:join_key"
_OFFER = r"\s(Or l|L)eave such \w+ out with --on-error skip\.$"  # which holds only for the input


@dataclass(frozen=True)
class JoinTable:
    """The columns of the second table that flags ask for, in scratch."""

    origin: str  # the file, for messages
    path: str
    columns: tuple[str, ...]

    def join(self, rows: pa.Table, on: str, scratch: Scratch, counters: Counters) -> pa.Table:
        """The rows with their looked-up columns. One whose key is not in the table is rejected."""
        table = scratch.load(self.path)
        found = pc.index_in(keys.as_text(rows[on]), arrays.whole(table[_JOIN_KEY]))
        for name in self.columns:
            rows = arrays.put(rows, name, table[name].take(found))
        message = (
            f'its "{on}" is not in {self.origin}. Add it there, or leave such rows out '
            "with --on-error skip."
        )
        return counters.reject(rows, arrays.numbers(found.is_null()), "no row to join", message)


def spill_join_table(
    join: Join, schema: readers.InputSchema, rows: Rows, names: list[str], scratch: Scratch
) -> JoinTable:
    """Keeps the columns `names`. Raises BuildError for a bad row, or a key that stands twice."""
    origin, table = join.table.inputs[0].pattern, rows.table
    if len(rows.rejects):
        raise BuildError(re.sub(_OFFER, "", rows.rejects["message"][0].as_py()))
    if not schema.has(join.key):
        raise BuildError(f'{origin} has no column "{join.key}" for --join-on.')
    key = keys.as_text(table[schema.resolve((join.key,))[0]])
    if len(again := np.flatnonzero(arrays.numbers(pc.index_in(key, key)) != range(len(key)))):
        raise BuildError(
            f'{origin} line {table[LINE][again[0]]}: the key "{key[again[0]]}" stands there '
            "twice. --join needs one row for each key."
        )
    names = names + [sort_key(name) for name in names if sort_key(name) in table.column_names]
    path = scratch.spill(table.select(names).append_column(_JOIN_KEY, key))
    return JoinTable(origin, path, tuple(names))
