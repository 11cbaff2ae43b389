"""A time in several columns, such as `Date,Time` or `year,month,day,hour`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import Field, Schema, quoted
from beam_jobs.examples.step import Step
from beam_jobs.examples.tables import with_columns
from beam_jobs.options.roles import ORDER_BY, SPLIT_BY_TIME
from beam_jobs.steps.sequences.collect import reject_rows
from readers import arrays
from readers.errors import BuildError, UsageError
from readers.faults import quote_cell
from readers.rows import sort_key
from readers.values.dates import MONTHS
from readers.values.times import TimeFormat, sort_keys

_SECOND = 10**6  # keys count microseconds
_DAY = 86_400 * _SECOND


class _Unit(NamedTuple):
    names: str  # the words by which a column's name says that it has this unit
    least: int
    most: float
    months: int = 0  # its length is in months, or else in microseconds
    length: int = 0
    then: str = ""  # the unit of the next column, unless that one's name says another


#: A date or a clock is a column that can be read as a time by itself.
_UNITS = {
    "year": _Unit("year yr yy yyyy", 0, 9999, months=12, then="month"),
    "quarter": _Unit("quarter qtr", 1, 4, months=3),
    "month": _Unit("month mon mo", 1, 12, months=1, then="day"),
    "week": _Unit("week wk weekofyear", 1, 53, length=7 * _DAY),
    "date": _Unit("", 0, np.inf, then="hour"),
    "day": _Unit("day dd doy dayofyear", 1, 366, length=_DAY, then="hour"),
    "clock": _Unit("", 0, np.inf, then="minute"),
    "hour": _Unit("hour hr hh", 0, 24, length=3600 * _SECOND, then="minute"),
    "minute": _Unit("minute min", 0, 59, length=60 * _SECOND, then="second"),
    "second": _Unit("second sec ss", 0, 61, length=_SECOND),
}
_BY_WORD = {word: name for name, unit in _UNITS.items() for word in unit.names.split()}
#: Times of day with no colon, and how to give them one.
_CLOCKS = (
    (r"^(\d\d?)$", r"\1:00"),
    (r"^(\d\d?)\.?(\d\d)$", r"\1:\2"),
    (r"^(\d\d?)\.?(\d\d)\.?(\d\d)$", r"\1:\2:\3"),
)
_RULE = (
    "Give a date or a year, followed by smaller units in order, as in Date,Time or "
    "year,month,day,hour. For any other form, combine the columns with --map"
)


@dataclass(frozen=True)
class Calendar:
    """The column of each unit of a time, from the largest unit to the smallest."""

    columns: dict[str, str]
    fields: dict[str, Field]  # by unit

    @classmethod
    def of(cls, names: Sequence[str], fields: Mapping[str, Field]) -> Self:
        """Finds each column's unit from its name, contents or position, or raises UsageError."""
        found, expected = {}, "year"
        for name in names:
            if not (unit := _unit_of(name, fields[name], expected)) or unit in found:
                raise UsageError(
                    f'{quoted(names)} can\'t be combined into a time, because of "{name}". {_RULE}.'
                )
            found[unit], expected = name, _UNITS[unit].then
        columns = {unit: found[unit] for unit in _UNITS if unit in found}
        return cls(columns, {unit: fields[name] for unit, name in columns.items()})

    @property
    def time_format(self) -> TimeFormat:
        """The combined times' format, which tells `CheckOrder` what they omit."""
        is_dated = next(iter(self.columns)) not in ("clock", "hour", "minute", "second")
        is_zoned = any(f.time_format and f.time_format.clocks for f in self.fields.values())
        return TimeFormat(omits="date" if not is_dated else "" if is_zoned else "zone")

    def times(self, rows: pa.Table) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Returns each row's microseconds since 1970, and a mask of the bad cells by unit."""
        months, rest, bad = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64), {}
        months += 0 if self.columns.keys() & {"year", "date"} else 24  # 1972 has a 29 February
        larger = ""
        for name, column in self.columns.items():
            cells, unit, within, larger = arrays.whole(rows[column]), _UNITS[name], larger, name
            if name in ("date", "clock"):
                found = _keys(cells, self.fields[name], name)
                bad[name] = arrays.numbers(found.is_null())
                rest += arrays.numbers(found.fill_null(0))
                continue
            values, least, most = _numbers(cells, name), unit.least, unit.most
            if (name, within) == ("day", "month"):
                most = (_start(months + 1) - _start(months)) // _DAY
            elif within in ("date", "day"):
                most = _DAY // unit.length
            elif not (within or unit.months):  # the largest unit may be a count
                least, most = 0, 2**62 // unit.length
            is_fraction = (values % 1 != 0) & bool(unit.months)
            bad[name] = ~((values >= least) & (values <= most)) | is_fraction
            values = np.where(bad[name], 0, values - unit.least)
            if name == "year":  # one of two digits is 1969 to 2068
                values = np.where(values < 100, (values + 31) % 100 - 1, values - 1970)
            months += (values * unit.months).astype(np.int64)
            rest += np.round(values * unit.length).astype(np.int64)
        return _start(months) + rest, bad


