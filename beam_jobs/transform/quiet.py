"""Silences TensorFlow's logs, since the build reports errors itself."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from beam_jobs.environment import environment

_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_STDERR = 2


@contextmanager
def quiet_import() -> Iterator[None]:
    """Silences TensorFlow's import, unless the user has set a log level.

    Some of its C++ code logs before it has read any setting, so stderr is shut meanwhile.
    """
    if _LEVEL in os.environ and os.environ[_LEVEL] != "3":
        with environment():
            yield
        return
    sys.stderr.flush()
    stderr = os.dup(_STDERR)
    try:
        with open(os.devnull, "wb") as nowhere, environment(**{_LEVEL: "3"}):
            os.dup2(nowhere.fileno(), _STDERR)
            yield
    finally:
        os.dup2(stderr, _STDERR)
        os.close(stderr)


@contextmanager
def without_tensorflow_logs() -> Iterator[None]:
    """Drops what TensorFlow and tensorflow-transform log from Python."""
    loggers = [logging.getLogger(name) for name in ("tensorflow", "absl", "")]

    def is_not_theirs(record: logging.LogRecord) -> bool:
        return record.name == "root" and "tensorflow" not in record.pathname

    for logger in loggers:
        logger.addFilter(is_not_theirs)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_not_theirs)
