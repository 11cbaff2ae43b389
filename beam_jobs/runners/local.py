"""The default runner: the job runs on this machine."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, WorkerOptions

from beam_jobs.runners.beam_internals import CachedOptions, local_runner
from beam_jobs.runners.logs import without_beam_logs


class LocalRunner:
    """In the default mode Beam has one worker, and a `LocalExecutor` runs the tasks.

    Each of Beam's own workers would set up every stage again, which takes seconds on 16 cores,
    and would get a fixed share of the elements however long those took.
    """

    runs_here = True
    is_dry_run = False
    may_be_running = False

    def __init__(self, arguments: Sequence[str]) -> None:
        self.options = options = CachedOptions(list(arguments))
        has_worker_count = any(flag.startswith("--direct_num_workers") for flag in arguments)
        direct = options.view_as(DirectOptions)
        workers = (has_worker_count and direct.direct_num_workers) or _usable_cores()
        self.threads: int = workers if direct.direct_running_mode == "in_memory" else 0
        direct.direct_num_workers = 1 if self.threads else workers
        # Below this level, a worker process begins by logging every option, keys and all.
        options.view_as(WorkerOptions).default_sdk_harness_log_level = "WARNING"

    @contextmanager
    def pipeline(self) -> Iterator[Any]:
        """A pipeline, which runs to its end when the block does."""
        runner = local_runner(self.options)
        with without_beam_logs(), beam.Pipeline(runner, self.options) as pipeline:
            yield pipeline


def _usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")  # macOS has not
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
