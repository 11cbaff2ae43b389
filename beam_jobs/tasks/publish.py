"""The end of the job: each dataset gets its last files and its manifest, and is published."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from beam_jobs.basis import addition, record, renumbering
from beam_jobs.options.basis import Carried, reading_part
from beam_jobs.output.folder import REJECTS_NAME, TOKENIZERS_NAME, TRANSFORM_NAME, read_manifest
from beam_jobs.output.manifest import BuildResult, length_counts, make_manifest, summarise_lengths
from beam_jobs.output.shards import WrittenShard
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.sparse_counts import SparseCounts
from beam_jobs.tasks.job import Advance, Job
from readers.errors import BuildError
from tfrecord_io import storage
from tfrecord_io.manifest import MANIFEST_NAME, Manifest


def complete(
    job: Job,
    partitioner: Partitioner,
    counts: SparseCounts,
    lengths: SparseCounts,
    written: Iterable[WrittenShard],
) -> Iterator[bool]:
    """Leaves the manifest in the dataset's own folder, once all that it names is there."""
    spec, folder, metadata = job.spec, job.folder, partitioner.metadata
    if folder.is_finished() or folder.recorded():  # the runner is trying this step again
        yield True
        return
    shape = (3, len(metadata.splits), max(len(metadata.classes), 1))
    label_counts = counts.dense(int(np.prod(shape))).reshape(shape)
    shards = {shard.index: shard for shard in written}
    result = BuildResult(metadata, partitioner.plan, label_counts, shards, lengths)
    manifest = make_manifest(result, spec, folder)
    before = spec.basis.carried() if spec.basis else Carried()
    before = before if spec.extended else Carried(gaps=before.gaps)
    carried = record.carried_on(partitioner, length_counts(result), before)
    if not spec.destination.plan_only:
        record.write_settled(carried, metadata.sequence_files, folder, job.scratch)
        _copy_shared_folders(job, manifest)
    if manifest.rejects:
        _write_rejects(job, metadata.reject_files)
    if spec.extended:
        both = {n: SparseCounts(*np.array(each, np.int64)) for n, each in carried.lengths.items()}
        summaries = {name: summarise_lengths(each) for name, each in both.items()}
        manifest = addition.extended(spec.extended.whole_manifest(), manifest, summaries)
    elif folder.overwrite and (old := read_manifest(f"{folder.output}/{MANIFEST_NAME}")):
        changes = renumbering.warnings(old, manifest, folder.output)
        manifest = replace(manifest, warnings=(*manifest.warnings, *changes))
    folder.record(manifest)
    yield True


def publish(job: Job, _: bytes, completed: Iterable[bool]) -> Iterator[Advance]:
    """No fold is published until all are complete."""
    if job.spec.destination.plan_only:
        return
    yield Advance("Writing")  # a cancelled build stops at a yield, and this is the last
    folders = [each.folder for each in job.datasets]
    for folder in folders:
        if not folder.is_finished():  # as it is, where the runner is trying this step again
            if not (manifest := folder.recorded()):
                raise BuildError(f"the job left no manifest in {folder.path()}.")
            folder.publish(manifest)
    if not job.runs_here:  # its launcher may be gone
        for folder in dict.fromkeys([*folders, job.folder]):
            folder.finish()
            folder.sweep()


def _copy_shared_folders(job: Job, manifest: Manifest) -> None:
    """Each dataset is whole without its basis, and without the other folds."""
    if job.spec.basis and job.spec.is_like and manifest.transform:
        record.copy_folder(job.spec.basis.transform_folder, job.folder.path(TRANSFORM_NAME))
    if job.whole and job.spec.tokenizers:
        record.copy_folder(job.whole.path(TOKENIZERS_NAME), job.folder.path(TOKENIZERS_NAME))


def _write_rejects(job: Job, spilled: Iterable[str]) -> None:
    """After those of the dataset that is added to, so that one file lists them all."""
    with job.folder.created(job.folder.path(REJECTS_NAME)) as file:
        if (basis := job.spec.extended) and basis.manifest.rejects:
            path = f"{basis.folder}/{basis.manifest.rejects}"
            with reading_part(path):
                earlier = storage.read_bytes(path)
            file.write(earlier)
        for table in map(job.scratch.load, spilled):
            rejects = table.drop_columns("file").to_pylist()
            lines = (json.dumps(reject, ensure_ascii=False) + "\n" for reject in rejects)
            file.write("".join(lines).encode())
