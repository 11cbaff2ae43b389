"""Public data, from raw files to a falling loss with one build."""

import keras
from keras import layers

import tfrecord_io
from examples.sequence_to_sequence import make_model


def assert_loss_falls(model, dataset, steps):
    keras.utils.set_random_seed(0)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss)
    history = model.fit(dataset, epochs=3, steps_per_epoch=steps, verbose=0).history["loss"]
    assert history[-1] < 0.85 * history[0]


def test_tatoeba_from_words_to_characters(shop, public_data):
    built = shop.build(
        input=public_data / "tatoeba_cmn_eng/cmn.txt",
        no_quoting=True,
        column_names="en,zh",
        source="en",
        target="zh",
        tokenize={"en": "whitespace", "zh": "chars"},
        bos_eos=True,
    )
    assert sum(map(len, built.column("target"))) == 198_850 + 2 * 20_133
    model = make_model(*map(len, tfrecord_io.info(built.folder).vocabularies.values()))
    options = {"teacher_forcing": True, "sample_weight": True, "repeat": True}
    assert_loss_falls(model, tfrecord_io.load(built.folder, "train", **options), 10)


def test_sms_spam(shop, public_data):
    built = shop.build(
        input=public_data / "sms_spam/SMSSpamCollection",
        no_quoting=True,
        column_names="label,text",
        label="label",
        tokenize="text=whitespace",
        vocabulary_size=5000,
        balance="oversample",
    )
    words = layers.Embedding(5000, 16, mask_zero=True)
    model = keras.Sequential([words, layers.GlobalAveragePooling1D(), layers.Dense(2)])
    assert_loss_falls(model, tfrecord_io.load(built.folder, "train", repeat=True), 20)


def test_motionsense(shop, public_data):
    built = shop.build(
        input=public_data / "motionsense/A_DeviceMotion_data/{label}_{trial}/sub_{subject}.csv",
        per_file=True,
        drop="c0",
        group_by="subject",
        window=128,
        stride=64,
        normalize="sequence",
    )
    model = keras.Sequential(
        [layers.Conv1D(16, 5, activation="relu"), layers.GlobalMaxPooling1D(), layers.Dense(6)]
    )
    assert_loss_falls(model, tfrecord_io.load(built.folder, "train", repeat=True), 20)
