"""Exact medians in bounded memory, by a radix search.

Each batch's values wait in scratch as sorted 64-bit keys. Each pass settles one more byte of the
two middle keys of every channel.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from beam_jobs.counting.search import RankSearch
from beam_jobs.counting.sparse_counts import SparseCounts
from readers import arrays

PASSES = 8

_SIGN = np.uint64(1 << 63)


def sorted_keys(channels: Iterable[np.ndarray]) -> pa.Table:
    """Returns a row for each channel, with its finite values as sorted order-preserving keys."""
    rows = []
    for values in channels:
        bits = (values[np.isfinite(values)].astype(np.float64) + 0.0).view(np.uint64)  # no -0.0
        rows.append(np.sort(np.where(bits & _SIGN, ~bits, bits | _SIGN)))
    offsets = arrays.bounds_of(np.array(list(map(len, rows))))
    return pa.table({"keys": arrays.lists(offsets, pa.array(np.concatenate(rows)))})


def start(counts: Sequence[int]) -> RankSearch:
    """Starts the search for each channel's two middle keys, given its count of finite values."""
    ranks = [rank for count in counts for rank in (max(count - 1, 0) // 2, count // 2)]
    return RankSearch.start(PASSES, [target // 2 for target in range(len(ranks))], ranks)


def count(search: RankSearch, table: pa.Table) -> SparseCounts:
    """Counts one batch's `sorted_keys` for the next pass."""
    keys, offsets = arrays.numbers(arrays.flat(table["keys"])), arrays.bounds(table["keys"])
    return search.count(np.split(keys, offsets[1:-1]))


@np.errstate(over="ignore", invalid="ignore")
def found(search: RankSearch) -> list[float]:
    """Returns each channel's median, after the last pass. A channel with no value gets 0."""
    keys = search.values.reshape(-1, 2).T
    low, high = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
    middles = np.where(np.isfinite(low + high), (low + high) / 2, low / 2 + high / 2)
    return np.where(search.within[::2] > 0, middles, 0).tolist()
