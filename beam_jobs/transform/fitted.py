"""The flags' transform once it is fitted. `graph` has the same mapping in TensorFlow."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from beam_jobs.transform.feature_names import channel_count
from beam_jobs.transform.operations import stack
from beam_jobs.transform.operations.base import Operation
from beam_jobs.transform.operations.one_hot import Expansion, OneHot
from beam_jobs.transform.plan import FeatureTransform, TransformPlan
from beam_jobs.transform.statistics import Fitted
from readers import arrays
from readers.scratch import Scratch
from tfrecord_io.schema import Feature

Statistics = dict[str, dict[str, list[Any]]]  # by feature: count, mean and so on, by channel


@dataclass(frozen=True)
class FittedTransform:
    """The plan with its statistics and vocabularies, from this build or from an earlier one."""

    transforms: dict[str, FeatureTransform]
    statistics: Statistics
    vocabularies: dict[str, str]  # the tokens' path in scratch, by feature
    stacks: dict[str, dict[str, Feature]]  # the transformed parts of each
    #: For serving: the features with a text that begins or ends with a blank, and how each feature
    #: of texts writes a boolean or a time.
    spaced: list[str] = field(default_factory=list)
    forms: dict[str, str] = field(default_factory=dict)
    drift: tuple[str, ...] = ()  # if it was restored: warnings of how the new examples differ

    @classmethod
    def of(
        cls,
        plan: TransformPlan,
        statistics: Statistics,
        vocabularies: Mapping[str, pa.Array | pa.ChunkedArray],
        scratch: Scratch,
    ) -> "FittedTransform":
        transforms, paths = dict(plan.transforms), {}
        for name, each in plan.transforms.items():
            if each.vocabulary:
                result = each.vocabulary.fitted_result(each.result, vocabularies[name])
                transforms[name] = replace(each, result=result)
                paths[name] = scratch.spill(pa.table({"token": vocabularies[name]}))
        stacks = {n: {p: transforms[p].result for p in parts} for n, parts in plan.stacks.items()}
        return cls(transforms, statistics, paths, stacks)

    def median_counts(self) -> list[int]:
        """Returns the number of finite values in each row of the summaries' `sorted_keys`."""
        return [self.statistics[name][f"count{end}"][at] for name, end, at in self._medians()]

    def with_medians(self, medians: Iterable[float]) -> "FittedTransform":
        """Returns the transform with a median added for each row of `median_counts`."""
        statistics = {name: dict(found) for name, found in self.statistics.items()}
        for (name, end, at), median in zip(self._medians(), medians, strict=True):
            own = statistics[name]
            own.setdefault(f"median{end}", [None] * len(own[f"count{end}"]))[at] = median
        return replace(self, statistics=statistics)

    def _medians(self) -> Iterator[tuple[str, str, int]]:
        for name, each in self.transforms.items():
            yield from ((name, op.suffix, at) for op in each.fitted_operations for at in op.medians)

    def results(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """Returns all the features as they are after the transform."""
        found = {**features, **{name: each.result for name, each in self.transforms.items()}}
        return stack.joined(found, self.stacks, stack.result)

    def expansions(self) -> dict[str, Expansion]:
        """Returns how to expand each result of `apply` that has one-hot values."""
        found: dict[str, tuple[int, ...]] = {
            name: (each.result.shape[-1] or 0,)
            for name, each in self.transforms.items()
            if isinstance(each.vocabulary, OneHot)
        }
        for name, parts in self.stacks.items():
            found[name] = sum((found.pop(p, (0,) * channel_count(parts[p])) for p in parts), ())
        return {name: Expansion(categories) for name, categories in found.items()}

    def vocabulary(self, name: str, scratch: Scratch) -> pa.Array:
        """Returns the feature's vocabulary, without the reserved tokens."""
        return arrays.whole(scratch.load(self.vocabularies[name])["token"])

    def tokens(self, scratch: Scratch) -> dict[str, list[bytes]]:
        """Returns every vocabulary, by feature."""
        return {name: self.vocabulary(name, scratch).to_pylist() for name in self.vocabularies}

    def statistics_of(self, name: str) -> dict[str, list[Any]]:
        """Returns a feature's statistics, or those of the channels that it follows."""
        if not (follows := self.transforms[name].follows):
            return self.statistics.get(name, {})
        found = self.statistics.get(follows.feature, {}).items()
        return {key: [values[index] for index in follows.indices] for key, values in found}

    def chain(self, name: str, scratch: Scratch) -> list[tuple[Operation, Fitted]]:
        """Returns a feature's operations, each with what its NumPy form takes as `fitted`."""
        tokens = {"tokens": self.vocabulary(name, scratch)} if name in self.vocabularies else {}
        statistics = self.statistics_of(name)
        return [(each, each.own(statistics) | tokens) for each in self.transforms[name].operations]

    def count_filled(self, table: pa.Table) -> Counter[tuple[str, str]]:
        """Counts the values of a batch that `apply` fills, by stored feature and channel."""
        stack_of = {part: name for name, parts in self.stacks.items() for part in parts}
        found = Counter[tuple[str, str]]()
        for name, each in self.transforms.items():
            for index, count in each.count_filled(table[name]).items():
                found[stack_of.get(name, name), each.channel_name(name, index)] += count
        return found

    def apply(self, table: pa.Table, scratch: Scratch) -> pa.Table:
        """Transforms a batch of examples, apart from its `expansions`."""
        columns = arrays.named_columns(table)
        for name, each in self.transforms.items():
            columns[name] = each.apply(columns[name], self.chain(name, scratch))
        raw = {n: {p: self.transforms[p].raw for p in parts} for n, parts in self.stacks.items()}
        return pa.table(stack.joined(columns, raw, stack.apply))
