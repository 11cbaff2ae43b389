"""--window: cuts sequences into windows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.schema import INTERNAL, WINDOW, Field, Schema
from beam_jobs.examples.step import Report, Step
from beam_jobs.examples.tables import list_sizes, runs, with_columns, without_columns
from readers import arrays
from readers.errors import UsageError
from readers.rows import FILE

#: Where a sequence goes on from an earlier build, the step at which its first new window starts.
FIRST_START = INTERNAL + "first_start"


@dataclass(frozen=True)
class Window(Step):
    """Cuts each sequence into whole windows of `size` steps, one every `stride` steps."""

    size: int
    stride: int
    chunk_size: int

    def bind(self, schema: Schema) -> Schema:
        if not schema.sequences:
            raise UsageError(
                "--window needs --per-file, --sequence-id or a column of lists. For arrays of one "
                "shape, let the first axis vary, as with --shape COL=-1,6."
            )
        return schema.with_fields({WINDOW: Field("int64", selected=False)})

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> Iterator[pa.Table]:
        """Yields the windows, in tables of about a chunk's size."""
        sequences = self.evenly_long(table, schema, counters)
        for owners, starts in self.starts(sequences, schema, counters):
            yield self.windows(sequences, owners, starts, schema)

    def report(self, schema: Schema, counters: Counters) -> Report:
        tails = counters.tally["tails"]
        if tails and any(each.tokenizer for each in schema.stored.values()):
            yield (
                f"--window drops the {tails:,} tokens after the last whole window of each text. To "
                "keep every token, store whole texts and load them with max_tokens."
            )

    def evenly_long(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        """Rejects the examples whose columns differ in their number of steps."""
        message = (
            "its sequences differ in length, so --window can't cut them into the same windows. "
            f"Remove all but one with --drop, or {SKIP_ADVICE}"
        )
        is_uneven = np.ptp(step_counts(table, schema), axis=0) > 0
        return counters.reject(table, is_uneven, "unequal lengths", message).combine_chunks()

    def starts(
        self, sequences: pa.Table, schema: Schema, counters: Counters
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields arrays of each window's row and first step, about a chunk's worth at a time."""
        skipped = first_starts(sequences)
        spare = step_counts(sequences, schema)[0] - skipped - self.size
        counts = np.maximum(spare // self.stride + 1, 0)
        counters.tally["windowed"] += len(sequences)
        counters.tally["tails"] += int((spare[spare > 0] % self.stride).sum())
        long_enough = counters.filter(sequences.select([FILE]), counts > 0, "--window")
        offsets = arrays.bounds_of(counts)  # of each sequence's windows
        counters.regrouped(len(long_enough), int(offsets[-1]))
        values = self.size * sum(schema.stepwise.values())  # of 8 bytes at most
        at_a_time = max(self.chunk_size // 8 // values, 1)
        for first in range(0, offsets[-1], at_a_time):
            owners = arrays.owners(np.clip(offsets, first, first + at_a_time))
            numbers = np.arange(first, first + len(owners)) - offsets[owners]
            yield owners, skipped[owners] + numbers * self.stride

    def windows(
        self, sequences: pa.Table, owners: np.ndarray, starts: np.ndarray, schema: Schema
    ) -> pa.Table:
        """Returns these windows, with their steps and the other columns of their sequences."""
        made = {WINDOW: pa.array(starts)}
        for name, width in schema.stepwise.items():
            firsts = arrays.bounds(sequences[name])[owners] + starts * width
            made[name] = runs(arrays.flat(sequences[name]), firsts, self.size * width)
        return with_columns(without_columns(sequences, made).take(owners), made)


def step_counts(table: pa.Table, schema: Schema) -> np.ndarray:
    """Returns the number of steps of each column in each example, as [columns, examples]."""
    return np.stack([list_sizes(table[name]) // width for name, width in schema.stepwise.items()])


def first_starts(table: pa.Table) -> np.ndarray:
    is_continued = FIRST_START in table.column_names
    return arrays.numbers(table[FIRST_START]) if is_continued else np.zeros(len(table), np.int64)
