"""Counts by an integer key, and each row's rank among those with its key."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.counting.spillable import Spillable
from readers import arrays


@dataclass(frozen=True)
class SparseCounts(Spillable):
    """A count for each key. The keys are distinct int64s in ascending order."""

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
    """Adds up counts, using memory proportional to the number of distinct keys."""
    keys = counts = np.zeros(0, np.int64)
    for each in several:
        keys, counts = np.concatenate((keys, each.keys)), np.concatenate((counts, each.counts))
        order = np.argsort(keys, kind="stable")  # two sorted runs: a merge
        starts = arrays.run_bounds(keys[order])[:-1]
        keys, counts = keys[order][starts], np.add.reduceat(counts[order], starts)
    return SparseCounts(keys, counts)


def ranks(keys: np.ndarray, starts: SparseCounts) -> np.ndarray:
    """Returns each row's rank among the rows with its key, counting from that key's `starts`."""
    order = stable_order(keys)
    sizes = np.diff(arrays.run_bounds(keys[order]))
    found = np.empty(len(keys), np.int64)
    found[order] = arrays.ranges(starts.counts, sizes)
    return found


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Returns a stable argsort of keys >= 0, narrowed so that NumPy can use a radix sort."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
