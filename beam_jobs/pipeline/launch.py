"""One build from start to end, as the process that starts it sees it."""

import os
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems

from beam_jobs.options.spec import Spec
from beam_jobs.pipeline import watch
from beam_jobs.pipeline.deal import deal
from beam_jobs.pipeline.planning import decide
from beam_jobs.pipeline.prepare import prepare
from beam_jobs.pipeline.runners import Runner, choose_runner
from beam_jobs.pipeline.steps import Job, explain, recover
from beam_jobs.storage import is_url
from beam_jobs.writing.folder import BuildFolder, check_destination
from readers.errors import BuildError
from tfrecord_io.manifest import Manifest


def launch(spec: Spec, beam_arguments: Sequence[str], listener: watch.Listener | None) -> Manifest:
    runner = choose_runner(beam_arguments)
    FileSystems.set_options(runner.options)
    with _users_errors(), ExitStack() as stack:
        destination = spec.destination
        output = destination.output or destination.scratch
        output = output or stack.enter_context(tempfile.TemporaryDirectory(prefix="evenshard-"))
        folder = BuildFolder.new(output, destination.scratch, runner.runs_here)
        check_destination(destination, folder.storage)
        with _tidy(folder, runner), folder.claimed(), watch.watching(folder.build, listener):
            _run(Job(spec, folder, runner.runs_here, runner.threads), runner)
            manifest = folder.recorded()
    if not manifest:
        raise BuildError(f"the job ended, and left no manifest in {folder.path()}.")
    return manifest


def _run(job: Job, runner: Runner) -> None:
    with runner.pipeline() as pipeline:
        start = pipeline | "Start" >> beam.Impulse()
        parts, inventory = prepare(start, job)
        ranked, decided = decide(start, parts, inventory, job)
        deal(start, ranked, decided, job)


@contextmanager
def _tidy(folder: BuildFolder, runner: Runner) -> Iterator[None]:
    """Clears what dead builds left before this one, and what this one leaves after it."""
    is_new = not is_url(folder.output) and not os.path.exists(folder.output)
    folder.sweep()
    is_over = True
    try:
        yield
    except KeyboardInterrupt:
        is_over = runner.runs_here  # a job on a cluster goes on without us
        raise
    finally:
        if is_over:
            folder.finish()
            folder.sweep()
        if is_new:
            with suppress(OSError):
                os.rmdir(folder.output)  # only if it is empty


@contextmanager
def _users_errors() -> Iterator[None]:
    try:
        yield
    except BuildError:
        raise
    except Exception as error:
        if known := recover(error):
            raise known from None
        if isinstance(error, OSError):
            raise BuildError(explain(error)) from None
        raise BuildError(f"the job failed.\n{traceback.format_exc()}") from error
