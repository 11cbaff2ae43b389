"""One build's workers, and the queue of calls that they share."""

import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from beam_jobs.runners.cancellation import Cancelled
from beam_jobs.runners.executor import worker
from beam_jobs.runners.executor.template import KEEPER
from readers.errors import BuildError

T = TypeVar("T")

#: The workers are doubled each time that calls have waited this long, so a tiny input starts few.
_PATIENCE_SECONDS = 0.03


@dataclass(frozen=True)
class _Request:
    call: bytes
    constants: tuple[int, ...]
    future: Future[Any] = field(default_factory=Future)
    since: float = field(default_factory=time.monotonic)


class LocalExecutor:
    """Runs calls in up to `workers` processes, each of which first makes the calls in `set_up`.

    The launcher has a thread for each worker, which hands it the next call whenever it is free.
    """

    def __init__(self, workers: int, set_up: Sequence[Callable[[], object]] = ()) -> None:
        self._most = workers
        self._set_up = pickle.dumps([*worker.inheritance(), *set_up])
        self._constants: dict[bytes, int] = {}
        self._pickles: list[bytes] = []  # of the constants, by key
        self._queue: deque[_Request] = deque()
        self._lock = threading.Lock()
        self._has_work, self._may_grow = (threading.Condition(self._lock) for _ in range(2))
        self._failure: Exception | None = None  # once set, every call gets it
        self._feeders: list[threading.Thread] = []
        self._pids: set[int] = set()
        self._template = KEEPER.borrow()
        threading.Thread(target=self._grow, daemon=True).start()

    def bind(self, function: Callable[..., T], *constants: Any) -> Callable[[Any], Future[T]]:
        """Gives a function that submits `function(element, *constants)`.

        A worker receives each constant once, however many calls and functions use it.
        """
        keys = tuple(map(self._key, constants))

        def submit(element: Any) -> Future[T]:
            request = _Request(pickle.dumps(worker.Call(function, element, keys)), keys)
            with self._lock:
                if self._failure:
                    request.future.set_exception(self._failure)
                else:
                    self._queue.append(request)
                    self._has_work.notify()
                    if len(self._queue) == 1:
                        self._may_grow.notify()
            return request.future

        return submit

    def shutdown(self) -> None:
        """Kills the workers, and returns when they are gone. Unfinished calls are cancelled."""
        try:
            self._stop(Cancelled())
            for feeder in self._feeders:
                feeder.join()
            self._constants.clear()
            self._pickles.clear()
        finally:
            KEEPER.give_back()

    def _key(self, constant: Any) -> int:
        data = pickle.dumps(constant)
        with self._lock:
            if data not in self._constants:
                self._constants[data] = len(self._pickles)
                self._pickles.append(data)
            return self._constants[data]

    def _grow(self) -> None:
        """Starts the first worker, and more for as long as calls have to wait."""
        wanted = 1
        try:
            while wanted:
                for _ in range(wanted):
                    self._start(*self._template.fork())
                wanted = self._wanted(time.monotonic())
        except OSError as error:
            reason = error.strerror or error
            self._stop(BuildError(f"a worker process could not be started: {reason}."))

    def _wanted(self, grown: float) -> int:
        """Waits until more workers are worth starting, and says how many. 0 is never."""
        with self._lock:
            while not self._failure and (room := self._most - len(self._feeders)):
                if not self._queue:
                    self._may_grow.wait()
                    continue
                left = max(self._queue[0].since, grown) + _PATIENCE_SECONDS - time.monotonic()
                if left <= 0:
                    return min(room, len(self._queue), len(self._feeders))
                self._may_grow.wait(left)
        return 0

    def _start(self, pid: int, line: Connection) -> None:
        with self._lock:
            self._pids.add(pid)
            feeder = threading.Thread(target=self._feed, args=(pid, line), daemon=True)
            feeder.start()
            self._feeders.append(feeder)

    def _feed(self, pid: int, line: Connection) -> None:
        """Keeps one worker busy until the build or the worker ends."""
        request, sent, failure = None, set[int](), None
        try:
            line.send_bytes(self._set_up)
            while request := self._next():
                line.send(
                    ({k: self._pickles[k] for k in {*request.constants} - sent}, request.call)
                )
                sent.update(request.constants)
                outcome: worker.Outcome = line.recv()
                answered, request = request.future, None
                if outcome.failure:
                    answered.set_exception(RuntimeError(f"in a worker:\n{outcome.failure}"))
                else:
                    answered.set_result(outcome.result)
        except (EOFError, OSError):
            pass  # the worker has ended, and its status says how
        except Exception as error:  # an answer that can't be unpickled
            failure = error
        with self._lock:
            self._pids.remove(pid)
        status = None
        with line, suppress(OSError):
            status = self._template.reap(pid)
        failure = self._stop(failure or _lost(status))
        if request:
            request.future.set_exception(failure)

    def _next(self) -> _Request | None:
        with self._lock:
            self._has_work.wait_for(lambda: self._queue or self._failure)
            return None if self._failure else self._queue.popleft()

    def _stop(self, failure: Exception) -> Exception:
        """Kills every worker and fails every waiting call. Gives the first reason for stopping."""
        with self._lock:
            if self._failure:
                return self._failure
            self._failure = failure
            for pid in self._pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            waiting, self._queue = self._queue, deque()
            self._has_work.notify_all()
            self._may_grow.notify()
        for request in waiting:
            request.future.set_exception(failure)
        return failure


def _lost(status: int | None) -> BuildError:
    """The error for a worker that ended with this exit status, which is minus a signal's number."""
    if status is None or status == -signal.SIGKILL:
        return BuildError(
            "a worker process was killed, so nothing was published.\n"
            "If memory ran out, lower --direct_num_workers, --chunk-size or --shard-size."
        )
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return BuildError(f"a worker process ended early ({how}), so nothing was published.")
