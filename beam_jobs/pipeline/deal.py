"""The end of the job: every example placed, the shards written, and the dataset published."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton

from tfrecord_io.codec import arrays
from beam_jobs.dealing import place
from beam_jobs.dealing.tally import Tally, total
from beam_jobs.exchange import Block
from beam_jobs.pipeline.planning import Decided, Ranked
from beam_jobs.pipeline.steps import Deliver, Job
from beam_jobs.writing.describe import Outcome, describe
from beam_jobs.writing.folder import REJECTS_NAME
from beam_jobs.writing.shards import ORDER, ShardWriter, Written, shard_name

_BEFORE, _AFTER = 0, 1  # balancing


def deal(start: Any, ranked: Any, decisions: Any, job: Job) -> None:
    decided = AsSingleton(decisions)
    placed = ranked | "Place" >> job.parallel(_place, decided, apart=(Tally,))  # Block
    counts = placed.Tally | "AddUpLabels" >> beam.CombineGlobally(total).without_defaults()
    if job.spec.destination.plan_only:
        written = start | "WriteNothing" >> job.step(_as_planned, decided)
    else:
        shards = placed.main | "GatherShards" >> Deliver(job)  # (shard, Blocks)
        written = shards | "Write" >> job.parallel(_write, decided)  # Written
    _ = start | "Publish" >> job.step(_publish, decided, AsSingleton(counts), AsIter(written))


def _place(job: Job, ranked: Ranked, decided: Decided) -> Iterator[Block | Tally]:
    inventory, plan = decided.inventory, decided.plan
    indices, members = decided.members(ranked, job)
    splits = members.cells // inventory.strata

    def count_labels(when: int, labels: pa.Array, split: np.ndarray) -> Tally:
        split = split[arrays.owners(arrays.bounds(labels))] if arrays.is_list(labels) else split
        row = when * len(inventory.splits) + split
        return Tally.of(row * inventory.strata + arrays.numbers(arrays.flat(labels)))

    yield count_labels(_BEFORE, indices, splits)
    table = job.storage.fetch(ranked.part.features)
    if inventory.label:
        table = table.append_column(inventory.label, indices)
    # Copies are made a chunk at a time, or oversampling would multiply a worker's memory.
    most = max(len(table), job.spec.reading.chunk_size // inventory.example_size)
    shards = int(plan.shard_bounds[-1])
    for placed in place.place(members, plan, job.spec.seed, most):
        yield count_labels(_AFTER, indices.take(placed.rows), splits[placed.rows])
        if len(placed.rows) and not job.spec.destination.plan_only:
            is_each_once = np.array_equal(placed.rows, np.arange(len(table)))
            copies = table if is_each_once else arrays.take(table, placed.rows)
            copies = arrays.put(copies, ORDER, placed.order)
            yield from job.exchange.send(copies, placed.shards, shards, by=placed.order)
    job.watch.advance("Placing", len(table))


def _write(job: Job, shard: tuple[int, Iterable[Block]], decided: Decided) -> Iterator[Written]:
    inventory, plan, compression = decided.inventory, decided.plan, job.spec.sharding.compression
    index, planned = shard[0], plan.shard(shard[0])
    name = shard_name(inventory.splits[planned.split], planned, compression)
    # A shard gets threads by its share of the work, so that a few large ones use every core too.
    threads = -(-max(job.threads, 1) * planned.examples // int(plan.stored.sum()))
    writer = ShardWriter(inventory.features, compression, plan.example_size, threads)
    with job.folder.placing(job.folder.path(name)) as path, job.storage.create(path) as file:
        written = writer.write(index, job.exchange.receive(shard[1]), file)
    job.watch.advance("Writing", written.examples)
    yield written


def _as_planned(job: Job, _: object, decided: Decided) -> Iterator[Written]:
    for index in range(decided.plan.shard_bounds[-1]):
        yield Written(index, decided.plan.shard(index).examples, bytes=0, crc32c=0, lengths={})


def _publish(
    job: Job, _: object, decided: Decided, counts: Tally, written: Iterable[Written]
) -> Iterable[None]:
    folder, inventory = job.folder, decided.inventory
    if folder.is_finished():  # the runner is trying a step again that had done its work
        return ()
    shape = (2, len(inventory.splits), inventory.strata)
    label_counts = counts.dense(int(np.prod(shape))).reshape(shape)
    outcome = Outcome(inventory, decided.plan, label_counts, {each.index: each for each in written})
    manifest = describe(outcome, job.spec, folder)
    folder.record(manifest)
    if job.spec.destination.plan_only:
        return ()
    if manifest.rejects:
        _write_rejects(job, inventory.reject_files)
    job.watch.check()
    folder.publish(manifest)
    if not job.runs_here:  # its launcher may be gone
        folder.finish()
        folder.sweep()
    return ()


def _write_rejects(job: Job, parked: Iterable[str]) -> None:
    with (
        job.folder.placing(job.folder.path(REJECTS_NAME)) as path,
        job.storage.create(path) as file,
    ):
        for table in map(job.storage.fetch, parked):
            rejects = table.drop_columns("file").to_pylist()
            lines = (json.dumps(reject, ensure_ascii=False) + "\n" for reject in rejects)
            file.write("".join(lines).encode())
