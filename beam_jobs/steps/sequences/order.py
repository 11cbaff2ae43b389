"""Stops a build if sorting by an ambiguous time would scramble rows that are already in order.

An incomplete time has a second reading: `00:00` after `23:59` may be the next day. If the rows are
in order only under the second reading, sorting them would be a guess.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples.counters import Counters, Remark
from beam_jobs.examples.keys import numbered
from beam_jobs.examples.schema import Field, Schema
from beam_jobs.examples.step import Report, Step
from beam_jobs.options.roles import SPLIT_BY_TIME, ColumnRole
from readers import arrays
from readers.errors import BuildError
from readers.faults import type_flag
from readers.files.listing import unit_of
from readers.rows import FILE, LINE, PATH

_HOUR = 3600 * 10**6  # in microseconds
_GLANCE = 256  # keys that show of most columns that a reading does not fit them
_COLUMNS = ("file", "line", "path", "time", "key")


class _Reading(NamedTuple):
    """A second way to read a column's times."""

    cause: str
    #: Converts the sort keys, or returns None if one of them can't be read in this way.
    read: Callable[[np.ndarray], np.ndarray | None] = np.asarray
    #: Given those of rows and of the rows after them, a mask of the steps that go back in time.
    falls: Callable[[np.ndarray, np.ndarray], np.ndarray] = np.greater
    run: int = 0  # the rises that there must be for each fall, if it could explain any order
    step: int = 0  # numbers that are all multiples of this are a count, if not zero-padded


@dataclass(frozen=True)
class CheckOrder(Step):
    """Compares each time with the next one: within sequences, or from example to example."""

    roles: tuple[ColumnRole, ...]
    within_sequences: bool

    def bind(self, schema: Schema) -> Schema:
        for name in schema.roles[SPLIT_BY_TIME] if schema.is_addition else ():
            if (times := schema.fields[name].time_format) and times.unlike:
                raise BuildError(times.unlike)
        return schema

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        for name, field in self._fields(schema).items():
            keys = table[field.time_key]  # a joined one may be missing
            timed = table.filter(keys.is_valid()) if keys.null_count else table
            shown = field.time_key if arrays.is_list(timed[name]) else name
            rows = timed.select([FILE, LINE, PATH, shown, field.time_key]).rename_columns(_COLUMNS)
            pairs = np.arange(len(rows) - 1) + np.array([[0], [1]])
            if self.within_sequences:
                owners = numbered(timed, schema.sequence_key)
                pairs = np.argsort(owners, kind="stable")[pairs]
                pairs = pairs[:, owners[pairs[0]] == owners[pairs[1]]]
            elif len(rows):  # the rows on either side of these are in other tables
                ends = (tuple(row.values()) for row in rows.take([0, len(rows) - 1]).to_pylist())
                counters.tally[self, name, "ends", *ends] = 1
            self._count(name, schema, rows, pairs, counters)
        return table

    def report(self, schema: Schema, counters: Counters) -> Report:
        for name, field in self._fields(schema).items():
            total = Counters(tally=counters.tally.copy(), firsts=counters.firsts.copy())
            keys = (key for key in total.tally if isinstance(key, tuple))
            spans = sorted(key[3:] for key in keys if key[:3] == (self, name, "ends"))
            if ends := [dict(zip(_COLUMNS, end, strict=True)) for span in spans for end in span]:
                pairs = np.arange(1, len(ends) - 1).reshape(-1, 2).T  # a last row and the next
                self._count(name, schema, pa.Table.from_pylist(ends), pairs, total)
            self._check(name, field, total)
        return ()

    def _fields(self, schema: Schema) -> dict[str, Field]:
        names = filter(None, map(schema.roles.one, self.roles))
        return {name: schema.fields[name] for name in names if _readings(schema.fields[name])}

    def _count(
        self, name: str, schema: Schema, rows: pa.Table, pairs: np.ndarray, counters: Counters
    ) -> None:
        """Counts how often time decreases in these pairs of rows, forwards and backwards."""
        field = schema.fields[name]
        declared = (field.made_of or (name,))[-1]
        remedy = type_flag(declared, schema.fields[declared].dtype)
        keys, ways = arrays.numbers(rows["key"]), (pairs, pairs[::-1])
        keys = keys // 1000 if field.time_format and field.time_format.nanoseconds else keys
        falls = [keys[one] > keys[other] for one, other in ways]
        counters.tally.update({(self, name, way): int(falls[way].sum()) for way in (0, 1)})
        for reading in _readings(field):
            if reading.read(keys[:_GLANCE]) is None or (read := reading.read(keys)) is None:
                counters.tally[self, name, reading.cause, "unfit"] = 1
                continue
            if not reading.step or field.dtype == "string" or (keys % reading.step).any():
                counters.tally[self, name, reading.cause, "shown"] = 1
            for way, (one, other) in enumerate(ways):
                kind, left = (self, name, reading.cause, way), reading.falls(read[one], read[other])
                counters.tally[kind] += int(left.sum())
                if len(explained := np.flatnonzero(falls[way] & ~left)):
                    two = rows.take(pairs[:, explained[pairs[1, explained].argmin()]]).to_pylist()
                    counters.remark(kind, _remark(name, remedy, reading.cause, *two))

    def _check(self, name: str, field: Field, counters: Counters) -> None:
        """Raises BuildError if a second reading more than halves the rows that are out of order."""
        falls = [counters.tally[self, name, way] for way in (0, 1)]
        for way in (0, 1) if falls[0] > falls[1] else (0,):  # the latest rows may come first
            for cause, _, _, run, _ in _readings(field):
                unfit, shown = (counters.tally[self, name, cause, s] for s in ("unfit", "shown"))
                is_better = 2 * counters.tally[self, name, cause, way] < falls[way]
                if shown and not unfit and is_better and falls[1 - way] >= run * falls[way]:
                    raise BuildError(counters.firsts[self, name, cause, way].message)


