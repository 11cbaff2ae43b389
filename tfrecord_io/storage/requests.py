"""The requests that an object store answers, and the errors that their failures become."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

#: A larger file is sent in parts of this size, as it is written.
PART = 16 << 20

ADVICE = "Check the bucket's name, the credentials, the endpoint and the network."


class StoreError(Exception):
    """A request failed. Not an OSError, which the readers would treat as one bad file."""


class Entry(NamedTuple):
    """An object, as `head` or `list` describes it."""

    key: str
    size: int
    version: str  # changes with the content, and not with the metadata
    modified: float
    encoding: str | None = None  # its Content-Encoding, which a listing may leave out


class Reply(NamedTuple):
    """Bytes of an object as they are stored, and what their response said of the object."""

    data: bytes
    version: str | None = None
    encoding: str | None = None


class Parts(Protocol):
    """An upload in parts. The object appears at `complete`, and never before."""

    def add(self, part: bytes) -> None: ...
    def complete(self) -> None: ...
    def abort(self) -> None: ...


class Requests(Protocol):
    """A store's requests, each of which is tried again if it is throttled or cut short.

    `get` includes the byte `last`. With a version in `over`, `put` raises FileExistsError rather
    than replace any other version; "" stands for no object. `delete` ignores missing keys.
    """

    deleted_at_once: int  # the most keys that `delete` takes

    def head(self, bucket: str, key: str) -> Entry | None: ...
    def list(self, bucket: str, prefix: str, is_shallow: bool) -> Iterator[Entry]: ...
    def get(self, bucket: str, key: str, start: int, last: int | None) -> Reply: ...
    def put(self, bucket: str, key: str, data: bytes, over: str | None) -> None: ...
    def put_in_parts(self, bucket: str, key: str) -> Parts: ...
    def delete(self, bucket: str, keys: Sequence[str]) -> None: ...


def locate(url: str) -> tuple[str, str]:
    """Returns the URL's bucket and key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


@contextmanager
def store_errors(url: str) -> Iterator[None]:
    """Raises FileNotFoundError, FileExistsError or StoreError, with the URL, for any failure."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such object", url) from None
    except FileExistsError:
        raise FileExistsError(errno.EEXIST, "The object exists", url) from None
    except StoreError:
        raise
    except Exception as error:  # the clients, and what they are built on, share no base class
        reason = str(error).rstrip(".")
        raise StoreError(f"the request for {url} failed: {reason}.\n{ADVICE}") from None
