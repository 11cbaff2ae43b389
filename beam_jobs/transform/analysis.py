"""Fitting the flags: each batch is summarised, and the summaries are merged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.options.spec import RESERVED_TOKENS
from beam_jobs.transform import medians, one_hot, tokens
from beam_jobs.transform.fitted import FittedTransform, Statistics
from beam_jobs.transform.plan import MEDIAN, PAIR, FeatureTransform, TransformPlan
from beam_jobs.transform.statistics import Moments, add_counts, commonest, token_counts
from readers import arrays
from readers.scratch import Scratch
from readers.values.forms import form_of
from readers.values.text import buffers

Transforms = Mapping[str, FeatureTransform]


@dataclass(frozen=True)
class Summary:
    """What the transform has to know of some batches. It is small: token counts are in scratch."""

    moments: Moments  # of the channels of every feature that needs them
    counts: dict[str, str]  # a path, for each feature that gets a vocabulary
    sorted_keys: tuple[str, ...]  # a path for each batch, if there are medians to find
    spaced: frozenset[str]  # features with a text that begins or ends with a blank
    forms: dict[str, str]  # of the first text of each feature: see `Cleaning.form`

    @classmethod
    def of(
        cls, table: pa.Table, training: np.ndarray, transforms: Transforms, scratch: Scratch
    ) -> "Summary":
        """`training` has the indices of the rows that are in the training split."""
        moments, counts, for_medians = [], {}, []
        for name, each in transforms.items():
            if not (each.has_moments or each.has_vocabulary):
                continue
            column = arrays.take(table.select([name]), training)[name]
            if each.has_moments:
                values = arrays.numbers(arrays.flat(column)).reshape(-1, len(each.scaled))
                moments.append(Moments.of(values))
                for_medians += [values[:, n] for n, fill in enumerate(each.fills) if fill == MEDIAN]
            else:
                runs = tokens.cut(tokens.texts(column, each), each.unit)
                counts[name] = scratch.spill(add_counts(token_counts(run) for _, run in runs))
        columns = zip(table.column_names, map(arrays.flat, table.columns), strict=True)
        texts = {name: each for name, each in columns if each.type == pa.large_string()}
        spaced = frozenset(name for name, each in texts.items() if _is_spaced(each))
        forms = {name: _form(each) for name, each in texts.items() if each.null_count < len(each)}
        keys = (scratch.spill(medians.sorted_keys(for_medians)),) if for_medians else ()
        return cls(Moments.side_by_side(moments), counts, keys, spaced, forms)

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
        keys = tuple(path for each in several for path in each.sorted_keys)
        spaced = first.spaced.union(*(each.spaced for each in rest))
        return cls(moments, counts, keys, spaced, forms)

    def fitted(self, plan: TransformPlan, scratch: Scratch) -> FittedTransform:
        """All but the medians, which take further passes."""
        vocabularies = {n: self._vocabulary(n, plan.transforms[n], scratch) for n in self.counts}
        found = FittedTransform.of(plan, self.statistics(plan.transforms), vocabularies, scratch)
        return replace(found, spaced=sorted(self.spaced), forms=self.forms)

    def _vocabulary(self, name: str, transform: FeatureTransform, scratch: Scratch) -> pa.Table:
        counted = PAIR if transform.shares_vocabulary else (name,)
        counts = add_counts(scratch.load(self.counts[each]) for each in counted)
        found = commonest(counts, (ids := transform.most_ids) and ids - len(RESERVED_TOKENS))
        if transform.is_one_hot:
            return one_hot.categories(one_hot.column_of(name, transform.raw), found["token"])
        return found

    def statistics(self, transforms: Transforms) -> Statistics:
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
    return form_of(texts[pc.index(texts.is_valid(), True).as_py()].as_py())


def _is_spaced(values: pa.Array) -> bool:
    offsets, data = buffers(values)
    if not len(data):
        return False
    # On each side of every boundary is some text's first or last byte, even beside an empty one.
    edges = np.concatenate([data.take(offsets, mode="clip"), data.take(offsets - 1, mode="clip")])
    return any((edges == blank).any() for blank in b" \t")
