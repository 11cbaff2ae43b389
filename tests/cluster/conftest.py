import json
import os
import socket
import sys
from functools import cache

import pytest

from beam_jobs.build import main
from tests.cluster import buckets, cases
from tests.cluster.servers import running, tool, wait_until


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("cluster") and [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("These tests need a private network. Run them with .ci/cluster.", pytrace=False)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    cases.write_inputs(folder)
    return folder


@pytest.fixture(scope="session")
def expected(inputs, tmp_path_factory):
    """The shards of a case, as the default runner writes them from and to the local disk."""

    @cache
    def shards_of(case):
        output = tmp_path_factory.mktemp("expected")
        assert main([*case.arguments(inputs, output), "--quiet"]) == 0
        return cases.shards(output)

    return shards_of


@pytest.fixture(scope="session")
def environment():
    """Points every client, here and in each child process, at the stores on loopback."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", buckets.S3_ENDPOINT)
        patch.setenv("AWS_ACCESS_KEY_ID", buckets.ACCESS_KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", buckets.SECRET_KEY)
        patch.setenv("STORAGE_EMULATOR_HOST", buckets.GCS_ENDPOINT)
        patch.setenv("CLOUDSDK_CONFIG", os.devnull)  # or the developer's own login would be found
        yield


@pytest.fixture(scope="session")
def seaweedfs(environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    keys = {"accessKey": buckets.ACCESS_KEY, "secretKey": buckets.SECRET_KEY}
    user = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    flags = (
        "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.max=1000 "
        f"-master.volumeSizeLimitMB=64 -s3 -s3.port={buckets.S3_PORT} -s3.config=users.json "
        "-s3.localSocket=s3.sock -filer.localSocket=filer.sock"
    )
    with running([tool("seaweedfs/bin/weed"), "server", *flags.split()], folder, buckets.S3_PORT):
        wait_until(lambda: "added volume server" in (folder / "log").read_text(), "its volumes")
        yield


@pytest.fixture(scope="session")
def emulator(environment, tmp_path_factory):
    flags = f"start --host=127.0.0.1 --port={buckets.GCS_PORT} --in-memory"
    command = [sys.executable, "-m", "gcp_storage_emulator", *flags.split()]
    folder = tmp_path_factory.mktemp("emulator")
    with running(command, folder, buckets.GCS_PORT, PYTHONPATH=str(tool("emulator"))):
        yield


@pytest.fixture
def s3(seaweedfs):
    return buckets.S3Bucket()


@pytest.fixture
def gcs(emulator):
    return buckets.GcsBucket()


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    return request.getfixturevalue(request.param)
