"""The launcher's view of the workers that are threads of its own process.

It gives progress, and a way to stop them: when one fails, Beam leaves the others running.
Workers elsewhere find no watch for their build, and get one that nobody looks at.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, int, int], None]  # stage, done, expected


class Stopped(Exception):
    """The build has already failed, or was interrupted."""


class Watch:
    def __init__(self, listener: Listener | None = None) -> None:
        self._listener = listener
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

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._changed:
            self.check()
            self._working += 1
        try:
            yield
        finally:
            with self._changed:
                self._working -= 1
                self._changed.notify_all()

    def stop(self) -> None:
        """Returns when no worker is at work, and none will start again."""
        with self._changed:
            self._is_stopped = True
            self._listener = None
            self._changed.wait_for(lambda: not self._working)


# A stopped watch stays, for the threads that have yet to ask.
_WATCHES: dict[str, Watch] = {}


def of(build: str) -> Watch:
    return _WATCHES.get(build) or Watch()


@contextmanager
def watching(build: str, listener: Listener | None) -> Iterator[None]:
    _WATCHES[build] = Watch(listener)
    try:
        yield
    finally:
        _WATCHES[build].stop()
