"""Large results that pass through Beam as a path."""

import pickle
from typing import Any, Self, SupportsIndex

import numpy as np
import pyarrow as pa

from readers import arrays
from readers.scratch import Scratch

_LEAST = 1 << 20  # bytes of arrays that are worth a file


class Spillable:
    """An immutable result with large arrays, such as one entry for each label.

    Beam's local runner keeps several copies of every element, and each worker gets one more. Once
    spilled, the result pickles as its path, and all processes map the same arrays, read-only.
    """

    _origin: tuple[Scratch, str] | None = None

    def spilled(self, scratch: Scratch) -> Self:
        """Returns an equal result that is mapped from scratch, or this one if it is small."""
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(self, 5, buffer_callback=buffers.append)
        parts = [
            np.frombuffer(each.raw(), np.uint8) for each in (pickle.PickleBuffer(head), *buffers)
        ]
        if sum(map(len, parts[1:])) < _LEAST:
            return self
        columns = [arrays.binary(np.array([0, len(part)]), part) for part in parts]
        return _mapped(scratch, scratch.spill(pa.table(columns, [""] * len(columns))))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (_mapped, self._origin) if self._origin else super().__reduce_ex__(protocol)


def _mapped(scratch: Scratch, path: str) -> Any:
    head, *buffers = (arrays.content(column.chunk(0)) for column in scratch.load(path).columns)
    result = pickle.loads(head, buffers=buffers)
    vars(result)["_origin"] = scratch, path
    return result
