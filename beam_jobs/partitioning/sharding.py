"""Plans how many examples of each label go to every split and shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from beam_jobs.options.spec import Balancing, Sharding
from beam_jobs.partitioning import quotas
from readers import arrays

#: A label whose examples are this near the mean size is given the mean, so that chance differences
#: between labels don't change the number of shards.
_ALIKE = 0.1
#: A task that writes gets about this much, or one shard. To start one costs a few milliseconds.
_WRITER_BYTES = 8 << 20
_FILE_COST = 64 << 10  # bytes that could be encoded in the time that it takes to make a file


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
    """The examples and shards of each split and stratum. Arrays are [splits, strata].

    A split's stored examples are ordered by stratum and dealt round-robin to its shards. In the
    by-label layout each stratum has shards of its own.
    """

    divided: np.ndarray  # given to the split from those that are divided exactly
    held: np.ndarray  # those, and the ones whose split was already known
    stored: np.ndarray  # after balancing
    shards: np.ndarray  # how many shards the stratum goes to
    by_label: bool
    sizes: np.ndarray  # [strata]: the bytes of an example
    in_order: bool = False  # its one stratum fills one shard after another, unshuffled

    @cached_property
    def shard_bounds(self) -> np.ndarray:
        """The number of each split's first shard, and then the total of all splits."""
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
        """For each split, its number of strata if it is mixed and evenly balanced, else 0."""
        present = (self.stored > 0).sum(axis=1)
        is_even = self.stored.max(axis=1) * present == self.stored.sum(axis=1)
        return present * (is_even & (not (self.by_label or self.in_order)))

    @cached_property
    def shard_examples(self) -> np.ndarray:
        """The number of examples in each shard."""
        examples, shards = self._runs(self.stored), self._run_shards
        run = np.repeat(np.arange(len(shards)), shards)
        return round_robin(examples[run], shards[run], arrays.ranges(0 * shards, shards))

    @cached_property
    def shard_bytes(self) -> np.ndarray:
        """The estimated uncompressed size of each shard."""
        size = self._runs(self.stored * self.sizes) // np.maximum(self._runs(self.stored), 1)
        return self.shard_examples * np.repeat(size, self._run_shards)

    @cached_property
    def writer_bounds(self) -> np.ndarray:
        """The first shard of each write task, then the total. Small shards share a task."""
        starts = arrays.bounds_of(self.shard_bytes + _FILE_COST)[:-1]
        return arrays.run_bounds(starts // _WRITER_BYTES)

    def shard(self, index: int) -> ShardPlan:
        split = int(np.searchsorted(self.shard_bounds, index, "right")) - 1
        first, end = self.shard_bounds[split : split + 2].tolist()
        stratum = int(np.searchsorted(self.first_shard[split], index, "right")) - 1
        examples = int(self.shard_examples[index])
        return ShardPlan(
            split, index - first, end - first, examples, stratum if self.by_label else None
        )

    @property
    def _run_shards(self) -> np.ndarray:
        return self.shards.ravel() if self.by_label else self.shards[:, 0]

    def _runs(self, counts: np.ndarray) -> np.ndarray:
        """Adds up counts for each run of shards that is filled round-robin."""
        return counts.ravel() if self.by_label else counts.sum(axis=1)


def round_robin(
    examples: np.ndarray, shards: np.ndarray | int, number: np.ndarray | int
) -> np.ndarray:
    """Returns how many examples shard `number` gets, if they are dealt out from shard 0."""
    return (examples - number + shards - 1) // shards


def make_plan(
    found: np.ndarray,
    *,
    shares: Sequence[Fraction],
    training: int,
    balancing: Balancing,
    sharding: Sharding,
    example_size: int,
    class_sizes: Sequence[int] = (),
    earlier: np.ndarray | None = None,
    is_trained_on: bool = True,
    in_order: bool = False,
) -> ShardingPlan:
    """Divides, balances and shards the counts.

    `found` is [1 + splits, strata]: the examples to divide, then those known for each split.
    `earlier` has what earlier builds divided. `is_trained_on` is false for the parts from which
    folds are made.
    """
    free, known = found[0], found[1:]
    in_training = (known[training] > 0) | (not is_trained_on)
    divided = quotas.divide(free, shares, training, in_training, earlier)
    held = divided + known
    stored = held.copy()
    if is_trained_on:
        stored[training] = quotas.balance(held[training], balancing)
    by_label = sharding.shard_layout == "by-label"
    totals = stored.sum(axis=1, keepdims=True)
    examples = stored if by_label else np.broadcast_to(totals, stored.shape)
    sizes = np.array(class_sizes or [example_size] * len(free))
    sizes[abs(sizes - example_size) <= _ALIKE * example_size] = example_size
    if not sharding.num_shards:
        size = stored * sizes if by_label else (stored * sizes).sum(axis=1, keepdims=True)
        shards = -(-size // sharding.shard_size)
    elif by_label:
        shards = np.stack([_apportion(row, sharding.num_shards) for row in stored])
    else:
        shards = np.full(stored.shape, sharding.num_shards)
    shards = np.minimum(shards, examples)
    return ShardingPlan(divided, held, stored, shards, by_label, sizes, in_order)


def _apportion(counts: np.ndarray, shards: int) -> np.ndarray:
    """Gives each label that occurs one shard, and shares out the rest in proportion."""
    each = np.minimum(counts, 1)
    room = counts - each
    spare = int(np.clip(shards - each.sum(), 0, room.sum()))
    return each + np.diff(arrays.bounds_of(room) * spare // max(room.sum(), 1))
