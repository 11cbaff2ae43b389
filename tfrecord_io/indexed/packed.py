"""Elements under `pack`: several examples end to end in each row."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np

from tfrecord_io.codec.jit import kernel
from tfrecord_io.indexed.elements import ElementMaker
from tfrecord_io.indexed.order.steps import Picks
from tfrecord_io.indexed.padding import SequenceBatch
from tfrecord_io.indexed.shards.indexing import bounds_of
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.loading.selection import Selection, View

#: In place of the label of a segment that a row doesn't have.
_NO_LABEL = -1


class PackedElementMaker(ElementMaker):
    """A sequence is [rows, length, ...]. What an example has one of is [rows, `segments`, ...]."""

    def __init__(self, reader: Reader, selection: Selection, segments: int) -> None:
        super().__init__(reader, selection)
        self._segments = segments

    def make(self, picks: Picks) -> list[Any]:
        columns, layouts = self.columns(picks.numbers), dict[str, np.ndarray]()
        whole = [self._packed(v, columns.get(v.feature), picks, layouts) for v in self._views]
        batches = starmap(slice, pairwise(picks.batches))
        # A view would keep all the other batches.
        return [self.element([array[rows].copy() for array in whole]) for rows in batches]

    def _packed(
        self, view: View, column: Any, picks: Picks, layouts: dict[str, np.ndarray]
    ) -> np.ndarray:
        """One view of all the rows. `layouts` keeps a feature's `_places` for its other views."""
        assert picks.rows is not None
        if view.form == "row_weights":
            return picks.real.astype(np.float32)
        if isinstance(column, np.ndarray):
            is_index = view.feature == self._selection.label and view.form == "values"
            filler = _NO_LABEL if is_index else b"" if column.dtype == object else 0
            return self._by_segment(column, picks.rows, filler)
        sequences = SequenceBatch(column, options := self._paddings[view], view.shift)
        if view.form == "length":
            return self._by_segment(sequences.kept, picks.rows, 0)
        shape = len(picks.real), self._selection.contents.row_length(view.feature)
        if (places := layouts.get(view.feature)) is None:
            places = _places(sequences.kept, picks.rows, shape[1], options.padding == "pre", column)
            layouts[view.feature] = places
        if view.form == "values":
            return _laid_out(sequences, places, shape)
        numbers = np.zeros(shape, np.int32)
        _number(numbers, picks.rows, places, sequences.kept, view.form == "positions")
        if view.form in ("segment_ids", "positions"):
            return numbers
        if view.form == "mask":
            return numbers > 0
        weights = ((numbers > 0) & picks.real[:, None]).astype(np.float32)
        if options.ignore_value is not None:
            weights[sequences.ignored(_laid_out(sequences, places, shape), 2)] = 0
        return weights

    def _by_segment(self, values: np.ndarray, rows: np.ndarray, filler: Any) -> np.ndarray:
        out = np.full((len(rows) - 1, self._segments, *values.shape[1:]), filler, values.dtype)
        out[np.arange(self._segments) < np.diff(rows)[:, None]] = values
        return out


def _places(
    kept: np.ndarray, rows: np.ndarray, length: int, pads_before: bool, column: Any
) -> np.ndarray:
    """Where each example starts, counting steps from the start of the first row."""
    bounds = bounds_of(kept)
    spare = length - np.diff(bounds[rows])
    if spare.min() < 0:  # the kernels would write past the row
        fault = "is not as long as its index says, in or packed with"
        raise column.blame(rows[spare.argmin()], fault)
    shifts = np.arange(len(spare)) * length + spare * pads_before - bounds[rows[:-1]]
    return bounds[:-1] + np.repeat(shifts, np.diff(rows))


def _laid_out(sequences: SequenceBatch, places: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    steps = sequences.placed(places, shape[0] * shape[1])
    return steps.reshape(*shape, *steps.shape[1:])


@kernel
def _number(
    out: np.ndarray, rows: np.ndarray, places: np.ndarray, kept: np.ndarray, by_step: bool
) -> None:
    """Gives each real step its position in its example, or else its example's segment id."""
    for row in range(len(out)):
        for example in range(rows[row], rows[row + 1]):
            start = places[example] - row * out.shape[1]
            for step in range(kept[example]):
                out[row, start + step] = step if by_step else example - rows[row] + 1
