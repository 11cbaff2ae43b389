"""Reads one epoch of a by-label split. Each pool takes a piece from every label's shards.

The slots of a run are numbered, and `apportion` says how many of the first n go to each label.
That tells every host and every pass where to begin in each label, with nothing to remember.
"""

import tensorflow as tf

from tfrecord_io.loading.epoch_plan import POOL_BYTES, EpochPlan
from tfrecord_io.loading.limits import allow_open_files
from tfrecord_io.streaming.pools import (
    StatelessRng,
    Use,
    apportion,
    numbered_pools,
    pool_edges,
    share_start,
    spread,
    take_turns,
)
from tfrecord_io.streaming.stretches import (
    COUNT,
    Dataset,
    closes_files,
    cut_stretches,
    read_blocks,
    window,
)

#: A parallel interleave starts several threads for each label, which is too many past this.
_MOST_LABELS_IN_PARALLEL = 8


class ByLabelLayout:
    def __init__(self, plan: EpochPlan) -> None:
        self._plan, self._stretches = plan, cut_stretches(plan)
        self._weights = [source.weight for source in plan.sources]
        # A shard of each label, for a training and a validation set, and the program's own files.
        allow_open_files(2 * len(plan.sources) + 256)

    def pools(self, rng: StatelessRng, first: tf.Tensor) -> Dataset:
        """Returns the numbered pools of an epoch, from number `first` on."""
        plan, labels = self._plan, len(self._weights)
        taken = self._taken(rng, pool_edges(plan)[first:])

        def read_lane(label: tf.Tensor) -> Dataset:
            return self._read(rng, label, taken[0, label], (taken[-1] - taken[0])[label])

        in_parallel = labels <= _MOST_LABELS_IN_PARALLEL and not closes_files(plan)
        blocks = take_turns(read_lane, taken[1:] - taken[:-1], labels, in_parallel)
        return numbered_pools(plan, blocks, first)

    def arrange(self, records: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
        """Returns the order in which to use pool `rng.part`, whose records come label by label."""
        order, weights = self._plan.order, self._weights
        taken = self._taken(
            StatelessRng(rng.seed, rng.pass_number), pool_edges(self._plan)[rng.part : rng.part + 2]
        )
        places = tf.range(tf.size(records, tf.int64))
        labels = tf.searchsorted(tf.cumsum(taken[1] - taken[0]), places, side="right")
        # Pacing by weight keeps full batches exact where the pool ends in a short one.
        paces = weights if order.batch_size % sum(weights) == 0 else None
        return spread(labels, paces, rng if order.shuffle else None)

    def _taken(self, rng: StatelessRng, edges: tf.Tensor) -> tf.Tensor:
        """Returns [edges, labels]: each label's records before these places in the host's share."""
        plan = self._plan
        if plan.order.label_mix and plan.order.shuffle:
            used = plan.examples - plan.order.left_out(plan.examples)
            first = rng.pass_number * used + plan.share_start
        else:
            first = share_start(plan, rng)
        return apportion(first + edges, self._weights)

    def _read(
        self, rng: StatelessRng, label: tf.Tensor, start: tf.Tensor, count: tf.Tensor
    ) -> Dataset:
        """Reads `count` or more records of one label from `start`, wrapping around at its end."""
        plan, labels, bounds = self._plan, len(self._weights), tf.constant(self._stretches.bounds)
        table = tf.constant(self._stretches.table)[bounds[label] : bounds[label + 1]]
        if plan.order.shuffle:
            # Under a label_mix each pass goes on from the last, so the order must stay the same.
            rng = StatelessRng(rng.seed, 0 if plan.order.label_mix else rng.pass_number, label)
            table = tf.gather(table, rng.permutation(Use.STRETCHES, tf.shape(table)[0]))
        examples = tf.reduce_sum(table[:, COUNT])
        block = max(1, plan.pool_size // max(labels, 16))
        blocks = read_blocks(
            plan,
            window(table, start % examples, tf.minimum(count, examples)),
            self._stretches.longest + 1 if closes_files(plan) else block,
            buffer_bytes=min(2**16, max(2**12, POOL_BYTES // labels)),
        )
        if not plan.order.label_mix:
            return blocks
        # A rare label is kept in memory, or its file would be opened again for every few records.
        kept = examples <= max(1, POOL_BYTES // labels // plan.record_bytes)
        blocks = blocks.rebatch(tf.where(kept, examples, block)[None])
        times = tf.cast(tf.where(kept, -1, 1), tf.int64)
        return blocks.flat_map(lambda records: Dataset.from_tensors(records).repeat(times)).repeat()
