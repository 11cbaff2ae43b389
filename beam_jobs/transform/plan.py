"""What is done to each feature, before anything is fitted."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from readers.errors import UsageError
from tfrecord_io.schema import DType, Feature, Role

FITTED_FILLS = (MEAN := "mean", MEDIAN := "median")
PAIR = ("source", "target")


@dataclass(frozen=True)
class FeatureTransform:
    """What happens to one feature. `scaled` and `fills` have an entry for each channel."""

    raw: Feature  # as the transform takes it
    result: Feature  # one that is one-hot gains its last axis once it is fitted
    scaled: tuple[bool, ...]
    fills: tuple[str | None, ...]
    unit: str | None = None  # that a text is cut into
    is_enclosed: bool = False  # by the start and end ids
    most_ids: int | None = None
    is_one_hot: bool = False
    shares_vocabulary: bool = False  # with the other side of the pair
    source_channels: tuple[int, ...] = ()  # for a forecast's target: whose statistics it takes

    @property
    def is_numeric(self) -> bool:
        return self.raw.dtype != "string"

    @property
    def has_vocabulary(self) -> bool:
        """Of tokens, or of one-hot categories."""
        return not self.is_numeric and self.result.dtype != "string"

    @property
    def has_moments(self) -> bool:
        if self.source_channels:
            return False
        return any(self.scaled) or any(fill in FITTED_FILLS for fill in self.fills)

    @property
    def text_fills(self) -> list[bytes]:
        return [(fill or "").encode(errors="surrogateescape") for fill in self.fills]


@dataclass(frozen=True)
class TransformPlan:
    """What is done to each feature that a fitting flag names."""

    transforms: dict[str, FeatureTransform] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # that became source and target
    #: How the readers took each feature's cells, from which `Cleaning` in serving follows.
    cleaning: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The parts of each stack that has one-hot columns. They are joined once they are transformed.
    stacks: dict[str, list[str]] = field(default_factory=dict)
    #: Where an earlier dataset has fitted it, the file of each vocabulary there.
    files: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The features that the transform changes."""
        return tuple(self.transforms)

    @property
    def units(self) -> dict[str, str]:
        """What each tokenised text is cut into, by feature."""
        return {name: each.unit for name, each in self.transforms.items() if each.unit}

    @property
    def adds_ends(self) -> bool:
        """Whether --bos-eos found a sequence of tokens to enclose."""
        return any(each.is_enclosed for each in self.transforms.values())

    def result(self, name: str) -> Feature:
        """Returns what a feature becomes, as far as that is known before fitting."""
        return self.transforms[name].result

    def keeps_numbers(self, name: str) -> bool:
        """Returns whether a feature's values are stored as they are, apart from filled gaps."""
        return not (any(self.transforms[name].scaled) or self.transforms[name].has_vocabulary)

    def with_result(self, name: str, dtype: DType, role: Role) -> "TransformPlan":
        """Returns the plan with the type and role that an earlier dataset gave a result."""
        each = self.transforms[name]
        each = replace(each, result=replace(each.result, dtype=dtype, role=role))
        return replace(self, transforms=self.transforms | {name: each})

    def only(self, names: Container[str]) -> "TransformPlan":
        """Returns the plan for these features alone. Their saved files keep their numbers."""
        numbered = enumerate(self.transforms.items())
        files = {n: f"vocabulary-{i}.json" for i, (n, each) in numbered if each.has_vocabulary}
        transforms = {name: each for name, each in self.transforms.items() if name in names}
        return replace(self, transforms=transforms, files=self.files or files)

    def with_target(self, target: Feature, channels: tuple[int, ...]) -> "TransformPlan":
        """With a target that is made of these channels of `source`, and is treated as they are."""
        cleaning = self.cleaning and self.cleaning | {"target": self.cleaning["source"]}
        if not (source := self.transforms.get("source")):
            return replace(self, cleaning=cleaning)
        if source.has_vocabulary:
            raise UsageError("--horizon forecasts numbers, so the series can't have a vocabulary.")
        own = FeatureTransform(
            raw=replace(target, dtype=source.raw.dtype),
            result=replace(target, dtype=source.result.dtype),
            scaled=tuple(source.scaled[index] for index in channels),
            fills=tuple(source.fills[index] for index in channels),
            source_channels=channels,
        )
        return replace(self, transforms=self.transforms | {"target": own}, cleaning=cleaning)

    def raw(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """All the features, as the transform takes them."""
        whole = {name: each for name, each in features.items() if name not in self.stacks}
        return whole | {name: each.raw for name, each in self.transforms.items()}


def channel_count(feature: Feature) -> int:
    """How many sets of statistics a feature has: one for each entry of a fixed last axis."""
    return (feature.shape and feature.shape[-1]) or 1


def median_channels(transforms: Mapping[str, FeatureTransform]) -> list[tuple[str, int]]:
    """The feature and index of each channel that is filled with its median."""
    fills = ((name, enumerate(each.fills)) for name, each in transforms.items() if each.has_moments)
    return [(name, index) for name, own in fills for index, fill in own if fill == MEDIAN]


def blocks(transforms: Mapping[str, FeatureTransform]) -> list[dict[str, FeatureTransform]]:
    """Scalars of one type are treated as one matrix, so that a wide table makes a small graph."""
    found: dict[object, dict[str, FeatureTransform]] = {}
    for name, each in transforms.items():
        is_scalar = each.is_numeric and not each.raw.shape
        found.setdefault((each.raw.dtype, each.result.dtype) if is_scalar else name, {})[name] = (
            each
        )
    return list(found.values())
