"""Fills pools from several lanes, or places in a split, and shuffles each pool's records."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.epoch_plan import EpochPlan
from tfrecord_io.streaming.stretches import Dataset


class Use(IntEnum):
    """Random numbers for different uses are independent."""

    STRETCHES = auto()
    START = auto()
    RECORDS = auto()
    PHASES = auto()
    BATCHES = auto()


@dataclass(frozen=True)
class StatelessRng:
    """The random numbers for one part of an epoch, the same on every host and run."""

    seed: int
    pass_number: int | tf.Tensor
    part: int | tf.Tensor = 0

    def permutation(self, use: Use, size: int | tf.Tensor) -> tf.Tensor:
        return tf.random.experimental.stateless_shuffle(tf.range(size), self._key(use))

    def fractions(self, use: Use, shape: list[int] | tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._key(use), dtype=tf.float64)

    def _key(self, use: Use) -> tf.Tensor:
        # Two 64-bit words: room for 2**59 seeds, 2**39 passes and 2**24 parts.
        place = tf.cast(self.pass_number * 2**24 + self.part, tf.int64)
        return tf.stack([tf.constant(int(self.seed) % 2**59 * 16 + use, tf.int64), place])


def share_start(plan: EpochPlan, rng: StatelessRng) -> tf.Tensor:
    """Returns where this host's share begins among an epoch's examples, which wrap around.

    The shares are consecutive and are followed by the dropped examples, so moving the first share's
    start changes which examples are dropped.
    """
    order, unit = plan.order, plan.round_size or 1
    if order.num_hosts == 1 or not order.shuffle:
        return tf.constant(plan.share_start, tf.int64)
    first = tf.cast(rng.fractions(Use.START, []) * (plan.examples // unit), tf.int64) * unit
    return (first + plan.share_start) % plan.examples


def pool_edges(plan: EpochPlan) -> tf.Tensor:
    """Returns how many records of an epoch come before each pool, and then the total."""
    return tf.constant(np.cumsum([0, *plan.pool_sizes]), tf.int64)


def apportion(slots: tf.Tensor, weights: list[int]) -> tf.Tensor:
    """Returns [n, labels]: how many of the first `slots[i]` slots each label gets.

    The slots are divided between two halves of the labels, and again within each half. Unlike
    rounding each label's share, this always sums to `slots` and never takes a slot back.
    """
    periods, rest = slots[:, None] // sum(weights), slots[:, None] % sum(weights)
    depth = (len(weights) - 1).bit_length()
    leaves = np.pad(np.array(weights, np.float64), (0, 2**depth - len(weights)))
    shares = tf.cast(rest, tf.float64)
    for level in range(depth):
        halves = leaves.reshape(2**level, 2, -1).sum(axis=2)
        left = tf.floor(shares * halves[:, 0] / np.maximum(halves.sum(axis=1), 1) + 0.5)
        shares = tf.reshape(tf.stack([left, shares - left], 2), [-1, 2 ** (level + 1)])
    whole = periods * np.array(weights, np.int64)
    return whole + tf.cast(shares[:, : len(weights)], tf.int64)


def take_turns(
    read_lane: Callable[[tf.Tensor], Dataset], counts: tf.Tensor, lanes: int, in_parallel: bool
) -> Dataset:
    """Returns the next `counts[p, i]` records of `read_lane(i)`, by pool p and then lane i."""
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
    """Returns pairs of a pool's number and its records. `blocks` start at pool number `first`."""
    sizes = tf.constant(plan.pool_sizes, tf.int64)[first:]
    return Dataset.zip(Dataset.range(first, len(plan.pool_sizes)), blocks.rebatch(sizes))


def spread(labels: tf.Tensor, paces: list[int] | None, rng: StatelessRng | None) -> tf.Tensor:
    """Returns an order in which each label is evenly spaced. `rng` shuffles a label's records.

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
