"""Adds up what tasks report of their progress."""

import threading
from collections import Counter
from collections.abc import Callable

from beam_jobs.tasks.job import Advance

Listener = Callable[[str, int, int], None]  # stage, done, expected


class Progress:
    def __init__(self, listener: Listener | None = None) -> None:
        self._listener = listener
        self._done: Counter[str] = Counter()
        self._expected: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, advance: Advance) -> None:
        stage = advance.stage
        with self._lock:
            self._done[stage] += advance.done
            self._expected[stage] += advance.expected
            if self._listener and advance.done:
                self._listener(stage, self._done[stage], self._expected[stage])
