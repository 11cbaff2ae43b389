"""The README. tests/hosts runs its PyTorch loop, and .ci/install its `pip` commands."""

import subprocess

import pytest

import tfrecord_io
from beam_jobs import demo
from tests import manual
from tests.manual import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.skipif(
    not (ROOT / ".venv/installed.toml").exists(), reason="run_local.sh would install"
)
def test_the_set_up_commands_train_a_model_and_run_tests(shop):
    printed = []

    def shell(command):
        if command[0] == "source":
            script = f"{' '.join(command)} && python -c 'import beam_jobs'"
            subprocess.run(["bash", "-c", script], check=True, cwd=ROOT)
            return
        if "test" in command:  # the whole suite would run this test again
            command += ["tests/beam_jobs/partitioning/test_times.py", "-n0"]
        printed.append(subprocess.check_output([ROOT / command[0], *command[1:]], text=True))

    manual.follow("README.md", shell=shell, only="./run_local.sh")
    assert "Test accuracy" in printed[0] and " passed" in printed[1]
    assert (shop.folder / "evenshard-example/machines.csv").exists()


def test_the_first_build_trains_a_keras_model(shop):
    demo.settings()
    (trained,) = manual.follow("README.md", skip=["./run_local.sh", "pip install", "import torch"])
    _, accuracy = trained["model"].evaluate(tfrecord_io.load("out", "test"), verbose=0)
    assert accuracy > 0.9
