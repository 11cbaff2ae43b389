"""What this job needs of Flink, where Beam's defaults suit a stream."""

import argparse
import os
from pathlib import Path

from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    JobServerOptions,
    PipelineOptions,
)

#: Before Flink 2, its serializers look inside these packages, which Java 17 closes.
_OPENED = ("java.lang", "java.util", "java.util.concurrent.atomic", "java.nio")
#: As often as Dataflow tries a bundle again. Flink's own default is never.
_RESTARTS = "restart-strategy.type: fixed-delay\nrestart-strategy.fixed-delay.attempts: 3\n"


class FlinkBatchOptions(PipelineOptions):
    """Flags that only Beam's Java side declares, and that would be refused as unknown."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--execution_mode_for_batch")
        parser.add_argument("--max_bundle_size", type=int)


def is_embedded(options: PipelineOptions) -> bool:
    """Whether Flink runs inside the job server that the launcher starts."""
    return options.view_as(FlinkRunnerOptions).flink_master in ("[local]", "[auto]")


def variables(folder: str) -> dict[str, str]:
    """Returns the job server's variables, which set retries. Beam's flag skips batch jobs."""
    Path(folder, "config.yaml").write_text(_RESTARTS)
    return {"FLINK_CONF_DIR": os.environ.get("FLINK_CONF_DIR", folder)}


def set_defaults(options: PipelineOptions, is_loopback: bool) -> None:
    batch = options.view_as(FlinkBatchOptions)
    # Each operator's results are kept, so that a failure repeats one task and not the whole job.
    batch.execution_mode_for_batch = batch.execution_mode_for_batch or "BATCH_FORCED"
    # A job server would keep our wheel in a folder of this machine, for workers to read there.
    if not is_embedded(options) and not is_loopback:
        options.view_as(FlinkRunnerOptions).flink_submit_uber_jar = True
    server = options.view_as(JobServerOptions)
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    server.job_server_jvm_properties = [*opens, *server.job_server_jvm_properties]
