"""The streaming loader: against the usual pipelines, and against no parsing at all."""

from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

import tfrecord_io
from benchmarks import readers
from benchmarks.harness import Bench, Trial
from benchmarks.readers import AUTOTUNE, BATCH, reading, records

BATCH_PARSING = "shuffle + batch + parse_example"


def run(bench: Bench) -> None:
    folder = readers.sequences(bench)
    parse = readers.sequence_parser(tf.io.parse_single_example)
    singly = records(folder).shuffle(10_000).map(parse, AUTOTUNE).padded_batch(BATCH)
    batched = readers.batch_parsed(folder, readers.sequence_parser(tf.io.parse_example))
    usual = {
        BATCH_PARSING: (reading(batched, 3), 2),
        "per-example parse + padded_batch": (reading(singly.prefetch(AUTOTUNE)), 7),
    }
    _race(bench, "Streaming sequences, shuffled and pre-padded", folder, usual, passes=10)

    folder = readers.table(bench)
    batched = readers.batch_parsed(folder, readers.table_parser(folder, tf.io.parse_example))
    usual = {BATCH_PARSING: (reading(batched), None)}
    _race(bench, "Streaming the table, shuffled", folder, usual, passes=2)


def _race(
    bench: Bench,
    work: str,
    folder: Path,
    usual: dict[str, tuple[Callable[[], Trial], float | None]],
    passes: int,
) -> None:
    """`usual` has each baseline with its target. The loader and plain reading make `passes`."""
    loaded = tfrecord_io.load(folder, batch_size=BATCH, padding="pre")
    unparsed = reading(readers.record_batches(folder), passes, checked=False)
    others = usual | {"records without parsing, tuned": (unparsed, 0.5)}
    contenders = {name: contender for name, (contender, _) in others.items()}
    trials = bench.race(work, {"load": reading(loaded, passes)} | contenders)
    readers.same_examples(*(trials[name] for name in ("load", *usual)))
    for name, (_, target) in others.items():
        bench.report(work, name, trials["load"].rate / trials[name].rate, target)
