"""Adding up a summary of every chunk, without any one worker holding them all."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import apache_beam as beam
from apache_beam import PCollection

from beam_jobs.runners import failures
from beam_jobs.stages.step import Stage
from beam_jobs.tasks.job import Job

T = TypeVar("T")

#: On a cluster, partial sums meet in this many places before they meet in one.
FAN_IN = 256


class AddUp(Stage):
    """Gives one element: `total` of them all, which must also add up its own results, and none."""

    def __init__(self, job: Job, total: Callable[[Iterable[T]], T]) -> None:
        super().__init__(job)
        self._total = total

    def expand(self, elements: PCollection[T]) -> PCollection[T]:
        combine = beam.CombineGlobally(_add_up, self._total)
        return elements | (combine if self.job.runs_here else combine.with_fanout(FAN_IN))


def _add_up(elements: Iterable[T], total: Callable[[Iterable[T]], T]) -> T:
    with failures.packed():
        return total(elements)
