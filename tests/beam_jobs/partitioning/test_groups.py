import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.partitioning import groups


def split_by_group(group, label, shares, seed=0):
    bins, strata = groups.bins(group, seed), label.max() + 1
    return groups.assign(SparseCounts.of(bins * strata + label), strata, np.array(shares), 0, seed)[
        bins
    ]


def distance(split, label, shares):
    """The mean gap between each label's share in each split and the share that was wanted."""
    counts = np.zeros((len(shares), label.max() + 1))
    np.add.at(counts, (split, label), 1)
    return np.abs(counts / counts.sum(axis=0) - np.array(shares)[:, None]).mean()


def grouping(rng, count, labels):
    sizes = rng.lognormal(3, 0.8, count).astype(int) + 1
    mixes = rng.dirichlet(np.linspace(2, 0.3, labels), count)
    label = np.concatenate(
        [rng.choice(labels, n, p=mix) for n, mix in zip(sizes, mixes, strict=True)]
    )
    return np.repeat(np.arange(count), sizes), np.unique(label, return_inverse=True)[1]


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("seed", range(24))
def test_the_label_mix_is_as_close_as_stratified_group_k_fold_gets(seed):
    rng = np.random.default_rng(seed)
    group, label = grouping(rng, [15, 24, 60, 150][seed % 4], rng.integers(2, 7))
    shares, folds = ([0.8, 0.1, 0.1], 10) if seed % 8 < 4 else ([0.8, 0.2], 5)
    theirs = np.zeros(len(label), int)
    held_out = StratifiedGroupKFold(folds).split(label, label, group)
    for split, (_, rows) in zip(range(1, len(shares)), held_out, strict=False):
        theirs[rows] = split
    ours = split_by_group(group, label, shares, seed)
    assert distance(ours, label, shares) <= distance(theirs, label, shares) + 1e-9


def test_many_small_groups_come_close_to_the_shares():
    rng = np.random.default_rng(0)
    group, label = rng.integers(0, 50_000, 200_000), rng.choice(3, 200_000, p=[0.9, 0.09, 0.01])
    assert distance(split_by_group(group, label, [0.8, 0.1, 0.1]), label, [0.8, 0.1, 0.1]) < 0.002


def test_three_groups_fill_three_splits():
    group = np.repeat([0, 1, 2], [50, 40, 45])
    split = split_by_group(group, np.zeros_like(group), [0.8, 0.1, 0.1])
    assert sorted(set(split)) == [0, 1, 2]


def test_the_seed_changes_which_groups_are_held_out():
    group = np.repeat(np.arange(30), 10)
    splits = [split_by_group(group, group % 2, [0.8, 0.2], seed) for seed in range(3)]
    assert len({split.tobytes() for split in splits}) == 3
