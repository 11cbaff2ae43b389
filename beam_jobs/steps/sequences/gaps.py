"""--max-gap: leaves out the windows that span a long jump in time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.examples.counters import Counters, Remark
from beam_jobs.examples.schema import INTERNAL, Field, Schema
from beam_jobs.examples.step import Report, Step
from beam_jobs.options import values
from beam_jobs.options.roles import ORDER_BY, SPLIT_BY_TIME
from beam_jobs.steps.sequences.collect import SEQUENCE, place_of
from beam_jobs.steps.sequences.gather import varying
from readers import arrays
from readers.errors import UsageError

#: For each step, how far it lies from the step before. It is made of the column of times.
JUMPS = INTERNAL + "jumps"
_USUAL, _GAP, _TOO_LONG = range(3)

#: Jumps count as equal within this share, so months do, and so do the ticks of an unsteady clock.
_ALIKE = 1 / 8
_GAP_STEPS = 1.5  # a longer jump has skipped a step
_ROUNDED_BITS = 10  # of a float32 jump, before jumps are counted
#: By the number of digits in a time such as 201812 or 2018123123, the seconds in its last unit.
_LAST_UNITS = {6: 365.25 * 86_400 / 12, 8: 86_400, 10: 3600, 12: 60, 14: 1}


@dataclass(frozen=True)
class MarkGaps(Step):
    """Adds JUMPS to the sorted rows of sequences, if their steps have a time."""

    max_gap: str | None
    spacing: float | None  # the usual jump, from which the default follows; None until it is known
    size: int  # of a window with its horizon

    def bind(self, schema: Schema) -> Schema:
        named = map(schema.roles.one, (ORDER_BY, SPLIT_BY_TIME)) if schema.sequence_key else ()
        found = [name for name in varying(schema, named) if name not in schema.offered]
        found.sort(key=lambda name: schema.fields[name].time_kind != "time")
        if self.max_gap:
            found = self._measurable(found, schema)
        if not found:
            return schema
        jumps = Field("int64", (None,), selected=False, per_step=True, made_of=(found[0],))
        return schema.with_fields({JUMPS: jumps})

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        if JUMPS not in schema.fields:
            return table
        (name,), field = schema.fields[JUMPS].made_of, clock(schema)
        owners, times = arrays.numbers(table[SEQUENCE]), arrays.numbers(table[field.time_key])
        found = jumps(times, field) * (owners[1:] == owners[:-1])
        if self.max_gap:
            marks = (found > self._limit(times, field)) * _TOO_LONG
        else:
            marks = np.searchsorted([_GAP_STEPS, self.size + 0.5], found / (self.spacing or np.inf))
        for kind in (_GAP, _TOO_LONG):
            if len(rows := np.flatnonzero(marks == kind)):
                counters.remark((JUMPS, kind), _first_jump(table, name, rows + 1))
        return arrays.put(table, JUMPS, np.append(_USUAL, marks).astype(np.int8))

    def _measurable(self, names: list[str], schema: Schema) -> list[str]:
        """Returns the columns in whose units --max-gap is given. Raises if there is none."""
        if not names:
            raise UsageError(
                "--max-gap needs rows that are steps, with a time. Name its column in --order-by, "
                "or leave --max-gap out."
            )
        has_unit, fields = values.gap_size(self.max_gap or "")[1], schema.fields
        timed = [name for name in names if _seconds(fields[name])]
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
        limit = size / (_seconds(field) if has_unit else 1) * (1 + 1e-12)
        if field.time_kind != "float64":
            return limit
        error = 2 * np.finfo("float32" if field.dtype == "float32" else "float64").eps
        return limit + error * np.abs(times[1:]).view(np.float64)


@dataclass(frozen=True)
class SkipGaps(Step):
    """Leaves out the windows that span too long a jump, and counts those with a shorter gap."""

    spacing: float | None  # set where the limit is the default one

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        if JUMPS not in schema.fields:
            return table
        marks = arrays.numbers(arrays.flat(table[JUMPS])).reshape(len(table), -1)
        longest = marks[:, 1:].max(axis=1, initial=_USUAL)
        counters.tally[JUMPS] += int((longest == _GAP).sum())
        return counters.filter(table, longest != _TOO_LONG, "--max-gap")

    def report(self, schema: Schema, counters: Counters) -> Report:
        if not self.spacing:
            return
        if count := counters.filtered["--max-gap"]:
            yield (
                f"{count:,} windows are left out, since they span a jump in time that is longer "
                f"than a window, such as {counters.firsts[JUMPS, _TOO_LONG].message}. To keep "
                "them, give --max-gap none."
            )
        if count := counters.tally[JUMPS]:
            shown = values.gap_text(_GAP_STEPS * self.spacing, clock(schema).time_kind == "time")
            yield (
                f"{count:,} windows span a gap in time, such as "
                f"{counters.firsts[JUMPS, _GAP].message}. Leave them out with --max-gap {shown}, "
                "or accept every gap with --max-gap none."
            )


def clock(schema: Schema) -> Field:
    """Returns the column in which jumps are measured."""
    return schema.fields[schema.fields[JUMPS].made_of[0]]


def jumps(times: np.ndarray, field: Field) -> np.ndarray:
    """Returns the distance between consecutive sort keys, in seconds or in the column's units."""
    if field.time_kind == "float64":  # its keys are the bits of its numbers
        return np.abs(np.diff(np.abs(times).view(np.float64) * np.sign(times)))
    found = np.abs(np.diff(times)).astype(np.float64)
    if field.time_kind == "time":
        return found / (1e9 if field.time_format and field.time_format.nanoseconds else 1e6)
    # From 201812 to 201901 is one month, and from 201852 one week. A count never skips like that.
    digits = len(str(int(field.largest)))
    if digits in _LAST_UNITS and 1.9 <= field.largest / 10 ** (digits - 1) < 2.2:
        form, texts = "%Y%m%d%H%M%S"[: digits - 2], pa.array(times).cast(pa.string())
        seconds = pc.strptime(texts, form, "s", error_is_null=True).cast(pa.int64())
        readings = [arrays.numbers(seconds) / _LAST_UNITS[digits]]
        if digits == 6:
            readings.append(np.where(times % 100 <= 53, times // 100 * 52.2 + times % 100, np.nan))
        for each in readings:
            found = np.fmin(found, np.maximum(np.round(np.abs(np.diff(each))), 1))
    return found


def count_jumps(owners: np.ndarray, times: np.ndarray, field: Field) -> SparseCounts:
    """Counts the jumps of each size within whole sequences, whose rows may be in any order."""
    order = np.lexsort((times, owners))
    found = jumps(times[order], field)[np.diff(owners[order]) == 0].astype(np.float32)
    return SparseCounts.of((found.view(np.int32) + (1 << _ROUNDED_BITS - 1)) >> _ROUNDED_BITS)


def usual_jump(counted: SparseCounts) -> float:
    """Returns the jump that most steps share, or 0 if the steps are not equally spaced."""
    sizes, counts = (
        (counted.keys << _ROUNDED_BITS).astype(np.int32).view(np.float32),
        counted.counts,
    )
    if not len(sizes):
        return 0.0
    median = sizes[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    alike = np.abs(sizes - median) <= _ALIKE * median
    is_regular = 2 * counts[alike].sum() > counts.sum()
    return float(np.average(sizes[alike], weights=counts[alike])) if is_regular else 0.0


def _seconds(field: Field) -> float:
    """Returns the seconds in one unit of a column's jumps, or 0 if it holds plain numbers."""
    is_date = field.time_kind == "int64" and field.time_format and field.largest > 1e7
    return 1 if field.time_kind == "time" else 86_400 if is_date else 0


def _first_jump(table: pa.Table, name: str, rows: np.ndarray) -> Remark:
    row, (file, line, place) = place_of(table, rows)
    before, after = table[name][row - 1 : row + 1].to_pylist()
    return Remark(file, line, f'the one from "{before}" to "{after}" at {place}')
