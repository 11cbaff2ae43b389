"""--horizon: the last steps of each window are its target, and those before them its source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import INTERNAL, WINDOW, Field, Schema, Stored, quoted, shown
from beam_jobs.examples.step import Report, Step
from beam_jobs.examples.tables import runs, with_columns
from beam_jobs.options.roles import CONTEXT, ORDER_BY, SOURCE, SPLIT_BY_TIME
from beam_jobs.steps.sequences.collect import reject_rows
from beam_jobs.steps.sequences.gather import varying
from beam_jobs.steps.stack import part_name
from beam_jobs.transform.feature_names import channel_count
from beam_jobs.transform.plan import Channels
from readers import Names, arrays
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag
from readers.options import Columns
from tfrecord_io.schema import Role

#: The prefix of a column that holds the steps after a window.
_AHEAD = INTERNAL + "ahead:"
#: The first predicted step, counted from the start of the series. It is stored in place of a time.
_FIRST_PREDICTED = INTERNAL + "first_predicted"


@dataclass(frozen=True)
class RequireFuture(Step):
    """Rejects the rows that lack a number in a column of --future, unless it will be filled."""

    future: Columns
    excused: Columns  # the names in --fill-missing, --one-hot and --vocabulary

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        wholes = {"future", "source", "sequence", *map(shown, schema.roles[SOURCE]), *schema.parts}
        known = Names(list(schema.fields))
        excused = known.resolve(self.excused, lenient=True)
        for name in known.resolve(self.future, True) if wholes.isdisjoint(self.excused) else ():
            if name not in excused and table[name].null_count:
                fill = shell_flag("--fill-missing", f"{name}=mean")
                message = (
                    f'column "{name}" has no value, and --future says that it is known in advance. '
                    f"Fill it in, fill such gaps with {fill}, or leave such rows out with "
                    "--on-error skip."
                )
                lacks = arrays.numbers(table[name].is_null())
                table = reject_rows(table, lacks, "missing future", message, schema, counters)
        return table


@dataclass(frozen=True)
class ChooseSeries(Step):
    """Makes the only sequence the source, unless --source names one, and has its time stored."""

    trim_padding: bool
    has_categories: bool  # --one-hot or --vocabulary may make numbers of a text

    def bind(self, schema: Schema) -> Schema:
        time = schema.roles[SPLIT_BY_TIME] or schema.roles[ORDER_BY]
        written = (name for name in time if not schema.fields[name].made_of)
        schema = schema.with_role(SPLIT_BY_TIME, time).changing(written, selected=True)
        if source := schema.roles.one(SOURCE):
            if not self._is_series(source, schema):
                raise UsageError(
                    f'--horizon needs a series of numbers, and "{shown(source)}" is not one. Read '
                    "it as one with --type or --shape, or name another in --source."
                )
            return schema
        found = [
            name
            for name, field in schema.fields.items()
            if field.selected and field.shape and name not in schema.roles[CONTEXT]
            if self._is_series(name, schema) and not (schema.sequence_key and None in field.shape)
        ] or [name for name, field in schema.fields.items() if field.per_step and field.selected]
        if not found:
            raise UsageError(
                "--horizon needs a series of numbers: the rows of a table, of each file "
                "(--per-file) or of each --sequence-id; a column of lists; or a --stack with "
                "--trim-padding."
            )
        if len(names := list(dict.fromkeys(schema.stack_of(n) or n for n in found))) > 1:
            raise UsageError(
                f"--horizon needs one series, and the input has {quoted(names)}. Name one in "
                "--source."
            )
        return schema.with_role(SOURCE, tuple(found))

    def _is_series(self, name: str, schema: Schema) -> bool:
        field = schema.fields[name]
        is_list = None in field.shape or (field.shape and self.trim_padding)
        has_steps = varying(schema, [name]) if schema.sequence_key else is_list
        return bool(has_steps) and (field.dtype != "string" or self.has_categories)


@dataclass(frozen=True)
class Forecast(Step):
    """Shortens windows of `window + horizon` steps to `window`, and stores channels of the rest.

    Those of --future are `future`, and those to forecast are `target`.
    """

    window: int
    horizon: int
    target: Columns  # all the source's other channels, if there are none
    future: Columns
    keeps_gaps: bool  # in the target

    def bind(self, schema: Schema) -> Schema:
        fields = {name: schema.fields[each.column] for name, each in schema.stored.items()}
        ids = [n for n, f in fields.items() if f.per_step and f.shape == (None,) and f.selected]
        schema = schema.marking(
            (n for n in ids if schema.stored[n].role == "feature"), role="source"
        )
        channels = _channels(schema)
        future = _named("--future", self.future, channels)
        own = [
            n
            for n, of in channels.items()
            if schema.stored[of.feature].column in schema.roles[SOURCE]
        ]
        whole = [schema.stack_of(each) or shown(each) for each in schema.roles[SOURCE][:1]]
        if list(self.target) in ([], whole):
            target = tuple(name for name in own if name not in future)
        else:
            target = _named("--target", self.target, channels)
        _check(target, future, own)
        schema = _storing(schema, "target", "target", [channels[name] for name in target])
        schema = _storing(schema, "future", "source", [channels[n] for n in future if n in own])
        for name in (name for name in future if name not in own):
            schema = _storing(schema, f"future_{name}", "source", [channels[name]])
        schema = schema.with_fields({_FIRST_PREDICTED: Field("int64")})
        if schema.step_time:
            return schema
        return schema.storing("step", Stored(_FIRST_PREDICTED, "time", is_final=True))

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        def steps(name: str, first: int, count: int) -> pa.Array:
            width = schema.stepwise[name]
            starts = arrays.bounds(table[name])[:-1] + first * width
            return runs(arrays.flat(table[name]), starts, count * width)

        made = {n: steps(n, 0, self.window) for n in schema.stepwise if not n.startswith(_AHEAD)}
        made[_FIRST_PREDICTED] = pa.array(arrays.numbers(table[WINDOW]) + self.window)
        has_gap = np.zeros(len(table), bool)
        for each in schema.stored.values():
            if of := each.follows:
                values = steps(
                    schema.stored[of.feature].column, self.window, self.horizon
                ).flatten()
                width = channel_count(schema.features[of.feature])
                values = values.take(
                    (np.arange(0, len(values), width)[:, None] + of.indices).ravel()
                )
                offsets = np.arange(len(table) + 1) * (len(values) // len(table))
                made[each.column] = arrays.lists(offsets, values)
                if each.role == "target" and values.null_count and not self.keeps_gaps:
                    has_gap |= arrays.lists_with(arrays.numbers(values.is_null()), offsets)
        return counters.filter(with_columns(table, made), ~has_gap, "--horizon")

    def report(self, schema: Schema, counters: Counters) -> Report:
        if count := counters.filtered["--horizon"]:
            problem = f"{count:,} windows are left out, since their target has a missing value."
            if schema.earlier:
                yield problem
                return
            problem += (
                " Forecast only complete channels with --target, fill the gaps with --fill-missing "
                "target=mean, or keep them as NaN with --fill-missing target=nan."
            )
            if not counters.kept:
                raise BuildError(problem)
            yield problem


def _channels(schema: Schema) -> dict[str, Channels]:
    """Returns each channel of the inputs by name. A feature that names none has its column's."""
    found: dict[str, Channels] = {}
    for name, feature in schema.features.items():
        if feature.role == "source" and feature.channels:
            found |= {each: Channels(name, (at,)) for at, each in enumerate(feature.channels)}
        elif feature.role == "source":
            indices = tuple(range(channel_count(feature)))
            found[shown(schema.stored[name].column)] = Channels(name, indices)
    return found


