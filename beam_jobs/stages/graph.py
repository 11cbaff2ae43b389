"""The stages in order: one job, or two with --preprocessing-fn."""

from contextlib import nullcontext

import apache_beam as beam

from beam_jobs.runners.beam_internals import outside_notebook
from beam_jobs.runners.choose import Runner
from beam_jobs.stages.checkpoint import RestoreCheckpoint, SaveCheckpoint
from beam_jobs.stages.examples import MakeExamples
from beam_jobs.stages.partition import EachDataset, Partition, Partitioned
from beam_jobs.stages.scan import Scan
from beam_jobs.stages.stage import Stage
from beam_jobs.stages.survey import Survey
from beam_jobs.stages.transform import FitAndTransform
from beam_jobs.stages.write import Publish, Write
from beam_jobs.tasks.checkpoint import saved_metadata, saved_transform
from beam_jobs.tasks.job import Job
from beam_jobs.transform.quiet import without_tensorflow_logs


@outside_notebook()
def run(job: Job, runner: Runner) -> None:
    with without_tensorflow_logs() if job.spec.fitting.preprocessing_fn else nullcontext():
        if function := job.spec.traced_function:
            _run_with_function(job, runner, function)
            return
        with runner.pipeline() as pipeline:
            lay_out(pipeline, job)


def lay_out(pipeline: beam.Pipeline, job: Job) -> None:
    """Adds the whole job to a pipeline. A --preprocessing-fn to trace needs two jobs."""
    build_after(pipeline | beam.Impulse(), job)


def build_after(start: beam.PCollection[bytes], job: Job) -> beam.PCollection[None]:
    """Adds every stage after `start`, whose single element triggers the input's listing."""
    partitioned = start | Scan(job) | Survey(job) | MakeExamples(job) | Partition(job)
    return partitioned | EachDataset(job, MakeDataset) | Publish(job)


class MakeDataset(Stage):
    """Transforms the examples as the options ask, and writes them."""

    def expand(self, partitioned: Partitioned) -> beam.PCollection[bool]:
        job = self.job
        if job.spec.fitting.preprocessing_fn:
            from beam_jobs.stages.users_function import TransformWithSavedGraph

            partitioned |= TransformWithSavedGraph(job)
        elif job.spec.fitting:
            partitioned |= FitAndTransform(job)
        return partitioned | Write(job)


def _run_with_function(job: Job, runner: Runner, name: str) -> None:
    """Runs two jobs, since tensorflow-transform needs the schema before its job starts."""
    from beam_jobs.transform.users.function import UsersFunction

    users = UsersFunction.find(name)
    with runner.pipeline() as pipeline:
        _ = (
            pipeline
            | beam.Impulse()
            | Scan(job)
            | Survey(job)
            | MakeExamples(job)
            | SaveCheckpoint(job)
        )

    from beam_jobs.stages.users_function import AnalyzeAndTransform
    from beam_jobs.transform.users.transformer import Transformer

    metadata = saved_metadata(job)
    raw = metadata.transform_plan.raw(metadata.features)
    tried = [
        Transformer.of(raw, metadata.label, saved_transform(each), job.scratch, users)
        for each in job.datasets
    ]

    def make_dataset(each: Job) -> beam.PTransform:
        return AnalyzeAndTransform(each, tried[each.fold][0]) | Write(each)

    with users.blamed(tried[0][1]), runner.pipeline() as pipeline:
        examples = pipeline | beam.Impulse() | RestoreCheckpoint(job)
        _ = examples | Partition(job) | EachDataset(job, make_dataset) | Publish(job)
