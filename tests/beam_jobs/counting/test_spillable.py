"""Large results, which pass through Beam as paths and are mapped from scratch."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from beam_jobs.counting import spillable
from beam_jobs.counting.sparse_counts import SparseCounts
from readers.scratch import Scratch


def test_a_large_result_pickles_as_its_path_and_comes_back_mapped(tmp_path):
    keys, scratch = np.arange(200_000), Scratch(str(tmp_path))
    spilled = SparseCounts(keys, keys * 3).spilled(scratch)
    data = pickle.dumps(spilled)
    assert len(data) < 1000
    back = pickle.loads(data)
    assert np.array_equal(back.keys, keys) and np.array_equal(back.counts, keys * 3)
    assert not back.counts.flags.writeable  # as a copy would be
    changed = pickle.loads(pickle.dumps(replace(back, counts=keys)))
    assert np.array_equal(changed.counts, keys)


def test_a_small_result_takes_no_file(tmp_path):
    small = SparseCounts.of(np.arange(100))
    assert small.spilled(Scratch(str(tmp_path))) is small and not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"balance": "oversample", "shard_layout": "by-label"},
        {"group_by": "user", "normalize": "x"},
        {"multi_label": "-", "split_by_time": "x"},
    ],
)
def test_a_build_gives_the_same_bytes_when_every_result_is_spilled(shop, monkeypatch, flags):
    rows = [("x", "user", "y"), *((n, n % 17, f"{n % 3}-{n % 4}") for n in range(200))]
    usual = shop.build(rows, label="y", chunk_size=500, **flags)
    monkeypatch.setattr(spillable, "_LEAST", 0)
    assert shop.build(rows, label="y", chunk_size=500, **flags).content() == usual.content()
