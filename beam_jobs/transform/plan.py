"""What the fitting flags ask for, bound to the features that the input turned out to have."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from beam_jobs.dtypes import float_for
from beam_jobs.options import values
from beam_jobs.options.spec import Fitting
from beam_jobs.transform.feature_names import FeatureNames
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag
from tfrecord_io.schema import DType, Feature

MEAN = "mean"


@dataclass(frozen=True)
class FeatureTransform:
    """What happens to one feature. `scaled` and `fills` have an entry for each channel."""

    raw: Feature  # as the transform takes it
    result: Feature
    scaled: tuple[bool, ...]
    fills: tuple[str | None, ...]
    unit: str | None = None  # that a text is cut into
    is_enclosed: bool = False  # by the start and end ids
    most_ids: int | None = None

    @property
    def is_numeric(self) -> bool:
        return self.raw.dtype != "string"

    @property
    def has_vocabulary(self) -> bool:
        return not self.is_numeric and self.result.dtype == "int64"

    @property
    def has_moments(self) -> bool:
        return any(self.scaled) or MEAN in self.fills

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

    def raw(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """All the features, as the transform takes them."""
        return {**features, **{name: each.raw for name, each in self.transforms.items()}}

    def results(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        return {**features, **{name: each.result for name, each in self.transforms.items()}}


def channel_count(feature: Feature) -> int:
    """How many sets of statistics a feature has: one for each entry of a fixed last axis."""
    return (feature.shape and feature.shape[-1]) or 1


def blocks(transforms: Mapping[str, FeatureTransform]) -> list[dict[str, FeatureTransform]]:
    """Scalars of one type are treated as one matrix, so that a wide table makes a small graph."""
    found: dict[object, dict[str, FeatureTransform]] = {}
    for name, each in transforms.items():
        is_scalar = each.is_numeric and not each.raw.shape
        found.setdefault((each.raw.dtype, each.result.dtype) if is_scalar else name, {})[name] = (
            each
        )
    return list(found.values())


def plan_transform(
    fitting: Fitting, names: FeatureNames, features: Mapping[str, Feature]
) -> TransformPlan:
    """Raises BuildError for a name that means nothing stored, or a feature of the wrong type."""
    if not fitting:
        return TransformPlan()
    binder = _Binder(names, features)
    scaled = binder.by_channel("--normalize", [(fitting.normalize, "yes")])
    fills = binder.by_channel("--fill-missing", binder.listed(fitting.fill_missing))
    coded = binder.by_feature("--vocabulary", [(fitting.vocabulary, "yes")])
    units = binder.by_feature("--tokenize", binder.listed(fitting.tokenize))
    transforms = {}
    for name, feature in features.items():
        if not any(name in asked for asked in (scaled, fills, coded, units)):
            continue
        nothing = (None,) * channel_count(feature)
        is_scaled = tuple(map(bool, scaled.get(name, nothing)))
        asked = FeatureTransform(
            feature, feature, is_scaled, fills.get(name, nothing), units.get(name)
        )
        if name in coded or name in units:
            transforms[name] = _as_ids(name, asked, fitting, names)
        elif feature.dtype == "string":
            transforms[name] = _as_text(name, asked, names)
        else:
            transforms[name] = _as_numbers(name, asked, names.columns[names.origins[name]].largest)
    if fitting.bos_eos and not any(each.is_enclosed for each in transforms.values()):
        raise UsageError("--bos-eos needs a sequence of tokens. Cut a text with --tokenize.")
    renamed = {name: names.origins[name] for name in ("source", "target") if name in features}
    return TransformPlan(transforms, renamed, {name: _cleaning(name, names) for name in features})


def _cleaning(name: str, names: FeatureNames) -> dict[str, Any]:
    origin = names.columns[names.origins[name]]
    members = [names.columns[each] for each in names.members[name] if each in names.columns]
    columns = members or [origin]
    is_delimited, is_single = any(each.trimmed for each in columns), not columns[0].shape
    return {
        "holds_numbers": origin.dtype != "string",
        "trims": is_delimited,
        # They match whole cells of text, and neither a list's values nor a typed file's numbers.
        "has_na_values": is_single and (is_delimited or origin.dtype == "string"),
        "decimal": min(each.decimal for each in columns),
        "thousands": max(each.thousands for each in columns),
    }


FlagValues = Iterable[tuple[tuple[str, ...], str]]  # names, and the value that a flag gives them


@dataclass(frozen=True)
class _Binder:
    """Spreads a flag's values over what its names mean. A later one overrides an earlier one."""

    names: FeatureNames
    features: Mapping[str, Feature]

    def listed(self, given: Mapping[str, str]) -> FlagValues:
        return [
            ((key,) if self.names.has(key) else values.names(key), value)
            for key, value in given.items()
        ]

    def by_feature(self, flag: str, asked: FlagValues) -> dict[str, str | None]:
        return {name: self._one(flag, name, found) for name, found in self._spread(flag, asked)}

    def by_channel(self, flag: str, asked: FlagValues) -> dict[str, tuple[str | None, ...]]:
        return {
            name: tuple(found.values())
            if self.features[name].channels
            else (self._one(flag, name, found),) * channel_count(self.features[name])
            for name, found in self._spread(flag, asked)
        }

    def _spread(self, flag: str, asked: FlagValues) -> Iterable[tuple[str, dict[str, str | None]]]:
        """For each feature that is named, the value of each of its members."""
        found: dict[str, dict[str, str | None]] = {}
        for entries, value in asked:
            for ref in self.names.find(flag, entries):
                members = self.names.members[ref.feature] or (ref.feature,)
                own = found.setdefault(ref.feature, dict.fromkeys(members))
                own |= dict.fromkeys(members if ref.member is None else [ref.member], value)
        return found.items()

    def _one(self, flag: str, name: str, found: dict[str, str | None]) -> str | None:
        if len(distinct := set(found.values())) > 1:
            raise BuildError(
                f'{flag} names only some columns of "{name}", and treats it as a whole. '
                f'Name "{name}" itself.'
            )
        return distinct.pop()


