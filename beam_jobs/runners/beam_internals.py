"""Every use of Beam beyond its public API. A test pins each of these.

The two classes and `without_state_cache` each save over 5% of a small build's time.
"""

import argparse
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from graphlib import TopologicalSorter
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import (
    DirectOptions,
    PipelineOptions,
    S3Options,
    WorkerOptions,
)
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability import abstract_job_service, local_job_service
from apache_beam.runners.portability.fn_api_runner import fn_runner, worker_handlers
from apache_beam.runners.portability.portable_runner import JobServiceHandle
from apache_beam.runners.worker import sdk_worker
from apache_beam.runners.worker.bundle_processor import DATA_INPUT_URN, DATA_OUTPUT_URN

from beam_jobs.runners import failures

_ON_LOOPBACK: list[None] = []  # an entry for each build that is within `on_loopback`


class CachedOptions(PipelineOptions):
    """Options that are parsed once. Beam would make a new parser for each of hundreds of views."""

    view_as = lru_cache(64)(PipelineOptions.view_as)
    get_all_options = lru_cache(64)(PipelineOptions.get_all_options)

    def __deepcopy__(self, _: object) -> "CachedOptions":
        """Shares the views with each pipeline, which would otherwise start with a fresh copy."""
        return self


class StatelessDoFn(beam.DoFn):
    """A DoFn with no state, timers or default parameters, so Beam can skip inspecting it."""

    # Beam calls these in place of reading each method's signature, a thousand times for one job.
    _inspect_process = _inspect_process_batch = staticmethod(lambda: (["element"], ()))
    _inspect_setup = _inspect_teardown = staticmethod(lambda: ((), ()))
    _inspect_start_bundle = _inspect_finish_bundle = _inspect_setup

    def __dir__(self) -> list[str]:
        """Lists one method, since Beam searches each listed method for state and timers."""
        return ["process"]

    def default_type_hints(self) -> Any:
        """Returns no hints, since `Stage` declares them. Beam would inspect `process` often."""
        return beam.typehints.decorators.IOTypeHints.empty()

    def infer_output_type(self, input_type: Any) -> Any:
        return Any


@contextmanager
def without_state_cache() -> Iterator[None]:
    """Turns off the side input cache, which looks through every module to size an entry."""
    size, worker_handlers.STATE_CACHE_SIZE_MB = worker_handlers.STATE_CACHE_SIZE_MB, 0
    try:
        yield
    finally:
        worker_handlers.STATE_CACHE_SIZE_MB = size or worker_handlers.STATE_CACHE_SIZE_MB


@contextmanager
def outside_notebook() -> Iterator[None]:
    """Makes Beam act in a notebook as in a script, where it removes its temporary folders.

    To put a cell's number in labels, Beam would import its DataFrame API, which pandas 3 breaks.
    """
    module = beam.pipeline
    own = module.is_in_ipython, module.alter_label_if_ipython
    module.is_in_ipython = module.alter_label_if_ipython = _no
    try:
        yield
    finally:
        if _no not in own:  # or another thread's build puts Beam's own back
            module.is_in_ipython, module.alter_label_if_ipython = own


def _no(*_: Any) -> bool:
    return False


def new_pipeline(runner: Any, options: PipelineOptions) -> beam.Pipeline:
    """Returns a pipeline without its temporary folder, which a killed build would leave behind.

    Beam uses that folder only for transforms in other languages.
    """
    pipeline = beam.Pipeline(runner, options)
    os.rmdir(pipeline.local_tempdir)
    return pipeline


@contextmanager
def on_loopback() -> Iterator[None]:
    """Makes the servers that Beam starts during the block listen only on loopback.

    They serve local workers or receive a job's files. By default Beam listens on every interface.
    """
    worker_handlers.grpc = abstract_job_service.grpc = local_job_service.grpc = _Grpc()
    _ON_LOOPBACK.append(None)
    try:
        yield
    finally:
        _ON_LOOPBACK.pop()


class _Grpc:
    """Stands in for the module `grpc`, and differs from it only within `on_loopback`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(grpc, name)

    def server(self, *arguments: Any, **options: Any) -> Any:
        server = grpc.server(*arguments, **options)
        if _ON_LOOPBACK:
            add = server.add_insecure_port
            server.add_insecure_port = lambda address: add(address.replace("[::]", "localhost"))
        return server


class _WritersFirstRunner(fn_runner.FnApiRunner):
    """Runs each stage after the stages that write its input.

    Beam takes a side input from the first stage that has it, even one that only reads it. Its own
    order sometimes puts such a reader before the writer, and the side input is then empty.
    """

    def run_stages(self, context: Any, stages: list[Any]) -> Any:
        def buffers(stage: Any, urn: str) -> set[bytes]:
            return {each.spec.payload for each in stage.transforms if each.spec.urn == urn}

        written = {stage: buffers(stage, DATA_OUTPUT_URN) for stage in stages}
        read = {stage: buffers(stage, DATA_INPUT_URN) for stage in stages}
        writers = {stage: [w for w in stages if written[w] & read[stage]] for stage in stages}
        return super().run_stages(context, list(TopologicalSorter(writers).static_order()))


@cache
def hush_worker() -> None:
    """Keeps a Beam worker from printing tracebacks beside the launcher's message for bad data.

    A worker both prints and logs each task's failure. When it runs inside the launcher, its threads
    also print tracebacks when the failed job closes their connections.
    """

    def print_unless_packed(*texts: str, **options: Any) -> None:
        if not any(map(failures.is_packed, map(str, texts))):
            print(*texts, **options)

    def report_unless_hung_up(failure: threading.ExceptHookArgs) -> None:
        is_beams = getattr(failure.thread, "name", "").startswith(("run_worker_", "read_"))
        if not (is_beams and isinstance(failure.exc_value, grpc.RpcError)):
            report(failure)

    sdk_worker.print = print_unless_packed
    report, threading.excepthook = threading.excepthook, report_unless_hung_up


@lru_cache(4)
def local_options(arguments: tuple[str, ...], workers: int) -> CachedOptions:
    """Returns the options of a local pipeline, which all builds with the same flags share."""
    options = CachedOptions(list(arguments))
    options.view_as(DirectOptions).direct_num_workers = workers
    # Below this level, a worker process begins by logging every option, keys and all.
    options.view_as(WorkerOptions).default_sdk_harness_log_level = "WARNING"
    return options


def local_runner(options: PipelineOptions) -> fn_runner.FnApiRunner:
    """Returns Beam's FnApiRunner. DirectRunner would first download and start Prism."""
    encoded = JobServiceHandle.encode_pipeline_options(options.get_all_options())
    info = beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded)
    return _WritersFirstRunner(provision_info=fn_runner.ExtendedProvisionInfo(info))


def add_beam_flags(parser: argparse.ArgumentParser) -> list[str]:
    """Declares every flag that Beam knows, and returns their names."""
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)
    return list(parser._option_string_actions)


def process_options() -> dict[str, Any]:
    """Returns the job's flags as Beam set them in this worker, credentials included."""
    return store_options(FileSystems._pipeline_options)


@lru_cache(1)
def store_options(options: PipelineOptions | None) -> dict[str, Any]:
    """Returns the given flags, with each secret's name replaced by its value."""
    given = options.get_all_options(drop_default=True) if options else {}
    if "aws_credentials_secret_manager" in given:
        from apache_beam.io.aws.clients.client_options import get_client_kwargs

        found = get_client_kwargs(options, S3Options)
        for name in ("access_key_id", "secret_access_key", "session_token"):
            given[f"s3_{name}"] = given[f"aws_{name}"] = found[f"aws_{name}"]
    return given
