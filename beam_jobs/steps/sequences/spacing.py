"""Measures the usual time between the steps of sequences."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.counting.sparse_counts import SparseCounts, total
from beam_jobs.examples.schema import Field
from readers import arrays

#: Jumps count as equal within this share, so months do, and so do the ticks of an unsteady clock.
_ALIKE = 1 / 8
_ROUNDED_BITS = 10  # of a float32 jump, before jumps are counted
_DAY = 86_400

#: The ways to read integers, each with the seconds in its last unit. From 201812 to 201901 may be
#: one month. The way that makes the most jumps equal is taken, or the first of several.
FORMS = {
    "month": 31 * _DAY,
    "week": 7 * _DAY,
    "day": _DAY,
    "quarter": 92 * _DAY,
    "%Y%m%d": _DAY,
    "%Y%m%d%H": 3600,
    "%Y%m%d%H%M": 60,
    "%Y%m%d%H%M%S": 1,
    "": 0,  # plain numbers
    "%H%M": 60,
    "%H%M%S": 1,
}
#: For the forms that are a year and one part of it: what the year is multiplied by, and its parts.
_OF_YEAR = {"month": (100, 12), "week": (100, 52.2), "day": (1000, 365.25), "quarter": (10, 4)}


class Spacing(NamedTuple):
    """The usual time between steps, over all the sequences of a build."""

    usual: float  # the jump that most steps share, or 0 if they are not equally spaced
    form: str  # in FORMS


def jumps(times: np.ndarray, field: Field, form: str = "") -> np.ndarray:
    """Returns the distance between consecutive sort keys, in seconds or in the column's units."""
    if field.time_kind == "float64":  # its keys are the bits of its numbers
        return np.abs(np.diff(np.abs(times).view(np.float64) * np.sign(times)))
    found = np.abs(np.diff(times)).astype(np.float64)
    if field.time_kind == "time":
        return found / (1e9 if field.time_format and field.time_format.nanoseconds else 1e6)
    return np.fmin(found, np.round(np.abs(np.diff(_read_as(times, form))))) if form else found


def count_jumps(owners: np.ndarray, times: np.ndarray, field: Field) -> SparseCounts:
    """Counts the time gaps of each size within sequences, for each form that fits all times."""
    order, counted = np.lexsort((times, owners)), []
    times, within = times[order], np.diff(owners[order]) == 0
    may_be_digits = field.time_kind == "int64" and not 0 < field.largest < 1000
    for number, form in enumerate(FORMS):
        if not form or (may_be_digits and _fits(times[:256], form) and _fits(times, form)):
            bits = jumps(times, field, form)[within].astype(np.float32).view(np.int32)
            rounded = (bits.astype(np.int64) + (1 << _ROUNDED_BITS - 1)) >> _ROUNDED_BITS
            counted.append(SparseCounts.of(number << 32 | rounded))
    return total(counted)


def spacing(counted: SparseCounts) -> Spacing:
    """Returns the spacing, given the total of `count_jumps`."""
    numbers, rounded = np.divmod(counted.keys, 1 << 32)
    all_sizes = (rounded << _ROUNDED_BITS).astype(np.int32).view(np.float32)
    steps, most, found = counted.counts[numbers == list(FORMS).index("")].sum(), 0, Spacing(0.0, "")
    for number, form in enumerate(FORMS):
        sizes, counts = all_sizes[numbers == number], counted.counts[numbers == number]
        if counts.sum() == steps > 0:
            median = sizes[np.searchsorted(counts.cumsum(), steps / 2)]
            alike = counts * (np.abs(sizes - median) <= _ALIKE * median)
            if alike.sum() > most:
                most, usual = alike.sum(), float(np.average(sizes, weights=alike))
                found = Spacing(usual if 2 * most > steps else 0.0, form)
    return found


def _fits(digits: np.ndarray, form: str) -> bool:
    return not np.isnan(_read_as(digits, form)).any()


def _read_as(digits: np.ndarray, form: str) -> np.ndarray:
    """Parses digits as times in the form's smallest unit, with NaN where they don't fit."""
    if form in _OF_YEAR:
        (years, parts), count = np.divmod(digits, _OF_YEAR[form][0]), _OF_YEAR[form][1]
        fits = (years >= 1000) & (years < 3000) & (parts >= 1) & (parts < count + 1)
        return np.where(fits, years * count + parts, np.nan)
    texts = pc.ascii_lpad(pa.array(digits).cast(pa.string()), len(date.max.strftime(form)), "0")
    seconds = pc.strptime(texts, form, "s", error_is_null=True).cast(pa.int64())
    return arrays.numbers(seconds) / FORMS[form]
