"""Plans one epoch of a split: its labels, shards, number of steps and shuffle pool size."""

import bisect
import itertools
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tfrecord_io.dataset_files import PathLike, join
from tfrecord_io.loading.checks import as_list, check_choice, invalid, whole_weights
from tfrecord_io.loading.options import Order
from tfrecord_io.manifest import MANIFEST_NAME, Manifest, Shard
from tfrecord_io.schema import HELD_OUT_NAME, TRAINING_NAME

#: A pool is the records that are shuffled or sorted together. Shards are stored shuffled, so a
#: larger one would cost memory and gain little.
POOL_BYTES = 32 * 2**20
POOL_RECORDS = 16_384


@dataclass(frozen=True)
class Source:
    """Shards that are read as one stream: a mixed split, or one label of a by-label split."""

    shards: tuple[Shard, ...]
    weight: int = 1  # its share of a pass, relative to the other sources

    @property
    def examples(self) -> int:
        return sum(shard.examples for shard in self.shards)


@dataclass(frozen=True)
class EpochPlan:
    """What one host reads in an epoch. Every host computes the same numbers."""

    sources: tuple[Source, ...]  # their shards' paths are whole, not relative
    order: Order
    compressed: bool
    round_size: int | None = None  # set only where batches are to be made of whole rounds
    record_bytes: int = 1  # an estimate, uncompressed
    manifest_path: str = ""

    @cached_property
    def shards(self) -> list[Shard]:
        return [shard for source in self.sources for shard in source.shards]

    @cached_property
    def examples(self) -> int:
        return sum(source.examples for source in self.sources)

    @property
    def steps(self) -> int:
        return self.order.steps(self.examples)

    @property
    def share(self) -> int:
        """The number of examples that this host reads in an epoch.

        A single host with no `label_mix` reads all of them, even if it then drops a remainder. That
        is cheaper than skipping into a shard to drop different examples each time.
        """
        if self.order.num_hosts == 1 and not self.order.label_mix:
            return self.examples
        return self._examples_before(self.order.host_index + 1) - self.share_start

    @property
    def share_start(self) -> int:
        return self._examples_before(self.order.host_index)

    def _examples_before(self, host: int) -> int:
        """Returns the size of the earlier hosts' shares."""
        order = self.order
        full, rest = divmod(self.examples - order.left_out(self.examples), order.step_size)
        if order.pad_last_batch:  # the first hosts take the rest, which keeps rounds whole
            return host * full * order.batch_size + min(host * order.batch_size, rest)
        return host * full * order.batch_size + host * rest // order.num_hosts

    @property
    def short_batches(self) -> list[int]:
        """The sizes of the batches that follow this host's full ones.

        The last batch takes rows from the one before, if it would lack one for each replica. Under
        `pad_last_batch` it may be empty instead.
        """
        order, size = self.order, self.order.batch_size
        if (last := self.share - (self.steps - 1) * size) >= size:
            return []
        lacking = 0 if order.pad_last_batch else (order.replicas or 1) - last
        return [size - lacking, last + lacking] if lacking > 0 else [last]

    @property
    def pool_size(self) -> int:
        """The records shuffled together: a whole number of batches, and at least two."""
        records = min(POOL_RECORDS, POOL_BYTES // self.record_bytes)
        return max(2, records // self.order.batch_size) * self.order.batch_size

    @property
    def pool_sizes(self) -> list[int]:
        """The number of records in each pool. The last pool includes the short batch."""
        rest = self.share % self.order.batch_size
        full, short = divmod(self.share - rest, self.pool_size)
        sizes = [short] * (short > 0 or not full) + [self.pool_size] * full
        # A host that gets only filler still needs a record to make it of.
        sizes[-1] += rest if self.share else 1
        return sizes

    def locate(self, step: int) -> tuple[int, int]:
        """Returns the pool that a step of an epoch falls in, and the batch within that pool."""
        batches = [size // self.order.batch_size for size in self.pool_sizes[:-1]]
        firsts = [0, *itertools.accumulate(batches)]
        pool = bisect.bisect_right(firsts, step) - 1
        return pool, step - firsts[pool]


def choose_split(manifest: Manifest, name: str | None, order: Order) -> tuple[str, Order]:
    """Returns the name of the split to read, and `order` with `shuffle` settled for that split."""
    name = manifest.training_split if name is None else name
    check_choice("split", name, manifest.splits)
    if not manifest.splits[name].examples:
        filled = [other for other, entry in manifest.splits.items() if entry.examples]
        raise invalid("split", name, f"It has no examples. These splits have examples: {filled}.")
    if order.shuffle is None:
        # Where no name says which splits are held out, as with `signal` and `noise`, none is.
        has_roles = any(
            r.fullmatch(n) for r in (TRAINING_NAME, HELD_OUT_NAME) for n in manifest.splits
        )
        is_training = name == manifest.training_split or not has_roles
        order = replace(order, shuffle=is_training and not manifest.in_input_order)
    return name, order


def check_steps(order: Order, name: str, examples: int) -> None:
    """Raises ValueError if an epoch would have no batches, or an empty batch."""
    if not (steps := order.steps(examples)) and order.drops_remainder:
        advice = (
            f"Only full batches are used, and the {examples} examples of {name!r} don't fill one "
            f"on each of {order.num_hosts} host(s). Give a smaller batch_size, or "
            "pad_last_batch=True."
        )
        raise invalid("batch_size", order.batch_size, advice)
    if steps * order.step_size < examples - order.left_out(examples):
        advice = (
            f"The {examples} examples of {name!r} are too few to give each of {order.all_replicas} "
            f"hosts or replicas a row in each of {steps + 1} step(s). Give pad_last_batch=True."
        )
        raise invalid("batch_size", order.batch_size, advice)


def say_what_is_left_out(order: Order, examples: int) -> None:
    """Prints a notice if examples are dropped so that hosts or replicas take equal batches."""
    is_asked_for = order.drop_remainder and order.num_hosts == 1
    goes_on = order.label_mix and order.shuffle  # from where it stopped, and so loses nothing
    if (left_out := order.left_out(examples)) and not (is_asked_for or goes_on):
        print(
            f"tfrecord_io: an epoch is {order.steps(examples)} full steps of {order.step_size}. "
            f"That leaves out {left_out} of {examples} examples, "
            f"{'different ones each epoch' if order.shuffle else 'the same in every epoch'}. "
            "pad_last_batch=True keeps them.",
            file=sys.stderr,
        )


def plan_epoch(path: PathLike, manifest: Manifest, name: str | None, order: Order) -> EpochPlan:
    name, order = choose_split(manifest, name, order)
    split = manifest.splits[name]
    shards = tuple(
        replace(shard, path=join(path, shard.path), index=shard.index and join(path, shard.index))
        for shard in split.shards
    )
    if manifest.shard_layout == "by-label":
        sources = label_sources(shards, order)
    elif option := order.label_option:
        advice = "It needs indexed=True, or a dataset built with --shard-layout by-label."
        raise invalid(option, getattr(order, option), advice)
    else:
        sources = (Source(shards),)
    check_steps(order, name, sum(source.examples for source in sources))
    round_size = _usable_round_size(manifest, split.round_size, order)
    is_gzip = manifest.compression == "gzip"
    return EpochPlan(sources, order, is_gzip, round_size, manifest_path=join(path, MANIFEST_NAME))


def _usable_round_size(manifest: Manifest, size: int | None, order: Order) -> int | None:
    is_usable = manifest.has_single_labels and order.shuffle and not order.bucket_by_length
    return size if size and is_usable and order.batch_size % size == 0 else None


def label_sources(shards: tuple[Shard, ...], order: Order) -> tuple[Source, ...]:
    """Groups the shards of a by-label split into a source for each label in use."""
    by_label: dict[str, list[Shard]] = {}
    for shard in shards:
        by_label.setdefault(str(shard.label), []).append(shard)
    counts = {label: sum(shard.examples for shard in own) for label, own in by_label.items()}
    weights = label_weights(counts, order)
    return tuple(Source(tuple(by_label[label]), weight) for label, weight in weights.items())


def label_weights(counts: dict[str, int], order: Order) -> dict[str, int]:
    """Returns the labels to read, in the order of `counts`, with weights in lowest terms."""
    chosen = set(counts if order.labels is None else map(str, as_list(order.labels)))
    for label in sorted(chosen - counts.keys()):
        check_choice("labels", label, counts)
    counts = {label: count for label, count in counts.items() if label in chosen}
    if order.label_mix is None:
        factor = math.gcd(*counts.values())
        return {label: count // factor for label, count in counts.items()}
    if not isinstance(order.label_mix, Mapping):
        return dict.fromkeys(counts, 1)
    given = {str(label): weight for label, weight in order.label_mix.items()}
    for label in sorted(given.keys() - counts.keys()):
        check_choice("label_mix key", label, counts)
    if order.labels is not None and (unweighted := sorted(chosen - given.keys())):
        raise invalid("label_mix", order.label_mix, f"It has no weight for {unweighted}.")
    used = [label for label in counts if given.get(label)]
    return dict(zip(used, whole_weights([given[label] for label in used]), strict=True))
