"""Choose the records of each batch before any is parsed, so that skipping is cheap."""

import tensorflow as tf

from tfrecord_io.loading.options import Order
from tfrecord_io.loading.plan import EpochPlan
from tfrecord_io.streaming.by_label_layout import ByLabelLayout
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.mixed_layout import MixedLayout
from tfrecord_io.streaming.rng import StatelessRng, Use
from tfrecord_io.streaming.shards import Dataset


def record_batches(plan: EpochPlan, parser: Parser) -> Dataset:
    """For each batch, a pool of serialized records and the indices of the batch's among them.

    A batch that is to be filled up is short here, and may be empty.
    """
    order, size = plan.order, plan.order.batch_size
    first_pass, step = order.start(plan.steps)
    pools_done, batches_done = plan.locate(step)
    last_pool = len(plan.pool_sizes) - 1
    ends_short = plan.share < plan.steps * size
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
        whole = tf.size(picks) // size * size
        if order.bucket_by_length:
            # A remainder is dropped before sorting, or the longest examples would never be used.
            picks = picks if ends_short else picks[:whole]
            lengths = tf.gather(parser.read_lengths(records), picks)
            picks = tf.gather(picks, tf.argsort(lengths, stable=True))
        full = tf.reshape(picks[:whole], [-1, size])
        if order.bucket_by_length and order.shuffle:
            full = tf.gather(full, rng.permutation(Use.BATCHES, whole // size))
        batches = Dataset.from_tensor_slices(full)
        if ends_short:
            short = Dataset.from_tensors(picks[whole:]).take(tf.cast(part == last_pool, tf.int64))
            batches = batches.concatenate(short)
        # Pairing by reference leaves the copying of records to the parallel stage that follows.
        return Dataset.zip(Dataset.from_tensors(records).repeat(), batches)

    pools = pass_numbers(order, first_pass).flat_map(one_pass).prefetch(1)
    return pools.flat_map(cut).skip(batches_done)


def pass_numbers(order: Order, first: int) -> Dataset:
    """The passes that one iteration makes: all from `first` on, or else the next one."""
    return Dataset.range(first, 2**39) if order.repeat else _next_pass(first)


def _next_pass(first: int) -> Dataset:
    """A dataset of one element: `first`, and one more each time that it is iterated."""
    # A table, because a tf.Variable made in a strategy's scope would be mirrored onto its devices.
    with tf.init_scope(), tf.device("CPU:0"):
        counter = tf.lookup.experimental.MutableHashTable(
            tf.int64, tf.int64, first, checkpoint=False, experimental_is_anonymous=True
        )

    def advance(key: tf.Tensor) -> tf.Tensor:
        number = tf.ensure_shape(counter.lookup(key), [])
        with tf.control_dependencies([counter.insert(key, number + 1)]):
            return tf.identity(number)

    return Dataset.range(1).map(advance)
