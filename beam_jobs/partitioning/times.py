"""The exact times at which splits change, found in bounded memory by a radix search.

Each pass counts the next 16 bits of the times that share a cut's bits so far, so four passes over
the keys settle all 64.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

import numpy as np

from beam_jobs.partitioning.sparse_counts import SparseCounts
from readers import arrays

_BITS = 16
PASSES = 64 // _BITS


@dataclass(frozen=True)
class Cut:
    """The search for the time that `rank` examples should come before."""

    rank: Fraction
    prefix: int = 0  # the time's leading bits, as far as they are known
    before: int = 0  # examples with a smaller prefix
    within: int = 0  # examples with this prefix


def first_cuts(examples: int, shares: Sequence[Fraction]) -> list[Cut]:
    return [Cut(examples * share) for share in accumulate(shares[:-1])]


def digits(times: np.ndarray, cuts: Sequence[Cut], done: int) -> SparseCounts:
    """After `done` passes, the counts of each cut's next digit, by cut << 16 | digit."""
    leading = _unsigned(times) >> (64 - _BITS * (done + 1))
    keys = [
        (leading[leading >> _BITS == cut.prefix] % (1 << _BITS)).astype(np.int64) + (index << _BITS)
        for index, cut in enumerate(cuts)
    ]
    return SparseCounts.of(np.concatenate([np.zeros(0, np.int64), *keys]))


def narrow(found: SparseCounts, cuts: Sequence[Cut]) -> list[Cut]:
    """The cuts with one more digit known."""
    narrowed = []
    for cut, counts in zip(
        cuts, found.dense(len(cuts) << _BITS).reshape(-1, 1 << _BITS), strict=True
    ):
        before = cut.before + arrays.bounds_of(counts)
        digit = min(int(np.searchsorted(before, int(cut.rank), "right")), len(counts)) - 1
        prefix = cut.prefix << _BITS | digit
        narrowed.append(Cut(cut.rank, prefix, int(before[digit]), int(counts[digit])))
    return narrowed


def ends(cuts: Sequence[Cut]) -> list[int]:
    """The last time before each cut. Those at a cut's very time go to the side with most room."""
    stay_earlier = (not cut.before or 2 * (cut.rank - cut.before) >= cut.within for cut in cuts)
    pairs = zip(cuts, stay_earlier, strict=True)
    return sorted(cut.prefix - (1 << 63) - (not stays) for cut, stays in pairs)


def _unsigned(times: np.ndarray) -> np.ndarray:
    return times.view(np.uint64) ^ np.uint64(1 << 63)
