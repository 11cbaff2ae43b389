"""Three epochs under a strategy, as a process: python -m tests.tfrecord_io.training KIND FOLDER.

The last line printed is JSON: the ids that each epoch gave this process's replicas.
"""

import json
import sys

import keras
import tensorflow as tf

import tfrecord_io

BATCH_SIZE = 8


def small_model():
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((None,), dtype="int64"),
            layers.Embedding(64, 2),
            layers.GlobalAveragePooling1D(),
            layers.Dense(2, "softmax"),
        ]
    )


def ids_in(tokens):
    return (tf.reduce_max(tokens, axis=1) - 1).numpy().tolist()


def mirrored(folder):
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        model = small_model()
        model.compile("adam", "sparse_categorical_crossentropy")
        plain = tfrecord_io.load(folder, batch_size=BATCH_SIZE)
    spread = tfrecord_io.distribute(strategy, folder, batch_size=BATCH_SIZE)
    steps = []
    for dataset in (plain, spread):
        model.fit(dataset, epochs=3, verbose=0, shuffle=False)
        steps.append(int(model.optimizer.iterations.numpy()))
    full = tfrecord_io.load(folder, batch_size=BATCH_SIZE, drop_remainder=True)
    weighted = model.fit(full, class_weight={0: 0, 1: 0}, verbose=0, shuffle=False)
    epochs = [[[ids_in(part) for part in x.values] for x, _ in spread] for _ in range(3)]
    ragged, _ = next(iter(tfrecord_io.distribute(strategy, folder, batch_size=8, pad_to=None)))
    placed = tfrecord_io.load(folder, batch_size=BATCH_SIZE, device="cpu:1")
    devices = [x.device.rpartition("device:")[2] for x, _ in placed]
    whole = {"batch_size": 8, "shuffle": False, "pad_to": "max_length", "max_length": 11}
    passes = [tfrecord_io.distribute(strategy, folder, indexed=on, **whole) for on in (False, True)]
    ((x, y),) = tfrecord_io.load(folder, **whole | {"batch_size": 99})
    by_hand = keras.losses.sparse_categorical_crossentropy(y, model(x)).numpy().mean()
    tf.get_logger().setLevel(
        "ERROR"
    )  # it counts this trace with those of the three fits, and warns
    losses = [model.evaluate(passes[0], verbose=0), float(by_hand)]
    return {
        "unshuffled": [[ids_in(part) for x, _ in each for part in x.values] for each in passes],
        "losses": losses,
        "steps": steps,
        "weighted_loss": weighted.history["loss"][0],
        "epochs": epochs,
        "ragged": [part.to_list() for part in ragged.values],
        "devices": devices,
        "length": len(placed),
    }


def workers(folder):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model, optimizer = small_model(), keras.optimizers.SGD()
        optimizer.build(model.trainable_variables)

    def step(x, y):
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, model(x))
            loss = tf.nn.compute_average_loss(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    dataset = tfrecord_io.distribute(strategy, folder, batch_size=BATCH_SIZE)
    train = tf.function(lambda b: strategy.run(step, b), input_signature=[dataset.element_spec])
    epochs = []
    for _ in range(3):
        epochs.append([])
        for batch in dataset:
            train(batch)
            epochs[-1].append(ids_in(*strategy.experimental_local_results(batch[0])))
    weights = [w.tolist() for w in model.get_weights()]
    return {"steps": int(optimizer.iterations.numpy()), "epochs": epochs, "weights": weights}


if __name__ == "__main__":
    print(json.dumps({"mirrored": mirrored, "workers": workers}[sys.argv[1]](sys.argv[2])))
