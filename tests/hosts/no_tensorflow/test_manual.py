"""The manual's light install, and its snippets for PyTorch, Lightning and Accelerate."""

import re
import subprocess
import sys
from pathlib import Path

import manual
import pytest
import torch
from test_frameworks import run_isolated

import tfrecord_io

GUIDE = "docs/guides/training.md"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder in which the guide has built its dataset, and the guide's variables."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("guide"))
        return folder, *manual.follow(GUIDE, "Load a batch")


@pytest.fixture
def variables(built, monkeypatch):
    monkeypatch.chdir(built[0])
    torch.manual_seed(0)
    return dict(built[1])


def accuracy(net):
    x, y = tfrecord_io.batches("out/", "test", batch_size=1000)[0]
    return (net(torch.from_numpy(x)).argmax(1).numpy() == y).mean()


def test_the_light_install_is_enough_to_load_batches(variables, tmp_path):
    clone, programs = tmp_path / "clone", tmp_path / "venv/bin"
    subprocess.run(["git", "clone", "--quiet", manual.ROOT, clone], check=True)
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)

    def shell(command):
        subprocess.run([programs / command[0], *command[1:]], check=True, cwd=clone)

    manual.follow(GUIDE, "Install on a training host", shell=shell)
    program = "import tfrecord_io; print(sum(len(y) for x, y in tfrecord_io.batches('out/')))"
    assert subprocess.check_output([programs / "python", "-I", "-c", program]) == b"4000\n"


def test_the_guide_trains_and_evaluates_in_pytorch(variables):
    manual.follow(GUIDE, "Train with PyTorch", "Evaluate", variables=variables, only="torch")
    # Always answering "healthy" gets 0.9.
    assert variables["accuracy"] == accuracy(variables["net"]) > 0.95


def test_the_guides_script_trains_on_two_processes(variables):
    def shell(command):
        assert command[0] == "torchrun"
        launcher = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
        # Each process prints to a file of its own.
        log = run_isolated(*launcher, "--log-dir=logs", "--redirects=1", *command[1:])
        assert "process 1 of 2" in log

    manual.follow(GUIDE, "With PyTorch", shell=shell)
    printed = "".join(path.read_text() for path in Path("logs").rglob("stdout.log"))
    ((right, total),) = re.findall(r"(\d+) of (\d+) test examples", printed)
    assert int(total) == 500 and int(right) > 475


def test_lightning_a_dataloader_and_accelerate_train(variables):
    _, lightning, looped, accelerated = manual.follow("docs/pytorch.md")
    assert lightning["trainer"].callback_metrics["accuracy"] > 0.95
    assert accuracy(looped["net"]) > 0.95 and accuracy(accelerated["net"]) > 0.95
    accelerated["train"].set_epoch(0)
    accelerated["accelerator"].load_state("saved/")
    assert accelerated["train"].state_dict()["epoch"] == 3