def _named(flag: str, names: Columns, channels: dict[str, Channels]) -> tuple[str, ...]:
    known = Names(list(channels))
    if others := [name for name in names if not known.resolve([name], lenient=True)]:
        raise UsageError(
            f"with --horizon, {flag} chooses channels of the series, and {quoted(others)} is not "
            f"one. Choose from {quoted(list(channels))}. A column of text becomes channels with "
            "--one-hot."
        )
    return known.resolve(names)


def _check(target: Sequence[str], future: Sequence[str], own: Sequence[str]) -> None:
    if not target or not set(target).isdisjoint(future):
        raise UsageError(
            f"--future names {quoted([n for n in future if n in (target or own)])}, which the "
            "model would then be given and asked to forecast. Leave what is to be forecast out of "
            "--future."
        )
    if target[1:] and (ids := [name for name in target if name not in own]):
        raise UsageError(
            f"--target can't join the ids of {quoted(ids)} with other channels. Name that column "
            "alone, or use --one-hot in place of --vocabulary."
        )


def _storing(schema: Schema, name: str, role: Role, channels: Sequence[Channels]) -> Schema:
    """Adds a feature of these channels. It has a part for each run that one input feature has."""
    groups = groupby(channels, lambda each: each.feature)
    parts = [Channels(of, sum((each.indices for each in run), ())) for of, run in groups]
    for part in parts:
        field = replace(
            schema.fields[schema.stored[part.feature].column], made_of=(), per_step=False
        )
        if field.channels:
            names = tuple(field.channels[index] for index in part.indices)
            field = replace(field, shape=(*field.shape[:-1], len(names)), channels=names)
        own, whole = (part_name(name, field.channels), name) if parts[1:] else (name, "")
        stored = Stored(_AHEAD + own, role, is_final=True, follows=part, whole=whole)
        schema = schema.with_fields({stored.column: field}).storing(own, stored)
    return schema
