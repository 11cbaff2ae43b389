"""Exact medians in bounded memory, by a radix search.

Each batch's values wait in scratch as sorted 64-bit keys. A pass counts the keys below 256 probes,
which settles one more byte of the two middle keys of every channel.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from readers import arrays

PASSES = 8

_SIGN = np.uint64(1 << 63)


def sorted_keys(channels: Iterable[np.ndarray]) -> pa.Table:
    """A row for each channel, with a key for each of its finite values. Keys order as those do."""
    rows = []
    for values in channels:
        bits = (values[np.isfinite(values)].astype(np.float64) + 0.0).view(np.uint64)  # no -0.0
        rows.append(np.sort(np.where(bits & _SIGN, ~bits, bits | _SIGN)))
    offsets = arrays.bounds_of(np.array(list(map(len, rows))))
    return pa.table({"keys": arrays.lists(offsets, pa.array(np.concatenate(rows)))})


@dataclass(frozen=True)
class MedianSearch:
    """What is known of the middle keys after `done` passes."""

    counts: np.ndarray  # [channels] of finite values
    middles: np.ndarray  # [channels, 2], with zeros for the bytes that are not known
    done: int = 0

    @classmethod
    def start(cls, counts: list[int]) -> "MedianSearch":
        return cls(np.array(counts, np.int64), np.zeros((len(counts), 2), np.uint64))

    def count(self, table: pa.Table) -> np.ndarray:
        """How many of these `sorted_keys` are below each probe. The counts of batches add up."""
        keys, offsets = arrays.numbers(arrays.flat(table["keys"])), arrays.bounds(table["keys"])
        channels = zip(np.split(keys, offsets[1:-1]), self._probes(), strict=True)
        return np.stack([np.searchsorted(own, probes) for own, probes in channels])

    def narrowed(self, below: np.ndarray) -> "MedianSearch":
        """After a pass. `below` is the sum of `count` over every batch."""
        ranks = np.stack([np.maximum(self.counts - 1, 0) // 2, self.counts // 2], axis=1)
        last = (below <= ranks[..., None]).sum(axis=2, keepdims=True) - 1
        middles = np.take_along_axis(self._probes(), last, axis=2)[..., 0]
        return MedianSearch(self.counts, middles, self.done + 1)

    @np.errstate(over="ignore", invalid="ignore")
    def medians(self) -> list[float]:
        """After the last pass. A channel with no value gets 0."""
        keys = self.middles.T
        low, high = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
        found = np.where(np.isfinite(low + high), (low + high) / 2, low / 2 + high / 2)
        return np.where(self.counts > 0, found, 0).tolist()

    def _probes(self) -> np.ndarray:
        """[channels, 2, 256]: each middle, with every value of its next byte."""
        return self.middles[..., None] | (np.arange(256, dtype=np.uint64) << (56 - 8 * self.done))
