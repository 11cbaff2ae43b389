"""Public data, from raw files to a falling loss with one build."""

from pathlib import Path

import keras
import pytest
import tensorflow as tf
from keras import layers

import tfrecord_io
from examples.sequence_to_sequence import make_model
from tests import manual
from tests.building import Built

PAGE = manual.blocks("docs/transform.md")


@pytest.fixture
def build(public_data, tmp_path, monkeypatch):
    """Runs the manual's command for a dataset, beside links to its files."""

    def run(name):
        monkeypatch.chdir(tmp_path)
        for path in (public_data / name).iterdir():
            Path(path.name).symlink_to(path)
        commands = [manual.commands(text)[0] for language, text in PAGE if language == "sh"]
        (command,) = [each for each in commands if Path(each[4].split("/")[0]).exists()]
        manual.run(command)
        keras.utils.set_random_seed(0)
        return Built(command[command.index("--output") + 1])

    return run


def assert_loss_falls(model, built, steps, **options):
    """On a batch of the test split. Those of training differ too much in their share of padding."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    x, y, *weights = next(iter(tfrecord_io.load(built.folder, "test", batch_size=256, **options)))
    before = float(loss(y, model(x), *weights))
    model.compile(keras.optimizers.Adam(0.01), loss)
    train = tfrecord_io.load(built.folder, "train", repeat=True, **options)
    model.fit(train, steps_per_epoch=steps, shuffle=False, verbose=0)
    assert float(loss(y, model(x), *weights)) < 0.85 * before


def token_count(built, name):
    records = tf.data.TFRecordDataset(list(map(str, built.paths()))).batch(4096)
    spec = {name: tf.io.RaggedFeature(tf.int64)}
    return sum(len(tf.io.parse_example(batch, spec)[name].values) for batch in records)


def test_tatoeba_from_words_to_characters(build):
    built = build("tatoeba_cmn_eng")
    assert token_count(built, "target") == 198_850 + 2 * 20_133
    model = make_model(*map(len, tfrecord_io.info(built.folder).vocabularies.values()))
    assert_loss_falls(model, built, 10, teacher_forcing=True, sample_weight=True)


def test_sms_spam(build):
    built = build("sms_spam")
    words = layers.Embedding(5000, 16, mask_zero=True)
    model = keras.Sequential([words, layers.GlobalAveragePooling1D(), layers.Dense(2)])
    assert_loss_falls(model, built, 60)
    transform = tfrecord_io.load_transform(built.folder, padding="pre")
    ids = transform({"text": ["see you at six", "WIN a prize"]})["text"]
    assert model(ids).numpy().argmax(axis=1).tolist() == [0, 1]


def test_motionsense(build):
    built = build("motionsense")
    model = keras.Sequential(
        [layers.Conv1D(16, 5, activation="relu"), layers.GlobalMaxPooling1D(), layers.Dense(6)]
    )
    assert_loss_falls(model, built, 60)
