"""Cuts a split's shards into stretches, which are runs of records, and reads them in blocks."""

import math
import re
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfrecord_io.dataset_files import file_size, open_binary, read_index
from tfrecord_io.errors import DatasetError
from tfrecord_io.loading.epoch_plan import EpochPlan, Source
from tfrecord_io.manifest import Shard
from tfrecord_io.storage import is_url

Dataset: TypeAlias = tf.data.Dataset

_ADVICE = "Check the dataset with `python -m tfrecord_io verify`, and copy or build it again."

#: How much of how many gzip shards is unpacked to learn how far they were compressed.
_PROBE_BYTES = 2**20
_PROBED_SHARDS = 4
_GZIP = 16 + zlib.MAX_WBITS

#: Shuffling this many stretches leaves no trace of an example's place in the pass before.
_ENOUGH_STRETCHES = 512
#: A local stretch is between these parts of a pool. Shorter ones would cost too much to open.
_SHORTEST_OF_POOL, _LONGEST_OF_POOL = 64, 8

#: TensorFlow fetches and keeps 64 MiB for each open file in a store. So stretches there are long,
#: and past a few labels, each label's file is closed again once its part of `_HELD_BYTES` is read.
_REMOTE_BYTES = 256 * 2**20
_HELD_BYTES = 256 * 2**20
MOST_OPEN_REMOTE_FILES = 4

#: A table of stretches has four columns: the shard's number, the byte at which reading starts, the
#: records to skip, and the COUNT of records to take.
COUNT = 3


@dataclass(frozen=True)
class Stretches:
    """Source i has rows `bounds[i]` up to `bounds[i + 1]` of `table`.

    Where batches are made of whole rounds, `table` holds only those, and `partial_rounds` has a
    row for what is left of each shard.
    """

    table: np.ndarray
    bounds: np.ndarray
    partial_rounds: np.ndarray

    @property
    def longest(self) -> int:
        return int(self.table[:, COUNT].max(initial=0))


def is_remote(plan: EpochPlan) -> bool:
    return is_url(plan.shards[0].path)


def can_seek(plan: EpochPlan) -> bool:
    return not plan.compressed and all(shard.index for shard in plan.shards)


def closes_files(plan: EpochPlan) -> bool:
    """Whether a label's file must not stay open from one pool to the next."""
    return is_remote(plan) and len(plan.sources) > MOST_OPEN_REMOTE_FILES


