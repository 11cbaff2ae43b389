"""Reads columns of times, and makes sort keys of times or numbers.

`03/04/2020` can't be read alone, so each chunk gives `time_stats`, the format is inferred over
the whole input, and only then are keys made.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.values import dates
from readers.values.dates import ORDERS, any_of
from readers.values.numbers import without_wide_forms
from readers.values.text import matches
from tfrecord_io.cells.numbers import MISSING_WORDS, NUMBER

#: Among `TimeFormat.clocks`, the one that each time's own offset from UTC shows.
OWN_CLOCK = "own"

_DATE_AND_CLOCK = r"(?s)^(?P<date>.*?)(?:(?:^|[T_ ]|, )\s*\+?(?P<clock>\d+:.*))?$"
_CLOCK = (
    r"(?i)^(?P<hour>\d{1,5}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>[01]\d)(?::?(?P<minutes>[0-5]\d))?)?)$"
)
_DIGITS_AND_CLOCK = r"([0-3]?\d[0-3]\d(?:1[89]|20)\d\d)([0-2]\d)([0-5]\d)"  # 311220192300
#: Clocks with no colon, and how to give them one.
_BASIC_CLOCKS = (
    (r"^(\d{4}-\d\d-\d\d[T ]\d\d)$", r"\1:00"),
    (r"^(\d{8}T\d\d)(\d\d)(\d\d)", r"\1:\2:\3"),
    (rf"^{_DIGITS_AND_CLOCK}$", r"\1 \2:\3"),
    (rf"^{_DIGITS_AND_CLOCK}([0-5]\d)$", r"\1 \2:\3:\4"),
)
_HOUR, _DAY = 3600, 86_400
_NANOSECOND_DAYS = 2**63 // (_DAY * 10**9) - 2  # how far from 1970 int64 nanoseconds reach
_DAYS_TO_2000, _DAYS_TO_2050 = 10_957, 29_220
_LONGEST = 64  # bytes of a text that may be a time
_GAPS = ("", "NaT", *MISSING_WORDS)
#: A year and its month or week, as in 2018.9 and 2018.10; or else a plain decimal.
_YEAR_AND_PART = r"(1[89]|20)\d\d\.([1-9]|[1-4]\d|5[0-3])"
_PARTS = {"short part": "[2-9]", "long part": "1[0-2]", "ninth": "9", "tenth": "1"}
_YEAR_LAST = dates.YEAR_LAST_DIGITS, dates.MONTH_POINT_YEAR
_DIGITS = dates.YEAR_FIRST_DIGITS, rf"{_DIGITS_AND_CLOCK}(\d\d)?"
_NUMERIC_TIME = re.compile(any_of(*_YEAR_LAST, *_DIGITS, _YEAR_AND_PART))

#: Traits that leave the order unknown if one column has both.
_CLASHES = (
    ("dated", "undated", "only one has a date"),
    ("zoned", "unzoned", "only one has a time zone"),
    ("minutes", "seconds", "the first may be hours or minutes"),
    ("nanoseconds", "distant", "nanoseconds are kept only for the years 1678 to 2261"),
)


@dataclass(frozen=True)
class TimeStats:
    """The smallest example of each trait, such as "zoned", that a column's times have."""

    examples: dict[str, str] = field(default_factory=dict)
    majority: int = 0  # the cells that are times, less those that are other values
    offsets: frozenset[int] = frozenset()  # from UTC, in seconds
    zones: frozenset[str] = frozenset()  # that a format has named, and converted to UTC

    def has(self, *traits: str) -> bool:
        return all(trait in self.examples for trait in traits)

    @property
    def only_times(self) -> bool:
        return self.has("time") and not self.has("other")


