"""Makes one example of the rows of each sequence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.schema import INTERNAL, STACK, STEP_CLASSES, Schema, quoted, shown
from beam_jobs.examples.step import Report, Step
from beam_jobs.examples.tables import with_columns, without_columns
from beam_jobs.options.roles import (
    CONTEXT,
    LABEL,
    ORDER_BY,
    SEQUENCE_ID,
    SOURCE,
    SPLIT_BY_TIME,
    TARGET,
)
from beam_jobs.steps.sequences.collect import sequence_keys
from beam_jobs.steps.stack import Stacking, stacked
from readers import arrays
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag
from readers.options import Columns

#: Each step's time and that time's key, which `Gather` keeps until windows are cut.
TIMES, TIME_KEYS = INTERNAL + "times", INTERNAL + "time_keys"


@dataclass(frozen=True)
class StackChannels(Stacking):
    """Stacks the columns of numbers that have no other use, under the name `sequence`."""

    also: Columns  # channels even if --select or --drop omits them

    def bind(self, schema: Schema) -> Schema:
        used = {
            name for names in (*schema.roles.values(), *schema.stacks.values()) for name in names
        }
        also = schema.find(name for name in self.also if name != "sequence")
        channels = tuple(
            name
            for name, field in schema.fields.items()
            if (field.selected or name in also) and field.dtype != "string" and not field.shape
            if not (field.from_path or name in used or name in schema.offered)
        )
        if channels and STACK + "sequence" in schema.fields:
            raise UsageError(
                f"--stack sequence takes the name of the feature that {quoted(channels)} would "
                "make. Rename it, or leave those out with --drop."
            )
        return (
            replace(stacked(schema, "sequence", channels), channels=channels)
            if channels
            else schema
        )


@dataclass(frozen=True)
class Gather(Step):
    """Makes one example of each sequence's rows, ordered by --order-by and then by file and line.

    A column with `per_step` becomes a list. Any other takes its first row's value.
    """

    keeps_times: bool  # as TIMES and TIME_KEYS, where each window will have a time of its own

    def bind(self, schema: Schema) -> Schema:
        roles, fields = schema.roles, schema.fields
        source, target, time = map(roles.one, (SOURCE, TARGET, SPLIT_BY_TIME))
        label = None if STEP_CLASSES in fields else schema.label
        # Beside a source, the target is a sequence too. Alone, it is treated as a label is.
        picked = varying(schema, [label, None if source else target])
        vectors = [n for n, f in fields.items() if f.selected and f.shape and None not in f.shape]
        stepwise = varying(schema, [*vectors, source, target, *picked])
        for name in stepwise:
            if None in fields[name].shape or (name in picked and fields[name].shape):
                raise lists_in_rows(name)
        labelling = roles[LABEL] if STEP_CLASSES in fields else ()
        per_step = {*schema.channels, *stepwise, *labelling, *roles[ORDER_BY]} - {*picked, time}
        for name in filter(per_step.__contains__, schema.tested):
            raise UsageError(
                f'--where keeps or drops whole examples, and "{shown(name)}" has a value for each '
                "step. If it is the same throughout a sequence, name it in --context."
            )
        lists = {
            n: replace(fields[n], shape=(None, *fields[n].shape), per_step=True) for n in stepwise
        }
        schema = schema.with_fields(lists).changing(picked, shape=(), is_picked=True)
        has_times = varying(schema, [time]) and time not in schema.offered
        return replace(schema, step_time=time if has_times else None)

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        time = schema.step_time if self.keeps_times else None
        owners = arrays.numbers(sequence_keys(table, schema).dictionary_encode().indices)
        rows, owners = _in_order(table, owners, schema.roles.one(ORDER_BY) or time, schema)
        offsets = arrays.run_bounds(owners)
        counters.regrouped(len(rows), len(offsets) - 1)
        _count_rises(rows, owners, schema.channels, counters)

        stepwise = schema.stepwise
        made = {n: arrays.lists(offsets * w, arrays.flat(rows[n])) for n, w in stepwise.items()}
        for name in (name for name in schema.roles[SPLIT_BY_TIME] if name not in stepwise):
            key = schema.fields[name].time_key
            earliest = np.lexsort((arrays.numbers(rows[key]), owners))[offsets[:-1]]
            made |= {each: rows[each].take(earliest) for each in (name, key)}
        if time:
            for each, name in ((TIMES, time), (TIME_KEYS, schema.fields[time].time_key)):
                made[each] = arrays.lists(offsets, arrays.whole(rows[name]))
        examples = with_columns(without_columns(rows, stepwise).take(offsets[:-1]), made)
        left = np.ones(len(examples), bool)
        for name in _constant(schema):
            bad = varies(arrays.whole(rows[name]), offsets)
            message = (
                f'column "{shown(name)}" changes within the sequence that starts here, and one '
                "value is needed for the whole. To start a new sequence where it does, add it to "
                "--sequence-id. If it is not needed, leave it out with --drop."
            )
            examples = counters.reject(examples, bad[left], "context varies", message)
            left &= ~bad
        return _in_time_order(examples, time, schema, counters) if time else examples

    def report(self, schema: Schema, counters: Counters) -> Report:
        for name in sorted(schema.channels):
            if counters.tally["rises", name] == counters.tally["steps"] > 0:
                drop = shell_flag("--drop", name)
                yield f'the channel "{name}" only counts rows. Leave it out with {drop}.'
        if ties := counters.tally["ties"]:
            yield (
                f'{ties:,} steps have the same "{schema.step_time}" as the step before. If they '
                "belong to different series, name the columns that tell those apart in "
                "--sequence-id."
            )


def varying(schema: Schema, names: Iterable[str | None]) -> tuple[str, ...]:
    """Returns those of these columns whose value may differ from step to step."""
    once = {*schema.roles[CONTEXT], *schema.roles[SEQUENCE_ID]}
    found = dict.fromkeys(name for name in names if name and name not in once)
    return tuple(name for name in found if schema.spans_files or not schema.fields[name].from_path)


def varies(values: pa.Array, offsets: np.ndarray) -> np.ndarray:
    """Returns for each run of the values whether they are not all the same."""
    found = codes(values)
    changes = arrays.bounds_of(found[1:] != found[:-1])
    return changes[offsets[1:] - 1] > changes[offsets[:-1]]


def codes(values: pa.Array) -> np.ndarray:
    """Returns integers that are equal where the values, or lists of values, are equal."""
    if arrays.is_list(values):
        items = codes(values.flatten())
        values = arrays.binary(arrays.bounds(values) * items.itemsize, items)
    return arrays.numbers(values.dictionary_encode(null_encoding="encode").indices)


def lists_in_rows(name: str) -> BuildError:
    return BuildError(
        f'column "{shown(name)}" holds a list in each row, which a sequence of rows can\'t '
        "store. If it is the same throughout a sequence, name it in --context."
    )


def _constant(schema: Schema) -> Iterable[str]:
    """Returns the columns that may not vary within a sequence."""
    fields, used = schema.fields, {name for names in schema.roles.values() for name in names}
    tested = (
        n for n in schema.tested if not (fields[n].is_picked or n in schema.roles[SPLIT_BY_TIME])
    )
    in_path = (n for n, f in fields.items() if f.from_path and f.selected and n not in used)
    along = {part for name in schema.stepwise for part in (name, *fields[name].made_of)}
    measured = (n for each, n in schema.mentions.items() if each.is_length and n not in along)
    return dict.fromkeys(
        (*schema.roles.having("constant"), *tested, *varying(schema, in_path), *measured)
    )


def _in_order(
    rows: pa.Table, owners: np.ndarray, by: str | None, schema: Schema
) -> tuple[pa.Table, np.ndarray]:
    """Sorts rows and their owners by owner, and then by the time `by`. Ties keep their order."""
    if by:
        order = np.lexsort((arrays.numbers(rows[schema.fields[by].time_key]), owners))
    elif (owners[1:] < owners[:-1]).any():
        order = np.argsort(owners, kind="stable")
    else:
        return rows, owners
    return rows.take(order), owners[order]


def _in_time_order(series: pa.Table, time: str, schema: Schema, counters: Counters) -> pa.Table:
    """Rejects a series whose time runs backwards, since a window could then see the future."""
    times = arrays.numbers(arrays.flat(series[TIME_KEYS]))
    owner = arrays.owners(arrays.bounds(series[TIME_KEYS]))
    follows = owner[1:] == owner[:-1]
    counters.tally["ties"] += int((follows & (times[1:] == times[:-1])).sum())
    bad = np.bincount(owner[1:][follows & (times[1:] < times[:-1])], minlength=len(series)) > 0
    message = (
        f'"{time}" falls where "{schema.roles.one(ORDER_BY)}" rises, in the series that starts '
        f"here. Give --order-by and --split-by-time one column, or {SKIP_ADVICE}"
    )
    return counters.reject(series, bad, "time runs backwards", message)


def _count_rises(
    rows: pa.Table, owners: np.ndarray, channels: tuple[str, ...], counters: Counters
) -> None:
    """Counts the steps at which each channel rises by 1, to warn of one that numbers the rows."""
    within = owners[1:] == owners[:-1]
    counters.tally["steps"] += int(within.sum())
    for name in channels:
        if pa.types.is_integer(rows[name].type):
            rises = np.diff(arrays.numbers(rows[name])) == 1
            counters.tally["rises", name] += int((rises & within).sum())
