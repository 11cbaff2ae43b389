"""Sequences to windows; with --horizon, each with the steps that follow it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_jobs.examples import vectors
from beam_jobs.examples.columns import with_columns, without_columns
from beam_jobs.examples.counters import Counters, ShortSeries
from beam_jobs.examples.labels import texts
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences import periods
from beam_jobs.examples.sequences.forecast import FUTURE, FUTURE_STEP
from beam_jobs.options.roles import SEQUENCE_ID
from beam_jobs.options.spec import Spec
from readers import arrays
from readers.files.listing import unit_of
from readers.rows import FILE, LINE, PATH, SPLIT, sort_key

#: The step of its sequence at which a window starts.
WINDOW = "__evenshard:window"
_OWNER = "__evenshard:owner"  # the row of its sequence
_PERIOD = "__evenshard:period"


class WindowCutter:
    """Cuts the sequences of one table. Windows start at every `stride`th step, from the first.

    A window's *predicted* steps are its target or, without a horizon, its own. It has the time of
    the first of them, and they must all lie in one period, whose split it then goes to.
    """

    def __init__(self, table: pa.Table, plan: ExamplePlan, spec: Spec, counters: Counters) -> None:
        options, how = spec.examples, plan.sequence_plan
        assert options.window
        self._plan, self._counters = plan, counters
        self._size, self._horizon = options.window, options.horizon
        self._stride, self._span = options.stride or self._size, self._size + self._horizon
        self._before_predicted = self._size if self._horizon else 0
        widths = how.stepwise if how else plan.sequences
        widths = widths | {t.ids: 1 for t in plan.tokenizers.values() if t.text in widths}
        self._widths = {name: w for name, w in widths.items() if name in table.column_names}
        values = self._span * sum(self._widths.values())  # each, and its index, 8 bytes at most
        self._at_a_time = max(spec.reading.chunk_size // 8 // values, 1)
        message = "its sequences differ in length, so --window can't cut them alike."
        is_uneven = np.ptp(self._lengths(table), axis=0) > 0
        self._table = counters.reject(table, is_uneven, "unequal lengths", message).combine_chunks()
        if plan.step_time:
            self._marks = {name: arrays.flat(self._table[name]) for name in periods.MARKS}
            self._first_mark = arrays.bounds(self._table[periods.TIME])
            self._wanted_before = arrays.bounds_of(arrays.numbers(self._marks[periods.WANTED]))

    def windows(self) -> Iterator[pa.Table]:
        """Every whole window, in tables of about a chunk's size."""
        counters, table, plan = self._counters, self._table, self._plan
        spare = self._lengths(table)[0] - self._span
        counts = np.maximum(spare // self._stride + 1, 0)
        counters.windowed += len(table)
        counters.tails += int((spare[spare > 0] % self._stride).sum())
        long_enough = counters.filter(table.select([FILE]), counts > 0, "--window")
        offsets = arrays.bounds_of(counts)  # of each sequence's windows
        counters.regrouped(len(long_enough), int(offsets[-1]))
        placed = np.zeros((len(table), len(plan.periods.splits) if plan.periods else 1), np.int64)
        for first in range(0, offsets[-1], self._at_a_time):
            owner = arrays.owners(np.clip(offsets, first, first + self._at_a_time))
            step = (np.arange(first, first + len(owner)) - offsets[owner]) * self._stride
            found = pa.table({_OWNER: owner, WINDOW: step, _PERIOD: np.zeros(len(step), np.int32)})
            found = self._placed_in_time(found) if plan.step_time else found
            np.add.at(placed, (arrays.numbers(found[_OWNER]), arrays.numbers(found[_PERIOD])), 1)
            if len(found):
                yield self._filled(found)
        if plan.forecast or plan.periods:
            self._note_short_series(placed)

    def _lengths(self, table: pa.Table) -> np.ndarray:
        """[columns, sequences]"""
        return np.stack([np.diff(arrays.bounds(table[n])) // w for n, w in self._widths.items()])

    def _placed_in_time(self, found: pa.Table) -> pa.Table:
        """With their time and period; without those that have an unwanted step, or two periods."""
        start = self._first_mark[arrays.numbers(found[_OWNER])] + arrays.numbers(found[WINDOW])
        predicted, end = start + self._before_predicted, start + self._span
        period = arrays.numbers(self._marks[periods.PERIOD])
        found = arrays.put(found, _PERIOD, period[predicted])
        if time := self._plan.sequence_plan and self._plan.sequence_plan.earliest:
            for name, mark in ((time, periods.TIME), (sort_key(time), periods.TIME_KEY)):
                found = arrays.put(found, name, self._marks[mark].take(predicted))
        is_wanted = self._wanted_before[end] - self._wanted_before[start] == self._span
        found = self._counters.filter(found, is_wanted, "--where")
        in_one_period = period[predicted] == period[end - 1]
        return self._counters.filter(found, in_one_period[is_wanted], "--split-by-time")

    def _filled(self, found: pa.Table) -> pa.Table:
        """The windows that `found` lists, with their steps and all that their sequences hold."""
        owner, step = arrays.numbers(found[_OWNER]), arrays.numbers(found[WINDOW])
        own = {name: found[name] for name in found.column_names if name not in (_OWNER, _PERIOD)}
        own |= {name: self._steps(name, owner, step, self._size) for name in self._widths}
        if forecast := self._plan.forecast:
            future = self._steps(forecast.series, owner, step + self._size, self._horizon)
            channels = self._plan.features["source"].shape[-1] or 1
            own[FUTURE] = vectors.chosen_channels(future, channels, forecast.channels)
            own[FUTURE_STEP] = pa.array(step + self._size)
        if self._plan.periods:
            splits = texts(self._plan.periods.splits)
            own[SPLIT] = pa.DictionaryArray.from_arrays(arrays.whole(found[_PERIOD]), splits)
        others = without_columns(self._table, (*self._widths, *periods.MARKS))
        return with_columns(others.take(owner), own)

    def _steps(self, name: str, owner: np.ndarray, first: np.ndarray, count: int) -> pa.Array:
        column, width = arrays.whole(self._table[name]), self._widths[name]
        starts = arrays.bounds(column)[owner] + first * width
        return vectors.slices(column.flatten(), starts, np.full(len(owner), count * width))

    def _note_short_series(self, placed: np.ndarray) -> None:
        """Counts the series that have steps in a period and no window there."""
        table, plan = self._table, self._plan
        steps = self._lengths(table)[:1].T  # [sequences, periods], as `placed` is
        steps = periods.steps_by_period(table, placed.shape[1]) if plan.step_time else steps
        for number, split in enumerate(plan.periods.splits if plan.periods else [""]):
            self._counters.placed[split] += int(placed[:, number].sum())
            if len(short := np.flatnonzero((steps[:, number] > 0) & (placed[:, number] == 0))):
                self._counters.short[split] += len(short)
                places = [arrays.numbers(table[name])[short] for name in (LINE, FILE)]
                row = short[np.lexsort(places)[0]]
                first = table.select([FILE, LINE, PATH, *plan.roles[SEQUENCE_ID]]).slice(row, 1)
                file, line, path, *ids = first.to_pylist()[0].values()
                problem = self._too_short(", ".join(map(str, ids)), steps[row, number], split)
                found = ShortSeries(split, file, line, f"{path} {unit_of(path)} {line}: {problem}")
                self._counters.first_short.append(found)

    def _too_short(self, name: str, steps: int, split: str) -> str:
        series = f'the series "{name}"' if name else "the series that starts here"
        needs, flags = f"{self._size:,}", "--window"
        if self._horizon:
            needs = f"{self._horizon:,} for its target, after {self._size:,} for its source"
            flags += " or --horizon"
        if self._stride > 1 and split:
            needs += f", and one starts every {self._stride:,} steps"
            flags += " or --stride"
        within = f' in the period of "{split}"' if split else ""
        share = ", or give that split a larger share with --splits" if split else ""
        return (
            f"{series} has {steps:,} steps{within}, which make no window: one needs {needs}. "
            f"Lower {flags}{share}."
        )
