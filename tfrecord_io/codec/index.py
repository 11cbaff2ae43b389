"""A shard's index: where each record starts, its labels, and the lengths of its sequences.

docs/format.md gives the layout. This module needs only NumPy, so every loader can use it.
"""

import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import Shard

#: An index is named as its shard's file is, with this added.
INDEX_SUFFIX = ".index"

_MAGIC = b"EVENSIDX"
_START = struct.Struct("<8sII")  # the magic, the CRC-32 of all that follows it, the header's size
_CHECKED_FROM = 12
_ALIGNMENT = 8
_TYPES = ("|u1", "<u2", "<u4", "<u8")
_LENGTHS = "lengths/"


@dataclass(frozen=True)
class ShardIndex:
    """The offsets, labels and lengths of a shard's records.

    Record i's frame is bytes `offsets[i]` up to `offsets[i + 1]` of the uncompressed shard.
    `labels` has a class index for each record. With several labels, record i has
    `labels[label_bounds[i]:label_bounds[i + 1]]`. `lengths` counts the steps of each sequence
    feature except the label. Arrays that were read have the narrowest unsigned type that fits.
    """

    offsets: np.ndarray
    labels: np.ndarray | None = None
    label_bounds: np.ndarray | None = None
    lengths: Mapping[str, np.ndarray] = field(default_factory=dict)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns every array, by its name in the file."""
        named = {"offsets": self.offsets, "labels": self.labels, "label_bounds": self.label_bounds}
        named |= {_LENGTHS + name: self.lengths[name] for name in sorted(self.lengths)}
        return {name: values for name, values in named.items() if values is not None}

    def to_bytes(self, shard_crc32c: int) -> bytes:
        """Returns the index file's bytes. `shard_crc32c` ties the index to its shard."""
        arrays = {name: _narrowed(values) for name, values in self.arrays().items()}
        described = [[name, values.dtype.str, len(values)] for name, values in arrays.items()]
        header = json.dumps({"shard_crc32c": int(shard_crc32c), "arrays": described}).encode()
        pieces = [header, *(values.tobytes() for values in arrays.values())]
        padded = (piece + bytes(-len(piece) % _ALIGNMENT) for piece in pieces)
        checked = b"".join([struct.pack("<I", len(header)), *padded])
        return _MAGIC + struct.pack("<I", zlib.crc32(checked)) + checked

    @classmethod
    def from_bytes(cls, data: bytes | memoryview, shard: Shard, origin: str) -> "ShardIndex":
        """Parses an index without copying. Raises DatasetError unless it belongs to `shard`."""
        view = memoryview(data)
        if len(view) < _START.size or view[: len(_MAGIC)] != _MAGIC:
            raise DatasetError(f"{origin} is not an evenshard index.")
        _, checksum, header_size = _START.unpack_from(view)
        if zlib.crc32(view[_CHECKED_FROM:]) != checksum:
            raise DatasetError(f"{origin} has a wrong checksum.")
        try:
            header = json.loads(bytes(view[_START.size :][:header_size]))
            arrays = _views(view, _START.size + header_size, header["arrays"])
            named = (name for name in arrays if name.startswith(_LENGTHS))
            lengths = {name.removeprefix(_LENGTHS): arrays[name] for name in named}
            index = cls(
                arrays["offsets"], arrays.get("labels"), arrays.get("label_bounds"), lengths
            )
            is_its_own = header["shard_crc32c"] == shard.crc32c and index._holds(shard.examples)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise DatasetError(f"{origin} is not an evenshard index: {error!r}") from None
        if not is_its_own:
            raise DatasetError(f"{origin} is not the index of the shard that the manifest lists.")
        return index

    def _holds(self, examples: int) -> bool:
        """Whether every array has the right size for this many records."""
        bounds, sizes = self.label_bounds, [len(self.offsets) - 1, *map(len, self.lengths.values())]
        if bounds is not None:
            if self.labels is None or bounds[-1:].tolist() != [len(self.labels)]:
                return False
            sizes.append(len(bounds) - 1)
        elif self.labels is not None:
            sizes.append(len(self.labels))
        return set(sizes) == {examples}


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(int(values.max(initial=0))).newbyteorder("<"))


def _views(data: memoryview, at: int, described: list[list]) -> dict[str, np.ndarray]:
    arrays = {}
    for name, dtype, count in described:
        if dtype not in _TYPES or count < 0:
            raise ValueError(f"{name} has {count} values of type {dtype}")
        at += -at % _ALIGNMENT
        arrays[name] = np.frombuffer(data, dtype, count, at)
        at += arrays[name].nbytes
    return arrays
