"""Exact epochs: where a run starts, filler in the last batch, and how well passes are shuffled."""

import itertools
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.stock import feature, shard_paths, write_dataset
from tests.tfrecord_io.loading import column, flat, label_counts, load_whole, numbered, tokens_of
from tfrecord_io.loading import epoch_plan


def test_initial_epoch_is_that_pass_of_an_unbroken_run(tmp_path):
    folder = numbered(tmp_path, [14, 6], shards=2, indexed=True)
    unbroken = column(load_whole(folder, batch_size=4, repeat=True).take(20))
    later = load_whole(folder, batch_size=4, initial_epoch=2)
    assert column(later) + column(later) == unbroken[10:]
    within = load_whole(folder, batch_size=4, repeat=True, initial_epoch=2, start_step=3)
    assert column(within.take(7)) == unbroken[13:]


@pytest.mark.parametrize(
    ("counts", "layout"),
    [
        ([13, 13], {"shards": 3, "rounds": True, "indexed": True}),
        ([20, 9], {"layout": "by-label"}),
        ([2, 1], {}),  # the second host has nothing but filler
    ],
)
def test_with_filler_every_example_counts_once_across_hosts(tmp_path, capsys, counts, layout):
    folder = numbered(tmp_path, counts, **layout)
    arguments = {"batch_size": 4, "num_hosts": 2, "pad_last_batch": True}
    with mock.patch.object(epoch_plan, "POOL_RECORDS", 8):
        hosts = [load_whole(folder, host_index=host, **arguments) for host in (0, 1)]
    steps = -(-sum(counts) // 8)
    assert tfrecord_io.steps_per_epoch(folder, **arguments) == len(hosts[1]) == steps
    assert hosts[0].element_spec[1].shape == [4] and "leaves out" not in capsys.readouterr().err
    for _ in range(2):
        found = flat(host.as_numpy_iterator() for host in hosts)
        assert [len(x["id"]) for x, _ in found] == [4] * 2 * steps
        assert set(flat(weights for _, weights in found)) == {0, 1}
        assert sorted(flat(x["id"][weights > 0] for x, weights in found)) == [*range(sum(counts))]
        for x, _ in found:
            assert [row[row > 0].tolist() for row in x["tokens"]] == list(map(tokens_of, x["id"]))


@pytest.mark.parametrize("indexed", [False, True])
def test_evaluation_on_eight_hosts_counts_every_example(tmp_path, indexed):
    folder, counted = numbered(tmp_path, [700, 256], shards=3, indexed=True), []
    arguments = {"batch_size": 64, "num_hosts": 8, "shuffle": False, "pad_last_batch": True}
    for host in range(8):
        share = load_whole(folder, host_index=host, indexed=indexed, **arguments)
        counted += [x["id"][weights > 0] for x, weights in share.as_numpy_iterator()]
    assert len(counted) == 8 * 2 and sorted(flat(counted)) == [*range(956)]


@pytest.mark.parametrize(
    ("counts", "layout", "arguments"),
    [
        ([13, 12], {"shards": 3}, {}),  # one example for the last step
        ([14, 14], {"shards": 3, "rounds": True, "indexed": True}, {"bucket_by_length": True}),
        ([20, 6], {"layout": "by-label"}, {}),
        ([2, 1], {}, {}),
        ([13, 12], {"indexed": True}, {"indexed": True}),
    ],
)
def test_an_unshuffled_pass_has_every_example_once_on_several_hosts(
    tmp_path, capsys, counts, layout, arguments
):
    folder, steps = numbered(tmp_path, counts, **layout), -(-sum(counts) // 12)
    arguments = arguments | {"batch_size": 4, "num_hosts": 3, "shuffle": False}
    with mock.patch.object(epoch_plan, "POOL_RECORDS", 4):
        hosts = [load_whole(folder, host_index=host, **arguments) for host in range(3)]
    found = list(map(column, hosts))
    assert sorted(flat(flat(found))) == [*range(sum(counts))] and all(flat(found))
    assert {*map(len, hosts), *map(len, found)} == {steps}
    assert tfrecord_io.steps_per_epoch(folder, **arguments) == steps
    assert "leaves out" not in capsys.readouterr().err


@pytest.mark.parametrize("indexed", [False, True])
def test_a_look_on_one_host_leaves_the_hosts_disjoint(tmp_path, indexed):
    folder = numbered(tmp_path, [40, 40], shards=2, indexed=True)
    arguments = {"batch_size": 2, "num_hosts": 2, "indexed": indexed}
    hosts = [load_whole(folder, host_index=host, **arguments) for host in (0, 1)]
    looks = column(hosts[0].take(1)), column(hosts[0].prefetch(2).take(1))
    passes = [flat(map(column, hosts)) for _ in range(2)]
    assert [sorted(flat(each)) for each in passes] == [[*range(80)]] * 2
    assert passes[0] != passes[1] and looks == (passes[0][:1],) * 2


def test_splits_whose_names_hold_none_out_are_all_shuffled(tmp_path):
    rows = [{"id": n} for n in range(20)]
    for first, is_shuffled in (("signal", True), ("train", False), ("test", False)):
        splits = {first: rows, "noise": rows}
        folder = write_dataset(tmp_path / first, {"id": feature("int64")}, splits)
        noise = tfrecord_io.load(folder, "noise", supervised=False)
        assert (column(noise) != column(noise)) == is_shuffled


def test_an_indexed_run_on_two_hosts_goes_on_on_four(tmp_path):
    folder = numbered(tmp_path, [50, 30], shards=3, indexed=True)

    def steps(hosts, start, stop):
        arguments = {"batch_size": 8 // hosts, "num_hosts": hosts, "start_step": start}
        each = (
            load_whole(folder, indexed=True, repeat=True, host_index=host, **arguments)
            for host in range(hosts)
        )
        return flat(flat(column(share.take(stop - start))) for share in each)

    assert sorted(steps(2, 0, 3) + steps(4, 3, 10)) == [*range(80)]


@pytest.mark.parametrize("indexed", [False, True])
def test_an_unshuffled_label_mix_is_the_same_in_every_pass(tmp_path, indexed):
    folder = numbered(tmp_path, [17, 4], layout="by-label", indexed=True)
    dataset = load_whole(folder, batch_size=4, label_mix="equal", shuffle=False, indexed=indexed)
    first = column(dataset)
    assert len(flat(first)) == 21 > len(set(flat(first))) and column(dataset) == first


def test_distribute_says_what_it_leaves_out_or_keeps_it(tmp_path, capsys):
    folder, strategy = numbered(tmp_path, [6, 5]), tf.distribute.OneDeviceStrategy("CPU:0")
    tfrecord_io.distribute(strategy, folder, batch_size=4)
    assert "leaves out 3 of 11 examples" in capsys.readouterr().err
    kept = tfrecord_io.distribute(strategy, folder, batch_size=4, pad_last_batch=True)
    assert [weights.numpy().sum() for _, _, weights in kept] == [4, 4, 3]
    assert "leaves out" not in capsys.readouterr().err


def test_a_pass_keeps_no_trace_of_the_one_before_and_keeps_the_mix(tmp_path):
    counts = np.array([14_000, 4000, 1800, 200])
    with mock.patch.object(epoch_plan, "POOL_RECORDS", 8192):
        dataset = load_whole(numbered(tmp_path, counts, indexed=True), batch_size=64)
    passes = [list(dataset.as_numpy_iterator()) for _ in range(3)]
    places = [np.argsort(np.concatenate([batch["id"] for batch in each])) for each in passes]
    for before, after in itertools.pairwise(places):
        assert abs(np.corrcoef(before, after)[0, 1]) < 0.2
        _, together = np.unique(before // 64 * 1000 + after // 64, return_counts=True)
        assert (together * (together - 1)).sum() / counts.sum() < 1
    found = label_counts([batch["y"] for batch in passes[0][:-1]], 4)
    assert abs(found - 64 * counts / counts.sum()).max() < 3


@pytest.mark.parametrize("layout", ["mixed", "by-label"])
def test_resuming_reads_nothing_before_its_place(tmp_path, layout):
    folder = numbered(tmp_path, [100, 100], layout=layout, indexed=True)
    arguments = {"batch_size": 4, "shuffle": False, "repeat": True}
    with mock.patch.object(epoch_plan, "POOL_RECORDS", 16):
        unbroken = column(load_whole(folder, **arguments).take(50))
        for path in shard_paths(folder):
            with open(path, "r+b") as file:
                file.write(bytes(path.stat().st_size // 2))
        assert column(load_whole(folder, start_step=41, **arguments).take(9)) == unbroken[41:]


def test_a_rebuild_during_a_run_is_not_called_damage(shop):
    rows = [("a", "y"), *((i, i % 2) for i in range(8))]
    folder = shop.build_whole(rows, label="y").folder
    dataset = tfrecord_io.load(folder)
    shop.build_whole(rows, label="y", output=folder, overwrite=True)
    with pytest.raises(tf.errors.OpError, match="the dataset was replaced") as raised:
        list(dataset)
    assert "damaged" not in str(raised.value)
