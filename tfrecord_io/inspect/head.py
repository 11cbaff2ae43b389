"""The first examples of a split, as they are stored, in readable form."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tfrecord_io.dataset_files import join
from tfrecord_io.dataset_info import info
from tfrecord_io.indexed.elements import by_example
from tfrecord_io.indexed.padding import one_by_one
from tfrecord_io.indexed.shards.indexing import read_columns
from tfrecord_io.indexed.shards.stored import check_size, unpacking
from tfrecord_io.inspect.tables import Table
from tfrecord_io.manifest import Manifest

_MOST_VALUES = 40  # of an array; past this, only its corners are shown


def examples(path: str, manifest: Manifest, split: str, count: int) -> Iterator[Table]:
    """Yields a table for each example, with class names and tokens beside their indices."""
    label, vocabularies = manifest.label, info(path).vocabularies
    if label and label.steps:
        vocabularies = vocabularies | {label.steps: list(label.classes)}
    for number, example in enumerate(islice(_stored(path, manifest, split, count), count), 1):
        rows = []
        for name, feature in manifest.features.items():
            # NumPy's own strings lose trailing zeros.
            dtype = "object" if feature.dtype == "string" else feature.dtype
            values = np.asarray(example[name], dtype)
            if label and name == label.feature:
                names = dict(enumerate(label.classes))
                shown = ", ".join(f"{names.get(index, '-')} ({index})" for index in values.flat)
            else:
                shown = _show(values)
            rows.append([name, str(list(values.shape)) if feature.shape else "", shown])
            if name in vocabularies and feature.dtype == "int64":
                tokens = [_token(vocabularies[name], index) for index in values.flat]
                rows.append(["", "", _show(np.array(tokens, object).reshape(values.shape))])
        yield Table(f"{split}, example {number}", ["", "", ""], rows, numbers_from=3)


def _token(tokens: Sequence[str], index: int) -> bytes | str:
    """Returns the token, or "-" for a step with no class or an id outside the vocabulary."""
    return tokens[index].encode(errors="replace") if 0 <= index < len(tokens) else "-"


def _stored(path: str, manifest: Manifest, split: str, most: int) -> Iterator[dict[str, Any]]:
    """Yields examples from the start of the split. It needs no index and no cache."""
    for shard in manifest.splits[split].shards:
        check_size(file := join(path, shard.path), shard.bytes)
        with unpacking(file, shard, manifest.compression) as read:
            for _, columns in read_columns(read, manifest, file):
                yield from by_example({n: one_by_one(each[0:most]) for n, each in columns.items()})


def _show(values: np.ndarray) -> str:
    text = np.array2string(
        values, threshold=_MOST_VALUES, edgeitems=3, separator=", ", formatter={"all": _show_one}
    )
    return " ".join(line.strip() for line in text.split("\n") if line)


def _show_one(value: Any) -> str:
    if not isinstance(value, bytes):
        return str(value)
    try:
        return repr(value.decode())
    except UnicodeDecodeError:
        return f"<{len(value):,} bytes>"
