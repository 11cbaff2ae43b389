"""`python -m beam_jobs.build --quiet`, timed with the imports excluded, the workers' too.

It prints the CPU seconds of the launcher and of the workers, and on its last line the seconds.
"""

import os
import runpy
import sys
import time
from pathlib import Path

from beam_jobs.runners.template import KEEPER


def reaped_seconds(pid: int) -> float:
    """The CPU time of the children that this process has waited for. Only Linux tells it."""
    stat = Path(f"/proc/{pid}/stat")
    ticks = stat.read_text().rpartition(")")[2].split()[13:15] if stat.exists() else ["nan"]
    return sum(map(float, ticks)) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    template = KEEPER.borrow()
    import beam_jobs.launch
    import beam_jobs.stages.graph  # noqa: F401

    template.call(int)  # it answers once its imports are done
    sys.argv.append("--quiet")
    start, spent = time.perf_counter(), time.process_time()
    try:
        runpy.run_module("beam_jobs.build", run_name="__main__")
    finally:
        seconds = time.perf_counter() - start
        print(time.process_time() - spent, reaped_seconds(template.pid))
        print(seconds)
        KEEPER.give_back()
