"""Makes the SavedModel, in a process that has imported TensorFlow while the input was read.

That import takes seconds. In a process of its own it delays no task, and can be stopped at once.
"""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import IO

from beam_jobs.environment import search_path
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.quiet import without_tensorflow_logs
from readers.errors import BuildError

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

#: TensorFlow imports these where it finds them, and saves a graph without them.
_NOT_NEEDED = ("dill", "googleapiclient", "h5py", "jax", "keras", "pandas", "scipy")

_started: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}  # by build, with its log
_asking = threading.Lock()


@contextmanager
def started(build: str) -> Iterator[None]:
    """Around a build on this machine. No process is needed if this one has TensorFlow."""
    if "tensorflow" in sys.modules:
        yield
        return
    command, pipe = [sys.executable, "-c", _PROGRAM, *search_path()], subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
        ) as process,
    ):
        _started[build] = process, log
        try:
            yield
        finally:
            del _started[build]
            process.kill()


def export(
    build: str, fitted: FittedTransform, vocabularies: Mapping[str, list[bytes]]
) -> dict[str, bytes]:
    """`graph.saved_files`, from the process that was started for this build, or else from here."""
    if build not in _started:
        from beam_jobs.transform import graph

        with without_tensorflow_logs():
            return graph.saved_files(fitted, vocabularies)
    process, log = _started[build]
    assert process.stdin and process.stdout
    with _asking, suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
        pickle.dump(pickle.dumps((fitted, vocabularies)), process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)
    with suppress(BrokenPipeError):
        process.stdin.close()
    process.wait()
    log.seek(0)
    last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    reason = last_line if process.returncode > 0 else ""  # a signal leaves none in the log
    raise BuildError(
        f"the process that saves the transform ended with status {process.returncode}, and "
        f"nothing was published. {reason or 'It may have run out of memory.'}"
    )


def serve() -> None:
    """The process itself: each fold's arguments come on stdin, and its files go to stdout."""
    gc.disable()  # its passes would take a good part of the import's time
    sys.modules.update(dict.fromkeys(_NOT_NEEDED))  # type: ignore[arg-type]
    requests = SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)
        try:
            from beam_jobs.transform import graph

            while True:
                pickle.dump(graph.saved_files(*pickle.loads(requests.get())), answers)
                answers.flush()
        except Exception:
            traceback.print_exc()
            os._exit(1)  # Python's own exit would wait for stdin


def _listen(requests: SimpleQueue[bytes]) -> None:
    """Ends the process when the launcher has gone."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    os._exit(1)
