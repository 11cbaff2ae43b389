"""Loading sequences and the table: against the usual pipelines, and against no parsing at all."""

from pathlib import Path

import tensorflow as tf

import tfrecord_io
from benchmarks import readers
from benchmarks.harness import Bench
from benchmarks.readers import AUTOTUNE, BATCH, Dataset, reading, records


def run(bench: Bench) -> None:
    _sequences(bench)
    _table(bench)


def _sequences(bench: Bench) -> None:
    folder = readers.sequences(bench)
    spec = {
        "sequence": tf.io.FixedLenSequenceFeature([6], tf.float32, allow_missing=True),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        example = tf.io.parse_single_example(record, spec)
        return example["sequence"], example["label"]

    usual = records(folder).shuffle(10_000).map(parse, AUTOTUNE).padded_batch(BATCH)
    work, against = "Loading sequences, shuffled and pre-padded", "per-example parse + padded_batch"
    bench.report(work, against, _race(bench, work, folder, against, usual, passes=5), 7)


def _table(bench: Bench) -> None:
    folder = readers.table(bench)
    usual = records(folder).shuffle(10_000).batch(BATCH)
    usual = usual.map(readers.table_parser(folder, tf.io.parse_example), AUTOTUNE)
    work, against = "Loading the table, shuffled", "shuffle + batch + parse_example"
    bench.report(work, against, _race(bench, work, folder, against, usual, passes=1))


def _race(bench: Bench, work: str, folder: Path, name: str, usual: Dataset, passes: int) -> float:
    """How many times as fast as `usual` the loader is. Reports it against plain reading too."""
    loaded = tfrecord_io.load(folder, batch_size=BATCH, padding="pre")
    # The quick ones read more often, or they would take too little time to measure.
    contenders = {
        "evenshard": reading(loaded, passes**2),
        name: reading(usual.prefetch(AUTOTUNE), passes),
        "no parsing, usual": reading(records(folder).batch(BATCH), passes, checked=False),
        "no parsing, tuned": reading(readers.record_batches(folder), passes**2, checked=False),
    }
    ours, theirs, plain, tuned = bench.race(work, contenders).values()
    readers.same_examples(ours, theirs)
    bench.report(work, "records without parsing, usual interleave", ours.rate / plain.rate)
    bench.report(work, "records without parsing, tuned", ours.rate / tuned.rate, 0.5)
    return ours.rate / theirs.rate
