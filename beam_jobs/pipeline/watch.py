"""The work that is done on threads of the launcher's own process.

A watch runs it on a pool, reports its progress, and stops it: when one thread fails, Beam leaves
the others running. Workers elsewhere find no watch for their build, and get one that nobody sees.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

Listener = Callable[[str, int, int], None]  # stage, done, expected


class Stopped(Exception):
    """The build has already failed, or was interrupted."""


class Watch:
    def __init__(self, listener: Listener | None = None, threads: int = 0) -> None:
        self._listener = listener
        self._pool = ThreadPoolExecutor(max(threads, 1))
        self._done: Counter[str] = Counter()
        self._expected: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._working = 0
        self._is_stopped = False

    def expect(self, stage: str, amount: int) -> None:
        with self._changed:
            self._expected[stage] += amount

    def advance(self, stage: str, amount: int = 1) -> None:
        with self._changed:
            self._done[stage] += amount
            if self._listener:
                self._listener(stage, self._done[stage], self._expected[stage])

    def check(self) -> None:
        if self._is_stopped:
            raise Stopped

    def over(self, results: Iterator[Any]) -> Iterator[Any]:
        """The same results. Only making one counts as work, since Beam may never ask for more."""
        while True:
            with self._at_work():
                result = next(results, None)
            if result is None:
                return
            yield result

    def start(self, results: Iterator[Any]) -> Iterator[Any]:
        """The same results, each as soon as a thread of the pool has made it."""
        made: SimpleQueue[Any] = SimpleQueue()

        def make() -> None:
            for result in self.over(results):
                made.put(result)

        def take() -> Iterator[Any]:
            yield from iter(made.get, None)
            future.result()

        future = self._pool.submit(make)
        future.add_done_callback(lambda _: made.put(None))
        return take()

    def stop(self) -> None:
        """Returns when no thread is at work, and none will start again."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        with self._changed:
            self._is_stopped = True
            self._listener = None
            self._changed.wait_for(lambda: not self._working)

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        with self._changed:
            self.check()
            self._working += 1
        try:
            yield
        finally:
            with self._changed:
                self._working -= 1
                self._changed.notify_all()


# A stopped watch stays, for the threads that have yet to ask.
_WATCHES: dict[str, Watch] = {}


def of(build: str) -> Watch:
    return _WATCHES.get(build) or Watch()


@contextmanager
def watching(build: str, listener: Listener | None, threads: int) -> Iterator[None]:
    _WATCHES[build] = Watch(listener, threads)
    try:
        yield
    finally:
        _WATCHES[build].stop()
