"""Cut a split's shards into stretches: runs of records that are opened and read as one."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tfrecord_io.dataset_files import read_index
from tfrecord_io.loading.plan import EpochPlan, Source
from tfrecord_io.manifest import Shard
from tfrecord_io.storage import is_url

#: Shuffling this many stretches leaves no trace of an example's place in the pass before.
_ENOUGH_STRETCHES = 512
#: A local stretch is between these parts of a pool. Shorter ones would cost too much to open.
_SHORTEST_OF_POOL, _LONGEST_OF_POOL = 64, 8

#: TensorFlow fetches and keeps 64 MiB for each open file in a store. So stretches there are long,
#: and past a few labels, each label's file is closed again once its part of `_HELD_BYTES` is read.
_REMOTE_BYTES = 256 * 2**20
_HELD_BYTES = 256 * 2**20
MOST_OPEN_REMOTE_FILES = 4

#: The columns of a table of stretches. Reading starts at the byte OFFSET of shard number SHARD,
#: passes over SKIP records and takes COUNT.
SHARD, OFFSET, SKIP, COUNT = range(4)


@dataclass(frozen=True)
class Stretches:
    """Source i has rows `bounds[i]` up to `bounds[i + 1]` of `table`.

    Where batches are made of whole rounds, `table` holds only those, and `partial_rounds` has a
    row for what is left of each shard.
    """

    table: np.ndarray
    bounds: np.ndarray
    partial_rounds: np.ndarray

    @property
    def longest(self) -> int:
        return int(self.table[:, COUNT].max(initial=0))


def is_remote(plan: EpochPlan) -> bool:
    return is_url(plan.shards[0].path)


def can_seek(plan: EpochPlan) -> bool:
    return not plan.compressed and all(shard.index for shard in plan.shards)


def closes_files(plan: EpochPlan) -> bool:
    """Whether a label's file must not stay open from one pool to the next."""
    return is_remote(plan) and len(plan.sources) > MOST_OPEN_REMOTE_FILES


def cut_stretches(plan: EpochPlan, unit: int = 1) -> Stretches:
    """Stretches of whole rounds of `unit` records."""
    seeks = can_seek(plan)

    def cut(number: int, shard: Shard, length: int) -> np.ndarray:
        """The last row is the shard's partial round, which may be empty."""
        whole = shard.examples // unit * unit
        starts = np.append(np.arange(0, whole, max(1, length // unit) * unit), whole)
        counts = np.diff(starts, append=shard.examples)
        offsets = np.zeros_like(starts)
        if seeks and np.any(starts[counts > 0]):
            offsets, starts = read_index(str(shard.index), shard).offsets[starts], offsets
        columns = [np.full_like(starts, number), offsets, starts, counts]
        return np.stack([column.astype(np.int64) for column in columns], axis=1)

    lengths = [n for s in plan.sources for n in [_length(plan, s, seeks)] * len(s.shards)]
    with ThreadPoolExecutor(MOST_OPEN_REMOTE_FILES) as threads:
        tables = list(threads.map(cut, range(len(lengths)), plan.shards, lengths))
    rows = np.cumsum([0, *(len(table) - 1 for table in tables)])
    bounds = rows[np.cumsum([0, *(len(source.shards) for source in plan.sources)])]
    ends = np.stack([table[-1] for table in tables])
    return Stretches(np.concatenate([t[:-1] for t in tables]), bounds, ends[ends[:, COUNT] > 0])


def _length(plan: EpochPlan, source: Source, seeks: bool) -> int:
    """The most records in a stretch of `source`."""
    if closes_files(plan):
        share = source.weight / sum(other.weight for other in plan.sources)
        return int(_HELD_BYTES * share) // plan.record_bytes
    if not seeks:
        return source.examples
    if is_remote(plan):
        return _REMOTE_BYTES // plan.record_bytes
    longest = plan.pool_size // _LONGEST_OF_POOL
    if not plan.order.shuffle or plan.examples <= plan.pool_size:
        return longest
    shortest = plan.pool_size // _SHORTEST_OF_POOL
    return min(max(plan.examples // _ENOUGH_STRETCHES, shortest), longest)
