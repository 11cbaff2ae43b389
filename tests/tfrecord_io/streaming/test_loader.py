"""The loader in training loops."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.building import labelled
from tests.tfrecord_io.loading import column, flat, load_whole, numbered, tokens_of, warnings_in
from tfrecord_io.loading.epoch_plan import POOL_BYTES, EpochPlan, Source
from tfrecord_io.loading.options import Order
from tfrecord_io.manifest import Shard

ROOT = Path(__file__).parents[3]


@pytest.mark.filterwarnings("error::UserWarning")
def test_each_keras_epoch_has_every_row_in_a_new_order(shop):
    folder = shop.build_whole(labelled({"a": 6, "b": 4}), label="y").folder
    seen = []

    class Recorder(keras.Model):
        def call(self, x):
            return x

        def train_step(self, batch):
            tf.numpy_function(lambda ids: seen.append(ids.tolist()), [batch[0]], [])
            return {}

    dataset, model = tfrecord_io.load(folder, features="id", batch_size=4), Recorder()
    model.compile()
    model.fit(dataset, epochs=3, verbose=0, shuffle=False)
    epochs = [flat(seen[start : start + 3]) for start in (0, 3, 6)]
    assert len(dataset) == 3 and list(map(len, seen)) == [4, 4, 2] * 3
    assert all(sorted(epoch) == list(range(10)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 3
    assert seen == column(load_whole(folder, batch_size=4, repeat=True).take(9))


@pytest.mark.slow
def test_fit_under_a_mirrored_strategy_on_two_devices(tmp_path):
    command = [sys.executable, "-m", "tests.tfrecord_io.training", "mirrored"]
    done = subprocess.run(
        [*command, numbered(tmp_path, [20, 15])], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0 and not warnings_in(done.stderr), done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["steps"] == [3 * 5, 3 * 5 + 3 * 4]
    assert np.shape(found["epochs"]) == (3, 4, 2, 4)  # epochs, steps, replicas, examples
    assert [len(set(np.ravel(epoch))) for epoch in found["epochs"]] == [32] * 3
    assert found["epochs"][0] != found["epochs"][1]
    assert [[row == tokens_of(row[0] - 1) for row in part] for part in found["ragged"]] == [
        [True] * 4
    ] * 2
    for parts in found["unshuffled"]:
        assert sorted(flat(parts)) == [*range(35)] and list(map(len, parts)) == [4] * 8 + [1, 2]
    assert found["losses"][0] == pytest.approx(found["losses"][1], rel=1e-5)
    assert found["weighted_loss"] == 0
    assert found["devices"] == ["CPU:1"] * 5 and found["length"] == 5


def test_distribute_gives_what_load_gives_and_resumes(tmp_path):
    folder, strategy = numbered(tmp_path, [9, 8]), tf.distribute.OneDeviceStrategy("CPU:0")
    arguments = {"supervised": False, "batch_size": 4, "repeat": True}
    resumed = iter(tfrecord_io.distribute(strategy, folder, start_step=3, **arguments))
    unbroken = column(tfrecord_io.load(folder, drop_remainder=True, **arguments).take(9))
    assert [next(resumed)["id"].numpy().tolist() for _ in range(6)] == unbroken[3:]
    for wrong, message in [("num_hosts", "strategy decides"), ("batchsize", "Choose from")]:
        with pytest.raises(ValueError, match=message):
            tfrecord_io.distribute(strategy, folder, **{wrong: 2})


def test_prefetching_to_a_device_changes_no_batch(tmp_path):
    folder = numbered(tmp_path, [9, 8], compression="gzip")
    plain, placed = (load_whole(folder, batch_size=4, device=name) for name in (None, "/cpu:0"))
    assert len(placed) == 5
    assert [column(placed), column(placed)] == [column(plain), column(plain)]


def test_help_lists_the_arguments_of_load_and_a_wrong_one_is_refused(tmp_path):
    found = inspect.signature(tfrecord_io.load).parameters
    page = (ROOT / "docs/loader.md").read_text()
    tables = "".join(re.findall(r"Argument and default.*?\n\n", page, re.S))
    cells = " ".join(re.findall(r"^\| (.*?) \|", tables, re.M))
    defaults = {name: eval(value) for name, value in re.findall(r"`(\w+)=(.+?)`", cells)}
    defaults |= {"split": None}
    assert {name: each.default for name, each in found.items() if name != "path"} == defaults
    with pytest.raises(TypeError, match="unexpected keyword argument 'batchsize'"):
        tfrecord_io.load(tmp_path, batchsize=2)


@pytest.mark.slow
def test_a_decode_function_may_branch_on_a_tensor(tmp_path):
    def halved(number):
        if number % 2 == 0:
            number //= 2
        return number

    found = load_whole(numbered(tmp_path, [5]), decode={"id": halved}, shuffle=False)
    assert column(found) == [[0, 1, 1, 3, 2]]


@pytest.mark.parametrize("indexed", [False, True])
def test_keras_evaluates_and_predicts_each_example_once(tmp_path, indexed):
    folder = numbered(tmp_path, [7, 3], indexed=True)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    model.compile(loss="mae", weighted_metrics=["mae"], run_eagerly=True)
    arguments = {"features": "id", "batch_size": 4, "shuffle": False, "indexed": indexed}
    exact = tfrecord_io.load(folder, pad_last_batch=True, **arguments)
    columns = exact.map(lambda x, y, weights: (x[:, None], y[:, None], weights))
    assert model.predict(columns, verbose=0)[:10, 0].tolist() == list(range(10))
    errors = [abs(x - y) for x, y in tfrecord_io.load(folder, **arguments).unbatch()]
    assert model.evaluate(columns, verbose=0)[1] == pytest.approx(np.mean(errors))


def test_keras_distribution_can_be_told_to_leave_a_hosts_share_whole(tmp_path):
    class TwoProcesses(keras.distribution.DataParallel):
        num_processes, data_shard_id = 2, 1

    folder, model = numbered(tmp_path, [8, 8]), keras.Sequential([keras.layers.Identity()])
    share = tfrecord_io.load(
        folder, features="id", batch_size=4, shuffle=False, num_hosts=2, host_index=1
    )
    model.compile(run_eagerly=True)
    model.build((None,))
    with TwoProcesses(devices=["cpu:0", "cpu:1"], auto_shard_dataset=False).scope():
        assert model.predict(share, verbose=0).tolist() == list(range(8, 16))


@pytest.mark.parametrize("record_bytes", [10, 10**4, 10**6, 10**8])
def test_a_pool_is_bounded_in_bytes_at_any_scale(record_bytes):
    shards = tuple(Shard(f"{n}", 1001, 1001 * record_bytes, 0) for n in range(1000))
    plan = EpochPlan((Source(shards),), Order(batch_size=6), False, record_bytes=record_bytes)
    assert sum(plan.pool_sizes) == 1_001_000
    assert max(plan.pool_sizes) < max(POOL_BYTES // record_bytes, 2 * 6) + 6
