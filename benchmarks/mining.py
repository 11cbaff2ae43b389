"""A label of 1% from a by-label dataset, against a filter; merge_every, against a generator."""

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import tfrecord_io
from benchmarks import readers
from benchmarks.baselines.columns import CLASSES
from benchmarks.harness import Bench
from benchmarks.readers import AUTOTUNE, BATCH, Dataset, reading

_RARE = 3  # the label that 1% of the table has
_MERGED = 50_000
_EVERY = 4


def run(bench: Bench) -> None:
    _rare_label(bench)
    _merge(bench)


def _rare_label(bench: Bench) -> None:
    mixed, by_label = readers.table(bench), readers.table(bench, "--shard-layout=by-label")
    rare = readers.parsed_rows(mixed).filter(lambda _, label: label == _RARE)
    usual = rare.batch(BATCH).prefetch(AUTOTUNE)
    loaded = tfrecord_io.load(by_label, labels=CLASSES[_RARE], batch_size=BATCH)
    if readers.digest(loaded) != readers.digest(usual):
        raise RuntimeError("The loader and the filter give different examples.")
    # The filter takes minutes over the whole table, so it is timed on a tenth.
    part = usual.take(len(loaded) // 10 + 2)
    work, against = "A label of 1%", "per-example parse + filter"
    ours, theirs = bench.race(
        work,
        {"evenshard": reading(loaded, 25, checked=False), against: reading(part, checked=False)},
    ).values()
    bench.report(work, against, ours.rate / theirs.rate, 300)


def _merge(bench: Bench) -> None:
    rng = np.random.default_rng(0)
    main, other = (
        Dataset.from_tensor_slices(rng.random((count, 16), np.float32))
        for count in (bench.size(_MERGED), 1000)
    )

    def generate() -> Iterator[np.ndarray]:
        extras = other.repeat().as_numpy_iterator()
        for turn, element in zip(itertools.cycle(range(_EVERY)), main.as_numpy_iterator()):
            yield element if turn else element + next(extras)

    usual = Dataset.from_generator(generate, output_signature=main.element_spec)
    merged = tfrecord_io.merge_every(main, other, _EVERY, tf.add)
    work, against = "merge_every", "from_generator"
    ours, theirs = bench.race(
        work, {"evenshard": reading(merged.batch(BATCH)), against: reading(usual.batch(BATCH))}
    ).values()
    readers.same_examples(ours, theirs)
    bench.report(work, against, ours.rate / theirs.rate, 5)
