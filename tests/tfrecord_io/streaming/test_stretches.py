"""A shard that is damaged or gone is an error that names it, never a hang or a short pass."""

import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.stock import feature, shard_paths, write_dataset
from tests.tfrecord_io.loading import load_whole, numbered
from tfrecord_io.dataset_files import read_manifest
from tfrecord_io.loading.epoch_plan import plan_epoch
from tfrecord_io.loading.options import Order
from tfrecord_io.streaming import stretches


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip(path, place=0.6):
    data = bytearray(path.read_bytes())
    data[int(len(data) * place)] ^= 0x10
    path.write_bytes(data)


def delete(path):
    path.unlink()


ERRORS = (tfrecord_io.DatasetError, tf.errors.OpError)
READS = {
    "shuffled": ({"rounds": True}, {}),
    "in order": ({}, {"shuffle": False, "repeat": True}),
    "gzip": ({"compression": "gzip"}, {"repeat": True, "start_step": 4}),
    "by-label": ({"layout": "by-label"}, {"label_mix": "equal", "repeat": True}),
}


@pytest.mark.parametrize("damage", [cut, flip, delete])
@pytest.mark.parametrize("read", READS)
def test_damage_during_a_run_names_the_shard(tmp_path, damage, read):
    layout, arguments = READS[read]
    folder = numbered(tmp_path, [20, 20], shards=3, **layout)
    dataset = load_whole(folder, batch_size=4, **arguments)
    damage(path := shard_paths(folder)[1])
    with pytest.raises(tf.errors.OpError, match=path.name):
        list(dataset.take(30))


@pytest.mark.parametrize("damage", [cut, delete])
def test_a_shard_of_the_wrong_size_is_refused_before_any_batch(tmp_path, damage):
    folder = numbered(tmp_path, [20], shards=3)
    damage(path := shard_paths(folder)[2])
    with pytest.raises(tfrecord_io.DatasetError, match=path.name):
        tfrecord_io.load(folder)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("place", [0, 0.3, 0.97])
def test_a_flipped_byte_anywhere_names_the_shard(tmp_path, compression, place):
    folder = numbered(tmp_path, [40], compression=compression)
    flip(path := shard_paths(folder)[0], place)
    with pytest.raises(ERRORS, match=path.name):
        list(tfrecord_io.load(folder, batch_size=4))


def test_a_host_that_skips_over_damage_does_not_lose_its_place(tmp_path):
    folder = numbered(tmp_path, [40])
    flip(path := shard_paths(folder)[0], 0)
    with pytest.raises(ERRORS, match=path.name):
        list(tfrecord_io.load(folder, batch_size=4, shuffle=False, num_hosts=2, host_index=1))


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("noise", [0, 1])
def test_the_size_of_a_record_is_known_however_well_it_compresses(tmp_path, compression, noise):
    rng = np.random.default_rng(0)
    rows = [{"s": rng.bytes(400_000) if noise else bytes(400_000)} for _ in range(8)]
    features = {"s": feature("string")}
    folder = write_dataset(tmp_path, features, {"train": rows}, compression=compression)
    plan = plan_epoch(folder, read_manifest(folder), None, Order())
    assert stretches.record_bytes(plan) == pytest.approx(400_000, rel=0.1)
