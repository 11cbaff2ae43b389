"""Binds the fitting flags to the features that the input turned out to have."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from beam_jobs.dtypes import float_for
from beam_jobs.options.spec import Fitting
from beam_jobs.transform.feature_names import PAIR, FeatureNames
from beam_jobs.transform.operations import OPERATIONS
from beam_jobs.transform.operations.base import NumberOperation, Operation, Request, named_channels
from beam_jobs.transform.plan import FeatureTransform, TransformPlan
from tfrecord_io.schema import DType, Feature


def plan_transform(
    fitting: Fitting, names: FeatureNames, features: Mapping[str, Feature]
) -> TransformPlan:
    """Returns the transform's plan. Raises BuildError for an unknown name or a wrong type."""
    if not fitting:
        return TransformPlan()
    found = {kind: kind.find(fitting, names, features) for kind in OPERATIONS}
    parts = {part for each in names.stacks.values() for part in each}
    transforms: dict[str, FeatureTransform] = {}
    for name, feature in features.items():
        asked = {kind: named[name] for kind, named in found.items() if name in named}
        if asked or name in parts:
            request = Request(name, feature, feature, asked, fitting, names)
            transforms[name] = _chain(request, len(transforms))
    renamed = {name: names.origins[name] for name in PAIR if name in features}
    cleaning = {name: _cleaning(name, names) for name in features}
    return TransformPlan(transforms, renamed, cleaning, dict(names.stacks))


def _chain(request: Request, number: int) -> FeatureTransform:
    """Binds the requested operations in order, each to the result of the previous ones."""
    raw = result = replace(request.raw, dtype="string") if request.text_operations else request.raw
    for kind in request.asked:
        kind.check(request)
    operations = []
    for kind in request.asked:
        if operation := kind.bind(replace(request, feature=result)):
            operations.append(operation)
            result = operation.result(result)
    for first, later in combinations([each for each in operations if each.is_fitted], 2):
        if not first.keeps_units and (named_channels(first) & named_channels(later)).any():
            raise later.clash(request, first.flag())  # its statistics would be in the wrong units
    if raw.dtype != "string":
        numeric = [each for each in operations if isinstance(each, NumberOperation)]
        result = replace(result, dtype=_number_type(request, numeric))
    # Integers enter as floats, so that a value can be missing at serving time too. Decimals are
    # rounded only after scaling, which would magnify the error.
    is_scaled = raw.dtype == "float32" and not all(each.keeps_units for each in operations)
    if raw.dtype == "int64" or (is_scaled and request.names.column(request.name).unrounded):
        raw = replace(raw, dtype="float64")
    return FeatureTransform(raw, result, _with_suffixes(operations), number)


def _number_type(request: Request, operations: Sequence[NumberOperation]) -> DType:
    """Returns float32 if every channel is rescaled, or else a type that keeps numbers exact."""
    rescaled = [named_channels(each) for each in operations if not each.keeps_units]
    if np.any(rescaled, axis=0).all():
        return "float32"
    if request.raw.dtype != "int64":
        return request.raw.dtype
    constants = np.array([value for each in operations for value in each.constants])
    columns = request.names.columns
    widest = max(request.names.columns_of(request.name), key=lambda name: columns[name].largest)
    dtype = float_for(widest, np.nanmax([columns[widest].largest, *abs(constants)]))
    return "int64" if (constants % 1 == 0).all() else dtype


def _with_suffixes(operations: Sequence[Operation]) -> tuple[Operation, ...]:
    """Adds suffixes that tell statistics apart, as in `mean_before_log` and `mean`."""
    found: list[Operation] = []
    suffix = ""
    for each in reversed(operations):
        if each.changes_statistics and any(later.statistics for later in found):
            suffix = f"_before_{each.key}"
        found.insert(0, replace(each, suffix=suffix))
    return tuple(found)


def _cleaning(name: str, names: FeatureNames) -> dict[str, Any]:
    """Returns how the readers parsed the feature's cells, so that serving can do the same."""
    named = {each: names.columns[each] for each in names.columns_of(name)}
    columns = list(named.values())
    rounded = [n for n, each in named.items() if each.dtype == "float32" and not each.unrounded]
    return {
        **({"rounded": rounded} if rounded and names.column(name).unrounded else {}),
        "holds_numbers": names.column(name).dtype != "string",
        "trims": any(each.trimmed for each in columns),
        "has_na_values": not columns[0].shape,  # they don't match the values within a list
        "decimal": min(each.decimal for each in columns),
        "thousands": max(each.thousands for each in columns),
    }
