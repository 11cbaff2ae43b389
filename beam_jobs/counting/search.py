"""Finds the values at exact ranks in bounded memory, by a radix search.

Each pass counts the next few bits of the values that share a target's bits so far. Medians and the
times at which splits change are both found this way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from beam_jobs.counting.sparse_counts import SparseCounts


@dataclass(frozen=True)
class RankSearch:
    """The state of the search for each target rank after `done` passes. Values are uint64."""

    passes: int  # a divisor of 64. With fewer, each pass has more counts for each target
    channels: np.ndarray  # [targets]: the set of values that it is sought in
    ranks: np.ndarray  # [targets]: how many of those come before it
    values: np.ndarray  # [targets]: with zeros for the bits that are not known yet
    before: np.ndarray  # [targets]: how many values are smaller in the known bits
    within: np.ndarray  # [targets]: how many are equal in them
    done: int = 0

    @classmethod
    def start(cls, passes: int, channels: Sequence[int], ranks: Sequence[int]) -> Self:
        zeros = np.zeros(len(ranks), np.int64)
        targets = np.array(channels, np.int64), np.array(ranks, np.int64)
        return cls(passes, *targets, zeros.view(np.uint64), zeros, zeros)

    def count(self, channels: Sequence[np.ndarray]) -> SparseCounts:
        """Counts each target's next digit among one batch's sorted values. Counts add up."""
        lasts = self._digits | np.uint64((1 << self._shift) - 1)  # each digit's greatest value
        counts = np.zeros((len(self.ranks), len(lasts)), np.int64)
        for own, channel, value in zip(counts, self.channels, self.values, strict=True):
            ends = np.searchsorted(channels[channel], value | lasts, "right")
            own[:] = np.diff(ends, prepend=np.searchsorted(channels[channel], value))
        keys = np.flatnonzero(counts)
        return SparseCounts(keys, counts.ravel()[keys])

    def refined(self, found: SparseCounts) -> Self:
        """Returns the search with one more digit known, given the sum of every batch's counts."""
        digits, targets = self._digits, np.arange(len(self.ranks))
        counts = found.dense(len(targets) * len(digits)).reshape(len(targets), len(digits))
        before = self.before[:, None] + counts.cumsum(axis=1) - counts
        digit = (before <= self.ranks[:, None]).sum(axis=1) - 1
        return replace(
            self,
            values=self.values | digits[digit],
            before=before[targets, digit],
            within=counts[targets, digit],
            done=self.done + 1,
        )

    @property
    def _shift(self) -> int:
        return 64 - 64 // self.passes * (self.done + 1)

    @property
    def _digits(self) -> np.ndarray:
        return np.arange(1 << 64 // self.passes, dtype=np.uint64) << np.uint64(self._shift)
