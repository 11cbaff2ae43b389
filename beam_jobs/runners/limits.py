"""How many workers this machine has room for, within its container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfrecord_io.loading.limits import cores

_PROCESS_BYTES = 300_000_000  # the most that the launcher needs, and each worker


def default_workers(root: Path = Path("/")) -> int:
    """Returns the number of usable cores, or fewer if memory can't hold that many workers."""
    usable = [cores()]
    memory = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups(root):
        quota = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            usable.append(math.ceil(quota[0] / quota[1]))
        memory += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return max(min(*usable, min(memory) // _PROCESS_BYTES - 1), 1)


def _control_groups(root: Path) -> Iterator[Path]:
    """Yields the folders of this process's cgroups, v1 or v2, and of their ancestors.

    In a container only the top folder may exist, and is then the container's own group.
    """
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for each in (group, *group.parents):
            yield root / "sys/fs/cgroup" / controllers / each


def _numbers(folder: Path, *names: str) -> list[int]:
    """Returns the numbers in the files that exist. Skips "max" and -1, which mean no limit."""
    return [int(word) for name in names for word in _text(folder / name).split() if word.isdigit()]


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
