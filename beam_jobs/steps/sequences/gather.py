"""Makes one example of the rows of each sequence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.schema import INTERNAL, STEP_CLASSES, Schema, shown
from beam_jobs.examples.step import Report, Step
from beam_jobs.examples.tables import with_columns, without_columns
from beam_jobs.options.roles import (
    ID,
    LABEL,
    ORDER_BY,
    SEQUENCE_ID,
    SOURCE,
    SPLIT_BY_TIME,
    TARGET,
    WEIGHT,
)
from beam_jobs.steps.sequences.collect import SEQUENCE, time_keys
from readers import arrays
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag

#: The prefix of a column with each step's time, or its key, until windows are cut.
ALONG = INTERNAL + "along:"


@dataclass(frozen=True)
class Gather(Step):
    """Makes one example of each sequence's sorted rows.

    A column with `per_step` becomes a list. Any other takes its first row's value.
    """

    keeps_times: bool  # with the prefix ALONG, where each window will have a time of its own

    def bind(self, schema: Schema) -> Schema:
        roles, fields, time = schema.roles, schema.fields, schema.roles.one(SPLIT_BY_TIME)
        label = () if STEP_CLASSES in fields else roles[LABEL]
        # Beside a source, the target is a sequence too. Alone, it is treated as a label is.
        sides = roles[SOURCE] and roles[SOURCE] + roles[TARGET]
        single = (n for n in roles[TARGET] + roles[WEIGHT] + roles[ID] if n not in sides)
        picked = varying(schema, [*label, *single])
        vectors = [n for n, f in fields.items() if f.selected and f.shape and None not in f.shape]
        stepwise = [
            n for n in varying(schema, [*vectors, *sides, *picked]) if not fields[n].per_step
        ]
        for name in stepwise:
            if None in fields[name].shape or (name in picked and fields[name].shape):
                raise lists_in_rows(name)
        lists = {
            n: replace(fields[n], shape=(None, *fields[n].shape), per_step=True) for n in stepwise
        }
        schema = schema.with_fields(lists).changing(picked, shape=(), is_picked=True)
        along = {*roles[ORDER_BY], *_along(schema)} - {*picked, time}
        for name in filter(along.__contains__, schema.tested(schema.condition).values()):
            raise UsageError(
                f'--where tests "{shown(name)}", which has a value for each step, in the same '
                "condition as a value of the whole example. Write two conditions joined by `and`, "
                "or name the column in --context if it is the same throughout a sequence."
            )
        has_times = varying(schema, [time]) and time not in schema.offered
        return replace(schema, step_time=time if has_times else None)

    def apply(self, rows: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        owners, stepwise = arrays.numbers(rows[SEQUENCE]), schema.stepwise
        offsets = arrays.run_bounds(owners)
        counters.regrouped(len(rows), len(offsets) - 1)
        _count_rises(rows, owners, schema.channels, counters)
        made = {n: arrays.lists(offsets * w, arrays.flat(rows[n])) for n, w in stepwise.items()}
        for key in time_keys(schema, [SPLIT_BY_TIME]):
            earliest = np.lexsort((arrays.numbers(rows[key]), owners))[offsets[:-1]]
            made |= {name: rows[name].take(earliest) for name in time_columns(schema)}
        has_times = self.keeps_times and schema.step_time
        for name in time_columns(schema) if has_times else ():
            made[ALONG + name] = arrays.lists(offsets, arrays.whole(rows[name]))
        examples = with_columns(without_columns(rows, stepwise).take(offsets[:-1]), made)
        left = np.ones(len(examples), bool)
        for name in _constant(schema):
            bad = varies(arrays.whole(rows[name]), offsets)
            message = (
                f'column "{shown(name)}" changes within the sequence that starts here, but must '
                "have one value for the whole sequence. To start a new sequence where it changes, "
                "add it to --sequence-id. If you don't need it, remove it from any flag that names "
                "it, and give it to --drop."
            )
            examples = counters.reject(examples, bad[left], "context varies", message)
            left &= ~bad
        return _in_time_order(examples, schema, counters) if has_times else examples

    def report(self, schema: Schema, counters: Counters) -> Report:
        for name in sorted(schema.channels):
            if counters.tally["rises", name] == counters.tally["steps"] > 0:
                drop = shell_flag("--drop", name)
                yield f'the channel "{name}" looks like a row number. Leave it out with {drop}.'
        if ties := counters.tally["ties"]:
            yield (
                f'{ties:,} steps have the same "{schema.step_time}" as the step before. If they '
                "belong to different series, name the columns that identify a series in "
                "--sequence-id."
            )


def time_columns(schema: Schema) -> list[str]:
    """Returns the sort key of --split-by-time, and its columns that are not stored per step."""
    names = (name for name in schema.roles[SPLIT_BY_TIME] if name not in schema.stepwise)
    return [*time_keys(schema, [SPLIT_BY_TIME]), *names]


def step_times(series: pa.Table, schema: Schema) -> pa.Array:
    """Returns a list for each series, with the sort keys of its steps' times."""
    return arrays.whole(series[ALONG + time_columns(schema)[0]])


