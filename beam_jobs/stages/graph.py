"""The stages in order: one job, or two where a transform is fitted."""

from contextlib import AbstractContextManager, nullcontext

import apache_beam as beam

from beam_jobs.runners.choose import Runner
from beam_jobs.stages.checkpoint import RestoreCheckpoint, SaveCheckpoint
from beam_jobs.stages.examples import MakeExamples
from beam_jobs.stages.partition import Partition
from beam_jobs.stages.scan import Scan
from beam_jobs.stages.write import Write
from beam_jobs.tasks.checkpoint import saved_metadata
from beam_jobs.tasks.job import Job


def run(job: Job, runner: Runner) -> None:
    if job.spec.fitting:
        _run_fitted(job, runner)
        return
    with runner.pipeline() as pipeline:
        lay_out(pipeline, job)


def lay_out(pipeline: beam.Pipeline, job: Job) -> None:
    """The whole job, where nothing is fitted."""
    _ = pipeline | beam.Impulse() | Scan(job) | MakeExamples(job) | Partition(job) | Write(job)


def _run_fitted(job: Job, runner: Runner) -> None:
    """TensorFlow takes seconds to import, so it waits until the input has proved sound."""
    users = None
    if name := job.spec.fitting.preprocessing_fn:  # but a fault here shouldn't wait for the input
        from beam_jobs.transform.users_function import UsersFunction

        users = UsersFunction.find(name)
    with runner.pipeline() as pipeline:
        _ = pipeline | beam.Impulse() | Scan(job) | MakeExamples(job) | SaveCheckpoint(job)

    from beam_jobs.stages.transform import FitAndTransform
    from beam_jobs.tasks.transform import make_transformer

    transformer = make_transformer(job, saved_metadata(job))
    blaming: AbstractContextManager[None] = nullcontext()
    if users:
        transformer, trial = transformer.followed_by(users)
        blaming = users.blamed(trial)
    with blaming, runner.pipeline() as pipeline:
        examples = pipeline | beam.Impulse() | RestoreCheckpoint(job)
        _ = examples | Partition(job) | FitAndTransform(job, transformer) | Write(job)
