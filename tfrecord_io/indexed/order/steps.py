"""An epoch's series of examples, cut into steps and dealt to hosts."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tfrecord_io.indexed.order.sampler import Sampler
from tfrecord_io.indexed.progress import Place
from tfrecord_io.loading.options import Order


class Picks(NamedTuple):
    """One host's examples for some steps. Batch i has the rows `batches[i] : batches[i + 1]`."""

    numbers: np.ndarray
    batches: list[int]
    real: np.ndarray  # by row: False for filler
    rows: np.ndarray | None = None  # under `pack`, row r has `numbers[rows[r] : rows[r + 1]]`


class EvenSteps:
    """Steps of `batch_size` examples on each host, from a place to the end of its epoch."""

    def __init__(self, sampler: Sampler, order: Order) -> None:
        self._sampler, self._order, self.examples = sampler, order, sampler.examples

    def count(self, start: Place) -> int:
        return self._order.steps(self.examples - start.examples)

    def reached(self, start: Place, steps: int) -> int:
        """Returns the examples of the epoch that all hosts have had after so many steps."""
        return self._bounds(start, range(steps, steps + 1))[0]

    def take(self, start: Place, step: int, steps: int, host: int) -> Picks:
        order, bounds = self._order, self._bounds(start, range(step, step + steps + 1))
        first, stop, bucket_size = bounds[0], bounds[-1], start.bucket_size or order.step_size
        numbers = self._sampler.take(start.epoch, first, stop, bucket_size)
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
