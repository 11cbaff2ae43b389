"""The errors for a missing or damaged dataset, and for a library that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

#: A training host may have evenshard without its dependencies. These are what it can then miss.
_LIBRARIES = ("keras", "numba", "numpy", "rich", "tensorflow", "tokenizers", "torch")


class DatasetError(Exception):
    """A dataset is missing, damaged or of a newer format. The message names the file."""


class MissingFileError(DatasetError):
    """A file that the manifest names is not there."""


@contextmanager
def needing_libraries(user: str) -> Iterator[None]:
    """Adds install advice to the error if an import in the block fails. `user` needs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (library := str(error.name).partition(".")[0]) not in _LIBRARIES:
            raise
        message = f"{user} needs {library}. Install it with `pip install {library}`."
        if library == "tensorflow":
            message += " tfrecord_io.batches and tfrecord_io.examples work without it."
        raise ModuleNotFoundError(message, name=library) from None
