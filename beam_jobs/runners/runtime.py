"""Runs a build's tasks, with progress and cancellation if this process is the launcher."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

from beam_jobs.runners import failures
from beam_jobs.runners.executor import LocalExecutor
from beam_jobs.tasks.job import Advance, Job, Metric, Tagged
from tfrecord_io import storage

Task = Callable[..., Iterable[Any]]
Submit = Callable[[Any], Future[list[Any]]]  # takes an element, and gives its task's results
Listener = Callable[[str, int, int], None]  # takes a stage, its work done and its work expected


class Runtime:
    """The parts of a build that can't be pickled. A ParDo gets them from `runtime_of`."""

    processes: LocalExecutor  # these two exist in a build that has `Job.workers`
    threads: ThreadPoolExecutor

    def __init__(self, listener: Listener | None = None) -> None:
        self._listener, self._done, self._expected = listener, Counter[str](), Counter[str]()
        self._changed, self._running, self._is_closed = threading.Condition(), 0, False
        # By task and the element's identity. Each entry holds its element, so no other gets its id.
        self._ahead: dict[tuple[Task, int], tuple[Any, Future[list[Any]]]] = {}

    def stream(self, task: Task, job: Job, element: Any, *sides: Any) -> Iterator[Any]:
        """Yields the task's results, computing them here unless `run_ahead` started the task."""
        if started := self._started(task, element):
            return iter(awaited(started))
        return self._noted(self._until_closed(_results(task, job, element, *sides)))

    def on_threads(self, task: Task, job: Job, *sides: Any) -> Submit:
        return lambda element: self.threads.submit(list, self.stream(task, job, element, *sides))

    def on_processes(self, task: Task, job: Job, *sides: Any) -> Submit:
        submit = self._bind(task, job, sides, lambda result: None)
        return lambda element: self._started(task, element) or submit(element)

    def run_ahead(self, job: Job, tasks: Sequence[Task], element: Any) -> None:
        """Starts a chain of tasks early: the first on `element`, each next on the results.

        The ParDos of these tasks then find their work begun. They must have no side inputs.
        """

        def start(depth: int, element: Any) -> None:
            if depth < len(tasks) and not isinstance(element, Tagged | Metric):
                self._ahead[tasks[depth], id(element)] = element, submits[depth](element)

        submits = [self._bind(t, job, (), partial(start, n + 1)) for n, t in enumerate(tasks)]
        start(0, element)

    def close(self) -> None:
        """Stops this process's tasks and waits for them. Beam would leave them running."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._running)
        self._ahead.clear()

    def _started(self, task: Task, element: Any) -> Future[list[Any]] | None:
        return self._ahead.pop((task, id(element)), (None, None))[1]

    def _bind(self, task: Task, job: Job, sides: tuple[Any, ...], each: Callable) -> Submit:
        """Returns a function that runs the task on a worker, and calls `each` on every result."""

        def received(results: list[Any]) -> list[Any]:
            results = list(self._noted(results))
            for result in results:
                each(result)
            return results

        return self.processes.bind(partial(_collect, task), job, *sides, then=received)

    def _noted(self, results: Iterable[Any]) -> Iterator[Any]:
        """Reports each `Advance` to the listener, and yields the other results."""
        for result in results:
            if not isinstance(result, Advance):
                yield result
                continue
            with self._changed:
                self._done[stage := result.stage] += result.done
                self._expected[stage] += result.expected
                if self._listener and result.done:
                    self._listener(stage, self._done[stage], self._expected[stage])

    def _until_closed(self, results: Iterator[Any]) -> Iterator[Any]:
        """Yields a task's results, or raises Cancelled once the runtime is closed."""
        while True:
            with self._changed:
                if self._is_closed:
                    raise failures.Cancelled
                self._running += 1
            try:
                result = next(results)
            except StopIteration:
                return
            finally:
                with self._changed:
                    self._running -= 1
                    self._changed.notify_all()
            yield result


_RUNTIMES: dict[str, Runtime] = {}  # a closed one stays, for the threads that have yet to ask


def runtime_of(job: Job) -> Runtime:
    """Returns the launcher's runtime, or in any other process a new one with no listener."""
    return _RUNTIMES.get(job.folder.build) or Runtime()


@contextmanager
def running(
    job: Job, store_options: Mapping[str, Any], listener: Listener | None
) -> Iterator[Runtime]:
    """Provides the runtime for a build's pipelines. No local task runs after the block."""
    runtime = _RUNTIMES[job.folder.build] = Runtime(listener)
    with ExitStack() as stack:
        stack.callback(runtime.close)
        if job.workers:
            runtime.threads = ThreadPoolExecutor(job.workers)
            stack.callback(runtime.threads.shutdown, wait=False, cancel_futures=True)
            set_up = [partial(storage.configure, store_options)]
            runtime.processes = LocalExecutor(job.workers, set_up)
            stack.callback(runtime.processes.shutdown)
            stack.enter_context(failures.interruptible(runtime.processes.cancel))
        yield runtime


def awaited(future: Future[list[Any]]) -> list[Any]:
    """Waits for a task's results. Packs the executor's own errors as a task's errors are."""
    with failures.packed():
        return future.result()


def _results(task: Task, job: Job, *arguments: Any) -> Iterator[Any]:
    packed = failures.packed() if job.has_launcher else nullcontext()  # only a launcher unpacks
    with packed, failures.naming_full_disk(job.folder):
        yield from task(job, *arguments)


def _collect(task: Task, element: Any, job: Job, *sides: Any) -> list[Any]:
    return list(_results(task, job, element, *sides))
