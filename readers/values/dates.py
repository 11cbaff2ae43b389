"""The spellings of a date, of a period such as a quarter, and of a number of days."""

import re
from datetime import date

#: The orders in which the numbers of a date such as 03/04/2020 may stand.
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH = f"(?P<m>(?:{'|'.join(name[:3] for name in MONTHS)})[a-z]*)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? +)?"
_DAY, _YEAR, _NEAR_YEAR = r"(?P<d>\d\d?)", r"(?P<y>\d{4})", r"(?:1[89]|20)\d\d"

# These patterns are of lower-case text, and mean the same to Python and Arrow.
#: The days of a duration, as pandas and Python write them.
DAYS = r"(?P<days>-?\d{1,6}) days?"
#: Excel's way to show a month. The number could also be a day.
SHORT_MONTH = rf"{_MONTH}[-'](?P<y>\d\d)"
#: 2019 and 20191231, and 31122019 or 12312019. A number may have lost a zero, or gained `.0`.
YEAR_FIRST_DIGITS = rf"(?P<y>{_NEAR_YEAR})(?:(?P<m>[01]\d)(?P<d>[0-3]\d))?"
YEAR_LAST_DIGITS = rf"(?P<first>[0-3]?\d)(?P<second>[0-3]\d)(?P<last>{_NEAR_YEAR})(?:\.0)?"
MONTH_POINT_YEAR = rf"(?P<m>[01]?\d)\.(?P<y>{_NEAR_YEAR})"
#: Three numbers, whose order the column must settle.
NUMBERS = r"(?P<first>\d\d?)[./-](?P<second>\d\d?)[./-](?P<last>\d{4}|\d\d)"
_SPELLINGS = (
    rf"{_YEAR}[./-](?P<m>\d\d?)[./-]{_DAY}(?:/\d{{4}}-\d\d-\d\d)?",  # pandas gives a week's end too
    NUMBERS,
    rf"{_YEAR}[ ./-]{_MONTH}(?:[ ./-]{_DAY})?",
    rf"{_DAY}(?:st|nd|rd|th)?[ ./-]*{_MONTH}[ .,/-]*(?P<y>\d{{4}}|\d\d)",
    rf"{_MONTH}[ ./-]+(?:{_DAY}(?:st|nd|rd|th)?[ ,/-]+)?{_YEAR}",
    rf"{_YEAR}(?:[/-]|[ -]?m)(?P<m>\d\d?)",
    rf"(?P<m>\d\d?)[/-]{_YEAR}",
    rf"{_YEAR}年(?P<m>\d\d?)月(?:{_DAY}日)?",
    rf"{_YEAR}[ /-]?q(?P<quarter>\d)",
    rf"q(?P<quarter>\d)[ /-]?{_YEAR}",
    rf"{_YEAR}[ -]?w(?P<week>\d\d?)(?:-(?P<weekday>\d))?",
    *(SHORT_MONTH, MONTH_POINT_YEAR, YEAR_FIRST_DIGITS, YEAR_LAST_DIGITS, DAYS),
)
_COMPILED = [re.compile(_WEEKDAY + each, re.ASCII) for each in _SPELLINGS]


def any_of(*spellings: str) -> str:
    """Returns the pattern of a whole text that has one of these spellings."""
    return re.sub(r"\?P<\w+>", "?:", f"^{_WEEKDAY}(?:{'|'.join(spellings)})$")


ANY_DATE = any_of(*_SPELLINGS)


def _parts(text: str) -> dict[str, str]:
    return next((found.groupdict() for each in _COMPILED if (found := each.fullmatch(text))), {})


def period(text: str) -> str:
    """Returns the finest part that a date names: "d" for a day, "week", "m", "quarter" or "y"."""
    parts = _parts(text)
    return next((part for part in ("d", "week", "m", "quarter", "y") if parts.get(part)), "d")


def day_number(text: str, order: str) -> int | None:
    """Returns the days from 1970 to a date or a period's start, or None if `text` is neither."""
    if not (parts := _parts(text)):
        return None
    if "days" in parts:
        return int(parts["days"])
    if "first" in parts:
        parts = dict(zip(order, parts.values(), strict=True))
    try:
        return (_first_day(parts) - date(1970, 1, 1)).days
    except ValueError:
        return None


def _first_day(parts: dict[str, str]) -> date:
    """Returns the first day of the date or period. Raises ValueError if it is invalid."""
    year, month = int(parts["y"]), parts.get("m") or "1"
    if len(parts["y"]) == 1:
        raise ValueError("a year has two or four digits")
    if len(parts["y"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX has it
    if "week" in parts:
        return date.fromisocalendar(year, int(parts["week"]), int(parts["weekday"] or 1))
    if "quarter" in parts:
        return date(year, 3 * int(parts["quarter"]) - 2, 1)
    if month.isalpha():
        month = next((str(n) for n, name in enumerate(MONTHS, 1) if name.startswith(month)), "")
    return date(year, int(month), int(parts.get("d") or 1))
