"""An epoch's series of examples, cut into steps and dealt to hosts."""

from typing import NamedTuple, Protocol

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


class Steps(Protocol):
    """The steps from a place to the end of its epoch. They are the same on every host."""

    examples: int  # in a whole epoch

    def count(self, start: Place) -> int: ...

    def reached(self, start: Place, steps: int) -> int:
        """The examples of the epoch that all hosts have had after so many steps."""

    def take(self, start: Place, step: int, steps: int) -> Picks: ...


class EvenSteps:
    """Steps of `batch_size` examples on each host."""

    def __init__(self, sampler: Sampler, order: Order) -> None:
        self._sampler, self._order, self.examples = sampler, order, sampler.examples

    def count(self, start: Place) -> int:
        return self._order.steps(self.examples - start.examples)

    def reached(self, start: Place, steps: int) -> int:
        return min(start.examples + steps * self._order.step_size, self.examples)

    def take(self, start: Place, step: int, steps: int) -> Picks:
        order = self._order
        first = start.examples + step * order.step_size
        stop = first + steps * order.step_size
        stop = stop if order.pad_last_batch else min(stop, self.examples)
        numbers = self._sampler.take(start.epoch, first, stop, start.bucket_size)
        real = np.arange(first, stop) < self.examples
        if order.num_hosts > 1:
            shape, host = (steps, order.num_hosts, order.batch_size), order.host_index
            numbers, real = (each.reshape(shape)[:, host].ravel() for each in (numbers, real))
        return Picks(numbers, [*range(0, len(numbers), order.batch_size), len(numbers)], real)
