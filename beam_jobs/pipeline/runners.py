"""Beam's options: checked, and given the defaults that each runner needs for this job."""

import argparse
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.runners.portability.portable_runner import JobServiceHandle

from beam_jobs.options.settings import unknown_flag
from readers.errors import UsageError

_DIRECT = ("direct", "fnapi", "switchingdirect")


@dataclass(frozen=True)
class Runner:
    """Where a build runs. `options` may hold credentials, and are never stored or shown."""

    options: PipelineOptions
    runs_here: bool
    threads: int

    @contextmanager
    def pipeline(self) -> Iterator[Any]:
        """A pipeline, which runs to its end when the block does."""
        with _without_beam_logs(), beam.Pipeline(self._runner(), self.options) as pipeline:
            yield pipeline

    def _runner(self) -> Any:
        if not self.runs_here:
            return None
        # Beam's own DirectRunner would first download and start Prism. This is its fallback.
        encoded = JobServiceHandle.encode_pipeline_options(self.options.get_all_options())
        info = fn_runner.ExtendedProvisionInfo(beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded))
        return fn_runner.FnApiRunner(provision_info=info)


def choose_runner(arguments: Sequence[str]) -> Runner:
    _check_flags(arguments)
    options = PipelineOptions(list(arguments))
    name = options.view_as(StandardOptions).runner or "DirectRunner"
    kind = name.rsplit(".", 1)[-1].lower().removesuffix("runner")
    if kind == "dask":
        raise UsageError("DaskRunner can report success with wrong results. Use DirectRunner.")
    if kind not in _DIRECT:
        return Runner(options, runs_here=False, threads=1)
    direct = options.view_as(DirectOptions)
    is_given = any(argument.startswith("--direct_num_workers") for argument in arguments)
    if not (is_given and direct.direct_num_workers):
        direct.direct_num_workers = _usable_cores()
    has_threads = direct.direct_running_mode != "multi_processing"
    return Runner(options, runs_here=True, threads=direct.direct_num_workers if has_threads else 1)


class _Parser(argparse.ArgumentParser):
    def add_value_provider_argument(self, *names: str, **options: Any) -> None:
        self.add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.")


def _check_flags(arguments: Sequence[str]) -> None:
    """Beam passes over a flag that it doesn't know, and takes any prefix for one that it does."""
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for kind in PipelineOptions.__subclasses__() if arguments else ():
        kind._add_argparse_args(parser)
    if unknown := parser.parse_known_args(arguments)[1]:
        raise unknown_flag(unknown[0], parser._option_string_actions)


def _usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")  # macOS has not
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1


@contextmanager
def _without_beam_logs() -> Iterator[None]:
    """Beam logs a traceback for each failure, which the build reports itself."""
    logger = logging.getLogger("apache_beam")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
