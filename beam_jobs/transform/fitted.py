"""The flags' transform once it is fitted, and how it maps a batch of examples.

`graph` has the same mapping in TensorFlow, for serving. The two must agree bit for bit.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.options.spec import RESERVED_TOKENS
from beam_jobs.transform import one_hot, tokens
from beam_jobs.transform.plan import (
    FITTED_FILLS,
    MEDIAN,
    FeatureTransform,
    TransformPlan,
    median_channels,
)
from readers import arrays
from readers.scratch import Scratch
from tfrecord_io.schema import Feature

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
    stacks: dict[str, list[str]]  # as in the plan
    #: For serving: the features with a text that begins or ends with a blank, and how each feature
    #: of texts writes a boolean or a time.
    spaced: list[str] = field(default_factory=list)
    forms: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        plan: TransformPlan,
        statistics: Statistics,
        vocabularies: Mapping[str, pa.Table],
        scratch: Scratch,
    ) -> "FittedTransform":
        """The plan with what was fitted, whether by this build or by an earlier one."""
        transforms = dict(plan.transforms)
        for name, table in vocabularies.items():
            if (each := transforms[name]).is_one_hot:
                result = one_hot.described(name, each.raw, table["token"].to_pylist())
                transforms[name] = replace(each, result=result)
        paths = {name: scratch.spill(table) for name, table in vocabularies.items()}
        return cls(transforms, statistics, paths, plan.stacks)

    def with_medians(self, medians: Iterable[float]) -> "FittedTransform":
        """`medians` has one for each of `median_channels`."""
        statistics = {name: dict(found) for name, found in self.statistics.items()}
        for (name, index), median in zip(median_channels(self.transforms), medians, strict=True):
            own = statistics[name]
            own.setdefault(MEDIAN, [None] * len(own["count"]))[index] = median
        return replace(self, statistics=statistics)

    def results(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """All the features, as the transform gives them."""
        found = {**features, **{name: each.result for name, each in self.transforms.items()}}
        joined = {name: one_hot.stacked_feature(self._parts(name)) for name in self.stacks}
        return one_hot.with_stacks(found, self.stacks, joined)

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
                if each.is_one_hot:
                    bounds = (np.arange(len(table) + 1) if bounds is None else bounds) * len(known)
                    values = one_hot.encoded(values, len(known))
            else:
                values = tokens.texts(column, each)
                values = pc.if_else(np.diff(arrays.bounds(values)) == 0, None, values)
            values = arrays.narrowed(values)
            columns[name] = values if bounds is None else arrays.lists(bounds, values)
        joined = {
            name: one_hot.stacked_column([columns[part] for part in parts], self._parts(name))
            for name, parts in self.stacks.items()
        }
        return pa.table(one_hot.with_stacks(columns, self.stacks, joined))

    def _parts(self, stack: str) -> list[Feature]:
        return [self.transforms[part].result for part in self.stacks[stack]]

    def statistics_of(self, name: str) -> dict[str, list[Any]]:
        """Empty if the feature needs none. A forecast's target has those of its channels."""
        if not (channels := self.transforms[name].source_channels):
            return self.statistics.get(name, {})
        found = self.statistics.get("source", {}).items()
        return {key: [values[index] for index in channels] for key, values in found}

    def _own(self, name: str) -> Coefficients:
        each, found = self.transforms[name], self.statistics_of(name)
        mean, deviation = (np.array(found.get(key, 0.0)) for key in ("mean", "deviation"))
        fills = [
            found[fill][index] if fill in FITTED_FILLS else float(fill or "nan")
            for index, fill in enumerate(each.fills)
        ]
        is_scaled = np.array(each.scaled)
        is_divided = is_scaled & (deviation > 0)
        exponent = np.frexp(np.maximum(abs(mean), deviation))[1].clip(-1000, 1000)
        unit = np.ldexp(1.0, np.where(is_divided & (abs(exponent) > _ORDINARY), -exponent, 0))
        return Coefficients(
            fill=np.array(fills),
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
