"""Fill pools from several places of a split at once, and spread the labels through each pool."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.plan import EpochPlan
from tfrecord_io.streaming.rng import StatelessRng, Use
from tfrecord_io.streaming.shards import Dataset


def pool_edges(plan: EpochPlan) -> tf.Tensor:
    """[pools + 1]: how many records of a pass come before each pool."""
    return tf.constant(np.cumsum([0, *plan.pool_sizes]), tf.int64)


def take_turns(
    read_lane: Callable[[tf.Tensor], Dataset], counts: tf.Tensor, lanes: int, in_parallel: bool
) -> Dataset:
    """For each pool p and then each lane i, the next `counts[p, i]` records of `read_lane(i)`."""
    if lanes == 1:
        return read_lane(tf.constant(0, tf.int64))

    def pieces(lane: tf.Tensor) -> Dataset:
        # A lane takes its turn in every pool, also where it has nothing to give.
        sizes = counts[:, lane]
        filled = tf.concat([tf.gather_nd(sizes, tf.where(sizes > 0)), [1]], 0)
        empty = Dataset.from_tensors(tf.zeros([0], tf.string)).repeat()
        turns = Dataset.from_tensor_slices(tf.cast(sizes > 0, tf.int64))
        return Dataset.choose_from_datasets([empty, read_lane(lane).rebatch(filled)], turns)

    if not in_parallel:
        return Dataset.range(lanes).interleave(pieces, lanes)
    return Dataset.range(lanes).interleave(pieces, lanes, 1, lanes, deterministic=True)


def numbered_pools(plan: EpochPlan, blocks: Dataset, first: tf.Tensor) -> Dataset:
    """Pairs of a pool's number and its records. `blocks` start at pool number `first`."""
    sizes = tf.constant(plan.pool_sizes, tf.int64)[first:]
    return Dataset.zip(Dataset.range(first, len(plan.pool_sizes)), blocks.rebatch(sizes))


def spread(labels: tf.Tensor, paces: list[int] | None, rng: StatelessRng | None) -> tf.Tensor:
    """An order in which each label is evenly spaced. With `rng`, its records are shuffled.

    Label i comes at a rate of `paces[i]`, by default in proportion to its count.
    """
    size = tf.size(labels)
    records = rng.permutation(Use.RECORDS, size) if rng else tf.range(size)
    records = tf.gather(records, tf.argsort(tf.gather(labels, records), stable=True))
    labels = tf.gather(labels, records)
    counts = tf.math.bincount(labels)
    ranks = tf.cast(
        tf.range(size) - tf.gather(tf.cumsum(counts, exclusive=True), labels), "float64"
    )
    phases = tf.gather(rng.fractions(Use.PHASES, tf.shape(counts)), labels) if rng else 0.5
    times = (ranks + phases) / tf.gather(tf.cast(paces or counts, tf.float64), labels)
    return tf.gather(records, tf.argsort(times, stable=True))
