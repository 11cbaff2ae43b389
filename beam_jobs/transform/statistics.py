"""What operations learn from the training split, in forms that add up over batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

#: A feature's saved statistics by key. Each is a float64 array, with an entry for each channel.
Fitted = Mapping[str, Any]

NO_VALUE = "the training split has no value of {names}, so its %s is taken as 0."

#: A channel has drifted if its mean has moved by more than one fitted deviation, and by more than
#: this many standard errors, which a few rows would reach by chance.
_ERRORS = 4
#: Or if at least so many values are spread this many times as widely as the fitted ones.
_ENOUGH, _WIDER = 30, 3
_NO_EXPONENT = -1100  # of a channel that has only zeros or gaps: below that of every float64


class Statistic(ABC):
    """The base of a dataclass whose fields are arrays, each with one number for each channel."""

    @classmethod
    @abstractmethod
    def of(cls, values: Any) -> Self:
        """Summarises a batch. Numbers are float64 [rows, channels], and may be NaN or infinite."""

    @abstractmethod
    def __add__(self, other: Self) -> Self:
        """Merges the statistics of two sets of batches, channel by channel."""

    def saved(self) -> dict[str, np.ndarray]:
        """Returns the values for statistics.json and `fitted`. Keys must be unique to it.

        A value that is not finite is saved as null, and is NaN in `fitted`.
        """
        return vars(self)

    @staticmethod
    def drift(new: Fitted, fitted: Fitted) -> Iterable[tuple[int, str]]:
        """Yields the index of each channel that has drifted, with a description of the drift."""
        return ()

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        """Calls `of` for numbers of any type. An empty batch becomes one row of missing values."""
        blank = np.full((1, values.shape[1]), np.nan)
        return cls.of(values.astype(np.float64) if len(values) else blank)

    @classmethod
    def side_by_side(cls, several: Iterable["Statistic"]) -> Self:
        """Joins the channels of several features into one statistic."""
        return cls(*map(np.concatenate, zip(*(vars(s).values() for s in several), strict=True)))


@dataclass(frozen=True)
class Moments(Statistic):
    """The count, mean and spread of the finite values. A constant has a deviation of exactly 0.

    Values are counted in units of 2**exponent. That changes none of their digits, and keeps the
    squares of 1e200 and of 1e-200 within a float64.
    """

    count: np.ndarray
    exponent: np.ndarray
    centre: np.ndarray  # the mean, in those units
    squares: np.ndarray  # of the distances from the centre, summed

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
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
    def of_numbers(cls, values: np.ndarray) -> "Moments":
        """Calls `of` without casting, since only float64 values need an exponent."""
        return cls.of(values) if len(values) else super().of_numbers(values)

    @np.errstate(over="ignore")  # a variance may be beyond a float64
    def saved(self) -> dict[str, np.ndarray]:
        variance = self.squares / np.maximum(self.count, 1)
        return {
            "count": self.count,
            "mean": np.ldexp(self.centre, self.exponent),
            "variance": np.ldexp(variance, 2 * self.exponent),
            "deviation": np.ldexp(np.sqrt(variance), self.exponent),
        }

    @staticmethod
    def drift(new: Fitted, fitted: Fitted) -> Iterator[tuple[int, str]]:
        for index in np.flatnonzero(new["count"] * fitted["count"]).tolist():
            count, mean, deviation = (new[k].item(index) for k in ("count", "mean", "deviation"))
            old_mean, old = fitted["mean"].item(index), fitted["deviation"].item(index)
            has_moved = abs(mean - old_mean) > old * max(1, _ERRORS / math.sqrt(count))
            has_moved &= not math.isclose(mean, old_mean)
            if has_moved or (count >= _ENOUGH and deviation > _WIDER * old):
                how = f"its mean is {mean:.4g} and its deviation {deviation:.4g}"
                yield index, f"{how}, while the fitted values are {old_mean:.4g} and {old:.4g}"

    def __add__(self, other: "Moments") -> "Moments":
        """Merges two sets of moments, by the pairwise update of Chan, Golub and LeVeque."""
        count, exponent = self.count + other.count, np.maximum(self.exponent, other.exponent)
        (centre, squares), (theirs, their_squares) = self._in(exponent), other._in(exponent)
        share, gap = other.count / np.maximum(count, 1), theirs - centre
        squares = squares + their_squares + self.count * share * gap * gap
        return Moments(count, exponent, centre + share * gap, squares)

    def _in(self, exponent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        change = self.exponent - exponent
        return np.ldexp(self.centre, change), np.ldexp(self.squares, 2 * change)


def _subtract(values: np.ndarray, amounts: np.ndarray, gaps: np.ndarray | None) -> None:
    """Subtracts an amount from each channel, in place. Gaps stay 0."""
    values -= amounts[:, None]
    if gaps is not None:
        np.copyto(values, 0, where=gaps)
