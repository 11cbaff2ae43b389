"""The recipes of docs/indexed.md. Those for PyTorch and JAX run on a host that has them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfrecord_io
from tests import manual
from tests.tfrecord_io.loading import flat, numbered, tokens_of


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs the one block that has some words, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    numbered(tmp_path / "out", [200, 120], indexed=True)

    def follow(words, **variables):
        ((language, text),) = [b for b in manual.blocks("docs/indexed.md") if words in b[1]]
        if language == "sh":
            return manual.run(*manual.commands(text))
        exec(text, variables := variables | {"tfrecord_io": tfrecord_io})
        return variables

    return follow


def test_training_resuming_and_single_examples(follow):
    steps = []

    def step(x, y):
        steps.append((x.max(axis=1) - 1).tolist())

    follow('padding="pre"', step=step)
    epochs = [flat(steps[start : start + 5]) for start in (0, 5, 10)]
    assert len(steps) == 15 and [sorted(epoch) for epoch in epochs] == [list(range(320))] * 3
    steps.clear()
    follow("load_state_dict(state)", step=step)
    assert steps == [flat(epochs)[start : start + 16] for start in range(128, 960, 64)]
    source = follow("source[0]")
    assert source["first"]["tokens"].tolist() == tokens_of(0) and source["count"] == 320


def test_the_mixing_recipe_takes_three_batches_to_one(follow):
    numbered(Path("news"), [48], indexed=True), numbered(Path("chat"), [0, 16], indexed=True)
    assert [set(y) for _, y in follow("news, chat")["both"]] == [{0}, {0}, {1}, {0}] * 2


def test_the_image_recipe_gives_each_picture_with_its_label(follow):
    for number in range(20):
        folder = Path("raw", ["black", "white"][number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        image = Image.new("RGB" if number % 3 else "L", (5 + number, 9), folder.name)
        image.save(folder / f"{number}.png")
    follow("--format bytes")
    ((x, y),) = follow("Image.open")["train"]
    assert x.shape == (16, 32, 32, 3) and x.dtype == np.float32
    assert x.mean(axis=(1, 2, 3)).tolist() == y.tolist() and y.sum() == 8
