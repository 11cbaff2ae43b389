"""Joins the parts of a --stack that has one-hot columns, once each part is transformed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from readers import arrays
from tfrecord_io.schema import DType, Feature

T = TypeVar("T")


def result(_: Sequence[Feature], parts: Sequence[Feature]) -> Feature:
    """Returns the joined feature. The first argument is unused, and matches that of `apply`."""
    channels = tuple(channel for part in parts for channel in part.channels)
    shape = (*parts[0].shape[:-1], len(channels))
    return replace(parts[0], dtype=_dtype(parts), shape=shape, channels=channels)


def apply(columns: Sequence[pa.Array], parts: Sequence[Feature]) -> pa.Array:
    """Puts the parts' values side by side, in each example or step. `parts` are untransformed."""
    flat = list(map(arrays.flat, columns))
    pieces = [arrays.numbers(v).reshape(-1, p.width) for v, p in zip(flat, parts, strict=True)]
    values = np.concatenate(pieces, axis=1)  # [examples or steps, channels]
    offsets = arrays.bounds(columns[0]) // parts[0].width * values.shape[1]
    has_gaps = any(each.null_count for each in flat)
    return arrays.lists(offsets, pa.array(values.ravel(), from_pandas=has_gaps))


def apply_in_tensorflow(tensors: Sequence[Any], parts: Sequence[Feature]) -> Any:
    import tensorflow as tf

    cast = [tf.cast(each, _dtype(parts)) for each in tensors]
    return tf.ragged.map_flat_values(tf.concat, cast, axis=-1)


def joined(
    named: Mapping[str, T],
    stacks: Mapping[str, Mapping[str, Feature]],
    form: Callable[[list[T], list[Feature]], T],
) -> dict[str, T]:
    """Joins each stack's parts with `form`, which is one of the functions above."""
    owners = {part: name for name, parts in stacks.items() for part in parts}
    made = {n: form([named[p] for p in parts], [*parts.values()]) for n, parts in stacks.items()}
    everything = {**named, **made}
    return {name: everything[name] for name in (owners.get(each, each) for each in named)}


def _dtype(parts: Sequence[Feature]) -> DType:
    return "float64" if any(part.dtype == "float64" for part in parts) else "float32"
