"""Stops the tasks of a build that has failed or was interrupted. Beam would leave them running."""

import threading
from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")


class Cancelled(Exception):
    """The build has already failed, or was interrupted."""


class Cancellation:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = 0
        self._is_cancelled = False

    def guard(self, results: Iterator[T]) -> Iterator[T]:
        """A task's results, or Cancelled. It counts as running only while it makes one."""
        while True:
            with self._changed:
                if self._is_cancelled:
                    raise Cancelled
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

    def cancel(self) -> None:
        """Returns when no task is running, and none will run again."""
        with self._changed:
            self._is_cancelled = True
            self._changed.wait_for(lambda: not self._running)
