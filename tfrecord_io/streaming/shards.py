"""Read ranges of serialized records, in blocks. An error names the damaged shard."""

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tfrecord_io.dataset_files import file_size, open_binary
from tfrecord_io.errors import DatasetError
from tfrecord_io.loading.plan import EpochPlan
from tfrecord_io.manifest import Shard
from tfrecord_io.storage import is_url

Dataset: TypeAlias = tf.data.Dataset

_ADVICE = "Check the dataset with `python -m tfrecord_io verify`, and copy or build it again."

#: How much of how many gzip shards is unpacked to learn how far they were compressed.
_PROBE_BYTES = 2**20
_PROBED_SHARDS = 4
_GZIP = 16 + zlib.MAX_WBITS


class RecordRanges(NamedTuple):
    """Runs of records: `counts[i]` of them, from number `starts[i]` of the file `paths[i]`."""

    paths: tf.Tensor
    starts: tf.Tensor
    counts: tf.Tensor


def check_sizes(shards: Sequence[Shard]) -> None:
    """Fail now, not an hour into training, if a local shard is missing or of the wrong size."""
    for shard in shards:
        # Asking an object store about thousands of shards would hold up the first batch.
        if not is_url(shard.path) and (size := file_size(shard.path)) != shard.bytes:
            raise DatasetError(f"{shard.path} has {size} bytes, not {shard.bytes}. {_ADVICE}")


def record_bytes(plan: EpochPlan) -> int:
    """The mean uncompressed size of a record, in the shard where that is largest."""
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


def shard_table(shards: Sequence[Shard]) -> tuple[tf.Tensor, tf.Tensor]:
    """The shards' paths, and their sizes in records."""
    sizes = tf.constant([shard.examples for shard in shards], tf.int64)
    return tf.constant([shard.path for shard in shards]), sizes


def record_ranges(
    paths: tf.Tensor, sizes: tf.Tensor, start: tf.Tensor, count: tf.Tensor
) -> RecordRanges:
    """Where records `start` to `start + count` lie, if the shards are joined into a circle.

    Neither number may be more than the circle's length.
    """
    paths, sizes = tf.tile(paths, [2]), tf.tile(sizes, [2])
    offsets = start - tf.cumsum(sizes, exclusive=True)
    starts = tf.nn.relu(offsets)
    counts = tf.minimum(offsets + count, sizes) - starts
    used = tf.where(counts > 0)[:, 0]
    return RecordRanges(*(tf.gather(column, used) for column in (paths, starts, counts)))


def read_blocks(
    ranges: RecordRanges,
    block: int | tf.Tensor,
    *,
    compressed: bool,
    at_once: int = 1,
    buffer_bytes: int = 2**18,
) -> Dataset:
    """Vectors of `block` records, from `at_once` ranges in turn. A range's last may be shorter."""

    def read(path: tf.Tensor, start: tf.Tensor, count: tf.Tensor) -> Dataset:
        records = tf.data.TFRecordDataset(path, "GZIP" if compressed else "", buffer_bytes)
        blocks = records.skip(start).take(count).batch(block)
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
        message = [path, f"is damaged, cut short or unreadable. {_ADVICE}"]
        with tf.control_dependencies([tf.raw_ops.Assert(condition=whole, data=message)]):
            return tf.identity(records)

    files = Dataset.from_tensor_slices(tuple(ranges))
    if at_once == 1:
        return files.flat_map(read).map(check)
    blocks = files.interleave(read, at_once, num_parallel_calls=at_once, deterministic=True)
    return blocks.map(check)
