"""The exact times at which splits change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from typing import Self

import numpy as np

from beam_jobs.counting.search import RankSearch
from beam_jobs.counting.sparse_counts import SparseCounts

PASSES = 4
_SIGN = 1 << 63


@dataclass(frozen=True)
class TimeCuts:
    """A search for the cut times that divide examples by their shares."""

    ranks: tuple[Fraction, ...]  # how many times should come before each cut
    search: RankSearch
    known: tuple[int, ...]  # in place of the search, where an earlier build has found them

    @classmethod
    def start(cls, times: int, shares: Sequence[Fraction], known: Sequence[int] = ()) -> Self:
        ranks = () if known else tuple(times * share for share in accumulate(shares[:-1]))
        search = RankSearch.start(PASSES, [0] * len(ranks), list(map(int, ranks)))
        return cls(ranks, search, tuple(known))

    def count(self, times: np.ndarray) -> SparseCounts:
        unsigned = times.view(np.uint64) ^ np.uint64(_SIGN)
        return self.search.count([np.sort(unsigned)] if self.ranks else [])

    def refined(self, found: SparseCounts) -> Self:
        return replace(self, search=self.search.refined(found))

    @property
    def ends(self) -> tuple[int, ...]:
        """The last time before each cut. Ties all go to the side that has more room."""
        found = (
            each.tolist() for each in (self.search.values, self.search.before, self.search.within)
        )
        ends = (
            time - _SIGN - (before > 0 and 2 * (rank - before) < within)
            for rank, time, before, within in zip(self.ranks, *found, strict=True)
        )
        return self.known or tuple(sorted(ends))
