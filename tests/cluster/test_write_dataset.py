"""WriteDataset on runners that listen on every interface."""

import apache_beam as beam
import pytest

from beam_jobs import WriteDataset
from beam_jobs.sink.batching import Batcher
from tests.cluster import flink
from tests.cluster.cases import verify
from tests.cluster.test_flink import cluster  # noqa: F401
from tests.pipelines import OPTIONS, check_promises, rows_of

pytestmark = pytest.mark.cluster

_OPENED = ("lang", "util", "util.concurrent.atomic", "nio")
#: What docs/pipelines.md tells a user to set.
FLINK = [
    "--execution_mode_for_batch=BATCH_FORCED",
    "--environment_cache_millis=60000",
    *(f"--job_server_jvm_properties=--add-opens=java.base/java.{n}=ALL-UNNAMED" for n in _OPENED),
]


def write(flags, output):
    with beam.Pipeline(argv=flags) as pipeline:
        _ = rows_of(pipeline) | WriteDataset(output=output, **OPTIONS)


def test_a_bundle_that_flink_tries_again_counts_once(tmp_path, monkeypatch):
    finish, failed = Batcher.finish, []

    def fail_once(batcher):
        spilled = finish(batcher)
        if spilled and not failed:
            failed.append(spilled)
            raise RuntimeError("the worker died")
        return spilled

    monkeypatch.setattr(Batcher, "finish", fail_once)  # workers are threads of this process
    (tmp_path / "config.yaml").write_text("restart-strategy.type: fixed-delay\n")
    monkeypatch.setenv("FLINK_CONF_DIR", str(tmp_path))
    write([*flink.flags("[local]"), *FLINK], tmp_path / "out")
    assert failed
    check_promises(tmp_path / "out")


def test_a_flink_cluster_publishes_to_a_store(cluster, s3, tmp_path):  # noqa: F811
    write([*cluster, *FLINK, "--flink_submit_uber_jar"], f"{s3.url}/out")
    assert not s3.strays("out")
    copy = s3.download("out", tmp_path / "copy")
    check_promises(copy)
    verify(copy)


def test_local_workers_in_processes_of_their_own(tmp_path):
    mode = "--runner=FnApiRunner --direct_running_mode=multi_processing --direct_num_workers=2"
    write(mode.split(), tmp_path)
    check_promises(tmp_path)
