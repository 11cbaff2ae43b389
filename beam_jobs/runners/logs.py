"""Beam logs a traceback for each failure, which the build reports itself."""

import atexit
import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_beam_logs() -> Iterator[None]:
    logger, root = logging.getLogger("apache_beam"), logging.getLogger()
    level = logger.level

    def is_not_beams(record: logging.LogRecord) -> bool:
        return "apache_beam" not in record.pathname

    logger.setLevel(logging.CRITICAL)
    root.addFilter(is_not_beams)  # what workers and job servers say goes straight to the root
    try:
        yield
    finally:
        root.removeFilter(is_not_beams)
        logger.setLevel(level)


def without_beam_logs_at_exit() -> None:
    """Beam stops its job server at exit, and logs a traceback for each connection that this cuts.

    Call this once the server has started, since the last to register runs first.
    """
    atexit.register(logging.getLogger("apache_beam").setLevel, logging.CRITICAL)
