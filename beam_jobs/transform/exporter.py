"""Makes the SavedModel, in a process that has imported TensorFlow while the input was read.

That import takes seconds. In a process of its own it delays no task, and can be stopped at once.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from beam_jobs.environment import search_path
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.quiet import without_tensorflow_logs
from readers.errors import BuildError

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

#: TensorFlow imports these where it finds them, and saves a graph without them.
_NOT_NEEDED = ("dill", "googleapiclient", "h5py", "jax", "keras", "pandas", "scipy")

_started: dict[str, subprocess.Popen[bytes]] = {}  # by build


@contextmanager
def started(build: str) -> Iterator[None]:
    """Around a build on this machine. No process is needed if this one has TensorFlow."""
    if "tensorflow" in sys.modules:
        yield
        return
    command, pipe = [sys.executable, "-c", _PROGRAM, *search_path()], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        _started[build] = process
        try:
            yield
        finally:
            _started.pop(build, None)
            process.kill()


def export(
    build: str, fitted: FittedTransform, vocabularies: Mapping[str, list[bytes]]
) -> dict[str, bytes]:
    """`graph.saved_files`, from the process that was started for this build, or else from here."""
    if not (process := _started.pop(build, None)):
        from beam_jobs.transform import graph

        with without_tensorflow_logs():
            return graph.saved_files(fitted, vocabularies)
    files, log = process.communicate(pickle.dumps((fitted, vocabularies)))
    if process.returncode or not files:
        last_line = log.decode(errors="replace").strip().rpartition("\n")[2]
        reason = last_line if process.returncode > 0 else ""  # a signal leaves none in the log
        raise BuildError(
            f"the process that saves the transform ended with status {process.returncode}, and "
            f"nothing was published. {reason or 'It may have run out of memory.'}"
        )
    return pickle.loads(files)


def serve() -> None:
    """The process itself: the arguments come on stdin, and the files go to stdout."""
    gc.disable()  # its passes would take a good part of the import's time
    sys.modules.update(dict.fromkeys(_NOT_NEEDED))  # type: ignore[arg-type]
    request = ThreadPoolExecutor(1).submit(_request)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        from beam_jobs.transform import graph

        pickle.dump(graph.saved_files(*pickle.loads(request.result())), answer)
    os._exit(0)


def _request() -> bytes:
    """Ends the process if the launcher dies before it has asked."""
    return sys.stdin.buffer.read() or os._exit(1)
