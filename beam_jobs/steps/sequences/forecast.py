"""--horizon: the last steps of each window are its target, and those before them its source."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import INTERNAL, WINDOW, Field, Schema, Stored, quoted, shown
from beam_jobs.examples.step import Step
from beam_jobs.examples.tables import runs, with_columns
from beam_jobs.options.roles import CONTEXT, ORDER_BY, SOURCE, SPLIT_BY_TIME
from beam_jobs.steps.sequences.gather import varying
from readers import Names, arrays
from readers.errors import UsageError
from readers.options import Columns

_FUTURE = INTERNAL + "future"
#: The first predicted step, counted from the start of the series. It is stored in place of a time.
_FUTURE_STEP = INTERNAL + "future_step"


@dataclass(frozen=True)
class ChooseSeries(Step):
    """Makes the only sequence the source, unless --source names one, and has its time stored."""

    trim_padding: bool

    def bind(self, schema: Schema) -> Schema:
        if schema.parts:
            raise UsageError(
                f"--horizon can't cut the stack {quoted(list(schema.parts))}, which has --one-hot "
                "columns. Stack only its numbers."
            )
        time = schema.roles[SPLIT_BY_TIME] or schema.roles[ORDER_BY]
        schema = schema.with_role(SPLIT_BY_TIME, time).changing(time, selected=True)
        if source := schema.roles.one(SOURCE):
            if not self._is_series(source, schema):
                raise UsageError(
                    f'--horizon needs a series of numbers, and "{shown(source)}" is not one. Read '
                    "it as one with --type or --shape, or name another in --source."
                )
            return schema
        found = tuple(
            name
            for name, field in schema.fields.items()
            if field.selected and field.shape and name not in schema.roles[CONTEXT]
            if self._is_series(name, schema) and not (schema.sequence_key and None in field.shape)
        )
        if not found:
            raise UsageError(
                "--horizon needs a series of numbers: the rows of a table, of each file "
                "(--per-file) or of each --sequence-id; a column of lists; or a --stack with "
                "--trim-padding."
            )
        if found[1:]:
            raise UsageError(
                f"--horizon needs one series, and the input has {quoted(found)}. Name one in "
                "--source."
            )
        return schema.with_role(SOURCE, found)

    def _is_series(self, name: str, schema: Schema) -> bool:
        field = schema.fields[name]
        is_list = None in field.shape or (field.shape and self.trim_padding)
        has_steps = varying(schema, [name]) if schema.sequence_key else is_list
        return bool(has_steps) and field.dtype != "string"


@dataclass(frozen=True)
class Forecast(Step):
    """Shortens windows of `window + horizon` steps to `window`, and stores the rest as `target`."""

    window: int
    horizon: int
    channels: Columns  # to forecast; all of them if there are none

    def bind(self, schema: Schema) -> Schema:
        (series,), source = schema.roles[SOURCE], schema.features["source"]
        future = replace(schema.fields[series], made_of=(), per_step=False)
        chosen = tuple(range(source.shape[-1] or 1))
        if self.channels not in ((), (shown(series),)):
            known = Names(list(source.channels))
            if others := [name for name in self.channels if not known.resolve([name], True)]:
                choices = quoted(source.channels or [series])
                raise UsageError(
                    f"with --horizon, --target chooses channels of the series, and "
                    f"{quoted(others)} is not one. Choose from {choices}."
                )
            names = known.resolve(self.channels)
            future = replace(future, shape=(*source.shape[:-1], len(names)), channels=names)
            chosen = tuple(map(source.channels.index, names))
        schema = schema.with_fields({_FUTURE: future, _FUTURE_STEP: Field("int64")})
        schema = schema.storing(
            "target", Stored(_FUTURE, "target", is_final=True, source_channels=chosen)
        )
        if schema.step_time:
            return schema
        return schema.storing("step", Stored(_FUTURE_STEP, "time", is_final=True))

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        def steps(name: str, first: int, count: int) -> pa.Array:
            width = schema.stepwise[name]
            starts = arrays.bounds(table[name])[:-1] + first * width
            return runs(arrays.flat(table[name]), starts, count * width)

        made = {name: steps(name, 0, self.window) for name in schema.stepwise if name != _FUTURE}
        if target := schema.stored.get("target"):
            (series,), channels = schema.roles[SOURCE], schema.features["source"].shape[-1] or 1
            future = steps(series, self.window, self.horizon).flatten()
            places = np.arange(0, len(future), channels)[:, None] + target.source_channels
            offsets = np.arange(len(table) + 1) * (places.size // len(table))
            made[_FUTURE] = arrays.lists(offsets, future.take(places.ravel()))
        made[_FUTURE_STEP] = pa.array(arrays.numbers(table[WINDOW]) + self.window)
        return with_columns(table, made)
