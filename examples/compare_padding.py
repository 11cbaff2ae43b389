"""Trains the same LSTM on pre-padded and on post-padded batches of one dataset.

    python -m beam_jobs.build --input 'raw/{label}/{id}.csv' --per-file --output out/
    python examples/compare_padding.py out/

The model is given no mask, which is when the side matters: after post-padding, an LSTM's last
state comes from steps of padding.
"""

import argparse

import keras

import tfrecord_io


def accuracy(path: str, padding: str, epochs: int) -> float:
    """On the test split."""
    train, test = (
        tfrecord_io.load(path, split, batch_size=16, padding=padding) for split in ("train", "test")
    )
    keras.utils.set_random_seed(0)
    classes = len(tfrecord_io.info(path).classes)
    model = keras.Sequential([keras.layers.LSTM(100), keras.layers.Dense(classes)])
    model.compile(
        keras.optimizers.Adam(
            keras.optimizers.schedules.CosineDecay(0.005, epochs * len(train)), clipnorm=1
        ),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    model.fit(train, epochs=epochs, shuffle=False, verbose=0)
    return model.evaluate(test, verbose=0)[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=40)
    given = parser.parse_args()
    for side in ("pre", "post"):
        print(f"{side}-padding: {accuracy(given.dataset, side, given.epochs):.1%}")
