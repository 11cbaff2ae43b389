"""Copies the sequences of a batch into padded or ragged arrays."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrecord_io.codec.offsets import bounds_of, ranges
from tfrecord_io.indexed.shards.decoder import Blame, StoredSequences
from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.options import Padding
from tfrecord_io.loading.padding import START, SequenceLayout, Shift


class Ragged(NamedTuple):
    """Sequences with no padding: row i is `values[row_splits[i] : row_splits[i + 1]]`."""

    values: np.ndarray
    row_splits: np.ndarray


@dataclass(frozen=True)
class DecodedSequences:
    """The results of a `decode` function for each example. Used like StoredSequences."""

    arrays: list[np.ndarray]
    dtype: str

    @classmethod
    def of(cls, name: str, results: list[Any]) -> "DecodedSequences | np.ndarray":
        """Returns the results as sequences, or as one array if they are scalars."""
        arrays = [_as_array(result) for result in results]
        if len(kinds := sorted({f"{a.dtype} of rank {a.ndim}" for a in arrays})) > 1:
            advice = (
                f"It returned {' and '.join(kinds)}. Return the same type and rank for every "
                "example."
            )
            raise invalid("decode key", name, advice)
        if not arrays[0].ndim:
            return np.stack(arrays)
        return cls(arrays, "string" if arrays[0].dtype == object else arrays[0].dtype.name)

    @property
    def ndim(self) -> int:
        return 1 + self.arrays[0].ndim

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(array) for array in self.arrays])

    def __getitem__(self, rows: slice) -> "DecodedSequences":
        return DecodedSequences(self.arrays[rows], self.dtype)

    def fill(
        self, skipped: np.ndarray, kept: np.ndarray, places: np.ndarray, steps: int, filler: Any
    ) -> np.ndarray:
        step = np.max([array.shape for array in self.arrays], axis=0)[1:]
        out = np.full((steps, *step), filler, self.arrays[0].dtype)
        for array, first, count, place in zip(self.arrays, skipped, kept, places, strict=True):
            corner = (slice(place, place + count), *map(slice, array.shape[1:]))
            out[corner] = array[first : first + count]
        return out


@dataclass(frozen=True)
class IdSequences:
    """Decoded sequences of integers, end to end. Used like StoredSequences."""

    values: np.ndarray
    lengths: np.ndarray
    blame: Blame | None = None
    dtype = "int64"
    ndim = 2

    @classmethod
    def of(cls, column: "StoredSequences | IdSequences | np.ndarray") -> "IdSequences":
        if isinstance(column, np.ndarray):  # of a feature whose length is fixed
            return cls(column.flatten(), np.full(len(column), column.shape[1]))
        return cls(column.values, column.lengths, column.blame)

    def __getitem__(self, rows: slice) -> "IdSequences":
        first, lengths = self.lengths[: rows.start].sum(), self.lengths[rows]
        return replace(self, values=self.values[first : first + lengths.sum()], lengths=lengths)

    def fill(
        self, skipped: np.ndarray, kept: np.ndarray, places: np.ndarray, steps: int, filler: Any
    ) -> np.ndarray:
        out, firsts = np.full(steps, filler, np.int64), bounds_of(self.lengths)[:-1] + skipped
        picks = ranges(firsts, kept)
        out[picks + np.repeat(places - firsts, kept)] = self.values[picks]
        return out


class ArrayLayout(SequenceLayout):
    """Lays out sequences as NumPy arrays. Stored values are decoded straight into their places."""

    def __init__(
        self,
        source: StoredSequences | DecodedSequences | IdSequences,
        options: Padding,
        shift: Shift = None,
    ) -> None:
        self._source = source
        super().__init__(source.lengths, source.dtype, options, shift)

    def _ragged(self, steps: np.ndarray) -> Ragged:
        return Ragged(steps, bounds_of(self.counts))

    def _values(self) -> np.ndarray:
        if self.width is None:
            bounds = bounds_of(self.counts)
            return self._placed(bounds[:-1], bounds[-1])
        rows = len(self.counts)
        steps = self._placed(np.arange(rows) * self.width + self._margins(), rows * self.width)
        return steps.reshape(rows, self.width, *steps.shape[1:])

    def _placed(self, places: np.ndarray, size: int) -> np.ndarray:
        """Returns `size` steps of padding, with sequence i's kept steps from `places[i]` on."""
        source, options, firsts, kept = self._source, self.options, self.firsts, self.counts
        filler = options.typed("pad_value", self.dtype)
        if options.start_id is None:
            steps = source.fill(firsts, kept, places, size, filler)
        else:
            started = (firsts == START) & (kept > 0)
            steps = source.fill(firsts.clip(0), kept - started, places + started, size, filler)
            steps[places[started]] = options.typed("start_id", self.dtype)
        if self.lasts is not None and (cut := (firsts + kept <= self.lasts) & (kept > 0)).any():
            rows = len(kept)
            lasts = source.fill(self.lasts * cut, cut * 1, np.arange(rows), rows, filler)
            steps[(places + kept - 1)[cut]] = lasts[cut]
        return steps


def one_by_one(column: np.ndarray | StoredSequences) -> list[Any]:
    """Returns a list of each example's value, neither padded nor truncated."""
    if isinstance(column, np.ndarray):
        return list(column)
    values, splits = column.values, bounds_of(column.lengths)
    return [values[start:stop] for start, stop in pairwise(splits.tolist())]


def _as_array(result: Any) -> np.ndarray:
    """Converts to an array. Text becomes objects, since NumPy's own strings lose trailing zeros."""
    array = np.asarray(result)
    return np.array(result, object) if array.dtype.kind in "SU" else array
