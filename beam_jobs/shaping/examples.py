"""The path from a table of rows to tables of finished examples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import readers
from tfrecord_io.codec import arrays
from tfrecord_io.permute import mix
from beam_jobs.options.spec import Spec
from beam_jobs.shaping import catalog, filters, keys, labels, sequences, vectors
from beam_jobs.shaping.blueprint import Blueprint
from beam_jobs.shaping.census import Ledger, count_values
from beam_jobs.shaping.labels import LABEL
from readers.numbers import narrowed
from readers.rows import FILE, LINE, SPLIT, sort_key
from readers.storage import Storage

#: What a group, time or hash split decides by, as an int64.
KEY = "__evenshard:split_key"

_BY_PLACE = [(FILE, "ascending"), (LINE, "ascending")]
_SKIP = "leave such examples out with --on-error skip."


@dataclass(frozen=True)
class Part:
    """A run of finished examples in scratch. Parts in the order of `index` are the whole input."""

    index: tuple[int, int]
    keys: str  # LABEL, SPLIT and KEY: all that the plan needs
    features: str


class Shaper:
    """Shapes one piece of the input or one bucket of an exchange, and keeps its ledger."""

    def __init__(self, spec: Spec, blueprint: Blueprint, storage: Storage) -> None:
        self.spec, self.blueprint, self.storage = spec, blueprint, storage
        self.named = blueprint.named
        self.ledger = Ledger()

    def rows(self, piece: readers.ScannedChunk) -> pa.Table:
        read = readers.read(piece, self.blueprint.layout, self.spec.reading, self.storage)
        self.ledger.census.read += len(read.table) + len(read.rejects)
        self.ledger.record(read.rejects)
        self.ledger.census.holes += len(read.rejects) if self.named.ids else 0
        return read.table

    def sequence_keys(self, rows: pa.Table) -> pa.Array:
        """Ids count within a split's own files: official splits often both number from 1."""
        split = self.named.split
        in_path = (split,) if split and self.blueprint.columns[split].from_path else ()
        return keys.combined(rows, (*self.named.ids, *in_path, SPLIT))

    def examples(self, rows: pa.Table) -> Iterator[pa.Table]:
        """The kept examples. `rows` holds every row of each sequence that it has any of."""
        shaping, wanted = self.spec.shaping, self.spec.filters
        table = self._trimmed(self._collapsed(self._widened(rows)))
        table = filters.by_length(table, self.blueprint, wanted, self.ledger)
        for examples in self._windows(table) if shaping.window else [table]:
            examples = self._labelled(self._picked(examples))
            if wanted.where:
                examples = filters.by_where(examples, wanted.where, self.named.where, self.ledger)
            if wanted.keep_labels:
                examples = filters.by_label(examples, wanted.keep_labels, self.ledger)
            examples = filters.by_size(examples, self.blueprint, self.ledger)
            if len(examples):
                yield self._keyed(examples)

    def park(self, examples: pa.Table, index: tuple[int, int]) -> Part:
        census, origins = self.ledger.census, self.blueprint.origins
        columns = {name: arrays.whole(examples[column]) for name, column in origins.items()}
        features = pa.table({name: narrowed(column) for name, column in columns.items()})
        census.keep(features, self.blueprint.features)
        if examples[SPLIT].null_count < len(examples):
            census.splits.update(count_values(keys.as_text(examples[SPLIT])))
        if self.named.label:
            census.labels.update(count_values(arrays.flat(examples[LABEL])))
        deciding = examples.select([n for n in (LABEL, SPLIT, KEY) if n in examples.column_names])
        return Part(index, self.storage.park(deciding), self.storage.park(features))

    def _widened(self, rows: pa.Table) -> pa.Table:
        """With the joined columns and the stacks."""
        if self.named.ids:
            rows = rows.sort_by(_BY_PLACE)  # an exchange delivers them in any order
        if self.blueprint.lookup:
            rows = catalog.join(rows, self.blueprint.lookup, self.storage, self.ledger)
        for name, members in self.blueprint.stacks.items():
            dtype = self.blueprint.columns[name].dtype
            rows = arrays.put(rows, name, vectors.stack(rows, members, dtype))
        return rows

    def _collapsed(self, rows: pa.Table) -> pa.Table:
        if not (how := self.blueprint.collapse):
            return rows
        owners = (
            self.sequence_keys(rows).dictionary_encode().indices if self.named.ids else rows[FILE]
        )
        return sequences.collapse(rows, arrays.numbers(owners), self.named.order, how, self.ledger)

    def _trimmed(self, table: pa.Table) -> pa.Table:
        if self.spec.shaping.trim_padding:
            for name, column in self.blueprint.origins.items():
                if self.blueprint.features[name].shape == (None,):
                    lists = arrays.whole(table[column])
                    trimmed = vectors.trim(lists, self.spec.reading.dialect.na_values)
                    table = arrays.put(table, column, trimmed)
        return table

    def _windows(self, table: pa.Table) -> Iterator[pa.Table]:
        size, how = self.spec.shaping.window, self.blueprint.collapse
        assert size
        stride = self.spec.shaping.stride or size
        widths = how.stepwise if how else self.blueprint.sequences
        most = self.spec.reading.chunk_size // 8  # a value, and its index, take 8 bytes at most
        return sequences.windows(table, widths, size, stride, most, self.ledger)

    def _picked(self, table: pa.Table) -> pa.Table:
        """With one value of each column to which --sequence-label applies."""
        how, rule = self.blueprint.collapse, self.spec.shaping.sequence_label
        for name in how.picked if how else ():
            values, offsets = arrays.flat(table[name]), arrays.bounds(table[name])
            meant = self._classes(values) if name == self.named.label else values
            chosen = sequences.majority(meant, offsets) if rule == "majority" else offsets[1:] - 1
            table = arrays.put(table, name, values.take(chosen))
            if rule == "constant":
                message = (
                    f'column "{name}" changes within the sequence that starts here. Choose with '
                    f"--sequence-label last or majority, add it to --sequence-id, or {_SKIP}"
                )
                bad = sequences.varies(meant, offsets)
                table = self.ledger.reject(table, bad, "label varies", message)
        return table

    def _labelled(self, table: pa.Table) -> pa.Table:
        if not self.named.label:
            return table
        column = arrays.whole(table[self.named.label])
        if separator := self.spec.shaping.multi_label:
            lists = labels.several(column, separator)
            names = labels.distinct(
                arrays.lists(arrays.bounds(lists), self._classes(lists.flatten()))
            )
            lacks = np.diff(arrays.bounds(names)) == 0
        else:
            names = self._classes(column)
            lacks = arrays.numbers(names.is_null())
        message = f'the label "{self.named.label}" is empty. Fill it in, or {_SKIP}'
        return self.ledger.reject(arrays.put(table, LABEL, names), lacks, "empty label", message)

    def _classes(self, values: pa.Array) -> pa.Array:
        names, used = labels.classes(values, self.spec.shaping.label_map)
        self.ledger.census.mapped.update(used)
        return names

    def _keyed(self, table: pa.Table) -> pa.Table:
        """With what decides each example's split, where its place in a shuffle does not."""
        named = self.named
        if named.split:
            by_flag, by_column = keys.as_text(table[SPLIT]), keys.as_text(table[named.split])
            table = arrays.put(table, SPLIT, by_flag.fill_null(by_column))
            return self._with_value(table, SPLIT, named.split)
        if named.time:
            table = self._with_value(table, sort_key(named.time), named.time)
            return arrays.put(table, KEY, table[sort_key(named.time)])
        if columns := named.groups or named.hashed:
            return arrays.put(table, KEY, keys.hashed(keys.combined(table, columns)))
        if self.spec.shaping.window:  # a sequence's windows overlap, so they are a group
            if named.ids:
                return arrays.put(table, KEY, keys.hashed(self.sequence_keys(table)))
            places = [arrays.numbers(table[FILE])]
            places += [] if self.blueprint.collapse else [arrays.numbers(table[LINE])]
            return arrays.put(table, KEY, mix(*places).view(np.int64))
        return table

    def _with_value(self, table: pa.Table, column: str, shown: str) -> pa.Table:
        message = f'column "{shown}", which decides the split, is empty. Fill it in, or {_SKIP}'
        lacks = arrays.numbers(table[column].is_null())
        return self.ledger.reject(table, lacks, "empty split", message)
