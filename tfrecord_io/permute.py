"""Seeded hashes and shuffles. Each row's position is computed without seeing the other rows."""

from typing import Any

import numpy as np

from tfrecord_io.codec.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_ROUNDS = 4  # the fewest with which a Feistel network looks random from both ends


def _mixed(state: Any, part: Any) -> Any:
    state = (state + _GOLDEN) ^ part
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


#: For compiled code: `mix(a, b)` is `mixed(mixed(0, a), b)`, of uint64s.
mixed = inline(_mixed)


def mix(*parts: int | np.ndarray) -> np.ndarray:
    """Hashes integers together into uint64s, by SplitMix64. Arrays among them broadcast."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        given = part.astype(np.uint64) if isinstance(part, np.ndarray) else np.uint64(part % 2**64)
        state = _mixed(state, given)
    return state


def unit(hashes: np.ndarray) -> np.ndarray:
    """Returns uint64 hashes as uniform floats in [0, 1)."""
    return (hashes >> 11) / 2.0**53


def permute(ranks: np.ndarray, counts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Returns where `ranks[i]` lands in a shuffle of `range(counts[i])` seeded by `keys[i]`.

    A Feistel network shuffles the smallest square grid that holds the count. A rank that lands
    outside the count goes through again, which keeps the mapping one to one.
    """
    places = np.array(ranks, np.uint64)
    _permute(places, *(np.broadcast_to(a, places.shape).astype(np.uint64) for a in (counts, keys)))
    return places.view(np.int64)


@kernel
def _permute(places: np.ndarray, counts: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(places)):
        places[row] = permuted(places[row], counts[row], keys[row])


@inline
def permuted(rank: np.uint64, count: np.uint64, key: np.uint64) -> np.uint64:
    """Does `permute` for one rank, in compiled code."""
    # In a tiny grid, four rounds reach few of the possible orders.
    side = np.uint64(max(np.ceil(np.sqrt(count)), 4.0))
    left, right = rank // side, rank % side
    while True:
        for step in range(_ROUNDS):
            noise = (right + key + np.uint64(step << 40)) * _GOLDEN
            noise = (noise ^ (noise >> _HALF)) * np.uint64(0xD6E8FEB86659FD93)
            left += (noise >> _HALF) * side >> _HALF
            # The sum is below twice the side, and an unsigned difference below zero is huge.
            left, right = right, min(left, left - side)
        if left * side + right < count:
            return left * side + right
