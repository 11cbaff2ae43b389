"""Decides whether a column that a flag orders or compares holds times, numbers or text."""

from dataclasses import replace

from readers.errors import BuildError
from readers.faults import type_flag
from readers.schema.inference import ColumnCast
from readers.schema.stats import ColumnStats
from readers.values.times import TimeFormat, infer_time_format
from tfrecord_io.schema import DType

_UNREAD = TimeFormat(is_open=True, equals_as_text=True, is_unread=True)
_AS_NUMBERS = (
    'column "{}" holds dates in digits, and the version that built the dataset ordered them as '
    "numbers, so its splits are not in time order.\nBuild it again from all its input, with "
    "--overwrite in place of --append."
)


def with_times(
    name: str,
    cast: ColumnCast,
    stats: ColumnStats,
    is_ordered: bool,
    is_compared: bool,
    declared: str | None,
) -> ColumnCast:
    """Returns the cast with its `order` and `times`. Raises BuildError if the order is in doubt.

    An earlier dataset's cast keeps its day and month order, and the unit of its sort keys.
    """
    if cast.shape or not (is_ordered or is_compared):
        return replace(cast, order=None, times=None) if cast.order or cast.times else cast
    had = cast.order if isinstance(cast.order, TimeFormat) else cast.times
    times, seen = infer_time_format(f'column "{name}"', stats.times, had), stats.times
    if declared == "string":
        times = replace(times, is_sure=False, equals_as_text=True)
    order = (cast.order or _number_order(name, stats, cast.dtype, declared)) if is_ordered else None
    are_dates = seen.has("year last") and seen.majority > 0 and declared in (None, "string")
    if isinstance(order, TimeFormat):
        times = replace(times, nanoseconds=order.nanoseconds, unlike=_unlike(name, times, order))
    elif order and cast.order == "int64" and cast.is_declared is None and are_dates:
        order, times = None, replace(times, unlike=_AS_NUMBERS.format(name))
    cast = replace(cast, is_declared=bool(declared or cast.is_declared) if is_ordered else None)
    if is_ordered and not isinstance(order, str):
        if times.doubt:
            raise BuildError(f"{times.doubt}\n{times.unlike}".strip())
        return replace(cast, order=times, times=times)
    has_times = seen.only_times and not (times.doubt if declared == "string" else stats.fractional)
    if cast.dtype == "string" and not (declared or cast.binary):
        is_read = seen.only_times or seen.has("no number") or (had and not had.is_unread)
        return replace(cast, order=order, times=times if is_read else _UNREAD)
    return replace(cast, order=order, times=times if has_times else None)


def _unlike(name: str, new: TimeFormat, had: TimeFormat) -> str:
    """Returns why new times can't be ordered among the dataset's, or "" if they can."""
    is_known = all(each.omits or each.clocks for each in (new, had))  # not in older datasets
    ours, theirs = ((each.omits != "date", bool(each.clocks)) for each in (new, had))
    if ours == theirs or not is_known:
        return ""
    whose = "the new" if ours > theirs else "the dataset's"
    return (
        f'column "{name}": only {whose} times have a {"zone" if ours[0] == theirs[0] else "date"}, '
        "so they can't be put in order with the others.\nWrite the new times in the dataset's form."
    )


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
        is_cut = seen.has("ninth", "tenth") and not stats.from_text  # as a float, .10 is .1
        parts = ("ninth", "tenth") if is_cut else ("short part", "long part")
        if seen.has(*parts) and not seen.has("no part"):
            short, long = map(seen.examples.get, parts)
            raise BuildError(
                f'column "{name}": "{short}" and "{long}" can\'t be put in order: the digits after '
                "the point may be a month or a week, or else a fraction.\nWrite months as 2018-09 "
                f"and weeks as 2018-W09. For decimals, use {as_decimals}."
            )
    if dtype == "string" and stats.numbers <= stats.texts + stats.formatted:  # unlike frame 007
        return None
    return "int64" if dtype == "int64" or (dtype == "string" and not stats.decimals) else "float64"
