"""Builds a shard's index from its records, and checks an index that was read."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tfrecord_io.codec.index import ShardIndex
from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.codec.records import FRAME_OVERHEAD, DamagedRecords, read_records
from tfrecord_io.errors import DatasetError
from tfrecord_io.indexed.shards.decoder import Decoder
from tfrecord_io.manifest import Manifest, Shard


def make_index(
    read: Callable[[int], bytes], shard: Shard, manifest: Manifest, origin: str
) -> ShardIndex:
    """Returns the index of the unpacked bytes that `read` gives.

    Raises DatasetError, naming `origin`, unless they are the shard's number of valid records, each
    with the manifest's features.
    """
    label = manifest.label.feature if manifest.label else None
    sequences = [name for name, feature in manifest.features.items() if feature.is_sequence]
    empty = np.zeros(0, np.int64)
    sizes, labels, lengths = [empty], [empty], {name: [empty] for name in sequences}
    for frame_sizes, columns in read_columns(read, manifest, origin):
        sizes.append(frame_sizes)
        for name in sequences:
            lengths[name].append(columns[name].lengths.copy())
        if label is not None:
            labels.append(columns[label].values if label in sequences else columns[label].copy())
    if (done := sum(map(len, sizes))) != shard.examples:
        raise DatasetError(f"{origin} has {done:,} records, and should have {shard.examples:,}.")
    joined = {name: np.concatenate(parts) for name, parts in lengths.items()}
    label_bounds = bounds_of(joined.pop(label)) if label in joined else None
    all_labels = None if label is None else np.concatenate(labels)
    index = ShardIndex(bounds_of(np.concatenate(sizes)), all_labels, label_bounds, joined)
    check_index(index, shard, manifest, origin)
    return index


def read_columns(
    read: Callable[[int], bytes], manifest: Manifest, origin: str
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Yields the frame sizes and the features of a few megabytes of records at a time."""
    decoder, done = Decoder(manifest.features), 0
    try:
        for frames in read_records(read):
            blame = partial(_blame, origin, done)
            yield np.diff(frames.offsets), decoder.columns(frames.data, frames.offsets, blame)
            done += len(frames)
    except DamagedRecords as damage:
        raise DatasetError(f"{origin} {damage}.") from None


def check_index(index: ShardIndex, shard: Shard, manifest: Manifest, origin: str) -> None:
    """Raises DatasetError, naming `origin`, unless compiled code can rely on the index."""
    if fault := next(_faults(index, shard, manifest), None):
        raise DatasetError(f"{origin} {fault}.")


def _faults(index: ShardIndex, shard: Shard, manifest: Manifest) -> Iterator[str]:
    label = manifest.label.feature if manifest.label else None
    sequences = {name for name, feature in manifest.features.items() if feature.is_sequence}
    if (
        index.lengths.keys() != sequences - {label}
        or (index.labels is None) != (label is None)
        or (index.label_bounds is None) == (label in sequences)
    ):
        yield "has different features from the manifest"
    for bounds, least in ((index.offsets, FRAME_OVERHEAD), (index.label_bounds, 0)):
        if bounds is not None and not _ascends(bounds, least):
            yield "has records that overlap"
    if manifest.label and index.labels is not None:
        lowest, highest = index.labels.min(initial=0), index.labels.max(initial=0)
        if len(index.labels) and not 0 <= lowest <= highest < len(manifest.label.classes):
            yield "has a label that is not among the manifest's classes"
        if shard.label is not None:
            own = index.labels == manifest.label.classes.index(shard.label)
            if own.sum() != shard.examples:
                yield (
                    f'has examples that are not of class "{shard.label}", though the manifest says '
                    "that all are"
                )


def _ascends(bounds: np.ndarray, least: int) -> bool:
    before, after = bounds[:-1], bounds[1:]
    return bool(bounds[0] == 0 and (after >= before).all() and (after - before >= least).all())


def _blame(origin: str, done: int, row: int, fault: str) -> DatasetError:
    return DatasetError(f"{origin} {fault} record {done + row + 1:,}.")
