"""The types that the local disk and the stores share."""

from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol


class FileStatus(NamedTuple):
    """A file as it was at one moment. Two statuses differ if its content changed in between."""

    path: str
    size: int  # as it is stored, which for a packed object is less than its content
    version: float | str  # its time of change on a disk, generation in GCS, or ETag in S3


class ReadOnlyFileSystem(Protocol):
    """What the loader needs. `open` and `size` raise FileNotFoundError for a missing file."""

    def open(self, path: str, /) -> AbstractContextManager[BinaryIO]: ...
    def size(self, path: str, /) -> int: ...
    def exists(self, path: str, /) -> bool: ...
    def is_folder(self, path: str, /) -> bool: ...
