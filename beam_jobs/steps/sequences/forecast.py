"""--horizon: splits each window into a source, and a target made of its last steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import INTERNAL, WINDOW, Field, Schema, Stored, quoted, shown
from beam_jobs.examples.step import Report, Step
from beam_jobs.examples.tables import runs, with_columns
from beam_jobs.options.roles import SOURCE
from beam_jobs.steps.sequences.collect import reject_rows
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
    """Rejects rows with a missing number in a --future column, unless it will be filled."""

    future: Columns
    excused: Columns  # the names in --fill-missing, --one-hot and --vocabulary

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        known = Names(list(schema.fields))
        excused = known.resolve(self.excused, lenient=True)
        wholes = {"future", "source", "sequence", *map(shown, schema.stacks), *schema.parts}
        for name in known.resolve(self.future, lenient=True):
            if table[name].null_count and name not in excused and wholes.isdisjoint(self.excused):
                fill = shell_flag("--fill-missing", f"{name}=mean")
                message = (
                    f'column "{name}" has no value, but --future says that it is known in advance. '
                    f"Fill it in, fill such gaps with {fill}, or skip such rows with --on-error "
                    "skip."
                )
                lacks = arrays.numbers(table[name].is_null())
                table = reject_rows(table, lacks, "missing future", message, schema, counters)
        return table


@dataclass(frozen=True)
class Forecast(Step):
    """Splits windows of `window + horizon` steps into a source and the steps after it.

    Of those later steps, the --future channels are stored as `future`, and the channels to forecast
    as `target`.
    """

    window: int
    horizon: int
    target: Columns  # all the source's other channels, if there are none
    future: Columns
    keeps_gaps: bool  # in the target

    def bind(self, schema: Schema) -> Schema:
        series = [name for name, each in schema.stored.items() if each.role == "source"]
        ids = [name for name, each in schema.stored.items() if self._is_beside(each, schema)]
        schema = schema.marking(ids, role="source")
        own, channels = _channels(series, schema), _channels(series + ids, schema)
        future, source = _named("--future", self.future, channels), schema.roles[SOURCE][0]
        if self.target in ((), (schema.stack_of(source) or shown(source),)):
            target = tuple(name for name in own if name not in future)
        else:
            target = _named("--target", self.target, channels)
        _check(target, future, list(own))
        schema = _storing(schema, "target", "target", [channels[name] for name in target])
        schema = _storing(schema, "future", "source", [channels[n] for n in future if n in own])
        for name in (name for name in future if name not in own):
            schema = _storing(schema, f"future_{name}", "source", [channels[name]])
        schema = schema.with_fields({_FIRST_PREDICTED: Field("int64")})
        if schema.step_time:
            return schema
        return schema.storing("step", Stored(_FIRST_PREDICTED, "time", is_final=True))

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        names = (name for name in schema.stepwise if not name.startswith(_AHEAD))
        made = {name: _steps(table, name, 0, self.window, schema) for name in names}
        made[_FIRST_PREDICTED] = pa.array(arrays.numbers(table[WINDOW]) + self.window)
        has_gap = np.zeros(len(table), bool)
        for each in (each for each in schema.stored.values() if each.follows):
            made[each.column] = lists = self._ahead(table, each, schema)
            if each.role == "target" and lists.values.null_count and not self.keeps_gaps:
                is_missing = arrays.numbers(lists.values.is_null())
                has_gap |= arrays.lists_with(is_missing, arrays.bounds(lists))
        return counters.filter(with_columns(table, made), ~has_gap, "--horizon")

    def report(self, schema: Schema, counters: Counters) -> Report:
        if count := counters.filtered["--horizon"]:
            problem = f"{count:,} windows are skipped, since their target has a missing value."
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

    def _is_beside(self, stored: Stored, schema: Schema) -> bool:
        """Whether a feature is a per-step input other than the source, such as category ids."""
        field = schema.fields[stored.column]
        is_input = field.per_step or Names([stored.column]).resolve(self.future, lenient=True)
        return stored.role == "feature" and field.shape == (None,) and bool(is_input)

    def _ahead(self, table: pa.Table, stored: Stored, schema: Schema) -> pa.Array:
        """Returns the steps after each window, in the channels that a feature follows."""
        assert stored.follows
        feature, indices = stored.follows
        steps = _steps(table, schema.stored[feature].column, self.window, self.horizon, schema)
        values, width = steps.flatten(), channel_count(schema.features[feature])
        places = (np.arange(0, len(values), width)[:, None] + indices).ravel()
        offsets = np.arange(len(table) + 1) * (len(places) // len(table))
        return arrays.lists(offsets, values.take(places))


def _steps(table: pa.Table, name: str, first: int, count: int, schema: Schema) -> pa.Array:
    width = schema.stepwise[name]
    starts = arrays.bounds(table[name])[:-1] + first * width
    return runs(arrays.flat(table[name]), starts, count * width)


def _channels(features: Iterable[str], schema: Schema) -> dict[str, Channels]:
    """Returns the features' channels by name. A feature with no channel names uses its column's."""
    found: dict[str, Channels] = {}
    for name in features:
        if named := schema.features[name].channels:
            found |= {each: Channels(name, (at,)) for at, each in enumerate(named)}
        else:
            indices = tuple(range(channel_count(schema.features[name])))
            found[shown(schema.stored[name].column)] = Channels(name, indices)
    return found


def _named(flag: str, names: Columns, channels: dict[str, Channels]) -> tuple[str, ...]:
    known = Names(list(channels))
    if others := [name for name in names if not known.resolve([name], lenient=True)]:
        raise UsageError(
            f"with --horizon, {flag} chooses channels of the series, but {quoted(others)} is not a "
            f"channel. Choose from {quoted(list(channels))}. A column of text becomes channels "
            "with --one-hot."
        )
    return known.resolve(names)


def _check(target: Sequence[str], future: Sequence[str], own: Sequence[str]) -> None:
    if not target or not set(target).isdisjoint(future):
        raise UsageError(
            f"--future names {quoted([n for n in future if n in (target or own)])}, so the model "
            "would be given the values that it must forecast. Remove the target's columns from "
            "--future."
        )
    if target[1:] and (ids := [name for name in target if name not in own]):
        raise UsageError(
            f"--target can't join the ids of {quoted(ids)} with other channels. Name that column "
            "alone, or use --one-hot in place of --vocabulary."
        )


def _storing(schema: Schema, name: str, role: Role, channels: Sequence[Channels]) -> Schema:
    """Adds a feature made of these channels, with a part for each input feature's run of them."""
    groups = groupby(channels, lambda each: each.feature)
    parts = [Channels(of, sum((each.indices for each in run), ())) for of, run in groups]
    for part in parts:
        leader = schema.fields[schema.stored[part.feature].column]
        field = replace(leader, made_of=(), per_step=False)
        if field.channels:
            names = tuple(field.channels[index] for index in part.indices)
            field = replace(field, shape=(*field.shape[:-1], len(names)), channels=names)
        own, whole = (part_name(name, field.channels), name) if parts[1:] else (name, "")
        stored = Stored(_AHEAD + own, role, is_final=True, follows=part, whole=whole)
        schema = schema.with_fields({stored.column: field}).storing(own, stored)
    return schema
