"""The README's PyTorch loop, on the dataset that the README builds."""

import manual
import torch

import tfrecord_io


def test_the_readme_trains_a_torch_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    manual.run(["python", "-m", "beam_jobs.build", "--plan-only"])  # writes the example's CSV
    (trained,) = manual.follow("README.md", skip=["./run_local.sh", "pip install", "import keras"])
    ((x, y),) = tfrecord_io.batches("out", "test", batch_size=500)
    assert (trained["net"](torch.from_numpy(x)).argmax(1).numpy() == y).mean() > 0.9
