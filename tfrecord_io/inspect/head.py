"""The first examples of a split, as the loader gives them, in readable form."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfrecord_io.dataset_info import info
from tfrecord_io.inspect.tables import Table
from tfrecord_io.manifest import Manifest
from tfrecord_io.streaming.loader import load

_MOST_VALUES = 40  # of an array; past this, only its corners are shown


def examples(path: str, manifest: Manifest, split: str, count: int) -> Iterator[Table]:
    """A table for each example, with class names and tokens beside their indices."""
    batches = load(path, split, supervised=False, shuffle=False, pad_to=None, batch_size=1)
    label, vocabularies = manifest.label, info(path).vocabularies
    for number, batch in enumerate(batches.take(count), 1):
        rows = []
        for name, feature in manifest.features.items():
            # NumPy's own strings lose trailing zeros.
            dtype = "object" if feature.dtype == "string" else feature.dtype
            values = np.asarray(batch[name][0].numpy(), dtype)
            if label and name == label.feature:
                values = np.flatnonzero(values) if feature.is_sequence else values  # multi-hot
                shown = ", ".join(f"{label.classes[index]} ({index})" for index in values.flat)
            else:
                shown = _show(values)
            rows.append([name, str(list(values.shape)) if feature.shape else "", shown])
            if name in vocabularies:
                tokens = [vocabularies[name][index].encode() for index in values.flat]
                rows.append(["", "", _show(np.array(tokens, object).reshape(values.shape))])
        yield Table(f"{split}, example {number}", ["", "", ""], rows, numbers_from=3)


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
