"""The files that a build reads."""

from collections.abc import Iterator

import readers
from beam_jobs.tasks.job import Job
from readers import FileGroup


def list_files(job: Job, _: bytes) -> Iterator[FileGroup]:
    return readers.list_inputs(job.spec.reading, job.folder.is_dataset_file)
