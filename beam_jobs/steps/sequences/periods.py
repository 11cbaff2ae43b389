"""Cuts a time series into windows, and gives each window the split of its time period."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys
from beam_jobs.examples.counters import TRAINING_STEPS, Counters, Remark
from beam_jobs.examples.labels import texts
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Report
from beam_jobs.examples.tables import kept, list_sizes, with_columns, without_columns
from beam_jobs.options.roles import SEQUENCE_ID
from beam_jobs.steps.sequences.collect import first_place, place_of
from beam_jobs.steps.sequences.gather import ALONG, step_times, time_columns
from beam_jobs.steps.sequences.windows import Window, step_counts
from readers import arrays
from readers.errors import BuildError
from readers.rows import SPLIT


@dataclass(frozen=True)
class Periods:
    """The span of time that each split has, where --split-by-time cuts through sequences."""

    splits: tuple[str, ...]  # those with a period, in order; then those that --split-input names
    ends: tuple[int, ...]  # the key of each period's last time, but for the last period
    training: int


@dataclass(frozen=True)
class WindowInTime(Window):
    """Cuts windows that predict their last `horizon` steps, or all steps if `horizon` is 0.

    A window has the time of its first predicted step. All its predicted steps must lie in one
    period.
    """

    horizon: int
    periods: Periods | None
    is_fitted: bool  # windows overlap, so a transform is fitted on the training period's steps

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> Iterator[pa.Table]:
        series = self.evenly_long(table, schema, counters)
        offsets, period = self._steps(series, schema)
        if self.periods and self.is_fitted:
            training = _training_steps(series, offsets, period == self.periods.training, schema)
            counters.set_aside(TRAINING_STEPS, training, first_place(table))
        lead = self.horizon and self.size - self.horizon
        placed = np.zeros((len(series), len(self._splits)), bool)
        others = without_columns(series, [ALONG + name for name in time_columns(schema)])
        for owners, starts in self.starts(series, schema, counters):
            first = offsets[owners] + starts
            found = pa.table({"owners": owners, "starts": starts, "predicted": first + lead})
            in_one_period = period[first + lead] == period[first + self.size - 1]
            found = counters.filter(found, in_one_period, "--split-by-time")
            owners, starts, predicted = map(arrays.numbers, found.columns)
            placed[owners, period[predicted]] = True
            windows = self.windows(others, owners, starts, schema)
            yield with_columns(windows, self._placing(series, predicted, period, schema))
        if not schema.is_addition:  # whose series may get their windows with a later one
            cells = arrays.owners(offsets) * len(self._splits) + period
            steps = np.bincount(cells, minlength=placed.size).reshape(placed.shape)
            self._count_short(series, steps, placed, schema, counters)

    def report(self, schema: Schema, counters: Counters) -> Report:
        yield from super().report(schema, counters)
        for split in sorted(self._splits):
            if first := counters.firsts.get(("short", split)):
                if not counters.tally["placed", split]:
                    raise BuildError(first.message)
                within, count = f' in "{split}"' if split else "", counters.tally["short", split]
                yield f"no window{within} could be made for {count:,} series. {first.message}"

    @property
    def _splits(self) -> tuple[str, ...]:
        return self.periods.splits if self.periods else ("",)

    def _steps(self, series: pa.Table, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
        """Returns the series' offsets among all steps, and each step's period."""
        times = step_times(series, schema) if schema.step_time else None
        sizes = step_counts(series, schema)[0] if times is None else list_sizes(times)
        period = np.zeros(sizes.sum(), np.int32)
        if self.periods and times is not None:  # a series whose split is named lies in its period
            named = pc.index_in(keys.as_text(series[SPLIT]), texts(self._splits)).fill_null(-1)
            period[:] = np.repeat(arrays.numbers(named), sizes)
            ends, is_free = np.array(self.periods.ends, np.int64), period < 0
            period[is_free] = np.searchsorted(ends, arrays.numbers(times.flatten())[is_free])
        return arrays.bounds_of(sizes), period

    def _placing(
        self, series: pa.Table, predicted: np.ndarray, period: np.ndarray, schema: Schema
    ) -> dict[str, pa.Array]:
        """Returns the time and split of each window, given its first predicted step."""
        names = time_columns(schema) if schema.step_time else ()
        found = {name: arrays.flat(series[ALONG + name]).take(predicted) for name in names}
        if self.periods:
            found[SPLIT] = pa.DictionaryArray.from_arrays(period[predicted], texts(self._splits))
        return found

    def _count_short(
        self,
        series: pa.Table,
        steps: np.ndarray,
        placed: np.ndarray,
        schema: Schema,
        counters: Counters,
    ) -> None:
        """Counts the series too short for a window in each period. Arrays are [series, periods]."""
        for number, split in enumerate(self._splits):
            counters.tally["placed", split] += int(placed[:, number].sum())
            if len(short := np.flatnonzero((steps[:, number] > 0) & ~placed[:, number])):
                counters.tally["short", split] += len(short)
                row, (file, line, place) = place_of(series, short)
                name = ", ".join(str(series[n][row].as_py()) for n in schema.roles[SEQUENCE_ID])
                problem = self._too_short(name, steps[row, number], split)
                counters.remark(("short", split), Remark(file, line, f"{place}: {problem}"))

    def _too_short(self, name: str, steps: int, split: str) -> str:
        series = f'the series "{name}"' if name else "the series that starts here"
        needs, flags = f"{self.size - self.horizon:,}", "--window"
        if self.horizon:
            needs = f"{self.horizon:,} for its target, after {needs} for its source"
            flags += " or --horizon"
        if self.stride > 1 and split:
            needs += f", and windows start every {self.stride:,} steps"
            flags += " or --stride"
        within = f' in the period of "{split}"' if split else ""
        share = ", or give that split a larger share with --splits" if split else ""
        return (
            f"{series} has {steps:,} steps{within}, which is too few: a window needs {needs}. "
            f"Lower {flags}{share}."
        )


def _training_steps(
    series: pa.Table, offsets: np.ndarray, is_training: np.ndarray, schema: Schema
) -> pa.Table:
    """Returns the features of the series that have steps in training, with only those steps."""
    features = {}
    for name, stored in schema.stored.items():
        features[name] = column = arrays.whole(series[stored.column])
        if width := schema.stepwise.get(stored.column):  # --trim-padding may have shortened it
            steps = arrays.ranges(offsets[:-1], list_sizes(column) // width)
            features[name] = kept(column, np.repeat(is_training[steps], width))
        elif stored.column in time_columns(schema):
            features[name] = kept(arrays.whole(series[ALONG + stored.column]), is_training)
    return pa.table(features).filter(arrays.lists_with(is_training, offsets))