def cut_stretches(plan: EpochPlan, unit: int = 1) -> Stretches:
    """Cuts the plan's shards into stretches that hold whole rounds of `unit` records."""
    seeks = can_seek(plan)

    def cut(number: int, shard: Shard, length: int) -> np.ndarray:
        """Returns a shard's stretches, and then its partial round, which may be empty."""
        whole = shard.examples // unit * unit
        starts = np.append(np.arange(0, whole, max(1, length // unit) * unit), whole)
        counts = np.diff(starts, append=shard.examples)
        offsets = np.zeros_like(starts)
        if seeks and np.any(starts[counts > 0]):
            offsets, starts = read_index(str(shard.index), shard).offsets[starts], offsets
        columns = [np.full_like(starts, number), offsets, starts, counts]
        return np.stack([column.astype(np.int64) for column in columns], axis=1)

    lengths = [n for s in plan.sources for n in [_length(plan, s, seeks)] * len(s.shards)]
    with ThreadPoolExecutor(MOST_OPEN_REMOTE_FILES) as threads:
        tables = list(threads.map(cut, range(len(lengths)), plan.shards, lengths))
    rows = np.cumsum([0, *(len(table) - 1 for table in tables)])
    bounds = rows[np.cumsum([0, *(len(source.shards) for source in plan.sources)])]
    ends = np.stack([table[-1] for table in tables])
    return Stretches(np.concatenate([t[:-1] for t in tables]), bounds, ends[ends[:, COUNT] > 0])


def _length(plan: EpochPlan, source: Source, seeks: bool) -> int:
    """Returns the most records in a stretch of `source`."""
    if closes_files(plan):
        share = source.weight / sum(other.weight for other in plan.sources)
        return int(_HELD_BYTES * share) // plan.record_bytes
    if not seeks:
        return source.examples
    if is_remote(plan):
        return _REMOTE_BYTES // plan.record_bytes
    longest = plan.pool_size // _LONGEST_OF_POOL
    if not plan.order.shuffle or plan.examples <= plan.pool_size:
        return longest
    shortest = plan.pool_size // _SHORTEST_OF_POOL
    return min(max(plan.examples // _ENOUGH_STRETCHES, shortest), longest)


def check_sizes(shards: Sequence[Shard]) -> None:
    """Raises early, before training, if a local shard is missing or has the wrong size."""
    for shard in shards:
        # Asking an object store about thousands of shards would hold up the first batch.
        if not is_url(shard.path) and (size := file_size(shard.path)) != shard.bytes:
            raise DatasetError(f"{shard.path} has {size} bytes, not {shard.bytes}. {_ADVICE}")


def record_bytes(plan: EpochPlan) -> int:
    """Returns the mean uncompressed size of a record, in the shard where that is largest."""
    shards = sorted(plan.shards, key=lambda shard: shard.bytes / shard.examples, reverse=True)
    probed = shards[:: math.ceil(len(shards) / _PROBED_SHARDS)]
    means = (s.bytes / s.examples * (_expansion(s) if plan.compressed else 1) for s in probed)
    return math.ceil(max(means))


def _expansion(shard: Shard) -> float:
    # Not GzipFile: how far that reads ahead depends on Python's version, and hosts must agree.
    packed, unpacked, member = 0, 0, zlib.decompressobj(_GZIP)
    with open_binary(shard.path) as stream:
        while unpacked < _PROBE_BYTES and (piece := stream.read(2**12)):
            packed += len(piece)
            while piece:
                member = zlib.decompressobj(_GZIP) if member.eof else member
                try:
                    unpacked += len(member.decompress(piece))
                except zlib.error as error:
                    raise DatasetError(f"{shard.path} is damaged: {error}. {_ADVICE}") from None
                piece = member.unused_data
    return max(1, unpacked / max(1, packed))


def window(table: tf.Tensor, start: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Returns the stretches that hold `count` records from `start`, wrapping around `table`.

    Neither number may be more than the records in `table`.
    """
    shards, offsets, skips, sizes = tf.unstack(tf.tile(table, [2, 1]), 4, axis=1)
    ahead = start - tf.cumsum(sizes, exclusive=True)
    passed = tf.nn.relu(ahead)
    counts = tf.minimum(ahead + count, sizes) - passed
    rows = tf.stack([shards, offsets, skips + passed, counts], axis=1)
    return tf.gather(rows, tf.where(counts > 0)[:, 0])


def read_blocks(
    plan: EpochPlan, table: tf.Tensor, block: int, *, at_once: int = 1, buffer_bytes: int = 2**18
) -> Dataset:
    """Reads a table of stretches, in vectors of `block` records. A stretch's last is shorter.

    A file is closed by the time that a short vector comes. Reading several stretches `at_once`
    keeps their order only if each is shorter than `block`.
    """
    paths = tf.constant([shard.path for shard in plan.shards])

    def read(path: tf.Tensor, offset: tf.Tensor, skip: tf.Tensor, count: tf.Tensor) -> Dataset:
        opened = tf.raw_ops.TFRecordDatasetV2(
            filenames=path,
            compression_type="GZIP" if plan.compressed else "",
            buffer_size=buffer_bytes,
            byte_offsets=offset,
        )
        records = tf.data.experimental.from_variant(opened, tf.TensorSpec([], tf.string))
        blocks = records.skip(skip).take(count).batch(block)
        remaining = Dataset.range(count, 0, -block)
        # TensorFlow's errors don't say which file is damaged, and can't be caught in a graph. So
        # they are logged and turned into an early end, which `check` reports. The inner zip bounds
        # the attempts: a file that can't be opened would otherwise be tried for ever.
        blocks = Dataset.zip(remaining, blocks).ignore_errors(log_warning=True)
        end = Dataset.from_tensors((count, tf.zeros([0], tf.string)))
        return Dataset.zip(Dataset.from_tensors(path).repeat(), remaining, blocks.concatenate(end))

    def check(path: tf.Tensor, remaining: tf.Tensor, got: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        _, records = got
        whole = tf.size(records, tf.int64) == tf.minimum(remaining, block)
        fault = tf.cond(whole, lambda: path, lambda: _fault(plan, path))
        with tf.control_dependencies([tf.raw_ops.Assert(condition=whole, data=[fault])]):
            return tf.identity(records)

    shards, *places = tf.unstack(table, 4, axis=1)
    files = Dataset.from_tensor_slices((tf.gather(paths, shards), *places))
    if at_once == 1:
        return files.flat_map(read).map(check)
    blocks = files.interleave(read, at_once, num_parallel_calls=at_once, deterministic=True)
    return blocks.map(check)


def _fault(plan: EpochPlan, path: tf.Tensor) -> tf.Tensor:
    """Returns why a shard gave too few records: it is damaged, or the dataset was replaced."""
    build = re.escape(Path(plan.shards[0].path).parent.name)
    manifest = tf.io.read_file(plan.manifest_path)
    reason = tf.where(
        tf.strings.regex_full_match(manifest, f"(?s).*{build}.*"),
        f" is damaged, truncated or unreadable. {_ADVICE}",
        " is gone: the dataset was replaced by a new build while it was read. Call load again.",
    )
    return path + reason
