"""From an example's rank within its label to its split, its copies, and their shards and places."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_jobs.partitioning.plan import ShardingPlan, round_robin
from tfrecord_io.codec import arrays
from tfrecord_io.permute import mix, permute, unit

_SPLITS, _COPIES, _PHASES, _ROUNDS = range(4)  # so that no two uses of the seed agree
_STRATUM_BITS = 20  # room for the most labels that a build may have


@dataclass(frozen=True)
class SplitPositions:
    """For each row, its cell in the plan's flattened arrays and its number within the cell."""

    cells: np.ndarray
    numbers: np.ndarray


@dataclass(frozen=True)
class Assignment:
    """For each stored copy, the row that it is, its shard, and a key that orders the shard."""

    rows: np.ndarray
    shards: np.ndarray
    order: np.ndarray


def assign_splits(
    cells: np.ndarray, ranks: np.ndarray, plan: ShardingPlan, seed: int
) -> SplitPositions:
    """Gives a split to each row that has none. `cells` index the counts that made the plan."""
    strata = plan.held.shape[1]
    free = cells < strata
    known = cells[~free] - strata
    members = SplitPositions(np.empty_like(cells), np.empty_like(ranks))
    members.cells[~free] = known
    members.numbers[~free] = plan.divided.ravel()[known] + ranks[~free]

    stratum = cells[free]
    keys = mix(seed, _SPLITS, np.arange(strata))
    place = permute(ranks[free], plan.divided.sum(axis=0)[stratum], keys[stratum])
    ends = plan.divided.cumsum(axis=0)
    cell = stratum + strata * sum((place >= end[stratum] for end in ends[:-1]), 0)
    members.cells[free] = cell
    members.numbers[free] = place - (ends - plan.divided).ravel()[cell]
    return members


def assign_shards(
    members: SplitPositions, plan: ShardingPlan, seed: int, most: int
) -> Iterator[Assignment]:
    """Every stored copy of the rows, at most `most` at a time.

    A cell's examples are laid out in laps, each a new shuffle of them all, until it has as many
    as it stores. So undersampling takes a fair sample, and oversampling repeats evenly.
    """
    held, stored = plan.held.ravel(), plan.stored.ravel()
    laps = -(-stored // np.maximum(held, 1))
    keys = mix(seed, _COPIES, np.arange(held.size))
    offsets = arrays.bounds_of(laps[members.cells])  # of each row's laps
    for start in range(0, offsets[-1], most):
        rows = arrays.owners(np.clip(offsets, start, start + most))
        lap = np.arange(start, start + len(rows)) - offsets[rows]
        cell = members.cells[rows]
        key = mix(keys[cell], lap) if laps.max() > 1 else keys[cell]
        position = lap * held[cell] + permute(members.numbers[rows], held[cell], key)
        kept = position < stored[cell]
        yield Assignment(rows[kept], *_shard_and_order(cell[kept], position[kept], plan, seed))


def _shard_and_order(
    cell: np.ndarray, position: np.ndarray, plan: ShardingPlan, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The shard, and a key that spreads each label evenly through it and never ties."""
    strata = plan.held.shape[1]
    shards = plan.shards.ravel()[cell]
    turn, number = np.divmod(position, shards)
    shard = plan.first_shard.ravel()[cell] + (number + plan.offset.ravel()[cell]) % shards
    split, stratum = np.divmod(cell, strata)

    # Without a phase of its own, every rare label would fall in the middle of the shard.
    phase = unit(mix(mix(seed, _PHASES), shard << _STRATUM_BITS | stratum))
    depth = (turn + phase) / round_robin(plan.stored.ravel()[cell], shards, number)  # in [0, 1)
    spread = (depth * 2.0 ** (62 - _STRATUM_BITS)).astype(np.int64) << _STRATUM_BITS | stratum

    place_in_round = np.argsort(mix(seed, _ROUNDS, np.arange(strata)))
    in_rounds = turn * strata + place_in_round[stratum]
    return shard, np.where(plan.round_size[split] > 0, in_rounds, spread)
