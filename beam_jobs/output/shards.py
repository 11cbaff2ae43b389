"""One shard: its rows put in order, encoded, framed and written."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import google_crc32c
import numpy as np
import pyarrow as pa
from isal import igzip

from beam_jobs.partitioning.plan import ShardPlan
from beam_jobs.partitioning.sparse_counts import SparseCounts
from tfrecord_io.codec import arrays
from tfrecord_io.codec.encode import encode
from tfrecord_io.codec.framing import frame
from tfrecord_io.schema import Feature

#: The key that orders the rows of a shard.
ORDER = "__evenshard:order"

#: Bytes encoded at a time: small enough for the processor's cache. A slice is also a gzip member.
_SLICE = 4 << 20


@dataclass(frozen=True)
class WrittenShard:
    """What a shard's writer really wrote."""

    index: int
    examples: int
    bytes: int
    crc32c: int
    lengths: dict[str, SparseCounts]


@dataclass(frozen=True)
class ShardWriter:
    """Writes the shards of one dataset."""

    features: Mapping[str, Feature]
    compression: str
    example_size: int
    threads: int = 1

    def write(self, index: int, rows: pa.Table, file: BinaryIO) -> WrittenShard:
        order = np.argsort(arrays.numbers(rows[ORDER]))
        rows = rows.select(list(self.features))
        step = max(_SLICE // self.example_size, 1)
        slices = (order[start : start + step] for start in range(0, len(order), step))
        examples = size = crc = 0
        for count, data in _map_ahead(partial(self._bytes, rows), slices, self.threads):
            file.write(data.data)
            examples, size = examples + count, size + len(data)
            crc = google_crc32c.extend(crc, data)
        lengths = {
            name: SparseCounts.of(np.diff(arrays.bounds(rows[name])) // feature.width)
            for name, feature in self.features.items()
            if feature.is_sequence and feature.role != "label"
        }
        return WrittenShard(index, examples, size, crc, lengths)

    def _bytes(self, rows: pa.Table, some: np.ndarray) -> tuple[int, np.ndarray]:
        frames = frame(encode(arrays.take(rows, some), self.features))
        data = arrays.content(frames)
        if self.compression == "gzip":
            data = gzip_member(data)
        view = np.frombuffer(data, np.uint8)
        view.flags.writeable = False  # google_crc32c takes no other buffer without a copy
        return len(frames), view


def gzip_member(data: pa.Buffer) -> bytes:
    """At level 3, since ISA-L's bytes at levels 1 and 2 depend on the address of its stack."""
    return igzip.compress(data, compresslevel=3, mtime=0)


def shard_name(split: str, shard: ShardPlan, compression: str) -> str:
    suffix = ".gz" if compression == "gzip" else ""
    return f"{split}-{shard.number:05}-of-{shard.of:05}.tfrecord{suffix}"


def _map_ahead(
    work: Callable[[np.ndarray], tuple[int, np.ndarray]], items: Iterable[np.ndarray], threads: int
) -> Iterator[tuple[int, np.ndarray]]:
    """`map` on threads. Unlike an executor's own, it holds only a few results at a time."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[tuple[int, np.ndarray]]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
