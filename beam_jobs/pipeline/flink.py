"""What this job needs of Flink, where Beam's defaults suit a stream."""

import argparse

from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    JobServerOptions,
    PipelineOptions,
)

#: Before Flink 2, its serializers look inside these packages, which Java 17 closes.
_OPENED = ("java.lang", "java.util", "java.util.concurrent.atomic", "java.nio")


class FlinkBatchOptions(PipelineOptions):
    """Flags that only Beam's Java side declares, and that would be refused as unknown."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--number_of_execution_retries", type=int)
        parser.add_argument("--execution_retry_delay", type=int)
        parser.add_argument("--execution_mode_for_batch")
        parser.add_argument("--flink_conf_dir")
        parser.add_argument("--max_bundle_size", type=int)


def is_embedded(options: PipelineOptions) -> bool:
    """Whether Flink runs inside the job server that the launcher starts."""
    return options.view_as(FlinkRunnerOptions).flink_master in ("[local]", "[auto]")


def set_defaults(options: PipelineOptions, is_loopback: bool) -> None:
    batch = options.view_as(FlinkBatchOptions)
    if batch.number_of_execution_retries is None:
        batch.number_of_execution_retries = 3  # as on Dataflow; Flink's own default is none
    # Each step's results are kept, so that a failure repeats one task and not the whole job.
    batch.execution_mode_for_batch = batch.execution_mode_for_batch or "BATCH_FORCED"
    # A job server would keep our wheel in a folder of this machine, for workers to read there.
    if not is_embedded(options) and not is_loopback:
        options.view_as(FlinkRunnerOptions).flink_submit_uber_jar = True
    server = options.view_as(JobServerOptions)
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    server.job_server_jvm_properties = [*opens, *server.job_server_jvm_properties]
