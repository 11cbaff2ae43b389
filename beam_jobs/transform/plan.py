"""The chain of operations for each feature, before anything is fitted."""

from collections.abc import Container, Iterable, Iterator, KeysView, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.transform.feature_names import PAIR, channel_count
from beam_jobs.transform.operations.base import Flattened, Operation, flushed, named_channels
from beam_jobs.transform.operations.ends import AddEnds
from beam_jobs.transform.operations.fill_missing import FillMissing
from beam_jobs.transform.operations.one_hot import Expansion
from beam_jobs.transform.operations.tokenize import Tokenize
from beam_jobs.transform.operations.vocabulary import Vocabulary
from beam_jobs.transform.statistics import Fitted
from readers import arrays
from tfrecord_io.schema import Feature


class Channels(NamedTuple):
    """Some channels of a feature."""

    feature: str
    indices: tuple[int, ...]


@dataclass(frozen=True)
class FeatureTransform:
    """One feature's operations in order, with methods that run their NumPy forms."""

    raw: Feature  # as the transform takes it
    result: Feature  # one that is one-hot gains its last axis once it is fitted
    operations: tuple[Operation, ...]
    number: int  # its place in the whole plan, which names its vocabulary's file
    follows: Channels | None = None  # it takes what was fitted for these

    @property
    def is_numeric(self) -> bool:
        return self.raw.dtype != "string"

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The operation that fits its tokens or one-hot categories, if it has one."""
        found = () if self.is_numeric else self.operations
        return next((each for each in found if isinstance(each, Vocabulary)), None)

    @property
    def fitted_operations(self) -> list[Operation]:
        """The operations that are fitted on this feature's own values."""
        return [] if self.follows else [each for each in self.operations if each.is_fitted]

    def channel_name(self, name: str, index: int) -> str:
        """Returns a channel's name for messages, given the feature's `name`."""
        if self.raw.channels:
            return self.raw.channels[index]
        return name if channel_count(self.raw) == 1 else f"{name}[{index}]"

    def observed(self, column: pa.ChunkedArray) -> Iterator[tuple[Operation, Any]]:
        """Yields each fitted operation, with the column's values that it should be fitted on."""
        values, earlier = self._values(column), list[tuple[Operation, Fitted]]()
        for operation in self.operations:
            if operation.is_fitted:
                values, earlier = self._run(values, earlier) if earlier else values, []
                yield operation, values
            elif operation.changes_statistics:
                earlier.append((operation, {}))

    def count_filled(self, column: pa.ChunkedArray) -> dict[int, int]:
        """Counts the values that --fill-missing replaces, for each channel that has any."""
        fills = next((each.given for each in self.operations if each.key == FillMissing.key), ())
        if not fills or not (values := arrays.flat(column)).null_count:
            return {}
        gaps = arrays.numbers(values.is_null()).reshape(-1, len(fills)).sum(axis=0).tolist()
        # A gap that is filled with NaN, or with an empty text, is still a gap.
        named = (at for at, fill in enumerate(fills) if fill not in (None, b"") and fill == fill)
        return {at: gaps[at] for at in named if gaps[at]}

    @np.errstate(over="ignore")
    def apply(self, column: pa.ChunkedArray, chain: Iterable[tuple[Operation, Fitted]]) -> pa.Array:
        """Transforms a column, given each operation with what was fitted for it."""
        found = self._run(self._values(column), chain)
        if self.is_numeric:
            found = found.astype(self.result.dtype, copy=False).ravel()
            found = flushed(found) if found.dtype == np.float32 else found
            bounds = arrays.bounds(column) if self.raw.shape else None
            values = pa.array(found, from_pandas=bool(np.isnan(found).any()))
        else:
            bounds, values = found
        if self.result.dtype == "string":
            values = pc.if_else(np.diff(arrays.bounds(values)) == 0, None, values)
        return values if bounds is None else arrays.lists(bounds, values)

    def _values(self, column: pa.ChunkedArray) -> Any:
        """Returns numbers as [rows, channels] in their own type, and texts as `Flattened`."""
        values = arrays.flat(column)
        if self.is_numeric:
            return arrays.numbers(values).reshape(-1, channel_count(self.raw))
        values = values.cast(pa.large_string()) if pa.types.is_integer(values.type) else values
        bounds = arrays.bounds(column) if self.raw.shape else None
        return Flattened(bounds, values.cast(pa.large_binary()).fill_null(b""))

    @np.errstate(all="ignore")
    def _run(self, values: Any, chain: Iterable[tuple[Operation, Fitted]]) -> Any:
        if self.is_numeric:
            values = (flushed(values) if values.dtype == np.float32 else values).astype(np.float64)
        for operation, fitted in chain:
            if None in operation.given:
                found = operation.apply(values.copy(), fitted)
                values = np.where(named_channels(operation), found, values)
            else:
                values = operation.apply(values, fitted)
        return values


