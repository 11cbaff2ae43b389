"""Binds the fitting flags to the features that the input turned out to have."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from beam_jobs.dtypes import float_for
from beam_jobs.options import values
from beam_jobs.options.spec import Fitting
from beam_jobs.transform.feature_names import FeatureNames
from beam_jobs.transform.one_hot import column_of
from beam_jobs.transform.plan import (
    FITTED_FILLS,
    PAIR,
    FeatureTransform,
    TransformPlan,
    channel_count,
)
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag
from tfrecord_io.schema import METADATA_ROLES, DType, Feature


def plan_transform(
    fitting: Fitting, names: FeatureNames, features: Mapping[str, Feature]
) -> TransformPlan:
    """Raises BuildError for a name that means nothing stored, or a feature of the wrong type."""
    if not fitting:
        return TransformPlan()
    binder = _Binder(names, features)
    scaled = binder.by_channel("--normalize", [(fitting.get("normalize", ()), "yes")])
    fills = binder.by_channel("--fill-missing", binder.listed(fitting.get("fill_missing", {})))
    coded = binder.by_feature("--vocabulary", [(fitting.get("vocabulary", ()), "yes")])
    units = binder.by_feature("--tokenize", binder.listed(fitting.get("tokenize", {})))
    hot = binder.by_feature("--one-hot", [(fitting.one_hot, "yes")])
    parts = {part for each in names.stacks.values() for part in each}
    stacked = {member for part in parts for member in names.members[part]}
    for name in stacked.intersection(hot):  # its copy as a group or an id stays as it is
        if features[name].role in METADATA_ROLES:
            del hot[name]
    transforms = {}
    for name, feature in features.items():
        if not any(name in asked for asked in (scaled, fills, coded, units, hot, parts)):
            continue
        nothing = (None,) * channel_count(feature)
        is_scaled = tuple(map(bool, scaled.get(name, nothing)))
        asked = FeatureTransform(
            feature, feature, is_scaled, fills.get(name, nothing), units.get(name)
        )
        if name in hot:
            other = "--vocabulary" if name in coded else "--tokenize" if name in units else None
            transforms[name] = _as_one_hot(name, asked, other, names)
        elif name in coded or name in units:
            transforms[name] = _as_ids(name, asked, fitting, names)
        elif feature.dtype == "string":
            transforms[name] = _as_text(name, asked, names)
        else:
            transforms[name] = _as_numbers(name, asked, names.columns[names.origins[name]].largest)
    if "shared_vocabulary" in fitting:
        transforms |= {side: _sharing(side, transforms.get(side)) for side in PAIR}
    renamed = {name: names.origins[name] for name in PAIR if name in features}
    cleaning = {name: _cleaning(name, names) for name in features}
    return TransformPlan(transforms, renamed, cleaning, dict(names.stacks))


def _sharing(side: str, transform: FeatureTransform | None) -> FeatureTransform:
    if not (transform and transform.has_vocabulary) or transform.is_one_hot:
        raise UsageError(
            f"--shared-vocabulary needs a fitted vocabulary on both sides, and the {side} has "
            f"none. Name a column in --{side}, and in --vocabulary or --tokenize COL=whitespace."
        )
    return replace(transform, shares_vocabulary=True)


def _cleaning(name: str, names: FeatureNames) -> dict[str, Any]:
    origin = names.columns[names.origins[name]]
    members = [names.columns[each] for each in names.members[name] if each in names.columns]
    columns = members or [origin]
    is_delimited, is_single = any(each.trimmed for each in columns), not columns[0].shape
    return {
        "holds_numbers": origin.dtype != "string",
        "trims": is_delimited,
        "has_na_values": is_single,  # they don't match the values within a list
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
    fills = [_number(name, fill) for fill in asked.fills if fill not in (None, *FITTED_FILLS)]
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
            f'--fill-missing: "{name}" holds numbers, and {fill!r} is not one. Give a number, '
            "mean or median."
        )
    return number


def _as_text(name: str, asked: FeatureTransform, names: FeatureNames) -> FeatureTransform:
    if any(asked.scaled):
        raise BuildError(
            f'--normalize needs numbers, and "{name}" holds text or nothing. For ids, use '
            f"--vocabulary. To read it as numbers, give {_retyping(name, 'float32', names)}."
        )
    if fitted := [fill for fill in asked.fills if fill in FITTED_FILLS]:
        raise BuildError(
            f'--fill-missing: "{name}" holds text or categories, which have no {fitted[0]}. '
            "Give the value to put in."
        )
    return asked


def _retyping(name: str, dtype: str, names: FeatureNames) -> str:
    """The flags that read a feature's columns as this type, as they are typed in a shell."""
    members = [each for each in names.members[name] if each in names.columns]
    return " ".join(
        shell_flag("--type", f"{column}={'list:' if names.columns[column].shape else ''}{dtype}")
        for column in members or [names.origins[name]]
    )


def _as_one_hot(
    name: str, asked: FeatureTransform, other: str | None, names: FeatureNames
) -> FeatureTransform:
    """`other` is another flag that asks for the feature's ids."""
    feature = asked.raw
    shown = column_of(name, feature)
    if other := other or ("--normalize" if any(asked.scaled) else None):
        raise BuildError(f'--one-hot and {other} both name "{shown}". Leave it out of one.')
    if feature.dtype not in ("string", "int64"):
        raise BuildError(
            f'--one-hot needs text or integers, and "{shown}" is {feature.dtype}. Leave it out, or '
            f"read it as text with {_retyping(name, 'string', names)}."
        )
    return replace(
        _as_text(shown, asked, names),
        raw=replace(feature, dtype="string"),
        result=replace(feature, dtype="float32"),
        is_one_hot=True,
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
    is_tokens = shape == (None,) or (len(shape) == 1 and feature.role in PAIR)
    result = replace(feature, dtype="int64", shape=shape)
    if is_enclosed := "bos_eos" in fitting and is_tokens:
        result = replace(result, shape=(shape[0] and shape[0] + 2,), channels=())
    return replace(
        _as_text(name, asked, names),
        raw=replace(feature, dtype="string"),
        result=result,
        is_enclosed=is_enclosed,
        most_ids=fitting.get("vocabulary_size"),
    )
