"""The flags' transform once it is fitted, and how it maps a batch of examples.

`graph` has the same mapping in TensorFlow, for serving. The two must agree bit for bit.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.options.spec import RESERVED_TOKENS
from beam_jobs.transform import tokens
from beam_jobs.transform.plan import MEAN, FeatureTransform
from readers.scratch import Scratch
from tfrecord_io.codec import arrays

Statistics = dict[str, dict[str, list[Any]]]  # by feature: count, mean and so on, by channel

UNKNOWN_ID, START_ID, END_ID = 1, 2, 3

#: Numbers within this many powers of two from 1 are scaled with no risk of overflow.
_ORDINARY = 256


class Coefficients(NamedTuple):
    """For each channel: a gap becomes `fill`, and then x becomes (x * unit - centre) * factor."""

    fill: np.ndarray  # NaN where there is none
    is_scaled: np.ndarray
    unit: np.ndarray  # a power of two, and 1 for all but vast or minute numbers
    centre: np.ndarray
    factor: np.ndarray


@dataclass(frozen=True)
class FittedTransform:
    """Plain values only, since a checkpoint is JSON."""

    transforms: dict[str, FeatureTransform]
    statistics: Statistics
    vocabularies: dict[str, str]  # the tokens' path in scratch, by feature
    spaced: list[str]  # features with a text that begins or ends with a blank
    forms: dict[str, str]  # how each feature of texts writes a boolean or a time

    def vocabulary(self, name: str, scratch: Scratch) -> pa.Array:
        """The tokens that follow the reserved ones."""
        return arrays.whole(scratch.load(self.vocabularies[name])["token"])

    def tokens(self, scratch: Scratch) -> dict[str, list[bytes]]:
        """Every vocabulary, by feature."""
        return {name: self.vocabulary(name, scratch).to_pylist() for name in self.vocabularies}

    def coefficients(self, names: Iterable[str]) -> Coefficients:
        """For the channels of these features, side by side."""
        return Coefficients(*map(np.concatenate, zip(*map(self._own, names), strict=True)))

    def apply(self, table: pa.Table, scratch: Scratch) -> pa.Table:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name, each in self.transforms.items():
            column = columns[name]
            bounds = arrays.bounds(column) if each.raw.shape else None
            if each.is_numeric:
                values = _numbers(arrays.flat(column), each, self._own(name))
            elif each.has_vocabulary:
                known = self.vocabulary(name, scratch)
                bounds, values = _ids(tokens.texts(column, each), bounds, each, known)
            else:
                values = tokens.texts(column, each)
                values = pc.if_else(np.diff(arrays.bounds(values)) == 0, None, values)
            values = arrays.narrowed(values)
            columns[name] = values if bounds is None else arrays.lists(bounds, values)
        return pa.table(columns)

    def _own(self, name: str) -> Coefficients:
        each, found = self.transforms[name], self.statistics.get(name, {})
        mean, deviation = (np.array(found.get(key, 0.0)) for key in ("mean", "deviation"))
        fills = [np.nan if fill in (None, MEAN) else float(fill) for fill in each.fills]
        is_scaled = np.array(each.scaled)
        is_divided = is_scaled & (deviation > 0)
        exponent = np.frexp(np.maximum(abs(mean), deviation))[1].clip(-1000, 1000)
        unit = np.ldexp(1.0, np.where(is_divided & (abs(exponent) > _ORDINARY), -exponent, 0))
        return Coefficients(
            fill=np.where([fill == MEAN for fill in each.fills], mean, fills),
            is_scaled=is_scaled,
            unit=unit,
            centre=np.where(is_scaled, mean * unit, 0),
            factor=1 / np.where(is_divided, deviation * unit, 1),
        )


@np.errstate(over="ignore")
def _numbers(values: pa.Array, transform: FeatureTransform, by: Coefficients) -> pa.Array:
    given = arrays.numbers(values).reshape(-1, len(by.fill))  # [rows, channels]
    found = (_flushed(given) if given.dtype == np.float32 else given).astype(np.float64)
    if values.null_count and any(transform.fills):
        np.copyto(found, by.fill, where=np.isnan(found))
    if by.is_scaled.any():
        scores = found if by.is_scaled.all() else found.copy()
        if (by.unit != 1).any():
            scores = _flushed(scores) * by.unit
        scores -= by.centre
        scores *= by.factor
        found = scores if by.is_scaled.all() else np.where(by.is_scaled, scores, found)
    found = found.astype(transform.result.dtype, copy=False).ravel()
    found = _flushed(found) if found.dtype == np.float32 else found
    return pa.array(found, from_pandas=values.null_count > 0)


def _flushed(values: np.ndarray) -> np.ndarray:
    """With zeros for subnormal numbers, which is how TensorFlow's arithmetic takes them."""
    is_minute = abs(values) < np.finfo(values.dtype).smallest_normal
    return np.where(is_minute, np.copysign(0, values), values) if is_minute.any() else values


def _ids(
    texts: pa.Array, bounds: np.ndarray | None, transform: FeatureTransform, known: pa.Array
) -> tuple[np.ndarray | None, pa.Array]:
    """Each example's offsets, unless it has a single value, and the ids."""
    lengths, indices, distinct = [], [], []
    for counts, run in tokens.cut(texts, transform.unit):
        lengths.append(counts)
        indices.append(run.indices.to_numpy())
        distinct.append(run.dictionary)
    # All runs are looked up at once, since Arrow hashes the vocabulary anew for each call.
    first = len(RESERVED_TOKENS)
    ranks = pc.index_in(pa.concat_arrays(distinct), known).fill_null(UNKNOWN_ID - first)
    by_run = np.split(ranks.to_numpy() + first, np.cumsum(list(map(len, distinct)))[:-1])
    ids = np.concatenate([own.take(at) for own, at in zip(by_run, indices, strict=True)])
    ids = ids.astype(np.min_scalar_type(first + len(known)))
    if transform.unit:
        bounds = arrays.bounds_of(np.concatenate(lengths))
    if transform.is_enclosed and bounds is not None:
        rows = len(bounds) - 1
        ids = np.insert(ids, bounds.repeat(2)[1:-1], np.tile([START_ID, END_ID], rows))
        bounds = bounds + 2 * np.arange(rows + 1)
    return bounds, pa.array(ids)
