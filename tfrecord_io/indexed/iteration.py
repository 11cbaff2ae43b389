"""One iteration of `batches`: where it starts, its batches, and when they count as an epoch."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from operator import length_hint
from typing import Any

from tfrecord_io.indexed.frameworks import Caller, Training, as_tensors
from tfrecord_io.indexed.progress import Begun, EpochStage, Place, RunState, SharedRunState
from tfrecord_io.indexed.series import Series

Task = Callable[[], list[Any]]


@dataclass
class Walk:
    """The batches from where an iteration began, numbered from 0. Each step has those of `hosts`.

    Attributes:
        given: How far this process has come: the number of the last batch that it gave, plus 1.
    """

    series: Series
    hosts: range
    begun: Begun
    repeat: bool
    caller: Caller

    def __post_init__(self) -> None:
        self.start, self.given = self.begun.start, 0
        self.length = self.series.count(self.start) * len(self.hosts)  # of its first epoch

    def batches(self, turn: int, workers: int, shared: SharedRunState) -> Iterator[Any]:
        """Yields the batches for worker number `turn` of `workers`, and counts the epoch."""
        noted = () if self.repeat else (self._counts_from, self.caller.read_ahead, self.length - 1)
        for number, batch in self._numbered(turn, workers):
            if number in noted:
                with shared.edit() as progress:
                    self._note(number, progress)
            self.given = number + 1
            yield as_tensors(batch) if self.caller.is_lightning else batch
        if not (self.begun.has_workers and self.length):
            with shared.edit() as progress:
                if progress.version == self.begun.version:
                    progress.count(EpochStage.FINISHED)

    def place_after(self, batches: int) -> Place:
        """Returns the position in the run after this many batches."""
        start, steps = self.locate(max(batches // len(self.hosts) - 1, 0))
        return self.series.after(start, steps + (batches >= len(self.hosts)))

    def locate(self, step: int) -> tuple[Place, int]:
        """Returns the start of a step's epoch, and the step's number within that epoch."""
        if (beyond := step - self.length // len(self.hosts)) < 0 or not self.repeat:
            return self.start, step
        epochs, step = divmod(beyond, self.series.steps)
        return Place(self.start.epoch + 1 + epochs), step

    @property
    def _counts_from(self) -> int:
        """The number of the batch from which this iteration counts as an epoch."""
        ahead = self.caller.read_ahead
        if self.begun.may_be_look:
            number = ahead + len(self.hosts)  # the first that a look doesn't take
        else:
            number = ahead if self.caller.training else 0  # a trainer may drop an unused iterator
        # Workers may never be asked for more than the last batch.
        return min(number, self.length - 1) if self.begun.has_workers else number

    def _note(self, number: int, progress: RunState) -> None:
        """Updates `progress` just before batch `number` is yielded."""
        ahead = self.caller.read_ahead
        is_set_elsewhere = progress.is_set and progress.start.epoch != self.start.epoch
        if progress.version == self.begun.version:
            if number >= self._counts_from:
                progress.count()
        elif number == self.length - 1 > ahead + 1 and progress.start == self.start:
            progress.count()  # `set_epoch` named this epoch after the workers had begun it
        elif number == ahead and self.begun.has_workers and is_set_elsewhere:
            raise ValueError(
                f"set_epoch({progress.start.epoch}) was called after the DataLoader's workers had "
                f"begun epoch {self.start.epoch}. Call it before the loader is iterated, prepared "
                "or given to a trainer, or give `batches` an initial_epoch."
            )

    def _numbered(self, turn: int, workers: int) -> Iterator[tuple[int, Any]]:
        if workers == len(self.hosts) == 1:
            return enumerate(_made_ahead(self._tasks(), self.series.threads))
        numbers, run = count() if self.repeat else range(self.length), self.caller.in_a_row
        return ((n, self._one(n)) for n in numbers if n // run % workers == turn)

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


def follow_trainer(now: Training, progress: RunState, series: Series, wrapper: Any) -> None:
    """Moves `progress` to a trainer's place, or to the next epoch if the trainer has moved on."""
    before, progress.training = progress.training, now
    if before and not now.is_starting and before.run == now.run and before.trained <= now.trained:
        if before.trained == now.trained:  # it dropped its last iterator unused
            progress.stage = EpochStage.OPEN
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
            "not yield one item for each batch. If it does yield one, give it a __len__ that "
            "returns len(batches). Otherwise resume from the end of an epoch."
        )


def _made_ahead(tasks: Iterator[Task], threads: int) -> Iterator[Any]:
    """Yields the tasks' results in order, while threads work a few tasks ahead."""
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
