"""The stages in order: one job, or two with --preprocessing-fn."""

import apache_beam as beam

from beam_jobs.runners.beam_internals import outside_notebook
from beam_jobs.runners.choose import Runner
from beam_jobs.stages.checkpoint import RestoreCheckpoint, SaveCheckpoint
from beam_jobs.stages.examples import MakeExamples
from beam_jobs.stages.partition import Partition
from beam_jobs.stages.scan import Scan
from beam_jobs.stages.transform import FitAndTransform
from beam_jobs.stages.write import Write
from beam_jobs.tasks.checkpoint import saved_metadata, saved_transform
from beam_jobs.tasks.job import Job
from beam_jobs.transform.quiet import without_tensorflow_logs


@outside_notebook()
def run(job: Job, runner: Runner) -> None:
    if function := job.spec.fitting.preprocessing_fn:
        with without_tensorflow_logs():
            _run_with_function(job, runner, function)
        return
    with runner.pipeline() as pipeline:
        lay_out(pipeline, job)


def lay_out(pipeline: beam.Pipeline, job: Job) -> None:
    """The whole job, unless there is a --preprocessing-fn."""
    build_after(pipeline | beam.Impulse(), job)


def build_after(start: beam.PCollection[bytes], job: Job) -> beam.PCollection[None]:
    """Adds every stage, and gives `Write`'s end. The input is listed at `start`'s one element."""
    partitioned = start | Scan(job) | MakeExamples(job) | Partition(job)
    if job.spec.fitting:
        partitioned |= FitAndTransform(job)
    return partitioned | Write(job)


def _run_with_function(job: Job, runner: Runner, name: str) -> None:
    """tensorflow-transform traces the function before its job starts, so an earlier job reads."""
    from beam_jobs.transform.users.function import UsersFunction

    users = UsersFunction.find(name)
    with runner.pipeline() as pipeline:
        _ = pipeline | beam.Impulse() | Scan(job) | MakeExamples(job) | SaveCheckpoint(job)

    from beam_jobs.stages.users_function import AnalyzeAndTransform
    from beam_jobs.transform.users.transformer import Transformer

    metadata, fitted = saved_metadata(job), saved_transform(job)
    raw = metadata.transform_plan.raw(metadata.features)
    transformer, trial = Transformer.of(raw, metadata.label, fitted, job.scratch, users)
    with users.blamed(trial), runner.pipeline() as pipeline:
        examples = pipeline | beam.Impulse() | RestoreCheckpoint(job)
        _ = examples | Partition(job) | AnalyzeAndTransform(job, transformer) | Write(job)
