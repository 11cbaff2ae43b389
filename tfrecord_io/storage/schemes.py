"""Which file system serves a path, and this process's one connection to each object store."""

import logging
import threading
from collections.abc import Iterable, Mapping
from functools import partial
from importlib import import_module, metadata
from typing import Any

from tfrecord_io.storage.filesystem import FileSystem, ReadOnlyFileSystem
from tfrecord_io.storage.local import LocalDisk
from tfrecord_io.storage.object_store import ADVICE, ObjectStore, StoreError, locate
from tfrecord_io.storage.timeout import answered

#: For each scheme, its module here, which is also the name of its extra; and what that imports.
_STORES = {"gs": ("gcs", "google-cloud-storage"), "s3": ("s3", "boto3")}
_LOCAL = LocalDisk()

_connecting = threading.Lock()
_connections: dict[str, ObjectStore] = {}
_options: dict[str, Any] = {}


class StoreUnavailable(Exception):
    """A URL has an unknown scheme, or the library for its store is not installed."""


def is_url(path: str) -> bool:
    return "://" in path


def file_system(path: str) -> FileSystem:
    """The local disk, or the object store that holds a URL."""
    return _store(path) if is_url(path) else _LOCAL


def tensorflow_file_system(path: str) -> ReadOnlyFileSystem:
    """The file system as TensorFlow sees it. A local path does not import TensorFlow."""
    if not is_url(path):
        return _LOCAL
    from tfrecord_io.storage.gfile import GFileSystem

    return GFileSystem()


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
    """The library needed to reach `url`. Raises StoreUnavailable unless it is installed."""
    scheme = _scheme(url)
    extra, library = _STORES[scheme]
    try:
        metadata.distribution(library)
    except metadata.PackageNotFoundError:
        raise StoreUnavailable(
            f"{scheme}:// needs {library}, which comes with the {extra} extra.\n"
            f"In evenshard's folder, run pip install '.[{extra}]'."
        ) from None
    return library


def check_reachable(urls: Iterable[str]) -> None:
    """Tries each bucket once. Raises StoreError if one is missing, refuses or does not answer."""
    for url in {(_scheme(url), locate(url)[0]): url for url in urls}.values():
        try:
            answered(partial(_check_access, url))
        except TimeoutError as silence:
            raise StoreError(f"{url} gave {silence}.\n{ADVICE}") from None


def _check_access(url: str) -> None:
    _store(url).check_access(url)


def _scheme(url: str) -> str:
    scheme = url.partition("://")[0]
    if scheme not in _STORES:
        raise StoreUnavailable(
            f"{url} is in no store that a build can use. Give gs://, s3:// or a path."
        )
    return scheme


def _store(url: str) -> ObjectStore:
    scheme = _scheme(url)
    with _connecting:
        if scheme not in _connections:
            require(url)
            # It warns whenever more than ten threads have had a connection, which does no harm.
            logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
            module = import_module(f"{__package__}.{_STORES[scheme][0]}")
            _connections[scheme] = module.connect(_options)
        return _connections[scheme]
