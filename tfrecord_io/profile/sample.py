"""The examples that a profile is made from: all of a small split, and a sample of a large one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.dataset_files import join
from tfrecord_io.errors import DatasetError
from tfrecord_io.indexed.shards.indexing import read_columns
from tfrecord_io.indexed.shards.stored import check_size, unpacking
from tfrecord_io.manifest import Manifest, Shard, Split
from tfrecord_io.schema import Feature

MOST_EXAMPLES = 100_000  # of each split
_MOST_BYTES = 150 << 20  # of decoded values, in all splits together
_MOST_VALUES = 2_000_000  # of one channel in one split
_GZIP_RATIO = 4  # by about which records grow when they are unpacked
_LEAST_READ = 1 << 16

#: Is told a stage's name, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Sample:
    """The examples of all splits, end to end."""

    manifest: Manifest
    rows: dict[str, slice]  # the examples of each split
    values: dict[str, np.ndarray]  # by feature: [examples, ...], or for a sequence [steps, ...]
    bounds: dict[str, np.ndarray]  # by feature: where each example starts, and the last one ends

    @property
    def training(self) -> slice:
        return self.rows[self.manifest.training_split]

    @property
    def held_out(self) -> list[str]:
        """The names of the other splits that have examples."""
        others = (name for name in self.rows if name != self.manifest.training_split)
        return [name for name in others if self.size(name)]

    def size(self, split: str) -> int:
        return self.rows[split].stop - self.rows[split].start

    def distinct(self, split: str, *roles: str) -> int | None:
        """Counts the combinations of the features with these roles; None if there is no such."""
        features = self.manifest.features.items()
        names = [name for name, each in features if each.role in roles and not each.shape]
        columns = (map(str, self.values[name][self.rows[split]].tolist()) for name in names)
        return len(set(zip(*columns, strict=True))) if names else None


def read_sample(folder: str, manifest: Manifest, progress: Progress) -> Sample:
    """Takes the same share of every shard of a split. Raises DatasetError for a damaged one."""
    features, splits = manifest.features, manifest.splits
    shares = [pair for split in splits.values() for pair in _shares(split, manifest)]
    values = {name: [_no_values(each)] for name, each in features.items()}
    lengths = {name: [np.zeros(0, np.int64)] for name in features}
    for done, (shard, wanted) in enumerate(shares):
        progress("Reading shards", done, len(shares))
        for columns, is_kept in _blocks(join(folder, shard.path), shard, wanted, manifest):
            for name, column in columns.items():
                if features[name].is_sequence:
                    values[name].append(column.values[np.repeat(is_kept, column.lengths)])
                    lengths[name].append(column.lengths[is_kept])
                else:
                    values[name].append(column[is_kept])
    ends = bounds_of(np.array([_wanted(split, manifest) for split in splits.values()])).tolist()
    one_each = np.arange(ends[-1] + 1)
    return Sample(
        manifest,
        rows=dict(zip(splits, map(slice, ends, ends[1:]), strict=True)),
        values={name: np.concatenate(values.pop(name)) for name in features},
        bounds={
            name: bounds_of(np.concatenate(lengths[name])) if each.is_sequence else one_each
            for name, each in features.items()
        },
    )


def _wanted(split: Split, manifest: Manifest) -> int:
    """Returns how many examples of a split to read."""
    decoded, longest = 0.0, 1.0
    for name, feature in manifest.features.items():
        found = manifest.lengths.get(name)
        steps = np.dot(found.edges[1:], found.counts) / max(sum(found.counts), 1) if found else 1
        decoded += steps * feature.width * {"float32": 4, "string": 48}.get(feature.dtype, 8)
        longest = max(longest, steps * feature.width / (len(feature.channels) or 1))
    stored = sum(shard.bytes for shard in split.shards) / max(split.examples, 1)
    size = max(decoded, stored * (_GZIP_RATIO if manifest.compression == "gzip" else 1), 1)
    fitting = int(min(_MOST_BYTES / max(len(manifest.splits), 2) / size, _MOST_VALUES / longest))
    return min(split.examples, MOST_EXAMPLES, max(fitting, 1))


def _shares(split: Split, manifest: Manifest) -> Iterator[tuple[Shard, int]]:
    """Yields each shard that is read, and how many of its examples."""
    wanted, passed, taken = _wanted(split, manifest), 0, 0
    for shard in split.shards:
        passed += shard.examples
        if share := passed * wanted // split.examples - taken:
            taken += share
            yield shard, share


def _blocks(
    file: str, shard: Shard, wanted: int, manifest: Manifest
) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """Yields a shard's columns, a block at a time, each with a mask of the examples to keep.

    The start of a shuffled shard is a fair sample. Any other is sampled at even distances.
    """
    among = shard.examples if manifest.in_input_order else wanted
    most, done = max(shard.bytes * among // shard.examples, _LEAST_READ), 0

    def all_blocks() -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        check_size(file, shard.bytes)
        with unpacking(file, shard, manifest.compression) as read:
            yield from read_columns(lambda size: read(min(size, most)), manifest, file)

    for sizes, columns in all_blocks():
        numbers = np.arange(done, done := done + len(sizes))
        yield columns, (numbers < among) & (numbers * wanted % among < wanted)
        if among <= done and among < shard.examples:
            return
    if done != shard.examples:
        raise DatasetError(f"{file} has {done:,} records, and should have {shard.examples:,}.")


def _no_values(feature: Feature) -> np.ndarray:
    shape = [size for size in feature.shape if size is not None]
    return np.zeros((0, *shape), object if feature.dtype == "string" else feature.dtype)
