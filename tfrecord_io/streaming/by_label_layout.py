"""One pass over a by-label split: each pool takes a piece from every label's own shards.

The slots of a run are numbered, and `apportion` says how many of the first n go to each label.
That tells every host and every pass where to begin in each label, with nothing to remember.
"""

import contextlib
import sys

import tensorflow as tf

from tfrecord_io.loading.label_mix import apportion
from tfrecord_io.loading.plan import POOL_BYTES, EpochPlan
from tfrecord_io.streaming.lanes import numbered_pools, pool_edges, spread, take_turns
from tfrecord_io.streaming.rng import StatelessRng, Use, share_start
from tfrecord_io.streaming.shards import Dataset, read_blocks, window
from tfrecord_io.streaming.stretches import COUNT, closes_files, cut_stretches

#: A parallel interleave starts several threads for each label, which is too many past this.
_MOST_LABELS_IN_PARALLEL = 8


class ByLabelLayout:
    def __init__(self, plan: EpochPlan) -> None:
        self._plan, self._stretches = plan, cut_stretches(plan)
        self._weights = [source.weight for source in plan.sources]
        _allow_open_files(len(plan.sources))

    def pools(self, rng: StatelessRng, first: tf.Tensor) -> Dataset:
        """The numbered pools of a pass, from number `first` on."""
        plan, labels = self._plan, len(self._weights)
        taken = self._taken(rng, pool_edges(plan)[first:])

        def read_lane(label: tf.Tensor) -> Dataset:
            return self._read(rng, label, taken[0, label], (taken[-1] - taken[0])[label])

        in_parallel = labels <= _MOST_LABELS_IN_PARALLEL and not closes_files(plan)
        blocks = take_turns(read_lane, taken[1:] - taken[:-1], labels, in_parallel)
        return numbered_pools(plan, blocks, first)

    def arrange(self, records: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
        """The order in which to use the records of pool `rng.part`, which come label by label."""
        order, weights = self._plan.order, self._weights
        taken = self._taken(rng.of_part(0), pool_edges(self._plan)[rng.part : rng.part + 2])
        places = tf.range(tf.size(records, tf.int64))
        labels = tf.searchsorted(tf.cumsum(taken[1] - taken[0]), places, side="right")
        # Pacing by weight keeps full batches exact where the pool ends in a short one.
        paces = weights if order.batch_size % sum(weights) == 0 else None
        return spread(labels, paces, rng if order.shuffle else None)

    def _taken(self, rng: StatelessRng, edges: tf.Tensor) -> tf.Tensor:
        """[edges, labels]: each label's place at each of these places in the host's share."""
        plan = self._plan
        if plan.order.label_mix and plan.order.shuffle:
            first = rng.pass_number * (plan.examples - plan.left_out) + plan.share_start
        else:
            first = share_start(plan, rng)
        return apportion(first + edges, self._weights, tf.experimental.numpy)

    def _read(
        self, rng: StatelessRng, label: tf.Tensor, start: tf.Tensor, count: tf.Tensor
    ) -> Dataset:
        """Vectors with `count` or more records of one label, from record `start`, going round."""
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
