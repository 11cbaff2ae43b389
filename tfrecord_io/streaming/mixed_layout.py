"""One pass over a mixed split, shuffled so that batches keep the mix of labels that shards have."""

from collections.abc import Callable

import tensorflow as tf

from tfrecord_io.loading.plan import EpochPlan
from tfrecord_io.streaming.rng import StatelessRng, Use, share_start
from tfrecord_io.streaming.shards import (
    Dataset,
    RecordRanges,
    read_blocks,
    record_ranges,
    shard_table,
)

ReadLabels = Callable[[tf.Tensor], tf.Tensor]

#: Enough to hide an object store's latency, and to give a pool new company in each pass.
_SHARDS_AT_ONCE = 4

#: Labels are evenly spread in a shard, so a run of neighbours has each within about one of its
#: share. More runs to a batch would shuffle better and mix worse.
_RUNS_PER_BATCH = 4


def pools(plan: EpochPlan, rng: StatelessRng, read_labels: ReadLabels | None) -> Dataset:
    """Pairs of a pool of serialized records and the order in which to use them."""
    order, unit = plan.order, plan.round_size or 1
    paths, sizes = shard_table(plan.shards)
    if order.shuffle:
        turn = rng.permutation(Use.SHARDS, len(plan.shards))
        paths, sizes = tf.gather(paths, turn), tf.gather(sizes, turn)
    ranges = record_ranges(paths, sizes, share_start(plan, rng), plan.share)
    broken = has_partial_rounds(plan)
    blocks = read_blocks(
        _starting_on_rounds(ranges, unit) if broken and order.num_hosts > 1 else ranges,
        # The interleave holds up to 24 blocks.
        block=max(1, plan.pool_size // 32 // unit) * unit,
        compressed=plan.compressed,
        at_once=min(_SHARDS_AT_ONCE, len(plan.shards)) if order.shuffle else 1,
    )
    if broken and read_labels:
        blocks = _with_partial_rounds_last(blocks, unit, read_labels)

    def arrange(pool: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size, own = tf.size(records), rng.of_part(pool)
        if not order.shuffle:
            return records, tf.range(size)
        if plan.round_size:
            return records, _shuffle_rounds(size, unit, own)
        if read_labels and not order.bucket_by_length:
            return records, _shuffle_runs(size, order.batch_size, own)
        return records, own.permutation(Use.RECORDS, size)

    return blocks.rebatch(tf.constant(plan.pool_sizes, tf.int64)).enumerate().map(arrange)


def has_partial_rounds(plan: EpochPlan) -> bool:
    return any(shard.examples % (plan.round_size or 1) for shard in plan.shards)


def _shuffle_rounds(size: tf.Tensor, round_size: int, rng: StatelessRng) -> tf.Tensor:
    """An order that shuffles each label's records, and keeps one of each label in every round."""
    rounds = size // round_size
    shifts = rng.integers(Use.PHASES, [round_size], rounds)
    picks = (tf.range(rounds)[:, None] + shifts) % rounds  # [rounds, round_size]
    picks = tf.gather(rng.permutation(Use.RECORDS, rounds), picks)
    return tf.reshape(picks * round_size + tf.range(round_size), [-1])


def _shuffle_runs(size: tf.Tensor, batch_size: int, rng: StatelessRng) -> tf.Tensor:
    """Cut the pool into runs from a random point, shuffle them, then shuffle within each batch."""
    run = max(1, batch_size // _RUNS_PER_BATCH)
    batches = (size + batch_size - 1) // batch_size
    places = tf.range(batches)[:, None] * batch_size + rng.permutation(Use.PLACES, batch_size)
    runs = rng.permutation(Use.RECORDS, (size + run - 1) // run)
    picks = _below(runs[:, None] * run + tf.range(run), size)
    return (tf.gather(picks, _below(places, size)) + rng.integers(Use.PHASES, [], size)) % size


def _below(numbers: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
    return tf.gather_nd(numbers, tf.where(numbers < limit))


def _starting_on_rounds(ranges: RecordRanges, round_size: int) -> RecordRanges:
    """Where the first range begins inside a round, the rest of that round becomes its own range."""
    head = tf.minimum(-ranges.starts[:1] % round_size, ranges.counts[:1])
    return RecordRanges(
        tf.concat([ranges.paths[:1], ranges.paths], 0),
        tf.concat([ranges.starts[:1], ranges.starts[:1] + head, ranges.starts[1:]], 0),
        tf.concat([head, ranges.counts[:1] - head, ranges.counts[1:]], 0),
    )


def _with_partial_rounds_last(blocks: Dataset, round_size: int, read_labels: ReadLabels) -> Dataset:
    """Holds back each block's partial round, and regroups those into whole rounds at the end."""
    State = tuple[tf.Tensor, tf.Tensor]  # one whole round as a pattern; the records set aside
    nothing = tf.raw_ops.PlaceholderWithDefault(input=tf.zeros([0], tf.string), shape=[None])

    def set_aside(state: State, block: tf.Tensor) -> tuple[State, tf.Tensor]:
        pattern, loose = state
        cut = tf.size(block) // round_size * round_size
        pattern = tf.concat([pattern, block[: tf.minimum(cut, round_size)]], 0)[:round_size]
        loose = tf.concat([loose, block[cut:]], 0)
        return tf.cond(
            tf.size(block) > 0,
            # A copy: `rebatch` logs an error if it is given a slice.
            lambda: ((pattern, loose), tf.gather(block, tf.range(cut))),
            lambda: (state, _in_rounds(loose, read_labels(pattern), read_labels(loose))),
        )

    def step(state: State, block: tf.Tensor) -> tuple[State, tf.Tensor]:
        size = tf.size(block)
        usual = (size > 0) & (size % round_size == 0) & (tf.size(state[0]) > 0)
        return tf.cond(usual, lambda: (state, block), lambda: set_aside(state, block))

    return blocks.concatenate(Dataset.from_tensors(nothing)).scan((nothing, nothing), step)


def _in_rounds(records: tf.Tensor, pattern: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The first record of each label, in the order of `pattern`; then the second, and so on."""
    places = tf.unique(tf.concat([pattern, labels], 0)).idx[tf.size(pattern) :]
    by_place = tf.argsort(places, stable=True)
    places = tf.gather(places, by_place)
    ranks = tf.range(tf.size(places)) - tf.searchsorted(places, places)
    return tf.gather(records, tf.gather(by_place, tf.argsort(ranks, stable=True)))
