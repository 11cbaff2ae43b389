"""Shift, truncate and pad the sequences of a batch, in one copy."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrecord_io.indexed.shards.decoder import StoredSequences
from tfrecord_io.indexed.shards.indexing import bounds_of
from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.options import Padding
from tfrecord_io.loading.selection import Shift, fill_value

_UNPADDED = Padding(pad_to=None)


class Ragged(NamedTuple):
    """Sequences with no padding: row i is `values[row_splits[i] : row_splits[i + 1]]`."""

    values: np.ndarray
    row_splits: np.ndarray


@dataclass(frozen=True)
class DecodedSequences:
    """What a `decode` function gave for each example. It offers what StoredSequences does."""

    arrays: list[np.ndarray]
    dtype: str

    @classmethod
    def of(cls, name: str, results: list[Any]) -> "DecodedSequences | np.ndarray":
        """The results as sequences; or stacked, where they have no axis to pad."""
        arrays = [_as_array(result) for result in results]
        if len(kinds := sorted({f"{a.dtype} of rank {a.ndim}" for a in arrays})) > 1:
            advice = f"It gave {' and '.join(kinds)}. Give one type and rank for every example."
            raise invalid("decode key", name, advice)
        if not arrays[0].ndim:
            return np.stack(arrays)
        return cls(arrays, "string" if arrays[0].dtype == object else arrays[0].dtype.name)

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(array) for array in self.arrays])

    def __getitem__(self, rows: slice) -> "DecodedSequences":
        return DecodedSequences(self.arrays[rows], self.dtype)

    def fill(
        self, skipped: np.ndarray, kept: np.ndarray, places: np.ndarray, steps: int, filler: Any
    ) -> np.ndarray:
        step = np.max([array.shape for array in self.arrays], axis=0)[1:]
        out = np.empty((steps, *step), self.arrays[0].dtype)
        out.fill(filler)
        for array, first, count, place in zip(self.arrays, skipped, kept, places, strict=True):
            corner = (slice(place, place + count), *map(slice, array.shape[1:]))
            out[corner] = array[first : first + count]
        return out


class Sequences:
    """One feature of one batch. Of sequence i, the `kept[i]` steps after `skipped[i]` are used."""

    def __init__(
        self, source: StoredSequences | DecodedSequences, options: Padding, shift: Shift = None
    ) -> None:
        self._source, self._options = source, options
        lengths = np.maximum(source.lengths - bool(shift), 0)
        self.kept = np.minimum(lengths, int(options.max_length)) if options.max_length else lengths
        self._skipped = lengths - self.kept if options.truncating == "pre" else lengths * 0
        if shift == "without_first":
            self._skipped += source.lengths > 0

    def padded(self) -> np.ndarray | Ragged:
        """[batch, time, ...]"""
        source, kept = self._source, self.kept
        filler = fill_value(self._options, source.dtype)
        if self._options.pad_to is None:
            splits = bounds_of(kept)
            return Ragged(source.fill(self._skipped, kept, splits[:-1], splits[-1], filler), splits)
        rows, width = len(kept), self._width()
        places = np.arange(rows) * width
        if self._options.padding == "pre":
            places += width - kept
        steps = source.fill(self._skipped, kept, places, rows * width, filler)
        return steps.reshape(rows, width, *steps.shape[1:])

    def mask(self, weights: np.ndarray | None = None) -> np.ndarray | Ragged:
        """[batch, time]: True at real steps, or else the weight of their row."""
        kept, weights = self.kept, np.ones(len(self.kept), bool) if weights is None else weights
        if self._options.pad_to is None:
            return Ragged(np.repeat(weights, kept), bounds_of(kept))
        steps = np.arange(self._width())
        steps = steps[::-1] if self._options.padding == "pre" else steps
        return (steps < kept[:, None]) * weights[:, None]

    def _width(self) -> int:
        limit = self._options.max_length
        return int(limit if limit and self._options.pad_to == "max_length" else self.kept.max())


def one_by_one(column: np.ndarray | StoredSequences) -> list[Any]:
    """Each example's whole value."""
    if isinstance(column, np.ndarray):
        return list(column)
    values, splits = Sequences(column, _UNPADDED).padded()
    return [values[start:stop] for start, stop in pairwise(splits.tolist())]


def _as_array(result: Any) -> np.ndarray:
    """Text is held as objects, since NumPy's own strings lose trailing zeros."""
    array = np.asarray(result)
    return np.array(result, object) if array.dtype.kind in "SU" else array
