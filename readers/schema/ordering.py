"""Decides whether a column that a flag orders or compares holds times, numbers or text."""

from dataclasses import replace

from readers.errors import BuildError
from readers.faults import type_flag
from readers.schema.inference import ColumnCast
from readers.schema.stats import ColumnStats
from readers.values.times import TimeFormat, infer_time_format
from tfrecord_io.schema import DType


def with_times(
    name: str,
    cast: ColumnCast,
    stats: ColumnStats,
    is_ordered: bool,
    is_compared: bool,
    declared: str | None,
) -> ColumnCast:
    """Returns the cast with its `order` and `times`. Raises BuildError if the order is in doubt.

    The cast of an earlier dataset keeps the order of its dates, and the unit of its sort keys.
    """
    if cast.shape or not (is_ordered or is_compared):
        return replace(cast, order=None, times=None) if cast.order or cast.times else cast
    had = cast.order if isinstance(cast.order, TimeFormat) else cast.times
    times, seen = infer_time_format(f'column "{name}"', stats.times, had), stats.times
    order = (cast.order or _number_order(name, stats, cast.dtype, declared)) if is_ordered else None
    if is_ordered and not isinstance(order, str):
        if times.doubt:
            raise BuildError(times.doubt)
        if order:
            times = replace(
                times, nanoseconds=order.nanoseconds, unlike=_unlike(name, times, order)
            )
        return replace(cast, order=times, times=times)
    if cast.dtype != "string":
        has_times = seen.only_times and not stats.fractional
    elif declared == "string":  # it is compared as text, wherever times would be an error
        has_times, times = seen.only_times and not times.doubt, replace(times, is_sure=False)
    else:
        has_times = seen.only_times or seen.has("no number") or seen.has("foreign")
    return replace(cast, order=order, times=times if has_times else None)


def _unlike(name: str, new: TimeFormat, had: TimeFormat) -> str:
    """Returns why new times can't be ordered among the dataset's, or "" if they can."""
    if not all(each.omits or each.clocks for each in (new, had)):
        return ""  # one has no time, or is from before formats recorded this
    ours, theirs = ((each.omits != "date", bool(each.clocks)) for each in (new, had))
    for part, has, other in zip(("date", "zone"), ours, theirs, strict=True):
        if has != other:
            whose = "the new" if has else "the dataset's"
            return (
                f'column "{name}": only {whose} times have a {part}, so they can\'t be put in '
                "order with the others.\nWrite the new times as the dataset's were written."
            )
    return ""


def _number_order(
    name: str, stats: ColumnStats, dtype: DType, declared: str | None
) -> DType | None:
    """Returns the type of the numbers to order by, or None if the column holds times."""
    seen, as_decimals = stats.times, type_flag(name, "float64")
    if declared in (None, "string"):
        if seen.only_times and (seen.has("year last") or seen.has("no number")):
            if dtype == "string" or not stats.fractional:
                return None
            raise BuildError(
                f'column "{name}": "{seen.examples["time"]}" is ambiguous. For a month and its '
                f"year, use {type_flag(name, 'string')}, and for decimals {as_decimals}."
            )
        if seen.has("short part", "long part") and not seen.has("no part"):
            short, long = seen.examples["short part"], seen.examples["long part"]
            raise BuildError(
                f'column "{name}": "{short}" and "{long}" can\'t be put in order: the digits after '
                "the point may be a month or a week, or else a fraction.\nWrite months as 2018-09 "
                f"and weeks as 2018-W09. For decimals, use {as_decimals}."
            )
    if dtype != "string":
        return "int64" if dtype == "int64" else "float64"
    if stats.numbers > stats.texts + stats.formatted:  # such as frame 007
        return "float64" if stats.decimals else "int64"
    return None
