"""How far a run has come, kept so that a change reaches worker processes that already exist."""

import os
import struct
import tempfile
import time
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import IO, Any, NamedTuple

_ENTRY = struct.Struct("4q")  # when it was set, and a Place


class Place(NamedTuple):
    """A place in a run. `examples` counts those of the epoch that all hosts have had.

    Bucketing cuts an epoch for one step size. `bucket_size` keeps it through a change of size.
    """

    epoch: int
    examples: int
    bucket_size: int


class SharedPlace:
    """A Place that a process can announce to its descendants, forked or spawned, or only note.

    Each process announces in an unnamed file of its own, and sees the latest of what it has noted
    and what its ancestors have announced. A copy made by plain pickling stands alone.
    """

    def __init__(self, place: Place, noted_at: int = 0, inherited: tuple[Any, ...] = ()) -> None:
        self._noted = (noted_at, *place)
        self._files: list[IO[bytes]] = [open(fd.detach(), "rb", 0) for fd in inherited]  # noqa: SIM115
        self._add_own_file()

    def __reduce__(self) -> tuple[Any, ...]:
        self._add_file_if_forked()
        files = self._files if get_spawning_popen() else []
        when, *place = self._latest()
        shared = tuple(DupFd(file.fileno()) for file in files)
        return SharedPlace, (Place(*place), when if files else 0, shared)

    def __del__(self) -> None:
        for file in self._files:
            file.close()

    def get(self) -> Place:
        return Place(*self._latest()[1:])

    def note(self, place: Place) -> None:
        self._noted = (max(time.monotonic_ns(), self._latest()[0] + 1), *place)

    def announce(self, place: Place) -> None:
        self._add_file_if_forked()
        self.note(place)
        os.pwrite(self._files[-1].fileno(), _ENTRY.pack(*self._noted), 0)

    def _latest(self) -> tuple[int, ...]:
        entries = (os.pread(file.fileno(), _ENTRY.size, 0) for file in self._files)
        return max([self._noted, *(_ENTRY.unpack(entry) for entry in entries if entry)])

    def _add_file_if_forked(self) -> None:
        if self._owner != os.getpid():
            self._add_own_file()

    def _add_own_file(self) -> None:
        self._files.append(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        self._owner = os.getpid()
