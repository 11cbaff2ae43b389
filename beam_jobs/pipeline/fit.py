"""A build with a transform: fitted on the training split, applied to all, and then dealt."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton
from apache_beam.utils.shared import Shared

from beam_jobs.dealing import cells
from beam_jobs.fitting import saving
from beam_jobs.fitting.custom import UsersFunction
from beam_jobs.fitting.library import tft_beam
from beam_jobs.fitting.transform import Transformer
from beam_jobs.pipeline.deal import deal
from beam_jobs.pipeline.direct import Direct, DirectRunOptions
from beam_jobs.pipeline.handover import handed_inventory, take_over
from beam_jobs.pipeline.planning import Decided, Ranked, decide
from beam_jobs.pipeline.runners import Runner
from beam_jobs.pipeline.steps import Job
from beam_jobs.shaping.census import Census, add_up
from beam_jobs.shaping.inventory import Inventory, measured
from beam_jobs.storage import is_url
from readers.errors import BuildError


def run_second_job(job: Job, runner: Runner, users: UsersFunction | None) -> None:
    transformer = Transformer.of(handed_inventory(job), job.folder)
    blaming: AbstractContextManager[None] = nullcontext()
    if users:
        transformer, trial = transformer.followed_by(users)
        blaming = users.blamed(trial)
    with blaming, runner.pipeline() as pipeline:
        start = pipeline | "Start" >> beam.Impulse()
        ranked, decided = decide(start, *take_over(start, job), job)
        deal(start, *fit(ranked, decided, transformer, job), job)


def fit(ranked: Any, decisions: Any, transformer: Transformer, job: Job) -> tuple[Any, Any]:
    """The collections of Ranked parts and of the one Decided, as they are once transformed."""
    if _tensorflow_reaches(job.storage.scratch):
        saved = _analyze(ranked, decisions, transformer, job, job.storage.scratch)
    else:
        saved = decisions | "AnalyzeAlone" >> job.step(_analyze_alone, AsIter(ranked), transformer)
    graph = Shared()  # loaded once in each process
    described = saved | "Describe" >> job.step(
        _describe, AsSingleton(decisions), transformer, graph
    )
    fitted = AsSingleton(described)  # Inventory
    applied = ranked | "Transform" >> job.parallel(
        _apply, fitted, transformer, graph, apart=(Census,)
    )
    return applied.main, decisions | "Replan" >> job.step(_replan, fitted, AsIter(applied.Census))


def _tensorflow_reaches(folder: str) -> bool:
    """It knows no S3, and would pass an emulator of Cloud Storage by for the real one."""
    is_real_gcs = folder.startswith("gs://") and "STORAGE_EMULATOR_HOST" not in os.environ
    return is_real_gcs or not is_url(folder)


def _analyze(ranked: Any, decisions: Any, transformer: Transformer, job: Job, folder: str) -> Any:
    """One element, once the transform is saved. Workers pass each other graphs in `folder`."""
    decided = AsSingleton(decisions)
    batches = ranked | "TrainingBatches" >> job.step(_training_batches, decided, transformer)
    # A local runner would hold every batch in memory between two passes, unless each reads anew.
    with tft_beam.Context(folder, use_deep_copy_optimization=job.runs_here):
        analysis = tft_beam.AnalyzeDataset(transformer.preprocessing_fn)
        graphs, metadata = (batches, transformer.feed.config) | "Analyze" >> analysis
    return graphs | "Save" >> job.step(_save, metadata.asset_map)


def _analyze_alone(
    job: Job, decided: Decided, ranked: Iterable[Ranked], transformer: Transformer
) -> Iterator[bool]:
    """Where workers have no folder in common, one of them does the whole analysis."""

    def run(parts: list[Ranked]) -> None:
        runner = Direct(DirectRunOptions([]), has_worker_count=False)
        with tempfile.TemporaryDirectory() as folder, runner.pipeline() as pipeline:
            given = pipeline | "Parts" >> beam.Create(parts), pipeline | beam.Create([decided])
            _analyze(*given, transformer, replace(job, runs_here=True), folder)

    with ThreadPoolExecutor(1) as thread:  # Beam keeps the state of this step in this thread
        thread.submit(run, list(ranked)).result()
    yield True


def _training_batches(
    job: Job, ranked: Ranked, decided: Decided, transformer: Transformer
) -> Iterator[pa.RecordBatch]:
    inventory = decided.inventory
    if not decided.plan.held[inventory.training].any():
        raise BuildError(
            f'the split "{inventory.splits[inventory.training]}" got no example, so there is '
            "nothing to fit on. Give it a larger share with --splits."
        )
    _, members = decided.members(ranked, job)
    table = _examples(job, ranked, inventory).select(list(transformer.feed.features))
    is_training = members.cells // inventory.strata == inventory.training
    return transformer.feed.batches(table.filter(is_training))


def _save(job: Job, graph: str, assets: dict[str, str]) -> Iterator[bool]:
    saving.save_graph(graph, assets, job.folder)
    yield True


def _describe(
    job: Job, _: object, decided: Decided, transformer: Transformer, graph: Shared
) -> Iterator[Inventory]:
    inventory = decided.inventory
    features = transformer.features(graph.acquire(lambda: saving.load_graph(job.folder)))
    if inventory.label:
        features[inventory.label] = inventory.features[inventory.label]
    entry, warnings = saving.describe(transformer, inventory.recipe.columns)
    job.watch.expect("Transforming", inventory.examples)
    yield replace(
        inventory, features=features, transform=entry, warnings=(*inventory.warnings, *warnings)
    )


def _apply(
    job: Job, ranked: Ranked, inventory: Inventory, transformer: Transformer, graph: Shared
) -> Iterator[Ranked | Census]:
    loaded = graph.acquire(lambda: saving.load_graph(job.folder))
    features = {name: f for name, f in inventory.features.items() if name != inventory.label}
    table = transformer.apply(_examples(job, ranked, inventory), loaded, features)
    census = Census()
    census.keep(table, features)
    yield replace(ranked, part=replace(ranked.part, features=job.storage.park(table)))
    yield census
    job.watch.advance("Transforming", len(table))


def _replan(
    job: Job, decided: Decided, inventory: Inventory, censuses: Iterable[Census]
) -> Iterator[Decided]:
    """Examples have a new size, and so there may be more shards or fewer."""
    yield decided.resized(measured(inventory, add_up(censuses)), job.spec)


def _examples(job: Job, ranked: Ranked, inventory: Inventory) -> pa.Table:
    """With the label, where the user's function may ask for it."""
    table = job.storage.fetch(ranked.part.features)
    if not (inventory.label and job.spec.fitting.preprocessing_fn):
        return table
    keys = job.storage.fetch(ranked.part.keys)
    return table.append_column(inventory.label, cells.label_indices(keys, inventory))