def _as_numbers(name: str, asked: FeatureTransform, largest: float) -> FeatureTransform:
    fills = [_number(name, fill) for fill in asked.fills if fill not in (None, MEAN)]
    dtype: DType = asked.raw.dtype
    if all(asked.scaled):
        dtype = "float32"
    elif dtype == "int64":
        dtype = float_for(name, max([largest, *map(abs, fills)]))
        is_whole = len(fills) == len(asked.fills) and all(fill.is_integer() for fill in fills)
        dtype = "int64" if is_whole and not any(asked.scaled) else dtype
    # Integers enter as floats, so that a value can be missing at serving time too.
    raw = replace(asked.raw, dtype="float64") if asked.raw.dtype == "int64" else asked.raw
    return replace(asked, raw=raw, result=replace(raw, dtype=dtype))


def _number(name: str, fill: str) -> float:
    try:
        number = float(fill)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise BuildError(
            f'--fill-missing: "{name}" holds numbers, and {fill!r} is not one. Give a number, or '
            f"{MEAN}."
        )
    return number


def _as_text(name: str, asked: FeatureTransform, names: FeatureNames) -> FeatureTransform:
    if any(asked.scaled):
        raise BuildError(
            f'--normalize needs numbers, and "{name}" holds text or nothing. For ids, use '
            f"--vocabulary. To read it as numbers, give {_retyping(name, 'float32', names)}."
        )
    if MEAN in asked.fills:
        raise BuildError(
            f'--fill-missing: "{name}" holds text or categories, which have no mean. Give the '
            "value to put in."
        )
    return asked


def _retyping(name: str, dtype: str, names: FeatureNames) -> str:
    """The flags that read a feature's columns as this type, as they are typed in a shell."""
    members = [each for each in names.members[name] if each in names.columns]
    return " ".join(
        shell_flag("--type", f"{column}={'list:' if names.columns[column].shape else ''}{dtype}")
        for column in members or [names.origins[name]]
    )


def _as_ids(
    name: str, asked: FeatureTransform, fitting: Fitting, names: FeatureNames
) -> FeatureTransform:
    feature = asked.raw
    flag = "--tokenize" if asked.unit else "--vocabulary"
    if any(asked.scaled):
        raise BuildError(f'--normalize and {flag} both name "{name}". Leave it out of one.')
    if asked.unit and feature.shape:
        raise BuildError(
            f'--tokenize needs one text for each example, and "{name}" holds lists. To give '
            "their values ids, use --vocabulary."
        )
    if feature.dtype not in (("string",) if asked.unit else ("string", "int64")):
        kind = "text" if asked.unit else "text or integers"
        raise BuildError(
            f'{flag} needs {kind}, and "{name}" is {feature.dtype}. Read its column as text with '
            f"{_retyping(name, 'string', names)}."
        )
    shape = (None,) if asked.unit else feature.shape
    is_tokens = shape == (None,) or (len(shape) == 1 and feature.role in ("source", "target"))
    result = replace(feature, dtype="int64", shape=shape)
    if is_enclosed := fitting.bos_eos and is_tokens:
        result = replace(result, shape=(shape[0] and shape[0] + 2,), channels=())
    return replace(
        _as_text(name, asked, names),
        raw=replace(feature, dtype="string"),
        result=result,
        is_enclosed=is_enclosed,
        most_ids=fitting.vocabulary_size,
    )
