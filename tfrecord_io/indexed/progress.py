"""Tracks the next epoch and its start, in state shared between a DataLoader's workers and parent.

A DataLoader doesn't tell its dataset when an epoch begins or how many batches were used. So its
workers do the counting, in a file that outlives them.
"""

import fcntl
import os
import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import Any, NamedTuple

from tfrecord_io.indexed.frameworks import Caller, Training, Worker, training_process

#: A program that makes more looks in a row is taken to be training on one batch, and gets an error.
_MOST_LOOKS = 10
#: A worker that starts late must still find the iteration that it belongs to.
_ITERATIONS_KEPT = 8
#: A file's lock keeps other processes out, and this keeps other threads out.
_THREAD_LOCK = threading.RLock()
os.register_at_fork(
    before=_THREAD_LOCK.acquire,
    after_in_parent=_THREAD_LOCK.release,
    after_in_child=_THREAD_LOCK.release,
)


class Place(NamedTuple):
    """A position in a run. `examples` counts the epoch's examples that all hosts have used.

    Bucketing cuts an epoch for one step size. `bucket_size` keeps that size when a run resumes with
    another, and is 0 at an epoch's start. `is_end` is set after an epoch's last step.
    """

    epoch: int
    examples: int = 0
    bucket_size: int = 0
    is_end: bool = False


class Begun(NamedTuple):
    """How an iteration began. A "look" is an iteration that ends at its first batch."""

    start: Place
    version: int = 0  # of the RunState at that time
    has_workers: bool = False
    may_be_look: bool = False  # a look must leave the place as it is


@dataclass
class Iteration:
    """One iteration of a DataLoader, on which its workers must agree."""

    number: int
    key: tuple[int, int]  # the workers' seed, and how many iterations each has made before
    workers: set[int] = field(default_factory=set)
    #: The furthest place that a worker has loaded, and that worker.
    loaded: tuple[Place, int] | None = None
    begun: Begun | None = None  # set by the first worker that is asked for a batch


class EpochStage(IntEnum):
    """How far the iteration from `RunState.start` has come."""

    OPEN = 0  # not begun, or so far only a look: the next iteration starts at the same place
    COUNTED = 1  # far enough to be an epoch: the next iteration is the next epoch
    FINISHED = 2


