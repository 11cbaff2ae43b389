"""Keras on the backend that KERAS_BACKEND names, with each loader that this host can run."""

import json
from importlib.util import find_spec

import keras
import numpy as np
import pytest

import tfrecord_io


def for_keras(folder, **arguments):
    return tfrecord_io.batches(folder, **arguments).for_keras()


@pytest.fixture(params=["for_keras", "load"] if find_spec("tensorflow") else ["for_keras"])
def load(request):
    return for_keras if request.param == "for_keras" else tfrecord_io.load


class Steps(keras.callbacks.Callback):
    """The metric "total" of each training step. It interrupts the run in epoch `fails_in`."""

    def __init__(self, fails_in=None):
        self.totals, self._fails_in = [], fails_in

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == self._fails_in:
            raise KeyboardInterrupt

    def on_train_batch_end(self, batch, logs=None):
        self.totals.append(int(logs["total"]))


class Total(keras.metrics.Sum):
    """The sum of the last batch's outputs, which tells batches apart on any backend."""

    def update_state(self, y, outputs, sample_weight=None):
        self.total.assign(keras.ops.sum(outputs))


def echo(**compiled):
    """A model that gives back a number, and learns nothing."""
    layers = [
        keras.Input(()),
        keras.layers.Reshape([1]),
        keras.layers.Dense(1, None, False, "ones"),
    ]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.SGD(0.0), "mae", **compiled)
    return model


def totals(load, folder, epochs, **arguments):
    """The sum of the ids in each batch of an unbroken run."""
    if load is for_keras:
        load = tfrecord_io.batches
    dataset = load(folder, features="id", **arguments)
    return [int(np.sum(x)) for _ in range(epochs) for x, _ in dataset]


def test_a_model_learns_from_batches_of_any_length(load, folder):
    layers = keras.layers
    pooled = [layers.Embedding(20, 2, mask_zero=True), layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *pooled])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(2.0), loss, metrics=["accuracy"])
    # TensorFlow's backend takes a PyDataset's shapes from its first two batches.
    is_fixed = load is for_keras and keras.backend.backend() == "tensorflow"
    train = load(folder, features="tokens", batch_size=8, pad_to_multiple_of=8 if is_fixed else 1)
    weights = tfrecord_io.info(folder).class_weights
    model.fit(train, epochs=2, class_weight=weights, shuffle=False, verbose=0)
    assert model.evaluate(train, verbose=0)[1] == 1


def test_fit_takes_the_epochs_in_their_order(load, folder):
    model, steps = echo(metrics=[Total("total")]), Steps()
    model.fit(load(folder, features="id"), epochs=3, shuffle=False, callbacks=[steps], verbose=0)
    assert steps.totals == totals(load, folder, 3) and steps.totals[:7] != steps.totals[7:14]


def test_backup_and_restore_goes_on_in_the_right_order(load, folder, tmp_path):
    def run(steps):
        saved = tmp_path / "training_metadata.json"
        done = json.loads(saved.read_text())["epoch"] if saved.exists() else 0
        train = load(folder, features="id", initial_epoch=done)
        callbacks = [keras.callbacks.BackupAndRestore(tmp_path), steps]
        model = echo(metrics=[Total("total")])
        model.fit(train, epochs=3, shuffle=False, callbacks=callbacks, verbose=0)

    first, second = Steps(fails_in=1), Steps()
    with pytest.raises(KeyboardInterrupt):
        run(first)
    run(second)
    assert first.totals + second.totals == totals(load, folder, 3)


def test_evaluate_and_predict_count_each_example_once(load, folder, rows):
    model = echo(weighted_metrics=["mae"])
    exact = load(folder, features="id", shuffle=False, pad_last_batch=True)
    error = np.mean([abs(row["id"] - row["y"]) for row in rows])
    assert model.evaluate(exact, verbose=0)[1] == pytest.approx(error)
    stored = [example["id"] for example in tfrecord_io.examples(folder)]
    assert model.predict(exact, verbose=0)[: len(rows), 0].tolist() == stored


def test_class_weight_reaches_the_loss(load, folder, rows):
    train = load(folder, features="id", batch_size=29)
    history = echo().fit(train, class_weight={0: 0, 1: 2}, shuffle=False, verbose=0)
    loss = np.mean([2 * row["y"] * abs(row["id"] - 1) for row in rows])
    assert history.history["loss"] == pytest.approx([loss])


def test_a_start_within_an_epoch_is_refused(folder):
    with pytest.raises(ValueError, match="start within an epoch"):
        echo().fit(for_keras(folder, features="id", repeat=True, start_step=2), verbose=0)
