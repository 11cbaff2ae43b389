"""Files by path or URL. Each function passes its call to the file system of the path's scheme.

A build uses the local disk, or a store's own client library. The tf.data loader reads URLs through
`gfile`, since TensorFlow reads its shards. Nothing here imports Beam or Arrow.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module, metadata
from typing import Any, BinaryIO, TypeVar

from tfrecord_io.storage.filesystem import FileStatus, ReadOnlyFileSystem
from tfrecord_io.storage.local import LocalDisk
from tfrecord_io.storage.object_store import ObjectStore, answered
from tfrecord_io.storage.requests import ADVICE, StoreError, locate

T = TypeVar("T")
R = TypeVar("R")

#: For each scheme, its module here, which is also the name of its extra; and what that imports.
_STORES = {"gs": ("gcs", "google-cloud-storage"), "s3": ("s3", "boto3")}
_LOCAL = LocalDisk()
#: Small files asked for at once. A request is mostly waiting, and a client keeps ten connections.
_REQUESTS = 10

_connecting = threading.Lock()
_connections: dict[str, ObjectStore] = {}
_options: dict[str, Any] = {}


class StoreUnavailable(Exception):
    """A URL has an unknown scheme, or the library for its store is not installed."""


def is_url(path: str) -> bool:
    return "://" in path


def has_wildcards(path: str) -> bool:
    """Returns whether TensorFlow would treat this SavedModel path as a glob pattern."""
    return not set(path).isdisjoint("*?[\\")


def file_system(path: str) -> LocalDisk | ObjectStore:
    """Returns the local disk, or the object store that holds a URL."""
    return _store(path) if is_url(path) else _LOCAL


def tensorflow_file_system(path: str) -> ReadOnlyFileSystem:
    """Returns the file system as TensorFlow sees it. A local path does not import TensorFlow."""
    if not is_url(path):
        return _LOCAL
    from tfrecord_io.storage.gfile import GFileSystem

    return GFileSystem()


def status(path: str) -> FileStatus | None:
    """Returns the file's status, or None if `path` is a folder or does not exist."""
    return file_system(path).status(path)


def walk(folder: str, depth: int | None = None) -> Iterator[FileStatus]:
    """Yields the files up to `depth` levels below `folder`, in any order. "" means "."."""
    return file_system(folder).walk(folder, depth)


def last_written(folder: str) -> float:
    """Returns the Unix time at which a file below `folder` last changed, or 0 if it has none."""
    return file_system(folder).last_written(folder)


def is_packed(path: str) -> bool:
    """Returns whether `path` is an object with `Content-Encoding: gzip`, which reading unpacks.

    Its content is longer than its status says, and a seek unpacks all that comes before.
    """
    return is_url(path) and _store(path).is_packed(path)


def open(path: str) -> BinaryIO:
    """Returns a seekable stream of the file's content."""
    return file_system(path).open(path)


def create(path: str) -> BinaryIO:
    """Returns a stream to write in a `with`. A store gets the file only if the block succeeds."""
    return file_system(path).create(path)


def read_listed(listed: FileStatus) -> bytes | None:
    """Returns the file's content, or None if it has changed since it was listed."""
    return file_system(listed.path).read_listed(listed)


def read_each(read: Callable[[T], R], items: Sequence[T], beside: str) -> list[R]:
    """Returns `read` of each item, in order. It uses threads if the path `beside` is a URL."""
    if not is_url(beside):
        return list(map(read, items))
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return list(pool.map(read, items))


def read_range(path: str, start: int, size: int) -> bytes:
    """Returns `size` bytes from `start`, or fewer where the file ends."""
    return file_system(path).read_range(path, start, size)


def read_bytes(path: str) -> bytes:
    with open(path) as file:
        return file.read()


def write_bytes(path: str, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def copy_folder(source: str, destination: str) -> None:
    """Copies a folder with all its files. A folder that doesn't exist is taken as empty."""
    for file in walk(source):
        name = file.path.removeprefix(source)
        write_bytes(destination + name, read_bytes(file.path))


def write_new(url: str, data: bytes) -> None:
    """Creates an object atomically. Raises FileExistsError if it already exists."""
    _store(url).write_over(url, data, "")


def write_over(listed: FileStatus, data: bytes) -> None:
    """Replaces an object atomically. Raises FileExistsError if it changed since `listed`."""
    _store(listed.path).write_over(listed.path, data, str(listed.version))


def sync(paths: Iterable[str]) -> None:
    """Flushes these local files and folders to disk. URLs need no flush, and are skipped."""
    local = {path for path in paths if not is_url(path)}
    with ThreadPoolExecutor(_REQUESTS) as pool:  # a disk can serve many syncs with one write
        list((pool.map if len(local) > _REQUESTS else map)(_LOCAL.sync, local))


def remove(*paths: str) -> None:
    """Removes files of one folder, and ignores any that are missing."""
    if paths:
        file_system(paths[0]).remove(paths)


def remove_tree(folder: str) -> None:
    """Removes the folder and all that is in it, if it exists."""
    file_system(folder).remove_tree(folder)


def configure(options: Mapping[str, Any]) -> None:
    """Sets this process's endpoints and credentials, by the names of Beam's flags.

    The same options again cost one comparison. New ones take effect at the next request.
    """
    global _options
    if options != _options:
        with _connecting:
            _connections.clear()
            _options = dict(options)


def require(url: str) -> str:
    """Returns the name of the library for `url`. Raises StoreUnavailable if it is missing."""
    scheme = _scheme(url)
    extra, library = _STORES[scheme]
    try:
        metadata.distribution(library)
    except metadata.PackageNotFoundError:
        raise StoreUnavailable(
            f"{scheme}:// needs {library}, which comes with the {extra} extra.\n"
            f"In evenshard's folder, run pip install '.[{extra}]'. "
            f"On a host that only loads datasets, pip install {library} is enough."
        ) from None
    return library


def check_reachable(urls: Iterable[str]) -> None:
    """Tries each bucket once. Raises StoreError if one is missing, refuses or does not answer."""
    for url in {(_scheme(url), locate(url)[0]): url for url in urls}.values():
        try:
            answered(lambda url: _store(url).check_access(url), url)
        except TimeoutError as silence:
            raise StoreError(f"{url} gave {silence}.\n{ADVICE}") from None


def _scheme(url: str) -> str:
    scheme = url.partition("://")[0]
    if scheme not in _STORES:
        advice = "Give gs://, s3:// or a path."
        raise StoreUnavailable(f"{url} has a URL scheme that a build can't use. {advice}")
    return scheme


def _store(url: str) -> ObjectStore:
    scheme = _scheme(url)
    with _connecting:
        if scheme not in _connections:
            require(url)
            # It warns whenever more than ten threads have had a connection, which does no harm.
            logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
            module = import_module(f"{__package__}.{_STORES[scheme][0]}")
            _connections[scheme] = ObjectStore(module.connect(_options))
        return _connections[scheme]
