"""The default runner: the job runs on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from unittest.mock import patch

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, WorkerOptions
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability.fn_api_runner import fn_runner, worker_handlers
from apache_beam.runners.portability.portable_runner import JobServiceHandle

from beam_jobs.pipeline.logs import without_beam_logs


class DirectRunOptions(PipelineOptions):
    """Beam asks for hundreds of views as it builds a job, and would make a new parser for each."""

    view_as = lru_cache(64)(PipelineOptions.view_as)


class Direct:
    """In the default mode Beam has one worker, and steps share their elements out on a pool.

    Each of Beam's own workers would set up every stage again, which takes seconds on 16 cores,
    and would be dealt a fixed share of the elements however long those took.
    """

    runs_here = True
    is_dry_run = False
    may_be_running = False

    def __init__(self, options: DirectRunOptions, has_worker_count: bool) -> None:
        self.options = options
        direct = options.view_as(DirectOptions)
        workers = (has_worker_count and direct.direct_num_workers) or _usable_cores()
        self.threads: int = workers if direct.direct_running_mode == "in_memory" else 0
        direct.direct_num_workers = 1 if self.threads else workers
        # Below this level, a worker process begins by logging every option, keys and all.
        options.view_as(WorkerOptions).default_sdk_harness_log_level = "WARNING"

    @contextmanager
    def pipeline(self) -> Iterator[Any]:
        """A pipeline, which runs to its end when the block does."""
        # Beam's own DirectRunner would first download and start Prism. This is its fallback.
        encoded = JobServiceHandle.encode_pipeline_options(self.options.get_all_options())
        info = beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded)
        runner = fn_runner.FnApiRunner(provision_info=fn_runner.ExtendedProvisionInfo(info))
        # To cache a side input, Beam would weigh every object in it. Each is read only once.
        no_cache = patch.object(worker_handlers, "STATE_CACHE_SIZE_MB", 0, create=True)
        with without_beam_logs(), no_cache, beam.Pipeline(runner, self.options) as pipeline:
            yield pipeline


def _usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")  # macOS has not
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
