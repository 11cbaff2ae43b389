"""Runs a local build's tasks on every core."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class LocalExecutor:
    """Its workers are threads, since Arrow and NumPy release the GIL."""

    def __init__(self, workers: int) -> None:
        self._pool = ThreadPoolExecutor(max(workers, 1))

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._pool.submit(function, *arguments)

    def shutdown(self) -> None:
        """Drops what has not started, and does not wait for the rest."""
        self._pool.shutdown(wait=False, cancel_futures=True)
