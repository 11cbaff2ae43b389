"""The fixed schedule on which `mix` takes from its sources, for either loader."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from tfrecord_io.loading.checks import invalid

Stop = Literal["first", "all"]
Combine = Callable[[Any, Any], Any]


def round_of_turns(weights: Sequence[int]) -> np.ndarray:
    """Returns one round of the schedule: source i has `weights[i]` turns in it, evenly spaced."""
    times = np.concatenate([(np.arange(weight) + 0.5) / weight for weight in weights])
    return np.repeat(np.arange(len(weights), dtype=np.int64), weights)[times.argsort(kind="stable")]


def turns_before(turns: np.ndarray, position: int) -> np.ndarray:
    """Returns how many of the mix's first `position` elements come from each source."""
    rounds, rest = divmod(position, len(turns))
    weights = np.bincount(turns)
    return rounds * weights + np.bincount(turns[:rest], minlength=len(weights))


def mixed_length(turns: np.ndarray, lengths: Sequence[int | None], stop: Stop) -> int | None:
    """Returns the length of a mix of sources that have these lengths. None stands for endless."""
    finite = {source: length for source, length in enumerate(lengths) if length is not None}
    if stop == "first":
        return min((_position(turns, *each) for each in finite.items()), default=None)
    if len(finite) < len(lengths):
        raise invalid("stop", stop, "An endless dataset can never be read in full. Use 'first'.")
    return 1 + max(_position(turns, source, length - 1) for source, length in finite.items())


def _position(turns: np.ndarray, source: int, element: int) -> int:
    """Returns the position in the mix of element number `element` of `source`."""
    places = np.flatnonzero(turns == source)
    rounds, rest = divmod(element, len(places))
    return rounds * len(turns) + int(places[rest])
