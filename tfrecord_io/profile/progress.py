"""Shows how far a profile has come, on standard error, once it has taken a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tfrecord_io.profile.sample import Progress

_IN_A_TERMINAL, _IN_A_LOG = 0.2, 2.0  # seconds from one line to the next
_ERASE = "\r\x1b[K"


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A terminal gets one line that changes and is then erased. A log gets a line now and then."""
    is_terminal, last = sys.stderr.isatty(), time.monotonic()

    def show(stage: str, done: int, expected: int) -> None:
        nonlocal last
        if time.monotonic() - last >= (_IN_A_TERMINAL if is_terminal else _IN_A_LOG):
            line, last = f"{stage}: {done / expected:.0%}", time.monotonic()
            print(
                _ERASE + line if is_terminal else line + "\n", end="", file=sys.stderr, flush=True
            )

    try:
        yield show
    finally:
        print(_ERASE * is_terminal, end="", file=sys.stderr, flush=True)
