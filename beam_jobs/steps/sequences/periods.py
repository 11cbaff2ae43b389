"""Windows of a series in time: each has its own time, and goes to the split of its period."""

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
from beam_jobs.options import where_syntax
from beam_jobs.options.roles import SEQUENCE_ID
from beam_jobs.steps.sequences.collect import first_place
from beam_jobs.steps.sequences.gather import TIME_KEYS, TIMES
from beam_jobs.steps.sequences.windows import Window, step_counts
from beam_jobs.steps.where import holds, tested_values
from readers import arrays
from readers.errors import BuildError
from readers.files.listing import unit_of
from readers.rows import FILE, LINE, PATH, SPLIT


@dataclass(frozen=True)
class Periods:
    """The span of time that each split has, where --split-by-time cuts through sequences."""

    splits: tuple[str, ...]  # those with a period, in order; then those that --split-input names
    ends: tuple[int, ...]  # the key of each period's last time, but for the last period
    training: int


@dataclass(frozen=True)
class WindowInTime(Window):
    """Cuts windows whose last `horizon` steps, or else all of them, are the predicted ones.

    A window has the time of its first predicted step. All its predicted steps must lie in one
    period, and --where must hold for each of its steps.
    """

    horizon: int
    periods: Periods | None
    where: str | None
    is_fitted: bool  # windows overlap, so a transform is fitted on the training period's steps

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> Iterator[pa.Table]:
        if self.periods and self.is_fitted:
            training = self._training_steps(table, self.periods.training, schema)
            counters.set_aside(TRAINING_STEPS, training, first_place(table))
        series = self.evenly_long(table, schema, counters)
        offsets, period, is_wanted = self._steps(series, schema)
        wanted_before, lead = arrays.bounds_of(is_wanted), self.horizon and self.size - self.horizon
        placed = np.zeros((len(series), len(self._splits)), bool)
        for owners, starts in self.starts(series, schema, counters):
            first = offsets[owners] + starts
            last, predicted = first + self.size - 1, first + lead
            found = pa.table({"owners": owners, "starts": starts, "predicted": predicted})
            is_whole = wanted_before[last + 1] - wanted_before[first] == self.size
            found = counters.filter(found, is_whole, "--where")
            in_one_period = (period[predicted] == period[last])[is_whole]
            found = counters.filter(found, in_one_period, "--split-by-time")
            owners, starts, predicted = map(arrays.numbers, found.columns)
            placed[owners, period[predicted]] = True
            windows = self.windows(
                without_columns(series, (TIMES, TIME_KEYS)), owners, starts, schema
            )
            yield with_columns(windows, self._placing(series, predicted, period, schema))
        cells = arrays.owners(offsets) * len(self._splits) + period
        steps = np.bincount(cells[is_wanted], minlength=placed.size).reshape(placed.shape)
        self._count_short(series, steps, placed, schema, counters)

    def report(self, schema: Schema, counters: Counters) -> Report:
        yield from super().report(schema, counters)
        for split in sorted(self._splits):
            if first := counters.firsts.get(("short", split)):
                if not (counters.tally["placed", split] or (schema.is_addition and counters.kept)):
                    raise BuildError(first.message)
                within, count = f' in "{split}"' if split else "", counters.tally["short", split]
                yield f"there is no window{within} of {count:,} series. {first.message}"

    @property
    def _splits(self) -> tuple[str, ...]:
        return self.periods.splits if self.periods else ("",)

    def _steps(self, series: pa.Table, schema: Schema) -> tuple[np.ndarray, ...]:
        """Returns the series' offsets among all steps, each step's period, and if it is wanted."""
        time = schema.step_time
        offsets = arrays.bounds_of(
            list_sizes(series[TIMES]) if time else step_counts(series, schema)[0]
        )
        period, owners = np.zeros(offsets[-1], np.int32), arrays.owners(offsets)
        if not time:
            return offsets, period, np.ones(len(period), bool)
        if self.periods:  # a series whose split is named lies in that split's period
            named = pc.index_in(keys.as_text(series[SPLIT]), texts(self._splits)).fill_null(-1)
            times = arrays.numbers(arrays.flat(series[TIME_KEYS]))
            period[:] = arrays.numbers(named)[owners]
            period[period < 0] = np.searchsorted(
                np.array(self.periods.ends, np.int64), times[period < 0]
            )
        steps = {n: series[n].take(owners) for n in schema.tested if n not in schema.stepwise}
        steps[time] = arrays.flat(series[TIMES])
        return offsets, period, wanted(pa.table(steps), self.where, schema)

    def _placing(
        self, series: pa.Table, predicted: np.ndarray, period: np.ndarray, schema: Schema
    ) -> dict[str, pa.Array]:
        """Returns the time and the split of the windows that begin to predict at these steps."""
        found = {}
        if (time := schema.step_time) and time not in schema.stepwise:
            for name, each in ((time, TIMES), (schema.fields[time].time_key, TIME_KEYS)):
                found[name] = arrays.flat(series[each]).take(predicted)
        if self.periods:
            found[SPLIT] = pa.DictionaryArray.from_arrays(period[predicted], texts(self._splits))
        return found

    def _training_steps(self, series: pa.Table, training: int, schema: Schema) -> pa.Table:
        """Returns the features of the series that have steps in training, with only those steps."""
        offsets, period, is_wanted = self._steps(series, schema)
        is_training, features = (period == training) & is_wanted, {}
        for name, stored in schema.stored.items():
            features[name] = column = arrays.whole(series[stored.column])
            if width := schema.stepwise.get(stored.column):  # --trim-padding may have shortened it
                steps = arrays.ranges(offsets[:-1], list_sizes(column) // width)
                features[name] = kept(column, np.repeat(is_training[steps], width))
            elif stored.column == schema.step_time:
                features[name] = kept(arrays.whole(series[TIMES]), is_training)
        return pa.table(features).filter(
            arrays.lists_with(is_training, arrays.bounds(series[TIMES]))
        )

    def _count_short(
        self,
        series: pa.Table,
        steps: np.ndarray,
        placed: np.ndarray,
        schema: Schema,
        counters: Counters,
    ) -> None:
        """Counts the series with steps and no window in a period. Arrays are [series, periods]."""
        for number, split in enumerate(self._splits):
            counters.tally["placed", split] += int(placed[:, number].sum())
            if len(short := np.flatnonzero((steps[:, number] > 0) & ~placed[:, number])):
                counters.tally["short", split] += len(short)
                row = short[np.lexsort([arrays.numbers(series[n])[short] for n in (LINE, FILE)])[0]]
                first = series.select([FILE, LINE, PATH, *schema.roles[SEQUENCE_ID]]).slice(row, 1)
                file, line, path, *ids = first.to_pylist()[0].values()
                problem = self._too_short(", ".join(map(str, ids)), steps[row, number], split)
                remark = Remark(file, line, f"{path} {unit_of(path)} {line}: {problem}")
                counters.remark(("short", split), remark)

    def _too_short(self, name: str, steps: int, split: str) -> str:
        series = f'the series "{name}"' if name else "the series that starts here"
        needs, flags = f"{self.size - self.horizon:,}", "--window"
        if self.horizon:
            needs = f"{self.horizon:,} for its target, after {needs} for its source"
            flags += " or --horizon"
        if self.stride > 1 and split:
            needs += f", and one starts every {self.stride:,} steps"
            flags += " or --stride"
        within = f' in the period of "{split}"' if split else ""
        share = ", or give that split a larger share with --splits" if split else ""
        return (
            f"{series} has {steps:,} steps{within}, which make no window: one needs {needs}. "
            f"Lower {flags}{share}."
        )


def wanted(steps: pa.Table, where: str | None, schema: Schema) -> np.ndarray:
    """Returns whether --where holds for each step. All do if it needs a finished example."""
    if not where or where_syntax.measured(where) or set(schema.picked) & set(schema.tested):
        return np.ones(len(steps), bool)
    # A step that is undecided stays, so that `Where` rejects its windows.
    return arrays.numbers(holds(where, tested_values(steps, schema)).fill_null(True))
