"""Reads one epoch of a mixed split, as shuffled stretches of which each host takes a part.

Any place in that order can be found by arithmetic, so a resumed run starts at its own pool.
"""

import math

import tensorflow as tf

from tfrecord_io.loading.epoch_plan import EpochPlan
from tfrecord_io.streaming import stretches
from tfrecord_io.streaming.elements import Parser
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
from tfrecord_io.streaming.stretches import Dataset, read_blocks, window

#: The shards' partial rounds make whole ones only when taken together. Where finding them means
#: reading every shard through, several hosts do so only up to this size, in about a second.
SHARED_READ_BYTES = 256 * 2**20

#: Enough to hide the latency of a disk or a store, and to give a pool new company in each pass.
_READ_AT_ONCE = stretches.MOST_OPEN_REMOTE_FILES
#: A lane that can't seek wastes half a shard, on average, to reach its start.
_SHARDS_PER_LANE = 3


class MixedLayout:
    def __init__(self, plan: EpochPlan, parser: Parser) -> None:
        seeks = stretches.can_seek(plan)
        is_large = plan.examples * plan.record_bytes > SHARED_READ_BYTES
        regroups = seeks or plan.order.num_hosts == 1 or not is_large
        self._plan, self._parser = plan, parser
        self._stretches = stretches.cut_stretches(plan, (regroups and plan.round_size) or 1)
        # Short stretches are read whole, several at a time. Long ones are read in lanes.
        self._is_short = seeks and not stretches.is_remote(plan)
        lanes = min(_READ_AT_ONCE, math.ceil(len(self._stretches.table) / _SHARDS_PER_LANE))
        self._lanes = max(1, lanes) if plan.order.shuffle and not self._is_short else 1
        self._regrouped = self._regroup() if len(self._stretches.partial_rounds) else None

    def pools(self, rng: StatelessRng, first: tf.Tensor) -> Dataset:
        """Returns the numbered pools of an epoch, from number `first` on."""
        plan, unit = self._plan, self._plan.round_size or 1
        table = tf.constant(self._stretches.table)
        if plan.order.shuffle:
            table = tf.gather(table, rng.permutation(Use.STRETCHES, len(self._stretches.table)))
        # On the circle of a pass, the regrouped partial rounds follow the `whole` other records.
        whole = int(self._stretches.table[:, stretches.COUNT].sum())
        start, edges = share_start(plan, rng), pool_edges(plan)

        def loose_before(place: tf.Tensor) -> tf.Tensor:
            laps, rest = place // plan.examples, place % plan.examples
            return laps * (plan.examples - whole) + tf.nn.relu(rest - whole)

        # A host reads those of its share last, wherever on the circle they are.
        loose = loose_before(start + edges[-1]) - loose_before(start)
        own = tf.minimum(edges[first:], edges[-1] - loose)
        # Rounded up, since a host with only filler to give reads one record and no whole round.
        taken = apportion(-(-own // unit), [1] * self._lanes) * unit
        starts = tf.minimum(start, whole) + tf.cumsum(taken[-1], exclusive=True) + taken[0]

        def read_lane(lane: tf.Tensor) -> Dataset:
            rows = window(table, starts[lane] % max(whole, 1), (taken[-1] - taken[0])[lane])
            if not self._is_short:
                return read_blocks(plan, rows, max(1, plan.pool_size // 32))
            block = self._stretches.longest + 1
            return read_blocks(plan, rows, block, at_once=_READ_AT_ONCE, buffer_bytes=2**16)

        blocks = take_turns(read_lane, taken[1:] - taken[:-1], self._lanes, in_parallel=True)
        if self._regrouped is not None:
            places = loose_before(start) + tf.range(edges[first] - own[0], loose)
            wanted = self._regrouped.take(tf.minimum(tf.size(places, tf.int64), 1))
            places %= plan.examples - whole
            blocks = blocks.concatenate(wanted.map(lambda records: tf.gather(records, places)))
        return numbered_pools(plan, blocks, first)

    def arrange(self, records: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
        """Returns the order in which to use the records of pool `rng.part`."""
        order = self._plan.order
        if not order.shuffle:
            return tf.range(tf.size(records))
        if self._parser.label is None or order.bucket_by_length:
            return rng.permutation(Use.RECORDS, tf.size(records))
        # At one pace, whole rounds come first, and what a shard's end left over comes last.
        paces = [1] * self._parser.selection.classes if self._plan.round_size else None
        return spread(self._parser.read_labels(records), paces, rng)

    def _regroup(self) -> Dataset:
        """Returns one cached vector with all shards' partial rounds, arranged as whole rounds."""
        rows = self._stretches.partial_rounds
        blocks = read_blocks(self._plan, rows, self._plan.round_size or 1, at_once=_READ_AT_ONCE)
        # One more than there are, so that the one vector comes only once reading has ended.
        records = blocks.rebatch(int(rows[:, stretches.COUNT].sum()) + 1)
        rounds = records.map(
            lambda r: tf.gather(r, spread(self._parser.read_labels(r), None, None))
        )
        # Asking for two elements reaches the end, without which the cache would be dropped.
        return rounds.cache().batch(2).unbatch()
