"""--max-gap: skips the windows that span a long gap in time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import Counters, Remark
from beam_jobs.examples.schema import INTERNAL, Field, Schema
from beam_jobs.examples.step import Report, Step
from beam_jobs.options import values
from beam_jobs.options.roles import ORDER_BY, SPLIT_BY_TIME
from beam_jobs.steps.sequences.collect import SEQUENCE, place_of
from beam_jobs.steps.sequences.gather import varying
from beam_jobs.steps.sequences.spacing import FORMS, Spacing, jumps
from readers import arrays
from readers.errors import UsageError

#: For each step, how far it lies from the step before. It is made of the column of times.
JUMPS = INTERNAL + "jumps"
_USUAL, _GAP, _TOO_LONG = range(3)

_GAP_STEPS = 1.5  # a longer jump has skipped a step


@dataclass(frozen=True)
class MarkGaps(Step):
    """Adds JUMPS to the sorted rows of sequences, if their steps have a time."""

    max_gap: str | None
    spacing: Spacing | None  # None until the survey has found it
    size: int  # of a window with its horizon

    def bind(self, schema: Schema) -> Schema:
        named = map(schema.roles.one, (ORDER_BY, SPLIT_BY_TIME)) if schema.sequence_key else ()
        found = [name for name in varying(schema, named) if name not in schema.offered]
        found.sort(key=lambda name: schema.fields[name].time_kind != "time")
        if self.max_gap:
            found = self._measurable(found, schema)
        if not found:
            return schema
        marks = Field("int64", (None,), selected=False, per_step=True, made_of=(found[0],))
        return schema.with_fields({JUMPS: marks})

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        if JUMPS not in schema.fields:
            return table
        (name,), field = schema.fields[JUMPS].made_of, clock(schema)
        owners, times = arrays.numbers(table[SEQUENCE]), arrays.numbers(table[field.time_key])
        usual, form = self.spacing or (0, "")
        found = jumps(times, field, form) * (owners[1:] == owners[:-1])
        if self.max_gap:
            marks = (found > self._limit(times, field)) * _TOO_LONG
        else:
            marks = np.searchsorted([_GAP_STEPS, self.size + 0.5], found / (usual or np.inf))
        for kind in (_GAP, _TOO_LONG):
            if len(rows := np.flatnonzero(marks == kind)):
                counters.remark((JUMPS, kind), _first_jump(table, name, rows + 1))
        return arrays.put(table, JUMPS, np.append(_USUAL, marks).astype(np.int8))

    def _measurable(self, names: list[str], schema: Schema) -> list[str]:
        """Returns the time columns that --max-gap's unit applies to. Raises if there are none."""
        if not names:
            raise UsageError(
                "--max-gap needs sequences of rows with a time column. Name that column in "
                "--order-by, or leave --max-gap out."
            )
        has_unit, fields = values.gap_size(self.max_gap or "")[1], schema.fields
        timed = [name for name in names if self._seconds(fields[name])]
        if found := timed if has_unit else [n for n in names if fields[n].time_kind != "time"]:
            return found
        kind, remedy = "times", f"Add a unit, as in --max-gap {self.max_gap}h"
        if has_unit:
            kind, remedy = "numbers", "Give a number in that column's own units, as in --max-gap 5"
        raise UsageError(
            f'--max-gap {self.max_gap} can\'t be measured in "{names[0]}", which holds {kind}. '
            f"{remedy}."
        )

    def _limit(self, times: np.ndarray, field: Field) -> np.ndarray | float:
        """Returns --max-gap in the units of `jumps`, with room for the rounding of floats."""
        size, has_unit = values.gap_size(self.max_gap or "")
        limit = size / (self._seconds(field) if has_unit else 1) * (1 + 1e-12)
        if field.time_kind != "float64":
            return limit
        error = 2 * np.finfo("float32" if field.dtype == "float32" else "float64").eps
        return limit + error * np.abs(times[1:]).view(np.float64)

    def _seconds(self, field: Field) -> float:
        """Returns the seconds in one unit of a column's jumps, or 0 if it holds plain numbers."""
        if field.time_kind == "int64":  # until the spacing is known, they may be times in digits
            return FORMS[self.spacing.form] if self.spacing else 1
        return field.time_kind == "time"


@dataclass(frozen=True)
class SkipGaps(Step):
    """Skips the windows that span too long a gap, and counts the windows with a shorter gap."""

    usual: float  # the usual jump, where the limit is the default one, or else 0

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        if JUMPS not in schema.fields:
            return table
        marks = arrays.numbers(arrays.flat(table[JUMPS])).reshape(len(table), -1)
        longest = marks[:, 1:].max(axis=1, initial=_USUAL)
        counters.tally[JUMPS] += int((longest == _GAP).sum())
        return counters.filter(table, longest != _TOO_LONG, "--max-gap")

    def report(self, schema: Schema, counters: Counters) -> Report:
        if not self.usual:
            return
        if count := counters.filtered["--max-gap"]:
            yield (
                f"{count:,} windows are skipped, since they span a gap in time that is longer than "
                f"a window, such as {counters.firsts[JUMPS, _TOO_LONG].message}. To keep them, "
                "give --max-gap none."
            )
        if count := counters.tally[JUMPS]:
            shown = values.gap_text(_GAP_STEPS * self.usual, clock(schema).time_kind == "time")
            yield (
                f"{count:,} windows span a gap in time, such as "
                f"{counters.firsts[JUMPS, _GAP].message}. Skip them with --max-gap {shown}, or "
                "accept every gap with --max-gap none."
            )


def clock(schema: Schema) -> Field:
    """Returns the column in which jumps are measured."""
    return schema.fields[schema.fields[JUMPS].made_of[0]]


def _first_jump(table: pa.Table, name: str, rows: np.ndarray) -> Remark:
    row, (file, line, place) = place_of(table, rows)
    texts = table[name][row - 1 : row + 1].cast(pa.large_string()).to_pylist()
    before, after = (each.removesuffix(".000000") for each in texts)
    return Remark(file, line, f'the gap from "{before}" to "{after}" at {place}')
