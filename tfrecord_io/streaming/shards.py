"""Read stretches of serialized records, in blocks. An error names the shard."""

import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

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


def window(table: tf.Tensor, start: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """The stretches that hold records `start` to `start + count`, if `table`'s form a circle.

    Neither number may be more than the circle's length.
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
    """The records of a table of stretches, in vectors of `block`; a stretch's last is shorter.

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
    """Why a shard gave too few records. Each build keeps its shards in a folder of a new name."""
    build = re.escape(Path(plan.shards[0].path).parent.name)
    manifest = tf.io.read_file(plan.manifest_path)
    reason = tf.where(
        tf.strings.regex_full_match(manifest, f"(?s).*{build}.*"),
        f" is damaged, cut short or unreadable. {_ADVICE}",
        " is gone: the dataset was replaced by a new build while it was read. Call load again.",
    )
    return path + reason
