"""The runner that Beam's flags choose."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from beam_jobs.options.spec import Spec
from beam_jobs.runners.local import LocalRunner
from tfrecord_io import storage
from tfrecord_io.storage import is_url

_PLAIN = re.compile(r"(--runner[=\0]DirectRunner\0|--direct_num_workers[=\0](?P<count>[0-9]+)\0)*")


class Site(Protocol):
    """Where a build runs."""

    runs_here: bool  # the workers are this process or its children, so the job ends with it
    is_dry_run: bool
    may_be_running: bool
    workers: int  # see `Job.workers`
    shuffles_rows: bool  # see `Job.shuffles_rows`
    tries_once: bool  # see `Job.tries_once`


class Runner(Site, Protocol):
    """A site where the build creates and runs its own pipelines."""

    def pipeline(self) -> AbstractContextManager[Any]: ...


def choose_runner(arguments: Sequence[str], spec: Spec) -> tuple[Runner, dict[str, Any]]:
    """Returns the runner, and the options for stores, which may hold credentials.

    The usual flags are read without Beam, so that the build can begin while Beam is imported.
    """
    if plain := _PLAIN.fullmatch("".join(f"{each}\0" for each in arguments)):
        return LocalRunner(arguments, int(plain["count"] or 0)), {}
    from beam_jobs.runners import beam_flags, beam_internals

    runner = beam_flags.checked_runner(arguments, spec)
    has_urls = any(is_url(path) for _, path in spec.paths())
    return runner, beam_internals.store_options(runner.options) if has_urls else {}


def configure_stores(arguments: Sequence[str], path: str) -> None:
    """Configures storage for `path` from Beam's flags, before a runner is chosen."""
    if is_url(path):
        from apache_beam.options.pipeline_options import PipelineOptions

        from beam_jobs.runners import beam_internals

        storage.configure(beam_internals.store_options(PipelineOptions(list(arguments))))
        storage.check_reachable([path])
