"""What is kept in scratch between the two jobs of a build with --preprocessing-fn.

tensorflow-transform needs the schema before its job starts, and only a job can find it.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from beam_jobs.examples.builder import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.tasks.job import Job, Output, Tagged
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.plan import FeatureTransform, TransformPlan
from tfrecord_io import storage
from tfrecord_io.manifest import SavedTokenizer
from tfrecord_io.schema import Feature

METADATA = Output("metadata", DatasetMetadata)


#: The batches of this many chunks share a file, so that no worker gathers them all.
_SECTION = 256


def save_metadata(job: Job, metadata: DatasetMetadata) -> Iterator[bool]:
    _save(job, "metadata", asdict(metadata))
    yield True


def save_transform(job: Job, fitted: FittedTransform) -> Iterator[bool]:
    _save(job, f"fitted-{job.fold}", asdict(fitted))
    yield True


def number(job: Job, batch: ExampleBatch) -> Iterator[tuple[int, ExampleBatch]]:
    yield batch.index[0] // _SECTION, batch


def save_batches(job: Job, section: tuple[int, Iterable[ExampleBatch]]) -> Iterator[bool]:
    _save(job, f"batches/{section[0]}", list(map(asdict, section[1])))
    yield True


def list_sections(job: Job, _: bytes) -> Iterator[str | Tagged]:
    yield METADATA(saved_metadata(job))
    yield from (file.path for file in storage.walk(_path(job, "batches")))


def restore_batches(job: Job, path: str) -> Iterator[ExampleBatch]:
    return (_record(ExampleBatch, fields) for fields in json.loads(storage.read_bytes(path)))


def saved_metadata(job: Job) -> DatasetMetadata:
    found = _record(DatasetMetadata, _load(job, "metadata"))
    plan = TransformPlan(**_with_transforms(found.transform_plan))
    tokenizers = {name: _record(SavedTokenizer, each) for name, each in found.tokenizers.items()}
    features = _features(found.features)
    return replace(found, features=features, transform_plan=plan, tokenizers=tokenizers)


def saved_transform(job: Job) -> FittedTransform:
    return FittedTransform(**_with_transforms(_load(job, f"fitted-{job.fold}")))


def _with_transforms(fields: dict[str, Any]) -> dict[str, Any]:
    transforms = {
        name: _record(FeatureTransform, each | _features({k: each[k] for k in ("raw", "result")}))
        for name, each in fields["transforms"].items()
    }
    return fields | {"transforms": transforms}


def _path(job: Job, name: str) -> str:
    return f"{job.scratch.folder}/checkpoint/{name}"


def _save(job: Job, name: str, content: object) -> None:
    storage.write_bytes(_path(job, name), json.dumps(content).encode())


def _load(job: Job, name: str) -> Any:
    return json.loads(storage.read_bytes(_path(job, name)))


def _features(entries: dict[str, Any]) -> dict[str, Feature]:
    return {name: _record(Feature, fields) for name, fields in entries.items()}


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()})