@dataclass(frozen=True)
class TimeFormat:
    """How to read a column of times."""

    order: str = "dmy"  # of the numbers in a date such as 03/04/2020
    nanoseconds: bool = False  # otherwise keys count microseconds, which reach every year
    is_open: bool = field(default=False, compare=False)  # no date showed the order
    doubt: str = ""  # the error to raise, if no reading or several fit the column
    #: What the spelling leaves out: "date", "zone", or with `Jul-18`, "day or year".
    omits: str = ""
    #: Where the times have zones, those in which a time that has none may be meant.
    clocks: tuple[str, ...] = ()
    is_sure: bool = False  # most cells are times
    #: The error for an append, if these times can't be ordered among those of its dataset.
    unlike: str = ""
    is_duration: bool = False  # some count their days, so they don't start again at midnight
    equals_as_text: bool = False  # its cells may be names: 2020-Q1 is then not 2020-01
    is_unread: bool = False  # the column is text that can't be read as times


def time_stats(values: pa.Array | pa.ChunkedArray, zone: str | None = None) -> TimeStats:
    """Gathers what these strings or numbers show about their time format."""
    times = ParsedTimes(values)
    readable = {order: times.readable(order) for order in ORDERS}
    known = np.logical_or.reduce(list(readable.values()))
    traits = {
        "time": known,
        "no number": ~matches(times.text, f"^{NUMBER}$"),
        "dated": times.dated,
        "undated": ~times.dated,
        "zoned": times.zoned,
        "unzoned": ~times.zoned,
        "minutes": ~times.dated & ~times.has_seconds & (times.hour > 24),
        "seconds": ~times.dated & times.has_seconds,
        "nanoseconds": times.nanosecond % 1000 != 0,
        "distant": np.abs(times.days["dmy"]) > _NANOSECOND_DAYS,
        "duration": times.spelled(dates.DAYS),
        "short month": times.spelled(dates.SHORT_MONTH),
        "year last": times.spelled(*_YEAR_LAST),
    }
    short_year = times.dated & ~times.spelled(r".*\d{4}.*")
    for order in ORDERS:
        traits[f"not {order}"] = ~readable[order]
        traits[f"1900s {order}"] = short_year & (times.days[order] < _DAYS_TO_2000)
        traits[f"2050s {order}"] = short_year & (times.days[order] >= _DAYS_TO_2050)
        for other in ORDERS:
            if order < other:
                traits[f"{order} {other}"] = times.days[order] != times.days[other]
    traits |= {f"period {each}": times.periods == each for each in np.unique(times.periods)}
    traits = {name: known & has for name, has in traits.items()}
    is_part = matches(times.text, f"^{_YEAR_AND_PART}$")
    traits |= {
        "other": ~known & ~times.is_gap,
        "no part": ~is_part & ~times.is_gap,
        **{name: is_part & matches(times.text, rf"\.{end}$") for name, end in _PARTS.items()},
    }
    least = {n: pc.min(times.text.filter(has)).as_py() for n, has in traits.items() if has.any()}
    offsets = np.unique(times.offset[traits["zoned"]]).tolist()
    majority = int(known[times.rows].sum() - traits["other"][times.rows].sum())
    places = (frozenset(), frozenset([zone])) if zone else (frozenset(offsets), frozenset())
    return TimeStats(least, majority, *places)


def number_time_stats(values: pa.Array) -> TimeStats:
    """Like `time_stats`, for numbers. Stops early if the first number can't be a time."""
    first = without_wide_forms(values.drop_null()[:1].cast(pa.large_string())).to_pylist()
    if all(_NUMERIC_TIME.match(each.strip()) or each in _GAPS for each in first):
        return time_stats(values)
    return TimeStats(dict.fromkeys(("other", "no part"), first[0]), values.null_count - len(values))


def merge_time_stats(parts: Iterable[TimeStats]) -> TimeStats:
    total = TimeStats()
    for part in (part for part in parts if part.examples):
        least = {name: min(v, total.examples.get(name, v)) for name, v in part.examples.items()}
        places = total.offsets | part.offsets, total.zones | part.zones
        total = TimeStats(total.examples | least, total.majority + part.majority, *places)
    return total


