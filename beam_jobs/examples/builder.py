"""The path from a table of rows to tables of finished examples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import readers
from beam_jobs.examples import filters, keys, labels, sequences, vectors
from beam_jobs.examples.counters import Counters, count_values
from beam_jobs.examples.labels import CLASSES
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.options.roles import JOIN_ON, LABEL, ORDER_BY, SEQUENCE_ID, SPLIT_COLUMN
from beam_jobs.options.spec import Spec
from readers.rows import FILE, LINE, SPLIT
from readers.scratch import Scratch
from tfrecord_io.codec import arrays
from tfrecord_io.codec.arrays import narrowed

#: What a group, time or hash split decides by, as an int64.
SPLIT_KEY = "__evenshard:split_key"

_IN_FILE_ORDER = [(FILE, "ascending"), (LINE, "ascending")]
SKIP_ADVICE = "leave such examples out with --on-error skip."


@dataclass(frozen=True)
class ExampleBatch:
    """Finished examples, as two tables in scratch. `index` orders batches as the input is."""

    index: tuple[int, int]
    keys: str  # CLASSES, SPLIT and SPLIT_KEY: all that partitioning needs
    features: str


class ExampleBuilder:
    """Turns the rows of one chunk, or of one shuffled bucket, into examples, and counts them."""

    def __init__(self, spec: Spec, plan: ExamplePlan, scratch: Scratch) -> None:
        self.spec, self.plan, self.scratch = spec, plan, scratch
        self.counters = Counters()
        self._label, self._ids = plan.roles.one(LABEL), plan.roles[SEQUENCE_ID]

    def read(self, chunk: readers.ScannedChunk) -> pa.Table:
        rows = readers.read(chunk, self.plan.schema, self.spec.reading, self.scratch)
        self.counters.read += len(rows.table) + len(rows.rejects)
        self.counters.record(rows.rejects)
        self.counters.holes += len(rows.rejects) if self._ids else 0
        return rows.table

    def sequence_keys(self, rows: pa.Table) -> pa.Array:
        """Each row's sequence. Its split counts too: official splits often both number from 1."""
        split = self.plan.roles.one(SPLIT_COLUMN)
        in_path = (split,) if split and self.plan.columns[split].from_path else ()
        return keys.combined(rows, (*self._ids, *in_path, SPLIT))

    def examples(self, rows: pa.Table) -> Iterator[pa.Table]:
        """The kept examples. `rows` holds every row of each sequence that it has any of."""
        options, wanted = self.spec.examples, self.spec.filters
        table = self._trimmed(self._collapsed(self._widened(rows)))
        table = filters.by_length(table, self.plan, wanted, self.counters)
        for examples in self._windows(table) if options.window else [table]:
            examples = self._labelled(self._picked(examples))
            if wanted.where:
                examples = filters.by_where(examples, wanted.where, self.plan.where, self.counters)
            if wanted.keep_labels:
                examples = filters.by_label(examples, wanted.keep_labels, self.counters)
            examples = filters.by_size(examples, self.plan, self.counters)
            if len(examples):
                yield examples

    def spill(self, examples: pa.Table, index: tuple[int, int]) -> ExampleBatch:
        """Counts the examples as kept, and writes them to scratch."""
        counters, origins = self.counters, self.plan.origins
        columns = {name: arrays.whole(examples[column]) for name, column in origins.items()}
        features = pa.table({name: narrowed(column) for name, column in columns.items()})
        counters.keep(features, self.plan.features)
        if examples[SPLIT].null_count < len(examples):
            counters.splits.update(count_values(keys.as_text(examples[SPLIT])))
        if self._label:
            counters.labels.update(count_values(arrays.flat(examples[CLASSES])))
        deciding = examples.select(
            [n for n in (CLASSES, SPLIT, SPLIT_KEY) if n in examples.column_names]
        )
        return ExampleBatch(index, self.scratch.spill(deciding), self.scratch.spill(features))

    def _widened(self, rows: pa.Table) -> pa.Table:
        """With the joined columns and the stacks."""
        if self._ids:
            rows = rows.sort_by(_IN_FILE_ORDER)  # a shuffle delivers them in any order
        if self.plan.join:
            rows = self.plan.join.join(
                rows, self.plan.roles[JOIN_ON][0], self.scratch, self.counters
            )
        for name, members in self.plan.stacks.items():
            dtype = self.plan.columns[name].dtype
            rows = arrays.put(rows, name, vectors.stack(rows, members, dtype))
        return rows

    def _collapsed(self, rows: pa.Table) -> pa.Table:
        if not (how := self.plan.sequence_plan):
            return rows
        owners = self.sequence_keys(rows).dictionary_encode().indices if self._ids else rows[FILE]
        return sequences.collapse(
            rows, arrays.numbers(owners), self.plan.roles.one(ORDER_BY), how, self.counters
        )

    def _trimmed(self, table: pa.Table) -> pa.Table:
        if self.spec.examples.trim_padding:
            for name, column in self.plan.origins.items():
                if self.plan.features[name].shape == (None,):
                    lists = arrays.whole(table[column])
                    trimmed = vectors.trim(lists, self.spec.reading.dialect.na_values)
                    table = arrays.put(table, column, trimmed)
        return table

    def _windows(self, table: pa.Table) -> Iterator[pa.Table]:
        size, how = self.spec.examples.window, self.plan.sequence_plan
        assert size
        stride = self.spec.examples.stride or size
        widths = how.stepwise if how else self.plan.sequences
        most = self.spec.reading.chunk_size // 8  # a value, and its index, take 8 bytes at most
        return sequences.windows(table, widths, size, stride, most, self.counters)

    def _picked(self, table: pa.Table) -> pa.Table:
        """With one value of each column to which --sequence-label applies."""
        how, rule = self.plan.sequence_plan, self.spec.examples.sequence_label
        for name in how.picked if how else ():
            values, offsets = arrays.flat(table[name]), arrays.bounds(table[name])
            meant = self._classes(values) if name == self._label else values
            chosen = sequences.majority(meant, offsets) if rule == "majority" else offsets[1:] - 1
            table = arrays.put(table, name, values.take(chosen))
            if rule == "constant":
                message = (
                    f'column "{name}" changes within the sequence that starts here. Choose with '
                    f"--sequence-label last or majority, add it to --sequence-id, or {SKIP_ADVICE}"
                )
                bad = sequences.varies(meant, offsets)
                table = self.counters.reject(table, bad, "label varies", message)
        return table

    def _labelled(self, table: pa.Table) -> pa.Table:
        if not self._label:
            return table
        column = arrays.whole(table[self._label])
        if separator := self.spec.examples.multi_label:
            lists = labels.several(column, separator)
            names = labels.distinct(
                arrays.lists(arrays.bounds(lists), self._classes(lists.flatten()))
            )
            lacks = np.diff(arrays.bounds(names)) == 0
        else:
            names = self._classes(column)
            lacks = arrays.numbers(names.is_null())
        message = f'the label "{self._label}" is empty. Fill it in, or {SKIP_ADVICE}'
        return self.counters.reject(
            arrays.put(table, CLASSES, names), lacks, "empty label", message
        )

    def _classes(self, values: pa.Array) -> pa.Array:
        names, used = labels.classes(values, self.spec.examples.label_map)
        self.counters.mapped.update(used)
        return names
