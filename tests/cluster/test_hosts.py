"""Two workers on one shard. TensorFlow's server listens on every interface."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.tfrecord_io.loading import numbered, warnings_in

pytestmark = pytest.mark.cluster


def test_two_workers_train_on_disjoint_halves_of_one_shard(tmp_path):
    folder = numbered(tmp_path, [20, 15])
    cluster = {"worker": ["localhost:23451", "localhost:23452"]}
    with ExitStack() as stack:
        workers = []
        for index in range(2):
            config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
            worker = subprocess.Popen(
                [sys.executable, "-m", "tests.tfrecord_io.training", "workers", folder],
                cwd=Path(__file__).parents[2],
                env=os.environ | {"TF_CONFIG": json.dumps(config)},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.callback(worker.kill)
            workers.append(worker)
        outputs = [worker.communicate(timeout=120) for worker in workers]
    for worker, (_, log) in zip(workers, outputs, strict=True):
        assert worker.returncode == 0 and not warnings_in(log), log
        assert "leaves out 3 of 35" in log
    first, second = (json.loads(output.splitlines()[-1]) for output, _ in outputs)
    assert first["steps"] == second["steps"] == 3 * 4 and first["weights"] == second["weights"]
    epochs = np.concatenate([first["epochs"], second["epochs"]], axis=2)  # [epoch, step, example]
    assert epochs.shape == (3, 4, 8) and [len(set(epoch.flat)) for epoch in epochs] == [32] * 3
    assert len(set(epochs.flat)) > 32