def _remark(name: str, remedy: str, cause: str, before: dict, row: dict) -> Remark:
    message = (
        f'{row["path"]} {unit_of(row["path"])} {row["line"]}, column "{name}": "{row["time"]}" '
        f'follows "{before["time"]}", and the order of the rows suggests that {cause}.\nWrite the '
        "times in full, as in 2020-12-31 23:59+01:00, and months as 2020-12. If the times are "
        f"correct as written, confirm that with {remedy}."
    )
    return Remark(row["file"], row["line"], message)


def _readings(field: Field) -> tuple[_Reading, ...]:
    if field.is_declared or not field.time_key or field.dtype.startswith("float"):
        return ()
    if (times := field.time_format) and not times.is_unread:
        return () if times.is_duration else _BY_OMISSION.get(times.omits, ())
    return _OF_DIGITS


def _over_midnight(before: np.ndarray, after: np.ndarray, longest: int = 8 * _HOUR) -> np.ndarray:
    return (before > after) ^ (np.abs(after - before) >= 24 * _HOUR - longest)


def _but_for_repeated_hours(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Returns a mask of the steps back in time, except where daylight saving time ends."""
    falls = before > after
    hours = after[falls] // _HOUR
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    is_night = (hours - 71) % (7 * 24) <= 4  # from 23:00 on 3 January 1970, a Saturday
    is_repeated = is_night & np.isin(months, (2, 3, 4, 9, 10, 11))
    falls[falls] = ~(is_repeated & (before[falls] // _HOUR == hours))
    return falls


def _month_and_day(keys: np.ndarray) -> np.ndarray | None:
    years, months = np.divmod(keys.astype("datetime64[us]").astype("datetime64[M]").view(int), 12)
    days = (years + 1970) % 100
    return months * 100 + days if ((days >= 1) & (days <= 31)).all() else None


def _from_digits(form: str, keys: np.ndarray) -> np.ndarray | None:
    """Parses numbers as times in a strptime format. Returns None unless all are in 1900-2099."""
    digits = pc.ascii_lpad(pa.array(keys).cast(pa.string()), len(date.max.strftime(form)), "0")
    times = arrays.numbers(pc.strptime(digits, form, "us", error_is_null=True))
    fits = (times >= np.datetime64("1900")) & (times < np.datetime64("2100"))
    times = times - (times >= np.datetime64("2050")) * np.timedelta64(36_525, "D")  # 68 is 1968
    return times.view(np.int64) if fits.all() else None


_BY_OMISSION = {
    "date": (
        _Reading("midnight lies between them", falls=_over_midnight),
        _Reading("they are on different days", falls=lambda a, b: (a > b) & (a < b + _HOUR), run=6),
    ),
    "zone": (_Reading("the clocks were put back an hour", falls=_but_for_repeated_hours),),
    "day or year": (_Reading("these are days, with no year", _month_and_day),),
}
_DATES = {"MMYYYY": "%m%Y", "DDMMYY": "%d%m%y", "MMDDYY": "%m%d%y", "YYMMDD": "%y%m%d"}
_CLOCK = "these are times of day, written as {}, and midnight lies between them"
_WRAPS = partial(_over_midnight, longest=_HOUR)
_OF_DIGITS = (
    *(_Reading(f"these are {name} dates", partial(_from_digits, f)) for name, f in _DATES.items()),
    _Reading(_CLOCK.format("HHMM"), partial(_from_digits, "%H%M"), _WRAPS, step=50),
    _Reading(_CLOCK.format("HHMMSS"), partial(_from_digits, "%H%M%S"), _WRAPS, step=5000),
)
