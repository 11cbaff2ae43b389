"""What is learnt from the training split, in forms that add up over batches."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NO_EXPONENT = -1100  # of a channel that has only zeros or gaps: below that of every float64


@dataclass(frozen=True)
class Moments:
    """For each channel, of its finite values. A constant channel has a deviation of exactly 0.

    Values are counted in units of 2**exponent. That changes none of their digits, and keeps the
    squares of 1e200 and of 1e-200 within a float64.
    """

    count: np.ndarray
    exponent: np.ndarray
    centre: np.ndarray  # the mean, in those units
    squares: np.ndarray  # of the distances from the centre, summed

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """`values` is [rows, channels]."""
        if not len(values):
            return cls.none(values.shape[1])
        found = values.T.astype(np.float64, order="C")  # [channels, rows]
        is_known = np.isfinite(found)
        gaps = None if is_known.all() else ~is_known
        count = np.full(len(found), len(values)) if gaps is None else is_known.sum(axis=1)
        if gaps is not None:
            np.copyto(found, 0, where=gaps)
        exponent = np.zeros(len(found), np.int32)
        if values.dtype == np.float64:
            largest = np.maximum(found.max(axis=1), -found.min(axis=1))
            exponent = np.where(largest > 0, np.frexp(largest)[1], _NO_EXPONENT)
            np.ldexp(found, -exponent[:, None], out=found)
        # Distances from one of the values are exact where sums of the values would round.
        origin = found[np.arange(len(found)), is_known.argmax(axis=1)]
        _subtract(found, origin, gaps)
        shift = found.sum(axis=1) / np.maximum(count, 1)
        _subtract(found, shift, gaps)
        return cls(count, exponent, origin + shift, np.square(found, out=found).sum(axis=1))

    @classmethod
    def none(cls, channels: int) -> "Moments":
        exponent = np.full(channels, _NO_EXPONENT, np.int32)
        return cls(np.zeros(channels, np.int64), exponent, np.zeros(channels), np.zeros(channels))

    @classmethod
    def side_by_side(cls, several: Iterable["Moments"]) -> "Moments":
        """The channels of them all."""
        return cls(*map(np.concatenate, zip(*map(astuple, (cls.none(0), *several)), strict=True)))

    @property
    def mean(self) -> np.ndarray:
        return np.ldexp(self.centre, self.exponent)

    @property
    def deviation(self) -> np.ndarray:
        return np.ldexp(np.sqrt(self.squares / np.maximum(self.count, 1)), self.exponent)

    @property
    def variance(self) -> np.ndarray:
        """Infinite where it is beyond a float64."""
        with np.errstate(over="ignore"):
            return np.ldexp(self.squares / np.maximum(self.count, 1), 2 * self.exponent)

    def __add__(self, other: "Moments") -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque."""
        count, exponent = self.count + other.count, np.maximum(self.exponent, other.exponent)
        (centre, squares), (theirs, their_squares) = self._in(exponent), other._in(exponent)
        share, gap = other.count / np.maximum(count, 1), theirs - centre
        squares = squares + their_squares + self.count * share * gap * gap
        return Moments(count, exponent, centre + share * gap, squares)

    def _in(self, exponent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        change = self.exponent - exponent
        return np.ldexp(self.centre, change), np.ldexp(self.squares, 2 * change)


def _subtract(values: np.ndarray, amounts: np.ndarray, gaps: np.ndarray | None) -> None:
    """In place, with an amount for each channel. Gaps stay 0."""
    values -= amounts[:, None]
    if gaps is not None:
        np.copyto(values, 0, where=gaps)


def token_counts(tokens: pa.DictionaryArray) -> pa.Table:
    counts = np.bincount(tokens.indices.to_numpy(), minlength=len(tokens.dictionary))
    return pa.table({"token": tokens.dictionary, "count": counts})


def add_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """One row for each token. At most about twice as many rows are held on the way."""
    gathered: list[pa.Table] = []
    for table in tables:
        gathered.append(table)
        if sum(map(len, gathered[1:])) >= len(gathered[0]):
            gathered = [_summed(gathered)]
    return gathered[0] if len(gathered) == 1 else _summed(gathered)


def commonest(counts: pa.Table, most: int | None) -> pa.Table:
    """Tokens by falling count, and by their bytes where counts are equal. None is empty."""
    counts = counts.filter(pc.greater(pc.binary_length(counts["token"]), 0))
    return counts.sort_by([("count", "descending"), ("token", "ascending")]).slice(0, most)


def _summed(tables: Sequence[pa.Table]) -> pa.Table:
    joined = pa.concat_tables(tables)
    tokens = joined["token"].combine_chunks().dictionary_encode()
    counts = np.zeros(len(tokens.dictionary), np.int64)
    np.add.at(counts, tokens.indices.to_numpy(), joined["count"].to_numpy())
    return pa.table({"token": tokens.dictionary, "count": counts})
