"""Chooses the records of each batch before any is parsed, so that skipping is cheap."""

from itertools import accumulate, pairwise

import tensorflow as tf

from tfrecord_io.loading.epoch_plan import EpochPlan
from tfrecord_io.loading.options import Order
from tfrecord_io.streaming.by_label_layout import ByLabelLayout
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.mixed_layout import MixedLayout
from tfrecord_io.streaming.pools import StatelessRng, Use
from tfrecord_io.streaming.stretches import Dataset

#: On several hosts, an iteration that ends within so many batches is only a look. The margin is for
#: `prefetch` and the like, which take more than the one batch that a user looks at.
_LOOK = 8


class Passes:
    """Numbers a dataset's epochs. Each iteration is the next one, unless `order` repeats."""

    def __init__(self, order: Order, steps: int) -> None:
        self._order, self._steps, self._first = order, steps, order.start(steps)[0]
        self._skips_looks = order.num_hosts > 1 and order.shuffle and not order.repeat
        # A table, because a strategy would mirror a tf.Variable that is made in its scope.
        with tf.init_scope(), tf.device("CPU:0"):
            self._counter = tf.lookup.experimental.MutableHashTable(
                tf.int64, tf.int64, self._first, checkpoint=False, experimental_is_anonymous=True
            )

    def numbers(self) -> Dataset:
        """Returns the epoch numbers that one iteration covers."""
        if self._order.repeat:
            return Dataset.range(self._first, 2**39)
        return Dataset.range(1).map(self._read if self._skips_looks else self._advance)

    def counted(self, batches: Dataset) -> Dataset:
        """Returns `batches`. On several hosts, an epoch counts only after its first batches."""
        if not self._skips_looks:
            return batches
        zeros = Dataset.range(1).repeat()
        before = zeros.take(min(_LOOK, max(self._steps - 1, 1)) * (self._order.replicas or 1))
        counting = Dataset.range(1).map(lambda key: self._advance(key) * 0)
        choices = before.concatenate(counting).concatenate(zeros)
        return Dataset.choose_from_datasets([batches], choices)

    def _read(self, key: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(self._counter.lookup(key), [])

    def _advance(self, key: tf.Tensor) -> tf.Tensor:
        number = self._read(key)
        with tf.control_dependencies([self._counter.insert(key, number + 1)]):
            return tf.identity(number)


def record_batches(plan: EpochPlan, parser: Parser, passes: Passes) -> Dataset:
    """Returns a dataset with each batch's pool of serialized records and its indices there.

    A batch that will be padded with filler is still short here, and may be empty.
    """
    order, size = plan.order, plan.order.batch_size
    first_pass, step = order.start(plan.steps)
    pools_done, batches_done = plan.locate(step)
    last_pool = len(plan.pool_sizes) - 1
    short = plan.short_batches
    is_mixed = plan.shards[0].label is None
    layout = MixedLayout(plan, parser) if is_mixed else ByLabelLayout(plan)

    def one_pass(number: tf.Tensor) -> Dataset:
        first = tf.cast(number == first_pass, tf.int64) * pools_done
        pools = layout.pools(StatelessRng(order.seed, number), first)
        return Dataset.zip(Dataset.from_tensors(number).repeat(), pools)

    def cut(number: tf.Tensor, pool: tuple[tf.Tensor, tf.Tensor]) -> Dataset:
        part, records = pool
        rng = StatelessRng(order.seed, number, part)
        picks = layout.arrange(records, rng) if plan.share else tf.range(0)
        is_last = tf.cast(part == last_pool, tf.int32)
        whole = (tf.size(picks) - is_last * sum(short)) // size * size
        if order.bucket_by_length:
            # A remainder is dropped before sorting, or the longest examples would never be used.
            picks = picks if short else picks[:whole]
            lengths = tf.gather(parser.read_lengths(records), picks)
            picks = tf.gather(picks, tf.argsort(lengths, stable=True))
        full = tf.reshape(picks[:whole], [-1, size])
        if order.bucket_by_length and order.shuffle:
            full = tf.gather(full, rng.permutation(Use.BATCHES, whole // size))
        batches = Dataset.from_tensor_slices(full)
        for low, high in pairwise([0, *accumulate(short)]):
            batch = Dataset.from_tensors(picks[whole + low : whole + high])
            batches = batches.concatenate(batch.take(tf.cast(is_last, tf.int64)))
        # Pairing by reference leaves the copying of records to the parallel stage that follows.
        return Dataset.zip(Dataset.from_tensors(records).repeat(), batches)

    pools = passes.numbers().flat_map(one_pass).prefetch(1)
    return pools.flat_map(cut).skip(batches_done)
