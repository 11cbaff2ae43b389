"""Promises 1 to 3 on numbers alone, where hundreds of cases take a second."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.options.spec import Balancing, Sharding
from beam_jobs.partitioning import assign, quotas
from beam_jobs.partitioning.sharding import make_plan
from readers.errors import BuildError
from tfrecord_io.permute import mix, permute

counts_of_labels = st.lists(st.integers(1, 60), min_size=1, max_size=8).map(np.array)
shares_of_splits = st.lists(st.integers(1, 20), min_size=1, max_size=4).map(
    lambda parts: [Fraction(part, sum(parts)) for part in parts]
)


def dealt(counts, shares, balancing, sharding, seed=0, most=1000):
    """The plan, each row's label and split, and every stored copy's row, shard and order."""
    found = np.zeros((1 + len(shares), len(counts)), np.int64)
    found[0] = counts
    plan = make_plan(
        found, shares=shares, training=0, balancing=balancing, sharding=sharding, example_size=1
    )
    labels = np.repeat(np.arange(len(counts)), counts)
    members = assign.assign_splits(
        labels, np.concatenate([np.arange(n) for n in counts]), plan, seed
    )
    copies = list(assign.assign_shards(members, plan, seed, most))
    joined = (
        np.concatenate([vars(c)[name] for c in copies]) for name in ("rows", "shards", "order")
    )
    return plan, labels, members.cells // len(counts), assign.Assignment(*joined)


@given(st.integers(1, 3000), st.integers(0, 2**64 - 1))
def test_a_permutation_is_one_to_one(count, seed):
    keys = np.repeat(mix(seed), count)
    assert sorted(permute(np.arange(count), np.full(count, count), keys)) == list(range(count))


@pytest.mark.parametrize("count", [2, 3, 10, 50])
def test_every_place_is_as_likely_as_any_other(count):
    tries = 400 * count
    places = permute(np.zeros(tries, np.int64), np.full(tries, count), mix(np.arange(tries)))
    assert np.abs(np.bincount(places) - 400).max() < 4 * 20  # four standard deviations


@settings(max_examples=300)
@given(counts_of_labels, shares_of_splits)
def test_each_label_is_within_one_of_its_share_and_in_training(counts, shares):
    found = quotas.divide(counts, shares, 0, np.zeros(len(counts), bool))
    assert (found.sum(axis=0) == counts).all()
    assert np.abs(found - np.outer(np.array(shares, float), counts)).max() < 1
    assert found[0].min() > 0


def test_rounding_is_carried_from_label_to_label():
    shares = [Fraction(8, 10), Fraction(1, 10), Fraction(1, 10)]
    found = quotas.divide(np.full(1000, 3), shares, 0, np.zeros(1000, bool))
    assert np.abs(found.sum(axis=1) - [2400, 300, 300]).max() <= 1


@settings(max_examples=300)
@given(
    counts_of_labels,
    shares_of_splits,
    st.builds(
        Balancing,
        st.sampled_from(["none", "undersample", "oversample"]),
        st.none() | st.integers(1, 90),
    ),
    st.builds(Sharding, st.integers(1, 12), shard_layout=st.sampled_from(["mixed", "by-label"])),
    st.integers(0, 99),
    st.sampled_from([37, 10_000]),
)
def test_shards_are_even_and_only_training_is_balanced(
    counts, shares, balancing, sharding, seed, most
):
    plan, labels, splits, placed = dealt(counts, shares, balancing, sharding, seed, most)
    copies = np.bincount(placed.rows, minlength=len(labels))
    assert (copies[splits > 0] == 1).all()

    held = np.bincount(labels[splits == 0])
    cap = balancing.per_label or held.max()
    wanted = {
        "none": np.minimum(held, cap),
        "undersample": np.full_like(held, min(held.min(), cap)),
        "oversample": np.full_like(held, cap),
    }[balancing.balance]
    for label, count in enumerate(wanted):
        its = copies[(labels == label) & (splits == 0)]
        assert its.sum() == count
        assert np.ptp(its) <= 1

    held_by = np.zeros((plan.shard_bounds[-1], len(counts)), int)  # [shards, labels]
    np.add.at(held_by, (placed.shards, labels[placed.rows]), 1)
    assert held_by.sum(axis=1).tolist() == [plan.shard(i).examples for i in range(len(held_by))]
    assert held_by.sum(axis=1).min() > 0
    assert (
        np.searchsorted(plan.shard_bounds, placed.shards, "right") - 1 == splits[placed.rows]
    ).all()
    assert len(set(zip(placed.shards, placed.order, strict=True))) == len(placed.rows)
    if sharding.shard_layout == "by-label":
        assert ((held_by > 0).sum(axis=1) == 1).all()
        return
    for split in filter(len, np.split(held_by, plan.shard_bounds[1:-1])):
        assert len(split) == min(sharding.num_shards, split.sum())
        assert np.ptp(split, axis=0).max() <= 1
        assert np.ptp(split.sum(axis=1)) <= 1


def test_labels_are_spread_evenly_inside_a_shard():
    counts = np.array([7000, 2000, 900, 100])
    _, labels, _, placed = dealt(counts, [Fraction(1)], Balancing(), Sharding(1))
    in_order = labels[placed.rows[placed.order.argsort()]]
    for block in in_order.reshape(100, 100):
        assert np.abs(np.bincount(block, minlength=4) - counts / 100).max() <= 2


def test_rare_labels_do_not_clump():
    _, labels, _, placed = dealt(
        np.array([900] + [1] * 100), [Fraction(1)], Balancing(), Sharding(1)
    )
    is_rare = labels[placed.rows[placed.order.argsort()]] > 0
    assert is_rare.reshape(4, 250).sum(axis=1).min() > 10


def test_copies_of_an_example_do_not_share_a_shard():
    plan = Balancing("oversample"), Sharding(8)
    _, labels, _, placed = dealt(np.array([800, 80]), [Fraction(1)], *plan)
    shards_of = [len(set(placed.shards[placed.rows == row])) for row in np.flatnonzero(labels == 1)]
    assert np.mean(shards_of) > 5  # ten copies in eight shards at random reach 5.9


def test_growth_past_the_limit_needs_a_count():
    counts = np.array([100_000] + [1] * 200)
    with pytest.raises(BuildError, match="--per-label"):
        quotas.balance(counts, Balancing("oversample"))
    assert set(quotas.balance(counts, Balancing("oversample", 100_000))) == {100_000}
