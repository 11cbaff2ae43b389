"""A flag's value, from the command line's text or from its natural form in Python or TOML.

Each function raises ValueError with the end of a sentence that starts with the flag and value.
"""

import csv
import math
import os
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from readers.options import FRAME

Pairs = tuple[tuple[str, Any], ...]

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
#: The units of --max-gap, in seconds. A month counts as 31 days, and a year as 366.
_TIME_UNITS = (
    *(("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s sec second seconds", 1)),
    *(("min m minute minutes", 60), ("h hr hour hours", 3600), ("d day days", 86_400)),
    *(
        ("w week weeks", 7 * 86_400),
        ("mo month months", 31 * 86_400),
        ("y year years", 366 * 86_400),
    ),
)
#: Arrow's stream interface; then what Arrow's datasets and scanners, and lazy frames, have for it.
_FRAME_METHODS = ("__arrow_c_stream__", "to_batches", "collect_batches")


class Repeated(list[Any]):
    """The values of a flag that may stand several times on the command line."""


class InMemory(str):
    """A frame or a function, given as an option's value. The text is what a manifest records."""

    value: Any

    @classmethod
    def of(cls, name: str, value: Any) -> "InMemory":
        named = cls(name)
        named.value = value
        return named


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise ValueError("should be a single string")
    return str(value)


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, list | tuple) else [value]))


def sources(value: Any) -> tuple[str, ...]:
    """Converts one input or several, each a pattern or a frame."""
    return tuple(map(_source, value if isinstance(value, list | tuple) else [value]))


def _source(value: Any) -> str:
    if isinstance(value, InMemory):
        return value
    if any(hasattr(type(value), method) for method in _FRAME_METHODS):
        return InMemory.of(FRAME, value)
    try:
        return text(value)
    except ValueError:
        raise ValueError("should be a path, or a pandas, Polars or Arrow frame") from None


def function(value: Any) -> str:
    """Accepts a function, or its name as MODULE:NAME or FILE.py:NAME, without importing it."""
    if callable(value):
        return InMemory.of(f"<function {getattr(value, '__name__', type(value).__name__)}>", value)
    if not (isinstance(value, InMemory) or re.fullmatch(r".+:\w+", text(value))):
        raise ValueError("should be MODULE:NAME, FILE.py:NAME or, in Python, a function")
    return value if isinstance(value, str) else text(value)


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("should be true or false")
    return value


def whole(value: Any) -> int:
    if not re.fullmatch(r"\d[\d_]*", str(value)):
        raise ValueError("should be a whole number, 0 or more")
    return int(value)


def count(value: Any) -> int:
    if not re.fullmatch(r"0*[1-9][\d_]*", str(value)):
        raise ValueError("should be a whole number, 1 or more")
    return int(value)


def size(value: Any) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]i?)?b?", text(value).lower())
    if not found or float(found[1]) * _UNITS[found[2] or ""] < 1:
        raise ValueError("should be a size such as 128MB")
    return int(Fraction(found[1]) * _UNITS[found[2] or ""])


def names(value: Any) -> tuple[str, ...]:
    """Splits text at the commas that are not in quotes. A list is taken as it is."""
    if isinstance(value, Repeated):
        return tuple(name for entry in value for name in names(entry))
    if isinstance(value, str):
        return tuple(next(csv.reader([value], skipinitialspace=True)))
    return texts(value)


def comma_list(value: Any) -> str:
    """Joins names with commas. They are split later, since a column name may hold a comma."""
    return ",".join(dict.fromkeys(texts(value)))


def gap(value: Any) -> str:
    if (given := text(value).strip()).lower() == "none":
        return "none"
    gap_size(given)
    return given


def gap_size(gap: str) -> tuple[float, bool]:
    """Parses a gap. Returns its size, in seconds if it has a unit, and whether it has a unit."""
    found = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) ?([a-zA-Z]*)", gap)
    unit = found[2] if found and found[2] == "M" else found and found[2].lower()
    units = {word: seconds for words, seconds in _TIME_UNITS for word in words.split()}
    if not (found and 0 < float(found[1]) < math.inf and (not unit or unit in units)):
        raise ValueError(
            "should be a positive duration such as 30s, 15min, 2h, 7d or 1mo, a positive number in "
            "the units of the time column, or none"
        )
    return float(found[1]) * units.get(unit or "", 1), bool(unit)


def gap_text(size: float, is_time: bool) -> str:
    """Writes a gap as --max-gap takes it."""
    fitting = [(words, seconds) for words, seconds in _TIME_UNITS[:-3] if seconds <= size]
    words, seconds = (fitting or _TIME_UNITS[:1])[-1] if is_time else ("", 1)
    return f"{size / seconds:.3g}{words.partition(' ')[0]}"


def name_or_names(value: Any) -> str | tuple[str, ...]:
    """Keeps one value whole, since a name may hold a comma. Splits several as `names` does."""
    given = texts(value)
    return given[0] if len(set(given)) == 1 else names(value)


def pairs(value: Any, cut: Callable[[str, str, int], list[str]] = str.split) -> Pairs:
    """Converts NAME=VALUE, a list of those or of two-item lists, or a mapping."""
    if isinstance(value, Mapping):
        value = list(value.items())
    entries = value if isinstance(value, list | tuple) else [value]
    split = [cut(entry, "=", 1) if isinstance(entry, str) else entry for entry in entries]
    if not all(isinstance(entry, list | tuple) and len(entry) == 2 for entry in split):
        raise ValueError("should have the form NAME=VALUE")
    return tuple((text(name), given) for name, given in split)


def text_by_name(value: Any) -> dict[str, str]:
    return {name: text(given) for name, given in pairs(value)}


def types(value: Any) -> dict[str, str]:
    """Converts COL=TYPE. The column's name may hold an equals sign, since no type does."""
    return {name: text(given) for name, given in pairs(value, str.rsplit)}


def names_by_name(value: Any) -> dict[str, tuple[str, ...]]:
    return {name: names(given) for name, given in pairs(value)}


def patterns_by_name(value: Any) -> Pairs:
    return tuple((name, pattern) for name, given in pairs(value) for pattern in sources(given))


def shapes(value: Any) -> dict[str, tuple[int | None, ...]]:
    def shape(given: Any) -> tuple[int | None, ...]:
        sizes = names(given)
        if not re.fullmatch(r"(-1|[1-9]\d*)(,[1-9]\d*)*", ",".join(sizes)):
            raise ValueError("should have sizes such as -1,6, of which only the first may be -1")
        return tuple(None if size == "-1" else int(size) for size in sizes)

    return {name: shape(given) for name, given in pairs(value, str.rsplit)}


def shares(value: Any) -> dict[str, Fraction]:
    """Converts fractions or percentages to shares that sum to exactly 1."""
    entries = pairs(names(value) if isinstance(value, str) else value)
    try:
        given = {name.strip(): Fraction(text(share).rstrip("%")) for name, share in entries}
    except (ValueError, ZeroDivisionError):
        raise ValueError("should have a number for each split") from None
    if len(given) < len(entries) or min(given.values(), default=0) <= 0:
        raise ValueError("should name each split once, with a share above 0")
    total = sum(given.values(), Fraction())
    if min(abs(total - 1), abs(total - 100)) > 1e-6:
        raise ValueError(f"should sum to 1 or to 100, but sums to {float(total):g}")
    return {name: share / total for name, share in given.items()}
