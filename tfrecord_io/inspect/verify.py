"""Check every byte of a dataset against its manifest, a few megabytes at a time."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import google_crc32c
from isal import igzip, isal_zlib

from tfrecord_io.codec.records import DamagedRecords, read_records
from tfrecord_io.dataset_files import PathLike, file_size, join, open_binary
from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import MANIFEST_NAME, Manifest, Shard
from tfrecord_io.storage import tensorflow_file_system


def problems(folder: PathLike, manifest: Manifest) -> Iterator[str]:
    """A sentence for each thing that is wrong, naming the file. A sound dataset gives none."""

    def check(relative: str, faults: Callable[..., Iterator[str]], *more: object) -> Iterator[str]:
        path = join(folder, relative)
        try:
            yield from (f"{path} {fault}." for fault in faults(path, *more))
        except DatasetError as error:
            yield str(error)

    yield from check(MANIFEST_NAME, lambda _: _count_faults(manifest))
    for split in manifest.splits.values():
        for shard in split.shards:
            yield from check(shard.path, _shard_faults, shard, manifest.compression)
    if manifest.rejects:
        yield from check(manifest.rejects, _rejects_faults, sum(manifest.rejected_by.values()))
    if manifest.transform:
        yield from check(manifest.transform.path, _transform_faults)
        for vocabulary in manifest.transform.vocabularies.values():
            yield from check(vocabulary, _vocabulary_faults)


def _count_faults(manifest: Manifest) -> Iterator[str]:
    counts = manifest.accounting
    left = counts.read - counts.rejected - counts.filtered - counts.dropped + counts.repeated
    stored = sum(split.examples for split in manifest.splits.values())
    if not left == counts.written == stored:
        yield (
            f"says that {counts.written:,} examples were written, but its accounting leaves "
            f"{left:,} and its splits hold {stored:,}"
        )
    one_label = manifest.label and not manifest.features[manifest.label.feature].is_sequence
    for name, split in manifest.splits.items():
        sums = {"shards": sum(shard.examples for shard in split.shards)}
        if one_label:
            sums["labels"] = sum(split.label_counts.values())
        for part, total in sums.items():
            if total != split.examples:
                yield f'gives "{name}" {split.examples:,} examples, but its {part} hold {total:,}'


class _Checksummed(io.RawIOBase):
    """A stream that keeps the checksum of what has been read from it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.crc32c = 0

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self.crc32c = google_crc32c.extend(self.crc32c, data)
        buffer[: len(data)] = data
        return len(data)


def _shard_faults(path: str, shard: Shard, compression: str) -> Iterator[str]:
    if (size := file_size(path)) != shard.bytes:
        yield f"has {size:,} bytes, and should have {shard.bytes:,}"
    with open_binary(path) as file:
        stored = _Checksummed(file)
        stream = igzip.open(stored) if compression == "gzip" else stored
        try:
            count = sum(map(len, read_records(stream.read)))
        except DamagedRecords as damage:
            yield str(damage)
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            yield f"can't be unpacked: {error}"
        else:
            if count != shard.examples:
                yield f"has {count:,} records, and should have {shard.examples:,}"
            if stored.crc32c != shard.crc32c:
                yield f"has checksum {stored.crc32c}, and should have {shard.crc32c}"


def _rejects_faults(path: str, expected: int) -> Iterator[str]:
    with open_binary(path) as file:
        count = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    if count != expected:
        yield f"lists {count:,} rejects, and should list {expected:,}"


def _transform_faults(path: str) -> Iterator[str]:
    if not tensorflow_file_system(path).is_folder(path):
        yield "is missing"


def _vocabulary_faults(path: str) -> Iterator[str]:
    with open_binary(path) as file, suppress(ValueError):
        if isinstance(json.loads(file.read()), list):
            return
    yield "is not a whole JSON list"