@dataclass(frozen=True)
class TransformPlan:
    """What is done to each feature that a fitting flag names."""

    transforms: dict[str, FeatureTransform] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # that became source and target
    #: How the readers took each feature's cells, from which `Cleaning` in serving follows.
    cleaning: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The parts of each stack that has one-hot columns. They are joined once they are transformed.
    stacks: dict[str, list[str]] = field(default_factory=dict)
    #: Once it is fitted: the stored features whose one-hot values the shard writer has to expand.
    expansions: dict[str, Expansion] = field(default_factory=dict)

    @property
    def names(self) -> KeysView[str]:
        """The features that the transform changes."""
        return self.transforms.keys()

    @property
    def units(self) -> dict[str, str]:
        """The unit, `whitespace` or `chars`, of each tokenized feature."""
        return {name: each.given[0] for name, each in self._all(Tokenize)}

    @property
    def enclosed(self) -> list[str]:
        """The sequences of tokens that --bos-eos encloses."""
        return [name for name, _ in self._all(AddEnds)]

    def _all(self, kind: type[Operation]) -> Iterator[tuple[str, Operation]]:
        for name, each in self.transforms.items():
            yield from ((name, found) for found in each.operations if isinstance(found, kind))

    def result(self, name: str) -> Feature:
        """Returns what a feature becomes, as far as that is known before fitting."""
        return self.transforms[name].result

    def keeps_numbers(self, name: str) -> bool:
        """Returns whether a feature's values are stored as they are, apart from filled gaps."""
        operations = self.transforms[name].operations
        return all(each.keeps_units or not named_channels(each).any() for each in operations)

    def with_results(self, results: Mapping[str, Feature]) -> "TransformPlan":
        """Returns the plan with the types and roles that an earlier dataset gave some results."""
        changed = {name: replace(self.transforms[name], result=results[name]) for name in results}
        return replace(self, transforms=self.transforms | changed)

    def only(self, names: Container[str]) -> "TransformPlan":
        """Returns the plan for these features alone. Their saved files keep their numbers."""
        return replace(self, transforms={n: t for n, t in self.transforms.items() if n in names})

    def with_follower(
        self, name: str, feature: Feature, follows: Channels, is_filled: bool
    ) -> "TransformPlan":
        """Adds a feature that reuses these channels' transform. Fills it only if `is_filled`."""
        plan = replace(self, cleaning=self.cleaning | {name: self.cleaning[follows.feature]})
        if follows.feature not in PAIR and not feature.channels:  # it is served by that name too
            plan = replace(plan, columns=self.columns | {name: follows.feature})
        leader = self.transforms.get(follows.feature)
        if not leader or (leader.is_numeric and leader.result.dtype == "int64" and not is_filled):
            return plan  # integers that are at most filled, and here may keep their gaps
        own = FeatureTransform(
            raw=replace(feature, dtype=leader.raw.dtype),
            result=replace(feature, dtype=leader.result.dtype),
            operations=tuple(
                replace(each, given=tuple(each.given[index] for index in follows.indices))
                for each in leader.operations
                if is_filled or each.key != FillMissing.key
            ),
            number=len(self.transforms),
            follows=follows,
        )
        return replace(plan, transforms=self.transforms | {name: own})

    def raw(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """Returns all the features as they are before the transform."""
        whole = {name: each for name, each in features.items() if name not in self.stacks}
        return whole | {name: each.raw for name, each in self.transforms.items()}
