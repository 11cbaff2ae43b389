"""Contenders that read a dataset in this process, and the datasets that they read."""

import ctypes
import mmap
import os
import resource
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfrecord_io
from benchmarks import data
from benchmarks.baselines.hashing import digest_of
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


def table(bench: Bench, *flags: str, rows: int = data.TABLE_ROWS // 10) -> Path:
    """By default a tenth, since the usual pipelines would take minutes over all of it."""
    return built(bench, data.table(bench, bench.size(rows)), "--label=label", *flags)


def records(folder: Path) -> Dataset:
    """Serialized records under a parallel interleave, as TensorFlow's guide reads them."""
    shards = tfrecord_io.info(folder).splits["train"].shards
    return Dataset.from_tensor_slices([str(folder / shard.path) for shard in shards]).interleave(
        tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE, deterministic=False
    )


def batch_parsed_sequences(folder: Path) -> Dataset:
    """Shuffles and batches records, then parses each batch into end-padded `(steps, label)`."""
    spec = {
        "sequence": tf.io.FixedLenSequenceFeature([6], tf.float32, allow_missing=True),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(serialized: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        example = tf.io.parse_example(serialized, spec)
        return example["sequence"], example["label"]

    return records(folder).shuffle(10_000).batch(BATCH).map(parse, AUTOTUNE).prefetch(AUTOTUNE)


def parsed_rows(folder: Path) -> Dataset:
    """Parses a table's records one at a time into `(columns, label)`."""
    features = tfrecord_io.info(folder).features
    spec = {name: tf.io.FixedLenFeature([], tf.as_dtype(f.dtype)) for name, f in features.items()}

    def parse(serialized: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        columns = tf.io.parse_single_example(serialized, spec)
        label = columns.pop("label")
        return columns, label

    return records(folder).map(parse, AUTOTUNE)


def reading(dataset: Dataset, passes: int = 1, *, checked: bool = True) -> Callable[[], Trial]:
    """Times a graph that takes every batch after the first. The digest is of a pass before."""
    repeated = dataset.repeat(passes)
    count = tf.function(_count).get_concrete_function(tf.data.IteratorSpec(dataset.element_spec))
    found = digest(dataset) if checked else None
    return lambda: _timed(iter(repeated), lambda rest: int(count(rest)), found)


def iterating(batches: Any, steps: int, *, checked: bool = True) -> Callable[[], Trial]:
    """Times a Python loop over so many of some endless NumPy batches of `(x, y)`."""
    found = digest(islice(batches, len(batches))) if checked else None
    return lambda: _timed(islice(batches, steps), lambda rest: sum(len(y) for _, y in rest), found)


def cold(folder: Path, contender: Callable[[], Trial]) -> Callable[[], Trial]:
    """The contender, once the dataset's files have been dropped from the page cache.

    Its wait for the first batch counts too, since it may have read much by then.
    """

    def run() -> Trial:
        _forget_mapped_pages(folder)
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        start, trial = time.perf_counter(), contender()
        trial = replace(trial, seconds=time.perf_counter() - start)
        if resource.getrusage(resource.RUSAGE_SELF).ru_inblock == before:
            raise RuntimeError(f"{folder} stayed in memory. Give --data a folder on a disk.")
        return trial

    return run


def digest(batches: Dataset | Iterable[Any]) -> tuple[int, int]:
    """The number of examples in the batches, and a hash of them in any order."""
    arrays = batches.as_numpy_iterator() if isinstance(batches, Dataset) else batches
    return digest_of(map(_numbers, tf.nest.flatten(batch)) for batch in arrays)


def same_examples(*trials: Trial) -> None:
    """The harness compares digests only between equal counts, and these must all be equal."""
    if len({trial.digest for trial in trials}) > 1:
        raise RuntimeError("The contenders read different examples.")


def _forget_mapped_pages(folder: Path) -> None:
    """The page cache drops no page that this process has read through a mapping."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        if f" {folder}/" in line:
            start, stop = (int(part, 16) for part in line.split()[0].split("-"))
            pages = ctypes.c_void_p(start), ctypes.c_size_t(stop - start)
            ctypes.CDLL(None).madvise(*pages, mmap.MADV_DONTNEED)


def _timed(batches: Any, count: Callable[[Any], int], found: tuple[int, int] | None) -> Trial:
    next(batches)  # the wait for it is no part of a steady state
    start, cpu = time.perf_counter(), time.process_time()
    examples = count(batches)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(f"({examples / cpu:,.0f} for each second of CPU)", end=" ", file=sys.stderr)
    return Trial(seconds, examples, found, cpu=cpu)


def _count(batches: tf.data.Iterator) -> tf.Tensor:
    def take(examples: tf.Tensor, batch: tf.experimental.Optional) -> tuple[Any, Any]:
        size = tf.shape(tf.nest.flatten(batch.get_value())[0])[0]
        return examples + size, batches.get_next_as_optional()

    start = (0, batches.get_next_as_optional())
    return tf.while_loop(lambda _, batch: batch.has_value(), take, start)[0]


def _numbers(values: np.ndarray) -> np.ndarray:
    is_text = values.dtype == object
    return tf.strings.to_hash_bucket_fast(values, 2**62).numpy() if is_text else values