def varying(schema: Schema, names: Iterable[str | None]) -> tuple[str, ...]:
    """Returns the columns among `names` whose value may differ from step to step."""
    once = {*schema.roles.having("constant"), *schema.roles[SEQUENCE_ID]}
    found = dict.fromkeys(name for name in names if name and name not in once)
    return tuple(name for name in found if schema.spans_files or not schema.fields[name].from_path)


def varies(values: pa.Array, offsets: np.ndarray) -> np.ndarray:
    """Returns a mask of the runs whose values are not all the same."""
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
        f'column "{shown(name)}" holds a list in each row, which can\'t be stored when each row is '
        "a step of a sequence. If it is the same throughout a sequence, name it in --context."
    )


def _along(schema: Schema) -> set[str]:
    """Returns the per-step columns, and the columns that they are made from."""
    return {part for name in schema.stepwise for part in (name, *schema.fields[name].made_of)}


def _constant(schema: Schema) -> Iterable[str]:
    """Returns the columns that may not vary within a sequence."""
    fields, used = schema.fields, {name for names in schema.roles.values() for name in names}
    varied = _along(schema).union(schema.roles[SPLIT_BY_TIME])
    measured = (name for each, name in schema.mentions.items() if each.is_length)
    tested = (n for n in (*schema.tested(schema.condition).values(), *measured) if n not in varied)
    in_path = (n for n, f in fields.items() if f.from_path and f.selected and n not in used)
    return dict.fromkeys((*schema.roles.having("constant"), *tested, *varying(schema, in_path)))


def _in_time_order(series: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
    """Rejects a series whose time runs backwards, since a window could then see the future."""
    lists, time = step_times(series, schema), schema.step_time
    times, owner = arrays.numbers(lists.flatten()), arrays.owners(arrays.bounds(lists))
    follows = owner[1:] == owner[:-1]
    counters.tally["ties"] += int((follows & (times[1:] == times[:-1])).sum())
    bad = np.bincount(owner[1:][follows & (times[1:] < times[:-1])], minlength=len(series)) > 0
    message = (
        f'"{time}" decreases while "{schema.roles.one(ORDER_BY)}" increases, in the series that '
        f"starts here. Give --order-by and --split-by-time the same column, or {SKIP_ADVICE}"
    )
    return counters.reject(series, bad, "time runs backwards", message)


def _count_rises(
    rows: pa.Table, owners: np.ndarray, channels: tuple[str, ...], counters: Counters
) -> None:
    """Counts the steps at which each channel rises by 1, to detect a row number."""
    within = owners[1:] == owners[:-1]
    counters.tally["steps"] += int(within.sum())
    for name in channels:
        if pa.types.is_integer(rows[name].type):
            rises = np.diff(arrays.numbers(rows[name])) == 1
            counters.tally["rises", name] += int((rises & within).sum())
