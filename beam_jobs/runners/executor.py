"""Runs a local build's tasks on every core, in processes that import neither Beam nor TensorFlow.

launcher ── template ── worker, worker, ...

loky could do this, but it starts each worker as a new interpreter. On 2 cores that took 46% more
CPU time for a table of 100 rows, 17% more for a million rows, and 3.8 times as much for each
further small build in one process. Reusing its workers avoids only the last, and leaves them with
the modules of an earlier build.
"""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from beam_jobs.processes import Child, SetUp
from beam_jobs.runners.failures import Cancelled
from beam_jobs.runners.template import KEEPER, ONE_THREAD
from readers.errors import BuildError

T = TypeVar("T")

_constants: dict[bytes, Any] = {}  # in a worker: the constants received, by digest


class LocalExecutor:
    """Runs calls in up to `workers` processes, each of which first makes the calls in `set_up`.

    A thread of the launcher waits for each call. It forks a worker only if none is idle.
    """

    def __init__(self, workers: int, set_up: SetUp = ()) -> None:
        self._set_up = [*inheritance(), *set_up]
        self._threads, self._lock = ThreadPoolExecutor(workers), threading.Lock()
        self._live: list[Child] = []
        self._idle: list[tuple[Child, set[bytes]]] = []  # each with the digests of its constants
        self._failure: Exception | None = None  # once set, every call raises it
        self._template = KEEPER.borrow()

    def bind(
        self, function: Callable, *constants: Any, then: Callable = lambda result: result
    ) -> Callable[[Any], Future[Any]]:
        """Returns a function that submits `function(element, *constants)`.

        A worker receives each constant once, however many calls and functions use it. The future
        holds `then(result)`, which is called in the launcher as soon as the result arrives.
        """
        pickles = [(sha256(data).digest(), data) for data in map(pickle.dumps, constants)]
        return lambda item: self._threads.submit(lambda: then(self._run(function, pickles, item)))

    def cancel(self) -> None:
        """Kills the workers. Unfinished and later calls raise Cancelled."""
        self._stop(Cancelled())

    def shutdown(self) -> None:
        """Kills the workers, and returns when they are gone. Unfinished calls raise Cancelled."""
        try:
            self.cancel()
            self._threads.shutdown()
            for worker, _ in self._idle:
                worker.line.close()
        finally:
            KEEPER.give_back()

    def _run(self, function: Callable[..., T], pickles: list[tuple[bytes, bytes]], item: Any) -> T:
        worker, known = self._free_worker()
        try:
            unsent = [(key, b"" if key in known else data) for key, data in pickles]
            result = worker.call(_call, function, item, unsent)
            known.update(dict(pickles))
            return result
        except (EOFError, OSError):
            raise self._stop(worker) from None
        finally:
            self._idle.append((worker, known))

    def _free_worker(self) -> tuple[Child, set[bytes]]:
        with self._lock:
            if self._failure:
                raise self._failure
            if self._idle:
                return self._idle.pop()
            try:
                self._live.append(self._template.fork(self._set_up))
                return self._live[-1], set()
            except (EOFError, OSError) as error:
                is_gone = isinstance(error, EOFError | ConnectionError)
                reason = "the process that starts workers has ended" if is_gone else error.args[-1]
        raise self._stop(BuildError(f"a worker process could not be started: {reason}."))

    def _stop(self, cause: Exception | Child) -> Exception:
        """Kills the workers, given an error or the worker that died. Returns the first failure."""
        with self._lock:
            live, self._live, statuses = self._live, [], dict[Child, int]()
            with suppress(EOFError, OSError):  # workers end by themselves after their template
                statuses = self._template.end_forks(live) if live else {}
            failure = _lost(statuses.get(cause)) if isinstance(cause, Child) else cause
            self._failure = self._failure or failure
            return self._failure


def inheritance() -> list[Callable[[], object]]:
    """Returns the calls that give a worker this process's environment, folder and sys.path."""
    mask = os.umask(0o077)  # it can only be read by setting it
    os.umask(mask)
    calls: list[Callable[[], object]] = [partial(_inherit, dict(os.environ), list(sys.path), mask)]
    with suppress(FileNotFoundError):  # the folder was removed, and absolute paths still work
        calls.append(partial(os.chdir, os.getcwd()))
    return calls


def _inherit(variables: Mapping[str, str], path: list[str], mask: int) -> None:
    os.environ.clear()
    os.environ.update({**variables, **ONE_THREAD})
    time.tzset()
    sys.path[:] = path
    os.umask(mask)


def _call(function: Callable[..., T], element: Any, constants: list[tuple[bytes, bytes]]) -> T:
    """Calls the function in a worker. Constants that it already has arrive as empty pickles."""
    _constants.update((key, pickle.loads(data)) for key, data in constants if data)
    return function(element, *(_constants[key] for key, _ in constants))


def _lost(status: int | None) -> BuildError:
    """Returns the error for a worker's exit status. A negative status is a signal's number."""
    if status is None or status == -signal.SIGKILL:
        return BuildError(
            "a worker process was killed, so nothing was published.\n"
            "If memory ran out, lower --direct_num_workers, --chunk-size or --shard-size."
        )
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return BuildError(f"a worker process ended early ({how}), so nothing was published.")
