"""The recipes of the README and the manual for PyTorch, Lightning, Accelerate and JAX."""

import re
import subprocess
from pathlib import Path

import jax
import pytest
import torch

import tfrecord_io

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/indexed.md"


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture
def steps_of(folder):
    def steps_of(words, **variables):
        blocks = python_blocks(PAGE)
        (recipe,) = [block for block in blocks if words in block]
        steps = []
        variables |= {"tfrecord_io": tfrecord_io, "step": lambda *batch: steps.append(batch)}
        exec(recipe.replace('"out/"', repr(folder)), variables)
        return steps

    return steps_of


def test_jax_gets_arrays_of_one_shape(steps_of):
    steps = steps_of("import jax")
    assert [x["tokens"].shape for x, _ in steps] == [(64, 16)] * 3
    assert all(isinstance(y, jax.Array) for _, y in steps)


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    """A folder in which the README's build has run. The ink tells the word."""
    folder = tmp_path_factory.mktemp("readme")
    rows = (f"{n % 2 + n / 9999},{n % 3},{'cat' if n % 2 else 'dog'}\n" for n in range(800))
    (folder / "drawings.csv").write_text("ink,recognized,word\n" + "".join(rows))
    text = (ROOT / "README.md").read_text()
    flags = re.search(r"^python (-m beam_jobs.build .*?)```", text, re.M | re.S)[1]
    command = [ROOT / ".venv/bin/python", *flags.replace("\\", "").split()]
    subprocess.run(command, check=True, cwd=folder)
    return folder


def test_the_training_page_runs_from_top_to_bottom(drawings, monkeypatch):
    monkeypatch.chdir(drawings)
    torch.manual_seed(0)
    steps = []
    variables = {"tfrecord_io": tfrecord_io, "net": torch.nn.Linear(2, 2)}
    variables["step"] = lambda x, y: steps.append(x)
    for block in python_blocks(ROOT / "docs/training.md"):
        exec(block, variables)
    assert variables["trainer"].callback_metrics["accuracy"] == 1
    assert len({tuple(x[:, 0].tolist()) for x in steps}) == len(steps) == 3 * 10
    assert variables["net"](variables["x"]).argmax(1).tolist() == variables["y"].tolist()
    variables["train"].set_epoch(0)
    variables["accelerator"].load_state("saved/")
    assert variables["train"].state_dict()["epoch"] == 3


def test_the_readme_feeds_a_torch_module(drawings, monkeypatch):
    monkeypatch.chdir(drawings)
    text = (ROOT / "README.md").read_text()
    variables = {"tfrecord_io": tfrecord_io, "net": torch.nn.Linear(2, 2)}
    exec(re.search(r"^(import torch\n.*?)```", text, re.M | re.S)[1], variables)
    variables["loss"].backward()
    assert variables["net"].weight.grad.any()
