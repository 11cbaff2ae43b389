"""What is learnt from the training split, in forms that add up over batches in any order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Moments:
    """For each channel, of its finite values. A constant channel has a variance of exactly 0."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # of the distances from the mean, summed

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """`values` is [rows, channels]."""
        if not len(values):
            return cls.none(values.shape[1])
        is_known = np.isfinite(values)
        count = is_known.sum(axis=0)
        # Distances from one of the values are exact where sums of the values would round.
        first = values[is_known.argmax(axis=0), np.arange(values.shape[1])]
        origin = np.where(count > 0, first, 0).astype(np.float64)
        distances = values - origin
        np.copyto(distances, 0, where=~is_known)
        shift = distances.sum(axis=0) / np.maximum(count, 1)
        np.subtract(distances, shift, out=distances, where=is_known)
        return cls(count, origin + shift, np.einsum("rc,rc->c", distances, distances))

    @classmethod
    def none(cls, channels: int) -> "Moments":
        return cls(np.zeros(channels, np.int64), np.zeros(channels), np.zeros(channels))

    @property
    def variance(self) -> np.ndarray:
        return self.squares / np.maximum(self.count, 1)

    def __add__(self, other: "Moments") -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque."""
        count = self.count + other.count
        share, gap = other.count / np.maximum(count, 1), other.mean - self.mean
        squares = self.squares + other.squares + self.count * share * gap * gap
        return Moments(count, self.mean + share * gap, squares)


def token_counts(tokens: np.ndarray, counts: np.ndarray) -> pa.Table:
    return pa.table({"token": pa.array(tokens, pa.large_binary()), "count": counts})


def gather_counts(tables: Iterable[pa.Table]) -> list[pa.Table]:
    """The same counts, in at most about twice as many rows as there are distinct tokens."""
    gathered: list[pa.Table] = []
    for table in tables:
        gathered.append(table)
        if sum(map(len, gathered[1:])) >= len(gathered[0]):
            gathered = [_summed(gathered)]
    return gathered


def commonest(tables: Sequence[pa.Table], most: int | None) -> list[bytes]:
    """Tokens by falling count, and by their bytes where counts are equal. None is empty."""
    counts = _summed(tables)
    counts = counts.filter(pc.field("token") != pa.scalar(b"", pa.large_binary()))
    ranked = counts.sort_by([("count", "descending"), ("token", "ascending")])
    return ranked["token"][:most].to_pylist()


def _summed(tables: Sequence[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(tables).group_by("token", use_threads=False)
    return groups.aggregate([("count", "sum")]).rename_columns({"count_sum": "count"})
