"""`labels` and `label_mix`."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_io
from tests.building import labelled
from tests.stock import shard_paths
from tests.tfrecord_io.loading import column, flat, label_counts, load_whole, numbered
from tfrecord_io.loading import epoch_plan
from tfrecord_io.streaming import by_label_layout


def test_only_the_shards_of_the_chosen_labels_are_opened(tmp_path):
    folder = numbered(tmp_path, [40, 5, 7], layout="by-label", shards=2, compression="gzip")
    for path in shard_paths(folder)[:2]:
        path.unlink()
    chosen = load_whole(folder, labels=["c2", "c1"], batch_size=5)
    assert len(chosen) == 3 and Counter(flat(column(chosen, "y"))) == {1: 5, 2: 7}
    assert flat(column(load_whole(folder, labels="c1"), "y")) == [1] * 5
    assert flat(column(load_whole(folder, label_mix={"c0": 0, "c2": 1}), "y")) == [2] * 7
    with pytest.raises(tfrecord_io.DatasetError, match="train-00000-of-00006"):
        load_whole(folder)


def test_with_no_mix_given_each_batch_is_close_to_the_stored_mix(tmp_path):
    dataset = load_whole(numbered(tmp_path, [211, 59, 30], layout="by-label"), batch_size=20)
    counts = label_counts(column(dataset, "y"), 3)
    assert abs(counts - np.array([211, 59, 30]) / 15).max() < 2


@settings(max_examples=4)
@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 3)), min_size=2, max_size=4),
    st.integers(1, 4),
    st.integers(1, 2),
    st.booleans(),
    st.sampled_from([1, 2**25]),
)
def test_every_full_batch_has_the_stated_mix_and_passes_cover_each_label(
    tmp_path_factory, labels, shards, hosts, shuffle, memory
):
    counts, weights = map(list, zip(*labels, strict=True))
    counts[0] += 30
    folder = numbered(tmp_path_factory.mktemp("mix"), counts, layout="by-label", shards=shards)
    size, mix = sum(weights), {f"c{y}": weight / 10 for y, weight in enumerate(weights)}
    arguments = {"batch_size": size, "label_mix": mix, "shuffle": shuffle, "num_hosts": hosts}
    with (
        mock.patch.object(epoch_plan, "POOL_RECORDS", 24),
        mock.patch.object(by_label_layout, "POOL_BYTES", memory),
    ):
        datasets = [load_whole(folder, host_index=host, **arguments) for host in range(hosts)]
    seen = [Counter() for _ in counts]
    if not shuffle:
        assert [column(d) for d in datasets] == [column(d) for d in datasets]
    for _ in range(3 if shuffle else 1):
        for batch in flat(dataset.as_numpy_iterator() for dataset in datasets):
            if len(batch["y"]) == size:
                assert np.bincount(batch["y"]).tolist() == weights
            for number, y in zip(batch["id"], batch["y"], strict=True):
                seen[y][number] += 1
        # No example comes again before all the others of its label have come.
        for times, count in zip(seen, counts, strict=True):
            assert len(times) == min(count, times.total())
            assert max(times.values()) - min(times.values()) <= 1


def test_a_mix_that_does_not_divide_the_batch_is_kept_over_the_pass(tmp_path):
    folder = numbered(tmp_path, [200, 7, 3], layout="by-label")
    counts = label_counts(column(load_whole(folder, label_mix="equal", batch_size=10), "y"), 3)
    assert counts.sum(axis=0).tolist() == [70] * 3 and set(counts.flat) == {3, 4}


def test_a_build_of_300_labels_comes_back_whole(shop):
    rows = labelled(dict.fromkeys(range(300), 2))
    folder = shop.build_whole(rows, label="y", shard_layout="by-label").folder
    assert sorted(flat(column(load_whole(folder, batch_size=64)))) == list(range(600))
    assert sorted(flat(column(load_whole(folder, labels=[7, "299"])))) == [14, 15, 598, 599]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": "c7"}, "Choose from 'c0', 'c1'"),
        ({"labels": []}, "Give a class name"),
        ({"label_mix": "even"}, "Give 'equal'"),
        ({"label_mix": {"c7": 1}}, "Choose from 'c0', 'c1'"),
        ({"label_mix": {"c0": -1, "c1": 2}}, "none negative"),
        ({"label_mix": {"c0": 1}, "labels": ["c0", "c1"]}, r"no weight for \['c1'\]"),
    ],
)
def test_a_wrong_choice_is_refused(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        tfrecord_io.load(numbered(tmp_path, [3, 3], layout="by-label"), **arguments)
