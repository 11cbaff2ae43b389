"""Provides each shard as an uncompressed local file with an index, using a cache if needed."""

import fcntl
import os
import uuid
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from tfrecord_io.codec.index import INDEX_SUFFIX, ShardIndex
from tfrecord_io.dataset_files import PathLike, join, read_index, read_manifest
from tfrecord_io.errors import DatasetError, MissingFileError, needing_libraries
from tfrecord_io.indexed.shards.indexing import check_index, make_index
from tfrecord_io.indexed.shards.stored import check_size, unpacking
from tfrecord_io.loading.checks import invalid
from tfrecord_io.manifest import Manifest, Shard
from tfrecord_io.storage import is_url
from tfrecord_io.storage.local import if_supported, lock

_AT_ONCE = 4  # shards that are copied or indexed side by side
_BLOCK = 4 << 20
_FOR_A_COPY = "It is a cached copy: delete it, and it will be made again."
_FOR_A_SHARD = "`python -m tfrecord_io verify` lists all the damaged files."


@dataclass(frozen=True)
class LocalShard:
    """An uncompressed local shard. `advice` is shown to the user if it is damaged."""

    path: str
    index: ShardIndex
    advice: str


@dataclass(frozen=True)
class Location:
    """A dataset's folder, and the cache folder for copies of its shards. Both are absolute."""

    folder: str
    manifest: Manifest
    cache: str | None

    @classmethod
    def of(cls, path: PathLike, cache: PathLike | None) -> "Location":
        """Reads the manifest. Raises ValueError unless `cache` suits the dataset."""
        with needing_libraries("The indexed loader"):
            import numba  # noqa: F401

        manifest = read_manifest(path, client=True)
        if cache is not None and (not isinstance(cache, str | os.PathLike) or is_url(str(cache))):
            raise invalid("cache", cache, "Give a local folder.")
        location = cls(join(path, ""), manifest, None if cache is None else join(cache, ""))
        if cache is None and location._needs_copies:
            kind = "remote" if is_url(location.folder) else "gzipped"
            advice = f"These shards are {kind}. Give a local folder for uncompressed copies."
            raise invalid("cache", None, advice)
        return location

    def local_shards(self, shards: Sequence[Shard]) -> list[LocalShard]:
        """Returns the shards as local files. Raises DatasetError for a missing or bad file."""
        if not self._needs_copies and all(shard.index for shard in shards):
            return list(map(self._local, shards))
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            # Processes that start together each take the shards that no other is working on.
            list(pool.map(partial(self._fill_cache, wait=False), shards))
            return list(pool.map(self._local, shards))
        finally:
            pool.shutdown(cancel_futures=True)

    @property
    def _needs_copies(self) -> bool:
        return is_url(self.folder) or self.manifest.compression == "gzip"

    @cached_property
    def _schema(self) -> str:
        """A checksum of the features' shapes and the label, on which an index also depends."""
        features, label = self.manifest.features, self.manifest.label
        shapes = [(name, each.shape) for name, each in features.items()], label and label.feature
        return f"{zlib.crc32(repr(shapes).encode()):08x}"

    def _local(self, shard: Shard) -> LocalShard:
        path = join(self.folder, shard.path)
        if not self._needs_copies:
            check_size(path, shard.bytes)
        if not (copy := self._fill_cache(shard, wait=True)):
            index = self._given_index(shard) or self._scan(shard, path)
        else:
            with _advising(_FOR_A_COPY):
                index = self._read_index(copy + INDEX_SUFFIX, shard)
        if copy and self._needs_copies:
            with _advising(_FOR_A_COPY):
                check_size(copy, int(index.offsets[-1]))
            return LocalShard(copy, index, _FOR_A_COPY)
        if index.offsets[-1] != shard.bytes:
            raise DatasetError(f"The index of {path} belongs to a file of a different size.")
        return LocalShard(path, index, _FOR_A_SHARD)

    def _fill_cache(self, shard: Shard, wait: bool) -> str | None:
        """Caches a shard's copy or index, if it needs either, and returns the copy's path."""
        if self.cache is None or (shard.index and not self._needs_copies):
            return None
        # The name follows from the content, so one cache serves many datasets and rebuilds.
        name = PurePosixPath(shard.path).name.removesuffix(".gz")
        copy = os.path.join(self.cache, f"{self._schema}{shard.crc32c:08x}-{shard.bytes}-{name}")
        files = [copy + INDEX_SUFFIX, *([copy] if self._needs_copies else [])]
        if not all(map(os.path.exists, files)):
            with _writing(copy), suppress(BlockingIOError), _locked(copy, wait) as unfinished:
                if not all(map(os.path.exists, files)):
                    self._copy(shard, copy, unfinished)
        return copy

    def _copy(self, shard: Shard, copy: str, unfinished: Path) -> None:
        path = plain = join(self.folder, shard.path)
        check_size(path, shard.bytes)
        if self._needs_copies:
            plain, compression = copy, self.manifest.compression
            with _placing(copy, unfinished) as write, unpacking(path, shard, compression) as read:
                while block := read(_BLOCK):
                    write(block)
        index = self._given_index(shard) or self._scan(shard, plain)
        with _placing(copy + INDEX_SUFFIX, unfinished) as write:
            write(index.to_bytes(shard.crc32c))

    def _given_index(self, shard: Shard) -> ShardIndex | None:
        try:
            return self._read_index(join(self.folder, shard.index), shard) if shard.index else None
        except MissingFileError:  # as after copying only *.tfrecord
            lack = f"{self.folder!r} lacks .index files that its manifest lists"
            warnings.warn(f"{lack}, so opening it has to read those shards in full.", stacklevel=1)
            return None

    def _read_index(self, file: str, shard: Shard) -> ShardIndex:
        index = read_index(file, shard, client=True)
        check_index(index, shard, self.manifest, file)
        return index

    def _scan(self, shard: Shard, plain: str) -> ShardIndex:
        origin = join(self.folder, shard.path)
        if plain == origin:
            with unpacking(plain, shard, "none") as read:
                index = make_index(read, shard, self.manifest, origin)
        else:
            with open(plain, "rb") as file:
                index = make_index(file.read, shard, self.manifest, origin)
        return ShardIndex.from_bytes(index.to_bytes(shard.crc32c), shard, origin)  # narrower


@contextmanager
def _advising(advice: str) -> Iterator[None]:
    try:
        yield
    except DatasetError as error:
        raise DatasetError(f"{error} {advice}") from None


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise DatasetError(f"{path} can't be written: {reason}. Give another cache.") from None


@contextmanager
def _locked(copy: str, wait: bool) -> Iterator[Path]:
    """Locks a copy, and yields a temporary path for it. The lock ends if its holder dies.

    Without `wait`, raises BlockingIOError. On a disk with no locks, each process has its own path.
    """
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    with open(f"{copy}.lock", "ab") as file:
        if not lock(file, wait):
            yield Path(f"{copy}.{uuid.uuid4().hex}.partial")
            return
        try:
            yield Path(f"{copy}.partial")
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a process forked meanwhile has the file open too


@contextmanager
def _placing(path: str, unfinished: Path) -> Iterator[Callable[[bytes], None]]:
    """Yields a `write` function for a file that appears complete or not at all."""

    def write(data: bytes) -> None:
        with _writing(path):  # or the reader around this call would take the blame
            file.write(data)

    try:
        with unfinished.open("wb") as file:
            yield write
            file.flush()
            with if_supported():
                os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
