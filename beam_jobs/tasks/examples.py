"""The second pass: from scanned chunks to batches of finished examples, and their metadata.

Rows that must meet, such as those of a sequence, go to a bucket by the hash of their key.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

import readers
from beam_jobs.examples import keys
from beam_jobs.examples.batch import ExampleBatch, finished
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.metadata import DatasetMetadata, make_metadata
from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.steps.sequences import step_labels
from beam_jobs.steps.where import shaping_conditions
from beam_jobs.tasks.job import Advance, Job, Metric, Output, Tagged
from beam_jobs.wiring import ExamplePlan
from readers import ScannedChunk
from readers.rows import FILE, Rows
from readers.scratch import Scratch
from tfrecord_io.permute import mix

BLOCKS = Output("blocks", Block)
COUNTERS = Output("counters", Counters)


def read(
    job: Job, chunk: ScannedChunk, plan: ExamplePlan
) -> Iterator[ExampleBatch | Tagged | Metric | Advance]:
    """Reads a chunk's typed rows, and runs the steps up to the first shuffle."""
    scratch = job.consuming()
    rows = readers.read(chunk, plan.chain.input, job.spec.reading, scratch)
    if copies := plan.found.copies:
        is_own = ~np.isin(rows.table[FILE], copies), ~np.isin(rows.rejects["file"], copies)
        rows = Rows(rows.table.filter(is_own[0]), rows.rejects.filter(is_own[1]))
    counters = Counters(read=len(rows.table) + len(rows.rejects), bad_rows=len(rows.rejects))
    counters.record(rows.rejects)
    yield Metric("rows_read", counters.read)
    yield from _run(job, plan, (0, chunk.index), rows.table, counters, scratch)
    scratch.release()
    yield Advance("Shaping", 1)


def resume(
    job: Job, bucket: Blocks, plan: ExamplePlan, leg: int
) -> Iterator[ExampleBatch | Tagged | Metric]:
    """Runs the steps that follow a shuffle on one of its buckets."""
    table = job.shuffle.receive(bucket[1])
    return _run(job, plan, (leg, bucket[0]), table, Counters(), job.scratch)


def describe(job: Job, plan: ExamplePlan, counters: Counters) -> Iterator[DatasetMetadata]:
    periods = plan.found.periods
    metadata = make_metadata(counters, plan.chain, job.spec, periods.ends if periods else None)
    shaping = shaping_conditions(plan.chain.schema, counters, job.basis.carried().step_conditions)
    yield replace(metadata, spacing=plan.found.spacing, step_conditions=shaping)


def index_step_labels(
    job: Job, batch: ExampleBatch, metadata: DatasetMetadata
) -> Iterator[ExampleBatch]:
    """Replaces the batch's step labels by class indices, now that all classes are known."""
    if metadata.step_labels:  # a file to be scored has none
        scratch = job.consuming()
        table = step_labels.indexed(scratch.load(batch.features), metadata.classes)
        batch = replace(batch, features=scratch.spill_packed(table))
        scratch.release()
    yield batch


def _run(
    job: Job,
    plan: ExamplePlan,
    task: tuple[int, int],  # the leg, and the chunk or bucket
    table: pa.Table,
    counters: Counters,
    scratch: Scratch,
) -> Iterator[ExampleBatch | Tagged | Metric]:
    for number, (made, by) in enumerate(plan.chain.run(task[0], table, counters)):
        if by is None:
            parts = finished(made, plan.chain.schema, counters, job.spec.splitting.in_order)
            yield ExampleBatch.spilled((task[1], number), *parts, scratch)
        else:
            buckets = (mix(keys.hashed(by)) % plan.buckets).astype(np.int64)
            yield from map(BLOCKS, job.shuffle.send(made, buckets, plan.buckets))
    counters.spill(job.scratch, task, job.spec.reading.skip_errors)
    yield Metric("rows_rejected", counters.rejected.total())
    yield Metric("examples_filtered", counters.filtered.total())
    yield COUNTERS(counters)
