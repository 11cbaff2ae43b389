"""Lets --append continue a series: each build keeps its last rows, and the next starts there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys
from beam_jobs.examples.counters import LAST_STEPS, Counters
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Report, Step
from beam_jobs.examples.tables import without_columns
from beam_jobs.options.roles import ORDER_BY, SPLIT_BY_TIME
from beam_jobs.steps.sequences.collect import SEQUENCE, first_place, sequence_keys
from beam_jobs.steps.sequences.windows import FIRST_START, first_starts
from readers import arrays
from readers.errors import BuildError
from readers.faults import quote_cell
from tfrecord_io import storage

_KEYS_ONLY = pa.ipc.IpcReadOptions(included_fields=[0])


@dataclass(frozen=True)
class KeepLastSteps(Step):
    """Saves each series' key, and its rows from the start of its next window onward."""

    size: int  # of a window with its horizon
    stride: int
    min_length: int  # a shorter series has no window yet, so at least this many rows are kept

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        offsets = arrays.run_bounds(arrays.numbers(table[SEQUENCE]))
        firsts, steps = table.take(offsets[:-1]), np.diff(offsets)
        windows = np.maximum((steps - first_starts(firsts) - self.size) // self.stride + 1, 0)
        start = first_starts(firsts) + windows * (steps >= self.min_length) * self.stride
        skipped = np.minimum(start, np.maximum(steps - max(self.min_length, 1), 0))
        kept = steps - skipped
        rows = without_columns(table, [SEQUENCE]).take(arrays.ranges(offsets[:-1] + skipped, kept))
        rows = arrays.put(rows, FIRST_START, np.repeat(start - skipped, kept))
        plain = pa.StructArray.from_arrays(list(map(_decoded, rows.columns)), rows.column_names)
        last = {
            "key": sequence_keys(firsts, schema),
            "rows": arrays.lists(arrays.bounds_of(kept), plain),
        }
        counters.set_aside(LAST_STEPS, pa.table(last), first_place(table))
        return table


@dataclass(frozen=True)
class ContinueSeries(Step):
    """Prepends the dataset's last rows of each series to the new rows, which must be later."""

    paths: tuple[str, ...]  # of what each earlier build has kept, oldest first
    allows_ties: bool  # a new row may have the time of the last one
    map_spans_rows: bool  # the results of --map depend on the other rows of a series

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        own = sequence_keys(table, schema)
        if not (found := [_typed_as(table, rows) for rows in self._last_rows(own.unique())]):
            return table
        if self.map_spans_rows:
            raise BuildError(
                "the results of --map depend on other rows of the series, and --append can't pass "
                "it the earlier rows. Rebuild the dataset with --overwrite."
            )
        held = pa.concat_tables(found, promote_options="permissive").combine_chunks()
        table = self._later(table, own, held, schema, counters)
        held = held.filter(pc.is_in(sequence_keys(held, schema), sequence_keys(table, schema)))
        counters.regrouped(0, len(held))
        table = arrays.put(table, FIRST_START, np.zeros(len(table), np.int64))
        return pa.concat_tables([held, table], promote_options="permissive").combine_chunks()

    def report(self, schema: Schema, counters: Counters) -> Report:
        if not self.paths:
            yield (
                "no window spans both the old and the new steps, because the release that built "
                "the dataset did not save its last rows. To get those windows, rebuild it with "
                "--overwrite."
            )

    def _last_rows(self, wanted: pa.Array) -> Iterator[pa.Table]:
        """Yields the rows of these series, each from the latest build that has any."""
        for path in (path for path in reversed(self.paths) if len(wanted)):
            with storage.open(path) as file:
                index, whole = pa.ipc.open_file(file, options=_KEYS_ONLY), pa.ipc.open_file(file)
                for number in range(index.num_record_batches):
                    if (is_wanted := pc.is_in(index.get_batch(number)[0], wanted)).true_count:
                        series, rows = whole.get_batch(number).filter(is_wanted).columns
                        wanted = wanted.filter(pc.invert(pc.is_in(wanted, series)))
                        yield pa.Table.from_struct_array(rows.flatten())

    def _later(
        self, table: pa.Table, own: pa.Array, held: pa.Table, schema: Schema, counters: Counters
    ) -> pa.Table:
        """Rejects the rows that are not later than their series' last row in the dataset."""
        name = schema.roles.one(ORDER_BY) or schema.roles[SPLIT_BY_TIME][0]
        key, backwards = schema.fields[name].time_key, held[::-1]
        places = pc.index_in(own, sequence_keys(backwards, schema))
        last = backwards.select([name, key]).take(places)
        is_early = (pc.less if self.allows_ties else pc.less_equal)(table[key], last[key])

        def messages(bad: np.ndarray) -> list[str]:
            times = (each[name].filter(bad).to_pylist() for each in (table, last))
            return [
                f'"{name}" is {quote_cell(str(new))}, but the dataset already has this series up '
                f"to {quote_cell(str(old))}. --append adds only later steps, so skip the earlier "
                "steps with --on-error skip, or rebuild the dataset with --overwrite."
                + (" If two steps really share that time, give --allow-repeats." * (new == old))
                for new, old in zip(*times, strict=True)
            ]

        bad = arrays.numbers(is_early.fill_null(False))
        return counters.reject(table, bad, "time already held", messages)


def _decoded(column: pa.ChunkedArray) -> pa.Array:
    values = arrays.whole(column)
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _typed_as(new: pa.Table, held: pa.Table) -> pa.Table:
    """Casts the saved rows to the new rows' columns, in which a label may have become text."""
    columns = {FIRST_START: held[FIRST_START]}
    for name, kind in zip(new.column_names, new.schema.types, strict=True):
        column = held[name] if name in held.column_names else pa.nulls(len(held), kind)
        if column.type != kind and pa.types.is_dictionary(kind):
            column = column.dictionary_encode()
        elif column.type != kind and pa.types.is_large_string(kind):
            column = keys.as_text(column)
        columns[name] = column
    return pa.table(columns)
