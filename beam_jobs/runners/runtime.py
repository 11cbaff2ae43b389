"""Runs one task, with its build's progress and cancellation where the launcher is this process."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from beam_jobs.runners import failures
from beam_jobs.runners.cancellation import Cancellation
from beam_jobs.runners.executor import LocalExecutor
from beam_jobs.runners.progress import Listener, Progress
from beam_jobs.tasks.job import Advance, Job

Task = Callable[..., Iterable[Any]]


@dataclass(frozen=True)
class Runtime:
    """What can't be pickled into a step, and so is looked up by the build's id."""

    executor: LocalExecutor = field(default_factory=lambda: LocalExecutor(1))
    progress: Progress = field(default_factory=Progress)
    cancellation: Cancellation = field(default_factory=Cancellation)


_RUNTIMES: dict[str, Runtime] = {}  # a cancelled one stays, for the threads that have yet to ask


def runtime_of(job: Job) -> Runtime:
    """The launcher's; or on a worker elsewhere, one that nobody watches."""
    return _RUNTIMES.get(job.folder.build) or Runtime()


@contextmanager
def running(job: Job, listener: Listener | None) -> Iterator[None]:
    """Around a build's pipelines. No task of this process runs once the block has ended."""
    runtime = _RUNTIMES[job.folder.build] = Runtime(LocalExecutor(job.threads), Progress(listener))
    try:
        yield
    finally:
        runtime.executor.shutdown()
        runtime.cancellation.cancel()


def stream(task: Task, job: Job, *arguments: Any) -> Iterator[Any]:
    """The task's results, each as it is made."""

    def results() -> Iterator[Any]:
        with failures.packed():
            yield from task(job, *arguments)

    runtime = runtime_of(job)
    for result in runtime.cancellation.guard(results()):
        if isinstance(result, Advance):
            runtime.progress.add(result)
        else:
            yield result


def collect(task: Task, job: Job, *arguments: Any) -> list[Any]:
    return list(stream(task, job, *arguments))
