"""Sends the examples to their shards, and writes the shards."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_jobs.counting.sparse_counts import SparseCounts, stable_order
from beam_jobs.output.also_in_training import AlsoInTraining
from beam_jobs.output.manifest import length_keys
from beam_jobs.output.shards import ShardWriter, WrittenShard, shard_name
from beam_jobs.partitioning import assign
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.shuffle import ORDER, Block, Blocks
from beam_jobs.tasks.job import Advance, Job, Metric, Output, Tagged
from beam_jobs.tasks.partition import RankedBatch
from readers import arrays, packing
from tfrecord_io.codec.index import INDEX_SUFFIX

#: Keyed by the flat index into [before balancing, after it, and steps after it; splits; classes].
LABEL_COUNTS = Output("label_counts", SparseCounts)
LENGTHS = Output("lengths", SparseCounts)

_BEFORE, _AFTER, _STEPS = range(3)
_SHARD = "__evenshard:shard"  # among those of its writer


def assign_shards(
    job: Job, ranked: RankedBatch, partitioner: Partitioner
) -> Iterator[Block | Tagged | Advance]:
    metadata, plan = partitioner.metadata, partitioner.plan
    indices, positions = ranked.split(job, partitioner)
    splits = positions.cells // metadata.strata

    def count_labels(when: int, labels: pa.Array, split: np.ndarray) -> Tagged:
        split = split[arrays.owners(arrays.bounds(labels))] if arrays.is_list(labels) else split
        first = (when * len(metadata.splits) + split) * max(len(metadata.classes), 1)
        classes = arrays.numbers(arrays.flat(labels))  # negative for a step that has none
        return LABEL_COUNTS(SparseCounts.of((first + classes)[classes >= 0]))

    yield count_labels(_BEFORE, indices, splits)
    scratch = job.consuming()
    table = scratch.load_packed(ranked.batch.features)
    scratch.release()
    if metadata.label:
        table = table.append_column(metadata.label, packing.narrowed(indices))
    # Copies are made a chunk at a time, or oversampling would multiply a worker's memory.
    most = max(len(table), job.spec.reading.chunk_size // int(plan.sizes.max()))
    firsts = plan.writer_bounds[:-1]
    writer_of = arrays.owners(plan.writer_bounds)  # [shards]
    is_stored = np.zeros(len(table), bool)
    for some in assign.assign_shards(positions, plan, job.spec.seed, most):
        is_stored[some.rows] = True
        yield count_labels(_AFTER, indices.take(some.rows), splits[some.rows])
        if metadata.step_labels:
            steps = arrays.whole(table[metadata.step_labels]).take(some.rows)
            yield count_labels(_STEPS, steps, splits[some.rows])
        if len(some.rows) and not job.spec.destination.plan_only:
            is_each_once = np.array_equal(some.rows, np.arange(len(table)))
            copies = table if is_each_once else arrays.take(table, some.rows)
            writers = writer_of[some.shards]
            copies = arrays.put(copies, _SHARD, (some.shards - firsts[writers]).astype(np.uint16))
            yield from job.shuffle.send(arrays.put(copies, ORDER, some.order), writers, len(firsts))
    count = AlsoInTraining(job.scratch, job.fold, partitioner)
    count.add(ranked.batch.index, table, positions, is_stored)
    yield Advance("Placing", len(table))


def write_shards(
    job: Job, blocks: Blocks, partitioner: Partitioner
) -> Iterator[WrittenShard | Tagged | Metric | Advance]:
    """Writes one shard, or several consecutive small shards."""
    metadata, plan, folder = partitioner.metadata, partitioner.plan, job.folder
    tables, compression = job.shuffle.tables(blocks[1]), job.spec.sharding.compression
    order, shards = (
        np.concatenate([arrays.numbers(t[n]) for t in tables]) for n in (ORDER, _SHARD)
    )
    rows = np.argsort(order, kind="stable")  # it merges the blocks, each of which is sorted
    rows = rows[stable_order(shards[rows])]
    # A task gets threads by its share of the work, so that a few large shards use every core too.
    threads = -(-max(job.workers, 1) * len(rows) // int(plan.stored.sum()))
    writer = ShardWriter(tables, metadata, compression, threads)
    for start, end in pairwise(arrays.run_bounds(shards[rows])):
        index = int(plan.writer_bounds[blocks[0]] + shards[rows[start]])
        planned = plan.shard(index)
        path = folder.path(shard_name(metadata.splits[planned.split], planned, compression))
        with folder.created(path) as file, folder.created(path + INDEX_SUFFIX) as index_file:
            written = writer.write(index, rows[start:end], file, index_file)
        yield Advance("Writing", written.examples)
        yield Metric("examples_written", written.examples)
        yield written
    yield LENGTHS(SparseCounts.of(length_keys(writer.lengths.values())))


def write_nothing(job: Job, partitioner: Partitioner) -> Iterator[WrittenShard]:
    """Yields what each shard's writer would report, for --plan-only."""
    for index, examples in enumerate(partitioner.plan.shard_examples.tolist()):
        yield WrittenShard(index, examples, bytes=0, crc32c=0)
