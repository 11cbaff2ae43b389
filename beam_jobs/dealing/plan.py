"""The plan: every count in the dataset, as a pure function of the counts that were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from tfrecord_io.codec import arrays
from beam_jobs.dealing import quotas
from beam_jobs.options.spec import Balancing, Sharding


@dataclass(frozen=True)
class ShardPlan:
    """What one shard will hold."""

    split: int
    number: int  # within its split
    of: int
    examples: int
    stratum: int | None  # the only one in it, in the by-label layout


@dataclass(frozen=True)
class Plan:
    """Arrays are [splits, strata]. A stratum is the label that an example counts under.

    The stored examples of a split lie in a row, stratum after stratum, and are dealt around its
    shards like cards. In the by-label layout each stratum is dealt around shards of its own.
    """

    divided: np.ndarray  # given to the split from those that are divided exactly
    held: np.ndarray  # those, and the ones whose split was already known
    stored: np.ndarray  # after balancing
    shards: np.ndarray  # how many shards the stratum is dealt around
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
        """How many cards were dealt around the same shards before the stratum's first."""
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
            cards, seats = self.stored[split, stratum], self.shards[split, stratum]
            seat = index - self.first_shard[split, stratum]
        else:
            stratum, cards, seats, seat = None, self.stored[split].sum(), end - first, index - first
        return ShardPlan(split, index - first, end - first, int(dealt(cards, seats, seat)), stratum)


def dealt(cards: np.ndarray, seats: np.ndarray | int, seat: np.ndarray | int) -> np.ndarray:
    """How many of `cards`, dealt one by one from seat 0, `seat` gets."""
    return (cards - seat + seats - 1) // seats


def make_plan(
    found: np.ndarray,
    *,
    shares: Sequence[Fraction],
    training: int,
    balancing: Balancing,
    sharding: Sharding,
    example_size: int,
) -> Plan:
    """`found` is [1 + splits, strata]: the examples to divide, then those known for each split."""
    free, known = found[0], found[1:]
    divided = quotas.divide(free, shares, training, known[training] > 0)
    held = divided + known
    stored = held.copy()
    stored[training] = quotas.balance(held[training], balancing)
    by_label = sharding.shard_layout == "by-label"
    totals = stored.sum(axis=1, keepdims=True)
    cards = stored if by_label else np.broadcast_to(totals, stored.shape)
    if not sharding.num_shards:
        shards = -(-cards * example_size // sharding.shard_size)
    elif by_label:
        shards = np.stack([_apportion(row, sharding.num_shards) for row in stored])
    else:
        shards = np.full(stored.shape, sharding.num_shards)
    return Plan(divided, held, stored, np.minimum(shards, cards), by_label, example_size)


def _apportion(counts: np.ndarray, shards: int) -> np.ndarray:
    """One shard for each label that occurs, and the rest in proportion to what they can use."""
    each = np.minimum(counts, 1)
    room = counts - each
    spare = int(np.clip(shards - each.sum(), 0, room.sum()))
    return each + np.diff(arrays.bounds_of(room) * spare // max(room.sum(), 1))
