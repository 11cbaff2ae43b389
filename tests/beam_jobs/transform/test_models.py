"""Public data, from raw files to a falling loss with one build."""

from pathlib import Path

import keras
import pytest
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
        return Built(command[command.index("--output") + 1])

    return run


def assert_loss_falls(model, dataset, steps):
    keras.utils.set_random_seed(0)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss)
    history = model.fit(dataset, epochs=3, steps_per_epoch=steps, shuffle=False, verbose=0).history[
        "loss"
    ]
    assert history[-1] < 0.85 * history[0]


def test_tatoeba_from_words_to_characters(build):
    built = build("tatoeba_cmn_eng")
    assert sum(map(len, built.column("target"))) == 198_850 + 2 * 20_133
    model = make_model(*map(len, tfrecord_io.info(built.folder).vocabularies.values()))
    options = {"teacher_forcing": True, "sample_weight": True, "repeat": True}
    assert_loss_falls(model, tfrecord_io.load(built.folder, "train", **options), 10)


def test_sms_spam(build):
    built = build("sms_spam")
    words = layers.Embedding(5000, 16, mask_zero=True)
    model = keras.Sequential([words, layers.GlobalAveragePooling1D(), layers.Dense(2)])
    assert_loss_falls(model, tfrecord_io.load(built.folder, "train", repeat=True), 20)
    served = {"tfrecord_io": tfrecord_io}
    exec(dict(PAGE)["python"], served)
    assert model(served["ids"]).numpy().argmax(axis=1).tolist() == [0, 1]


def test_motionsense(build):
    built = build("motionsense")
    model = keras.Sequential(
        [layers.Conv1D(16, 5, activation="relu"), layers.GlobalMaxPooling1D(), layers.Dense(6)]
    )
    assert_loss_falls(model, tfrecord_io.load(built.folder, "train", repeat=True), 20)
