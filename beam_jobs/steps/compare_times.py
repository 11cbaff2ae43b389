"""Compares the times in --where, as --order-by orders them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.errors import BuildError
from readers.faults import quote_cell, type_flag
from readers.values.dates import NUMBERS, YEAR_LAST_DIGITS
from readers.values.text import matches
from readers.values.times import (
    OWN_CLOCK,
    ParsedTimes,
    TimeFormat,
    infer_time_format,
    is_time,
    time_stats,
)


@dataclass(frozen=True)
class Times:
    """A column of times. A constant is held as a column with one row."""

    name: str
    values: pa.Array
    format: TimeFormat
    is_constant: bool = False

    @cached_property
    def parsed(self) -> ParsedTimes:
        return ParsedTimes(self.values)

    @cached_property
    def is_time(self) -> np.ndarray:
        return self.parsed.readable(self.format.order)[self.parsed.rows]

    @cached_property
    def is_other(self) -> np.ndarray:
        """A mask of the rows that have neither a time nor a missing value."""
        return ~self.is_time & ~self.parsed.is_gap[self.parsed.rows]

    def seconds(self, clock: str) -> np.ndarray:
        """Returns each row's whole seconds since 1970 on this clock, if its time has a zone."""
        seconds = self.parsed.seconds(self.format.order)
        if clock == OWN_CLOCK:
            seconds = seconds + self.parsed.offset
        elif clock != "UTC" and self.format.clocks:
            try:
                local = pc.local_timestamp(pa.array(seconds, pa.timestamp("s", clock)))
            except pa.ArrowInvalid:
                raise BuildError(
                    f'--where: the zone "{clock}" of column "{self.name}" is not known here. Give '
                    "the constant an offset, as in '2020-12-31 23:59+01:00'."
                ) from None
            seconds = arrays.numbers(local.cast(pa.int64()))
        return seconds[self.parsed.rows]


def compare_times(left: Any, test: Callable[..., pa.Array], right: Any) -> pa.Array | None:
    """Applies a test such as `pc.less`, or returns None unless both sides are times.

    An ordering test gives null for a cell that is not a time.
    """
    is_equality = test is pc.equal
    one, other = _as_times(left, right, is_equality), _as_times(right, left, is_equality)
    if not (one and other) or (is_equality and _equal_as_text(one, other)):
        return None
    if one.format.is_unread or other.format.is_unread:
        return _as_text(one, test, other) if one.format.is_sure or other.format.is_sure else None
    if doubt := one.format.doubt or other.format.doubt:
        raise BuildError(doubt)
    are_times = one.is_time & other.is_time
    first, *others = (
        arrays.numbers(test(_signs(one, other, clock), 0)) & are_times
        for clock in _clocks(one, other)
    )
    if any((each != first).any() for each in others):
        raise _unlike(one, other, "a time zone, and the result depends on the zone of the other")
    if is_equality and one.is_other.any() and other.is_other.any():  # "TBD" equals "TBD"
        return pc.or_kleene(first, pc.equal(one.values, other.values)).fill_null(False)
    return pa.array(first, mask=None if is_equality else one.is_other | other.is_other)


def _as_times(side: Any, other: Any, is_equality: bool) -> Times | None:
    """Returns one side as `Times`, or None. A constant is parsed in the other side's format."""
    if not (isinstance(side, str) and side and isinstance(other, Times)):
        return side if isinstance(side, Times) else None
    if other.format.is_sure and not (is_equality or is_time(side)):
        raise BuildError(
            f'--where: column "{other.name}" holds times, but {side!r} is not a time. Write it '
            f"like '2020-12-31 23:59', or compare text with {type_flag(other.name, 'string')}."
        )
    return _constant(side, other.format) if is_time(side) else None


@lru_cache(1024)
def _constant(text: str, beside: TimeFormat) -> Times:
    stats = time_stats(values := pa.array([text]))
    fits = not stats.has(f"not {beside.order}")
    found = infer_time_format("--where", stats, beside if fits else None)
    return Times(text, values, found, is_constant=True)


def _as_text(one: Times, test: Callable[..., pa.Array], other: Times) -> pa.Array:
    """Compares an unparsed column with a time as text. Raises unless both start with a year."""
    column, time = (one, other) if one.format.is_unread else (other, one)
    model = time.name if time.is_constant and time.name[:4].isdigit() else "2020-12-31"
    start = "^" + re.sub(r"\d", r"\\d", re.escape(model))
    fits, also = (matches(each.parsed.text, start)[each.parsed.rows] for each in (one, other))
    is_given = (one.is_time | one.is_other) & (other.is_time | other.is_other)
    if len(rows := np.flatnonzero(is_given & ~(fits & also))):
        cell = quote_cell(column.values[rows[0]].as_py())
        raise BuildError(
            f'--where: in column "{column.name}", {cell} can\'t be read as a time.\nWrite times '
            f"such as 2020-12-31 23:59, or compare text with {type_flag(column.name, 'string')}."
        )
    first, second = (each.name if each.is_constant else each.values for each in (one, other))
    return pc.and_(test(first, second).fill_null(False), is_given)


def _equal_as_text(*sides: Times) -> bool:
    """Whether to compare the sides as text, since they may be names such as version 1.2.10."""
    return any(each.format.equals_as_text for each in sides) or all(
        each.parsed.spelled(NUMBERS, YEAR_LAST_DIGITS)[0] if each.is_constant else each.format.doubt
        for each in sides
    )


def _clocks(one: Times, other: Times) -> tuple[str, ...]:
    """Returns the time zones in which to compare the sides. Raises if they are not comparable."""
    if (one.format.omits == "date") != (other.format.omits == "date"):
        raise _unlike(one, other, "a date")
    if bool(one.format.clocks) == bool(other.format.clocks):
        return ("UTC",)
    zoned, plain = (one, other) if one.format.clocks else (other, one)
    if zoned.is_constant:
        raise _unlike(one, other, "a time zone")
    # As in pandas, a constant is in the column's zone. Another column might also be in UTC.
    return zoned.format.clocks if plain.is_constant else (*zoned.format.clocks, "UTC")


def _signs(one: Times, other: Times, clock: str) -> np.ndarray:
    """Returns a negative, zero or positive number as `one` is before, at or after `other`."""
    seconds = one.seconds(clock) - other.seconds(clock)
    ours, theirs = (each.parsed.nanosecond[each.parsed.rows] for each in (one, other))
    return np.where(seconds == 0, ours - theirs, seconds)


def _unlike(one: Times, other: Times, lack: str) -> BuildError:
    return BuildError(
        f"--where can't compare {one.name!r} with {other.name!r}: only one has {lack}.\nWrite both "
        "in the same format, such as 2020-12-31 23:59, or with a zone 2020-12-31 23:59+01:00."
    )
