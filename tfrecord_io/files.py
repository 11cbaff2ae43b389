"""Open a dataset's files: local ones with the standard library, URLs through TensorFlow."""

import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import BinaryIO, TypeVar

from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import MANIFEST_NAME, Manifest

PathLike = str | os.PathLike[str]
T = TypeVar("T")

#: Seconds that a store has for its first answer. Beam may look for credentials for thirty.
PATIENCE = 40


def is_url(path: PathLike) -> bool:
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*://", os.fspath(path)) is not None


def join(folder: PathLike, relative: str) -> str:
    """The place of a file that the manifest in `folder` names."""
    if is_url(folder):
        return f"{os.fspath(folder).rstrip('/')}/{relative}"
    # Absolute, so that a lazy reader is not misled by a later change of working folder.
    return os.path.abspath(os.path.join(os.path.expanduser(folder), relative))


def read_manifest(path: PathLike) -> Manifest:
    """The manifest of the dataset in the folder `path`. Raises DatasetError if there is none."""
    _refuse_s3(path)
    file = join(path, MANIFEST_NAME)
    if not _exists(file):
        raise DatasetError(
            f"There is no dataset in {os.fspath(path)}: {file} is missing. "
            "Give the folder that was the build's --output."
        )
    with open_binary(file) as stream:
        return Manifest.from_json(stream.read(), file)


@contextmanager
def open_binary(path: PathLike) -> Iterator[BinaryIO]:
    """Use in a `with`. A failure to open or read the file is a DatasetError that names it."""
    name = os.fspath(path)
    with _naming(name):
        if is_url(name):
            import tensorflow as tf

            with tf.io.gfile.GFile(name, "rb") as remote:
                yield remote
        else:
            with open(name, "rb") as local:
                yield local


def file_size(path: PathLike) -> int:
    """The file's size in bytes, or a DatasetError that names it."""
    name = os.fspath(path)
    with _naming(name):
        if is_url(name):
            import tensorflow as tf

            return int(tf.io.gfile.stat(name).length)
        return os.stat(name).st_size


def answered(ask: Callable[[], T]) -> T:
    """What `ask` returns or raises, or TimeoutError. Stores' clients try again for minutes."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    # Not an executor's thread, which the process would wait for as it exits.
    threading.Thread(target=work, daemon=True).start()
    return answer.result(PATIENCE)


def _exists(name: str) -> bool:
    if not is_url(name):
        return os.path.exists(name)
    import tensorflow as tf

    with _naming(name):
        try:
            return bool(answered(lambda: tf.io.gfile.exists(name)))
        except TimeoutError:
            raise DatasetError(
                f"{name} can't be reached: no answer in {PATIENCE} seconds. "
                "Check the network and the credentials."
            ) from None


@contextmanager
def _naming(name: str) -> Iterator[None]:
    _refuse_s3(name)
    missing: tuple[type[Exception], ...] = (FileNotFoundError,)
    failed: tuple[type[Exception], ...] = (OSError,)
    if is_url(name):
        import tensorflow as tf

        missing, failed = (tf.errors.NotFoundError,), (tf.errors.OpError,)
    try:
        yield
    except missing:
        raise DatasetError(f"{name} is missing.") from None
    except failed as error:
        reason = getattr(error, "strerror", None) or getattr(error, "message", error)
        raise DatasetError(f"{name} can't be read: {reason}") from None


def _refuse_s3(path: PathLike) -> None:
    name = os.fspath(path)
    if name.startswith("s3://"):
        raise DatasetError(
            f"TensorFlow can't read {name}. Copy the dataset first, with "
            f"`aws s3 sync {shlex.quote(name)} dataset/`, and give the path of the copy."
        )