class CombineTimes(Step):
    """Combines each multi-column time into one column, and lists it first in its role."""

    def bind(self, schema: Schema) -> Schema:
        for role in (ORDER_BY, SPLIT_BY_TIME):
            if len(parts := schema.roles[role]) > 1:
                name, calendar = ",".join(parts), Calendar.of(parts, schema.fields)
                time = Field("string", selected=False, made_of=parts, time_key=sort_key(name))
                is_declared = any(schema.fields[part].is_declared for part in parts)
                time = replace(time, time_format=calendar.time_format, is_declared=is_declared)
                schema = schema.with_fields({name: replace(time, time_kind="time")})
                schema = schema.with_role(role, (name, *parts))
        return schema

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        named = filter(None, map(schema.roles.one, (ORDER_BY, SPLIT_BY_TIME)))
        for name in dict.fromkeys(name for name in named if schema.fields[name].made_of):
            calendar = Calendar.of(schema.fields[name].made_of, schema.fields)
            times, bad = calendar.times(table)
            made = {name: pa.array(times, pa.timestamp("us")), sort_key(name): pa.array(times)}
            table = _without_bad(with_columns(table, made), calendar, bad, schema, counters)
        return table


def _without_bad(
    rows: pa.Table,
    calendar: Calendar,
    bad: dict[str, np.ndarray],
    schema: Schema,
    counters: Counters,
) -> pa.Table:
    def messages(mask: np.ndarray) -> list[str]:
        found = []
        for row in np.flatnonzero(mask).tolist():
            unit = next(unit for unit in bad if bad[unit][row])
            cell = rows[calendar.columns[unit]][row].as_py()
            problem = (
                "is empty"
                if cell is None
                else f"has {quote_cell(cell)}, which is not a valid {unit}"
            )
            found.append(
                f'column "{calendar.columns[unit]}" {problem}, so the row has no time. {_RULE}, or '
                "skip such rows with --on-error skip."
            )
        return found

    is_bad = np.logical_or.reduce(list(bad.values()))
    return reject_rows(rows, is_bad, "not a time", messages, schema, counters)


def _unit_of(name: str, field: Field, expected: str) -> str:
    """Returns a column's unit by its contents or its name, or else the `expected` one."""
    named = next(filter(None, map(_BY_WORD.get, re.findall("[a-z]+", name.lower()))), "")
    times, is_text = field.time_format, field.dtype == "string"
    is_read = times and not times.is_unread and (times.is_sure or expected != "hour")
    if times and is_read and (is_text or field.largest > 9999) and name.lower() != "year":
        if times.doubt:
            raise BuildError(times.doubt)
        return "clock" if times.omits == "date" else "date"
    is_clock = expected == "hour" and (is_text or field.largest > 99)
    return named or ("clock" if is_clock else expected)


def _keys(cells: pa.Array, field: Field, unit: str) -> pa.Array:
    """Parses a date or a time of day, such as `1830` or `18.30.00`, into microseconds."""
    if unit == "clock":
        coded = cells.dictionary_encode()
        texts = keys.as_text(coded.dictionary)
        if field.dtype != "string":
            texts = pc.ascii_lpad(texts, 6 if field.largest > 2400 else 4, "0")
        for pattern, replacement in _CLOCKS:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        return sort_keys(texts, TimeFormat()).take(coded.indices)
    return sort_keys(cells, replace(field.time_format or TimeFormat(), nanoseconds=False))


def _numbers(cells: pa.Array, unit: str) -> np.ndarray:
    """Parses cells as float64, including `Q1` and `Jan`. Other text becomes NaN."""
    if not pa.types.is_large_string(cells.type):
        return arrays.numbers(cells).astype(np.float64)
    coded = cells.dictionary_encode()
    found = keys.as_numbers(pc.ascii_ltrim(coded.dictionary, "QW"))
    if unit == "month":
        names = pa.array([*MONTHS, *(name[:3] for name in MONTHS)], cells.type)
        named = arrays.numbers(pc.index_in(pc.ascii_lower(coded.dictionary), names)) % 12 + 1
        found = found.fill_null(pa.array(named, pa.float64()))
    return arrays.numbers(found.take(coded.indices))


def _start(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[us]").view(np.int64)
