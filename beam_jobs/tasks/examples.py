"""The second pass: from scanned chunks to batches of finished examples, and their metadata.

Rows that must meet, those of a sequence and duplicates, go to a bucket by the hash of their key.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_jobs.basis import conform, misfits
from beam_jobs.examples import filters, keys
from beam_jobs.examples.builder import ExampleBatch, ExampleBuilder
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.metadata import DatasetMetadata, make_metadata
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences import step_labels
from beam_jobs.options.roles import SEQUENCE_ID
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


def find_joined(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[bool]:
    """Gives an element if the joined table has a row for any of the chunk's."""
    if plan.join and ExampleBuilder(job.spec, plan, job.scratch).joins_any(chunk):
        yield True


def unjoin(job: Job, plan: ExamplePlan, found: Iterable[bool]) -> Iterator[ExamplePlan]:
    """Where a table of labels knows none of the rows to be scored, they have no label."""
    if (basis := job.spec.basis) and plan.join and not any(found):
        joined = set(plan.join.columns)
        if joined.isdisjoint(conform.needed(plan, job.spec, basis)):
            plan = conform.without(plan, joined, job.spec, basis)
    yield plan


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
    rows = job.shuffle.receive(bucket[1])
    if plan.roles[SEQUENCE_ID] and not plan.periods:  # a series in periods may go on
        if job.spec.extended:
            rows = misfits.new_sequences(rows, builder, job.spec.extended)
        path = job.scratch.spill(pa.table({"key": builder.sequence_keys(rows).unique()}))
        builder.counters.sequence_files.append(((bucket[0], 0), path))
    yield from _build(job, builder, rows, bucket[0])
    yield from _counters(job, builder, (1, bucket[0]))


def dedupe(job: Job, bucket: Blocks, plan: ExamplePlan) -> Iterator[ExampleBatch | Tagged | Metric]:
    builder = ExampleBuilder(job.spec, plan, job.scratch)
    table = job.shuffle.receive(bucket[1])
    table = filters.distinct(table, filters.content(table, plan), builder.counters)
    yield builder.spill(table, (bucket[0], 0))
    yield from _counters(job, builder, (2, bucket[0]))


def describe(job: Job, plan: ExamplePlan, counters: Counters) -> Iterator[DatasetMetadata]:
    metadata = make_metadata(counters, plan, job.spec)
    unlike = misfits.differences(metadata, job.spec.basis) if job.spec.basis else ()
    yield replace(metadata, warnings=(*metadata.warnings, *unlike))


def index_step_labels(
    job: Job, batch: ExampleBatch, metadata: DatasetMetadata
) -> Iterator[ExampleBatch]:
    """The batch with class indices as its target, now that all the classes are known."""
    if metadata.step_labels:  # a file to be scored has none
        scratch = LinkingScratch(job.scratch.folder)
        table = step_labels.indexed(scratch.load(batch.features), metadata.class_index)
        batch = replace(batch, features=scratch.spill(table))
    yield batch


def _build(
    job: Job, builder: ExampleBuilder, rows: pa.Table, index: int
) -> Iterator[ExampleBatch | Tagged]:
    plan, method = builder.plan, choose_split_method(job.spec)
    for number, examples in enumerate(builder.examples(rows) if len(rows) else ()):
        if job.spec.basis:
            examples = misfits.fitting(examples, builder, job.spec.basis)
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
