"""Assigns each group to a split, keeping every label as close to its shares as possible."""

import numpy as np

from beam_jobs.counting.sparse_counts import SparseCounts
from readers import arrays
from tfrecord_io.permute import mix

#: Groups are hashed into bins, and bins are placed, which bounds memory however many groups there
#: are. Groups that share a bin merely stay together; among 100 groups that is rare.
BIN_BITS = 18
_SEARCHED = 512  # the largest bins are placed by search; the rest are lined up and cut
_SEARCH_CELLS = 1 << 21  # at most this many bins x strata in the search
_RESTART_WORK = 512  # restarts x bins: few groups have many poor local optima, and cost little


def bins(keys: np.ndarray, seed: int) -> np.ndarray:
    return (mix(seed, keys) >> (64 - BIN_BITS)).astype(np.int64)


def no_bins() -> np.ndarray:
    return np.full(1 << BIN_BITS, -1, np.int16)


def assign(
    found: SparseCounts,
    strata: int,
    shares: np.ndarray,
    training: int,
    seed: int,
    earlier: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Returns each bin's split, or -1 if it is empty. `found` is by bin * strata + stratum.

    `earlier` has the earlier builds' result, whose bins keep their splits, and their example counts
    as [splits, strata].
    """
    splits, held = earlier or (no_bins(), np.zeros((len(shares), strata)))
    splits, held = splits.copy(), held.astype(float)
    bin_, stratum = np.divmod(found.keys, strata)
    is_new = splits[bin_] < 0
    np.add.at(held, (splits[bin_[~is_new]], stratum[~is_new]), found.counts[~is_new])
    if not is_new.any():
        return splits
    found = SparseCounts(found.keys[is_new], found.counts[is_new])
    bin_, stratum = bin_[is_new], stratum[is_new]
    totals = np.bincount(stratum, found.counts, strata)
    # How much a bin matters is the share of each label that it holds.
    weight = np.bincount(bin_, found.counts / totals[stratum])
    by_weight = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
    large = np.sort(by_weight[: max(min(_SEARCHED, _SEARCH_CELLS // strata), len(shares))])
    small = ~np.isin(bin_, large)

    _cut_at_shares(splits, bin_[small], stratum[small], found.counts[small], shares)
    np.add.at(held, (splits[bin_[small]], stratum[small]), found.counts[small])
    counts = np.zeros((len(large), strata))
    counts[np.searchsorted(large, bin_[~small]), stratum[~small]] = found.counts[~small]
    splits[large] = _search(counts, held, shares, training, np.random.default_rng(seed))
    return splits


def _cut_at_shares(
    splits: np.ndarray, bin_: np.ndarray, stratum: np.ndarray, count: np.ndarray, shares: np.ndarray
) -> None:
    """Sorts the bins of each main label by hash, and cuts each list at the shares."""
    order = np.lexsort((-count, bin_))
    starts = arrays.run_bounds(bin_[order])[:-1]
    sizes, main = np.add.reduceat(count[order], starts), stratum[order][starts]
    line = np.argsort(main, kind="stable")
    ends = arrays.bounds_of(sizes[line])
    runs = arrays.run_bounds(main[line])
    run = arrays.owners(runs)
    middle = (ends[:-1] + ends[1:]) / 2 - ends[runs[run]]
    # Each line is turned by an amount of its own, or a label's only bin would always be central.
    depth = (middle / np.diff(ends[runs])[run] + run * 0.6180339887) % 1
    splits[bin_[order][starts][line]] = np.searchsorted(shares.cumsum()[:-1], depth, "right")


def _search(
    counts: np.ndarray,
    held: np.ndarray,
    shares: np.ndarray,
    training: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Returns each bin's split, by local search with restarts.

    Arrays are [bins or splits, strata]. The cost is the squared distance between the actual and the
    wanted shares, for each label and for the totals.
    """
    totals = np.maximum(counts.sum(axis=0) + held.sum(axis=0), 1)

    def as_shares(rows: np.ndarray) -> np.ndarray:
        return np.column_stack((rows / totals, rows.sum(axis=1) / totals.sum()))

    points, excess = as_shares(counts), as_shares(held) - shares[:, None]
    products = points @ points.T  # [bins, bins]
    best: tuple[tuple[int, int, float], np.ndarray] | None = None
    for _ in range(min(max(_RESTART_WORK // len(points), 2), 32)):
        start = rng.choice(len(shares), len(points), p=shares)
        splits = _descend(start, products, points @ excess.T)
        member = np.eye(len(shares))[splits].T  # [splits, bins]
        reached = held + member @ counts
        faults = int((reached[training] == 0).sum()), int((reached.sum(axis=1) == 0).sum())
        score = (*faults, round(float(((excess + member @ points) ** 2).sum()), 12))
        if best is None or score < best[0]:
            best = score, splits
    assert best is not None
    return _fill_empty_splits(best[1], counts, held, training)


def _descend(splits: np.ndarray, products: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Moves or swaps bins while that lowers the cost. `base` is bins . excess, [bins, splits]."""
    rows, own = np.arange(len(splits)), products.diagonal()
    pull = base + products @ np.eye(base.shape[1])[splits]
    for _ in range(8 * len(splits)):
        move = pull - pull[rows, splits, None] + own[:, None]  # half the change in cost
        bin_, split = np.unravel_index(move.round(12).argmin(), move.shape)
        changes = [(bin_, split)]
        if move[bin_, split] > -1e-12:
            swap = move[:, splits] + move[:, splits].T - 2 * products
            first, second = np.unravel_index(swap.round(12).argmin(), swap.shape)
            if swap[first, second] > -1e-12:
                break
            changes = [(first, splits[second]), (second, splits[first])]
        for bin_, split in changes:
            pull[:, splits[bin_]] -= products[bin_]
            pull[:, split] += products[bin_]
            splits[bin_] = split
    return splits


def _fill_empty_splits(
    splits: np.ndarray, counts: np.ndarray, held: np.ndarray, training: int
) -> np.ndarray:
    """Gives each empty split the smallest bin that can be spared, even if that is too large."""
    for split in range(len(held)):
        if held[split].any() or (splits == split).any():
            continue
        trained = held[training] + counts[splits == training].sum(axis=0)
        holds_a_last_label = (splits == training) & ((counts > 0) & (counts == trained)).any(axis=1)
        has_company = np.bincount(splits, minlength=len(held))[splits] > 1
        spare = np.flatnonzero(has_company & ~holds_a_last_label)
        if len(spare):
            splits[spare[counts[spare].sum(axis=1).argmin()]] = split
    return splits
