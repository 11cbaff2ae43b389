"""Submission to Dataflow, as far as it can be tried without Google's service."""

import json
from contextlib import ExitStack

import numpy as np
import pytest

from tests.building import Built
from tests.cluster.cases import CASES, build, from_guide, shards, verify
from tests.cluster.dataflow import Service
from tests.cluster.servers import serving

pytestmark = pytest.mark.cluster

TABLE = CASES["table"]


def flags(url):
    return f"--runner=DataflowRunner --project=tests --region=r --temp_location={url}/temp".split()


def guides_command(gcs):
    return from_guide("Build on Dataflow", {"gs://my-bucket": gcs.url})


@pytest.fixture
def dataflow(gcs, tmp_path):
    """Starts the stand-in, and gives it with the flags that lead there."""

    def start(is_prompt=True):
        service = Service(gcs, tmp_path / "worker", is_prompt)
        port = stack.enter_context(serving(service.handler()))
        endpoint = f"--dataflow_endpoint=http://localhost:{port}"
        return service, [*flags(gcs.url), "--no_auth", endpoint]

    with ExitStack() as stack:
        yield start


def test_a_dry_run_checks_the_job_and_touches_nothing(gcs):
    arguments = TABLE.arguments(gcs.url, f"{gcs.url}/out")
    assert "Nothing was submitted" in build(*guides_command(gcs), "--no_auth", "--dry_run=True")
    assert not gcs.names()
    assert "project" in build(*arguments, "--runner=DataflowRunner", "--dry_run=True", status=2)


def test_the_job_publishes_after_the_launcher_has_gone(dataflow, gcs, inputs, expected, tmp_path):
    service, (*_, no_auth, endpoint) = dataflow(is_prompt=False)
    gcs.upload(inputs, "raw")
    build(*guides_command(gcs), no_auth, endpoint, "--no_wait_until_finish")
    assert "out/manifest.json" not in gcs.names()
    service.work()
    assert service.state == "JOB_STATE_DONE", service.log
    copy = gcs.download("out", tmp_path / "copy")
    assert shards(copy) == expected(TABLE) and not gcs.strays("out")
    verify(copy)


def test_the_graph_holds_no_list_of_files(dataflow, gcs, inputs):
    """Files are listed by a step, so a graph is made without a look at them."""
    service, there = dataflow(is_prompt=False)
    raw, sizes = gcs.upload(inputs, "raw"), []
    for pattern in ("samples/*/0.csv", "samples/*/*.csv"):
        flags = ("--input", f"{raw}/{pattern}", "--per-file", "--output", f"{gcs.url}/out")
        build(*flags, *there, "--no_wait_until_finish")
        sizes.append(len(service.staged("pipeline.pb")) + len(json.dumps(service.jobs[-1])))
    assert max(sizes) < 1e6 and np.ptp(sizes) < 2000


def test_a_transform_is_fitted_in_the_same_job(dataflow, gcs, inputs, tmp_path):
    service, there = dataflow()
    raw = gcs.upload(inputs, "raw")
    build("--input", f"{raw}/table.csv", "--normalize=x", "--output", f"{gcs.url}/out", *there)
    scores = Built(gcs.download("out", tmp_path / "copy")).column("x", "train")
    assert len(service.jobs) == 1
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=1e-5)


def test_bad_data_is_one_message(dataflow, gcs):
    _, there = dataflow()
    gcs.put("bad.csv", b"x,y\n1,2\n3\n")
    log = build("--input", f"{gcs.url}/bad.csv", "--output", f"{gcs.url}/out", *there, status=1)
    assert f"error: {gcs.url}/bad.csv line 3" in log and "Traceback" not in log
    assert not gcs.names("out/")
