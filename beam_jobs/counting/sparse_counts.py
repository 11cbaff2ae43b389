"""Counts by an integer key, and each row's rank among those with its key."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.counting.spillable import Spillable
from readers import arrays


@dataclass(frozen=True)
class SparseCounts(Spillable):
    """A number for each of some int64 keys, which are distinct and ascend."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "SparseCounts":
        if 0 <= keys.min(initial=0) <= keys.max(initial=0) < len(keys):  # no need to hash so few
            counts = np.bincount(keys.astype(np.intp, copy=False))
            return cls(np.flatnonzero(counts), counts[counts > 0])
        found = pa.array(keys, pa.int64()).value_counts()
        distinct, counts = (arrays.numbers(found.field(name)) for name in ("values", "counts"))
        order = np.argsort(distinct)
        return cls(distinct[order], counts[order])

    def dense(self, size: int) -> np.ndarray:
        counts = np.zeros(size, np.int64)
        counts[self.keys] = self.counts
        return counts


def total(several: Iterable[SparseCounts]) -> SparseCounts:
    """Adds up counts, in memory that follows the number of distinct keys."""
    keys = counts = np.zeros(0, np.int64)
    for each in several:
        keys, counts = np.concatenate((keys, each.keys)), np.concatenate((counts, each.counts))
        order = np.argsort(keys, kind="stable")  # two sorted runs: a merge
        starts = arrays.run_bounds(keys[order])[:-1]
        keys, counts = keys[order][starts], np.add.reduceat(counts[order], starts)
    return SparseCounts(keys, counts)


def ranks(keys: np.ndarray, starts: SparseCounts) -> np.ndarray:
    """Returns each row's rank among all rows with its key. `starts` has each key's first."""
    order = stable_order(keys)
    sizes = np.diff(arrays.run_bounds(keys[order]))
    found = np.empty(len(keys), np.int64)
    found[order] = arrays.ranges(starts.counts, sizes)
    return found


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of keys from 0 up. NumPy sorts types of up to 16 bits in linear time."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
