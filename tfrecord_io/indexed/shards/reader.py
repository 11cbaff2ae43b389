"""Reads any records of a split by number, and checks their checksums."""

import os
import resource
import weakref
from collections.abc import Sequence
from functools import partial

import numpy as np

from tfrecord_io.codec.memory import address
from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.errors import DatasetError
from tfrecord_io.indexed.shards import kernels
from tfrecord_io.indexed.shards.cache import Location
from tfrecord_io.indexed.shards.decoder import Blame
from tfrecord_io.indexed.shards.mapped import MappedShards, reads_that_pay_for_mapping
from tfrecord_io.loading.limits import allow_open_files
from tfrecord_io.manifest import Shard

_FAULTS = {
    kernels.UNREADABLE: "can't be read at",
    kernels.CUT_SHORT: "is truncated in",
    kernels.WRONG_CHECKSUM: "has a wrong checksum in",
}
#: Descriptors that are left for the rest of the program.
_SPARE_FILES = 512
#: Where the split fits in memory, a disk is asked for blocks of this size, as all will be needed.
_DISK_BLOCK = 128 << 10
#: Several times what a thread reads at once.
_REUSED_BYTES = 16 << 20


class Reader:
    """Numbers the records of `shards` from 0, end to end. Threads and forks may share one.

    Attributes:
        firsts: The number of each shard's first record, and then the count of all.
        labels, label_counts: All records' labels end to end; how many each has, if several.
        lengths: For each sequence, the length of every record's.
    """

    def __init__(self, location: Location, shards: Sequence[Shard], lengths: Sequence[str]) -> None:
        local = location.local_shards(shards)
        indexes = [shard.index for shard in local]
        self._paths, self._advice = [shard.path for shard in local], local[0].advice
        self.firsts = bounds_of(np.array([shard.examples for shard in shards]))
        self._sizes = [int(index.offsets[-1]) for index in indexes]
        self.bytes = sum(self._sizes)
        self._offsets = np.concatenate([index.offsets for index in indexes])
        labels = [index.labels for index in indexes if index.labels is not None]
        counts = [np.diff(i.label_bounds) for i in indexes if i.label_bounds is not None]
        self.labels = np.concatenate(labels) if labels else None
        self.label_counts = np.concatenate(counts) if counts else None
        self.lengths = {n: np.concatenate([i.lengths[n] for i in indexes]) for n in lengths}
        self._descriptors = np.full(len(local), -1)
        weakref.finalize(self, _close, self._descriptors).atexit = False
        for number in range(_files_allowed(len(local))):
            self._descriptors[number] = self._open(number)
        _reuse_freed_memory()
        self._waits_for_disk, self._read_from_memory = False, 0
        self._mapped: MappedShards | None = None
        self._may_map = True
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._disk_block = _DISK_BLOCK if self.bytes < memory // 4 else 1

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def read(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, Blame]:
        """Returns the records' concatenated frames, their bounds, and a `Blame` for errors."""
        found = np.empty((3, len(numbers) + 1), np.int64)
        kernels.locate(numbers, self.firsts, address(self._offsets), self._offsets.itemsize, found)
        shards, starts, bounds = found[0, :-1], found[1, :-1], found[2]
        data, blame = np.empty(bounds[-1], np.uint8), partial(self._blame, numbers, shards)
        began, mapped = _use_of_disk(), self._mapping()
        if not (mapped and len(numbers) > 1 and mapped.copy(shards, starts, bounds, data)):
            self._read_each(shards, starts, bounds, data, blame)  # which also says what is wrong
        self._waits_for_disk = waits = _use_of_disk() > began
        self._read_from_memory = 0 if waits else self._read_from_memory + len(numbers)
        return data, bounds, blame

    def _mapping(self) -> MappedShards | None:
        """Returns the mapped shards once enough consecutive reads were cached, or else None.

        Page faults would wait for the disk one at a time, so `pread` serves a cold page cache.
        """
        enough = reads_that_pay_for_mapping(self.bytes, len(self))
        if self._read_from_memory < enough or not self._may_map:
            return None
        try:
            self._mapped = self._mapped or MappedShards(self._descriptors.tolist(), self._sizes)
        except OSError:
            self._may_map = False
        return self._mapped

    def _read_each(
        self,
        shards: np.ndarray,
        starts: np.ndarray,
        bounds: np.ndarray,
        data: np.ndarray,
        blame: Blame,
    ) -> None:
        def read_from(descriptors: np.ndarray) -> None:
            fault, row = kernels.read_frames(descriptors, starts, bounds, address(data))
            if fault:
                raise blame(row, _FAULTS[fault])

        descriptors = self._descriptors[shards]
        if self._waits_for_disk and len(shards) > 1:
            self._ask_ahead(descriptors, starts, np.diff(bounds))
        read_from(descriptors)
        if self._descriptors[-1] < 0:
            for shard in np.unique(shards[descriptors < 0]).tolist():
                descriptor = self._open(shard)
                try:
                    read_from(np.where(shards == shard, descriptor, -1))
                finally:
                    os.close(descriptor)

    def _ask_ahead(self, descriptors: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
        """Asks the disk to fetch all the records at once, instead of one after another."""
        before = starts % self._disk_block
        sizes = sizes + before + -(sizes + before) % self._disk_block
        ranges = np.stack([descriptors, starts - before, sizes], 1)
        kernels.ask_for(np.ascontiguousarray(ranges[descriptors >= 0]))

    def _open(self, shard: int) -> int:
        try:
            return os.open(self._paths[shard], os.O_RDONLY)
        except OSError as error:
            raise DatasetError(f"{self._paths[shard]} can't be read: {error.strerror}.") from None

    def _blame(self, numbers: np.ndarray, shards: np.ndarray, row: int, fault: str) -> DatasetError:
        path, record = self._paths[shards[row]], numbers[row] - self.firsts[shards[row]] + 1
        return DatasetError(f"{path} {fault} record {record:,}. {self._advice}")


def _reuse_freed_memory() -> None:
    """Spares each batch the page faults of new memory, which are a third of the cost of reading.

    glibc returns only large freed blocks to the system, and freeing a large block raises that
    threshold: see M_MMAP_THRESHOLD in mallopt(3). This block is never touched, so it is free.
    """
    np.empty(_REUSED_BYTES, np.uint8)


def _use_of_disk() -> int:
    """Returns a count that rises when this thread reads from a disk, or waits for a mapped page."""
    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return usage.ru_inblock + usage.ru_majflt


def _files_allowed(wanted: int) -> int:
    """Raises the open file limit, and returns how many of `wanted` files may stay open."""
    taken = len(os.listdir("/dev/fd"))
    limit = allow_open_files(taken + _SPARE_FILES + wanted)
    return max(0, min(wanted, limit - taken - min(_SPARE_FILES, limit // 2)))


def _close(descriptors: np.ndarray) -> None:
    for descriptor in descriptors[descriptors >= 0].tolist():
        os.close(descriptor)
