"""The template process's program: it imports what tasks need, and forks a worker when asked."""

import gc
import os
import pkgutil
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NoReturn

import pyarrow as pa

from beam_jobs.runners.executor import worker
from beam_jobs.runners.executor.template import NUMBER_BYTES, decode, encode
from tfrecord_io.codec.jit import warm_up

_TASKS = ("listing", "scan", "examples", "partition", "shuffle", "write")  # those of every build
_WATCH_SECONDS = 0.1


def serve(descriptor: int, launcher: int) -> NoReturn:
    """Answers the launcher's requests for as long as it lives, and then kills the workers."""
    channel, workers = socket.socket(fileno=descriptor), set[int]()
    channel.setblocking(True)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a launcher's SIG_IGN would hide exit statuses
    _end_with(launcher, workers)
    _prepare()
    with suppress(ConnectionError):
        while (request := socket.recv_fds(channel, NUMBER_BYTES, 1))[0]:
            if pid := decode(request[0]):
                workers.remove(pid)
                os.kill(pid, signal.SIGKILL)
                answer = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            elif (answer := _fork(channel, request[1][0])) > 0:
                workers.add(answer)
            channel.sendall(encode(answer))
    _end(workers)


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None, /) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _prepare() -> None:
    """Does once what each worker would otherwise do for itself."""
    # Arrow would import pandas for its first array, only to see whether it was given a Series.
    sys.meta_path.insert(0, _NoPandas)
    pa.array([0])
    sys.meta_path.remove(_NoPandas)
    import_module("numpy.ma")  # which Arrow imports when it is first given a NumPy array
    for name in _TASKS:
        import_module(f"beam_jobs.tasks.{name}")
    for found in pkgutil.walk_packages(import_module("readers").__path__, "readers."):
        import_module(found.name)
    warm_up()
    gc.freeze()  # a collection would write to these objects, and so copy them into each worker
    gc.enable()


def _fork(channel: socket.socket, line: int) -> int:
    """The id of a new worker that listens on `line`, or minus the system's error number."""
    template = os.getpid()
    try:
        # Python warns of any fork beside a thread. The one here only sleeps, and holds no lock.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
    except OSError as error:
        pid = -(error.errno or 1)
    if pid:
        os.close(line)
        return pid
    try:
        channel.close()
        os.set_inheritable(line, False)
        _end_with(template, set())
        worker.serve(Connection(line))
    except (EOFError, ConnectionError):
        pass  # the launcher has gone
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _end_with(parent: int, workers: set[int]) -> None:
    """Has this process end with its parent, even while it is busy or another holds its socket."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        _end(workers)

    threading.Thread(target=watch, daemon=True).start()


def _end(workers: set[int]) -> NoReturn:
    for pid in list(workers):
        os.kill(pid, signal.SIGKILL)
    os._exit(0)