def infer_time_format(subject: str, stats: TimeStats, had: TimeFormat | None = None) -> TimeFormat:
    """Returns the one format that fits all the times, or else a format with a `doubt`.

    `subject` is what a message calls the times. They follow the order of `had`, if it has one.
    """
    orders = [order for order in ORDERS if not stats.has(f"not {order}")]
    orders = [had.order] if had and not had.is_open else orders
    # Offsets an hour apart are one place's summer and winter. Others may mean local time or UTC.
    own = () if not stats.offsets else (OWN_CLOCK,)
    is_spread = max(stats.offsets, default=0) - min(stats.offsets, default=0) > _HOUR
    omissions = {"undated": "date", "short month": "day or year", "unzoned": "zone"}
    return TimeFormat(
        order=next(iter(orders), "dmy"),
        nanoseconds=stats.has("nanoseconds"),
        is_open=len(orders) != 1,
        doubt=_doubt(subject, stats, orders),
        omits=next((what for trait, what in omissions.items() if stats.has(trait)), ""),
        clocks=(*sorted(stats.zones), *own, *(["UTC"] if is_spread else [])),
        is_sure=stats.majority > 0,
        is_duration=stats.has("duration"),
        equals_as_text=stats.majority <= 0 or sum("period" in each for each in stats.examples) > 1,
    )


def _doubt(subject: str, stats: TimeStats, orders: list[str]) -> str:
    """Returns why the times can't be read, given the orders that fit them all; or else ""."""
    seen, remedy = stats.examples, "Write its dates as YYYY-MM-DD, such as 2020-12-31."
    century = "a two-digit year could be in either century"
    centuries = [(f"2050s {order}", f"1900s {order}", century) for order in orders[:1]]
    for one, other, why in (*_CLASHES, *centuries):
        if stats.has(one, other):
            return (
                f'{subject}: "{seen[one]}" and "{seen[other]}" can\'t be put in order: '
                f"{why}.\nWrite all its times in the same format, such as 2020-12-31 23:59:00."
            )
    if not orders:
        return (
            f'{subject} mixes date formats: "{seen["not dmy"]}" can\'t be day first, and '
            f'"{seen["not mdy"]}" can\'t be month first.\n{remedy}'
        )
    for other in orders[1:]:
        if value := seen.get(f"{orders[0]} {other}"):
            return (
                f'{subject}: "{value}" is ambiguous. It may be {ORDERS[orders[0]]} or '
                f"{ORDERS[other]}, and no other date settles which.\n{remedy}"
            )
    return ""


@cache
def is_time(text: str) -> bool:
    """Whether a text is a valid time in any day, month and year order."""
    times = ParsedTimes(pa.array([text]))
    return any(times.readable(order)[0] for order in ORDERS)


def sort_keys(values: pa.Array | pa.ChunkedArray, time_format: TimeFormat | None) -> pa.Array:
    """Returns int64 sort keys, with null for invalid times. With no format, sorts numbers."""
    if time_format is None:
        return _number_keys(arrays.whole(values))
    times, order = ParsedTimes(values), time_format.order
    per_second = 10**9 if time_format.nanoseconds else 10**6
    keys = times.seconds(order) * per_second + times.nanosecond // (10**9 // per_second)
    return pa.array(keys, mask=~times.readable(order)).take(times.rows)


