"""What training waits for: the next batch in an LSTM's step, and the first batch after resuming."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import keras
import tensorflow as tf

import tfrecord_io
from benchmarks import data, readers
from benchmarks.harness import Bench, Trial
from benchmarks.readers import BATCH

_STEPS = 80  # enough to take in the start of a second pass
_FAR = 1_000_000


def run(bench: Bench) -> None:
    _waiting(bench)
    _resuming(bench)


def _waiting(bench: Bench) -> None:
    folder = readers.sequences(bench)
    classes = len(tfrecord_io.info(folder).classes)
    layers = [keras.Input((None, 6)), keras.layers.LSTM(32), keras.layers.Dense(classes)]
    model = keras.Sequential(layers)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    dataset = tfrecord_io.load(folder, batch_size=BATCH, padding="pre", repeat=True)
    train = tf.function(model.train_step, input_signature=[dataset.element_spec])
    loader = iter(dataset)
    train(first := next(loader))
    # Asking for a batch takes time even when it is ready. This one always is.
    held = iter(tf.data.Dataset.from_tensors(first).repeat())

    def share(batches: tf.data.Iterator) -> float:
        start, waited = time.perf_counter(), 0.0
        for _ in range(bench.size(_STEPS)):
            asked = time.perf_counter()
            batch = next(batches)
            waited += time.perf_counter() - asked
            train(batch)["loss"].numpy()
        return 100 * waited / (time.perf_counter() - start)

    ours, least = zip(*((share(loader), share(held)) for _ in range(bench.repeats)), strict=True)
    work = "An LSTM of 32 units"
    bench.report(work, "% of a step waiting for input", median(ours), 2, at_most=True)
    bench.report(work, "% of a step waiting for a batch held in memory", median(least))


def _resuming(bench: Bench) -> None:
    folder = readers.table(bench, rows=data.TABLE_ROWS)
    steps = tfrecord_io.steps_per_epoch(folder, batch_size=BATCH)
    starts = (0, steps // 3, steps // 2, steps - 1, _FAR)

    def from_step(loader: Callable[..., Any], step: int) -> Trial:
        start = time.perf_counter()
        batches = iter(loader(folder, batch_size=BATCH, repeat=True, start_step=step))
        _, labels = next(batches)
        return Trial(time.perf_counter() - start, len(labels))

    for loader in (tfrecord_io.load, tfrecord_io.batches):
        from_step(loader, 0)  # imports would hide any difference
        work = f"Time to the first batch of `{loader.__name__}`"
        contenders = {f"step {step:,}": partial(from_step, loader, step) for step in starts}
        first, *later = (trial.seconds for trial in bench.race(work, contenders).values())
        against = f"step 0, at the slowest of {len(later)} later steps"
        bench.report(work, against, max(later) / first, 2, at_most=True)
