"""The second pass: from scanned chunks to batches of finished examples, and their metadata.

Rows that must meet, those of a sequence and duplicates, go to a bucket by the hash of their key.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_jobs.examples import filters, keys
from beam_jobs.examples.builder import ExampleBatch, ExampleBuilder
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.metadata import DatasetMetadata, make_metadata
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences import step_labels
from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.partitioning.split_methods import choose_split_method
from beam_jobs.tasks.job import Advance, Job, Metric, Output, Tagged
from readers import ScannedChunk
from readers.scratch import LinkingScratch
from tfrecord_io.permute import mix

BLOCKS = Output("blocks", Block)
COUNTERS = Output("counters", Counters)


def find_spellings(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[str]:
    """How the chunk's text labels spell the numbers that flags name."""
    yield from ExampleBuilder(job.spec, plan, job.scratch).spellings(chunk)


def respell(job: Job, plan: ExamplePlan, found: Iterable[str]) -> Iterator[ExamplePlan]:
    yield plan.with_spellings(job.spec, set(found))


def read(
    job: Job, chunk: ScannedChunk, plan: ExamplePlan
) -> Iterator[ExampleBatch | Tagged | Metric | Advance]:
    builder = ExampleBuilder(job.spec, plan, LinkingScratch(job.scratch.folder))
    rows = builder.read(chunk)
    yield Metric("rows_read", builder.counters.read)
    if plan.spans_files:
        yield from _to_buckets(job, plan, rows, builder.sequence_keys(rows))
    else:
        yield from _build(job, builder, rows, chunk.index)
    yield from _counters(job, builder, (0, chunk.index))
    yield Advance("Shaping", 1)


def make_sequences(
    job: Job, bucket: Blocks, plan: ExamplePlan
) -> Iterator[ExampleBatch | Tagged | Metric]:
    builder = ExampleBuilder(job.spec, plan, job.scratch)
    yield from _build(job, builder, job.shuffle.receive(bucket[1]), bucket[0])
    yield from _counters(job, builder, (1, bucket[0]))


def dedupe(job: Job, bucket: Blocks, plan: ExamplePlan) -> Iterator[ExampleBatch | Tagged | Metric]:
    builder = ExampleBuilder(job.spec, plan, job.scratch)
    table = job.shuffle.receive(bucket[1])
    table = filters.distinct(table, filters.content(table, plan), builder.counters)
    yield builder.spill(table, (bucket[0], 0))
    yield from _counters(job, builder, (2, bucket[0]))


def describe(job: Job, plan: ExamplePlan, counters: Counters) -> Iterator[DatasetMetadata]:
    yield make_metadata(counters, plan, job.spec)


def index_step_labels(
    job: Job, batch: ExampleBatch, metadata: DatasetMetadata
) -> Iterator[ExampleBatch]:
    """The batch with class indices as its target, now that all the classes are known."""
    scratch = LinkingScratch(job.scratch.folder)
    table = step_labels.indexed(scratch.load(batch.features), metadata.class_index)
    yield replace(batch, features=scratch.spill(table))


def _build(
    job: Job, builder: ExampleBuilder, rows: pa.Table, index: int
) -> Iterator[ExampleBatch | Tagged]:
    plan, method = builder.plan, choose_split_method(job.spec)
    for number, examples in enumerate(builder.examples(rows) if len(rows) else ()):
        table = method.keyed(examples, builder)
        if job.spec.filters.dedupe:
            # Here first, or a row that is repeated millions of times would flood its bucket.
            table = filters.distinct(table, filters.content(table, plan), builder.counters)
            yield from _to_buckets(job, plan, table, filters.content(table, plan))
        else:
            yield builder.spill(table, (index, number))


def _to_buckets(job: Job, plan: ExamplePlan, table: pa.Table, by: pa.Array) -> Iterator[Tagged]:
    buckets = (mix(keys.hashed(by)) % plan.buckets).astype(np.int64)
    return map(BLOCKS, job.shuffle.send(table, buckets, plan.buckets) if len(table) else [])


def _counters(
    job: Job, builder: ExampleBuilder, order: tuple[int, int]
) -> Iterator[Tagged | Metric]:
    counters = builder.counters
    counters.spill_rejects(order, job.scratch if job.spec.reading.skip_errors else None)
    yield Metric("rows_rejected", counters.rejected.total())
    yield Metric("examples_filtered", counters.filtered.total())
    yield COUNTERS(counters)
