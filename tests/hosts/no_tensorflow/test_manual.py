"""The recipes of the README and docs/indexed.md for PyTorch and JAX."""

import re
import subprocess
from pathlib import Path

import jax
import pytest
import torch

import tfrecord_io

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/indexed.md"


@pytest.fixture
def steps_of(folder):
    def steps_of(words, **variables):
        blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)
        (recipe,) = [block for block in blocks if words in block]
        steps = []
        variables |= {"tfrecord_io": tfrecord_io, "step": lambda *batch: steps.append(batch)}
        exec(recipe.replace('"out/"', repr(folder)), variables)
        return steps

    return steps_of


def test_pytorch_gets_tensors_in_a_new_order_each_epoch(steps_of):
    steps = steps_of("import torch", world_size=2, rank=1)
    assert len({tuple(x["id"].tolist()) for x, _ in steps}) == len(steps) == 3
    assert all(isinstance(y, torch.Tensor) and len(y) == 64 for _, y in steps)


def test_jax_gets_arrays_of_one_shape(steps_of):
    steps = steps_of("import jax")
    assert [x["tokens"].shape for x, _ in steps] == [(64, 16)] * 3
    assert all(isinstance(y, jax.Array) for _, y in steps)


def test_the_readme_feeds_a_torch_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{n / 7},{n % 2},{'cat' if n % 3 else 'dog'}\n" for n in range(99))
    Path("drawings.csv").write_text("ink,recognized,word\n" + "".join(rows))
    text = (ROOT / "README.md").read_text()
    flags = re.search(r"^python (-m beam_jobs.build .*?)```", text, re.M | re.S)[1]
    subprocess.run([ROOT / ".venv/bin/python", *flags.replace("\\", "").split()], check=True)
    variables = {"tfrecord_io": tfrecord_io, "net": torch.nn.Linear(2, 2)}
    exec(re.search(r"^(import torch\n.*?)```", text, re.M | re.S)[1], variables)
    variables["loss"].backward()
    assert variables["net"].weight.grad.any()
