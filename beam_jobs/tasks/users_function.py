"""--preprocessing-fn: feeds tensorflow-transform's analysis, and applies its graph."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.output.folder import TRANSFORM_NAME
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.strata import label_indices
from beam_jobs.tasks import transform
from beam_jobs.tasks.job import Advance, Job, Tagged
from beam_jobs.tasks.partition import RankedBatch
from beam_jobs.transform import artifacts
from beam_jobs.transform.users.transformer import (
    Transformer,
    load_graph,
    own_vocabularies,
    save_graph,
)
from tfrecord_io.codec import arrays
from tfrecord_io.serving import PROCESS

_load_graph = lru_cache(1)(load_graph)  # by its folder, which no other build has


def training_batches(
    job: Job, ranked: RankedBatch, partitioner: Partitioner, transformer: Transformer
) -> Iterator[pa.RecordBatch]:
    table = _examples(job, ranked, partitioner.metadata)
    rows = transform.training_rows(job, ranked, partitioner)
    return transformer.feed.batches(arrays.take(table, rows))


def save(job: Job, graph: str, assets: dict[str, str]) -> Iterator[bool]:
    save_graph(graph, assets, job.folder.path(TRANSFORM_NAME))
    yield True


def describe(
    job: Job, _: bool, partitioner: Partitioner, transformer: Transformer
) -> Iterator[DatasetMetadata | Advance]:
    """Writes the plain files, and gives the metadata with the features that the graph makes."""
    folder, fitted = job.folder.path(TRANSFORM_NAME), transformer.fitted
    advance, metadata = transform.describe(job, fitted, partitioner)
    assert isinstance(metadata, DatasetMetadata) and metadata.transform
    graph, warnings = _load_graph(folder), metadata.warnings
    features = transformer.features(graph)
    if metadata.label:
        features[metadata.label] = metadata.features[metadata.label]
    made_in = {"process": PROCESS} if graph.calls_python else {}
    if made_in:
        warnings += (
            f"--preprocessing-fn {transformer.users.name} calls Python through tf.numpy_function "
            "or tf.py_function. That code can't be saved, so load_transform won't work in any "
            "other process. To serve it, write it with TensorFlow operations.",
        )
    files = transform.plain_files(job, metadata, fitted, transformer.needs, **made_in)
    paths = dict(metadata.transform.vocabularies)
    for number, (name, tokens) in enumerate(own_vocabularies(folder), len(fitted.transforms)):
        if name not in paths:
            files[file := artifacts.vocabulary_name(number)] = artifacts.vocabulary_file(tokens)
            paths[name] = f"{metadata.transform.path}/{file}"
    transform.write_files(job, files)
    entry = replace(metadata.transform, vocabularies=paths)
    yield advance
    yield replace(metadata, features=features, transform=entry, warnings=warnings)


def apply(
    job: Job, ranked: RankedBatch, metadata: DatasetMetadata, transformer: Transformer
) -> Iterator[RankedBatch | Tagged | Advance]:
    graph = _load_graph(job.folder.path(TRANSFORM_NAME))
    features = {name: f for name, f in metadata.features.items() if name != metadata.label}
    table = transformer.apply(_examples(job, ranked, metadata), graph, features)
    return transform.transformed(job.scratch, ranked, table, metadata)


def _examples(job: Job, ranked: RankedBatch, metadata: DatasetMetadata) -> pa.Table:
    """The batch's features, and its label, which the function may read."""
    table = job.scratch.load(ranked.batch.features)
    if not metadata.label:
        return table
    keys = job.scratch.load(ranked.batch.keys)
    return table.append_column(metadata.label, label_indices(keys, metadata))
