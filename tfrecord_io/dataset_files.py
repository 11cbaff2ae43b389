"""Reads a dataset's files as the loaders do. A failure is a DatasetError that names the file.

A URL is read through TensorFlow's file systems, as the streaming loader's shards are. With
`client`, or on a host without TensorFlow, it is read through the store's own client library.
"""

import json
import os
import re
import shlex
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO

from tfrecord_io import storage
from tfrecord_io.errors import DatasetError, MissingFileError
from tfrecord_io.folds import current_manifest
from tfrecord_io.manifest import MANIFEST_NAME, Manifest, Shard
from tfrecord_io.storage.filesystem import ReadOnlyFileSystem
from tfrecord_io.storage.object_store import answered
from tfrecord_io.storage.requests import StoreError

if TYPE_CHECKING:
    from tfrecord_io.codec.index import ShardIndex
    from tfrecord_io.tokenizing import TextEncoder

PathLike = str | os.PathLike[str]

#: The end of a sentence about a manifest that fails its own checksum.
EDITED = (
    "has changed since it was built, so it may be damaged. To keep an edit of your own, delete its "
    '"checksum" key'
)

#: What the name of a TFRecord file has in it, and a pattern for each such file.
_RECORD_NAMES = {"tfrec": "*tfrec*", r"\.record": "*.record*", r"-\d+-of-\d+(\.gz)?$": "*-of-*"}


def join(folder: PathLike, relative: str) -> str:
    """Returns the full path or URL of a file that the manifest in `folder` names."""
    if storage.is_url(folder := os.fspath(folder)):
        return f"{folder.rstrip('/')}/{relative}"
    # Absolute, so that a lazy reader is not misled by a later change of working folder.
    return os.path.abspath(os.path.join(os.path.expanduser(folder), relative))


def read_manifest(path: PathLike, *, client: bool = False, check_counts: bool = True) -> Manifest:
    """Returns the manifest of the dataset in `path`. Raises DatasetError if there is none."""
    if (folder := os.fspath(path)).startswith("s3://") and not client:
        raise DatasetError(
            f"TensorFlow can't read {folder}. Load it with indexed=True and cache=FOLDER; or copy "
            f"it with `aws s3 sync {shlex.quote(folder)} dataset/`, and give the path of the copy."
        )
    file = join(folder, MANIFEST_NAME)
    manifest = current_manifest(file.rpartition("/")[0], partial(_manifest_if_any, client=client))
    if not manifest and _manifest_if_any(join(folder, f"fold-0/{MANIFEST_NAME}"), client):
        raise DatasetError(
            f"{folder} holds folds, and has no dataset of its own. Give the folder of one fold, "
            f"such as {folder.rstrip('/')}/fold-0."
        )
    if not manifest and (pattern := _foreign_records(folder, client)):
        raise DatasetError(
            f"{folder} has TFRecords, but no {MANIFEST_NAME} to describe them. If another program "
            "wrote them, import them once with\n  python -m beam_jobs.build --input "
            f"{shlex.quote(pattern)} --format tfrecord --output dataset/\nand load dataset/. Add "
            "--label NAME if a feature holds classes. Otherwise give the folder that was the "
            "build's --output."
        )
    if not manifest:
        raise DatasetError(
            f"There is no dataset in {folder}: {file} is missing. "
            "Give the folder that was the build's --output."
        )
    if check_counts and (miscount := next(manifest.miscounts(), None)):
        raise DatasetError(f"{file} {miscount}. Copy it again, or rebuild with --overwrite.")
    if check_counts and manifest.is_edited:
        warnings.warn(f"{file!r} {EDITED}.", stacklevel=3)
    return manifest


def check_files(folder: PathLike, manifest: Manifest, *parts: str, client: bool = True) -> None:
    """Raises DatasetError for the first file that is missing or fails its checksum.

    `parts` are the files and folders to check, by their paths in the manifest. An older dataset
    has no checksums, and passes.
    """
    for path, expected in manifest.checksums.items():
        is_asked = any(f"{path}/".startswith(f"{part}/") for part in parts)
        if is_asked and checksum(file := join(folder, path), client=client) != expected:
            raise DatasetError(f"{file} is damaged: it does not match its checksum.")


