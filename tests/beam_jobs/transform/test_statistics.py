from collections import Counter
from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.transform.operations.base import Flattened
from beam_jobs.transform.operations.vocabulary import add_counts, most_common, token_counts
from beam_jobs.transform.statistics import Moments


def added_up(batches):
    return reduce(add, map(Moments.of_numbers, batches)).saved()


@given(st.integers(0, 99), st.integers(1, 6), st.sampled_from([0, 1e9]))
def test_moments_add_up_over_any_cut(seed, batches, offset):
    rng = np.random.default_rng(seed)
    values = rng.normal(offset, 3, (60, 3))
    values[rng.random(values.shape) < 0.3] = np.nan
    cuts = np.sort(rng.integers(0, 61, batches))
    found = added_up(np.split(values, cuts))
    assert found["mean"] == pytest.approx(np.nanmean(values, axis=0), rel=1e-12)
    assert found["variance"] == pytest.approx(np.nanvar(values, axis=0), rel=1e-6)


def test_a_constant_channel_has_no_variance_at_all():
    batches = [np.full((rows, 1), 0.1) for rows in (0, 7, 3, 11)]
    assert added_up(batches)["variance"] == [0]


@given(st.lists(st.lists(st.sampled_from([b"", b"a", b"b", b"c", b"\n"])), min_size=1))
def test_tokens_are_ranked_by_count_and_then_by_their_bytes(batches):
    tables = (token_counts(Flattened(None, pa.array(b, pa.large_binary()))) for b in batches)
    counts = Counter(token for batch in batches for token in batch if token)
    found = most_common(add_counts(tables), 3)["token"].to_pylist()
    assert found == sorted(counts, key=lambda t: (-counts[t], t))[:3]
