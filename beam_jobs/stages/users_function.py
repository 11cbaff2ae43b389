"""--preprocessing-fn: tensorflow-transform's analysis, and applying the graph that it saves."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.runners.local import LocalRunner
from beam_jobs.stages.partition import Partitioned
from beam_jobs.stages.stage import Stage
from beam_jobs.stages.transform import Apply, Fit
from beam_jobs.tasks import transform, users_function
from beam_jobs.tasks.job import Job
from beam_jobs.tasks.partition import RankedBatch
from beam_jobs.tasks.users_function import FUNCTION
from beam_jobs.transform.users.tft_internals import tft_beam
from beam_jobs.transform.users.transformer import Transformer
from tfrecord_io.storage import has_wildcards, is_url


class AnalyzeAndTransform(Stage):
    """Fits the user's function, transforms the batches and plans their shards again."""

    def __init__(self, job: Job, transformer: Transformer) -> None:
        super().__init__(job)
        self._transformer = transformer

    def expand(self, partitioned: Partitioned) -> Partitioned:
        (ranked, partitioner), transformer = partitioned, self._transformer
        if _tensorflow_reaches(self.job.scratch.folder):
            saved = partitioned | Analyze(self.job, transformer, self.job.scratch.folder)
        else:
            alone = self.serial(_analyze_alone, AsIter(ranked), transformer)
            saved = partitioner | "AnalyzeAlone" >> alone
        described = saved | "Describe" >> self.serial(
            users_function.describe, AsSingleton(partitioner), transformer, outputs=(FUNCTION,)
        )
        apply = Apply(self.job, users_function.apply, on_threads=True)
        return (*partitioned, described.main, described[FUNCTION.tag]) | apply


class TransformWithSavedGraph(Stage):
    """Applies the graph that an earlier dataset saved. The user's function is not imported."""

    def expand(self, partitioned: Partitioned) -> Partitioned:
        fitted = partitioned | Fit(self.job)
        metadata = fitted | "Flags" >> self.serial(transform.describe, AsSingleton(partitioned[1]))
        describe = self.serial(users_function.describe_restored, outputs=(FUNCTION,))
        described = metadata | "Describe" >> describe
        apply = Apply(self.job, users_function.apply, on_threads=True)
        return (*partitioned, described.main, described[FUNCTION.tag]) | apply


class Analyze(Stage):
    """Runs the function's analyzers and saves its graph. Workers exchange graphs in `folder`."""

    def __init__(self, job: Job, transformer: Transformer, folder: str) -> None:
        super().__init__(job)
        self._transformer, self._folder = transformer, folder

    def expand(self, partitioned: Partitioned) -> PCollection[bool]:
        (ranked, partitioner), transformer = partitioned, self._transformer
        batches = ranked | "TrainingBatches" >> self.serial(
            users_function.training_batches, AsSingleton(partitioner), transformer
        )
        # Locally, Beam would hold every batch in memory between passes, unless each rereads.
        with tft_beam.Context(self._folder, use_deep_copy_optimization=self.job.runs_here):
            analysis = tft_beam.AnalyzeDataset(transformer.preprocessing_fn)
            graphs, metadata = (batches, transformer.feed.config) | "Analyze" >> analysis
        return graphs | "Save" >> self.serial(users_function.save, metadata.asset_map)


def _tensorflow_reaches(folder: str) -> bool:
    """Whether TensorFlow can read the folder. It has no S3, and ignores a GCS emulator."""
    is_real_gcs = folder.startswith("gs://") and "STORAGE_EMULATOR_HOST" not in os.environ
    return (is_real_gcs or not is_url(folder)) and not has_wildcards(folder)


def _analyze_alone(
    job: Job, partitioner: Partitioner, ranked: Iterable[RankedBatch], transformer: Transformer
) -> Iterator[bool]:
    """Runs the analysis as a local job on one worker, for when workers share no folder."""

    def run(batches: list[RankedBatch]) -> None:
        with tempfile.TemporaryDirectory() as folder, LocalRunner([]).pipeline() as pipeline:
            given = (
                pipeline | "Batches" >> beam.Create(batches),
                pipeline | beam.Create([partitioner]),
            )
            _ = given | Analyze(replace(job, runs_here=True), transformer, folder)

    with ThreadPoolExecutor(1) as thread:  # Beam keeps the state of this task in this thread
        thread.submit(run, list(ranked)).result()
    yield True
