"""Builds the SavedModel in a separate process, which imports TensorFlow while the input is read.

That import takes seconds. In its own process it delays no task, and can be stopped at once.
"""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import IO

from beam_jobs.processes import Interpreter
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.quiet import without_tensorflow_logs
from readers.errors import BuildError

#: TensorFlow imports these where it finds them, and saves a graph without them.
_NOT_NEEDED = ("dill", "googleapiclient", "h5py", "jax", "keras", "pandas", "scipy")

_started: dict[str, tuple[Interpreter, IO[bytes]]] = {}  # by build, with its log


@contextmanager
def started(build: str) -> Iterator[None]:
    """Runs the process during a local build, unless this process already has TensorFlow."""
    if "tensorflow" in sys.modules:
        yield
        return
    with tempfile.TemporaryFile() as log:
        _started[build] = Interpreter([_import_tensorflow], stdout=log, stderr=log), log
        try:
            yield
        finally:
            _started.pop(build)[0].end()


def export(
    build: str, fitted: FittedTransform, vocabularies: Mapping[str, list[bytes]]
) -> dict[str, bytes]:
    """Returns the SavedModel's files, from the build's process if one was started."""
    if build not in _started:
        from beam_jobs.transform import graph

        with without_tensorflow_logs():
            return graph.saved_files(fitted, vocabularies)
    child, log = _started[build]
    try:
        return child.call(export, build, fitted, vocabularies)
    except RuntimeError as error:
        status, printed = 1, str(error)
    except (EOFError, OSError):
        status = child.process.wait()
        log.seek(0)
        printed = log.read().decode(errors="replace") if status > 0 else ""  # a signal logs nothing
    reason = printed.strip().rpartition("\n")[2]
    raise BuildError(
        f"the process that saves the transform ended with status {status}, and "
        f"nothing was published. {reason or 'It may have run out of memory.'}"
    )


def _import_tensorflow() -> None:
    sys.modules.update(dict.fromkeys(_NOT_NEEDED))  # type: ignore[arg-type]
    import_module("beam_jobs.transform.graph")
