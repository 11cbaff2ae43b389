"""Fitting the flags: each batch is summarised, and the summaries are merged."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.options.spec import RESERVED_TOKENS
from beam_jobs.transform import tokens
from beam_jobs.transform.fitted import FittedTransform, Statistics
from beam_jobs.transform.plan import FeatureTransform
from beam_jobs.transform.statistics import Moments, add_counts, commonest, token_counts
from readers.scratch import Scratch
from readers.values.text import buffers, byte_set
from tfrecord_io.codec import arrays

Transforms = Mapping[str, FeatureTransform]

_IS_BLANK = byte_set(b" \t")
_BOOLEAN = re.compile("true|false|True|False|TRUE|FALSE")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]?)?(\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|\+00:00)?)?")


@dataclass(frozen=True)
class Summary:
    """What the transform has to know of some batches. It is small: token counts are in scratch."""

    moments: Moments  # of the channels of every feature that needs them
    counts: dict[str, str]  # a path, for each feature that gets a vocabulary
    spaced: frozenset[str]  # features with a text that begins or ends with a blank
    forms: dict[str, str]  # of the first text of each feature: see `Cleaning.form`

    @classmethod
    def of(
        cls, table: pa.Table, training: np.ndarray, transforms: Transforms, scratch: Scratch
    ) -> "Summary":
        """`training` has the indices of the rows that are in the training split."""
        moments, counts = [], {}
        for name, each in transforms.items():
            if not (each.has_moments or each.has_vocabulary):
                continue
            column = arrays.take(table.select([name]), training)[name]
            if each.has_moments:
                values = arrays.numbers(arrays.flat(column))
                moments.append(Moments.of(values.reshape(-1, len(each.scaled))))
            else:
                runs = tokens.cut(tokens.texts(column, each), each.unit)
                counts[name] = scratch.spill(add_counts(token_counts(run) for _, run in runs))
        columns = zip(table.column_names, map(arrays.flat, table.columns), strict=True)
        texts = {name: each for name, each in columns if each.type == pa.large_string()}
        spaced = frozenset(name for name, each in texts.items() if _is_spaced(each))
        forms = {name: _form(each) for name, each in texts.items() if each.null_count < len(each)}
        return cls(Moments.side_by_side(moments), counts, spaced, forms)

    @classmethod
    def merged(cls, several: Sequence["Summary"], scratch: Scratch) -> "Summary":
        """The last bits of the moments depend on the order of `several`."""
        first, *rest = several
        if not rest:
            return first
        counts = {
            name: scratch.spill(add_counts(scratch.load(each.counts[name]) for each in several))
            for name in first.counts
        }
        moments = sum((each.moments for each in rest), first.moments)
        forms = {name: form for each in reversed(several) for name, form in each.forms.items()}
        return cls(moments, counts, first.spaced.union(*(each.spaced for each in rest)), forms)

    def fitted(self, transforms: Transforms, scratch: Scratch) -> FittedTransform:
        vocabularies = {}
        for name, path in self.counts.items():
            most = (ids := transforms[name].most_ids) and ids - len(RESERVED_TOKENS)
            vocabularies[name] = scratch.spill(commonest(scratch.load(path), most))
        statistics, spaced = self._statistics(transforms), sorted(self.spaced)
        return FittedTransform(dict(transforms), statistics, vocabularies, spaced, self.forms)

    def _statistics(self, transforms: Transforms) -> Statistics:
        moments, found, end = self.moments, {}, 0
        columns = {
            "count": moments.count.tolist(),
            "mean": moments.mean.tolist(),
            "variance": [
                each if math.isfinite(each) else None for each in moments.variance.tolist()
            ],
            "deviation": moments.deviation.tolist(),
        }
        for name, each in transforms.items():
            if each.has_moments:
                start, end = end, end + len(each.scaled)
                found[name] = {key: column[start:end] for key, column in columns.items()}
        return found


def _form(texts: pa.Array) -> str:
    first = texts[pc.index(texts.is_valid(), True).as_py()].as_py()
    if _BOOLEAN.fullmatch(first):
        return "true" if first.islower() else "TRUE" if first.isupper() else "True"
    return re.sub(r"\d", "0", first) if _TIME.fullmatch(first) else ""


def _is_spaced(values: pa.Array) -> bool:
    offsets, data = buffers(values)
    has_text = offsets[1:] > offsets[:-1]
    return any(_IS_BLANK[data[at[has_text]]].any() for at in (offsets[:-1], offsets[1:] - 1))
