"""Seeded hashes and shuffles. A row's place is computed alone, without seeing the other rows."""

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = 4  # the fewest with which a Feistel network looks random from both ends


def mix(*parts: int | np.ndarray) -> np.ndarray:
    """Hashes integers together into uint64s, by SplitMix64. Arrays among them broadcast."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        given = part.astype(np.uint64) if isinstance(part, np.ndarray) else np.uint64(part % 2**64)
        state = (state + _GOLDEN) ^ given
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


def unit(hashes: np.ndarray) -> np.ndarray:
    """uint64 hashes as uniform floats in [0, 1)."""
    return (hashes >> 11) / 2.0**53


def permute(ranks: np.ndarray, counts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where `ranks[i]` lands in a shuffle of `range(counts[i])` that is seeded by `keys[i]`.

    A Feistel network shuffles the smallest square grid that holds the count. A rank that lands
    outside the count goes through again, which keeps the mapping one to one.
    """
    # In a tiny grid, four rounds reach few of the possible orders.
    sides = np.maximum(np.ceil(np.sqrt(counts)), 4).astype(np.uint64)
    limits = counts.astype(np.uint64)
    places = _feistel(ranks.astype(np.uint64), sides, keys)
    outside = np.flatnonzero(places >= limits)
    while len(outside):
        places[outside] = _feistel(places[outside], sides[outside], keys[outside])
        outside = outside[places[outside] >= limits[outside]]
    return places.astype(np.int64)


def _feistel(cells: np.ndarray, sides: np.ndarray, keys: np.ndarray) -> np.ndarray:
    left, right = np.divmod(cells, sides)
    for step in range(_ROUNDS):
        noise = (right + keys + np.uint64(step << 40)) * _GOLDEN
        noise ^= noise >> 32
        noise *= np.uint64(0xD6E8FEB86659FD93)
        left += (noise >> 32) * sides >> 32
        # The sum is below twice the side, and an unsigned difference below zero is huge.
        left, right = right, np.minimum(left, left - sides)
    return left * sides + right
