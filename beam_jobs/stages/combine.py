"""Adding up a summary of every chunk, without any one worker holding them all."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam import PCollection

from beam_jobs.runners import failures
from beam_jobs.stages.step import Stage
from beam_jobs.tasks.job import Job

T = TypeVar("T")

#: On a cluster, sums meet in this many places, level by level, before they meet in one. Even with a
#: bundle for each of a terabyte's 60,000 chunks, a place then gets about 40.
LEVELS = (1600, 40)


class AddUp(Stage):
    """Gives one element: `total` of them all, which must also add up its own results, and none."""

    def __init__(self, job: Job, total: Callable[[Iterable[T]], T]) -> None:
        super().__init__(job)
        self._total = total

    def expand(self, elements: PCollection[T]) -> PCollection[T]:
        for places in () if self.job.runs_here else LEVELS:
            elements = (
                elements
                | f"KeyBy{places}" >> beam.ParDo(_KeyByBundle(places))
                | f"AddUpIn{places}" >> beam.CombinePerKey(_add_up, self._total)
                | f"Unkey{places}" >> beam.Values()
            )
        return elements | beam.CombineGlobally(_add_up, self._total)


class _KeyByBundle(beam.DoFn):
    """One random key for a whole bundle, which Beam then adds up before it shuffles anything."""

    def __init__(self, places: int) -> None:
        self._places = places

    def start_bundle(self) -> None:
        self._key = secrets.randbelow(self._places)

    def process(self, element: Any) -> Iterator[tuple[int, Any]]:
        yield self._key, element


def _add_up(elements: Iterable[T], total: Callable[[Iterable[T]], T]) -> T:
    with failures.packed():
        return total(elements)
