"""Flink settings for a batch job, since Beam's defaults are meant for streaming."""

import argparse
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    JobServerOptions,
    PipelineOptions,
)
from apache_beam.runners.portability.flink_runner import FlinkJarJobServer

from beam_jobs.messages import tell

#: Before Flink 2, its serializers look inside these packages, which Java 17 closes.
_OPENED = ("java.lang", "java.util", "java.util.concurrent.atomic", "java.nio")
#: Flink plans a job by recursion, and the default stack of 1 MB is too small for a long one.
_STACK = "-Xss16m"
#: The tries are as many as Dataflow makes. Flink's own default is never to try again.
_CONFIG = """\
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 3
jobmanager.bind-host: localhost
taskmanager.bind-host: localhost
rest.bind-address: localhost
"""
#: Beam's Java servers bind to the address that stands for every interface, whatever host they are
#: given. This program makes that address loopback, and starts the job server. Its first two
#: arguments are Beam's `-jar JAR`.
_ON_LOOPBACK = """\
import java.net.InetAddress;

class OnLoopback {
  public static void main(String[] args) throws Exception {
    var field = InetAddress.class.getDeclaredField("impl");
    field.setAccessible(true);
    var addresses = field.get(null);
    field = addresses.getClass().getDeclaredField("anyLocalAddress");
    field.setAccessible(true);
    field.set(addresses, InetAddress.getLoopbackAddress());
    var own = java.util.Arrays.copyOfRange(args, 2, args.length);
    org.apache.beam.runners.flink.FlinkJobServerDriver.main(own);
  }
}
"""


class FlinkBatchOptions(PipelineOptions):
    """Flags that only Beam's Java side declares, and that would be refused as unknown."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--execution_mode_for_batch")
        parser.add_argument("--max_bundle_size", type=int)


def is_embedded(options: PipelineOptions) -> bool:
    """Whether Flink runs inside the job server that the launcher starts."""
    return options.view_as(FlinkRunnerOptions).flink_master in ("[local]", "[auto]")


def prepare_server(options: PipelineOptions, folder: str) -> dict[str, str]:
    """Writes what an embedded Flink needs into `folder`, and returns its environment variables."""
    if not is_embedded(options):
        return {}
    server = options.view_as(JobServerOptions)
    flags = [f"-Djava.io.tmpdir={folder}", *server.job_server_jvm_properties]
    if _lacks_compiler(server.job_server_java_launcher):
        tell(
            "warning",
            "Flink will listen on every interface. Install a JDK to make it listen only on "
            "loopback.",
        )
    else:
        Path(program := f"{folder}/OnLoopback.java").write_text(_ON_LOOPBACK)
        beams = FlinkJarJobServer(options)
        jar = beams.local_jar(beams.path_to_jar(), server.jar_cache_dir)
        flags += ["--add-opens=java.base/java.net=ALL-UNNAMED", "-cp", jar, program]
    server.job_server_jvm_properties = flags
    Path(folder, "config.yaml").write_text(_CONFIG)  # Beam's flag for retries skips batch jobs
    return {"FLINK_CONF_DIR": os.environ.get("FLINK_CONF_DIR", folder)}


def _lacks_compiler(java: str) -> bool:
    """Returns whether this Java is only a runtime. If there is none, Beam will say so."""
    with suppress(OSError):
        modules = subprocess.run([java, "--list-modules"], capture_output=True).stdout
        return b"jdk.compiler" not in modules
    return False


def set_defaults(options: PipelineOptions) -> None:
    batch = options.view_as(FlinkBatchOptions)
    # Each operator's results are kept, so that a failure repeats one task and not the whole job.
    batch.execution_mode_for_batch = batch.execution_mode_for_batch or "BATCH_FORCED"
    # A job server would listen for anyone's jobs, and keep our wheel where workers can't read it.
    if not is_embedded(options):
        options.view_as(FlinkRunnerOptions).flink_submit_uber_jar = True
    server = options.view_as(JobServerOptions)
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    server.job_server_jvm_properties = [*opens, _STACK, *server.job_server_jvm_properties]
