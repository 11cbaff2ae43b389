"""Choose the records of each batch before any is parsed, so that skipping is cheap."""

from dataclasses import replace

import tensorflow as tf

from tfrecord_io.loading.plan import EpochPlan
from tfrecord_io.streaming import by_label_layout, mixed_layout
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.rng import StatelessRng, Use
from tfrecord_io.streaming.shards import Dataset

#: Partial rounds make whole ones only when all shards are taken together. Up to this size, every
#: host reads the whole split for the sake of an exact mix; that takes it about a second.
SHARED_READ_BYTES = 256 * 2**20


def record_batches(plan: EpochPlan, parser: Parser) -> Dataset:
    """For each batch, a pool of serialized records and the indices of the batch's among them."""
    order = plan.order
    reading = _reading_plan(plan)
    first_pass, pools_done, batches_done = reading.locate(order.start_step)

    def one_pass(number: tf.Tensor) -> Dataset:
        rng = StatelessRng(order.seed, number)
        if plan.shards[0].label is None:
            pools = mixed_layout.pools(reading, rng, parser.read_labels if parser.label else None)
        else:
            pools = by_label_layout.pools(reading, rng)
        return Dataset.zip(Dataset.from_tensors(number).repeat(), Dataset.range(2**62), pools)

    def cut(number: tf.Tensor, part: tf.Tensor, pool: tuple[tf.Tensor, tf.Tensor]) -> Dataset:
        records, picks = pool
        size = reading.order.batch_size
        whole = tf.size(picks) // size * size
        if order.bucket_by_length:
            # A remainder is dropped before sorting, or the longest examples would never be used.
            picks = picks[:whole] if order.full_batches_only else picks
            lengths = tf.gather(parser.read_lengths(records), picks)
            picks = tf.gather(picks, tf.argsort(lengths, stable=True))
        full, rest = picks[:whole], picks[whole:]
        if order.bucket_by_length and order.shuffle:
            turn = StatelessRng(order.seed, number, part).permutation(Use.BATCHES, whole // size)
            full = tf.gather(tf.reshape(full, [-1, size]), turn)
        if reading is not plan:
            full = tf.reshape(full, [-1, order.num_hosts, order.batch_size])[:, order.host_index]
        batches = Dataset.from_tensor_slices(tf.reshape(full, [-1, order.batch_size]))
        if not order.full_batches_only:
            short = Dataset.from_tensors(rest).take(tf.minimum(tf.size(rest, tf.int64), 1))
            batches = batches.concatenate(short)
        # Pairing by reference leaves the copying of records to the parallel stage that follows.
        return Dataset.zip(Dataset.from_tensors(records).repeat(), batches)

    passes = Dataset.range(first_pass, 2**39) if order.repeat else _next_pass()
    pools = passes.flat_map(one_pass).skip(pools_done).prefetch(1)
    return pools.flat_map(cut).skip(batches_done)


def _reading_plan(plan: EpochPlan) -> EpochPlan:
    """`plan` itself, or the plan of one host that reads every host's batches."""
    order = plan.order
    small = plan.examples * plan.record_bytes <= SHARED_READ_BYTES
    if not (order.num_hosts > 1 and small and mixed_layout.has_partial_rounds(plan)):
        return plan
    size = order.batch_size * order.num_hosts
    alone = replace(order, batch_size=size, drop_remainder=True, num_hosts=1, host_index=0)
    return replace(plan, order=alone)


def _next_pass() -> Dataset:
    """A dataset of one element: the number of times that it has been iterated before."""
    # A table, because a tf.Variable made in a strategy's scope would be mirrored onto its devices.
    with tf.init_scope(), tf.device("CPU:0"):
        counter = tf.lookup.experimental.MutableHashTable(
            tf.int64, tf.int64, 0, checkpoint=False, experimental_is_anonymous=True
        )

    def advance(key: tf.Tensor) -> tf.Tensor:
        number = tf.ensure_shape(counter.lookup(key), [])
        with tf.control_dependencies([counter.insert(key, number + 1)]):
            return tf.identity(number)

    return Dataset.range(1).map(advance)
