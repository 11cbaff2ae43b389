"""Ends the job: writes each dataset's last files and its manifest, and publishes it."""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from beam_jobs.basis import record
from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.output import folds
from beam_jobs.output.also_in_training import AlsoInTraining
from beam_jobs.output.folder import REJECTS_NAME, TOKENIZERS_NAME
from beam_jobs.output.manifest import BuildResult, length_counts, make_manifest
from beam_jobs.output.shards import WrittenShard
from beam_jobs.output.sweeping import clear_up
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.tasks.job import Advance, Job
from tfrecord_io import storage


def complete(
    job: Job,
    partitioner: Partitioner,
    counts: SparseCounts,
    lengths: SparseCounts,
    written: Iterable[WrittenShard],
) -> Iterator[bool]:
    """Writes the last files, and saves the manifest in the build's folder, unpublished."""
    spec, folder, metadata = job.spec, job.folder, partitioner.metadata
    if folder.is_finished() or folder.recorded():  # the runner is trying this task again
        yield True
        return
    shape = (3, len(metadata.splits), max(len(metadata.classes), 1))
    label_counts = counts.dense(int(np.prod(shape))).reshape(shape)
    shards = {shard.index: shard for shard in written}
    result = BuildResult(metadata, partitioner.plan, label_counts, shards, lengths)
    manifest = make_manifest(result, spec, folder)
    carried = record.carried_on(
        partitioner, length_counts(result), job.basis.carried(), job.scratch
    )
    if not spec.destination.plan_only:
        record.write_settled(carried, metadata.to_record, folder, job.scratch)
        job.basis.copy_files(manifest, folder)
        if job.whole and spec.tokenizers:  # each fold is whole without the others
            storage.copy_folder(job.whole.path(TOKENIZERS_NAME), folder.path(TOKENIZERS_NAME))
    if manifest.rejects:
        _write_rejects(job, metadata.reject_files)
    manifest = job.basis.to_publish(manifest, carried, folder)
    folder.record(AlsoInTraining(job.scratch, job.fold, partitioner).counted(manifest, folder))
    yield True


def publish(job: Job, _: bytes, completed: Iterable[bool]) -> Iterator[Advance]:
    """Publishes each manifest, once every fold is complete."""
    if job.spec.destination.plan_only:
        return
    yield Advance("Writing")  # a cancelled build stops at a yield, and this is the last
    folders = [each.folder for each in job.datasets]
    if not folders[0].is_finished():  # as it is, where the runner is trying this task again
        folds.publish(job.folder, folders)
    if not job.runs_here:  # its launcher may be gone
        clear_up(job.folder, folders)


def _write_rejects(job: Job, spilled: Iterable[str]) -> None:
    """Writes the rejects after those of any earlier build, so that one file lists them all."""
    with job.folder.created(job.folder.path(REJECTS_NAME)) as file:
        file.write(job.basis.earlier_rejects())
        for table in map(job.scratch.load, spilled):
            rejects = table.drop_columns("file").to_pylist()
            lines = (json.dumps(reject, ensure_ascii=False) + "\n" for reject in rejects)
            file.write("".join(lines).encode())
