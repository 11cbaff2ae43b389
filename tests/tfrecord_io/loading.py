"""Small datasets whose examples can be told apart, and the batches made of them."""

import re
from unittest import mock

import numpy as np
import tensorflow as tf

import tfrecord_io
from tests.stock import feature, write_dataset

FEATURES = {
    "id": feature("int64", role="id"),
    "tokens": feature("int64", [None]),
    "y": feature("int64", role="label"),
}


def tokens_of(number):
    return [number + 1] * (number * 7 % 11 + 1)


def numbered(folder, counts, **layout):
    """A training split with `counts[i]` examples of class "ci", each label evenly spread."""
    times = [((n + 0.5) / count, y) for y, count in enumerate(counts) for n in range(count)]
    rows = [{"id": i, "tokens": tokens_of(i), "y": y} for i, (_, y) in enumerate(sorted(times))]
    classes = [f"c{y}" for y in range(len(counts))]
    return write_dataset(folder, FEATURES, {"train": rows}, classes=classes, **layout)


def load_whole(folder, **arguments):
    return tfrecord_io.load(folder, supervised=False, **arguments)


def reading_plainly():
    """Returns a context in which `load` takes each batch's records from stock TensorFlow.

    It is for tests of what an unshuffled batch holds. Tracing the loader's own choice of records,
    which other tests cover, would take most of their time.
    """

    def record_batches(plan, *_):
        assert not (plan.order.shuffle or plan.compressed) and plan.order.num_hosts == 1
        records = tf.data.TFRecordDataset([shard.path for shard in plan.shards])
        batches = records.batch(plan.order.batch_size).take(plan.steps)
        return batches.map(lambda pool: (pool, tf.range(tf.size(pool))))

    return mock.patch("tfrecord_io.streaming.loader.record_batches", record_batches)


def column(dataset, name="id"):
    """One pass: a list for each batch."""
    return [batch[name].tolist() for batch in dataset.as_numpy_iterator()]


def flat(batches):
    return [value for batch in batches for value in batch]


def label_counts(batches, labels):
    """[batches, labels]"""
    return np.array([np.bincount(batch, minlength=labels) for batch in batches])


def warnings_in(log):
    """The warnings and errors in a process's log, but for those that any run of a strategy has."""
    usual = ("absl::InitializeLog", "cuInit", "GeneratorDatasetOp")
    lines = [line for line in log.splitlines() if not any(words in line for words in usual)]
    return [line for line in lines if re.search(r"^[WE]\d{4} |warning", line, re.I)]
