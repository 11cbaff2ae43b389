"""Maps an example's rank within its label to its split, copies, shards and positions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_jobs.partitioning.sharding import ShardingPlan
from readers import arrays
from tfrecord_io.codec.jit import kernel
from tfrecord_io.permute import mix, mixed, permute, permuted

_SPLITS, _COPIES, _PHASES, _ROUNDS = range(4)  # so that no two uses of the seed agree
_STRATUM_BITS = 20  # room for the most labels that a build may have


@dataclass(frozen=True)
class SplitPositions:
    """For each row, its cell in the plan's flattened arrays and its number within the cell."""

    cells: np.ndarray
    numbers: np.ndarray


@dataclass(frozen=True)
class Assignment:
    """For each stored copy: its source row, its shard, and its sort key within the shard."""

    rows: np.ndarray
    shards: np.ndarray
    order: np.ndarray


def assign_splits(
    cells: np.ndarray, ranks: np.ndarray, plan: ShardingPlan, seed: int
) -> SplitPositions:
    """Gives a split to each row that has none. `cells` index the counts that made the plan."""
    positions = SplitPositions(cells.astype(np.int64), ranks.astype(np.int64))
    if plan.in_order:
        return SplitPositions(np.zeros_like(positions.cells), positions.numbers)
    keys = mix(seed, _SPLITS, np.arange(plan.held.shape[1]))
    _divide(
        positions.cells, positions.numbers, np.array(plan.divided), plan.divided.sum(axis=0), keys
    )
    return positions


@kernel
def _divide(
    cells: np.ndarray, ranks: np.ndarray, divided: np.ndarray, free: np.ndarray, keys: np.ndarray
) -> None:
    """Shuffles each stratum's undecided rows and gives each split its quota, in place."""
    strata = len(free)
    for row in range(len(cells)):
        cell = cells[row]
        if cell >= strata:  # its split is known, and it comes after those that the split is given
            cells[row] = cell - strata
            ranks[row] += divided[cell // strata - 1, cell % strata]
            continue
        place, split = (
            np.int64(permuted(np.uint64(ranks[row]), np.uint64(free[cell]), keys[cell])),
            0,
        )
        while place >= divided[split, cell]:
            place -= divided[split, cell]
            split += 1
        cells[row], ranks[row] = split * strata + cell, place


def assign_shards(
    members: SplitPositions, plan: ShardingPlan, seed: int, most: int
) -> Iterator[Assignment]:
    """Yields every stored copy of the rows, at most `most` at a time.

    A cell's examples are repeated in laps, each freshly shuffled, until the cell's stored count is
    reached. So undersampling takes a fair sample, and oversampling repeats evenly.
    """
    if plan.in_order:
        shards = np.searchsorted(plan.shard_examples.cumsum(), members.numbers, "right")
        yield Assignment(np.arange(len(shards)), shards, members.numbers)
        return
    held, stored = plan.held.ravel(), plan.stored.ravel()
    laps = -(-stored // np.maximum(held, 1))
    keys, table = mix(seed, _COPIES, np.arange(held.size)), _cell_table(plan, seed)
    phase_key = mix(mix(seed, _PHASES))[0]
    offsets = arrays.bounds_of(laps[members.cells])  # of each row's laps
    for start in range(0, offsets[-1], most):
        rows = arrays.owners(np.clip(offsets, start, start + most))
        lap = np.arange(start, start + len(rows)) - offsets[rows]
        cell = members.cells[rows]
        key = mix(keys[cell], lap) if laps.max() > 1 else keys[cell]
        position = lap * held[cell] + permute(members.numbers[rows], held[cell], key)
        if not (kept := position < stored[cell]).all():
            rows, cell, position = rows[kept], cell[kept], position[kept]
        _place(cell, position, table, plan.held.shape[1], phase_key)
        yield Assignment(rows, shards=cell, order=position)


def _cell_table(plan: ShardingPlan, seed: int) -> np.ndarray:
    """Returns five numbers for each cell, for `_place`. The last is -1 if it has no rounds."""
    place_in_round = np.argsort(mix(seed, _ROUNDS, np.arange(plan.held.shape[1])))
    in_round = np.where(plan.round_size[:, None] > 0, place_in_round, -1)
    columns = plan.stored, plan.shards, plan.first_shard, plan.offset, in_round
    return np.stack(columns, axis=-1).reshape(-1, len(columns))


@kernel
def _place(
    cells: np.ndarray, positions: np.ndarray, table: np.ndarray, strata: int, key: np.uint64
) -> None:
    """Turns cells into shards, and positions into unique keys that spread each label evenly."""
    for row in range(len(cells)):
        cell, stratum = cells[row], cells[row] % strata
        stored, shards, first_shard, offset, in_round = table[cell]
        turn, number = divmod(positions[row], shards)
        cells[row] = shard = first_shard + (number + offset) % shards
        if in_round >= 0:
            positions[row] = turn * strata + in_round
            continue
        # Without a phase of its own, every rare label would fall in the middle of the shard.
        phase = (mixed(key, np.uint64(shard << _STRATUM_BITS | stratum)) >> np.uint64(11)) / 2.0**53
        depth = (turn + phase) / ((stored - number + shards - 1) // shards)  # in [0, 1)
        positions[row] = np.int64(depth * 2.0 ** (62 - _STRATUM_BITS)) << _STRATUM_BITS | stratum
