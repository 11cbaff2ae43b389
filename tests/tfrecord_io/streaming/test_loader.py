"""The loader in training loops."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.building import labelled
from tests.tfrecord_io.loading import column, flat, load_whole, numbered, tokens_of, warnings_in
from tfrecord_io.loading.options import Order
from tfrecord_io.loading.plan import POOL_BYTES, EpochPlan, Source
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


@pytest.mark.parametrize("library", ["numpy", "jax", "torch"])
def test_the_manuals_training_loop_learns(shop, library):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    rng = np.random.default_rng(0)
    rows = [(*row, int(row[0] > row[1])) for row in rng.normal(size=(200, 2)).round(3)]
    folder = shop.build_whole([("a", "b", "y"), *rows], label="y", stack={"v": "a,b"}).folder
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/loader.md").read_text(), re.S)
    (loop,) = [block for block in blocks if block.startswith(f"import {library}")]
    # In a process of its own, since the order of imports matters.
    program = loop.replace('"out/"', repr(str(folder))) + "print(*w.tolist())"
    a, b = map(float, subprocess.check_output([sys.executable, "-c", program]).split())
    assert a > 1 and b < -1


@pytest.mark.parametrize("record_bytes", [10, 10**4, 10**6, 10**8])
def test_a_pool_is_bounded_in_bytes_at_any_scale(record_bytes):
    shards = tuple(Shard(f"{n}", 1001, 1001 * record_bytes, 0) for n in range(1000))
    plan = EpochPlan((Source(shards),), Order(batch_size=6), False, record_bytes=record_bytes)
    assert sum(plan.pool_sizes) == 1_001_000
    assert max(plan.pool_sizes) < max(POOL_BYTES // record_bytes, 2 * 6) + 6
