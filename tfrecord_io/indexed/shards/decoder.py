"""Decodes frames of `tf.train.Example`s into NumPy columns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrecord_io.codec.memory import address
from tfrecord_io.codec.offsets import bounds_of
from tfrecord_io.codec.wire import KINDS
from tfrecord_io.errors import DatasetError
from tfrecord_io.indexed.shards import kernels
from tfrecord_io.schema import Feature

#: Makes the error for a row, from the start of a phrase such as "has a wrong checksum in".
Blame = Callable[[int, str], DatasetError]

#: A processor's cache line, and the alignment at which TensorFlow takes an array without a copy.
_LINE = 64
_RECENT_STRINGS = 1024


@dataclass(frozen=True)
class StoredSequences:
    """The sequences of one feature, found in their frames and not yet decoded."""

    name: str
    feature: Feature
    data: np.ndarray  # the frames
    spans: np.ndarray  # [rows, 3]
    blame: Blame
    first: int = 0  # the row that `blame` knows this one's first by

    @property
    def dtype(self) -> str:
        return self.feature.dtype

    @property
    def ndim(self) -> int:
        return 1 + len(self.feature.shape)

    @property
    def lengths(self) -> np.ndarray:
        return self.spans[:, kernels.STEPS]

    def __getitem__(self, rows: slice) -> "StoredSequences":
        spans, first = self.spans[rows], self.first + rows.start
        return StoredSequences(self.name, self.feature, self.data, spans, self.blame, first)

    @property
    def values(self) -> np.ndarray:
        """All the steps, concatenated. They are decoded again on each access."""
        bounds = bounds_of(kept := self.lengths.copy())
        return self.fill(np.zeros_like(kept), kept, bounds[:-1], bounds[-1], None)

    def fill(
        self, skipped: np.ndarray, kept: np.ndarray, places: np.ndarray, steps: int, filler: Any
    ) -> np.ndarray:
        """Returns [steps, ...] of `filler`, with `kept[i]` steps of sequence i at `places[i]`.

        Its first `skipped[i]` steps are skipped. The sequence must be long enough for both.
        """
        feature, is_text = self.feature, self.feature.dtype == "string"
        shape: Any = (steps, *feature.shape[1:])
        out, start = _aligned(shape, _decoded_type(feature))
        bits = 0 if is_text or filler is None else np.full(2, filler, out.dtype).view(np.int64)[0]
        how = KINDS[feature.dtype], feature.width, skipped, kept, places, bits
        if (row := kernels.fill_rows(self.spans, *how, start, steps)) >= 0:
            raise self.blame(self.first + row, _wrong_values(self.name, feature))
        return _strings(self.data, out, filler) if is_text else out


class Decoder:
    """Decodes some features of records whose checksums have been checked. Threads may share one."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = dict(features)
        self._names = [np.frombuffer(bytes(8) + name.encode(), np.uint8)[8:] for name in features]
        entries = [
            (address(name), len(name), KINDS[each.dtype], each.width, each.is_sequence)
            for name, each in zip(self._names, features.values(), strict=True)
        ]
        self._table = np.array(entries, np.int64)
        self._fixed_widths = self._table[:, kernels.WIDTH] * (
            1 - self._table[:, kernels.IS_SEQUENCE]
        )
        self._places = bounds_of(np.array([_bytes_in_row(each) for each in features.values()]))
        # Columns that lie a power of two apart would all compete for the same lines of the cache.
        self._gaps = np.arange(len(self._places)) * _LINE

    def columns(self, data: np.ndarray, bounds: np.ndarray, blame: Blame) -> dict[str, Any]:
        """Returns an array or StoredSequences by feature. Frame i starts at `data[bounds[i]]`."""
        rows = len(bounds) - 1
        # A value takes a byte at least. A wrong shape in a manifest could ask for terabytes below.
        if rows * self._fixed_widths.max() > len(data):
            widest = int(self._fixed_widths.argmax())
            raise blame(int(np.diff(bounds).argmin()), self._wording(kernels.WRONG_VALUES, widest))
        places = self._places * rows + self._gaps
        room, seen = np.empty(places[-1], np.uint8), np.full(len(self._table), -1)
        starts = places + address(room)
        fault, row, which = kernels.parse(address(data), bounds, self._table, starts, seen)
        if fault:
            raise blame(row, self._wording(fault, which))
        columns: dict[str, Any] = {}
        for place, (name, feature) in zip(places.tolist(), self._features.items(), strict=False):
            if feature.is_sequence:
                spans: np.ndarray = np.ndarray((rows, 3), np.int64, room, place)
                columns[name] = StoredSequences(name, feature, data, spans, blame)
            else:
                shape: Any = (rows, *feature.shape)
                values = np.ndarray(shape, _decoded_type(feature), room, place)
                columns[name] = _strings(data, values) if feature.dtype == "string" else values
        return columns

    def _wording(self, fault: int, which: int) -> str:
        if fault == kernels.MALFORMED:
            return "has an invalid tf.train.Example, or one not encoded as a build does, in"
        name, feature = list(self._features.items())[which]
        is_lacking = fault == kernels.LACKS_FEATURE
        return f'lacks "{name}" in' if is_lacking else _wrong_values(name, feature)


def _wrong_values(name: str, feature: Feature) -> str:
    return f'has a "{name}" that is not {feature.dtype} of shape {list(feature.shape)} in'


def _decoded_type(feature: Feature) -> np.dtype:
    """Returns the type that the kernels write. For a string they write its address."""
    return np.dtype(np.int64 if feature.dtype == "string" else feature.dtype)


def _bytes_in_row(feature: Feature) -> int:
    """Returns the bytes that a row takes in a column of `parse`, rounded up to whole words."""
    if feature.is_sequence:
        return kernels.SPAN_BYTES
    return -(-feature.width * _decoded_type(feature).itemsize // 8) * 8


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> tuple[np.ndarray, int]:
    """Returns an empty array that TensorFlow can take without a copy, and its address."""
    room = np.empty(math.prod(shape) * dtype.itemsize + _LINE, np.uint8)
    skipped = -(start := address(room)) % _LINE
    return np.ndarray(shape, dtype, room, skipped), start + skipped


def _strings(data: np.ndarray, fields: np.ndarray, filler: Any = None) -> np.ndarray:
    """Returns the `bytes` at these addresses within `data`, and `filler` for an address of 0.

    Equal short strings mostly share one object, since making an object is the largest cost.
    """
    flat, start = fields.reshape(math.prod(fields.shape)), address(data)
    numbers, spans = np.empty(len(flat), np.int64), np.empty((len(flat) + 1, 2), np.int64)
    recent = np.zeros(_RECENT_STRINGS, np.int64)
    spans = spans[: kernels.number_strings(flat, start + len(data), numbers, spans, recent)]
    short = np.zeros(len(spans), f"S{kernels.SHORT_STRING}")
    kernels.copy_strings(spans, address(short))
    strings = short.astype(object)
    if len(others := np.flatnonzero(spans[:, kernels.STOP])):
        view, within = data.data, (spans[others] - start).tolist()
        strings[others] = np.fromiter((bytes(view[a:b]) for a, b in within), object, len(within))
    if filler:
        strings[:1] = filler
    return strings.take(numbers).reshape(fields.shape)
