"""Fits the flags on the training split, applies them to every batch, and saves them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.basis.dataset import reading_part
from beam_jobs.counting.search import RankSearch
from beam_jobs.counting.sparse_counts import SparseCounts, total
from beam_jobs.encoding.sizes import FLOAT_SIZES
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.metadata import DatasetMetadata, measured
from beam_jobs.examples.schema import CLASSES
from beam_jobs.examples.tables import list_sizes
from beam_jobs.output.folder import TRANSFORM_NAME
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.tasks.examples import COUNTERS
from beam_jobs.tasks.job import Advance, Job, Tagged
from beam_jobs.tasks.partition import RankedBatch
from beam_jobs.transform import artifacts, exporter, medians, warnings
from beam_jobs.transform.analysis import Summary
from beam_jobs.transform.fitted import FittedTransform
from readers.errors import BuildError
from readers.scratch import LinkingScratch
from tfrecord_io import storage
from tfrecord_io.manifest import Transform

#: Summaries are merged this many chunks at a time, and then this many of those results at a time.
#: The tree follows from the input's order alone, so the sums are the same with any workers.
FAN_IN = 16

Numbered = tuple[tuple[int, int], Summary]  # by its place among those that it is merged with
Keyed = tuple[int, Numbered]


def summarize(job: Job, ranked: RankedBatch, partitioner: Partitioner) -> Iterator[Keyed]:
    """Summarises a batch's training examples, or all of them to compare with an earlier fit."""
    table, index = job.scratch.load(ranked.batch.features), ranked.batch.index
    transforms = partitioner.metadata.transform_plan.transforms
    is_restored = job.basis.fitted_dataset
    rows = np.arange(len(table)) if is_restored else training_rows(job, ranked, partitioner)
    rows = rows[:0] if partitioner.metadata.training_steps else rows
    yield index[0] // FAN_IN, (index, Summary.of(table, rows, transforms, job.scratch))


def list_steps(job: Job, partitioner: Partitioner) -> Iterator[tuple[int, str]]:
    yield from enumerate(partitioner.metadata.training_steps)


def summarize_steps(job: Job, steps: tuple[int, str], partitioner: Partitioner) -> Iterator[Keyed]:
    """Summarises the training period's steps, since overlapping windows would repeat them."""
    table, transforms = job.scratch.load(steps[1]), partitioner.metadata.transform_plan.transforms
    summary = Summary.of(table, np.arange(len(table)), transforms, job.scratch)
    yield steps[0] // FAN_IN, ((steps[0], -1), summary)


def merge(job: Job, group: tuple[int, Iterable[Numbered]]) -> Iterator[Keyed]:
    number, members = group
    yield number // FAN_IN, ((number, 0), _merged(job, members))


def fit(job: Job, partitioner: Partitioner, merged: Iterable[Keyed]) -> Iterator[FittedTransform]:
    """Fits the transform, or restores the earlier one and compares the examples with it."""
    plan, found = partitioner.metadata.transform_plan, [numbered for _, numbered in merged]
    if not (earlier := job.basis.fitted_dataset):
        yield _merged(job, found).fitted(plan, job.scratch)
        return
    with reading_part(earlier.transform_folder):
        fitted = artifacts.restored(plan, earlier.transform_folder, job.scratch)
    drift = warnings.of_drift(_merged(job, found), fitted, job.scratch) if found else ()
    yield replace(fitted, drift=tuple(drift))


def start_search(job: Job, fitted: FittedTransform) -> Iterator[RankSearch]:
    yield medians.start(fitted.median_counts())


def count_keys(job: Job, section: Keyed, search: RankSearch) -> Iterator[SparseCounts]:
    _, (_, summary) = section
    yield total(medians.count(search, job.scratch.load(path)) for path in summary.sorted_keys)


def add_medians(job: Job, fitted: FittedTransform, search: RankSearch) -> Iterator[FittedTransform]:
    yield fitted.with_medians(medians.found(search))


