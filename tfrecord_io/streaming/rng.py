"""Random numbers keyed by seed, pass and pool, so that a resumed run gets the same ones."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto

import tensorflow as tf

from tfrecord_io.loading.plan import EpochPlan


class Use(IntEnum):
    """Random numbers for different uses are independent."""

    STRETCHES = auto()
    START = auto()
    RECORDS = auto()
    PHASES = auto()
    BATCHES = auto()


@dataclass(frozen=True)
class StatelessRng:
    """The random numbers of one part of a pass, such as a pool. Every host gets the same."""

    seed: int
    pass_number: int | tf.Tensor
    part: int | tf.Tensor = 0

    def of_part(self, part: int | tf.Tensor) -> "StatelessRng":
        return replace(self, part=part)

    def permutation(self, use: Use, size: int | tf.Tensor) -> tf.Tensor:
        return tf.random.experimental.stateless_shuffle(tf.range(size), self._key(use))

    def fractions(self, use: Use, shape: list[int] | tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._key(use), dtype=tf.float64)

    def _key(self, use: Use) -> tf.Tensor:
        # Two 64-bit words: room for 2**59 seeds, 2**39 passes and 2**24 parts.
        place = tf.cast(self.pass_number * 2**24 + self.part, tf.int64)
        return tf.stack([tf.constant(int(self.seed) % 2**59 * 16 + use, tf.int64), place])


def share_start(plan: EpochPlan, rng: StatelessRng) -> tf.Tensor:
    """Where this host's share begins, with the examples of a pass joined into a circle.

    Shares lie end to end and are followed by the examples left out, so moving the first share's
    start changes which those are.
    """
    order, unit = plan.order, plan.round_size or 1
    if order.num_hosts == 1 or not order.shuffle:
        return tf.constant(plan.share_start, tf.int64)
    first = tf.cast(rng.fractions(Use.START, []) * (plan.examples // unit), tf.int64) * unit
    return (first + plan.share_start) % plan.examples
