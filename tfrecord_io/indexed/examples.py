"""`examples`: a stored split as a sequence of single examples. docs/indexed.md is the manual."""

import zlib
from collections.abc import Iterator, Sequence
from operator import index as as_index
from typing import Any

import numpy as np

from tfrecord_io.dataset_files import PathLike
from tfrecord_io.indexed.elements import ElementMaker
from tfrecord_io.indexed.shards.cache import Location
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.indexed.transformers import (
    ModelContents,
    ModelInputMaker,
    model_contents,
    stored_labels,
)
from tfrecord_io.loading.checks import as_list, check_choice
from tfrecord_io.loading.epoch_plan import choose_split
from tfrecord_io.loading.options import Contents, Order
from tfrecord_io.loading.selection import Selection

_BYTES_AT_ONCE = 1 << 20


def examples(
    path: PathLike,
    split: str | None = None,
    *,
    features: str | Sequence[str] | None = None,
    cache: PathLike | None = None,
) -> "Examples":
    """Returns one split of a dataset as a sequence of single examples. It needs no TensorFlow.

    Args:
        path: The dataset's folder, which was the build's `--output`.
        split: The name of a split, such as "validation". The default is the training split.
        features: The name or names of the stored features to decode. The default is all of them.
        cache: A local folder to copy shards into. Gzipped and remote shards need it.

    Raises:
        ValueError: An argument is wrong, or doesn't suit the dataset.
        DatasetError: The dataset is missing or damaged. Reading an example can raise it too.
    """
    location = Location.of(path, cache)
    manifest = location.manifest
    names = None if features is None else as_list(features)
    for name in names or ():
        check_choice("features", name, manifest.features)
    split, _ = choose_split(manifest, split, Order())
    contents = Contents(features=names, supervised=False)
    return Examples(location, split, contents)


class Examples:
    """The examples of a split, in stored order. It works as a PyTorch dataset or a Grain source."""

    def __init__(self, location: Location, split: str, contents: Contents) -> None:
        self._location, self._split, self._contents = location, split, contents
        self._features = as_list(contents.features or location.manifest.features)
        self._shards = location.manifest.splits[split].shards
        self._reader = Reader(location, self._shards, lengths=[])
        maker = ModelInputMaker if isinstance(contents, ModelContents) else ElementMaker
        self._maker = maker(self._reader, Selection(location.manifest, contents, Order()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Examples, (self._location, self._split, self._contents)

    def __repr__(self) -> str:
        """Describes the content and names no path, since Grain compares it on restoring."""
        content = zlib.crc32(repr([shard.crc32c for shard in self._shards]).encode())
        return (
            f"Examples(split={self._split!r}, examples={len(self)}, "
            f"features={self._features}, content={content:08x})"
        )

    def __len__(self) -> int:
        """Returns the number of examples in the split."""
        return len(self._reader)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Returns example number `index` as a dict of NumPy values, with no padding."""
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """Returns the examples at `indices`. A DataLoader fetches each batch this way."""
        numbers, size = [as_index(index) for index in indices], len(self)
        if outside := [number for number in numbers if not -size <= number < size]:
            raise IndexError(f"There is no example {outside[0]} in a split of {size}.")
        return self._maker.examples(np.array(numbers, np.int64) % size, together=True)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yields every example, in stored order."""
        step = min(_BYTES_AT_ONCE * len(self) // self._reader.bytes + 1, 256)
        for start in range(0, len(self), step):
            numbers = np.arange(start, min(start + step, len(self)))
            yield from self._maker.examples(numbers, together=False)

    def for_transformers(self, max_length: int | None = None) -> "Examples":
        """Returns these examples in the form that Hugging Face's `Trainer` takes.

        Args:
            max_length: Truncates each example to this many tokens, and keeps its special tokens.
        """
        # Naming the features chooses the text, and leaves the labels out unless it names them too.
        y = stored_labels(self._location.manifest)
        given = Contents(features=self._contents.features, supervised=y in (None, *self._features))
        contents = model_contents(self._location, given, max_length)
        return Examples(self._location, self._split, contents)
