"""Runs one build from start to end, in the launching process."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa

from beam_jobs.basis.interface import Basis
from beam_jobs.environment import environment, hidden
from beam_jobs.options.spec import Spec
from beam_jobs.output.folder import BuildFolder, check_destination
from beam_jobs.output.sweeping import clear_up, sweep
from beam_jobs.runners import failures
from beam_jobs.runners.choose import Site, choose_runner
from beam_jobs.runners.local import UNUSED_BY_BEAM
from beam_jobs.runners.runtime import Listener, running
from beam_jobs.spilling import with_spilled_values
from beam_jobs.tasks import scan
from beam_jobs.tasks.job import Job
from beam_jobs.transform import exporter
from readers.errors import BuildError
from tfrecord_io import storage
from tfrecord_io.manifest import Manifest
from tfrecord_io.storage import has_wildcards, is_url

_FIRST_TASKS = (scan.list_files, scan.split_into_chunks, scan.scan)  # as `Scan` joins them
_IMPULSE = b""  # the one element with which a pipeline starts


def launch(
    spec: Spec, basis: Basis, beam_arguments: Sequence[str], listener: Listener | None
) -> Manifest | None:
    """Runs a build. Returns its manifest (fold 0's with folds), or None if it does not wait."""
    with failures.unpacked(), ExitStack() as stack:
        runner, store_options = choose_runner(beam_arguments, spec)
        job = stack.enter_context(prepared(spec, basis, runner, store_options))
        if not runner.is_dry_run:
            basis.prepare(job.spec, job.folder)
        temporary = stack.enter_context(_temporary_files(job))
        try:
            with running(job, store_options, listener) as runtime, _exporting(job, temporary):
                if job.workers:
                    runtime.run_ahead(job, _FIRST_TASKS, _IMPULSE)
                is_plain = job.workers and _is_command() and not spec.fitting.preprocessing_fn
                with hidden(*UNUSED_BY_BEAM if is_plain else ()):
                    from beam_jobs.stages import graph  # workers read while this imports Beam

                    pa.array([0])  # Arrow looks for pandas once, when it makes its first array
                graph.run(job, runner)
        except failures.NotAwaited:
            return None
        manifest = job.datasets[0].folder.recorded()
    if not manifest:
        raise BuildError(f"the job ended without writing a manifest in {job.folder.path()}.")
    return manifest


@contextmanager
def prepared(
    spec: Spec, basis: Basis, runner: Site, store_options: Mapping[str, Any]
) -> Iterator[Job]:
    """Claims a build folder, saves what the workers need in it, and cleans up afterwards."""
    with ExitStack() as stack:
        if urls := [path for _, path in spec.paths() if is_url(path)]:
            storage.configure(store_options)
        destination = spec.destination
        output = destination.output or destination.scratch
        output = output or stack.enter_context(
            tempfile.TemporaryDirectory(prefix="evenshard-", ignore_cleanup_errors=True)
        )
        folder = BuildFolder.new(
            output,
            destination.scratch,
            runner.runs_here,
            destination.overwrite,
            destination.plan_only,
            basis.extends,
        )
        stack.enter_context(failures.naming_full_disk(folder))
        if not runner.is_dry_run:
            storage.check_reachable(urls)
            folds = list(map(folder.of_fold, range(spec.splitting.folds)))
            check_destination(destination, is_extended=bool(basis.extends), has_folds=bool(folds))
            stack.enter_context(_tidy(folder, folds, runner))
            for each in (folder, *folds):
                stack.enter_context(each.claimed())
            if spec.tokenizers:
                spec = basis.with_tokenizers(spec, folder)
        spec = with_spilled_values(spec, None if runner.is_dry_run else folder.scratch)
        yield Job(
            spec,
            folder,
            runner.runs_here,
            runner.workers,
            runner.shuffles_rows,
            runner.tries_once,
            basis=basis,
        )


@contextmanager
def _temporary_files(job: Job) -> Iterator[str]:
    """Yields a temporary folder, in scratch if possible, so that a killed build leaves none.

    The command line also makes it `tempfile`'s default. A user's program keeps its own default,
    since its files may outlast the build.
    """
    folder = f"{job.scratch.folder}/tmp"
    if not job.runs_here or is_url(folder) or has_wildcards(folder):
        yield tempfile.gettempdir()
        return
    os.makedirs(folder, exist_ok=True)
    with ExitStack() as stack:
        if _is_command():
            stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = folder
        yield folder


def _is_command() -> bool:
    """Returns whether this process is `python -m beam_jobs.build`, and not a user's program."""
    main = getattr(sys.modules["__main__"], "__spec__", None)
    return bool(main and main.name == "beam_jobs.build")


@contextmanager
def _exporting(job: Job, temporary: str) -> Iterator[None]:
    """Starts the import of TensorFlow, if this machine will save the flags' transform."""
    fitting = job.spec.fitting
    is_saved = (
        fitting
        and not job.spec.is_settled
        and not (fitting.preprocessing_fn or job.spec.destination.plan_only)
    )
    with ExitStack() as stack:
        if is_saved and job.workers:
            with environment(TMPDIR=temporary):
                stack.enter_context(exporter.started(job.folder.build))
        yield


@contextmanager
def _tidy(folder: BuildFolder, folds: Sequence[BuildFolder], runner: Site) -> Iterator[None]:
    """Removes the files of dead builds first, and this build's working files afterwards."""
    is_new = not is_url(folder.output) and not os.path.exists(folder.output)
    sweep(folder)
    try:
        yield
    finally:
        if not runner.may_be_running:
            clear_up(folder, folds)
        if is_new:
            with suppress(OSError):
                os.rmdir(folder.output)  # only if it is empty
