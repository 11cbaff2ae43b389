"""Chooses the shards for `labels` and `label_mix`, and groups their examples by label."""

from collections import Counter

import numpy as np

from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.indexed.order.histogram import group_by
from tfrecord_io.indexed.order.sampler import Strata
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.epoch_plan import label_sources, label_weights
from tfrecord_io.loading.options import Order
from tfrecord_io.manifest import Manifest, Shard, Split

_COUNTED_AT_ONCE = 1 << 18  # `bincount` makes a copy with eight bytes for each


def choose_shards(manifest: Manifest, split: Split, order: Order) -> list[Shard]:
    """Returns the shards to read. In a by-label split, those of the labels in use, by label."""
    if (option := order.label_option) and not manifest.label:
        raise invalid(option, getattr(order, option), "This dataset has no label.")
    if manifest.shard_layout == "mixed":
        return list(split.shards)
    return [shard for source in label_sources(split.shards, order) for shard in source.shards]


def find_strata(manifest: Manifest, split: Split, order: Order, reader: Reader) -> Strata:
    """Returns a stratum for each label in use. `reader` has the shards of `choose_shards`."""
    if manifest.shard_layout == "by-label":
        sources = label_sources(split.shards, order)
        counts, shares = np.array([(each.examples, each.weight) for each in sources]).T
        return Strata(bounds_of(counts)[:-1], counts, shares)
    if not (manifest.label and reader.labels is not None and (order.shuffle or order.label_option)):
        return Strata.single(len(reader))
    labels, classes = reader.labels, manifest.label.classes
    if reader.label_counts is not None:
        labels = _rarest(labels, reader.label_counts, manifest)
    parts = np.split(labels, range(_COUNTED_AT_ONCE, len(labels), _COUNTED_AT_ONCE))
    counts = np.sum([np.bincount(p.astype(np.int64), minlength=len(classes) + 1) for p in parts], 0)
    starts, members = bounds_of(counts)[:-1], np.empty(len(labels), np.uint32)
    group_by(labels, starts.copy(), members)
    if order.label_option:
        number = {name: n for n, name in enumerate(classes) if counts[n]}
        weights = label_weights({name: int(counts[n]) for name, n in number.items()}, order)
        used = np.array([number[name] for name in weights])
        return Strata(starts[used], counts[used], np.array(list(weights.values())), members)
    used = np.flatnonzero(counts)
    return Strata(starts[used], counts[used], counts[used] // np.gcd.reduce(counts), members)


def _rarest(labels: np.ndarray, sizes: np.ndarray, manifest: Manifest) -> np.ndarray:
    """Returns each example's rarest label, as the build counted it, or len(classes) if none."""
    classes = manifest.label.classes if manifest.label else ()
    totals: Counter[str] = Counter()
    for split in manifest.splits.values():
        totals.update(split.label_counts_before_balancing or split.label_counts)
    narrow = np.min_scalar_type(len(classes))
    by_rarity = np.argsort([totals[name] for name in classes], kind="stable").astype(narrow)
    rarest, has_any = np.full(len(sizes), len(classes), narrow), sizes > 0
    rarity = np.argsort(by_rarity).astype(narrow)[labels]
    rarest[has_any] = by_rarity[np.minimum.reduceat(rarity, bounds_of(sizes)[:-1][has_any])]
    return rarest
