"""How many examples of each label every split and shard gets, from the counts that were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from beam_jobs.options.spec import Balancing, Sharding
from beam_jobs.partitioning import quotas
from tfrecord_io.codec import arrays


@dataclass(frozen=True)
class ShardPlan:
    """What one shard will hold."""

    split: int
    number: int  # within its split
    of: int
    examples: int
    stratum: int | None  # the only one in it, in the by-label layout


@dataclass(frozen=True)
class ShardingPlan:
    """Arrays are [splits, strata]. A stratum is the label that an example counts under.

    The stored examples of a split lie in a row, stratum after stratum, and go round-robin to its
    shards. In the by-label layout each stratum has shards of its own.
    """

    divided: np.ndarray  # given to the split from those that are divided exactly
    held: np.ndarray  # those, and the ones whose split was already known
    stored: np.ndarray  # after balancing
    shards: np.ndarray  # how many shards the stratum goes to
    by_label: bool
    example_size: int  # the mean, in bytes

    @cached_property
    def shard_bounds(self) -> np.ndarray:
        """Shards are numbered through all splits; each split's first, then the total."""
        return arrays.bounds_of(self.shards.sum(axis=1) if self.by_label else self.shards[:, 0])

    @cached_property
    def first_shard(self) -> np.ndarray:
        if self.by_label:
            return arrays.bounds_of(self.shards.ravel())[:-1].reshape(self.shards.shape)
        return np.broadcast_to(self.shard_bounds[:-1, None], self.shards.shape)

    @cached_property
    def offset(self) -> np.ndarray:
        """How many examples went to the same shards before the stratum's first."""
        before = self.stored.cumsum(axis=1) - self.stored
        return np.zeros_like(before) if self.by_label else before

    @cached_property
    def round_size(self) -> np.ndarray:
        """[splits]: the number of strata where a mixed split has equally many of each, else 0."""
        present = (self.stored > 0).sum(axis=1)
        is_even = self.stored.max(axis=1) * present == self.stored.sum(axis=1)
        return present * (is_even & (not self.by_label))

    def shard(self, index: int) -> ShardPlan:
        split = int(np.searchsorted(self.shard_bounds, index, "right")) - 1
        first, end = self.shard_bounds[split : split + 2].tolist()
        if self.by_label:
            stratum = int(np.searchsorted(self.first_shard[split], index, "right")) - 1
            examples, shards = self.stored[split, stratum], self.shards[split, stratum]
            number = index - self.first_shard[split, stratum]
        else:
            stratum, examples, shards, number = (
                None,
                self.stored[split].sum(),
                end - first,
                index - first,
            )
        return ShardPlan(
            split, index - first, end - first, int(round_robin(examples, shards, number)), stratum
        )


def round_robin(
    examples: np.ndarray, shards: np.ndarray | int, number: np.ndarray | int
) -> np.ndarray:
    """How many examples shard `number` gets, where they go one by one from shard 0."""
    return (examples - number + shards - 1) // shards


def make_plan(
    found: np.ndarray,
    *,
    shares: Sequence[Fraction],
    training: int,
    balancing: Balancing,
    sharding: Sharding,
    example_size: int,
) -> ShardingPlan:
    """`found` is [1 + splits, strata]: the examples to divide, then those known for each split."""
    free, known = found[0], found[1:]
    divided = quotas.divide(free, shares, training, known[training] > 0)
    held = divided + known
    stored = held.copy()
    stored[training] = quotas.balance(held[training], balancing)
    by_label = sharding.shard_layout == "by-label"
    totals = stored.sum(axis=1, keepdims=True)
    examples = stored if by_label else np.broadcast_to(totals, stored.shape)
    if not sharding.num_shards:
        shards = -(-examples * example_size // sharding.shard_size)
    elif by_label:
        shards = np.stack([_apportion(row, sharding.num_shards) for row in stored])
    else:
        shards = np.full(stored.shape, sharding.num_shards)
    return ShardingPlan(divided, held, stored, np.minimum(shards, examples), by_label, example_size)


def _apportion(counts: np.ndarray, shards: int) -> np.ndarray:
    """One shard for each label that occurs, and the rest in proportion to what they can use."""
    each = np.minimum(counts, 1)
    room = counts - each
    spare = int(np.clip(shards - each.sum(), 0, room.sum()))
    return each + np.diff(arrays.bounds_of(room) * spare // max(room.sum(), 1))
