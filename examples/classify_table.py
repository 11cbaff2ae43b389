"""Trains a small classifier on the embedded example.

python -m beam_jobs.build
python examples/classify_table.py evenshard-example/dataset
"""

import sys

import keras

import tfrecord_io


def main(path: str) -> float:
    """Returns the accuracy on the test split."""
    train, validation, test = (
        tfrecord_io.load(path, split, batch_size=96) for split in ("train", "validation", "test")
    )
    classes = tfrecord_io.info(path).classes
    model = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(len(classes))])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"])
    model.fit(train, validation_data=validation, epochs=5, shuffle=False, verbose=2)
    _, accuracy = model.evaluate(test, verbose=0)
    print(f"Test accuracy over {', '.join(classes)}: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main(sys.argv[1])