def describe(
    job: Job, fitted: FittedTransform, partitioner: Partitioner
) -> Iterator[DatasetMetadata | Advance]:
    """Yields the metadata, with the features, files and warnings of the transform."""
    metadata, folder = partitioner.metadata, job.folder.relative(TRANSFORM_NAME)
    files = artifacts.vocabulary_names(fitted.transforms).items()
    paths = {n: f"{folder}/{f}" for n, f in files if fitted.transforms[n].result.dtype == "int64"}
    found = fitted.drift if job.basis.fitted_dataset else warnings.of_fitting(fitted, job.scratch)
    expansions = {} if job.spec.fitting.preprocessing_fn else fitted.expansions()
    yield Advance("Transforming", expected=metadata.examples)
    yield replace(
        metadata,
        features=fitted.results(metadata.features),
        transform_plan=replace(metadata.transform_plan, expansions=expansions),
        transform=Transform(folder, paths),
        warnings=(*metadata.warnings, *found),
    )


def apply(
    job: Job, ranked: RankedBatch, metadata: DatasetMetadata, fitted: FittedTransform
) -> Iterator[RankedBatch | Tagged | Advance]:
    scratch = job.consuming()
    raw = scratch.load(ranked.batch.features)
    yield COUNTERS(Counters(filled=fitted.count_filled(raw)))
    yield from transformed(job, scratch, ranked, fitted.apply(raw, job.scratch), metadata)


def replan(
    job: Job, counters: Counters, partitioner: Partitioner, metadata: DatasetMetadata
) -> Iterator[Partitioner]:
    """Plans the shards again, since the transform has changed the examples' size."""
    yield partitioner.resized(measured(metadata, counters), job.spec)


def save(
    job: Job, partitioner: Partitioner, fitted: FittedTransform, *_: Iterable[Any]
) -> Iterator[Partitioner]:
    """Saves the transform, and yields the partitioner. The other inputs only delay it."""
    # A runner may try this task again together with the next, which has cleared scratch.
    if not (job.spec.destination.plan_only or job.folder.is_finished()):
        metadata, tokens = partitioner.metadata, fitted.tokens(job.scratch)
        needs = {name: [name] for name in metadata.features if name != metadata.label}
        files = plain_files(job, metadata, fitted, needs)
        write_files(job, files | exporter.export(job.folder.build, fitted, tokens))
    yield partitioner


def training_rows(job: Job, ranked: RankedBatch, partitioner: Partitioner) -> np.ndarray:
    metadata = partitioner.metadata
    if not partitioner.plan.held[metadata.training].any():
        raise BuildError(
            f'the split "{metadata.splits[metadata.training]}" has no examples, so there is '
            "nothing to fit on. Give it a larger share with --splits."
        )
    _, positions = ranked.split(job, partitioner)
    return np.flatnonzero(positions.cells // metadata.strata == metadata.training)


def transformed(
    job: Job,
    scratch: LinkingScratch,
    ranked: RankedBatch,
    table: pa.Table,
    metadata: DatasetMetadata,
) -> Iterator[RankedBatch | Tagged | Advance]:
    """Yields the batch with `table` as features, and its counts. `scratch` read the old table."""
    counters = Counters()
    classes = job.scratch.load(ranked.batch.keys)[CLASSES] if metadata.label else None
    features = {name: metadata.features[name] for name in table.column_names}
    growth = sum(
        (each.sizes(table[name]) - list_sizes(table[name])) * FLOAT_SIZES[features[name].dtype]
        for name, each in metadata.transform_plan.expansions.items()
    )
    counters.keep(table, features, classes, growth)
    yield replace(ranked, batch=replace(ranked.batch, features=scratch.spill_packed(table)))
    scratch.release()
    yield COUNTERS(counters)
    yield Advance("Transforming", len(table))


def plain_files(
    job: Job,
    metadata: DatasetMetadata,
    fitted: FittedTransform,
    needs: Mapping[str, list[str]],
    **more: str,
) -> dict[str, bytes]:
    """Returns the files beside the SavedModel. `more` is added to the signature."""
    plan, tokens = metadata.transform_plan, fitted.tokens(job.scratch)
    raw = plan.raw(metadata.features)
    signature = artifacts.signature(raw, needs, plan, fitted, tokens, job.spec)
    return artifacts.plain_files(fitted, tokens, signature | more)


def write_files(job: Job, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        storage.write_bytes(job.folder.path(f"{TRANSFORM_NAME}/{name}"), content)


def _merged(job: Job, members: Iterable[Numbered]) -> Summary:
    in_order = sorted(members, key=lambda member: member[0])
    return Summary.merged([summary for _, summary in in_order], job.scratch)
