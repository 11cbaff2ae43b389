"""Contenders that read a dataset in this process, and the datasets that they read."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfrecord_io
from benchmarks import data
from benchmarks.harness import Bench, Trial, python

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE
BATCH = 256


def built(bench: Bench, source: Path, *flags: str) -> Path:
    """All of `source` as a training split of 8 shards."""

    def make(path: Path) -> None:
        whole = ("--splits=train=1", "--num-shards=8")
        python("-m", "beam_jobs.build", "--input", source, "--output", path, *whole, *flags)

    return bench.data(f"built-{source.name}{''.join(flags)}", make)


def sequences(bench: Bench) -> Path:
    return built(bench, data.samples(bench, bench.size(data.SAMPLES)), "--per-file")


def table(bench: Bench, *flags: str) -> Path:
    return built(bench, data.table(bench, bench.size(data.TABLE_ROWS)), "--label=label", *flags)


def records(folder: Path) -> Dataset:
    """Serialized records under a parallel interleave, as TensorFlow's guide reads them."""
    return _files(folder).interleave(
        tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE, deterministic=False
    )


def record_batches(folder: Path) -> Dataset:
    """The fastest reading found: threads hand over whole batches, and no autotuner times them."""
    options = tf.data.Options()
    options.autotune.enabled = False
    batches = _files(folder).interleave(
        lambda file: tf.data.TFRecordDataset(file).batch(BATCH),
        cycle_length=4,
        num_parallel_calls=4,
        deterministic=False,
    )
    return batches.with_options(options)


def table_parser(folder: Path, parse: Callable[..., Any]) -> Callable[[tf.Tensor], Any]:
    """From serialized records to `(columns, label)`, with one of TensorFlow's parsers."""
    features = tfrecord_io.info(folder).features
    spec = {name: tf.io.FixedLenFeature([], tf.as_dtype(f.dtype)) for name, f in features.items()}

    def parsed(serialized: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        columns = parse(serialized, spec)
        label = columns.pop("label")
        return columns, label

    return parsed


def reading(dataset: Dataset, passes: int = 1, *, checked: bool = True) -> Callable[[], Trial]:
    """Times a graph that takes every batch, as `fit` does. The digest comes from a pass before."""
    repeated = dataset.repeat(passes)
    count = tf.function(_count).get_concrete_function(tf.data.IteratorSpec(dataset.element_spec))
    found = digest(dataset) if checked else None

    def run() -> Trial:
        start, cpu = time.perf_counter(), time.process_time()
        examples = int(count(iter(repeated)))
        seconds = time.perf_counter() - start
        print(f"({time.process_time() - cpu:.2f} s of CPU)", end=" ", file=sys.stderr)
        return Trial(seconds, examples, found)

    return run


def digest(dataset: Dataset) -> tuple[int, int]:
    """The number of examples in the batches, and a hash of them in any order."""
    hashes = np.concatenate([_hashes(batch) for batch in dataset.as_numpy_iterator()])
    return len(hashes), int(hashes.sum())


def same_examples(*trials: Trial) -> None:
    """The harness compares digests only between equal counts, and these must all be equal."""
    if len({trial.digest for trial in trials}) > 1:
        raise RuntimeError("The contenders read different examples.")


def _count(batches: tf.data.Iterator) -> tf.Tensor:
    def take(examples: tf.Tensor, batch: tf.experimental.Optional) -> tuple[Any, Any]:
        size = tf.shape(tf.nest.flatten(batch.get_value())[0])[0]
        return examples + size, batches.get_next_as_optional()

    start = (0, batches.get_next_as_optional())
    return tf.while_loop(lambda _, batch: batch.has_value(), take, start)[0]


def _files(folder: Path) -> Dataset:
    shards = tfrecord_io.info(folder).splits["train"].shards
    return Dataset.from_tensor_slices([str(folder / shard.path) for shard in shards])


def _hashes(batch: Any) -> np.ndarray:
    """One for each example, from the sum of each feature's bits, so padding has no effect."""
    hashes = np.zeros(1, np.uint64)
    for values in tf.nest.flatten(batch):
        if values.dtype == object:
            values = tf.strings.to_hash_bucket_fast(values, 2**62).numpy()
        bits = values.view(f"u{values.itemsize}").reshape(len(values), -1)
        hashes = (hashes + bits.sum(axis=1, dtype=np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes
