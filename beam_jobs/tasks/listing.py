"""The files that a build reads."""

import pickle
from collections.abc import Iterator

import readers
from beam_jobs.basis import inputs, record
from beam_jobs.options.basis import INPUTS_NAME, Basis
from beam_jobs.tasks.job import Job
from readers import FileGroup
from tfrecord_io import storage


def list_files(job: Job, _: bytes) -> Iterator[FileGroup]:
    groups = pickle.loads(storage.read_bytes(_chosen(job))) if job.spec.extended else _listed(job)
    inputs.write(inputs.table_of(groups), record.waiting(INPUTS_NAME, job.scratch))
    yield from groups


def choose_new_files(job: Job, extended: Basis) -> inputs.NewFiles:
    """For `list_files` to give. The launcher does this, since with none it starts no job."""
    new = inputs.new_files(_listed(job), extended)
    storage.write_bytes(_chosen(job), pickle.dumps(new.groups))
    return new


def _listed(job: Job) -> list[FileGroup]:
    return list(readers.list_inputs(job.spec.reading, job.folder.is_dataset_file))


def _chosen(job: Job) -> str:
    return f"{job.scratch.folder}/new-files.pickle"
