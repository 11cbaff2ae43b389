"""One iteration of `batches`: which batches this process makes, and when they count as an epoch."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, count, islice
from typing import Any

from tfrecord_io.indexed.frameworks import Caller, Worker, as_tensors
from tfrecord_io.indexed.progress import Place, SharedProgress
from tfrecord_io.indexed.series import Series

Task = Callable[[], list[Any]]


class Walk:
    """The batches from `start` on, numbered from 0. Each step has those of `hosts` in turn.

    Attributes:
        given: The number after that of the last batch which this process has handed on.
    """

    def __init__(
        self, series: Series, hosts: range, start: Place, repeat: bool, caller: Caller
    ) -> None:
        self.series, self.hosts, self.start, self.caller = series, hosts, start, caller
        self.repeat, self.given = repeat, 0
        self.length = series.count(start) * len(hosts)  # of its first epoch

    def place_after(self, batches: int) -> Place:
        """Returns the place in the run once so many batches have been used."""
        start, steps = self.locate(max(batches // len(self.hosts) - 1, 0))
        return self.series.after(start, steps + (batches >= len(self.hosts)))

    def locate(self, step: int) -> tuple[Place, int]:
        """Returns the start of a step's epoch, and the step's number within that epoch."""
        if (beyond := step - self.length // len(self.hosts)) < 0 or not self.repeat:
            return self.start, step
        epochs, step = divmod(beyond, self.series.steps)
        return Place(self.start.epoch + 1 + epochs), step

    def numbered(self, turn: int, workers: int) -> Iterator[tuple[int, Any]]:
        """Yields the batches of one of `workers` that take turns, each with its number."""
        run = self.caller.in_a_row
        numbers = count() if self.repeat else range(self.length)
        made: Iterator[tuple[int, Any]]
        if workers == len(self.hosts) == 1:
            made = enumerate(_made_ahead(self._tasks(), self.series.threads))
        else:
            made = ((n, self._one(n)) for n in numbers if n // run % workers == turn)
        return ((n, as_tensors(batch)) for n, batch in made) if self.caller.is_lightning else made

    def _one(self, number: int) -> Any:
        step, turn = divmod(number, len(self.hosts))
        return self.series.make(*self.locate(step), 1, self.hosts[turn])[0]

    def _tasks(self) -> Iterator[Task]:
        later = map(Place, count(self.start.epoch + 1)) if self.repeat else ()
        size = 1  # the first batch doesn't wait for others
        for start in chain([self.start], later):
            step, steps = 0, self.series.count(start)
            while step < steps:
                yield partial(self.series.make, start, step, min(size, steps - step), self.hosts[0])
                step, size = step + size, self.series.task_steps


def counted_batches(
    walk: Walk, shared: SharedProgress, version: int, worker: Worker | None, first_worker: int
) -> Iterator[Any]:
    """Yields this process's batches of `walk`, and notes in `shared` once they count as an epoch.

    They count when the caller has used one, or two on several hosts: a look at the first batch on
    one host must not put that host an epoch ahead of the others.
    """
    last, is_shared = walk.length - 1, shared.read().num_hosts > 1
    deciding = min(walk.caller.read_ahead + len(walk.hosts) * is_shared, last)
    workers, turn = (worker.workers, worker.id - first_worker) if worker else (1, 0)
    for number, batch in walk.numbered(turn % workers, workers):
        if number in (deciding, last) and not walk.repeat:
            _count(shared, walk.start, version, is_deciding=number == deciding)
        walk.given = number + 1
        yield batch
    if not (worker and walk.length):
        with shared.edit() as progress:
            if progress.version == version:
                progress.count()
                progress.is_finished = True


def _count(shared: SharedProgress, start: Place, version: int, is_deciding: bool) -> None:
    with shared.edit() as progress:
        # A whole epoch also counts if `set_epoch` named it only after the workers had begun it.
        if progress.version == version or (progress.start == start and not is_deciding):
            progress.count()
        elif is_deciding and progress.is_set and progress.start.epoch != start.epoch:
            raise ValueError(
                f"set_epoch({progress.start.epoch}) was called after the DataLoader's workers had "
                f"begun epoch {start.epoch}. Call it before the loader is iterated, prepared or "
                "given to a trainer, or give `batches` an initial_epoch."
            )


def _made_ahead(tasks: Iterator[Task], threads: int) -> Iterator[Any]:
    """Yields what the tasks give, in order. Threads work a few tasks ahead."""
    for task in islice(tasks, 1):
        yield from task()
    waiting: deque[tuple[Task, Future[list[Any]]]] = deque()
    pool, owner = ThreadPoolExecutor(threads, "tfrecord_io"), os.getpid()
    is_exiting = sys.is_finalizing  # by then modules may be gone, and the threads have ended
    try:
        while os.getpid() == owner:
            more = islice(tasks, threads + 2 - len(waiting))
            waiting.extend((task, pool.submit(task)) for task in more)
            if not waiting:
                return
            yield from waiting.popleft()[1].result()
    finally:
        if not is_exiting() and os.getpid() == owner:
            pool.shutdown(wait=False, cancel_futures=True)
    # This is a forked process, and the threads stayed behind.
    yield from _made_ahead(chain([task for task, _ in waiting], tasks), threads)
