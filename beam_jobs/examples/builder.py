"""The path from a table of rows to tables of finished examples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

import readers
from beam_jobs.examples import filters, keys, labels, vectors
from beam_jobs.examples.columns import with_columns
from beam_jobs.examples.counters import SKIP_ADVICE, Counters, Message, count_values
from beam_jobs.examples.labels import CLASSES
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences import padding, periods, step_labels
from beam_jobs.examples.sequences.plan import STEP_CLASSES
from beam_jobs.examples.sequences.rows import collapse, majority, varies
from beam_jobs.examples.sequences.windows import WINDOW, WindowCutter
from beam_jobs.examples.tokens.ids import tokenize
from beam_jobs.options.roles import (
    GROUP_BY,
    JOIN_ON,
    LABEL,
    ORDER_BY,
    SEQUENCE_ID,
    SPLIT_BY_HASH,
    SPLIT_COLUMN,
)
from beam_jobs.options.spec import Spec
from readers import arrays
from readers.arrays import narrowed
from readers.faults import quote_cell
from readers.rows import FILE, LINE, SPLIT, sort_key
from readers.scratch import Scratch
from readers.values.forms import is_time, shortest_times

#: What a group, time or hash split decides by, as an int64.
SPLIT_KEY = "__evenshard:split_key"

#: Where an example starts in the input. Only a window has the last.
ORIGIN = (FILE, LINE, WINDOW)

_IN_FILE_ORDER = [(FILE, "ascending"), (LINE, "ascending")]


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
        self.counters.holes += len(rows.rejects) if self.plan.spans_files else 0
        return rows.table

    def sequence_keys(self, rows: pa.Table) -> pa.Array:
        """Each row's sequence. Its split counts too: official splits often both number from 1."""
        split = self.plan.roles.one(SPLIT_COLUMN)
        in_path = (split,) if split and self.plan.columns[split].from_path else ()
        return keys.combined(rows, (*self._ids, *in_path, SPLIT))

    def hash_keys(self, examples: pa.Table) -> pa.Array:
        """What --split-by-hash hashes. Numbers count by value, even once their column is text."""
        names = self.plan.roles[SPLIT_BY_HASH]
        numbers = {}
        for name in (n for n in names if getattr(self.plan.columns[n], "number_text", False)):
            texts = arrays.whole(examples[name])
            numbers[name] = keys.as_text(keys.as_numbers(texts)).fill_null(texts)
        return keys.combined(with_columns(examples.select(names), numbers), names)

    def group_keys(self, examples: pa.Table) -> pa.Array:
        """A time is one group in every unit, as files from different programs have them."""
        names = self.plan.roles[GROUP_BY]
        timed = (name for name in names if is_time(self.plan.columns[name].form))
        times = {name: shortest_times(arrays.whole(examples[name])) for name in timed}
        return keys.combined(with_columns(examples.select(names), times), names)

    def joins_any(self, chunk: readers.ScannedChunk) -> bool:
        """Whether the joined table has a row for any of the chunk's."""
        rows, (on,) = self.read(chunk), self.plan.roles[JOIN_ON]
        return bool(self.plan.join and not self.plan.join.join(rows, on, self.scratch)[1].all())

    def spellings(self, chunk: readers.ScannedChunk) -> list[str]:
        """How the chunk's labels, if they are text, spell the numbers that flags name."""
        if not self._label or self.plan.columns[self._label].dtype != "string":
            return []
        column = self._split(arrays.whole(self._widened(self.read(chunk))[self._label]))
        return labels.spellings(arrays.flat(column), labels.numbers_named(self.spec))

    def step_times(self, chunk: readers.ScannedChunk, time: str) -> tuple[np.ndarray, pa.Array]:
        """The sort keys of the chunk's steps that --splits divides, and their sequences."""
        rows = self._widened(self.read(chunk))
        is_free = arrays.numbers(rows[SPLIT].is_null())
        rows = rows.filter(is_free & periods.wanted(rows, self.plan, self.spec))
        return arrays.numbers(rows[sort_key(time)]), self._owners(rows).unique()

    def examples(self, rows: pa.Table) -> Iterator[pa.Table]:
        """The kept examples. `rows` holds every row of each sequence that it has any of."""
        options, wanted = self.spec.examples, self.spec.filters
        if not len(rows := self._widened(rows)):
            return
        if self.plan.labelled and self._label:
            rows = arrays.put(rows, STEP_CLASSES, self._names(arrays.whole(rows[self._label])))
        table = self._collapsed(rows)
        if options.trim_padding:
            table = padding.trim(table, self.plan.before_tokenizers, self.spec, self.counters)
        if self.plan.labelled:
            table = step_labels.aligned(table, self.plan.before_tokenizers, self.counters)
        table = tokenize(table, self.plan, self.counters)
        table = filters.by_length(table, self.plan, wanted, self.counters)
        for examples in self._windows(table) if options.window else [table]:
            examples = self._labelled(self._picked(examples))
            if wanted.where:
                examples = filters.by_where(examples, wanted.where, self.plan, self.counters)
            if keep := self.plan.label_flags.keep:
                by_label = step_labels.of_classes if options.step_labels else filters.by_label
                examples = by_label(examples, keep, self.counters)
            examples = filters.by_size(examples, self.plan, self.counters)
            if len(examples):
                yield examples

    def spill(self, examples: pa.Table, index: tuple[int, int]) -> ExampleBatch:
        """Counts the examples as kept, and writes them to scratch."""
        counters, origins = self.counters, self.plan.origins
        columns = {name: arrays.whole(examples[column]) for name, column in origins.items()}
        for name, feature in self.plan.features.items():
            if feature.dtype == "float32":  # --dedupe has compared them unrounded
                columns[name] = vectors.as_float32(columns[name])
        features = pa.table({name: narrowed(column) for name, column in columns.items()})
        stored = step_labels.as_stored(features) if self.plan.labelled else features
        counters.keep(stored, self.plan.features, examples[CLASSES] if self._label else None)
        if examples[SPLIT].null_count < len(examples):
            counters.splits.update(count_values(keys.as_text(examples[SPLIT])))
        wanted = (CLASSES, SPLIT, SPLIT_KEY, *(ORIGIN if self.spec.splitting.in_order else ()))
        deciding = examples.select([name for name in wanted if name in examples.column_names])
        return ExampleBatch(index, self.scratch.spill(deciding), self.scratch.spill(features))

    def _widened(self, rows: pa.Table) -> pa.Table:
        """With the joined columns and the stacks."""
        if self.plan.spans_files:
            rows = rows.sort_by(_IN_FILE_ORDER)  # a shuffle delivers them in any order
        rows = self._joined(rows)
        stacks, columns = self.plan.stacks.items(), self.plan.columns
        return with_columns(
            rows, {n: vectors.stack(rows, of, columns[n].dtype) for n, of in stacks}
        )

    def _joined(self, rows: pa.Table) -> pa.Table:
        if not (table := self.plan.join):
            return rows
        (on,) = self.plan.roles[JOIN_ON]
        rows, lacks = table.join(rows, on, self.scratch)

        def about_key(problem: str) -> Message:
            return lambda bad: [
                f'its "{on}" is {quote_cell(key)}, which {problem}. Add it there, or leave such '
                "rows out with --on-error skip."
                for key in keys.as_text(rows[on].filter(bad)).to_pylist()
            ]

        rows = self._without(rows, lacks, "no row to join", about_key(f"is not in {table.origin}"))
        for name in filter(table.columns.__contains__, self.plan.roles[GROUP_BY]):
            message = about_key(f'has no group in column "{name}" of {table.origin}')
            rows = self._without(rows, arrays.numbers(rows[name].is_null()), "empty group", message)
        return rows

    def _without(self, rows: pa.Table, bad: np.ndarray, reason: str, message: Message) -> pa.Table:
        """Rejects rows as the readers do: under --per-file, each takes its whole file with it."""
        if self.plan.spans_files:
            self.counters.holes += int(bad.sum())
        if not (self.spec.examples.per_file and bad.any()):
            return self.counters.reject(rows, bad, reason, message)
        files, is_first = arrays.numbers(rows[FILE]), np.zeros(len(rows), bool)
        is_first[np.flatnonzero(bad)[np.unique(files[bad], return_index=True)[1]]] = True
        self.counters.reject(rows, is_first, reason, message)
        is_lost = np.isin(files, files[bad])
        self.counters.regrouped(int(is_lost.sum()), int(is_first.sum()))
        return rows.filter(~is_lost)

    def _owners(self, rows: pa.Table) -> pa.Array:
        """For each row, a value that the other rows of its sequence share."""
        return self.sequence_keys(rows) if self.plan.spans_files else arrays.whole(rows[FILE])

    def _collapsed(self, rows: pa.Table) -> pa.Table:
        if not (how := self.plan.sequence_plan):
            return rows
        owners = arrays.numbers(self._owners(rows).dictionary_encode().indices)
        order_by, time = self.plan.roles.one(ORDER_BY), self.plan.step_time
        if not time:
            return collapse(rows, owners, order_by, how, self.counters)
        rows = periods.marked(rows, time, self.plan, self.spec)
        how = replace(how, stepwise=how.stepwise | dict.fromkeys(periods.MARKS, 1))
        series = collapse(rows, owners, order_by or time, how, self.counters)
        return periods.in_time_order(series, self.plan, self.counters)

    def _windows(self, table: pa.Table) -> Iterator[pa.Table]:
        """Windows overlap, so the steps of a training period are set aside to be fitted on."""
        is_fitted = self.plan.transform_plan.names and not self.spec.basis
        if self.plan.periods and is_fitted and len(table):
            order = table[FILE][0].as_py(), table[LINE][0].as_py()
            path = self.scratch.spill(periods.training_steps(table, self.plan))
            self.counters.step_files.append((order, path))
        return WindowCutter(table, self.plan, self.spec, self.counters).windows()

    def _picked(self, table: pa.Table) -> pa.Table:
        """With one value of each column to which --sequence-label applies."""
        how, rule = self.plan.sequence_plan, self.spec.examples.sequence_label
        for name in how.picked if how else ():
            values, offsets = arrays.flat(table[name]), arrays.bounds(table[name])
            meant = self._classes(values) if name == self._label else values
            chosen = majority(meant, offsets) if rule == "majority" else offsets[1:] - 1
            table = arrays.put(table, name, values.take(chosen))
            if rule == "constant":
                each = "keep every step's with --step-labels, " if name == self._label else ""
                message = (
                    f'column "{name}" changes within the sequence that starts here. Choose with '
                    f"--sequence-label last or majority, {each}add it to --sequence-id, or "
                    + SKIP_ADVICE
                )
                bad = varies(meant, offsets)
                table = self.counters.reject(table, bad, "label varies", message)
        return table

    def _labelled(self, table: pa.Table) -> pa.Table:
        if not self._label:
            return table
        if self.plan.labelled:
            if self.spec.examples.window:
                table = step_labels.with_a_class(table, self.counters)
            names = step_labels.classes_in(table)
        else:
            names = self._classes(arrays.whole(table[self._label]))
        is_list = arrays.is_list(names)
        lacks = np.diff(arrays.bounds(names)) == 0 if is_list else arrays.numbers(names.is_null())
        message = f'the label "{self._label}" is empty. Fill it in, or {SKIP_ADVICE}'
        return self.counters.reject(
            arrays.put(table, CLASSES, names), lacks, "empty label", message
        )

    def _classes(self, cells: pa.Array) -> pa.Array:
        """Each cell's class name; with --multi-label, its sorted list of them."""
        names = self._names(cells)
        return labels.distinct(names) if arrays.is_list(names) else names

    def _names(self, cells: pa.Array) -> pa.Array:
        """The class names in each cell, in their order, after --label-map."""
        cells = self._split(cells)
        names, used = self.plan.label_flags.classes(arrays.flat(cells))
        self.counters.mapped.update(used)
        return arrays.lists(arrays.bounds(cells), names) if arrays.is_list(cells) else names

    def _split(self, cells: pa.Array) -> pa.Array:
        """The label's cells as lists, where one may hold several classes."""
        if separator := self.spec.examples.multi_label:
            return labels.several(cells, separator)
        is_whole_sequence = self.plan.labelled and not self.plan.sequence_plan
        return step_labels.as_lists(cells) if is_whole_sequence else cells
