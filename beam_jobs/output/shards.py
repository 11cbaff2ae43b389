"""Writes a shard: its rows encoded, framed and compressed, and its index."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
from isal import igzip

from beam_jobs.encoding.encode import RecordEncoder
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.examples.tables import list_sizes
from beam_jobs.partitioning.sharding import ShardPlan
from beam_jobs.transform.operations.one_hot import Expansion, expanded
from readers import arrays, packing
from tfrecord_io.codec import crc32c
from tfrecord_io.codec.index import ShardIndex
from tfrecord_io.schema import Feature

T = TypeVar("T")

#: Bytes encoded at a time: small enough for the processor's cache. A slice is also a gzip member.
_SLICE = 4 << 20


@dataclass(frozen=True)
class WrittenShard:
    """What a shard's writer really wrote."""

    index: int
    examples: int
    bytes: int
    crc32c: int


class ShardWriter:
    """Writes shards and their indexes from tables whose rows are numbered consecutively."""

    def __init__(
        self, tables: Sequence[pa.Table], metadata: DatasetMetadata, compression: str, threads: int
    ) -> None:
        self._compression, self._threads = compression, threads
        self._step = max(_SLICE // metadata.example_size, 1)
        features, expansions = metadata.features, metadata.transform_plan.expansions
        self._frames = (
            partial(_expanded_frames, _joined(tables, features), features, expansions)
            if expansions
            else RecordEncoder(tables, features).frames
        )
        self._labels = _joined(tables, [metadata.label]) if metadata.label else None
        sizes = {name: each.sizes for name, each in expansions.items()}
        #: The steps in each row, by sequence feature.
        self.lengths = {
            name: np.concatenate([sizes.get(name, list_sizes)(t[name]) for t in tables]) // f.width
            for name, f in sequence_features(metadata).items()
        }

    def write(
        self, index: int, rows: np.ndarray, file: BinaryIO, index_file: BinaryIO
    ) -> WrittenShard:
        slices = (rows[start : start + self._step] for start in range(0, len(rows), self._step))
        sizes, size, crc = [], 0, 0
        for frame_sizes, data in _map_ahead(self._bytes, slices, self._threads):
            file.write(data.data)
            sizes.append(frame_sizes)
            size, crc = size + len(data), crc32c.extend(crc, data)
        offsets = arrays.bounds_of(np.concatenate(sizes))
        index_file.write(self._index(rows, offsets).to_bytes(crc))
        return WrittenShard(index, len(offsets) - 1, size, crc)

    def _bytes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the size of each row's frame, and the frames as they are stored."""
        data, offsets = self._frames(rows)
        if self._compression == "gzip":
            data = np.frombuffer(gzip_member(data.data), np.uint8)
        return np.diff(offsets), data

    def _index(self, rows: np.ndarray, offsets: np.ndarray) -> ShardIndex:
        lengths = {name: steps[rows] for name, steps in self.lengths.items()}
        if self._labels is None:
            return ShardIndex(offsets, lengths=lengths)
        labels = arrays.take(self._labels, rows)[0]
        bounds = arrays.bounds(labels) if arrays.is_list(labels) else None
        return ShardIndex(offsets, arrays.numbers(arrays.flat(labels)), bounds, lengths)


def sequence_features(metadata: DatasetMetadata) -> dict[str, Feature]:
    """Returns the features whose lengths the index and the manifest give."""
    return {n: f for n, f in metadata.features.items() if f.is_sequence and n != metadata.label}


def gzip_member(data: memoryview) -> bytes:
    """Compresses at level 3, since ISA-L's output at levels 1 and 2 is not reproducible."""
    return igzip.compress(data, compresslevel=3, mtime=0)


def shard_name(split: str, shard: ShardPlan, compression: str) -> str:
    suffix = ".gz" if compression == "gzip" else ""
    return f"{split}-{shard.number:05}-of-{shard.of:05}.tfrecord{suffix}"


def _joined(tables: Sequence[pa.Table], names: Iterable[str]) -> pa.Table:
    own = [packing.unpacked_table(table.select(list(names))) for table in tables]
    return pa.concat_tables(own, promote_options="permissive").combine_chunks()


def _expanded_frames(
    table: pa.Table,
    features: Mapping[str, Feature],
    expansions: Mapping[str, Expansion],
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns what `RecordEncoder.frames` does, expanding the one-hot values of only these rows."""
    examples = expanded(arrays.take(table, rows), expansions)
    return RecordEncoder([examples], features).frames(np.arange(len(rows)))


def _map_ahead(
    work: Callable[[np.ndarray], T], items: Iterable[np.ndarray], threads: int
) -> Iterator[T]:
    """Maps `work` over the items on threads, holding only a few results at a time."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[T]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
