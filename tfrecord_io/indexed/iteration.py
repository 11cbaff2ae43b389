"""One iteration of `batches`: where it starts, its batches, and when they count as an epoch."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from operator import length_hint
from typing import Any

from tfrecord_io.indexed.frameworks import Caller, Training, as_tensors
from tfrecord_io.indexed.progress import Iteration, Place, RunState, SharedRunState
from tfrecord_io.indexed.series import Series

Task = Callable[[], list[Any]]

#: A look is an iteration that ends at its first batch. A program that makes more of them in a row
#: is taken to be training on that one batch, and gets an error.
_MOST_LOOKS = 10


class Walk:
    """The batches from `start` on, numbered from 0. Each step has those of `hosts` in turn.

    Attributes:
        given: How far this process has come: the number of the last batch that it gave, plus 1.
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


def begin(progress: RunState, caller: Caller, has_workers: bool, repeat: bool) -> RunState:
    """Starts an iteration in `progress`, and returns a copy of how it then stands."""
    progress.begin(has_workers, rewinds=caller.skips)
    if progress.looks > _MOST_LOOKS and progress.num_hosts > 1 and not repeat:
        raise ValueError(
            f"{_MOST_LOOKS} iterations in a row have ended at their first batch. On several hosts "
            "that is only a look, so each gave the same batch. Take the batches from one iterator, "
            "with repeat=True, or call set_epoch."
        )
    return replace(progress, iterations=[])


def begin_in_worker(progress: RunState, number: int, caller: Caller, repeat: bool) -> Iteration:
    """Returns iteration `number` of a DataLoader, which the first worker to ask begins."""
    (iteration,) = (each for each in progress.iterations if each.number == number)
    if not iteration.begun:
        if iteration is not progress.iterations[-1]:
            # A later iterator has replaced this one. It gets a copy of the state, with a version
            # that the shared state never has, so it changes nothing.
            progress = replace(progress, version=-2)
        iteration.begun = begin(progress, caller, True, repeat)
        iteration.begun.is_loaded |= bool(iteration.loaded)
    return iteration


def follow_trainer(now: Training, progress: RunState, series: Series, wrapper: Any) -> None:
    """Moves `progress` to a trainer's place, or to the next epoch if the trainer has moved on."""
    before, progress.training = progress.training, now
    if before and not now.is_starting and before.run == now.run and before.trained <= now.trained:
        if before.trained == now.trained:  # it dropped its last iterator unused
            progress.is_counted = False
        elif not progress.is_set:
            progress.count()
    elif not (now.epoch or now.step):
        progress.restart(series.first)
    elif wrapper is None and now.cycles_for:
        more, step = divmod(now.step, series.steps)
        epoch = series.origin[0] + now.epoch * math.ceil(now.cycles_for / series.steps) + more
        progress.offer(series.after(Place(epoch), step), is_state=False)
    elif wrapper is None or not now.step or length_hint(wrapper) == series.steps:
        progress.offer(series.after(Place(series.origin[0] + now.epoch), now.step), is_state=False)
    elif not progress.is_loaded:
        raise ValueError(
            f"Training resumes at step {now.step} of an epoch, and the code around `batches` may "
            "not give one item for each batch. If it does, give it a __len__ that returns "
            "len(batches). Otherwise resume from the end of an epoch."
        )


def counted(
    numbered: Iterator[tuple[int, Any]], walk: Walk, begun: RunState, shared: SharedRunState
) -> Iterator[Any]:
    """Yields the batches, and notes in `shared` once the iteration counts as an epoch.

    It counts from its first batch, unless a look must change nothing: on one of several hosts, and
    at a place that was just loaded. Then it counts from the batch after those that a look takes. A
    trainer doesn't look, but may drop an iterator whose workers have only read ahead.
    """
    is_shared = begun.num_hosts > 1 and not walk.caller.training
    allows_look = is_shared or (begun.is_loaded and begun.looks == 1)
    ahead, last = walk.caller.read_ahead, walk.length - 1
    deciding = ahead + len(walk.hosts) if allows_look else ahead if walk.caller.training else 0
    if begun.has_workers:  # which may never be asked for more than the last batch
        deciding = min(deciding, last)
    for number, batch in numbered:
        if number in (deciding, ahead, last) and not walk.repeat:
            with shared.edit() as progress:
                if progress.version == begun.version:
                    if number >= deciding:
                        progress.count()
                elif number == last > ahead + 1 and progress.start == begun.start:
                    progress.count()  # `set_epoch` named this epoch after the workers had begun it
                elif number == ahead and begun.has_workers:
                    _check_not_set(progress, begun.start.epoch)
        walk.given = number + 1
        yield batch
    if not (begun.has_workers and walk.length):
        with shared.edit() as progress:
            if progress.version == begun.version:
                progress.count()
                progress.is_finished = True


def _check_not_set(progress: RunState, epoch: int) -> None:
    if progress.is_set and progress.start.epoch != epoch:
        raise ValueError(
            f"set_epoch({progress.start.epoch}) was called after the DataLoader's workers had "
            f"begun epoch {epoch}. Call it before the loader is iterated, prepared or given to a "
            "trainer, or give `batches` an initial_epoch."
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
