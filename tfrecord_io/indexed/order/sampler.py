"""Which examples each step of an epoch has. A place is worked out alone, so resuming is free.

An epoch is one series of examples for all hosts, which steps are then cut from. It is a weave of
strata. A schedule gives each place a stratum and a rank within it, and a Feistel network turns the
rank into one of the stratum's examples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.indexed.progress import Place
from tfrecord_io.loading.options import Order
from tfrecord_io.permute import mix, permute

#: Places that are worked out, and sorted by length, together.
_POOL = 16_384
_LEAST_STEPS_IN_POOL = 16
_POOLS_KEPT = 4
#: Strata trade places within windows of the schedule, or each host would keep getting the same.
_LEAST_WINDOW = 8
_PHASE, _WINDOWS, _EXAMPLES, _STEPS = range(4)  # what each series of random numbers is for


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
        self._shares = bounds_of(strata.weights)
        self._pool = lru_cache(_POOLS_KEPT)(self._make_pool)

    def count(self, start: Place) -> int:
        return self._order.steps(self.examples - start.examples)

    def reached(self, start: Place, steps: int) -> int:
        """Returns the examples of the epoch that all hosts have had after so many steps."""
        return self._bounds(start, range(steps, steps + 1))[0]

    def take(self, start: Place, step: int, steps: int, host: int) -> Picks:
        order, bounds = self._order, self._bounds(start, range(step, step + steps + 1))
        first, stop, bucket_size = bounds[0], bounds[-1], start.bucket_size or order.step_size
        numbers = self._series(start.epoch, first, stop, bucket_size)
        real = np.arange(first, stop) < self.examples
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
        unit = bucket_size if self._sort_key else 1
        size = max(_POOL // unit, _LEAST_STEPS_IN_POOL) * unit
        parts = []
        while start < stop:
            number, within = divmod(start % self.examples, size)
            parts.append(self._pool(epoch, number, size, unit)[within : within + stop - start])
            start += len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _make_pool(self, epoch: int, number: int, size: int, unit: int) -> np.ndarray:
        places = np.arange(number * size, min((number + 1) * size, self.examples))
        pool = self._examples_at(epoch, places)
        if self._sort_key:
            self._bucket(pool, self._sort_key(pool), unit, self._key(_STEPS, epoch, number))
        return pool

    def _examples_at(self, epoch: int, places: np.ndarray) -> np.ndarray:
        strata, order, period = self._strata, self._order, int(self._shares[-1])
        # Under a label mix an epoch goes on from the last. Otherwise it takes whole periods of the
        # schedule, which hold every example once wherever they begin.
        first = epoch * self.examples if order.label_mix else 0
        if order.shuffle and period > 1:
            first += 0 if order.label_mix else int(self._key(_PHASE, epoch)[0]) % period
            places = self._traded(epoch, places, period)
        which, ranks = schedule(first + places, self._shares)
        counts = strata.counts[which]
        rounds, ranks = np.divmod(ranks, counts)
        if order.shuffle:
            keys = self._key(_EXAMPLES, which, rounds if order.label_mix else epoch)
            ranks = permute(ranks, counts, keys)
        found = strata.starts[which] + ranks
        return found if strata.members is None else strata.members[found].astype(np.int64)

    def _traded(self, epoch: int, places: np.ndarray, period: int) -> np.ndarray:
        """Shuffles the places within windows. No window crosses the end of a period."""
        window = max(_LEAST_WINDOW, len(self._strata.weights))
        in_period = places % period
        within = in_period % window
        starts = places - within
        sizes = np.minimum(np.minimum(period - in_period + within, self.examples - starts), window)
        return starts + permute(within, sizes, self._key(_WINDOWS, epoch, starts))

    def _bucket(self, pool: np.ndarray, lengths: np.ndarray, size: int, key: np.ndarray) -> None:
        # The remainder stays unsorted, or dropping it would always drop the longest examples.
        steps = len(pool) // size
        whole = pool[: steps * size]
        buckets = whole[np.argsort(lengths[: len(whole)], kind="stable")].reshape(steps, size)
        if self._order.shuffle:
            buckets = buckets[np.argsort(mix(key, np.arange(steps)))]
        whole[:] = buckets.ravel()

    def _key(self, use: int, *parts: int | np.ndarray) -> np.ndarray:
        return mix(int(self._order.seed), use, *parts)


def schedule(slots: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each slot's stratum, and how many earlier slots that stratum has.

    Of every `shares[-1]` slots in a row, stratum s gets `shares[s + 1] - shares[s]`, evenly spread.
    The slots are divided between two halves of the strata, and again within each half.
    """
    periods, ranks = np.divmod(slots, shares[-1])
    low, strata = np.zeros_like(slots), len(shares) - 1
    for level in reversed(range((strata - 1).bit_length())):
        start = shares[low]
        left = shares[np.minimum(low + (1 << level), strata)] - start
        both = shares[np.minimum(low + (2 << level), strata)] - start
        lefts_before, rest = np.divmod(ranks * left + both // 2, both)
        goes_right = rest + left < both
        ranks = np.where(goes_right, ranks - lefts_before, lefts_before)
        low += goes_right << level
    return low, periods * (shares[low + 1] - shares[low]) + ranks
