"""Shift, truncate and pad the sequences of a batch, in one copy."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrecord_io.indexed.shards.decoder import Blame, StoredSequences
from tfrecord_io.indexed.shards.indexing import bounds_of
from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.options import Padding
from tfrecord_io.loading.selection import fill_value, typed_value
from tfrecord_io.loading.steps import START, Shift, kept_steps, padded_width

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


@dataclass(frozen=True)
class IdSequences:
    """Decoded sequences of integers, end to end. It offers what StoredSequences does."""

    values: np.ndarray
    lengths: np.ndarray
    blame: Blame | None = None
    dtype = "int64"

    @classmethod
    def of(cls, column: "StoredSequences | IdSequences | np.ndarray") -> "IdSequences":
        if isinstance(column, np.ndarray):  # of a feature whose length is fixed
            return cls(column.flatten(), np.full(len(column), column.shape[1]))
        if isinstance(column, IdSequences):
            return column
        return cls(SequenceBatch(column, _UNPADDED).padded()[0], column.lengths, column.blame)

    def __getitem__(self, rows: slice) -> "IdSequences":
        first, lengths = self.lengths[: rows.start].sum(), self.lengths[rows]
        return replace(self, values=self.values[first : first + lengths.sum()], lengths=lengths)

    def fill(
        self, skipped: np.ndarray, kept: np.ndarray, places: np.ndarray, steps: int, filler: Any
    ) -> np.ndarray:
        out, within = np.full(steps, filler, np.int64), positions_in(kept)
        firsts = bounds_of(self.lengths)[:-1] + skipped
        out[np.repeat(places, kept) + within] = self.values[np.repeat(firsts, kept) + within]
        return out


def positions_in(lengths: np.ndarray) -> np.ndarray:
    """Returns each step's position in its own sequence, for sequences that lie end to end."""
    bounds = bounds_of(lengths)
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)


class SequenceBatch:
    """One feature of one batch. Sequence i gives `kept[i]` steps, which `kept_steps` chooses."""

    def __init__(
        self,
        source: StoredSequences | DecodedSequences | IdSequences,
        options: Padding,
        shift: Shift = None,
    ) -> None:
        self._source, self._options = source, options
        self._firsts, self.kept, self._lasts = kept_steps(source.lengths, options, shift)

    def padded(self) -> np.ndarray | Ragged:
        """[batch, time, ...]"""
        kept = self.kept
        if self._options.pad_to is None:
            splits = bounds_of(kept)
            return Ragged(self.placed(splits[:-1], splits[-1]), splits)
        rows, width = len(kept), self._width()
        places = np.arange(rows) * width
        if self._options.padding == "pre":
            places += width - kept
        steps = self.placed(places, rows * width)
        return steps.reshape(rows, width, *steps.shape[1:])

    def placed(self, places: np.ndarray, size: int) -> np.ndarray:
        """[size, ...]: the pad value, but for the kept steps of sequence i from `places[i]` on."""
        source, options, firsts, kept = self._source, self._options, self._firsts, self.kept
        filler = fill_value(options, source.dtype)
        if options.start_id is None:
            steps = source.fill(firsts, kept, places, size, filler)
        else:
            started = (firsts == START) & (kept > 0)
            steps = source.fill(firsts.clip(0), kept - started, places + started, size, filler)
            steps[places[started]] = self._value("start_id", steps)
        if self._lasts is not None and (cut := (firsts + kept <= self._lasts) & (kept > 0)).any():
            rows = len(kept)
            lasts = source.fill(self._lasts * cut, cut * 1, np.arange(rows), rows, filler)
            steps[(places + kept - 1)[cut]] = lasts[cut]
        return steps

    def mask(self) -> np.ndarray | Ragged:
        """[batch, time]: True at real steps."""
        kept = self.kept
        if self._options.pad_to is None:
            return Ragged(np.ones(kept.sum(), bool), bounds_of(kept))
        steps = np.arange(self._width())
        steps = steps[::-1] if self._options.padding == "pre" else steps
        return steps < kept[:, None]

    def weights(self, row_weights: np.ndarray) -> np.ndarray | Ragged:
        """[batch, time]: its row's weight at each real step that doesn't hold `ignore_value`."""
        mask = self.mask()
        if isinstance(mask, Ragged):
            weights = np.repeat(row_weights, self.kept)
        else:
            weights = mask * row_weights[:, None]
        if self._options.ignore_value is not None:
            steps = self.padded()
            steps = steps.values if isinstance(steps, Ragged) else steps
            weights[self.ignored(steps, weights.ndim)] = 0
        return Ragged(weights, mask.row_splits) if isinstance(mask, Ragged) else weights

    def ignored(self, steps: np.ndarray, axes: int) -> np.ndarray:
        """Over the first `axes` axes of `steps`: whether a value of the step is `ignore_value`."""
        value = self._value("ignore_value", steps)
        found = np.isnan(steps) if value != value else steps == value
        return found.any(axis=tuple(range(axes, steps.ndim)))

    def _value(self, option: str, like: np.ndarray) -> np.ndarray:
        return np.array(typed_value(self._options, option, self._source.dtype), like.dtype)

    def _width(self) -> int:
        longest = np.maximum.reduce(self.kept, initial=self._options.least_width)
        return int(padded_width(longest, self._options))


def one_by_one(column: np.ndarray | StoredSequences) -> list[Any]:
    """Each example's whole value."""
    if isinstance(column, np.ndarray):
        return list(column)
    values, splits = SequenceBatch(column, _UNPADDED).padded()
    return [values[start:stop] for start, stop in pairwise(splits.tolist())]


def _as_array(result: Any) -> np.ndarray:
    """Text is held as objects, since NumPy's own strings lose trailing zeros."""
    array = np.asarray(result)
    return np.array(result, object) if array.dtype.kind in "SU" else array