def checksum(file: str, *, client: bool = True) -> int:
    """Returns a file's CRC-32, as the manifest's `checksums` hold it."""
    crc = 0
    with open_binary(file, client=client) as stream:
        while block := stream.read(1 << 22):
            crc = zlib.crc32(block, crc)
    return crc


def _manifest_if_any(file: str, client: bool) -> Manifest | None:
    with _dataset_errors(file):
        try:
            if not _file_system(file, client).exists(file):
                return None
        except TimeoutError as silence:
            advice = "Check the network and the credentials."
            raise DatasetError(f"{file} can't be reached: {silence}. {advice}") from None
    with open_binary(file, client=client) as stream:
        return Manifest.from_json(stream.read(), file)


def _foreign_records(path: str, client: bool) -> str | None:
    """Returns a pattern for the TFRecord-like files at or under `path`, or None."""
    path, files = os.path.expanduser(path).rstrip("/"), []
    if path and (not storage.is_url(path) or isinstance(_file_system(path, client), _Store)):
        with suppress(OSError, StoreError, storage.StoreUnavailable):
            files = sorted(each.path for each in islice(storage.walk(path, 2), 1000))
    is_named = not files and (storage.is_url(path) or "*" in path or os.path.isfile(path))
    for file in [path] if is_named else files:
        *folders, name = file.split("/")
        for mark, pattern in _RECORD_NAMES.items():
            # A build that has not ended has such files too, in a folder of its own.
            if re.search(mark, name) and not (folders and folders[-1].startswith("shards-")):
                inner = "*/" * file[len(path) + 1 :].count("/")
                return path if is_named else f"{path}/{inner}{pattern}"
    return None


def read_index(file: str, shard: Shard, *, client: bool = False) -> "ShardIndex":
    """Reads and checks the index of `shard` from `file`."""
    from tfrecord_io.codec.index import ShardIndex  # `inspect` starts faster without NumPy

    with open_binary(file, client=client) as stream:
        return ShardIndex.from_bytes(stream.read(), shard, file)


def read_vocabulary(file: str) -> list[str]:
    """Returns a vocabulary file's tokens, indexed by id."""
    with open_binary(file, client=True) as stream, suppress(ValueError, RecursionError):
        tokens = json.loads(stream.read())
        if isinstance(tokens, list) and set(map(type, tokens)) <= {str}:
            return tokens
    raise DatasetError(f"{file} is not a whole JSON list of tokens.")


def read_tokenizer(file: str, *, client: bool = False) -> "TextEncoder":
    """Loads a saved tokenizer.json."""
    from tfrecord_io.tokenizing import TextEncoder  # a host may lack the library

    with open_binary(file, client=client) as stream:
        try:
            return TextEncoder(stream.read().decode())
        except ValueError as error:
            raise DatasetError(f"{file} is not a tokenizer: {error}") from None


@contextmanager
def open_binary(path: str, *, client: bool = False) -> Iterator[BinaryIO]:
    with _dataset_errors(path), _file_system(path, client).open(path) as file:
        yield file


def file_size(path: str, *, client: bool = False) -> int:
    with _dataset_errors(path):
        return _file_system(path, client).size(path)


def is_folder(path: str, *, client: bool = False) -> bool:
    with _dataset_errors(path):
        return _file_system(path, client).is_folder(path)


class _Store(ReadOnlyFileSystem):
    """An object store, read through its own client library."""

    def open(self, path: str) -> BinaryIO:
        return storage.open(path)

    def size(self, path: str) -> int:
        if not (found := storage.status(path)):
            raise FileNotFoundError(path)
        return found.size

    def exists(self, path: str) -> bool:
        return answered(storage.status, path) is not None

    def is_folder(self, path: str) -> bool:
        return any(storage.walk(path))


def _file_system(path: str, client: bool) -> ReadOnlyFileSystem:
    if storage.is_url(path):
        if path.startswith("s3://") or not find_spec("tensorflow"):
            return _Store()
        with suppress(storage.StoreUnavailable):  # TensorFlow stands in for a missing client
            if client and storage.require(path):
                return _Store()
    return storage.tensorflow_file_system(path)


@contextmanager
def _dataset_errors(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingFileError(f"{path} is missing.") from None
    except OSError as error:
        raise DatasetError(f"{path} can't be read: {error.strerror or error}") from None
    except (StoreError, storage.StoreUnavailable) as error:
        raise DatasetError(f"{path} can't be read: {error}") from None
