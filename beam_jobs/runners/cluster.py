"""Submits the job to any runner but the local one. Its workers may be on other machines."""

import atexit
import logging
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from apache_beam.options import pipeline_options as beams
from apache_beam.runners.runner import PipelineState

from beam_jobs.environment import environment
from beam_jobs.messages import tell
from beam_jobs.options.spec import Spec
from beam_jobs.runners import flink, staging
from beam_jobs.runners.beam_internals import new_pipeline, on_loopback
from beam_jobs.runners.failures import NotAwaited, without_beam_logs
from readers.errors import BuildError, UsageError
from tfrecord_io import storage
from tfrecord_io.storage import is_url

#: Milliseconds that an idle worker is kept. With Beam's 0, each stage installs and starts new ones.
#: Flink heeds it only inside the job server.
_WORKER_LINGERS = 60_000
_SECRETS = tuple(
    f"{service}_{name}"
    for service in ("s3", "aws")
    for name in ("access_key_id", "secret_access_key", "session_token")
)


class ClusterRunner:
    """Checks that workers elsewhere could run the job, submits it, and waits for it."""

    runs_here = False
    workers, tries_once = 0, False

    def __init__(self, options: beams.PipelineOptions, kind: str, spec: Spec) -> None:
        self.options = options
        self.is_dry_run = bool(options.view_as(beams.TestOptions).dry_run)
        #: Set while a job that can outlive this process is not known to have ended.
        self.may_be_running = False
        self._is_awaited = not options.view_as(beams.StandardOptions).no_wait_until_finish
        self.shuffles_rows = kind == "dataflow"  # partitioning/shuffle.py says why
        self._is_flink = kind == "flink"
        self._is_loopback = is_loopback(options, kind)
        self._outlives_us = not (
            self._is_loopback or (self._is_flink and flink.is_embedded(options))
        )
        if not self._is_loopback:
            check_paths(spec)
            _check_secrets(options)
        function = spec.traced_function
        if not self._is_awaited and (function or not self._outlives_us):
            needs = (
                "--preprocessing-fn takes two jobs"
                if function
                else "the job runs inside this process"
            )
            raise UsageError(f"--no_wait_until_finish would end this process, but {needs}.")
        if kind == "dataflow":
            storage.require("gs://")
        if self._is_flink:
            flink.set_defaults(options)
        portable, cloud = map(options.view_as, (beams.PortableOptions, beams.GoogleCloudOptions))
        portable.environment_cache_millis = portable.environment_cache_millis or _WORKER_LINGERS
        cloud.job_name = cloud.job_name or _job_name()
        self._libraries = {
            *staging.LIBRARIES,
            *(["tensorflow", "tensorflow-metadata"] if spec.fitting else ()),
            *(["tensorflow-transform"] if spec.fitting.preprocessing_fn else ()),
            *(["cloudpickle"] if spec.map or spec.fitting.preprocessing_fn else ()),
            *(["tokenizers"] if spec.tokenizers else ()),
            *(storage.require(path) for _, path in spec.paths() if is_url(path)),
        }

    @contextmanager
    def pipeline(self) -> Iterator[Any]:
        """Yields a pipeline, and submits it after the block. Waits, or raises NotAwaited."""
        temporary = tempfile.TemporaryDirectory(prefix="evenshard-", ignore_cleanup_errors=True)
        with without_beam_logs(), temporary as folder:
            options = deepcopy(self.options)
            if not self._is_loopback:
                setup = options.view_as(beams.SetupOptions)
                wheel = staging.pack(folder, self._libraries)
                setup.extra_packages = [*(setup.extra_packages or ()), wheel]
            try:
                variables = flink.prepare_server(options, folder) if self._is_flink else {}
                pipeline = new_pipeline(None, options)
            except (ValueError, ImportError, RuntimeError) as error:
                raise UsageError(str(error)) from None  # no such runner, option or jar
            yield pipeline
            with environment(**variables), on_loopback():
                self._await(self._submit(pipeline))

    def _submit(self, pipeline: Any) -> Any:
        self.may_be_running = self._outlives_us  # Ctrl-C may come as the job is being taken
        try:
            return pipeline.run()
        except Exception as error:
            self.may_be_running = False
            reason = str(error) or type(error).__name__
            raise BuildError(f"the job could not be submitted: {reason}") from error
        finally:
            # Beam stops its job server at exit, and logs a traceback for each connection that this
            # cuts. The server has started by now, and the last to register runs first.
            atexit.register(logging.getLogger("apache_beam").setLevel, logging.CRITICAL)

    def _await(self, result: Any) -> None:
        name = self.options.view_as(beams.GoogleCloudOptions).job_name
        if self.is_dry_run:
            tell("note", "the options and the job graph are valid. Nothing was submitted.")
            raise NotAwaited
        if self._outlives_us:
            tell("note", f"submitted {name}. The job keeps running if this process ends.")
        if not self._is_awaited:
            raise NotAwaited
        try:
            result.wait_until_finish()
        except Exception as error:
            if self._outlives_us and not _has_ended(result):
                raise BuildError(
                    f"contact with {name} was lost: {error}\n"
                    "If the job is still running, it will publish the dataset by itself."
                ) from error
            self.may_be_running = False
            raise
        self.may_be_running = False


def is_loopback(options: beams.PipelineOptions, kind: str) -> bool:
    """Returns whether the workers are threads of this process, by Beam's own rules."""
    if kind == "dataflow":
        return False
    if given := options.view_as(beams.PortableOptions).environment_type:
        return bool(given == "LOOPBACK")
    if kind == "spark":
        return bool(options.view_as(beams.SparkRunnerOptions).spark_master_url.startswith("local"))
    return kind == "prism" or (kind == "flink" and flink.is_embedded(options))


def check_paths(spec: Spec) -> None:
    for flag, path in spec.paths():
        if not is_url(path):
            raise UsageError(
                f"{flag} {path} is on this machine, which the runner's workers can't reach.\n"
                "Give a gs:// or s3:// URL."
            )
    if not (spec.destination.output or spec.destination.scratch):
        raise UsageError("the runner's workers need a shared working folder. Give --scratch a URL.")


def _check_secrets(options: beams.PipelineOptions) -> None:
    given = options.get_all_options(drop_default=True)
    if "aws_credentials_secret_manager" in given:  # the flags then hold names of secrets
        return
    if flag := next((flag for flag in _SECRETS if flag in given), None):
        raise UsageError(
            f"Beam would copy --{flag} into the job's description and the workers' logs.\n"
            "Give the workers a role, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in their "
            "environment."
        )


def _job_name() -> str:
    return time.strftime("evenshard-%Y%m%d-%H%M%S-", time.gmtime()) + uuid.uuid4().hex[:4]


def _has_ended(result: Any) -> bool:
    try:
        return bool(PipelineState.is_terminal(result.state))
    except Exception:  # to ask is a request too, and each runner's fails in its own way
        return False
