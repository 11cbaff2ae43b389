"""Beam logs a traceback for each failure, which the build reports itself."""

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
