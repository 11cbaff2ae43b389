"""The first and last time of a split. Times are stored as the input wrote them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

from tfrecord_io.profile.sample import Sample

_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y-%m", "%m/%Y", "%d%m%Y", "%m%d%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %Y", "%b-%Y"),
    *(
        mark.join([*pair, year])
        for mark, pair, year in product("/.-", [("%d", "%m"), ("%m", "%d")], ["%Y", "%y"])
    ),
)
_CLOCKS = (
    "",
    " %H",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S.%f",
    " %H.%M.%S",
    " %I:%M %p",
    " %I:%M:%S %p",
)
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_EARLIEST_YEAR = 1800  # or 20120131 would be a day of the year 131


def first_and_last(sample: Sample, split: str) -> tuple[str, str] | None:
    """Returns None if the split has no times, or their order can't be told from their spelling."""
    features = sample.manifest.features
    names = [name for name, each in features.items() if each.role == "time" and not each.shape]
    names = _largest_unit_first(names, sample.manifest.options)
    columns = [sample.values[name][sample.rows[split]].tolist() for name in names]
    times = {" ".join(map(_text, parts)): parts for parts in set(zip(*columns, strict=True))}
    if not times:
        return None
    found = set(_ends(list(times)))
    if not found and all(features[name].dtype != "string" for name in names):
        found = {(min(times, key=times.__getitem__), max(times, key=times.__getitem__))}
    return found.pop() if len(found) == 1 else None


def _largest_unit_first(names: list[str], options: dict[str, Any]) -> list[str]:
    if all(name.lower() in _UNITS for name in names):
        return sorted(names, key=lambda name: _UNITS.index(name.lower()))
    given = str(options.get("split_by_time") or options.get("order_by")).split(",")
    return given if sorted(given) == sorted(names) else names


def _text(part: bytes | float) -> str:
    return part.decode(errors="replace") if isinstance(part, bytes) else str(part)


def _ends(texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields the first and the last of the texts, for each way in which all can be read."""
    readers: list[Callable[[str], datetime]] = [datetime.fromisoformat]
    for form in map("".join, product(_DATES, _CLOCKS)):
        readers.append(lambda text, form=form: datetime.strptime(text, form))  # type: ignore[misc]
    for read in readers:
        with suppress(ValueError, TypeError):  # the second, where only some times have a zone
            times = sorted(zip(map(read, texts), texts, strict=True))
            if times[0][0].year >= _EARLIEST_YEAR:
                yield times[0][1], times[-1][1]
                if read is readers[0]:
                    return
