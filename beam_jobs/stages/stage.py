"""Wraps tasks as typed ParDos."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Any, TypeVar, get_args, get_type_hints

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_jobs.counting.spillable import Spillable
from beam_jobs.processes import release_memory
from beam_jobs.runners import beam_internals
from beam_jobs.runners.runtime import Submit, Task, awaited, runtime_of
from beam_jobs.tasks.job import Advance, Job, Metric, Output, Tagged
from tfrecord_io import storage

T = TypeVar("T")

#: Tasks that a ParDo may have under way for each local worker. With more, results would pile up in
#: the launcher. With fewer, one slow task would leave the other workers idle.
_AHEAD = 16


class Stage(beam.PTransform):
    """A part of the graph. Its ParDos take their element types from their tasks' annotations."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self._copies = 0

    def default_type_hints(self) -> Any:
        """Returns no hints, or Beam would warn of each `expand` with several inputs or outputs."""
        return beam.typehints.decorators.IOTypeHints.empty()

    def serial(self, task: Task, *side_inputs: Any, outputs: tuple[Output[Any], ...] = ()) -> Any:
        """Makes a ParDo of `task(job, element, *side_inputs)`. With `outputs`, one is `main`."""
        return self._par_do(_RunTask, task, side_inputs, outputs)

    def parallel(self, task: Task, *side_inputs: Any, outputs: tuple[Output[Any], ...] = ()) -> Any:
        """Like `serial`, but a local build spreads the elements over its worker processes.

        The task's results must be small. Its arguments and results must pickle, so no side input
        may be an AsIter. The task should import neither Beam nor TensorFlow.
        """
        kind = _SubmitToProcesses if self.job.workers else _RunTask
        return self._par_do(kind, task, side_inputs, outputs)

    def threaded(self, task: Task, *side_inputs: Any, outputs: tuple[Output[Any], ...] = ()) -> Any:
        """Like `parallel`, but a local build uses launcher threads, which have TensorFlow."""
        kind = _SubmitToThreads if self.job.workers else _RunTask
        return self._par_do(kind, task, side_inputs, outputs)

    def _par_do(
        self, kind: type, task: Task, sides: tuple[Any, ...], outputs: tuple[Output[Any], ...]
    ) -> Any:
        sides = sides if self.job.has_launcher else tuple(map(self._copied, sides))
        return _typed(beam.ParDo(kind(self.job, task), *sides), task, outputs)

    def _copied(self, side: Any) -> Any:
        """Copies a side input, since Beam's local runner may empty one that is a main input.

        The launcher's own runner has a fix for that, in `beam_internals`.
        """
        if not isinstance(side, beam.pvalue.AsSideInput):
            return side
        self._copies += 1
        return type(side)(side.pvalue | f"Side{self._copies}" >> beam.Map(_same))


def _same(element: T) -> T:
    return element


def _typed(par_do: beam.ParDo, task: Task, outputs: tuple[Output[Any], ...]) -> Any:
    takes, gives = _element_types(task)
    par_do = par_do.with_input_types(takes, *[Any] * len(par_do.args))
    par_do = par_do.with_output_types(gives, **{each.tag: each.element_type for each in outputs})
    return par_do.with_outputs(*(each.tag for each in outputs), main="main") if outputs else par_do


@cache
def _element_types(task: Task) -> tuple[Any, Any]:
    """Returns the types of a task's input and of its main results, from its annotations."""
    hints = get_type_hints(task)
    (yielded,) = get_args(hints["return"])
    kinds = get_args(yielded) if isinstance(yielded, UnionType) else (yielded,)
    main = [kind for kind in kinds if kind not in (Tagged, Advance, Metric)]
    return list(hints.values())[1], reduce(or_, main or [Any])


class _RunTask(beam_internals.StatelessDoFn):
    def __init__(self, job: Job, task: Task) -> None:
        self._job, self._task = job, task

    def setup(self) -> None:
        if not self._job.workers:  # this is one of Beam's own workers
            storage.configure(beam_internals.process_options())
            if self._job.has_launcher:
                beam_internals.hush_worker()

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        return _for_beam(
            self._job, runtime_of(self._job).stream(self._task, self._job, element, *sides)
        )


class _SubmitToProcesses(_RunTask):
    """Hands each element to the local executor, and passes the results on in order."""

    def start_bundle(self) -> None:
        self._submit: Submit | None = None
        self._futures: deque[Future[list[Any]]] = deque()

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        self._submit = self._submit or self._bind(sides)  # every element has the same side inputs
        self._futures.append(self._submit(element))
        return _for_beam(self._job, self._results(leaving=_AHEAD * self._job.workers))

    def finish_bundle(self) -> Iterator[Any]:
        return _for_beam(self._job, self._results(leaving=0), GlobalWindows.windowed_value)

    def _results(self, leaving: int) -> Iterator[Any]:
        while len(self._futures) > leaving:
            yield from awaited(self._futures.popleft())

    def _bind(self, sides: tuple[Any, ...]) -> Submit:
        return runtime_of(self._job).on_processes(self._task, self._job, *sides)


class _SubmitToThreads(_SubmitToProcesses):
    def _bind(self, sides: tuple[Any, ...]) -> Submit:
        return runtime_of(self._job).on_threads(self._task, self._job, *sides)


def _for_beam(
    job: Job, results: Iterable[Any], wrap: Callable[[Any], Any] = lambda x: x
) -> Iterator[Any]:
    """Adds each `Metric` to its Beam counter, and yields the other results as DoFn outputs."""
    for result in results:
        if isinstance(result, Metric):
            beam.metrics.Metrics.counter("evenshard", result.name).inc(result.amount)
        elif isinstance(result, Tagged):
            yield beam.pvalue.TaggedOutput(result.tag, wrap(lightened(job, result.value)))
        else:
            yield wrap(lightened(job, result))


def lightened(job: Job, result: T) -> T:
    """Spills a large result to scratch in a local build, so that workers can memory-map it."""
    if isinstance(result, Spillable) and job.workers and not storage.is_url(job.scratch.folder):
        if (spilled := result.spilled(job.scratch)) is not result:
            release_memory()  # what making it took
        return spilled
    return result
