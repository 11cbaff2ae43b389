"""The example batches and their metadata, kept in scratch between the two jobs of a fitted build.

tensorflow-transform needs the schema before its job starts, and only a job can find it.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from beam_jobs.examples.builder import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.tasks.job import Job, Output, Tagged
from beam_jobs.transform.plan import FeatureTransform, TransformPlan
from tfrecord_io import storage
from tfrecord_io.schema import Feature

METADATA = Output("metadata", DatasetMetadata)


def save(job: Job, metadata: DatasetMetadata, batches: Iterable[ExampleBatch]) -> Iterator[bool]:
    for name, content in (("metadata", asdict(metadata)), ("batches", list(map(asdict, batches)))):
        storage.write_bytes(_path(job, name), json.dumps(content).encode())
    yield True


def restore(job: Job, _: bytes) -> Iterator[ExampleBatch | Tagged]:
    yield METADATA(saved_metadata(job))
    yield from (_record(ExampleBatch, fields) for fields in _load(job, "batches"))


def saved_metadata(job: Job) -> DatasetMetadata:
    found = _record(DatasetMetadata, _load(job, "metadata"))
    transforms = {
        name: _record(FeatureTransform, each | _features({k: each[k] for k in ("raw", "result")}))
        for name, each in found.transform_plan["transforms"].items()
    }
    plan = TransformPlan(transforms, found.transform_plan["columns"])
    return replace(found, features=_features(found.features), transform_plan=plan)


def _path(job: Job, name: str) -> str:
    return f"{job.scratch.folder}/{name}.json"


def _load(job: Job, name: str) -> Any:
    return json.loads(storage.read_bytes(_path(job, name)))


def _features(entries: dict[str, Any]) -> dict[str, Feature]:
    return {name: _record(Feature, fields) for name, fields in entries.items()}


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()})