def _number_keys(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values.cast(pa.int64())
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    magnitudes = np.abs(numbers).view(np.int64)  # positive floats order as their bits do
    return pa.array(np.where(numbers < 0, -magnitudes, magnitudes), mask=np.isnan(numbers))


class ParsedTimes:
    """A column's distinct values, parsed as times. Every array has one entry for each value."""

    def __init__(self, values: pa.Array | pa.ChunkedArray) -> None:
        distinct = arrays.whole(values).cast(pa.large_string()).fill_null("").dictionary_encode()
        self.rows = arrays.numbers(distinct.indices)  # the place of each row's value
        text = pc.utf8_trim_whitespace(without_wide_forms(distinct.dictionary))
        self.text = pc.if_else(pc.greater(pc.binary_length(text), _LONGEST), "...", text)
        self.is_gap = np.asarray(pc.is_in(self.text, pa.array(_GAPS, text.type)))
        days, clocks = _dates_and_clocks(self.text)
        lowered = pc.ascii_lower(pc.ascii_trim(days, " "))
        self._dates = pc.if_else(matches(lowered, dates.ANY_DATE), lowered, "").dictionary_encode()
        self._has_days, self.timed = (pc.binary_length(x).to_numpy() > 0 for x in (days, clocks))
        self.dated = self._has_days & ~self.spelled(dates.DAYS)
        self._read_dates()
        self._read_clocks(clocks.dictionary_encode())

    def readable(self, order: str) -> np.ndarray:
        """Returns a mask of the values that are times, if their dates are in this order."""
        return self._clock_fits & (self._date_fits[order] | ~self._has_days)

    def seconds(self, order: str) -> np.ndarray:
        """Returns the whole seconds since 1970, in UTC where a time has a zone."""
        return self.days[order] * _DAY + self._second_of_day

    def spelled(self, *spellings: str) -> np.ndarray:
        """Returns a mask of the values whose date has one of these spellings."""
        return matches(self._dates.dictionary, any_of(*spellings))[self._dates.indices]

    def _read_dates(self) -> None:
        # A year has few dates however many rows there are, so Python can afford to check each.
        texts, rows = self._dates.dictionary.to_pylist(), self._dates.indices.to_numpy()
        self.periods = np.array([dates.period(text) for text in texts], str)[rows]
        self.days, self._date_fits = {}, {}
        for order in ORDERS:
            days = np.array([dates.day_number(text, order) for text in texts], float)
            self._date_fits[order] = ~np.isnan(days)[rows]
            self.days[order] = np.nan_to_num(days).astype(np.int64)[rows]

    def _read_clocks(self, clocks: pa.DictionaryArray) -> None:
        parts, rows = pc.extract_regex(clocks.dictionary, _CLOCK), clocks.indices.to_numpy()

        def text(name: str) -> pa.Array:
            return pc.struct_field(parts, name).fill_null("")

        def number(digits: pa.Array) -> np.ndarray:
            return pc.ascii_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()[rows]

        def equals(name: str, value: str) -> np.ndarray:
            return np.asarray(pc.equal(pc.ascii_lower(text(name)), value))[rows]

        hour, twelve_hour = number(text("hour")), ~equals("half", "")
        self.hour = np.where(twelve_hour, hour % 12 + 12 * equals("half", "p"), hour)
        self.zoned, self.has_seconds = ~equals("zone", ""), ~equals("second", "")
        self.nanosecond = number(pc.ascii_rpad(text("fraction"), 9, "0"))
        clock = (self.hour * 60 + number(text("minute"))) * 60 + number(text("second"))
        zone = (number(text("hours")) * 60 + number(text("minutes"))) * 60
        self.offset = np.where(equals("sign", "-"), -zone, zone)  # seconds ahead of UTC
        self._second_of_day = clock - self.offset
        # With no date it may be a duration, which can pass 24 hours.
        unfit = (twelve_hour & (hour > 12)) | (self.dated & (clock > _DAY))
        unfit |= self.timed & self.spelled(dates.SHORT_MONTH)  # then that number is a day
        self._clock_fits = np.where(self.timed, ~equals("hour", "") & ~unfit, self._has_days)


def _dates_and_clocks(texts: pa.Array) -> list[pa.Array]:
    """Splits each text into a date and a time of day, with fast paths for common forms."""
    if matches(texts, r"^(?:\d{4}-\d\d-\d\d(?:[T ]\d+:.*)?)?$").all():
        return [pc.utf8_slice_codeunits(texts, 0, 10), pc.utf8_slice_codeunits(texts, 11)]
    for pattern, replacement in _BASIC_CLOCKS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    if ord(":") not in arrays.octets(texts):
        return [texts, pc.utf8_slice_codeunits(texts, 0, 0)]
    return list(pc.extract_regex(texts, _DATE_AND_CLOCK).flatten())
