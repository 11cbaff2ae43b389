"""Carries an error from a worker back to the user."""

import base64
import errno
import logging
import os
import re
import shutil
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from beam_jobs.output.folder import BuildFolder
from readers.errors import BuildError, NothingNew, UsageError
from tfrecord_io.errors import DatasetError
from tfrecord_io.storage import StoreError, StoreUnavailable, is_url

# Runners pass on only an exception's text, wrapped in their own. This token survives that.
_TOKEN = re.compile(r"\[evenshard (usage|nothing|build) ([\w=-]*)\]")
_KINDS = {"usage": UsageError, "nothing": NothingNew, "build": BuildError}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Cancelled(Exception):
    """The build has already failed, or was interrupted."""


class NotAwaited(Exception):
    """The job was only checked or only submitted, as the user asked, so there is no result."""


@contextmanager
def naming_full_disk(folder: BuildFolder) -> Iterator[None]:
    """Turns a write's "no space" error, which names no file, into a BuildError with advice."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        places = [
            path for path in (folder.scratch_root, folder.output) if path and not is_url(path)
        ]
        full = min(places, key=_free_bytes, default=tempfile.gettempdir())
        if full == folder.scratch_root:
            advice = "give --scratch a folder on a larger disk"
        elif folder.scratch_root:
            advice = "choose another --output. The working files are already in --scratch"
        else:
            advice = "put the working files on another disk with --scratch FOLDER"
        reason = os.strerror(error.errno)
        raise BuildError(
            f"{full} can't be written: {reason}. Free some disk space, or {advice}."
        ) from None


@contextmanager
def packed() -> Iterator[None]:
    """Encodes a task's error in a text token that survives any runner's error wrapping."""
    try:
        yield
    except (BuildError, DatasetError, OSError, StoreError) as error:
        kind = next((name for name, each in _KINDS.items() if isinstance(error, each)), "build")
        text = base64.urlsafe_b64encode(_explain(error).encode(errors="replace")).decode()
        raise RuntimeError(f"{error} [evenshard {kind} {text}]") from None


def is_packed(text: str) -> bool:
    return bool(_TOKEN.search(text))


@contextmanager
def unpacked() -> Iterator[None]:
    """Raises a job's failure as a UsageError or BuildError. Only a bug keeps its traceback."""
    try:
        yield
    except BuildError:
        raise
    except StoreUnavailable as error:
        raise UsageError(str(error)) from None
    except Exception as error:
        if found := _TOKEN.search(str(error)):
            raise _KINDS[found[1]](base64.urlsafe_b64decode(found[2]).decode()) from None
        if str(error).startswith("KeyboardInterrupt"):  # it came while Beam was inside a ParDo
            raise KeyboardInterrupt from None
        if isinstance(error, DatasetError | OSError | StoreError):
            raise BuildError(_explain(error)) from None
        raise BuildError(f"the job failed.\n{traceback.format_exc()}") from error


@contextmanager
def interruptible(cancel: Callable[[], None]) -> Iterator[None]:
    """Makes Ctrl-C call `cancel`, and turns the failure that follows into KeyboardInterrupt.

    Python raises KeyboardInterrupt wherever it is, and some places swallow it or wrap it.
    """
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (is_default and threading.current_thread() is threading.main_thread()):
        yield
        return
    cancelling: list[threading.Thread] = []

    def interrupt(*_: object) -> None:
        cancelling.append(threading.Thread(target=cancel))  # this thread may hold its locks
        cancelling[-1].start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if cancelling:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def without_beam_logs() -> Iterator[None]:
    """Hides Beam's log, which has a traceback for each failure that the build reports itself."""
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


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'a file could not be read or written'}: {error.strerror}."
    return str(error)


def _free_bytes(path: str) -> int:
    return shutil.disk_usage(next(filter(Path.exists, (Path(path), *Path(path).parents)))).free
