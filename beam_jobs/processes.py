"""Child processes that run the Python calls sent to them, and that end with their parent.

They talk over socket pairs and open no port. Unlike `multiprocessing`'s, they never import the
user's script, which therefore needs no `__main__` guard.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")
SetUp = Sequence[Callable[[], object]]  # the calls that a new process makes first

_PROGRAM = """\
import gc, sys
gc.disable()  # imports make many objects and little garbage
_, line, parent, *sys.path = sys.argv
from beam_jobs import processes
processes.serve(int(line), int(parent))
"""

_IDLE_SECONDS = 1.0  # after which a child gives back the memory that its last calls freed

_line: Connection  # in a child: its connection to the launcher
_forks: set[int] = set()  # in a child: the processes that it has forked and not yet waited for


class Child:
    """The launcher's connection to one process."""

    def __init__(self, pid: int, line: Connection, set_up: SetUp) -> None:
        self.pid, self.line, self._turn = pid, line, threading.RLock()
        line.send(set_up)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Returns the result of the call in the child, or raises RuntimeError with its traceback.

        Raises EOFError or OSError if the child has ended.
        """
        with self._turn:
            try:
                self.line.send((function, arguments))
                return self._answer()
            except KeyboardInterrupt:
                self.line.close()  # which ends the child, or the next call would get this answer
                raise

    def _answer(self) -> Any:
        result, failure = self.line.recv()
        if failure:
            raise RuntimeError(f"in a worker:\n{failure}")
        return result


class Interpreter(Child):
    """A new Python process, started with garbage collection off. `options` go to Popen."""

    def __init__(self, set_up: SetUp, **options: Any) -> None:
        ours, theirs = Pipe()
        # "" stands for the current folder, which may have changed since this package was found.
        home = str(Path(__file__).parents[1])
        command = [sys.executable, f"-Xutf8={sys.flags.utf8_mode}", "-c", _PROGRAM]
        command += [str(theirs.fileno()), str(os.getpid()), *(p or home for p in sys.path), home]
        # Ctrl-C reaches every process of a terminal. Ours inherit this mask, and never see it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with theirs:
            try:
                self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **options)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            super().__init__(self.process.pid, ours, set_up)

    def fork(self, set_up: SetUp = ()) -> Child:
        """Returns a fork of the process. Raises OSError if the system refuses."""
        ours, theirs = Pipe()
        with theirs, self._turn:
            self.line.send((_fork, ()))
            send_handle(self.line, theirs.fileno(), self.pid)
            os.set_blocking(self.line.fileno(), True)  # that applied any `setdefaulttimeout`
            if isinstance(pid := self._answer(), OSError):
                raise pid
        return Child(pid, ours, set_up)

    def end_forks(self, forks: Sequence[Child]) -> dict[Child, int]:
        """Kills the forks that still run, and returns the exit status of each."""
        return dict(zip(forks, self.call(_end_forks, [each.pid for each in forks]), strict=True))

    def is_alive(self) -> bool:
        return not self.line.closed and self.process.poll() is None

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.line.close()


def serve(descriptor: int, parent: int) -> NoReturn:
    """Runs in a child: makes the set-up calls, and then answers calls until the launcher ends."""
    global _line
    try:
        _line = Connection(descriptor)
        os.set_inheritable(descriptor, False)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a launcher's SIG_IGN would hide statuses
        threading.Thread(target=_end_with, args=[parent], daemon=True).start()
        for set_up in _line.recv():
            set_up()
        while True:
            if not _line.poll(_IDLE_SECONDS):
                release_memory()
            request = _line.recv_bytes()
            try:
                function, arguments = pickle.loads(request)
                answer = pickle.dumps((function(*arguments), None))
            except Exception:
                answer = pickle.dumps((None, traceback.format_exc()))
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()  # a child ends by being killed
            _line.send_bytes(answer)
    except (EOFError, ConnectionError):
        pass  # the launcher has gone
    except BaseException:
        traceback.print_exc()
    finally:
        _exit()


def release_memory() -> None:
    """Returns to the system the free memory that Arrow and glibc keep for later."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _fork() -> int | OSError:
    descriptor, parent = recv_handle(_line), os.getpid()
    try:
        # Python warns of any fork beside a thread. The thread here only sleeps, and holds no lock.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if not pid:
            _line.close()
            _forks.clear()
            serve(descriptor, parent)
        _forks.add(pid)
        return pid
    except OSError as error:
        return error
    finally:
        os.close(descriptor)


def _end_forks(pids: list[int]) -> list[int]:
    for pid in pids:
        _forks.remove(pid)
        os.kill(pid, signal.SIGKILL)
    return [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]


def _end_with(parent: int) -> None:
    """Ends this process when its parent ends, even if it is busy or its socket is shared."""
    while os.getppid() == parent:
        time.sleep(0.1)
    _exit()


def _exit() -> NoReturn:
    for pid in list(_forks):
        os.kill(pid, signal.SIGKILL)
    os._exit(1)
