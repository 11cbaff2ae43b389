"""Sort keys for columns of times or numbers.

`03/04/2020` can't be read alone, so each chunk gives `time_stats`, the format is inferred over
the whole input, and only then are keys made.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.errors import BuildError

_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? +")
_NAMED_DATES = (
    re.compile(r"(?P<y>\d{4})[ ./-](?P<m>[a-z]+)[ ./-](?P<d>\d\d?)"),
    re.compile(r"(?P<d>\d\d?)(st|nd|rd|th)?[ ./-]*(?P<m>[a-z]+)[ .,/-]*(?P<y>\d{4}|\d\d)"),
    re.compile(r"(?P<m>[a-z]+)[ ./-]+((?P<d>\d\d?)(st|nd|rd|th)?[ ,/-]+)?(?P<y>\d{4})"),
    re.compile(r"(?P<y>\d{4})[./-](?P<m>\d\d?)[./-](?P<d>\d\d?)"),
    re.compile(r"(?P<y>\d{4})[/-](?P<m>\d\d?)"),
)
_BARE_DATE = re.compile(r"(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)")
_DATE_AND_CLOCK = r"(?s)^(?P<date>.*?)(?:(?:^|[T_ ]|, )\s*(?P<clock>\d+:.*))?$"
_CLOCK = (
    r"(?i)^(?P<hour>\d{1,5}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>[01]\d)(?::?(?P<minutes>[0-5]\d))?)?)$"
)
_DAY = 86_400
_NANOSECOND_DAYS = 2**63 // (_DAY * 10**9) - 2  # how far from 1970 int64 nanoseconds reach

#: Traits that leave the order unknown if one column has both.
_CLASHES = (
    ("dated", "undated", "only one has a date"),
    ("zoned", "unzoned", "only one has a time zone"),
    ("minutes", "seconds", "the first may be hours or minutes"),
    ("nanoseconds", "distant", "nanoseconds are kept only for the years 1678 to 2261"),
)


@dataclass(frozen=True)
class TimeStats:
    """An example of each trait, such as "zoned", that some value has: the least, for stability."""

    examples: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TimeFormat:
    """How to read a column of times."""

    order: str = "dmy"  # of the numbers in a date such as 03/04/2020
    nanoseconds: bool = False  # otherwise keys count microseconds, which reach every year
    is_open: bool = field(default=False, compare=False)  # no date showed the order


def time_stats(values: pa.ChunkedArray) -> TimeStats:
    """Gathers what these strings show about their time format. Other strings are ignored."""
    times = _ParsedTimes(values)
    readable = {order: times.readable(order) for order in _ORDERS}
    known = np.logical_or.reduce(list(readable.values()))
    traits = {
        "dated": times.dated,
        "undated": ~times.dated,
        "zoned": times.zoned,
        "unzoned": ~times.zoned,
        "minutes": ~times.dated & ~times.has_seconds & (times.hour > 24),
        "seconds": ~times.dated & times.has_seconds,
        "nanoseconds": times.nanosecond % 1000 != 0,
        "distant": np.abs(times.days["dmy"]) > _NANOSECOND_DAYS,
    }
    for order in _ORDERS:
        traits[f"not {order}"] = ~readable[order]
        for other in _ORDERS:
            if order < other:
                traits[f"{order} {other}"] = times.days[order] != times.days[other]
    least = {name: pc.min(times.text.filter(known & has)).as_py() for name, has in traits.items()}
    return TimeStats({name: value for name, value in least.items() if value is not None})


def merge_time_stats(parts: Iterable[TimeStats]) -> TimeStats:
    examples: dict[str, str] = {}
    for part in parts:
        for trait, value in part.examples.items():
            examples[trait] = min(value, examples.get(trait, value))
    return TimeStats(examples)


def infer_time_format(column: str, stats: TimeStats) -> TimeFormat:
    """The one format that fits the whole column. Raises BuildError if none or several do."""
    seen = stats.examples
    for one, other, why in _CLASHES:
        if one in seen and other in seen:
            raise BuildError(
                f'column "{column}": "{seen[one]}" and "{seen[other]}" can\'t be put in order: '
                f"{why}.\nWrite all its times in one form, such as 2020-12-31 23:59:00."
            )
    remedy = "Write its dates as YYYY-MM-DD, such as 2020-12-31."
    orders = [order for order in _ORDERS if f"not {order}" not in seen]
    if not orders:
        raise BuildError(
            f'column "{column}" mixes date formats: "{seen["not dmy"]}" can\'t be day first, and '
            f'"{seen["not mdy"]}" can\'t be month first.\n{remedy}'
        )
    for other in orders[1:]:
        if value := seen.get(f"{orders[0]} {other}"):
            raise BuildError(
                f'column "{column}": "{value}" is ambiguous. It may be {_ORDERS[orders[0]]} or '
                f"{_ORDERS[other]}, and no other date settles which.\n{remedy}"
            )
    return TimeFormat(orders[0], "nanoseconds" in seen, is_open=len(orders) > 1)


def sort_keys(values: pa.Array | pa.ChunkedArray, time_format: TimeFormat | None) -> pa.Array:
    """Int64s that order as `values` do, null for what is no time. No format means numbers."""
    if time_format is None:
        return _number_keys(arrays.whole(values))
    times = _ParsedTimes(values)
    per_second = 10**9 if time_format.nanoseconds else 10**6
    seconds = times.days[time_format.order] * _DAY + times.second_of_day
    keys = seconds * per_second + times.nanosecond // (10**9 // per_second)
    return pa.array(keys, mask=~times.readable(time_format.order)).take(times.rows)


def _number_keys(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values.cast(pa.int64())
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    magnitudes = np.abs(numbers).view(np.int64)  # positive floats order as their bits do
    return pa.array(np.where(numbers < 0, -magnitudes, magnitudes), mask=np.isnan(numbers))


class _ParsedTimes:
    """The distinct values of a column, taken apart. Every array has an entry for each of them."""

    def __init__(self, values: pa.Array | pa.ChunkedArray) -> None:
        distinct = arrays.whole(values).cast(pa.large_string()).dictionary_encode()
        self.rows = distinct.indices
        self.text = pc.utf8_trim_whitespace(distinct.dictionary)
        dates, clocks = pc.extract_regex(self.text, _DATE_AND_CLOCK).flatten()
        self.dated, self.timed = _present(dates), _present(clocks)
        self._read_dates(dates.dictionary_encode())
        self._read_clocks(clocks.dictionary_encode())

    def readable(self, order: str) -> np.ndarray:
        return self._clock_fits & (self._date_fits[order] | ~self.dated)

    def _read_dates(self, dates: pa.DictionaryArray) -> None:
        # A year has few dates however many rows there are, so Python can afford to check each.
        texts, rows = dates.dictionary.to_pylist(), dates.indices.to_numpy()
        self.days, self._date_fits = {}, {}
        for order in _ORDERS:
            days = np.array([_day_number(text, order) for text in texts], float)[rows]
            self._date_fits[order] = ~np.isnan(days)
            self.days[order] = np.nan_to_num(days).astype(np.int64)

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
        self.second_of_day = clock - np.where(equals("sign", "-"), -zone, zone)
        # With no date it may be a duration, which can pass 24 hours.
        too_late = (twelve_hour & (hour > 12)) | (self.dated & (clock > _DAY))
        self._clock_fits = np.where(self.timed, ~equals("hour", "") & ~too_late, self.dated)


def _present(texts: pa.Array) -> np.ndarray:
    return pc.binary_length(texts).to_numpy() > 0


def _day_number(text: str, order: str) -> int | None:
    """Days since 1970, or None where `text` is no date in that order."""
    parts = _date_parts(_WEEKDAY.sub("", text.lower().strip()), order)
    if parts is None:
        return None
    year, month = int(parts["y"]), parts["m"]
    if len(parts["y"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX has it
    if len(month) >= 3:
        month = next((str(n) for n, name in enumerate(_MONTHS, 1) if name.startswith(month)), "")
    try:
        return (date(year, int(month), int(parts.get("d") or 1)) - date(1970, 1, 1)).days
    except ValueError:
        return None


def _date_parts(text: str, order: str) -> dict[str, str] | None:
    if bare := _BARE_DATE.fullmatch(text):
        parts = dict(zip(order, bare.groups(), strict=True))
        return parts if len(parts["y"]) > 1 else None
    matches = (pattern.fullmatch(text) for pattern in _NAMED_DATES)
    return next((match.groupdict() for match in matches if match), None)
