"""measure.py CAP COMMAND...: runs the command, and prints [seconds, peak bytes, CPU seconds].

Memory is the sum of its processes' proportional set sizes (PSS), in which a page that several share
counts once. Pages of scratch files count while they are mapped. It is sampled, so the peak is at
least the exact peak of the largest single process; outside Linux it is only that. Past CAP bytes,
unless that is 0, the processes are killed. CPU time is that of every process that was waited for.

This is a small process of its own, since a child's peak memory starts from its parent's.
"""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LEAST_PAUSE = 0.02  # seconds between samples
_SHARE = 0.02  # of one core, the most that sampling takes


def family(pid: int) -> Iterator[int]:
    """The process and all its descendants."""
    yield pid
    for thread in _entries(f"/proc/{pid}/task"):
        for child in _words(f"/proc/{pid}/task/{thread}/children"):
            yield from family(int(child))


def proportional_size(pid: int) -> int:
    words = _words(f"/proc/{pid}/smaps_rollup")
    return int(words[words.index("Pss:") + 1]) * 1024 if "Pss:" in words else 0


def _entries(folder: str) -> list[str]:
    with suppress(OSError):  # the process has ended
        return os.listdir(folder)
    return []


def _words(path: str) -> list[str]:
    with suppress(OSError):
        return Path(path).read_text().split()
    return []


def sample(pid: int, cap: int, sizes: list[int]) -> None:
    while True:
        start, members = time.thread_time(), list(family(pid))
        sizes.append(sum(map(proportional_size, members)))
        if cap and sizes[-1] > cap:
            for member in members:
                with suppress(ProcessLookupError):
                    os.kill(member, signal.SIGKILL)
            return
        time.sleep(max((time.thread_time() - start) / _SHARE, _LEAST_PAUSE))


def main(cap: int, command: list[str]) -> int | str:
    start, sizes = time.perf_counter(), [0]
    pid = os.posix_spawnp(command[0], command, os.environ)
    threading.Thread(target=sample, args=(pid, cap, sizes), daemon=True).start()
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - start
    peak = max(*sizes, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    if cap and peak > cap:
        return f"it held {peak:,} bytes, past the cap of {cap:,}"
    print("\n" + json.dumps([seconds, peak, usage.ru_utime + usage.ru_stime]))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
