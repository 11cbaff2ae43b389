"""Binds --horizon to the columns: which sequence is the series, and which channels are forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from beam_jobs.examples.columns import ColumnResolver, quoted, shown
from beam_jobs.examples.sequences.plan import SequencePlan
from beam_jobs.options.roles import CONTEXT, SOURCE, RoleColumns
from beam_jobs.options.spec import ExampleOptions
from readers.errors import UsageError
from readers.names import Names
from tfrecord_io.schema import Feature

#: The steps that follow a window, which are stored as `target`.
FUTURE = "__evenshard:future"
#: The first of them, counted from the start of the series. It is stored where they have no time.
FUTURE_STEP = "__evenshard:future_step"


@dataclass(frozen=True)
class Forecast:
    """What `target` is made of: some channels of the column that is stored as `source`."""

    series: str
    channels: tuple[int, ...]  # along the last axis
    target: Feature


def find_series(
    roles: RoleColumns, resolver: ColumnResolver, how: SequencePlan | None, options: ExampleOptions
) -> str:
    """The column that --source names, or else the only sequence."""
    if resolver.parts:
        raise UsageError(
            f"--horizon can't cut the stack {quoted(list(resolver.parts))}, which has --one-hot "
            "columns. Stack only its numbers."
        )
    if source := roles.one(SOURCE):
        return source
    found = [
        name
        for name, column in resolver.columns.items()
        if column.selected and column.shape and column.dtype != "string"
        if name not in roles[CONTEXT]
        if (name in how.stepwise if how else None in column.shape or options.trim_padding)
    ]
    if not found:
        raise UsageError(
            "--horizon needs a series of numbers: the rows of a table, of each file (--per-file) "
            "or of each --sequence-id; a column of lists; or a --stack with --trim-padding."
        )
    if found[1:]:
        raise UsageError(
            f"--horizon needs one series, and the input has {quoted(found)}. Name one in --source."
        )
    return found[0]


def plan_forecast(
    features: Mapping[str, Feature], series: str, options: ExampleOptions
) -> Forecast:
    source = features["source"]
    if source.dtype == "string" or not source.is_sequence:
        raise UsageError(
            f'--horizon needs a series of numbers, and "{shown(series)}" is not one. Read it as '
            "one with --type or --shape, or name another in --source."
        )
    target = replace(source, role="target")
    if options.forecast in ((), (shown(series),)):
        return Forecast(series, tuple(range(source.shape[-1] or 1)), target)
    known = Names(list(source.channels))
    if others := [name for name in options.forecast if not known.resolve([name], lenient=True)]:
        raise UsageError(
            f"with --horizon, --target chooses channels of the series, and {quoted(others)} is "
            f"not one. Choose from {quoted(source.channels or [series])}."
        )
    names = known.resolve(options.forecast)
    target = replace(target, shape=(*source.shape[:-1], len(names)), channels=names)
    return Forecast(series, tuple(map(source.channels.index, names)), target)
