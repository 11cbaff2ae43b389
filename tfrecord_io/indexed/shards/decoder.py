"""Frames of `tf.train.Example`s as NumPy columns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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

#: Strings up to this size become objects in one cast by NumPy; longer ones, one at a time.
_SHORT_STRING = 32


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
        return replace(self, spans=self.spans[rows], first=self.first + rows.start)

    @property
    def values(self) -> np.ndarray:
        """All the steps, end to end. Each use decodes them."""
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
        out = np.empty(shape, _decoded_type(feature))
        bits = 0 if is_text or filler is None else np.full(2, filler, out.dtype).view(np.int64)[0]
        how = KINDS[feature.dtype], feature.width, skipped, kept, places, bits
        if (row := kernels.fill_rows(self.spans, *how, address(out), steps)) >= 0:
            raise self.blame(self.first + row, _wrong_values(self.name, feature))
        return _strings(self.data, out, filler) if is_text else out


class Decoder:
    """Decodes some features of records whose checksums have been checked. Threads may share one."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = dict(features)
        self._names = [np.frombuffer(name.encode(), np.uint8) for name in features]
        self._table = np.zeros((len(features), 5), np.int64)
        self._row_size = 0
        for entry, name, feature in zip(self._table, self._names, features.values(), strict=True):
            place = -1 if feature.is_sequence else self._row_size
            entry[:] = address(name), len(name), KINDS[feature.dtype], feature.width, place
            if not feature.is_sequence:
                self._row_size += -(-feature.width * _decoded_type(feature).itemsize // 8) * 8
        self._fixed_widths = self._table[:, kernels.WIDTH] * (self._table[:, kernels.PLACE] >= 0)

    def columns(self, data: np.ndarray, bounds: np.ndarray, blame: Blame) -> dict[str, Any]:
        """Returns an array or StoredSequences by feature. Frame i starts at `data[bounds[i]]`."""
        rows = len(bounds) - 1
        # A value takes a byte at least. A wrong shape in a manifest could ask for terabytes below.
        if rows * self._fixed_widths.max() > len(data):
            widest = int(self._fixed_widths.argmax())
            raise blame(int(np.diff(bounds).argmin()), self._wording(kernels.WRONG_VALUES, widest))
        spans = np.empty((rows, len(self._table), 3), np.int64)
        fixed = np.empty(rows * self._row_size, np.uint8)
        fault, row, which = kernels.parse(address(data), bounds, self._table, spans, address(fixed))
        if fault:
            raise blame(row, self._wording(fault, which))
        columns: dict[str, Any] = {}
        places = self._table[:, kernels.PLACE].tolist()
        for number, (name, feature) in enumerate(self._features.items()):
            if places[number] < 0:
                found = np.ascontiguousarray(spans[:, number])
                columns[name] = StoredSequences(name, feature, data, found, blame)
            else:
                shape: Any = (rows, *feature.shape)
                values = np.ndarray(shape, _decoded_type(feature), fixed, places[number] * rows)
                columns[name] = _strings(data, values) if feature.dtype == "string" else values
        return columns

    def _wording(self, fault: int, which: int) -> str:
        if fault == kernels.MALFORMED:
            return "has no tf.train.Example as a build writes one in"
        name, feature = list(self._features.items())[which]
        is_lacking = fault == kernels.LACKS_FEATURE
        return f'lacks "{name}" in' if is_lacking else _wrong_values(name, feature)


def _wrong_values(name: str, feature: Feature) -> str:
    return f'has a "{name}" that is no {feature.dtype} of shape {list(feature.shape)} in'


def _decoded_type(feature: Feature) -> np.dtype:
    """Returns the type that the kernels write. For a string they write its address."""
    return np.dtype(np.int64 if feature.dtype == "string" else feature.dtype)


def _strings(data: np.ndarray, fields: np.ndarray, filler: Any = None) -> np.ndarray:
    """Returns the `bytes` at these addresses within `data`, and `filler` for an address of 0."""
    flat = fields.reshape(math.prod(fields.shape))
    short, spans = np.zeros(len(flat), f"S{_SHORT_STRING}"), np.zeros((len(flat), 2), np.int64)
    kernels.copy_strings(flat, address(data) + len(data), spans, address(short), _SHORT_STRING)
    strings = short.astype(object)
    if len(others := np.flatnonzero(spans[:, kernels.STOP])):
        view, within = data.data, (spans[others] - address(data)).tolist()
        strings[others] = np.fromiter((bytes(view[a:b]) for a, b in within), object, len(within))
    if filler:
        strings[flat == 0] = filler
    return strings.reshape(fields.shape)
