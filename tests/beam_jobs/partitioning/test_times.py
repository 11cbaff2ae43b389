from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.counting.sparse_counts import total
from beam_jobs.partitioning import times


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3), min_size=1, max_size=40))
def test_splits_follow_time_and_miss_their_shares_only_by_ties(moments):
    moments, shares = np.array(moments), [Fraction(6, 10), Fraction(3, 10), Fraction(1, 10)]
    cuts = times.TimeCuts.start(len(moments), shares)
    for _ in range(times.PASSES):
        found = total(cuts.count(part) for part in np.array_split(moments, 3))
        cuts = cuts.refined(found)
    split = np.searchsorted(cuts.ends, moments)

    assert split[moments.argmin()] == 0
    ties = np.unique(moments, return_counts=True)[1].max()
    for last, share in enumerate([0.6, 0.9]):
        earlier, later = moments[split <= last], moments[split > last]
        assert not len(later) or earlier.max() < later.min()
        assert abs(len(earlier) - share * len(moments)) <= ties
