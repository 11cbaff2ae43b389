"""The cores and open files that this process may use."""

import os
import sys
from contextlib import suppress


def cores() -> int:
    """Returns the number of CPU cores available to this process."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allow_open_files(wanted: int) -> int:
    """Raises the limit on open files, often 1,024, towards `wanted`. Returns the new limit."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:  # a negative limit is none
        with suppress(ValueError, OSError):
            allowed = wanted if hard < 0 else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            return allowed
    return wanted if soft < 0 else soft
