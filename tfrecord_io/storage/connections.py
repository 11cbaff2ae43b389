"""Object stores, set up by Beam's options but used through their makers' own clients.

Beam's file systems make a new client for every call, which takes longer than reading a small
file. They also publish an S3 upload that an exception cut short.
"""

import logging
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from importlib import import_module, metadata
from typing import Any

from tfrecord_io.files import PATIENCE, answered
from tfrecord_io.storage.store import ADVICE, Store, StoreError, locate

#: For each scheme, its module here, which is also the name of its extra; and what that imports.
_STORES = {"gs": ("gcs", "google-cloud-storage"), "s3": ("s3", "boto3")}
_CONNECTING = threading.Lock()


_OPTIONS: dict[str, Any] = {}


class StoreUnavailable(Exception):
    """A URL has an unknown scheme, or the library for its store is not installed."""


def configure(options: Mapping[str, Any]) -> None:
    """Sets this process's endpoints and credentials, by the names of Beam's flags."""
    with _CONNECTING:
        if options != _OPTIONS:
            _OPTIONS.clear()
            _OPTIONS.update(options)
            _connect.cache_clear()


def store_for(url: str) -> Store:
    """This process's one connection. Beam gives its options to `FileSystems` in every worker."""
    with _CONNECTING:
        return _connect(_scheme(url))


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
    """Raises StoreError within a minute, where the clients would go on trying for several."""
    for url in {(_scheme(url), locate(url)[0]): url for url in urls}.values():
        try:
            answered(partial(_knock, url))
        except TimeoutError:
            raise StoreError(f"{url} gave no answer in {PATIENCE} seconds.\n{ADVICE}") from None


def _knock(url: str) -> None:
    store_for(url).knock(url)


def _scheme(url: str) -> str:
    scheme = url.partition("://")[0]
    if scheme not in _STORES:
        raise StoreUnavailable(
            f"{url} is in no store that a build can use. Give gs://, s3:// or a path."
        )
    return scheme


@lru_cache(len(_STORES))
def _connect(scheme: str) -> Store:
    from apache_beam.options.pipeline_options import PipelineOptions

    require(f"{scheme}://")
    # It warns whenever more than ten threads have had a connection open, which does no harm.
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
    store: Store = import_module(f"{__package__}.{_STORES[scheme][0]}").connect(
        PipelineOptions([], **_OPTIONS)
    )
    return store
