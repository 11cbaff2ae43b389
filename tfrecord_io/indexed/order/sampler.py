"""Computes which examples are in each step, independently of other steps, so resuming is free.

An epoch is one series of examples for all hosts, from which steps are cut. It interleaves strata. A
schedule gives each position a stratum and a rank within it, and a Feistel network turns the rank
into one of the stratum's examples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tfrecord_io.codec.jit import inline, kernel
from tfrecord_io.codec.memory import leading_zeros
from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.indexed.progress import Place
from tfrecord_io.loading.options import Order
from tfrecord_io.permute import mix, mixed, permuted

#: Places that are sorted by length together.
_POOL = 16_384
_LEAST_STEPS_IN_POOL = 16
_POOLS_KEPT = 4
#: Strata trade places within windows of the schedule, or each host would keep getting the same.
_LEAST_WINDOW = 8
_PHASE, _WINDOWS, _EXAMPLES, _STEPS = range(4)  # what each series of random numbers is for
#: The rows of the table of strata. A last column has the period of the schedule, and all examples.
_SHARES, _STARTS, _COUNTS = range(3)
_IN_ORDER = np.empty(0, np.uint32)


@dataclass(frozen=True)
class Strata:
    """Stratum s has the examples `members[starts[s] : starts[s] + counts[s]]`."""

    starts: np.ndarray
    counts: np.ndarray
    weights: np.ndarray  # shares of an epoch, in their lowest terms
    members: np.ndarray | None = None  # None stands for 0, 1, 2, ...

    @classmethod
    def single(cls, examples: int) -> "Strata":
        return cls(np.array([0]), np.array([examples]), np.array([1]))


class Picks(NamedTuple):
    """One host's examples for some steps. Batch i has the rows `batches[i] : batches[i + 1]`."""

    numbers: np.ndarray
    batches: list[int]
    real: np.ndarray  # by row: False for filler
    rows: np.ndarray | None = None  # under `pack`, row r has `numbers[rows[r] : rows[r + 1]]`


