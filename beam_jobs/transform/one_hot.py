"""One-hot features, and the stacks that are joined from those and from numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from beam_jobs.options.spec import RESERVED_TOKENS
from readers import arrays
from readers.errors import BuildError
from tfrecord_io.schema import DType, Feature

T = TypeVar("T")

CATEGORY_LIMIT = 10_000  # at which one value takes 40 kB


def column_of(name: str, raw: Feature) -> str:
    """What users call the feature. A part of a stack has its column as its only channel."""
    return raw.channels[0] if len(raw.channels) == 1 else name


def categories(column: str, tokens: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The distinct values in the order of their channels: by value if all are integers."""
    if not len(tokens):
        raise BuildError(
            f'--one-hot: the training split has no value of "{column}". Leave the column out.'
        )
    if len(tokens) > CATEGORY_LIMIT:
        raise BuildError(
            f'--one-hot: "{column}" has {len(tokens):,} categories, and the limit is '
            f"{CATEGORY_LIMIT:,}. Give them ids with --vocabulary, or leave the column out."
        )
    found = sorted(tokens.to_pylist())
    if all(re.fullmatch(rb"-?\d{1,19}", token) for token in found):
        found.sort(key=int)
    return pa.table({"token": pa.array(found, pa.large_binary())})


def described(name: str, raw: Feature, tokens: Sequence[bytes]) -> Feature:
    """The feature with an axis of categories, which replaces that of a lone channel."""
    shape = raw.shape[:-1] if len(raw.channels) == 1 else raw.shape
    column = column_of(name, raw)
    channels = tuple(f"{column}={token.decode(errors='backslashreplace')}" for token in tokens)
    return Feature("float32", (*shape, len(tokens)), raw.role, channels)


def encoded(ids: pa.Array, width: int) -> pa.Array:
    """`width` floats for each id of a vocabulary, flat. They are all 0 for the unknown id."""
    places = arrays.numbers(ids).astype(np.int64) - len(RESERVED_TOKENS)
    rows = np.flatnonzero(places >= 0)
    found = np.zeros(len(places) * width, np.float32)
    found[rows * width + places[rows]] = 1
    return pa.array(found)


def stacked_feature(parts: Sequence[Feature]) -> Feature:
    channels = tuple(channel for part in parts for channel in part.channels)
    dtype: DType = "float64" if any(part.dtype == "float64" for part in parts) else "float32"
    return replace(
        parts[0], dtype=dtype, shape=(*parts[0].shape[:-1], len(channels)), channels=channels
    )


def stacked_column(columns: Sequence[pa.Array], parts: Sequence[Feature]) -> pa.Array:
    """The parts' values side by side, in each example or step."""
    flat = list(map(arrays.flat, columns))
    pieces = [arrays.numbers(v).reshape(-1, p.width) for v, p in zip(flat, parts, strict=True)]
    values = np.concatenate(pieces, axis=1)  # [examples or steps, channels]
    offsets = arrays.bounds(columns[0]) // parts[0].width * values.shape[1]
    has_gaps = any(each.null_count for each in flat)
    return arrays.lists(offsets, pa.array(values.ravel(), from_pandas=has_gaps))


def with_stacks(
    named: Mapping[str, T], stacks: Mapping[str, list[str]], joined: Mapping[str, T]
) -> dict[str, T]:
    """With each stack's entry of `joined` in place of those of its parts."""
    owners = {part: name for name, parts in stacks.items() for part in parts}
    everything = {**named, **joined}
    return {name: everything[name] for name in (owners.get(each, each) for each in named)}
