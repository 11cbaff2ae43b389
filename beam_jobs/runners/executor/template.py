"""The launcher's hold on the template process, which it starts, asks for workers and ends."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe

from beam_jobs.environment import search_path

#: A request is 0 with a socket, for a new worker, or the id of a worker to end.
#: The answer is the new worker's id, or the ended one's exit status.
NUMBER_BYTES = 8
#: Each worker has one core, so its libraries should start no threads of their own.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")} | {
    "ARROW_IO_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "VECLIB_MAXIMUM_THREADS": "1",
}

_IDLE_SECONDS = 60.0  # for which it waits for another build
_PROGRAM = """\
import gc, sys
gc.disable()
_, channel, launcher, *sys.path = sys.argv
from beam_jobs.runners.executor import forking
forking.serve(int(channel), int(launcher))
"""


def encode(number: int) -> bytes:
    return number.to_bytes(NUMBER_BYTES, signed=True)


def decode(data: bytes) -> int:
    return int.from_bytes(data, signed=True)


class Template:
    """A template process. It starts at once, and answers when its imports are done."""

    def __init__(self) -> None:
        self._asking = threading.Lock()
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(True)
        command = [sys.executable, f"-Xutf8={sys.flags.utf8_mode}", "-c", _PROGRAM]
        command += [str(theirs.fileno()), str(os.getpid()), *search_path()]
        # Ctrl-C reaches every process of a terminal. Ours inherit this mask, and never see it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env=os.environ | ONE_THREAD
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        self.pid = self._process.pid

    def fork(self) -> tuple[int, Connection]:
        """A new worker's process id, and the line to it. Raises OSError if there can be none."""
        ours, theirs = Pipe()
        with theirs:
            pid = self._ask(0, theirs.fileno())
        if pid < 0:
            raise OSError(-pid, os.strerror(-pid))
        return pid, ours

    def reap(self, pid: int) -> int:
        """Kills a worker if it lives, and gives its exit status. Only this frees its id."""
        return self._ask(pid)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()

    def _ask(self, request: int, *descriptors: int) -> int:
        with self._asking:
            socket.send_fds(self._channel, [encode(request)], descriptors)
            if answer := self._channel.recv(NUMBER_BYTES, socket.MSG_WAITALL):
                return decode(answer)
        raise ConnectionResetError("the process that starts workers has ended")


class _Keeper:
    """Lends one template to all the builds of this process, and ends it once it has been idle."""

    _template: Template | None
    _timer: threading.Timer | None
    _borrowers: int

    def __init__(self) -> None:
        self.forget()

    def borrow(self) -> Template:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if not (self._template and self._template.is_alive()):
                self._template = Template()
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

    def forget(self) -> None:
        """In a fork of the launcher, which needs a template of its own."""
        self._lock = threading.Lock()
        self._template = self._timer = None
        self._borrowers = 0


KEEPER = _Keeper()
atexit.register(KEEPER.end_if_idle)
os.register_at_fork(after_in_child=KEEPER.forget)
