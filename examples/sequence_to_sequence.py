"""Trains a small encoder and decoder with attention, on pairs of token ids.

    python -m beam_jobs.build --input sources.txt --target-input targets.txt --output out/ \\
        --tokenize source=whitespace --tokenize target=whitespace --bos-eos
    python examples/sequence_to_sequence.py out/
"""

import argparse

import keras
from keras import layers

import tfrecord_io

WIDTH = 64


def make_model(source_tokens: int, target_tokens: int) -> keras.Model:
    source, earlier = (keras.Input((None,), dtype="int64") for _ in range(2))
    embedded = layers.Embedding(source_tokens, WIDTH)(source)
    memory, *state = layers.LSTM(WIDTH, return_sequences=True, return_state=True)(embedded)
    embedded = layers.Embedding(target_tokens, WIDTH)(earlier)
    decoded = layers.LSTM(WIDTH, return_sequences=True)(embedded, initial_state=state)
    context = layers.Attention()([decoded, memory], mask=[None, keras.ops.not_equal(source, 0)])
    attended = layers.Concatenate()([decoded, context])
    return keras.Model((source, earlier), layers.Dense(target_tokens)(attended))


def accuracy(path: str, epochs: int) -> float:
    """The share of the test split's target tokens that it predicts from those before them."""
    train, test = (
        tfrecord_io.load(path, split, batch_size=64, teacher_forcing=True, sample_weight=True)
        for split in ("train", "test")
    )
    vocabularies = tfrecord_io.info(path).vocabularies
    keras.utils.set_random_seed(0)
    model = make_model(len(vocabularies["source"]), len(vocabularies["target"]))
    model.compile(
        keras.optimizers.Adam(0.01),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        weighted_metrics=["accuracy"],  # the sample weights keep padding out of it
    )
    model.fit(train, epochs=epochs, shuffle=False, verbose=2)
    return model.evaluate(test, verbose=0)[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=5)
    given = parser.parse_args()
    print(f"Test accuracy by token: {accuracy(given.dataset, given.epochs):.1%}")
