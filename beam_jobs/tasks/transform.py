"""Feeds the training split to the analysis, and applies the fitted transform to every batch."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from beam_jobs.examples.counters import Counters, add_up
from beam_jobs.examples.metadata import DatasetMetadata, measured
from beam_jobs.output.folder import TRANSFORM_NAME
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.strata import label_indices
from beam_jobs.tasks.examples import COUNTERS
from beam_jobs.tasks.job import Advance, Job, Tagged
from beam_jobs.tasks.partition import RankedBatch
from beam_jobs.transform import saving
from beam_jobs.transform.artifacts import Artifacts
from beam_jobs.transform.transformer import Transformer
from readers.errors import BuildError

_load_graph = lru_cache(1)(saving.load_graph)  # by its folder, which no other build has


def make_transformer(job: Job, metadata: DatasetMetadata) -> Transformer:
    folder, relative = job.folder.path(TRANSFORM_NAME), job.folder.relative(TRANSFORM_NAME)
    artifacts = Artifacts(folder, relative, job.scratch.folder, metadata.transform_plan.transforms)
    return Transformer.of(metadata.features, metadata.label, artifacts)


def training_batches(
    job: Job, ranked: RankedBatch, partitioner: Partitioner, transformer: Transformer
) -> Iterator[pa.RecordBatch]:
    metadata = partitioner.metadata
    if not partitioner.plan.held[metadata.training].any():
        raise BuildError(
            f'the split "{metadata.splits[metadata.training]}" got no example, so there is '
            "nothing to fit on. Give it a larger share with --splits."
        )
    _, positions = ranked.split(job, partitioner)
    table = _examples(job, ranked, metadata).select(list(transformer.feed.features))
    is_training = positions.cells // metadata.strata == metadata.training
    return transformer.feed.batches(table.filter(is_training))


def save(job: Job, graph: str, assets: dict[str, str]) -> Iterator[bool]:
    saving.save_graph(graph, assets, job.folder.path(TRANSFORM_NAME))
    yield True


def describe(
    job: Job, _: bool, partitioner: Partitioner, transformer: Transformer
) -> Iterator[DatasetMetadata | Advance]:
    """The metadata, with the features that the saved transform gives."""
    metadata = partitioner.metadata
    features = transformer.features(_load_graph(transformer.artifacts.folder))
    if metadata.label:
        features[metadata.label] = metadata.features[metadata.label]
    entry, warnings = saving.describe(transformer, metadata.transform_plan.columns)
    yield Advance("Transforming", expected=metadata.examples)
    yield replace(
        metadata, features=features, transform=entry, warnings=(*metadata.warnings, *warnings)
    )


def apply(
    job: Job, ranked: RankedBatch, metadata: DatasetMetadata, transformer: Transformer
) -> Iterator[RankedBatch | Tagged | Advance]:
    graph = _load_graph(transformer.artifacts.folder)
    features = {name: f for name, f in metadata.features.items() if name != metadata.label}
    table = transformer.apply(_examples(job, ranked, metadata), graph, features)
    counters = Counters()
    counters.keep(table, features)
    yield replace(ranked, batch=replace(ranked.batch, features=job.scratch.spill(table)))
    yield COUNTERS(counters)
    yield Advance("Transforming", len(table))


def replan(
    job: Job, partitioner: Partitioner, metadata: DatasetMetadata, counters: Iterable[Counters]
) -> Iterator[Partitioner]:
    """Plans the shards again, since the transform has changed the examples' size."""
    yield partitioner.resized(measured(metadata, add_up(counters)), job.spec)


def _examples(job: Job, ranked: RankedBatch, metadata: DatasetMetadata) -> pa.Table:
    """The batch's features; with the label too, where the user's function may ask for it."""
    table = job.scratch.load(ranked.batch.features)
    if not (metadata.label and job.spec.fitting.preprocessing_fn):
        return table
    keys = job.scratch.load(ranked.batch.keys)
    return table.append_column(metadata.label, label_indices(keys, metadata))
