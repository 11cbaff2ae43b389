"""Stops a build whose rows stand in an order that their times would wrongly undo.

A time that leaves something out has a second reading: `00:00` after `23:59` may be the next day.
If the rows are in order under that reading, and not under the first, sorting them is a guess.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import Counters, Remark
from beam_jobs.examples.schema import Field, Schema
from beam_jobs.examples.step import Report, Step
from beam_jobs.options.roles import SPLIT_BY_TIME, ColumnRole
from beam_jobs.steps.sequences.collect import sequence_keys
from readers import arrays
from readers.errors import BuildError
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
            rows = timed.select([FILE, LINE, PATH, name, field.time_key]).rename_columns(_COLUMNS)
            pairs = np.arange(len(rows) - 1), np.arange(1, len(rows))
            if self.within_sequences:
                owners = arrays.numbers(sequence_keys(timed, schema).dictionary_encode().indices)
                order = np.argsort(owners, kind="stable")
                follows = owners[order[:-1]] == owners[order[1:]]
                pairs = order[:-1][follows], order[1:][follows]
            elif len(rows):  # the rows on either side of these are in other tables
                ends = (tuple(_row(rows, at).values()) for at in (0, len(rows) - 1))
                counters.tally[self, name, "ends", *ends] = 1
            self._count(name, field, rows, pairs, counters)
        return table

    def report(self, schema: Schema, counters: Counters) -> Report:
        for name, field in self._fields(schema).items():
            total = Counters(tally=counters.tally.copy(), firsts=counters.firsts.copy())
            keys = (key for key in total.tally if isinstance(key, tuple))
            spans = sorted(key[3:] for key in keys if key[:3] == (self, name, "ends"))
            if ends := [dict(zip(_COLUMNS, end, strict=True)) for span in spans for end in span]:
                lasts = np.arange(1, len(ends) - 1, 2)
                self._count(name, field, pa.Table.from_pylist(ends), (lasts, lasts + 1), total)
            self._check(name, field, total)
        return ()

    def _fields(self, schema: Schema) -> dict[str, Field]:
        fields = {name: schema.fields[name] for role in self.roles for name in schema.roles[role]}
        return {name: each for name, each in fields.items() if each.time_key and _readings(each)}

    def _count(
        self,
        name: str,
        field: Field,
        rows: pa.Table,
        pairs: tuple[np.ndarray, np.ndarray],
        counters: Counters,
    ) -> None:
        """Counts how often time falls in these pairs of rows, read forwards and then backwards."""
        keys, ways = arrays.numbers(rows["key"]), (pairs, pairs[::-1])
        keys = keys // 1000 if field.time_format and field.time_format.nanoseconds else keys
        falls = [keys[one] > keys[other] for one, other in ways]
        counters.tally.update({(self, name, way): int(falls[way].sum()) for way in (0, 1)})
        for reading in _readings(field):
            if reading.read(keys[:_GLANCE]) is None or (read := reading.read(keys)) is None:
                counters.tally[self, name, reading.cause, "unfit"] = 1
                continue
            for way, (one, other) in enumerate(ways):
                kind, left = (self, name, reading.cause, way), reading.falls(read[one], read[other])
                counters.tally[kind] += int(left.sum())
                if len(explained := np.flatnonzero(falls[way] & ~left)):
                    first = explained[np.argmin(pairs[1][explained])]
                    two = (_row(rows, side[first]) for side in pairs)
                    counters.remark(kind, _remark(name, reading.cause, *two))

    def _check(self, name: str, field: Field, counters: Counters) -> None:
        """Raises BuildError if a second reading leaves under half as many rows out of order."""
        falls = [counters.tally[self, name, way] for way in (0, 1)]
        for way in (0, 1) if falls[0] > falls[1] else (0,):  # the latest rows may come first
            for cause, _, _, run in _readings(field):
                fits = not counters.tally[self, name, cause, "unfit"]
                is_better = 2 * counters.tally[self, name, cause, way] < falls[way]
                if fits and is_better and falls[1 - way] >= run * falls[way]:
                    raise BuildError(counters.firsts[self, name, cause, way].message)


def _row(rows: pa.Table, at: int) -> dict:
    row = rows.slice(at, 1)
    return row.to_pylist()[0] | {"time": row["time"].cast(pa.string())[0].as_py()}


def _remark(name: str, cause: str, before: dict, row: dict) -> Remark:
    message = (
        f'{row["path"]} {unit_of(row["path"])} {row["line"]}, column "{name}": "{row["time"]}" '
        f'follows "{before["time"]}", and the order of the rows suggests that {cause}.\nWrite the '
        "times in full, as in 2020-12-31 23:59+01:00, and months as 2020-12. If they are right "
        "as they are, sort the rows by them."
    )
    return Remark(row["file"], row["line"], message)


def _readings(field: Field) -> tuple[_Reading, ...]:
    if times := field.time_format:
        return () if times.is_duration else _BY_OMISSION.get(times.omits, ())
    return {"float64": (), "float32": (_PARTS,)}.get(field.dtype, _OF_DIGITS)


def _over_midnight(before: np.ndarray, after: np.ndarray, longest: int = 8 * _HOUR) -> np.ndarray:
    return (before > after) ^ (np.abs(after - before) >= 24 * _HOUR - longest)


def _but_for_repeated_hours(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Clocks go back in the night to a Sunday, in the autumn of either hemisphere."""
    falls = before > after
    hours = after[falls] // _HOUR
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    is_night = (hours - 71) % (7 * 24) <= 4  # from 23:00 on 3 January 1970, a Saturday
    is_repeated = is_night & np.isin(months, (2, 3, 4, 9, 10, 11))
    falls[falls] = ~(is_repeated & (before[falls] // _HOUR == hours))
    return falls


def _but_from_nine_to_ten(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Takes hundredths. As a count, .1 after .9 is ten, and .11 is more than .9."""
    one, other = (np.where(each % 10, each % 100, each % 100 // 10) for each in (before, after))
    is_near = (before // 100 == after // 100) & (before >= 100)
    falls = (before > after) | (is_near & (one > other))
    return falls & ~(is_near & (10 * other == one + 1))


@np.errstate(all="ignore")
def _hundredths(keys: np.ndarray) -> np.ndarray | None:
    numbers = keys.view(np.float64) * 100  # the key of a positive float is its bits
    fits = _within(numbers, 0, 10**6) and np.allclose(numbers, numbers.round(), rtol=1e-7)
    return numbers.round() if fits else None


def _month_and_day(keys: np.ndarray) -> np.ndarray | None:
    years, months = np.divmod(keys.astype("datetime64[us]").astype("datetime64[M]").view(int), 12)
    days = (years + 1970) % 100
    return months * 100 + days if _within(days, 1, 31) else None


def _date_in_digits(order: str, keys: np.ndarray) -> np.ndarray | None:
    parts = dict(zip(order, (keys // 10_000, keys // 100 % 100, keys % 100), strict=True))
    if "c" in parts:  # a month, and then the century and the rest of its year
        fits, parts["d"] = _within(parts["c"], 19, 20), np.ones_like(keys)
    else:
        fits = _within(keys, 0, 999_999)
    fits = fits and _within(parts["m"], 1, 12) and _within(parts["d"], 1, 31)
    return (parts["y"] + 50) % 100 * 10_000 + parts["m"] * 100 + parts["d"] if fits else None


def _clock_in_digits(scale: int, keys: np.ndarray) -> np.ndarray | None:
    hours, minutes = np.divmod(keys // scale, 100)
    fits = _within(hours, 0, 23) and _within(minutes, 0, 59)
    return hours * _HOUR + minutes * (_HOUR // 60) + keys % scale if fits else None


def _within(numbers: np.ndarray, least: int, most: int) -> bool:
    return bool(((numbers >= least) & (numbers <= most)).all())


_BY_OMISSION = {
    "date": (
        _Reading("midnight lies between them", falls=_over_midnight),
        _Reading("they are of different days", falls=lambda a, b: (a > b) & (a < b + _HOUR), run=6),
    ),
    "zone": (_Reading("the clocks were put back an hour", falls=_but_for_repeated_hours),),
    "day or year": (_Reading("these are days, with no year", _month_and_day),),
}
_PARTS = _Reading("a count goes from .9 to .10 there", _hundredths, _but_from_nine_to_ten)
_DATE_DIGITS = {"MMYYYY": "mcy", "DDMMYY": "dmy", "MMDDYY": "mdy", "YYMMDD": "ymd"}
_OF_DIGITS = (
    *(
        _Reading(f"these are dates, written as {shown}", partial(_date_in_digits, order))
        for shown, order in _DATE_DIGITS.items()
    ),
    *(
        _Reading(
            f"these are times of day, written as {shown}, and midnight lies between them",
            partial(_clock_in_digits, scale),
            partial(_over_midnight, longest=_HOUR),
        )
        for scale, shown in ((1, "HHMM"), (100, "HHMMSS"))
    ),
)
