"""JAX, fed by `batches` and by Grain, and `keras.distribution`."""

from itertools import islice

import grain
import jax
import keras
import manual
import numpy as np
import pytest

import tfrecord_io

TOKENS = [*range(1, 10), *range(11, 20)]


def train(batches):
    """The class that each of TOKENS has come to stand for, and how often a step was compiled."""
    traces = []

    def loss(table, tokens, y):
        logits = (table[tokens] * (tokens > 0)[..., None]).sum(1)
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(y, 2)).mean()

    @jax.jit
    def step(table, tokens, y):
        traces.append(tokens.shape)
        return table - jax.grad(loss)(table, tokens, y)

    table = np.zeros((20, 2), np.float32)
    for tokens, y in batches:
        table = step(table, tokens, y)
    return np.asarray(table)[TOKENS].argmax(1).tolist(), len(traces)


def padded(example):
    return np.pad(example["tokens"], (0, 8 - len(example["tokens"]))), example["y"]


def pipeline(folder):
    source = grain.MapDataset.source(tfrecord_io.examples(folder))
    return source.shuffle(seed=0).map(padded).batch(7).to_iter_dataset()


def test_rounded_lengths_are_compiled_once(folder):
    batches = tfrecord_io.batches(
        folder, features="tokens", batch_size=4, pad_to_multiple_of=8, drop_remainder=True
    )
    assert train(batches) == ([0] * 9 + [1] * 9, 1)


def test_a_grain_pipeline_trains_on_every_example_from_worker_processes(folder, rows):
    found = list(pipeline(folder).mp_prefetch(grain.MultiprocessingOptions(num_workers=2)))
    assert train(found)[0] == [0] * 9 + [1] * 9
    tokens = [row[row > 0].tolist() for batch, _ in found for row in batch]
    assert sorted(tokens) == sorted(row["tokens"] for row in rows)


def test_grain_restores_a_checkpoint_on_a_source_that_is_opened_again(folder):
    def start():
        source = tfrecord_io.examples(folder, features="id")
        sampler = grain.samplers.IndexSampler(len(source), shuffle=True, num_epochs=1, seed=0)
        return iter(grain.DataLoader(data_source=source, sampler=sampler))

    first, second = start(), start()
    before = [row["id"] for row in islice(first, 50)]
    second.set_state(first.get_state())
    assert sorted(before + [row["id"] for row in second]) == list(range(203))


def test_keras_spreads_a_hosts_share_over_its_devices_and_never_divides_it_again(folder):
    class TwoProcesses(keras.distribution.DataParallel):
        num_processes = 2

    def predict(spread):
        with spread.scope():
            model = keras.Sequential([keras.Input(()), keras.layers.Identity()])
            return model.predict(share.for_keras(), verbose=0).tolist()

    share = tfrecord_io.batches(
        folder, features="id", shuffle=False, num_hosts=2, drop_remainder=True
    )
    spread = keras.distribution.DataParallel(auto_shard_dataset=False)
    assert spread.num_model_replicas == 2
    assert predict(spread) == [number for x, _ in share for number in x]
    with pytest.raises(ValueError, match="auto_shard_dataset=False"):
        predict(TwoProcesses())


def test_the_training_guides_model_learns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *_, found = manual.follow("docs/guides/training.md", "Load a batch", "Train with JAX")
    x, y = tfrecord_io.batches("out/", "test", batch_size=1000)[0]
    predicted = (x @ found["params"]["w"] + found["params"]["b"]).argmax(1)
    assert (predicted == y).mean() > 0.95  # of 0.9, for always answering "healthy"


def test_the_manuals_batches_have_one_shape(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").symlink_to(folder)
    (found,) = manual.follow("docs/indexed.md", "JAX")
    assert [x["tokens"].shape for x, _ in found["train"]] == [(64, 16)] * 3
    assert isinstance(found["y"], jax.Array)
