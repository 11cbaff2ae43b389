"""Saves and loads the state between the two jobs of a build with --preprocessing-fn.

tensorflow-transform needs the schema before its job starts, and only a job can find it.
"""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

from beam_jobs.examples.batch import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.tasks.job import Job, Output, Tagged
from beam_jobs.transform.fitted import FittedTransform
from tfrecord_io import storage

METADATA = Output("metadata", DatasetMetadata)

#: The batches of this many chunks share a file, so that no worker gathers them all.
_SECTION = 256


def save_metadata(job: Job, metadata: DatasetMetadata) -> Iterator[bool]:
    _save(job, "metadata", metadata)
    yield True


def save_transform(job: Job, fitted: FittedTransform) -> Iterator[bool]:
    _save(job, f"fitted-{job.fold}", fitted)
    yield True


def number(job: Job, batch: ExampleBatch) -> Iterator[tuple[int, ExampleBatch]]:
    yield batch.index[0] // _SECTION, batch


def save_batches(job: Job, section: tuple[int, Iterable[ExampleBatch]]) -> Iterator[bool]:
    _save(job, f"batches/{section[0]}", list(section[1]))
    yield True


def list_sections(job: Job, _: bytes) -> Iterator[str | Tagged]:
    yield METADATA(saved_metadata(job))
    yield from (file.path for file in storage.walk(_path(job, "batches")))


def restore_batches(job: Job, path: str) -> Iterator[ExampleBatch]:
    yield from _load(path)


def saved_metadata(job: Job) -> DatasetMetadata:
    return _load(_path(job, "metadata"))


def saved_transform(job: Job) -> FittedTransform:
    return _load(_path(job, f"fitted-{job.fold}"))


def _path(job: Job, name: str) -> str:
    return f"{job.scratch.folder}/checkpoint/{name}"


def _save(job: Job, name: str, content: object) -> None:
    storage.write_bytes(_path(job, name), pickle.dumps(content))


def _load(path: str) -> Any:
    return pickle.loads(storage.read_bytes(path))
