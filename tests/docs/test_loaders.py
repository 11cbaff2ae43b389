"""docs/loader.md and docs/indexed.md. tests/hosts runs the snippet for JAX."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfrecord_io
from tests import manual
from tests.tfrecord_io.loading import flat, numbered, tokens_of

pytestmark = pytest.mark.slow
LOADER, INDEXED = "docs/loader.md", "docs/indexed.md"


@pytest.fixture(autouse=True)
def out(shop):
    """The dataset of both pages. Each token of example n is n + 1."""
    return numbered(Path("out"), [200, 120], indexed=True)


def ids(batches):
    return [(np.max(x, axis=1) - 1).tolist() for x, _ in batches]


def test_the_outputs_of_load_are_as_shown():
    manual.follow(LOADER, only="import tfrecord_io")
    sections = "Padding and truncating", "Exact evaluation", "For any `tf.data.Dataset`"
    manual.follow(LOADER, *sections, variables={"tf": tf})


def test_a_model_flattens_windows(shop):
    rows = [("load",), *((np.sin(hour / 4),) for hour in range(400))]
    series = {"input": shop.file(rows), "per_file": True, "window": 24, "horizon": 6}
    shop.build_whole(output="forecast", **series)
    keras.utils.set_random_seed(0)
    forecaster = manual.follow(LOADER, "Windows")[-1]["forecaster"]
    assert forecaster.count_params() == 24 * 6 + 6
    forecaster.optimizer.learning_rate = 0.02
    train = tfrecord_io.load("forecast/", "train", repeat=True)
    forecaster.fit(train.take(200), shuffle=False, verbose=0)
    assert forecaster.evaluate(train.take(1), verbose=0) < 0.01  # a sine is a linear recurrence


def test_class_weights_multiply_the_weights_of_examples(shop):
    rows = [("x", "y", "w"), *((n, int(n < 2), n + 1) for n in range(8))]
    shop.build_whole(input=shop.file(rows), label="y", weight="w", output="weighted")
    (found,) = manual.follow(LOADER, "Weights")
    ((x, _, weight),) = found["train"].as_numpy_iterator()
    assert weight == pytest.approx((x + 1) * np.where(x < 2, 8 / 2 / 2, 8 / 2 / 6))


def test_labels_are_chosen_and_mixed(shop):
    rows = [("x", "y"), *((n, "fraud" if n < 40 else "normal") for n in range(400))]
    shop.build_whole(input=shop.file(rows), label="y", shard_layout="by-label", output="payments")
    (found,) = manual.follow(LOADER, "Choosing labels", variables={"tf": tf})
    assert sorted(flat(x.numpy() for x, _ in found["only_fraud"])) == list(range(40))


def test_distribute_gives_full_steps_and_start_step_resumes():
    sections = "With a TensorFlow strategy", "Resuming"
    spread, resumed = manual.follow(LOADER, *sections, variables={"tf": tf})
    assert list(map(len, ids(spread["train"]))) == [128, 128]
    unbroken = tfrecord_io.load("out", batch_size=64, repeat=True)
    assert ids(resumed["train"].take(4)) == ids(unbroken.take(16))[12:]


def test_keras_resumes_from_a_backup_in_the_right_order():
    seen = []

    class Recorder(keras.Model):
        def train_step(self, batch):
            if len(seen) == self.fails_at:
                raise KeyboardInterrupt
            seen.append(batch)
            return {}

    def train(fails_at):
        model = Recorder()
        model.fails_at, model.built = fails_at, True
        model.compile(optimizer=None, run_eagerly=True)
        manual.follow(LOADER, "Resuming in Keras", variables={"model": model, "keras": keras})

    with pytest.raises(KeyboardInterrupt):
        train(fails_at=10)
    train(fails_at=None)
    assert ids(seen) == ids(tfrecord_io.load("out", repeat=True).take(30))


def test_batches_resume_on_more_hosts_and_examples_come_by_index():
    first, resumed, single = manual.follow(INDEXED, "Batches", "Resuming", "Single examples")
    assert sorted(flat(ids(first["train"]))) == list(range(320))
    epoch = flat(ids(tfrecord_io.batches("out", batch_size=64)))
    assert ids(resumed["rest"]) == [epoch[start : start + 16] for start in (128, 192, 256)]
    assert single["source"][319]["tokens"].tolist() == tokens_of(319)


def test_a_mix_takes_three_batches_to_one():
    numbered(Path("news"), [48], indexed=True), numbered(Path("chat"), [0, 16], indexed=True)
    (found,) = manual.follow(INDEXED, "Mixing datasets")
    assert [set(y) for _, y in found["both"]] == [{0}, {0}, {1}, {0}] * 2


def test_both_loaders_give_each_picture_with_its_label():
    for number in range(20):
        folder = Path("raw", ["black", "white"][number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        image = Image.new("RGB" if number % 3 else "L", (5 + number, 9), folder.name)
        image.save(folder / f"{number}.png")
    for page in (INDEXED, LOADER):
        (found,) = manual.follow(page, "Images and audio", variables={"tf": tf})
        ((x, y),) = [map(np.asarray, batch) for batch in found["train"]]
        assert x.shape == (16, 32, 32, 3) and y.sum() == 8
        assert x.mean(axis=(1, 2, 3)).tolist() == y.tolist()
    assert found["train"].element_spec[0].shape.as_list() == [None, 32, 32, 3]
