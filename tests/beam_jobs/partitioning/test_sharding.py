"""The planner at a size that no test could build: on numbers alone."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

from beam_jobs.options.spec import Balancing, Sharding
from beam_jobs.partitioning import assign
from beam_jobs.partitioning.sharding import make_plan

SHARES = [Fraction(8, 10), Fraction(1, 10), Fraction(1, 10)]
EXAMPLE_SIZE, LABELS = 200, 100_000


def plan_for(size, labels, balancing=None, layout="mixed"):
    """Labels follow Zipf's law."""
    weights = 1 / np.arange(1, labels + 1)
    found = np.zeros((4, labels), np.int64)
    found[0] = np.diff(
        np.round(np.append(0, weights.cumsum()) / weights.sum() * size / EXAMPLE_SIZE)
    )
    options = {"balancing": balancing or Balancing(), "sharding": Sharding(shard_layout=layout)}
    return found[0], make_plan(
        found, shares=SHARES, training=0, example_size=EXAMPLE_SIZE, **options
    )


@pytest.mark.parametrize(("size", "shards"), [(1e11, 783), (1e12, 7814)])
def test_the_sizing_table_and_the_promises_at_scale(size, shards):
    counts, plan = plan_for(size, LABELS)
    assert counts.sum() == size / EXAMPLE_SIZE and (plan.stored.sum(axis=0) == counts).all()
    assert np.abs(plan.stored - np.outer(np.array(SHARES, float), counts)).max() < 1
    assert plan.shard_bounds[-1] == shards
    sizes = [plan.shard(index).examples for index in range(plan.shard_bounds[1])]
    assert sum(sizes) == plan.stored[0].sum() and np.ptp(sizes) <= 1
    assert max(sizes) * EXAMPLE_SIZE <= 128e6
    assert len(pickle.dumps(plan)) < 20e6


@pytest.mark.parametrize("layout", ["mixed", "by-label"])
def test_the_last_ranks_of_a_terabyte_each_get_a_place_of_their_own(layout):
    counts, plan = plan_for(1e12, LABELS, Balancing("oversample", 100_000), layout)
    cells = np.repeat(np.arange(0, LABELS, 100), 50)
    ranks = counts[cells] - 1 - np.tile(np.arange(50), LABELS // 100)
    members = assign.assign_splits(cells, ranks, plan, seed=0)
    (placed,) = assign.assign_shards(members, plan, seed=0, most=10**7)
    assert len(set(zip(placed.shards, placed.order, strict=True))) == len(placed.rows) > len(cells)
    splits = np.searchsorted(plan.shard_bounds, placed.shards, "right") - 1
    assert (splits == members.cells[placed.rows] // LABELS).all()
