"""Fits the flags by summarising each batch and merging the summaries."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.transform import medians
from beam_jobs.transform.feature_names import channel_count
from beam_jobs.transform.fitted import FittedTransform, Statistics
from beam_jobs.transform.operations.vocabulary import add_counts, token_counts
from beam_jobs.transform.plan import FeatureTransform, TransformPlan
from beam_jobs.transform.statistics import Statistic
from readers import arrays
from readers.scratch import Scratch
from readers.values.forms import form_of
from readers.values.text import buffers

Transforms = Mapping[str, FeatureTransform]


@dataclass(frozen=True)
class Summary:
    """The statistics of some batches. It stays small, since token counts are in scratch."""

    #: Each has the channels of every feature that needs it, so that a wide table merges quickly.
    gathered: dict[type[Statistic], Statistic]
    counts: dict[str, str]  # a path, for each feature that gets a vocabulary
    sorted_keys: tuple[str, ...]  # a path for each batch, if there are medians to find
    spaced: frozenset[str]  # features with a text that begins or ends with a blank
    forms: dict[str, str]  # of the first text of each feature: see `Cleaning.form`

    @classmethod
    def of(
        cls, table: pa.Table, training: np.ndarray, transforms: Transforms, scratch: Scratch
    ) -> "Summary":
        """Summarises one batch. `training` has the indices of its rows in the training split."""
        parts: dict[type[Statistic], dict[tuple[str, str], Statistic]] = defaultdict(dict)
        tokens, for_medians = defaultdict(list), []
        for name, each in transforms.items():
            # A forecast's later steps may have tokens that no window's source has.
            if not (each.fitted_operations or (each.vocabulary and name in table.column_names)):
                continue
            column = arrays.take(table.select([name]), training)[name]
            for operation, values in each.observed(column):
                for kind in operation.statistics:
                    if (name, operation.suffix) not in parts[kind]:
                        summarize = kind.of_numbers if each.is_numeric else kind.of
                        parts[kind][name, operation.suffix] = summarize(values)
                for_medians += [values[:, index] for index in operation.medians]
                if operation is each.vocabulary:
                    tokens[each.follows.feature if each.follows else name].append(
                        token_counts(values)
                    )
        counts = {name: scratch.spill(add_counts(own)) for name, own in tokens.items()}
        gathered = {kind: kind.side_by_side(own.values()) for kind, own in parts.items()}
        columns = zip(table.column_names, map(arrays.flat, table.columns), strict=True)
        texts = {name: each for name, each in columns if each.type == pa.large_string()}
        spaced = frozenset(name for name, each in texts.items() if _is_spaced(each))
        forms = {name: _form(each) for name, each in texts.items() if each.null_count < len(each)}
        keys = (scratch.spill(medians.sorted_keys(for_medians)),) if for_medians else ()
        return cls(gathered, counts, keys, spaced, forms)

    @classmethod
    def merged(cls, several: Sequence["Summary"], scratch: Scratch) -> "Summary":
        """Merges summaries. The last bits of their statistics depend on the order of `several`."""
        first, *rest = several
        if not rest:
            return first
        counts = {
            name: scratch.spill(add_counts(scratch.load(each.counts[name]) for each in several))
            for name in first.counts
        }
        gathered = {k: reduce(add, (each.gathered[k] for each in several)) for k in first.gathered}
        forms = {name: form for each in reversed(several) for name, form in each.forms.items()}
        keys = tuple(path for each in several for path in each.sorted_keys)
        spaced = first.spaced.union(*(each.spaced for each in rest))
        return cls(gathered, counts, keys, spaced, forms)

    def fitted(self, plan: TransformPlan, scratch: Scratch) -> FittedTransform:
        """Fits the transform, apart from the medians, which take further passes."""
        vocabularies = {}
        for name, each in plan.transforms.items():
            if vocabulary := each.vocabulary:
                counts = add_counts(scratch.load(self.counts[n]) for n in vocabulary.counted)
                vocabularies[name] = vocabulary.choose(counts)
        found = FittedTransform.of(plan, self.statistics(plan.transforms), vocabularies, scratch)
        return replace(found, spaced=sorted(self.spaced), forms=self.forms)

    def statistics(self, transforms: Transforms) -> Statistics:
        """Returns the statistics by feature, in the form of statistics.json."""
        saved = {kind: each.saved() for kind, each in self.gathered.items()}
        found, starts = defaultdict[str, dict](dict), dict.fromkeys(saved, 0)
        for name, each in transforms.items():
            needs = ((kind, op.suffix) for op in each.fitted_operations for kind in op.statistics)
            for kind, suffix in dict.fromkeys(needs):
                start, starts[kind] = starts[kind], starts[kind] + channel_count(each.raw)
                for key, column in saved[kind].items():
                    own = column[start : starts[kind]].tolist()
                    found[name][key + suffix] = [x if math.isfinite(x) else None for x in own]
        return dict(found)


def _form(texts: pa.Array) -> str:
    return form_of(texts[pc.index(texts.is_valid(), True).as_py()].as_py())


def _is_spaced(values: pa.Array) -> bool:
    offsets, data = buffers(values)
    if not len(data):
        return False
    # On each side of every boundary is some text's first or last byte, even beside an empty one.
    edges = np.concatenate([data.take(offsets, mode="clip"), data.take(offsets - 1, mode="clip")])
    return any((edges == blank).any() for blank in b" \t")
