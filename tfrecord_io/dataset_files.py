"""A dataset's files, read as the loader reads them. A failure is a DatasetError that names one."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import MANIFEST_NAME, Manifest, Shard
from tfrecord_io.storage import is_url, tensorflow_file_system

if TYPE_CHECKING:
    from tfrecord_io.codec.index import ShardIndex

PathLike = str | os.PathLike[str]


def join(folder: PathLike, relative: str) -> str:
    """The full path or URL of a file that the manifest in `folder` names."""
    if is_url(folder := os.fspath(folder)):
        return f"{folder.rstrip('/')}/{relative}"
    # Absolute, so that a lazy reader is not misled by a later change of working folder.
    return os.path.abspath(os.path.join(os.path.expanduser(folder), relative))


def read_manifest(path: PathLike) -> Manifest:
    """The manifest of the dataset in the folder `path`. Raises DatasetError if there is none."""
    if (folder := os.fspath(path)).startswith("s3://"):
        raise DatasetError(
            f"TensorFlow can't read {folder}. Copy the dataset first, with "
            f"`aws s3 sync {shlex.quote(folder)} dataset/`, and give the path of the copy."
        )
    file = join(folder, MANIFEST_NAME)
    with _dataset_errors(file):
        try:
            exists = tensorflow_file_system(file).exists(file)
        except TimeoutError as silence:
            advice = "Check the network and the credentials."
            raise DatasetError(f"{file} can't be reached: {silence}. {advice}") from None
    if not exists:
        raise DatasetError(
            f"There is no dataset in {folder}: {file} is missing. "
            "Give the folder that was the build's --output."
        )
    with open_binary(file) as stream:
        return Manifest.from_json(stream.read(), file)


def read_index(file: str, shard: Shard) -> "ShardIndex":
    """The index of `shard`, read whole from `file` and checked."""
    from tfrecord_io.codec.index import ShardIndex  # `inspect` starts faster without NumPy

    with open_binary(file) as stream:
        return ShardIndex.from_bytes(stream.read(), shard, file)


@contextmanager
def open_binary(path: str) -> Iterator[BinaryIO]:
    with _dataset_errors(path), tensorflow_file_system(path).open(path) as file:
        yield file


def file_size(path: str) -> int:
    with _dataset_errors(path):
        return tensorflow_file_system(path).size(path)


@contextmanager
def _dataset_errors(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DatasetError(f"{path} is missing.") from None
    except OSError as error:
        raise DatasetError(f"{path} can't be read: {error.strerror or error}") from None