class EvenSteps:
    """Steps of `batch_size` examples on each host, from a place to the end of its epoch.

    `sort_key` gives the lengths of examples, for bucketing.
    """

    def __init__(
        self, strata: Strata, order: Order, sort_key: Callable[[np.ndarray], np.ndarray] | None
    ) -> None:
        self._strata, self._order, self._sort_key = strata, order, sort_key
        self.examples = int(strata.counts.sum())
        columns = bounds_of(strata.weights), [*strata.starts, 0], [*strata.counts, self.examples]
        self._table = np.array(columns, np.int64)
        self._seed = mix(int(order.seed))[0]
        self._pool = lru_cache(_POOLS_KEPT)(self._make_pool)

    def count(self, start: Place) -> int:
        return self._order.steps(self.examples - start.examples)

    def reached(self, start: Place, steps: int) -> int:
        """Returns how many of the epoch's examples all hosts have used after `steps` steps."""
        return self._bounds(start, range(steps, steps + 1))[0]

    def take(self, start: Place, step: int, steps: int, host: int) -> Picks:
        order, bounds = self._order, self._bounds(start, range(step, step + steps + 1))
        first, stop, bucket_size = bounds[0], bounds[-1], start.bucket_size or order.step_size
        numbers = self._series(start.epoch, first, stop, bucket_size)
        real = np.zeros(stop - first, bool)
        real[: max(self.examples - first, 0)] = True
        if order.num_hosts == 1:
            return Picks(numbers, [bound - first for bound in bounds], real)
        # Each step is divided evenly, so a short last step has something for every host.
        hosts, parts = order.num_hosts, []
        for low, high in pairwise(bounds):
            size = high - low
            parts.append(low - first + np.arange(size * host // hosts, size * (host + 1) // hosts))
        rows = np.concatenate(parts)
        return Picks(numbers[rows], [0, *accumulate(map(len, parts))], real[rows])

    def _bounds(self, start: Place, steps: range) -> list[int]:
        """Returns the examples of the epoch that come before each of these steps."""
        size, least, count = self._order.step_size, self._order.all_replicas, self.count(start)
        bounds = [start.examples + step * size for step in steps]
        if self._order.pad_last_batch or self._order.drops_remainder:
            return bounds
        # Each step leaves enough examples for every replica to have one in each later step.
        latest = (self.examples - (count - step) * least for step in steps)
        return list(map(min, bounds, latest))

    def _series(self, epoch: int, start: int, stop: int, bucket_size: int) -> np.ndarray:
        """Returns the examples at these places of an epoch. Places past its end wrap around.

        Under bucketing, each run of `bucket_size` places has examples of similar length.
        """
        epoch = epoch if self._order.shuffle else 0
        if not self._sort_key:
            return self._examples_at(epoch, start, stop)
        size = max(_POOL // bucket_size, _LEAST_STEPS_IN_POOL) * bucket_size
        parts = []
        while start < stop:
            number, within = divmod(start % self.examples, size)
            pool = self._pool(epoch, number, size, bucket_size)
            parts.append(pool[within : within + stop - start])
            start += len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _make_pool(self, epoch: int, number: int, size: int, bucket_size: int) -> np.ndarray:
        assert self._sort_key
        pool = self._examples_at(epoch, number * size, min((number + 1) * size, self.examples))
        key = mix(int(self._order.seed), _STEPS, epoch, number)
        self._bucket(pool, self._sort_key(pool), bucket_size, key)
        return pool

    def _examples_at(self, epoch: int, start: int, stop: int) -> np.ndarray:
        strata, order = self._strata, self._order
        found = np.empty(stop - start, np.int64)
        members = _IN_ORDER if strata.members is None else strata.members
        how = self._seed, bool(order.shuffle), bool(order.label_mix)
        _find(found, np.empty_like(found), int(epoch), int(start), self._table, members, *how)
        return found

    def _bucket(self, pool: np.ndarray, lengths: np.ndarray, size: int, key: np.ndarray) -> None:
        # The remainder stays unsorted, or dropping it would always drop the longest examples.
        steps = len(pool) // size
        whole = pool[: steps * size]
        buckets = whole[np.argsort(lengths[: len(whole)], kind="stable")].reshape(steps, size)
        if self._order.shuffle:
            buckets = buckets[np.argsort(mix(key, np.arange(steps)))]
        whole[:] = buckets.ravel()


@kernel
def _find(
    found: np.ndarray,
    strata: np.ndarray,
    epoch: int,
    start: int,
    table: np.ndarray,
    members: np.ndarray,
    seed: np.uint64,
    shuffle: bool,
    goes_on: bool,
) -> None:
    """Fills `found` with an epoch's examples from `start`, and `strata` with their strata.

    Each stage is a loop of its own, in which the processor can work on several rows at once.
    """
    period, examples, count = table[_SHARES, -1], table[_COUNTS, -1], table.shape[1] - 1
    # Under a label mix an epoch goes on from the last. Otherwise it takes whole periods of the
    # schedule, which hold every example once wherever they begin.
    first = epoch * examples if goes_on else 0
    for row in range(len(found)):
        found[row] = (start + row) % examples
    if shuffle and period > 1:
        first += 0 if goes_on else np.int64(_key(seed, _PHASE, epoch) % np.uint64(period))
        window, key = max(_LEAST_WINDOW, count), _key(seed, _WINDOWS, epoch)
        for row in range(len(found)):
            found[row] = _traded(found[row], window, period, examples, key)
    for row in range(len(found)):
        strata[row], found[row] = _scheduled(first + found[row], table[_SHARES])
    for row in range(len(found)):
        size = table[_COUNTS, strata[row]]
        rounds, rank = divmod(found[row], size)
        if shuffle:
            key = mixed(_key(seed, _EXAMPLES, strata[row]), np.uint64(rounds if goes_on else epoch))
            rank = np.int64(permuted(np.uint64(rank), np.uint64(size), key))
        found[row] = table[_STARTS, strata[row]] + rank
    for row in range(len(found) if len(members) else 0):
        found[row] = members[found[row]]


@inline
def _key(seed: np.uint64, use: int, part: int) -> np.uint64:
    return mixed(mixed(seed, np.uint64(use)), np.uint64(part))


@inline
def _traded(place: int, window: int, period: int, examples: int, key: np.uint64) -> int:
    """Shuffles a place within its window. No window crosses the end of a period or the epoch."""
    in_period = place % period
    within = in_period % window
    start = place - within
    size = min(period - in_period + within, examples - start, window)
    moved = permuted(np.uint64(within), np.uint64(size), mixed(key, np.uint64(start)))
    return start + np.int64(moved)  # type: ignore[return-value]


@inline
def _scheduled(slot: int, shares: np.ndarray) -> tuple[int, int]:
    """Returns a slot's stratum, and how many earlier slots that stratum has.

    Of every `shares[-1]` slots in a row, stratum s gets `shares[s + 1] - shares[s]`, evenly spread.
    The slots are divided between two halves of the strata, and again within each half.
    """
    periods, rank = divmod(slot, shares[-1])
    low, strata = 0, len(shares) - 1
    for level in range(63 - leading_zeros(strata - 1), -1, -1):
        left = shares[min(low + (1 << level), strata)] - shares[low]
        both = shares[min(low + (2 << level), strata)] - shares[low]
        lefts_before, rest = divmod(rank * left + both // 2, both)
        goes_right = rest + left < both
        rank = lefts_before + goes_right * (rank - 2 * lefts_before)
        low += goes_right << level
    return low, periods * (shares[low + 1] - shares[low]) + rank
