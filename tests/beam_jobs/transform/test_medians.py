"""The radix search for medians, against NumPy."""

import numpy as np
import pytest

from beam_jobs.counting.sparse_counts import total
from beam_jobs.transform import medians


def searched(values, batches):
    """`values` is [rows, channels]."""
    tables = [medians.sorted_keys(batch.T) for batch in np.array_split(values, batches)]
    search = medians.start(np.isfinite(values).sum(axis=0).tolist())
    for _ in range(medians.PASSES):
        search = search.refined(total(medians.count(search, table) for table in tables))
    return medians.found(search)


@pytest.mark.parametrize("rows", [1, 2, 7, 1000, 1001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_median_is_exact_however_the_values_are_batched(rows, dtype):
    rng = np.random.default_rng(rows)
    channels = [
        rng.normal(size=rows),
        rng.integers(-2, 3, rows),
        -np.exp(rng.uniform(-80, 80, rows)),
        1 + rng.integers(0, 9, rows) * np.finfo(dtype).eps,
        np.append(rng.choice([np.nan, np.inf, -0.0, 5], rows - 1), 1),
    ]
    values = np.stack(channels, axis=1).astype(dtype)
    expected = [np.median(each[np.isfinite(each)].astype(float)) for each in values.T]
    assert searched(values, 1) == searched(values, 9) == expected


def test_vast_values_do_not_overflow_and_no_values_give_zero():
    assert searched(np.array([[1.5e308, np.nan], [1.7e308, np.nan]]), 2) == [1.6e308, 0]
