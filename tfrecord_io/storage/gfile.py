"""URLs through TensorFlow's own file systems, which need no other library."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import tensorflow as tf

from tfrecord_io.storage.filesystem import ReadOnlyFileSystem
from tfrecord_io.storage.object_store import answered


class GFileSystem(ReadOnlyFileSystem):
    """Raises OSError in place of TensorFlow's errors, also for a read within `open`'s block."""

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        with _os_errors(path), tf.io.gfile.GFile(path, "rb") as file:
            yield file

    def size(self, path: str) -> int:
        with _os_errors(path):
            return int(tf.io.gfile.stat(path).length)

    def exists(self, path: str) -> bool:
        """Whether the path exists. Raises TimeoutError if the store doesn't answer."""
        with _os_errors(path):
            return bool(answered(tf.io.gfile.exists, path))

    def is_folder(self, path: str) -> bool:
        return bool(tf.io.gfile.isdir(path))


@contextmanager
def _os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.NotFoundError:
        raise FileNotFoundError(path) from None
    except tf.errors.OpError as error:
        raise OSError(error.message) from None