@dataclass
class RunState:
    """Counts epochs. A position that the user sets or loads overrides a framework's.

    `set_epoch`, `load`, `offer` and `restart` choose a position. An iteration then calls `begin`,
    and `count` once it has gone far enough to be an epoch.
    """

    start: Place = Place(0)  # noqa: RUF009  # of the latest iteration, or of one to come
    stage: EpochStage = EpochStage.OPEN
    version: int = 0  # changes with `start`, so that an abandoned iteration changes nothing
    has_workers: bool = False  # a DataLoader's workers made the iteration from `start`
    chosen: Place | None = None  # what the user last set or loaded
    # These three describe the time since an iteration was last counted.
    is_set: bool = False  # `set_epoch` was called
    is_loaded: bool = False  # a state was loaded
    looks: int = 0  # iterations begun, since the place was chosen
    num_hosts: int = 0
    training: Training | None = None  # where a trainer was when it last began an iteration
    iterations: list[Iteration] = field(default_factory=list)

    @property
    def upcoming(self) -> Place:
        """Where the next iteration starts."""
        is_over = self.stage > EpochStage.OPEN or (self.start.is_end and not self.is_set)
        return Place(self.start.epoch + 1) if is_over else self.start

    @property
    def current(self) -> Place:
        """The start of the epoch that is under way, or else of the next one."""
        return self.start if self.stage is EpochStage.COUNTED else self.upcoming

    def restart(self, first: Place) -> None:
        """Forgets every iteration since the user last chose a place."""
        if self.stage > EpochStage.OPEN or not (self.is_set or self.is_loaded):
            self._move(self.chosen or first)

    def set_epoch(self, epoch: int) -> None:
        """Moves to `epoch`. A loaded place in that epoch is kept, unless it has been iterated."""
        if self.start.epoch != epoch or self.stage > EpochStage.OPEN:
            self.start, self.is_loaded = Place(epoch), False
        self._move(self.start)
        self.chosen, self.is_set, self.looks = self.start, True, 0

    def load(self, place: Place) -> None:
        """Moves to a place that the user has loaded."""
        self._move(place)
        self.chosen, self.is_set, self.is_loaded, self.looks = place, False, True, 0

    def offer(self, place: Place, is_state: bool) -> None:
        """Moves to a place that a wrapper has loaded or counted, unless the user chose another."""
        user_set_another = self.is_set and place.epoch != self.start.epoch
        user_loaded = self.is_loaded and self.start == self.chosen
        if not user_set_another and (is_state or not user_loaded):
            self._move(place)
            self.is_loaded = is_state
        self.looks = 0

    def begin(self, caller: Caller, repeat: bool, iteration: Iteration | None = None) -> Begun:
        """Starts an iteration, in this process or else in the workers of `iteration`."""
        # Accelerate skips the used batches itself, so it must get the whole of a loaded epoch.
        self._move(Place(self.start.epoch) if caller.skips and self.is_loaded else self.upcoming)
        self.has_workers, self.looks = bool(iteration), self.looks + 1
        if self.looks > _MOST_LOOKS and self.num_hosts > 1 and not repeat:
            raise ValueError(
                f"{_MOST_LOOKS} iterations in a row have ended at their first batch. On several "
                "hosts such an iteration does not start a new epoch, so each gave the same batch. "
                "Take the batches from one iterator, with repeat=True, or call set_epoch."
            )
        is_shared = self.num_hosts > 1 and not caller.training  # a trainer never only looks
        is_resumed = self.looks == 1 and bool(self.is_loaded or (iteration and iteration.loaded))
        return Begun(self.start, self.version, self.has_workers, is_shared or is_resumed)

    def count(self, stage: EpochStage = EpochStage.COUNTED) -> None:
        """Counts the iteration from `start` as an epoch."""
        self.stage = max(self.stage, stage)
        self.is_set, self.is_loaded, self.looks = False, False, 0

    def join(self, worker: Worker, made_before: int, loaded: Place | None) -> Iteration:
        """Adds `worker` to its siblings' iteration, or starts one, with its loaded position."""
        key = worker.seed, made_before
        waiting = (i for i in self.iterations if i.key == key and worker.id not in i.workers)
        if (found := next(waiting, None)) is None:
            found = Iteration(self.iterations[-1].number + 1 if self.iterations else 0, key)
            self.iterations = [*self.iterations[1 - _ITERATIONS_KEPT :], found]
        found.workers.add(worker.id)
        if loaded:
            found.loaded = max(found.loaded or (loaded, worker.id), (loaded, worker.id))
            self.offer(found.loaded[0], is_state=True)
        return found

    def begin_in_worker(self, number: int, caller: Caller, repeat: bool) -> Iteration:
        """Returns a DataLoader's iteration `number`. The first worker to ask begins it."""
        (iteration,) = (each for each in self.iterations if each.number == number)
        if not iteration.begun:
            # One that a later iterator has replaced begins in a copy of this state, with a version
            # that this state never has, so it changes nothing.
            state = self if iteration is self.iterations[-1] else replace(self, version=-2)
            iteration.begun = state.begin(caller, repeat, iteration)
        return iteration

    def _move(self, place: Place) -> None:
        self.start, self.version = place, self.version + 1
        self.stage, self.has_workers = EpochStage.OPEN, False


def _unnamed_file() -> Any:
    """Returns an unnamed file, in memory if possible, since a disk may not support locks."""
    with suppress(AttributeError, OSError):
        return open(os.memfd_create("evenshard"), "r+b", 0)
    return tempfile.TemporaryFile(buffering=0)


class SharedRunState:
    """A RunState for each training process, in an unnamed file that its descendants inherit.

    A process reads its parent's RunState until it changes it, and from then on has its own. A
    DataLoader's worker acts for its parent. A copy made by plain pickling stands alone.
    """

    def __init__(self, progress: RunState) -> None:
        self._file: Any = _unnamed_file()
        self._owner = training_process()
        self._write({self._owner: pickle.dumps(progress)})

    def __getstate__(self) -> tuple[Any, int] | RunState:
        return (DupFd(self._file.fileno()), self._owner) if get_spawning_popen() else self.read()

    def __setstate__(self, state: tuple[Any, int] | RunState) -> None:
        if isinstance(state, RunState):
            SharedRunState.__init__(self, state)
        else:
            self._file, self._owner = open(state[0].detach(), "r+b", 0), state[1]  # noqa: SIM115

    def __del__(self) -> None:
        self._file.close()

    def read(self) -> RunState:
        with self._locked() as (_, progress):
            return progress

    @contextmanager
    def edit(self) -> Iterator[RunState]:
        with self._locked() as (by_process, progress):
            yield progress
            self._owner = training_process()
            self._write(by_process | {self._owner: pickle.dumps(progress)})

    @contextmanager
    def _locked(self) -> Iterator[tuple[dict[int, bytes], RunState]]:
        with _THREAD_LOCK:
            fcntl.lockf(number := self._file.fileno(), fcntl.LOCK_EX)
            try:
                by_process = pickle.loads(os.pread(number, os.fstat(number).st_size, 0))
                own = by_process.get(training_process()) or by_process[self._owner]
                yield by_process, pickle.loads(own)
            finally:
                fcntl.lockf(number, fcntl.LOCK_UN)

    def _write(self, by_process: dict[int, bytes]) -> None:
        os.pwrite(self._file.fileno(), pickle.dumps(by_process), 0)
