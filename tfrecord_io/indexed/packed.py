"""Makes the elements for `pack`, with several examples concatenated in each row."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np

from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.indexed.elements import ElementMaker
from tfrecord_io.indexed.order.sampler import Picks
from tfrecord_io.indexed.padding import ArrayLayout
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.loading.options import Padding
from tfrecord_io.loading.padding import Shift
from tfrecord_io.loading.selection import Selection, View

#: In place of the label of a segment that a row doesn't have.
_NO_LABEL = -1


class PackedElementMaker(ElementMaker):
    """Gives sequences as [rows, length, ...], and per-example values as [rows, segments, ...]."""

    def __init__(self, reader: Reader, selection: Selection, segments: int) -> None:
        super().__init__(reader, selection)
        self._segments = segments

    def make(self, picks: Picks) -> list[Any]:
        assert picks.rows is not None
        columns = self.columns(picks.numbers)
        weights = self._selection.weights(columns, np.repeat(picks.real, np.diff(picks.rows)))
        whole = [self._packed(view, columns, weights, picks) for view in self._views]
        batches = starmap(slice, pairwise(picks.batches))
        # Copied, since a slice would keep all the other batches in memory.
        return [self.element([array[rows].copy() for array in whole]) for rows in batches]

    def _packed(
        self, view: View, columns: dict[str, Any], weights: Any, picks: Picks
    ) -> np.ndarray:
        """Returns one view's array for all the rows of `picks`."""
        assert picks.rows is not None
        if view.form == "row_weights" and self._selection.weight is None:
            return picks.real.astype(np.float32)
        column = self._column_of(view, columns, weights)
        if not isinstance(column, np.ndarray):
            width = self._selection.contents.row_length(view.feature)
            layout = _PackedLayout(column, self._paddings[view], view.shift, picks.rows, width)
            if view.form in ("segment_ids", "positions"):
                return layout.numbers(by_step=view.form == "positions")
            if view.form != "length":
                return layout.array(view.form, weights)
            column = layout.counts
        is_index = view.feature == self._selection.label and view.form == "values"
        filler = _NO_LABEL if is_index else b"" if column.dtype == object else 0
        out = np.full((len(picks.real), self._segments, *column.shape[1:]), filler, column.dtype)
        out[np.arange(self._segments) < np.diff(picks.rows)[:, None]] = column
        return out


class _PackedLayout(ArrayLayout):
    """Lays out sequences `rows[r] : rows[r + 1]` end to end in row r, which has `width` steps."""

    def __init__(
        self, source: Any, options: Padding, shift: Shift, rows: np.ndarray, width: int
    ) -> None:
        super().__init__(source, options, shift)
        bounds = bounds_of(self.counts)
        spare = width - np.diff(bounds[rows])
        if spare.min() < 0:  # the kernels would write past the row
            fault = "has a length that differs from its index, in or packed with"
            raise source.blame(rows[spare.argmin()], fault)
        starts = np.arange(len(spare)) * width + spare * (options.padding == "pre")
        self._places = bounds[:-1] + np.repeat(starts - bounds[rows[:-1]], np.diff(rows))
        self._rows, self.width = rows, width

    def numbers(self, by_step: bool) -> np.ndarray:
        """Returns each step's position in its example, or else its segment id. Padding gets 0."""
        numbers = np.zeros((len(self._rows) - 1, self.width), np.int32)
        _number(numbers, self._rows, self._places, self.counts, by_step)
        return numbers

    def _by_step(self, by_example: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(self._rows) - 1, self.width), by_example.dtype)
        spread[self._mask()] = np.repeat(by_example, self.counts)
        return spread

    def _mask(self) -> np.ndarray:
        return self.numbers(by_step=False) > 0

    def _values(self) -> np.ndarray:
        steps = self._placed(self._places, (len(self._rows) - 1) * self.width)
        return steps.reshape(-1, self.width, *steps.shape[1:])


@kernel
def _number(
    out: np.ndarray, rows: np.ndarray, places: np.ndarray, kept: np.ndarray, by_step: bool
) -> None:
    for row in range(len(out)):
        for example in range(rows[row], rows[row + 1]):
            start = places[example] - row * out.shape[1]
            for step in range(kept[example]):
                out[row, start + step] = step if by_step else example - rows[row] + 1
