"""Offset arithmetic for runs of values that are concatenated in one array."""

import numpy as np


def bounds_of(sizes: np.ndarray) -> np.ndarray:
    """Returns the offsets of consecutive runs of these sizes: [2, 3] gives [0, 2, 5]."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray | int, sizes: np.ndarray) -> np.ndarray:
    """Concatenates each range(start, start + size): [7, 0], [2, 1] gives [7, 8, 0]."""
    offsets = bounds_of(sizes)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
