"""The template: a process that imports what tasks need, and is forked for each local worker.

The launcher can't be forked once it has TensorFlow's threads. The template is reused across builds.
Each worker serves a single build, so it keeps no stale state.
"""

import atexit
import gc
import os
import pkgutil
import threading
from importlib import import_module

from beam_jobs.environment import hidden
from beam_jobs.processes import Interpreter

#: Each worker has one core, so its libraries should start no threads of their own.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")} | {
    "ARROW_IO_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "VECLIB_MAXIMUM_THREADS": "1",
}
#: By default glibc returns large buffers to the system, and each chunk's are then paged in again.
_KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(96 << 20)}
_TASKS = ("scan", "examples", "partition", "shuffle", "write", "publish")  # those of every build
_IDLE_SECONDS = 60.0  # how long the template waits for another build


def _prepare() -> None:
    """Runs in the template, and does once what each worker would otherwise do for itself."""
    # Arrow would import pandas for its first array, only to see whether it was given a Series.
    with hidden("pandas"):
        import_module("pyarrow").array([0])
    import_module("beam_jobs.runners.runtime")
    import_module("numpy.ma")  # which Arrow imports when it is first given a NumPy array
    for name in _TASKS:
        import_module(f"beam_jobs.tasks.{name}")
    for found in pkgutil.walk_packages(import_module("readers").__path__, "readers."):
        import_module(found.name)
    import_module("tfrecord_io.codec.jit").warm_up()
    gc.freeze()  # a collection would write to these objects, and so copy them into each worker
    gc.set_threshold(50_000)  # tasks on many files make many objects, and few cycles
    gc.enable()


class _Keeper:
    """Shares one template among this process's builds, and ends it after an idle period."""

    def __init__(self) -> None:
        self._lock, self._borrowers = threading.Lock(), 0
        self._template: Interpreter | None = None
        self._timer: threading.Timer | None = None

    def borrow(self) -> Interpreter:
        """Returns the template without waiting. Calls to it block until its imports finish."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if not (self._template and self._template.is_alive()):
                self._template = Interpreter([_prepare], env=_KEPT_MEMORY | os.environ | ONE_THREAD)
            self._borrowers += 1
            return self._template

    def give_back(self) -> None:
        with self._lock:
            self._borrowers -= 1
            if not self._borrowers:
                self._timer = threading.Timer(_IDLE_SECONDS, self.end_if_idle)
                self._timer.daemon = True
                self._timer.start()

    def end_if_idle(self) -> None:
        with self._lock:
            if self._template and not self._borrowers:
                self._template.end()
                self._template = None


KEEPER = _Keeper()
atexit.register(KEEPER.end_if_idle)
# A fork of the launcher needs a template of its own.
os.register_at_fork(after_in_child=lambda: _Keeper.__init__(KEEPER))
