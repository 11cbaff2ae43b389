"""Adds up a summary of every chunk, without any one worker holding them all."""

import pickle
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton
from apache_beam.transforms.window import GlobalWindows

from beam_jobs.counting.sparse_counts import SparseCounts, total
from beam_jobs.runners import failures
from beam_jobs.runners.beam_internals import StatelessDoFn
from beam_jobs.runners.runtime import Task
from beam_jobs.stages.stage import Stage, lightened
from beam_jobs.tasks.job import Job
from tfrecord_io import storage

T = TypeVar("T")

#: On a cluster, sums meet in this many places, level by level, before they meet in one. Even with a
#: bundle for each of a terabyte's 60,000 chunks, a place then gets about 40.
LEVELS = (1600, 40)
_HELD = 32  # summaries that a local worker holds before it adds them up


class AddUp(Stage):
    """Outputs the `total` of all elements. `total` must accept its own results, or nothing."""

    def __init__(self, job: Job, total: Callable[[Iterable[T]], T]) -> None:
        super().__init__(job)
        self._total = partial(_light_total, job, total) if job.workers else total

    def expand(self, elements: PCollection[T]) -> PCollection[T]:
        if self.job.runs_here:
            elements |= "AddUpBundles" >> beam.ParDo(_AddUpBundle(self._total))
        for places in () if self.job.runs_here else LEVELS:
            elements = (
                elements
                | f"KeyBy{places}" >> beam.ParDo(_KeyByBundle(places))
                | f"AddUpIn{places}" >> beam.CombinePerKey(_add_up, self._total)
                | f"Unkey{places}" >> beam.Values()
            )
        # CombineGlobally would do this in seven transforms, which take longer to lay out than run.
        last = beam.ParDo(_AddUpAll(self._total), AsIter(elements))
        return elements.pipeline | beam.Impulse() | "AddUpAll" >> last


class Refine(Stage):
    """Refines one learner by several counting passes over many items, and outputs it.

    In each pass, `count(job, item, learner, *sides)` yields SparseCounts for each item, and
    `learner.refined` gets their total.

    Each pass reads the previous pass's learner from the scratch folder. Giving it as a second
    input would double the paths through the graph with each pass, and Flink's planner walks
    every path.
    """

    def __init__(self, job: Job, passes: int, count: Task, *sides: Any) -> None:
        super().__init__(job)
        self._passes, self._count, self._sides = passes, count, sides

    def expand(self, given: tuple[PCollection[Any], PCollection[T]]) -> PCollection[T]:
        items, first = given
        learner, name = first, f"{self._count.__name__}-{self.job.fold}"
        for number in range(self._passes):
            count = self.parallel(self._count, AsSingleton(learner), *self._sides)
            found = items | f"Count{number}" >> count | f"AddUp{number}" >> AddUp(self.job, total)
            refine = self.serial(_refine, AsSingleton(found), name, number)
            learner = first | f"Refine{number}" >> refine
        return learner


def _refine(job: Job, first: Any, found: SparseCounts, name: str, number: int) -> Iterator[Any]:
    path = f"{job.scratch.folder}/{name}-"
    learner = pickle.loads(storage.read_bytes(f"{path}{number - 1}")) if number else first
    storage.write_bytes(f"{path}{number}", pickle.dumps(learner := learner.refined(found)))
    yield learner


class _AddUpAll(StatelessDoFn):
    def __init__(self, total: Callable[[Iterable[Any]], Any]) -> None:
        self._total = total

    def process(self, _: bytes, sums: Iterable[Any]) -> Iterator[Any]:
        yield _add_up(sums, self._total)


class _AddUpBundle(StatelessDoFn):
    def __init__(self, total: Callable[[Iterable[Any]], Any]) -> None:
        self._total = total

    def start_bundle(self) -> None:
        self._held: list[Any] = []

    def process(self, element: Any) -> None:
        self._held.append(element)
        if len(self._held) == _HELD:
            self._held = [_add_up(self._held, self._total)]

    def finish_bundle(self) -> Iterator[Any]:
        if self._held:
            yield GlobalWindows.windowed_value(_add_up(self._held, self._total))


class _KeyByBundle(beam.DoFn):
    """Gives a whole bundle one random key, so that Beam adds it up before the shuffle."""

    def __init__(self, places: int) -> None:
        self._places = places

    def start_bundle(self) -> None:
        self._key = secrets.randbelow(self._places)

    def process(self, element: Any) -> Iterator[tuple[int, Any]]:
        yield self._key, element


def _light_total(job: Job, total: Callable[[Iterable[T]], T], elements: Iterable[T]) -> T:
    with failures.naming_full_disk(job.folder):
        return lightened(job, total(elements))


def _add_up(elements: Iterable[T], total: Callable[[Iterable[T]], T]) -> T:
    with failures.packed():
        return total(elements)
