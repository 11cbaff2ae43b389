"""Plans from lengths alone: that they are sound, and how much padding they leave."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfrecord_io.indexed.order.budget import fill_batches
from tfrecord_io.indexed.order.histogram import Histogram
from tfrecord_io.indexed.order.packing import pack_rows


def planned(plan, lengths, limits):
    """For each sequence, the lengths in each group."""
    histogram = Histogram.of(lengths, limits)
    slots, bounds = plan(histogram)
    examples = histogram.members[slots]
    assert (np.sort(examples) == np.arange(len(lengths[0]))).all() and np.diff(bounds).all()
    return [np.split(each[examples], bounds[1:-1]) for each in lengths]


def first_fit(lengths, limit):
    """The rows that it takes with every row open."""
    room = np.full((len(lengths[0]), len(lengths)), limit)
    for example in np.stack(lengths, axis=1):
        room[(room >= example).all(axis=1).argmax()] -= example
    return (room < limit).any(axis=1).sum()


def padding_of_batches(lengths, limit):
    batches = planned(fill_batches, lengths, [limit] * len(lengths))
    steps = [len(batch) * batch.max() for each in batches for batch in each]
    assert max(steps) <= limit
    return 1 - np.sum(lengths) / sum(steps)


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=3), st.integers(1, 200), st.integers(0, 99)
)
def test_any_lengths_get_a_plan_within_the_limits(limits, count, seed):
    rng = np.random.default_rng(seed)
    lengths = [rng.integers(0, rng.integers(0, limit + 1) + 1, count) for limit in limits]
    for rows, limit in zip(planned(pack_rows, lengths, limits), limits, strict=True):
        assert max(map(sum, rows)) <= limit
    for batches in planned(fill_batches, lengths, [max(limits)] * len(limits)):
        assert max(len(batch) * batch.max() for batch in batches) <= max(limits)


def test_lengths_that_share_a_cell_all_fit():
    lengths = list(np.random.default_rng(0).integers(1, 3000, (2, 3000)))
    assert len(Histogram.of(lengths, [4096] * 2).sizes[0]) < len(set(lengths[0]))
    for rows in planned(pack_rows, lengths, [4096] * 2):
        assert max(map(sum, rows)) <= 4096
    assert padding_of_batches(lengths, 16_384) < 0.1


@pytest.mark.parametrize("limit", [64, 128, 1024])
def test_lone_sequences_leave_under_two_percent(limit):
    rng = np.random.default_rng(0)
    for lengths in (rng.integers(5, 61, 40_000), rng.lognormal(3, 0.7, 40_000).astype(int)):
        (rows,) = planned(pack_rows, [lengths := lengths.clip(1, limit)], [limit])
        assert lengths.sum() > 0.98 * len(rows) * limit


@pytest.mark.parametrize("language", ["deu", "fra"])
def test_real_pairs_pack_as_tightly_as_first_fit_and_batch_under_ten_percent(public_data, language):
    files = [public_data / f"ntrex/newstest2019-{n}.txt" for n in ("src.eng", f"ref.{language}")]
    lengths = [np.array([len(s.split()) for s in f.read_bytes().splitlines()]) for f in files]
    for limit in (96, 128, 256, 1024):
        assert len(planned(pack_rows, lengths, [limit] * 2)[0]) <= first_fit(lengths, limit)
        assert padding_of_batches(lengths, 4 * limit) < 0.1
