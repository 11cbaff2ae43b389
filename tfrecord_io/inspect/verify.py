"""Checks every byte of a dataset against its manifest, a few megabytes at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from tfrecord_io.codec.index import ShardIndex
from tfrecord_io.dataset_files import (
    EDITED,
    PathLike,
    check_files,
    is_folder,
    join,
    open_binary,
    read_index,
    read_vocabulary,
)
from tfrecord_io.errors import DatasetError
from tfrecord_io.indexed.shards.indexing import make_index
from tfrecord_io.indexed.shards.stored import check_size, unpacking
from tfrecord_io.manifest import MANIFEST_NAME, Manifest, Shard, Split


def problems(folder: PathLike, manifest: Manifest) -> Iterator[str]:
    """Yields a sentence for each fault in the dataset, naming the file."""
    named: set[str] = set()

    def check(relative: str, faults: Callable[..., Iterable[str]], *more: object) -> Iterator[str]:
        path = join(folder, relative)
        try:
            found = [f"{path} {fault}." for fault in faults(path, *more)]
        except DatasetError as error:
            found = [str(error)]
        if found:
            named.add(relative)
        yield from found

    yield from check(MANIFEST_NAME, lambda _: manifest.miscounts())
    if manifest.is_edited:
        yield f"{join(folder, MANIFEST_NAME)} {EDITED}."
    for name, split in manifest.splits.items():
        labels: Counter[int] = Counter()
        scanned = 0
        for shard in split.shards:
            try:
                index = _scan(join(folder, shard.path), shard, manifest)
            except DatasetError as error:
                yield str(error)
                index = None
            if shard.index:
                yield from check(shard.index, _index_faults, shard, index)
            if index and index.labels is not None:
                scanned += shard.examples
                labels.update(dict(enumerate(np.bincount(index.labels).tolist())))
        if scanned == split.examples:  # or else a shard has been named
            yield from check(MANIFEST_NAME, _label_faults, manifest, name, split, labels)
    if manifest.rejects:
        yield from check(manifest.rejects, _rejects_faults, sum(manifest.rejected_by.values()))
    if manifest.transform:
        yield from check(manifest.transform.path, _folder_faults)
    for vocabulary in dict.fromkeys(manifest.vocabularies.values()):
        yield from check(vocabulary, _vocabulary_faults)
    for tokenizer in dict.fromkeys(each.path for each in manifest.tokenizers.values()):
        yield from check(tokenizer, _object_faults)
    for settled in manifest.settled_folders:
        for name in ("columns.json", "carried.json"):
            yield from check(f"{settled}/{name}", _object_faults)
    for path in sorted(manifest.checksums.keys() - named):
        try:
            check_files(folder, manifest, path)
        except DatasetError as error:
            yield str(error)


def _scan(path: str, shard: Shard, manifest: Manifest) -> ShardIndex:
    """Reads a shard through, and returns its index. Raises DatasetError for its first fault."""
    with unpacking(path, shard, manifest.compression) as read:
        index = make_index(read, shard, manifest, path)
    check_size(path, shard.bytes)
    return index


def _index_faults(path: str, shard: Shard, scanned: ShardIndex | None) -> Iterator[str]:
    stored = read_index(path, shard, client=True).arrays()
    true = scanned.arrays() if scanned else stored
    for name in sorted(stored.keys() | true.keys()):
        if not np.array_equal(stored.get(name, ()), true.get(name, ())):
            yield f"has other {name} than the records of its shard"


def _label_faults(
    path: str, manifest: Manifest, name: str, split: Split, found: Counter[int]
) -> Iterator[str]:
    for index, label in enumerate(manifest.label.classes if manifest.label else ()):
        if (listed := split.label_counts.get(label, 0)) != found[index]:
            yield f'gives "{name}" {listed:,} of "{label}", but it holds {found[index]:,}'


def _rejects_faults(path: str, expected: int) -> Iterator[str]:
    with open_binary(path, client=True) as file:
        count = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    if count != expected:
        yield f"lists {count:,} rejects, and should list {expected:,}"


def _folder_faults(path: str) -> Iterator[str]:
    if not is_folder(path, client=True):
        yield "is missing"


def _vocabulary_faults(path: str) -> Iterable[str]:
    read_vocabulary(path)
    return ()


def _object_faults(path: str) -> Iterator[str]:
    with open_binary(path, client=True) as file, suppress(ValueError, RecursionError):
        if isinstance(json.loads(file.read()), dict):
            return
    yield "is not a whole JSON object"
