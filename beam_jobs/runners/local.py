"""The default runner: the job runs on this machine. Beam is imported only for a pipeline."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from beam_jobs.runners.failures import without_beam_logs
from beam_jobs.runners.limits import default_workers

#: Optional modules that Beam imports if it finds them. They take half of its time to import, and a
#: local build needs none of them, since it reaches stores with clients of its own.
UNUSED_BY_BEAM = (
    *("apache_beam.io.gcp.bigquery", "apache_beam.io.gcp.gcsfilesystem"),
    *("apache_beam.io.aws.s3filesystem", "apitools", "google.cloud.dataflow", "pandas"),
)


class LocalRunner:
    """In the default mode Beam has one worker, and a `LocalExecutor` runs the tasks.

    Each of Beam's own workers would set up every stage again, which takes seconds on 16 cores,
    and would get a fixed share of the elements however long those took.
    """

    runs_here = True
    shuffles_rows = is_dry_run = may_be_running = False

    def __init__(
        self, arguments: Sequence[str], workers: int | None = None, mode: str = "in_memory"
    ) -> None:
        self._arguments = tuple(arguments)
        self._count = max(workers or default_workers(), 1)
        self.workers = self._count if mode == "in_memory" else 0
        self.tries_once = not any("direct_runner_bundle_repeat" in each for each in arguments)

    @property
    def options(self) -> Any:
        from beam_jobs.runners.beam_internals import local_options

        return local_options(self._arguments, 1 if self.workers else self._count)

    @contextmanager
    def pipeline(self) -> Iterator[Any]:
        """Yields a pipeline, and runs it to completion after the block."""
        from beam_jobs.runners import beam_internals

        runner = beam_internals.local_runner(self.options)
        with (
            without_beam_logs(),
            beam_internals.without_state_cache(),
            beam_internals.on_loopback(),
            beam_internals.new_pipeline(runner, self.options) as pipeline,
        ):
            yield pipeline
