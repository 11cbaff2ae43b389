"""--trim-padding: drops the padding at the end of each sequence."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import STEP_CLASSES, Schema, quoted
from beam_jobs.examples.step import Idle, Report, Step
from beam_jobs.examples.tables import list_sizes, with_columns
from beam_jobs.options.roles import SOURCE, TARGET
from beam_jobs.steps.sequences.step_labels import labelled_features
from readers import arrays
from readers.errors import UsageError


@dataclass(frozen=True)
class TrimPadding(Step):
    """Drops trailing padding. Parallel columns stay equally long, except a source and target."""

    markers: tuple[str, ...]  # values that are padding, as a missing one is
    has_windows: bool

    def bind(self, schema: Schema) -> Schema:
        if schema.parts:
            raise UsageError(
                "--trim-padding can't be used with --one-hot columns in "
                f"{quoted(list(schema.parts))}. Leave one of the two flags out."
            )
        stored = {each.column: schema.fields[each.column] for each in schema.stored.values()}
        lists = {n: replace(f, shape=(None, *f.shape[1:])) for n, f in stored.items() if f.shape}
        if not (schema := schema.with_fields(lists)).has_sequences:
            raise UsageError("--trim-padding needs --stack, a sequence or a column of lists.")
        return schema

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        widths = schema.sequences
        pair = () if self.has_windows else schema.roles[SOURCE] + schema.roles[TARGET]
        steps = {n: _real_steps(arrays.whole(table[n]), w, self.markers) for n, w in widths.items()}
        if aligned := [n for n in steps if schema.fields[n].per_step and n not in pair]:
            longest = np.maximum.reduce([steps[name] for name in aligned])
            for name in (n for n in schema.stepwise if n in aligned or n not in widths):
                is_label = name in schema.picked and not self.has_windows  # which even padding has
                steps[name] = np.maximum(longest, int(is_label))
        if STEP_CLASSES in schema.fields:
            # A class may be called 0, so labels end with their steps if they were padded alike.
            labels, name = arrays.whole(table[STEP_CLASSES]), labelled_features(schema)[0]
            if (name := schema.stored[name].column) in steps:
                is_alike = list_sizes(labels) * widths[name] == list_sizes(table[name])
                steps[STEP_CLASSES] = np.where(is_alike, steps[name], _real_steps(labels, 1, ()))
        trimmed = {}
        for name, counts in steps.items():
            values, sizes = arrays.flat(table[name]), counts * widths.get(name, 1)
            found = values.take(arrays.ranges(arrays.bounds(table[name])[:-1], sizes))
            trimmed[name] = arrays.lists(arrays.bounds_of(sizes), found)
            counters.tally["trimmed"] += len(values) - len(found)
        return with_columns(table, trimmed)

    def report(self, schema: Schema, counters: Counters) -> Report:
        if not counters.tally["trimmed"]:
            yield Idle("trim_padding", "no sequence ends in a missing value or in --pad-value")


def _real_steps(lists: pa.Array, width: int, markers: Iterable[str]) -> np.ndarray:
    """Counts each list's steps, of `width` values, up to the last that is not all padding."""
    values, offsets = lists.flatten(), arrays.bounds(lists) // width
    is_padding = values.is_null()
    is_integer = pa.types.is_integer(values.type)
    for marker in (text.removesuffix(".0") if is_integer else text for text in markers):
        with suppress(pa.ArrowInvalid):  # a marker of another type matches nothing
            is_marker = pc.equal(values, pa.scalar(marker).cast(values.type))
            is_padding = pc.or_kleene(is_padding, is_marker)
    is_real = ~arrays.numbers(is_padding).reshape(-1, width).all(axis=1)
    real_ends = np.append(0, np.flatnonzero(is_real) + 1)
    ends = real_ends[np.searchsorted(real_ends, offsets[1:], "right") - 1]
    return np.maximum(ends - offsets[:-1], 0)
