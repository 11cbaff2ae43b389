"""A digest of batches in NumPy alone, so that loaders in other environments can give it too."""

from collections.abc import Iterable

import numpy as np


def digest_of(batches: Iterable[Iterable[np.ndarray]]) -> tuple[int, int]:
    """The number of examples in batches of numeric arrays, and a hash of them in any order."""
    hashes = np.concatenate([_hashes(batch) for batch in batches])
    return len(hashes), int(hashes.sum())


def _hashes(batch: Iterable[np.ndarray]) -> np.ndarray:
    """One for each example, from the sum of each feature's bits, so padding has no effect."""
    hashes = np.zeros(1, np.uint64)
    for values in batch:
        bits = values.view(f"u{values.itemsize}").reshape(len(values), -1)
        hashes = (hashes + bits.sum(axis=1, dtype=np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes
