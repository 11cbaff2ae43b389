"""Copies many records out of mapped shards in one system call, where `pread` takes one for each.

A process that touches a mapped page is ended by SIGBUS if the file was cut short, or the disk
fails. So only Linux touches these pages: `process_vm_writev` copies from this process to itself,
and returns an error for a page that it can't read.
"""

import ctypes
import math
import mmap
import os
import resource
import sys
import weakref
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tfrecord_io.codec.jit import instruction, kernel
from tfrecord_io.codec.memory import address, address_of, prefetch
from tfrecord_io.indexed.shards.kernels import is_sound

#: Mapping this many bytes costs about as much, in page faults, as one `pread` does.
_BYTES_FOR_A_READ = 16 << 10
#: Each process has its own page tables, which take 1/512 of what it has read through a mapping.
_MOST_BYTES = 8 << 30
#: Frames that are copied in one call. They are checked while they are in the processor's cache.
_AT_ONCE = 64
_LINE, _PREFETCHED_BYTES = 64, 512
_MAP_FAILED = -1
_EMPTY_FRAME = np.frombuffer(bytes.fromhex("0000000000000000 29039807 d8ea82a2"), np.uint8)

_LIBC = ctypes.CDLL(None)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64
_LIBC.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_LIBC.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t


def reads_that_pay_for_mapping(size: int, records: int) -> float:
    """Returns the number of `pread`s that cost as much as mapping, or infinity to never map."""
    reads = size // _BYTES_FOR_A_READ
    return reads if reads < records and size <= _MOST_BYTES and _can_copy() else math.inf


class MappedShards:
    """Memory-maps open files for this object's lifetime. Threads and forks may share it.

    Raises OSError if the system can't map them, or the program might then run out of mappings.
    """

    def __init__(self, descriptors: Sequence[int], sizes: Sequence[int]) -> None:
        if len(sizes) > _spare_mappings():
            raise OSError("There are too many shards to map.")
        ranges: list[tuple[int, int]] = []
        weakref.finalize(self, _unmap, ranges).atexit = False
        for descriptor, size in zip(descriptors, sizes, strict=True):
            # Python's own `mmap` would keep a second descriptor for each file.
            start = _LIBC.mmap(None, size or 1, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
            if start == _MAP_FAILED:
                raise OSError("A shard can't be mapped.")
            ranges.append((start, size or 1))
            _LIBC.madvise(start, size, mmap.MADV_RANDOM)  # a page that is missing is read alone
        self._files = np.array([start for start, _ in ranges])

    def copy(
        self, shards: np.ndarray, starts: np.ndarray, bounds: np.ndarray, data: np.ndarray
    ) -> bool:
        """Copies frame i, from `starts[i]` of `shards[i]`, to `data[bounds[i]:bounds[i + 1]]`.

        Returns whether all could be copied and have valid checksums.
        """
        return _copy(self._files, shards, starts, bounds, data)


@cache
def _can_copy() -> bool:
    """Whether this is Linux, with no address space limit and no sandbox blocking the call."""
    if sys.platform != "linux" or resource.getrlimit(resource.RLIMIT_AS)[0] >= 0:
        return False
    # This also loads the kernel now. A thread that did so later would hold a lock across a fork.
    files, zero = np.array([address(_EMPTY_FRAME)]), np.array([0])
    return _copy(files, zero, zero, np.array([0, len(_EMPTY_FRAME)]), np.empty_like(_EMPTY_FRAME))


def _copy(
    files: np.ndarray, shards: np.ndarray, starts: np.ndarray, bounds: np.ndarray, data: np.ndarray
) -> bool:
    pieces = np.empty((_AT_ONCE + 1, 2), np.int64)
    return _copy_frames(os.getpid(), files, shards, starts, bounds, address(data), pieces)


def _spare_mappings() -> int:
    """Returns how many more mappings would leave half of the limit for the rest of the program."""
    limit = int(Path("/proc/sys/vm/max_map_count").read_bytes())
    return limit // 2 - Path("/proc/self/maps").read_bytes().count(b"\n")


def _unmap(ranges: list[tuple[int, int]]) -> None:
    for start, size in ranges:
        _LIBC.munmap(start, size)


@kernel
def _copy_frames(
    process: int,
    files: np.ndarray,
    shards: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    data: int,
    pieces: np.ndarray,
) -> bool:
    """Copies and checks the frames. `pieces` is room for the sources' and target's iovecs."""
    for first in range(0, len(shards), _AT_ONCE):
        count = min(_AT_ONCE, len(shards) - first)
        for row in range(first, first + count):
            source, size = files[shards[row]] + starts[row], bounds[row + 1] - bounds[row]
            pieces[row - first, 0], pieces[row - first, 1] = source, size
            for at in range(source & -_LINE, source + min(size, _PREFETCHED_BYTES), _LINE):
                prefetch(at)
        size = bounds[first + count] - bounds[first]
        pieces[count, 0], pieces[count, 1] = data + bounds[first], size
        if _gather(process, address_of(pieces), count, address_of(pieces[count])) != size:
            return False
        for row in range(first, first + count):
            if not is_sound(data + bounds[row], bounds[row + 1] - bounds[row]):
                return False
    return True


@instruction
def _gather(context: Any, builder: Any, process: Any, sources: Any, count: Any, target: Any) -> Any:
    """Calls `process_vm_writev`. Unlike `process_vm_readv`, it pins only the target's pages."""
    from llvmlite import ir
    from numba.core.cgutils import get_or_insert_function, voidptr_t

    i32, i64 = ir.IntType(32), ir.IntType(64)
    kind = ir.FunctionType(i64, [i32, voidptr_t, i64, voidptr_t, i64, i64])
    sources, target = (builder.inttoptr(each, voidptr_t) for each in (sources, target))
    operands = [builder.trunc(process, i32), sources, count, target, i64(1), i64(0)]
    return builder.call(get_or_insert_function(builder.module, kind, "process_vm_writev"), operands)
