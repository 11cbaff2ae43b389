"""One build from start to end, as the process that starts it sees it."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems

from beam_jobs.options.spec import Spec
from beam_jobs.pipeline import failures, watch
from beam_jobs.pipeline.cluster import NotAwaited
from beam_jobs.pipeline.deal import deal
from beam_jobs.pipeline.handover import hand_over
from beam_jobs.pipeline.planning import decide
from beam_jobs.pipeline.prepare import prepare
from beam_jobs.pipeline.runners import Runner, choose_runner
from beam_jobs.pipeline.steps import Job
from beam_jobs.storage import is_url, paths_of
from beam_jobs.stores import check_reachable
from beam_jobs.writing.folder import BuildFolder, check_destination
from readers.errors import BuildError
from tfrecord_io.manifest import Manifest


def launch(
    spec: Spec, beam_arguments: Sequence[str], listener: watch.Listener | None
) -> Manifest | None:
    """The manifest, unless Beam's flags ask for a dry run or not to wait."""
    runner = choose_runner(beam_arguments, spec)
    FileSystems.set_options(runner.options)
    with failures.unpacked(), ExitStack() as stack:
        destination = spec.destination
        output = destination.output or destination.scratch
        output = output or stack.enter_context(tempfile.TemporaryDirectory(prefix="evenshard-"))
        folder = BuildFolder.new(output, destination.scratch, runner.runs_here)
        if not runner.is_dry_run:
            check_reachable(path for _, path in paths_of(spec) if is_url(path))
            check_destination(destination, folder.storage)
            stack.enter_context(_tidy(folder, runner))
            stack.enter_context(folder.claimed())
        try:
            with watch.watching(folder.build, listener, runner.threads):
                _run(Job(spec, folder, runner.runs_here, runner.threads), runner)
        except NotAwaited:
            return None
        manifest = folder.recorded()
    if not manifest:
        raise BuildError(f"the job ended, and left no manifest in {folder.path()}.")
    return manifest


def lay_out(pipeline: beam.Pipeline, job: Job) -> None:
    """The whole job, where nothing is fitted."""
    start = pipeline | "Start" >> beam.Impulse()
    parts, inventory = prepare(start, job)
    ranked, decided = decide(start, parts, inventory, job)
    deal(start, ranked, decided, job)


def _run(job: Job, runner: Runner) -> None:
    if job.spec.fitting:
        _run_with_transform(job, runner)
        return
    with runner.pipeline() as pipeline:
        lay_out(pipeline, job)


def _run_with_transform(job: Job, runner: Runner) -> None:
    """TensorFlow takes seconds to import, so it waits until the input has proved sound."""
    users = None
    if name := job.spec.fitting.preprocessing_fn:  # but a fault here shouldn't wait for the input
        from beam_jobs.fitting.custom import UsersFunction

        users = UsersFunction.find(name)
    with runner.pipeline() as pipeline:
        hand_over(*prepare(pipeline | "Start" >> beam.Impulse(), job), job)
    from beam_jobs.pipeline.fit import run_second_job

    run_second_job(job, runner, users)


@contextmanager
def _tidy(folder: BuildFolder, runner: Runner) -> Iterator[None]:
    """Clears what dead builds left before this one, and what this one leaves after it."""
    is_new = not is_url(folder.output) and not os.path.exists(folder.output)
    folder.sweep()
    try:
        yield
    finally:
        if not runner.may_be_running:
            folder.finish()
            folder.sweep()
        if is_new:
            with suppress(OSError):
                os.rmdir(folder.output)  # only if it is empty
