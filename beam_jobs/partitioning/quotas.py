"""How many examples of each label go to each split, and how many the training split stores."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from beam_jobs.options.spec import Balancing
from readers.errors import BuildError

#: Oversampling that grows a split more than this is likelier a wrong label column than a wish.
GROWTH_LIMIT = 100


def divide(
    counts: np.ndarray,
    shares: Sequence[Fraction],
    training: int,
    in_training: np.ndarray,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """Returns each label's quota as [splits, labels], within 1 of its exact share.

    Leftover examples go to the splits that rounding has put furthest behind. The training split
    comes first if it would otherwise lack the label; `in_training` marks the labels that it already
    has. With the quotas of `earlier` builds, the running totals stay within 1 of their shares.
    """
    whole = math.lcm(*(share.denominator for share in shares))
    parts = [int(share * whole) for share in shares]
    before = np.zeros((len(shares), len(counts)), np.int64) if earlier is None else earlier
    totals, resting = before.copy(), before[:, counts == 0].sum(axis=1).tolist()
    owed = [sum(resting) * part - had * whole for part, had in zip(parts, resting, strict=True)]
    for label in np.flatnonzero(counts):
        had = before[:, label].tolist()
        count = int(counts[label]) + sum(had)
        quota = [max(count * part // whole, n) for part, n in zip(parts, had, strict=True)]
        rest = [count * part - n * whole for part, n in zip(parts, quota, strict=True)]
        owed = [debt + more for debt, more in zip(owed, rest, strict=True)]  # in 1 / whole
        takers = sorted((s for s, more in enumerate(rest) if more > 0), key=lambda s: -owed[s])
        if any(had) and len(takers) > 3:  # or two splits may soon both be due the next example
            takers.sort(key=lambda split: (quota[split] + 1) / shares[split])
        if training in takers and not quota[training] and not in_training[label]:
            takers.sort(key=lambda split: split != training)
        for split in takers[: max(count - sum(quota), 0)]:
            quota[split] += 1
            owed[split] -= whole
        while sum(quota) > count:  # earlier rounding has left too few to go round
            givers = (split for split, n in enumerate(had) if quota[split] > n)
            split = min(givers, key=lambda s: count * parts[s] - quota[s] * whole)
            quota[split] -= 1
            owed[split] += whole
        totals[:, label] = quota
    return totals - before


def balance(counts: np.ndarray, balancing: Balancing) -> np.ndarray:
    """Returns how many examples of each label the training split stores after balancing."""
    present = counts > 0
    if not present.any():
        return counts
    if balancing.balance == "oversample":
        stored = present * (balancing.per_label or counts.max())
        if not balancing.per_label and stored.sum() > GROWTH_LIMIT * counts.sum():
            raise BuildError(
                f"--balance oversample would grow the training split from {counts.sum():,} to "
                f"{stored.sum():,} examples, more than {GROWTH_LIMIT} times. Set the number of "
                "examples for each label with --per-label N."
            )
        return stored
    most = counts[present].min() if balancing.balance == "undersample" else counts.max()
    return np.minimum(counts, min(most, balancing.per_label or most))
