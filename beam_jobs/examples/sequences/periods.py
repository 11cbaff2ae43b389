"""The steps of a series in time: the period that each lies in, and those that are fitted on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys, where
from beam_jobs.examples.columns import shown, with_columns
from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.labels import kept, texts
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.options.roles import ORDER_BY
from beam_jobs.options.spec import Spec
from readers import arrays
from readers.rows import SPLIT, sort_key

# Columns with a value for each step. They go along with a sequence until it is cut into windows.
TIME = "__evenshard:step_time"
TIME_KEY = "__evenshard:step_time_key"
PERIOD = "__evenshard:step_period"  # an index into `Periods.splits`; 0 where there are none
WANTED = "__evenshard:step_wanted"  # whether --where holds
MARKS = (TIME, TIME_KEY, PERIOD, WANTED)


def wanted(rows: pa.Table, plan: ExamplePlan, spec: Spec) -> np.ndarray:
    """For each row, whether --where holds. All are wanted if it needs a finished example."""
    how, expression = plan.sequence_plan, spec.filters.where
    if not (how and expression and set(plan.where.values()) <= {*how.constant, how.time}):
        return np.ones(len(rows), bool)
    values = {name: arrays.whole(rows[column]) for name, column in plan.where.items()}
    return arrays.numbers(where.holds(expression, values))


def marked(rows: pa.Table, time: str, plan: ExamplePlan, spec: Spec) -> pa.Table:
    """The rows with the columns in MARKS. One whose split is named lies in that split's period."""
    period = np.zeros(len(rows), np.int32)
    if periods := plan.periods:
        named = pc.index_in(keys.as_text(rows[SPLIT]), texts(periods.splits)).fill_null(-1)
        by_time = np.searchsorted(
            np.array(periods.ends, np.int64), arrays.numbers(rows[sort_key(time)])
        )
        period[:] = np.where(arrays.numbers(named) < 0, by_time, arrays.numbers(named))
    marks = rows[time], rows[sort_key(time)], pa.array(period), pa.array(wanted(rows, plan, spec))
    return with_columns(rows, dict(zip(MARKS, marks, strict=True)))


def in_time_order(series: pa.Table, plan: ExamplePlan, counters: Counters) -> pa.Table:
    """Rejects a series whose time runs backwards, since a window could then see the future."""
    times, owner = _flat(series, TIME_KEY), arrays.owners(arrays.bounds(series[TIME_KEY]))
    follows = owner[1:] == owner[:-1]
    counters.ties += int((follows & (times[1:] == times[:-1])).sum())
    bad = np.bincount(owner[1:][follows & (times[1:] < times[:-1])], minlength=len(series)) > 0
    message = (
        f'"{shown(plan.step_time or "")}" falls where "{plan.roles.one(ORDER_BY)}" rises, in the '
        f"series that starts here. Give --order-by and --split-by-time one column, or {SKIP_ADVICE}"
    )
    return counters.reject(series, bad, "time runs backwards", message)


def steps_by_period(series: pa.Table, periods: int) -> np.ndarray:
    """[series, periods]: how many wanted steps each has."""
    cells = arrays.owners(arrays.bounds(series[PERIOD])) * periods + _flat(series, PERIOD)
    counts = np.bincount(cells[_flat(series, WANTED)], minlength=len(series) * periods)
    return counts.reshape(len(series), periods)


def training_steps(series: pa.Table, plan: ExamplePlan) -> pa.Table:
    """A row of features for each series that has steps in the training period, with only those."""
    assert plan.periods and plan.sequence_plan
    is_training = (_flat(series, PERIOD) == plan.periods.training) & _flat(series, WANTED)
    offsets, features = arrays.bounds(series[PERIOD]), {}
    for name, origin in plan.origins.items():
        if width := plan.sequence_plan.stepwise.get(origin):
            column = arrays.whole(series[origin])  # --trim-padding may have shortened it
            steps = arrays.ranges(offsets[:-1], np.diff(arrays.bounds(column)) // width)
            features[name] = kept(column, np.repeat(is_training[steps], width))
        elif origin == plan.step_time:
            features[name] = kept(arrays.whole(series[TIME]), is_training)
        elif origin in series.column_names:
            features[name] = series[origin]
    return pa.table(features).filter(np.diff(arrays.bounds_of(is_training)[offsets]) > 0)


def _flat(series: pa.Table, mark: str) -> np.ndarray:
    return arrays.numbers(arrays.flat(series[mark]))
