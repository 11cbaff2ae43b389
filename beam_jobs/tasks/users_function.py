"""--preprocessing-fn: feeds tensorflow-transform's analysis, and applies its graph."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from beam_jobs.basis.dataset import raw_features, read_json
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.messages import listed
from beam_jobs.output.folder import TRANSFORM_NAME
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.tasks import transform
from beam_jobs.tasks.job import Advance, Job, Output, Tagged
from beam_jobs.tasks.partition import RankedBatch
from beam_jobs.transform import artifacts
from beam_jobs.transform.users.transformer import (
    SavedFunction,
    Transformer,
    load_graph,
    own_vocabularies,
    save_graph,
)
from readers import arrays
from readers.errors import BuildError
from readers.scratch import Scratch
from tfrecord_io.serving.tensor_transform import PROCESS

FUNCTION = Output("function", SavedFunction)

_load_graph = lru_cache(1)(load_graph)  # by its folder, which no other build has


def training_batches(
    job: Job, ranked: RankedBatch, partitioner: Partitioner, transformer: Transformer
) -> Iterator[pa.RecordBatch]:
    table = _examples(job, job.scratch, ranked, partitioner.metadata)
    rows = transform.training_rows(job, ranked, partitioner)
    return transformer.feed.batches(arrays.take(table, rows))


def save(job: Job, graph: str, assets: dict[str, str]) -> Iterator[bool]:
    save_graph(graph, assets, job.folder.path(TRANSFORM_NAME))
    yield True


def describe(
    job: Job, _: bool, partitioner: Partitioner, transformer: Transformer
) -> Iterator[DatasetMetadata | Tagged | Advance]:
    """Writes the plain files, and yields the metadata with the graph's output features."""
    folder, fitted = job.folder.path(TRANSFORM_NAME), transformer.fitted
    advance, metadata = transform.describe(job, fitted, partitioner)
    assert isinstance(metadata, DatasetMetadata) and metadata.transform
    graph, warnings = _load_graph(folder), metadata.warnings
    features = transformer.features(graph)
    yield FUNCTION(SavedFunction(transformer.users.name, folder, transformer.raw, dict(features)))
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


def describe_restored(job: Job, metadata: DatasetMetadata) -> Iterator[DatasetMetadata | Tagged]:
    """Yields the metadata for an earlier dataset's graph. `metadata` has what the flags make."""
    earlier, name = job.basis.fitted_dataset, job.spec.fitting.preprocessing_fn or ""
    assert earlier and earlier.manifest.transform and metadata.transform
    folder, stored = earlier.transform_folder, earlier.manifest.features
    with read_json(f"{folder}/signature.json") as signature:
        raw, needs = raw_features(signature), signature["needs"]
    if signature.get("process") != PROCESS and _load_graph(folder).calls_python:
        raise BuildError(
            f"{earlier.flag} can't apply --preprocessing-fn {name}: it calls Python through "
            "tf.numpy_function or tf.py_function, and that code was not saved. Write it with "
            "TensorFlow operations, and rebuild the dataset."
        )
    at_hand = metadata.transform_plan.raw(metadata.features).keys()
    made = [each for each in stored if each in needs]
    outputs = {each: stored[each] for each in made if at_hand >= set(needs[each])}
    beside = {n: f for n, f in metadata.features.items() if n not in raw or n == metadata.label}
    beside = {n: f for n, f in beside.items() if n in at_hand}  # not a stack of one-hot parts
    paths = {
        each: metadata.transform.path + path.removeprefix(earlier.manifest.transform.path)
        for each, path in earlier.manifest.transform.vocabularies.items()
        if each in outputs or each not in made
    }
    warnings = metadata.warnings
    if lost := [each for each in made if each not in outputs and stored[each].role == "feature"]:
        warnings += (
            f"{name} computes {listed(lost)} from columns that the input lacks, so that output is "
            "not stored.",
        )
    yield FUNCTION(SavedFunction(name, folder, raw, outputs))
    entry = replace(metadata.transform, vocabularies=paths)
    yield replace(metadata, features=outputs | beside, transform=entry, warnings=warnings)


def apply(
    job: Job, ranked: RankedBatch, metadata: DatasetMetadata, function: SavedFunction
) -> Iterator[RankedBatch | Tagged | Advance]:
    table = _examples(job, scratch := job.consuming(), ranked, metadata)
    made = function.apply(table, _load_graph(function.folder))
    names = (name for name in metadata.features if name != metadata.label)
    table = pa.table({name: made[name] if name in made else table[name] for name in names})
    return transform.transformed(job, scratch, ranked, table, metadata)


def _examples(
    job: Job, scratch: Scratch, ranked: RankedBatch, metadata: DatasetMetadata
) -> pa.Table:
    """Loads the batch's features, and its label, which the function may read."""
    table = scratch.load(ranked.batch.features)
    if not metadata.label:
        return table
    keys = job.scratch.load(ranked.batch.keys)
    return table.append_column(metadata.label, metadata.label_indices(keys))
