"""One pass over a by-label split: each pool takes a piece from every label's own shards.

The slots of a run are numbered, and `apportion` says how many of the first n go to each label.
That tells every host and every pass where to begin in each label, with nothing to remember.
"""

import contextlib
import itertools
import sys

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.label_mix import apportion
from tfrecord_io.loading.plan import POOL_BYTES, EpochPlan
from tfrecord_io.streaming.rng import StatelessRng, Use, share_start
from tfrecord_io.streaming.shards import Dataset, read_blocks, record_ranges, shard_table

#: A parallel interleave starts several threads for each label, which is too many past this.
_MOST_LABELS_IN_PARALLEL = 8


def pools(plan: EpochPlan, rng: StatelessRng) -> Dataset:
    """Pairs of a pool of serialized records and the order in which to use them."""
    order, labels = plan.order, len(plan.sources)
    _allow_open_files(labels)
    if order.label_mix is None:
        first = share_start(plan, rng)
    else:
        first = (rng.pass_number * order.num_hosts + order.host_index) * plan.share
    edges = first + tf.constant([0, *itertools.accumulate(plan.pool_sizes)], tf.int64)
    weights = [source.weight for source in plan.sources]
    taken = apportion(edges, weights, tf.experimental.numpy)  # [pools + 1, labels]
    counts = taken[1:] - taken[:-1]  # [pools, labels]

    def arrange(pool: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return records, _spread(plan, counts[pool], rng.of_part(pool))

    each_label = (tf.range(labels, dtype=tf.int64), taken[0], tf.transpose(counts))
    pieces = Dataset.from_tensor_slices(each_label).interleave(
        lambda label, start, sizes: _pieces(plan, rng, label, start, sizes),
        cycle_length=labels,
        num_parallel_calls=labels if 1 < labels <= _MOST_LABELS_IN_PARALLEL else None,
        deterministic=True if 1 < labels <= _MOST_LABELS_IN_PARALLEL else None,
    )
    return pieces.rebatch(tf.constant(plan.pool_sizes, tf.int64)).enumerate().map(arrange)


def _pieces(
    plan: EpochPlan, rng: StatelessRng, label: tf.Tensor, start: tf.Tensor, sizes: tf.Tensor
) -> Dataset:
    """Vectors of `sizes[i]` records of one label, from record `start`, wrapping around."""
    labels = len(plan.sources)
    paths, shard_sizes = _shards_of(plan, rng, label)
    examples = tf.reduce_sum(shard_sizes)
    lap = tf.minimum(tf.reduce_sum(sizes), examples)
    block = max(1, plan.pool_size // max(labels, 16))
    blocks = read_blocks(
        record_ranges(paths, shard_sizes, start % examples, lap),
        block,
        compressed=plan.compressed,
        buffer_bytes=min(2**18, max(2**12, POOL_BYTES // labels)),
    )
    # A rare label is kept in memory, or its file would be opened again for every few records.
    kept = examples <= max(1, POOL_BYTES // labels // plan.record_bytes)
    blocks = blocks.rebatch(tf.where(kept, examples, block)[None])
    times = tf.cast(tf.where(kept, -1, 1), tf.int64)
    endless = blocks.flat_map(lambda records: Dataset.from_tensors(records).repeat(times)).repeat()
    # A label takes its turn in every pool, also where it has nothing to give.
    filled = endless.rebatch(tf.concat([tf.gather_nd(sizes, tf.where(sizes > 0)), [1]], 0))
    empty = Dataset.from_tensors(tf.zeros([0], tf.string)).repeat()
    turns = Dataset.from_tensor_slices(tf.cast(sizes > 0, tf.int64))
    return Dataset.choose_from_datasets([empty, filled], turns)


def _shards_of(plan: EpochPlan, rng: StatelessRng, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    bounds = tf.constant([0, *itertools.accumulate(len(s.shards) for s in plan.sources)])
    own = tf.range(bounds[label], bounds[label + 1])
    if plan.order.shuffle:
        # Under a label_mix each pass goes on from the last, so the order must stay the same.
        rng = StatelessRng(rng.seed, 0 if plan.order.label_mix else rng.pass_number, label)
        own = own[0] + rng.permutation(Use.SHARDS, tf.size(own))
    paths, sizes = shard_table(plan.shards)
    return tf.gather(paths, own), tf.gather(sizes, own)


def _spread(plan: EpochPlan, counts: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """An order that interleaves the labels evenly. The pool has `counts[i]` of label i in a row."""
    weights = [source.weight for source in plan.sources]
    ends = tf.cumsum(counts)
    records = tf.range(ends[-1])
    labels = tf.searchsorted(ends, records, side="right")
    ranks = tf.cast(records - tf.gather(ends - counts, labels), tf.float64)
    phases = tf.fill([len(weights)], np.float64(0.5))
    records = tf.cast(records, tf.int32)
    if plan.order.shuffle:
        phases = rng.fractions(Use.PHASES, [len(weights)])
        records = rng.permutation(Use.RECORDS, tf.size(records))
        records = tf.gather(records, tf.argsort(tf.gather(labels, records), stable=True))
    # Pacing by weight keeps full batches exact where the pool ends in a short one.
    paces = weights if plan.order.batch_size % sum(weights) == 0 else counts
    times = (ranks + tf.gather(phases, labels)) / tf.gather(tf.cast(paces, tf.float64), labels)
    return tf.gather(records, tf.argsort(times, stable=True))


def _allow_open_files(labels: int) -> None:
    """Raises the limit on open files, often 1,024, so that every label can have a shard open."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # Twice over, for a training and a validation set, plus the program's own files.
        wanted = 2 * labels + 256
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                allowed = wanted if hard < 0 else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
