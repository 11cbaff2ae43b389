"""Runs a build's tasks, with its progress and cancellation where the launcher is this process."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

from beam_jobs.runners import failures
from beam_jobs.runners.cancellation import Cancellation
from beam_jobs.runners.executor.pool import LocalExecutor
from beam_jobs.runners.progress import Listener, Progress
from beam_jobs.tasks.job import Advance, Job, Metric, Tagged
from tfrecord_io import storage

Task = Callable[..., Iterable[Any]]
Submit = Callable[[Any], Future[list[Any]]]  # takes an element, and gives its task's results


class Runtime:
    """What can't be pickled into a step, and so is looked up by the build's id."""

    processes: LocalExecutor  # these two exist in a build that has `Job.workers`
    threads: ThreadPoolExecutor

    def __init__(self, listener: Listener | None = None) -> None:
        self.progress = Progress(listener)
        self.cancellation = Cancellation()
        # By task and the element's identity. Each entry holds its element, so no other gets its id.
        self._ahead: dict[tuple[Task, int], tuple[Any, Future[list[Any]]]] = {}

    def stream(self, task: Task, job: Job, element: Any, *sides: Any) -> Iterator[Any]:
        """The task's results, each as it is made in this thread, unless it was run ahead."""
        if started := self._started(task, element):
            return iter(awaited(started))
        return self._noted(self.cancellation.guard(_results(task, job, element, *sides)))

    def on_threads(self, task: Task, job: Job, *sides: Any) -> Submit:
        return lambda element: self.threads.submit(list, self.stream(task, job, element, *sides))

    def on_processes(self, task: Task, job: Job, *sides: Any) -> Submit:
        submit = self.processes.bind(partial(_collect, task), job, *sides)

        def start(element: Any) -> Future[list[Any]]:
            started = self._started(task, element)
            return started or _then(submit(element), lambda results: list(self._noted(results)))

        return start

    def run_ahead(self, job: Job, tasks: Sequence[Task], element: Any) -> None:
        """Starts the first task on `element`, and each later one on every main result of the last.

        The steps of these tasks then find their work begun. They must have no side inputs.
        """
        submits = [self.on_processes(task, job) for task in tasks]

        def start(depth: int, element: Any) -> None:
            future = _then(submits[depth](element), partial(go_on, depth + 1))
            self._ahead[tasks[depth], id(element)] = element, future

        def go_on(depth: int, results: list[Any]) -> list[Any]:
            for result in results if depth < len(tasks) else ():
                if not isinstance(result, Tagged | Metric):
                    start(depth, result)
            return results

        start(0, element)

    def close(self) -> None:
        """Returns when no task is running, and none will run again."""
        self.cancellation.cancel()
        self._ahead.clear()

    def _started(self, task: Task, element: Any) -> Future[list[Any]] | None:
        return self._ahead.pop((task, id(element)), (None, None))[1]

    def _noted(self, results: Iterable[Any]) -> Iterator[Any]:
        """Adds each `Advance` to the progress, and passes on the other results."""
        for result in results:
            if isinstance(result, Advance):
                self.progress.add(result)
            else:
                yield result


_RUNTIMES: dict[str, Runtime] = {}  # a cancelled one stays, for the threads that have yet to ask


def runtime_of(job: Job) -> Runtime:
    """The launcher's; or on a worker elsewhere, one that nobody watches."""
    return _RUNTIMES.get(job.folder.build) or Runtime()


@contextmanager
def running(
    job: Job, store_options: Mapping[str, Any], listener: Listener | None
) -> Iterator[Runtime]:
    """Around a build's pipelines. None of its local tasks runs once the block has ended."""
    runtime = _RUNTIMES[job.folder.build] = Runtime(listener)
    with ExitStack() as stack:
        stack.callback(runtime.close)
        if job.workers:
            runtime.threads = ThreadPoolExecutor(job.workers)
            stack.callback(runtime.threads.shutdown, wait=False, cancel_futures=True)
            runtime.processes = LocalExecutor(
                job.workers, [partial(storage.configure, store_options)]
            )
            stack.callback(runtime.processes.shutdown)
        yield runtime


def awaited(future: Future[list[Any]]) -> list[Any]:
    """A task's results. The executor's own errors pass through Beam as a task's do."""
    with failures.packed():
        return future.result()


def _results(task: Task, job: Job, *arguments: Any) -> Iterator[Any]:
    packed = failures.packed() if job.has_launcher else nullcontext()  # only a launcher unpacks
    with packed, failures.naming_full_disk(job.folder):
        yield from task(job, *arguments)


def _collect(task: Task, element: Any, job: Job, *sides: Any) -> list[Any]:
    return list(_results(task, job, element, *sides))


def _then(first: Future[Any], function: Callable[[Any], Any]) -> Future[Any]:
    """The future of `function` of the first's result. It is called as soon as there is one."""
    second: Future[Any] = Future()

    def settle(_: Future[Any]) -> None:
        try:
            second.set_result(function(first.result()))
        except Exception as error:
            second.set_exception(error)

    first.add_done_callback(settle)
    return second
