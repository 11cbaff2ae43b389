"""The end of the job: examples sent to their shards, the shards written, the dataset published."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from beam_jobs.output.folder import REJECTS_NAME, BuildFolder
from beam_jobs.output.manifest import BuildResult, length_keys, make_manifest
from beam_jobs.output.shards import ShardWriter, WrittenShard, shard_name
from beam_jobs.partitioning import assign
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.shuffle import ORDER, Block, Blocks
from beam_jobs.partitioning.sparse_counts import SparseCounts, stable_order
from beam_jobs.tasks.job import Advance, Job, Metric, Output, Tagged
from beam_jobs.tasks.partition import RankedBatch
from tfrecord_io import storage
from tfrecord_io.codec import arrays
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
        first = (when * len(metadata.splits) + split) * metadata.strata
        classes = arrays.numbers(arrays.flat(labels))  # negative for a step that has none
        return LABEL_COUNTS(SparseCounts.of((first + classes)[classes >= 0]))

    yield count_labels(_BEFORE, indices, splits)
    table = job.scratch.load(ranked.batch.features)
    if metadata.label:
        table = table.append_column(metadata.label, indices)
    # Copies are made a chunk at a time, or oversampling would multiply a worker's memory.
    most = max(len(table), job.spec.reading.chunk_size // int(plan.sizes.max()))
    firsts = plan.writer_bounds[:-1]
    writer_of = arrays.owners(plan.writer_bounds)  # [shards]
    for some in assign.assign_shards(positions, plan, job.spec.seed, most):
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
    yield Advance("Placing", len(table))


def write_shards(
    job: Job, blocks: Blocks, partitioner: Partitioner
) -> Iterator[WrittenShard | Tagged | Metric | Advance]:
    """One shard, or several small ones that follow each other."""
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
        with _placed(folder, path) as file, _placed(folder, path + INDEX_SUFFIX) as index_file:
            written = writer.write(index, rows[start:end], file, index_file)
        yield Advance("Writing", written.examples)
        yield Metric("examples_written", written.examples)
        yield written
    yield LENGTHS(SparseCounts.of(length_keys(writer.lengths.values())))


def write_nothing(job: Job, partitioner: Partitioner) -> Iterator[WrittenShard]:
    """For --plan-only: what each shard's writer would report."""
    for index, examples in enumerate(partitioner.plan.shard_examples.tolist()):
        yield WrittenShard(index, examples, bytes=0, crc32c=0)


def publish(
    job: Job,
    partitioner: Partitioner,
    counts: SparseCounts,
    lengths: SparseCounts,
    written: Iterable[WrittenShard],
) -> Iterator[Advance]:
    folder, metadata = job.folder, partitioner.metadata
    if folder.is_finished():  # the runner is trying a step again that had done its work
        return
    shape = (3, len(metadata.splits), metadata.strata)
    label_counts = counts.dense(int(np.prod(shape))).reshape(shape)
    shards = {shard.index: shard for shard in written}
    result = BuildResult(metadata, partitioner.plan, label_counts, shards, lengths)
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


@contextmanager
def _placed(folder: BuildFolder, destination: str) -> Iterator[BinaryIO]:
    with folder.placing(destination) as path, storage.create(path) as file:
        yield file


def _write_rejects(job: Job, spilled: Iterable[str]) -> None:
    with _placed(job.folder, job.folder.path(REJECTS_NAME)) as file:
        for table in map(job.scratch.load, spilled):
            rejects = table.drop_columns("file").to_pylist()
            lines = (json.dumps(reject, ensure_ascii=False) + "\n" for reject in rejects)
            file.write("".join(lines).encode())
