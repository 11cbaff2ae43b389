"""The end of the job: examples sent to their shards, the shards written, the dataset published."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from beam_jobs.output.folder import REJECTS_NAME
from beam_jobs.output.manifest import BuildResult, make_manifest
from beam_jobs.output.shards import ORDER, ShardWriter, WrittenShard, shard_name
from beam_jobs.partitioning import assign
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.partitioning.sparse_counts import SparseCounts
from beam_jobs.tasks.job import Advance, Job, Output, Tagged
from beam_jobs.tasks.partition import RankedBatch
from tfrecord_io import storage
from tfrecord_io.codec import arrays

#: Keyed by the flat index into [before and after balancing, splits, classes].
LABEL_COUNTS = Output("label_counts", SparseCounts)

_BEFORE, _AFTER = 0, 1


def assign_shards(
    job: Job, ranked: RankedBatch, partitioner: Partitioner
) -> Iterator[Block | Tagged | Advance]:
    metadata, plan = partitioner.metadata, partitioner.plan
    indices, positions = ranked.split(job, partitioner)
    splits = positions.cells // metadata.strata

    def count_labels(when: int, labels: pa.Array, split: np.ndarray) -> Tagged:
        split = split[arrays.owners(arrays.bounds(labels))] if arrays.is_list(labels) else split
        first = (when * len(metadata.splits) + split) * metadata.strata
        return LABEL_COUNTS(SparseCounts.of(first + arrays.numbers(arrays.flat(labels))))

    yield count_labels(_BEFORE, indices, splits)
    table = job.scratch.load(ranked.batch.features)
    if metadata.label:
        table = table.append_column(metadata.label, indices)
    # Copies are made a chunk at a time, or oversampling would multiply a worker's memory.
    most = max(len(table), job.spec.reading.chunk_size // metadata.example_size)
    shards = int(plan.shard_bounds[-1])
    for some in assign.assign_shards(positions, plan, job.spec.seed, most):
        yield count_labels(_AFTER, indices.take(some.rows), splits[some.rows])
        if len(some.rows) and not job.spec.destination.plan_only:
            is_each_once = np.array_equal(some.rows, np.arange(len(table)))
            copies = table if is_each_once else arrays.take(table, some.rows)
            copies = arrays.put(copies, ORDER, some.order)
            yield from job.shuffle.send(copies, some.shards, shards, by=some.order)
    yield Advance("Placing", len(table))


def write_shard(
    job: Job, shard: Blocks, partitioner: Partitioner
) -> Iterator[WrittenShard | Advance]:
    metadata, plan = partitioner.metadata, partitioner.plan
    index, planned, compression = shard[0], plan.shard(shard[0]), job.spec.sharding.compression
    name = shard_name(metadata.splits[planned.split], planned, compression)
    # A shard gets threads by its share of the work, so that a few large ones use every core too.
    threads = -(-max(job.threads, 1) * planned.examples // int(plan.stored.sum()))
    writer = ShardWriter(metadata.features, compression, plan.example_size, threads)
    with job.folder.placing(job.folder.path(name)) as path, storage.create(path) as file:
        written = writer.write(index, job.shuffle.receive(shard[1]), file)
    yield Advance("Writing", written.examples)
    yield written


def write_nothing(job: Job, partitioner: Partitioner) -> Iterator[WrittenShard]:
    """For --plan-only: what each shard's writer would report."""
    plan = partitioner.plan
    for index in range(plan.shard_bounds[-1]):
        yield WrittenShard(index, plan.shard(index).examples, bytes=0, crc32c=0, lengths={})


def publish(
    job: Job, partitioner: Partitioner, counts: SparseCounts, written: Iterable[WrittenShard]
) -> Iterator[Advance]:
    folder, metadata = job.folder, partitioner.metadata
    if folder.is_finished():  # the runner is trying a step again that had done its work
        return
    shape = (2, len(metadata.splits), metadata.strata)
    label_counts = counts.dense(int(np.prod(shape))).reshape(shape)
    shards = {shard.index: shard for shard in written}
    result = BuildResult(metadata, partitioner.plan, label_counts, shards)
    manifest = make_manifest(result, job.spec, folder)
    folder.record(manifest)
    if job.spec.destination.plan_only:
        return
    if manifest.rejects:
        _write_rejects(job, metadata.reject_files)
    yield Advance("Writing")  # a cancelled build stops at a yield, and this is the last
    folder.publish(manifest)
    if not job.runs_here:  # its launcher may be gone
        folder.finish()
        folder.sweep()


def _write_rejects(job: Job, spilled: Iterable[str]) -> None:
    with job.folder.placing(job.folder.path(REJECTS_NAME)) as path, storage.create(path) as file:
        for table in map(job.scratch.load, spilled):
            rejects = table.drop_columns("file").to_pylist()
            lines = (json.dumps(reject, ensure_ascii=False) + "\n" for reject in rejects)
            file.write("".join(lines).encode())
