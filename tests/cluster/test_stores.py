import gzip
import io
import json
import os
import socket
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_jobs import build_dataset
from beam_jobs.build import main
from beam_jobs.output.folder import BuildFolder
from readers.errors import BuildError, UsageError
from tests import manual
from tests.building import Built
from tests.cluster import buckets
from tests.cluster.cases import CASES, GUIDE, Case, build, run, shards, verify
from tests.kinds import KINDS
from tfrecord_io import storage

pytestmark = pytest.mark.cluster

TABLE = CASES["table"]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_build_within_a_store_gives_the_same_bytes(case, bucket, inputs, expected, tmp_path):
    arguments = case.arguments(bucket.upload(inputs, "raw"), f"{bucket.url}/out")
    assert main([*arguments, "--scratch", f"{bucket.url}/scratch"]) == 0
    copy = bucket.download("out", tmp_path)
    assert shards(copy) == expected(case)
    verify(copy)
    assert not bucket.strays("out") and not bucket.names("scratch/")


def test_the_guide_builds_in_a_bucket_and_loads_from_it(seaweedfs, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    buckets.S3Bucket("my-bucket").upload(inputs, "raw")
    (loaded,) = manual.follow(GUIDE, "Build from and to S3 or GCS", "Load a dataset from a store")
    counts = np.bincount(loaded["y"])
    assert counts.sum() == 64 and counts.min() >= 20 and list(Path("cache").iterdir())


def test_folds_like_and_append_within_a_store(bucket, shop, tmp_path):
    kind, out = KINDS["vector"], f"{bucket.url}/out"
    kind.file(shop, range(30))
    raw = bucket.upload(shop.folder / "in", "raw")
    build_dataset(input=raw, output=f"{bucket.url}/folds", folds=2, quiet=True, **kind.options)
    build_dataset(input=raw, output=out, like=f"{bucket.url}/folds/fold-1", quiet=True)
    bucket.upload(Path(kind.file(shop, range(30, 40), "more/new")).parent, "raw")
    for _ in range(2):
        assert len(build_dataset(output=out, append=True, quiet=True).additions) == 1
    assert Built(bucket.download("out", tmp_path / "copy")).column("id") == list(range(40))
    assert not [name for name in bucket.names() if name.startswith("folds/shards-")]


def test_a_series_goes_on_within_a_store(bucket, shop, tmp_path):
    kind, out = KINDS["forecast"], f"{bucket.url}/out"
    old, new = kind.file(shop, range(20)), kind.file(shop, range(20, 22))
    build_dataset(input=old, output=out, splits="train=1", quiet=True, **kind.options)
    build_dataset(input=new, output=out, append=True, quiet=True)
    assert sorted(Built(bucket.download("out", tmp_path / "copy")).column("t")) == [*range(3, 65)]


def test_of_two_additions_in_a_store_the_later_fails(s3, shop):
    bucket = s3  # the other emulator has no conditions
    out, publish = f"{bucket.url}/out", BuildFolder.publish
    first, slow, quick = (shop.file(f"id\n{n}\n") for n in range(3))
    build_dataset(input=first, output=out, splits="train=1", quiet=True)

    def overtaken(folder, manifest):
        build("--input", quick, "--output", out, "--append")
        publish(folder, manifest)

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(BuildError, match="nothing was added"),
    ):
        patch.setattr(BuildFolder, "publish", overtaken)
        build_dataset(input=slow, output=out, append=True, quiet=True)
    assert Built(bucket.download("out", shop.folder / "copy")).column("id") == [0, 2]
    assert len({name.split("/")[1] for name in bucket.names("out/shards-")}) == 2


def test_one_build_can_span_both_stores(s3, gcs, inputs, expected, tmp_path):
    assert main(TABLE.arguments(s3.upload(inputs, "raw"), f"{gcs.url}/out/")) == 0
    assert shards(gcs.download("out", tmp_path)) == expected(TABLE)


def test_files_that_are_unpacked_or_read_from_their_end(bucket, inputs, tmp_path):
    """Both are larger than a chunk, so that one is spooled to scratch and the other is divided."""
    raw = tmp_path / "raw"
    raw.mkdir()
    (raw / "a.csv.gz").write_bytes(gzip.compress((inputs / "table.csv").read_bytes()))
    table = pa.table({"x": np.random.default_rng(0).random(5000), "y": np.arange(5000) % 3})
    pq.write_table(table, raw / "a.parquet", row_group_size=500)
    url = bucket.upload(raw, "raw [1] é+%20")
    for name in ("a.csv.gz", "a.parquet"):
        case = Case(name, "--label y --chunk-size 8KB --quiet")
        assert main(case.arguments(raw, tmp_path / name / "local")) == 0
        scratch = ["--scratch", f"{bucket.url}/scratch"]
        assert main([*case.arguments(url, tmp_path / name / "remote"), *scratch]) == 0
        assert shards(tmp_path / name / "remote") == shards(tmp_path / name / "local")


def test_a_file_larger_than_a_part_goes_up_and_comes_down_whole(bucket):
    data, url = np.random.default_rng(0).bytes(40 << 20), f"{bucket.url}/large"
    storage.write_bytes(url, data)
    assert bucket.get("large") == data
    with storage.open(url) as file:
        for start, size in ((0, 3), (30 << 20, 9 << 20), (len(data) - 5, 99), (len(data) + 1, 9)):
            file.seek(start)
            assert file.read(size) == data[start : start + size]
        file.seek(-7, io.SEEK_END)
        assert file.read() == data[-7:]


@pytest.mark.parametrize("size", [4, 20 << 20])
def test_an_upload_that_an_exception_cuts_short_leaves_the_earlier_object(bucket, size):
    bucket.put("file", b"earlier")
    with pytest.raises(ZeroDivisionError), storage.create(f"{bucket.url}/file") as file:
        file.write(bytes(size))
        raise ZeroDivisionError
    assert bucket.get("file") == b"earlier"


def test_a_conditional_write_leaves_the_earlier_object(s3):
    storage.write_new(f"{s3.url}/file", b"earlier")  # the other emulator has no conditions
    with pytest.raises(FileExistsError):
        storage.write_new(f"{s3.url}/file", b"later")
    assert s3.get("file") == b"earlier"


def test_a_large_packed_input_is_read_whole(s3, inputs, expected, tmp_path):
    s3.put(
        "raw/table.csv", gzip.compress((inputs / "table.csv").read_bytes()), ContentEncoding="gzip"
    )
    assert main(TABLE.arguments(f"{s3.url}/raw", tmp_path)) == 0
    assert shards(tmp_path) == expected(TABLE)


def test_a_folder_of_more_files_than_one_request_takes_is_listed_and_removed(s3):
    bucket = s3  # the other emulator has no pages
    keys = [f"many/{number:04}" for number in range(1010)]
    storage.read_each(lambda key: storage.write_bytes(f"{bucket.url}/{key}", b""), keys, bucket.url)
    bucket.put("many more/kept", b"")
    found = sorted(file.path for file in storage.walk(f"{bucket.url}/many"))
    assert found == [f"{bucket.url}/{key}" for key in keys]
    storage.remove_tree(f"{bucket.url}/many")
    assert bucket.names() == ["many more/kept"]


def test_removing_files_passes_over_those_already_gone(bucket):
    for key in ("a", "c", "kept"):
        bucket.put(key, b"")
    storage.remove(*(f"{bucket.url}/{key}" for key in "abc"))
    assert bucket.names() == ["kept"]


def test_a_dataset_is_replaced_only_on_request_and_only_by_a_whole_one(bucket, shop):
    output = f"{bucket.url}/out"
    scratch = type(bucket)()
    build_dataset(input=shop.file("x\n1\n2\n"), output=output, scratch=scratch.url)
    scratch.delete()
    bucket.put("out/notes.txt", b"the user's own")
    first = {key: bucket.get(key) for key in bucket.names()}

    second = shop.file("x\n3\n4\n5\n")
    with pytest.raises(UsageError, match="--overwrite"):
        build_dataset(input=second, output=output)
    with pytest.raises(BuildError, match="line 3"):
        build_dataset(input=shop.file("x,y\n1,2\n3\n"), output=output, overwrite=True)
    assert {key: bucket.get(key) for key in bucket.names()} == first

    build_dataset(input=second, output=output, overwrite=True)
    assert json.loads(bucket.get("out/manifest.json"))["accounting"]["written"] == 3
    assert bucket.strays("out") == {"notes.txt"}


def test_a_failed_request_is_never_a_file_to_skip(s3, inputs, tmp_path, monkeypatch):
    from botocore.client import BaseClient

    request = BaseClient._make_api_call

    def flaky(client, operation, arguments):
        if operation == "GetObject" and arguments["Key"].endswith("/7.csv"):
            raise ConnectionResetError("connection reset")
        return request(client, operation, arguments)

    pattern = s3.upload(inputs, "raw") + "/samples"
    monkeypatch.setattr(BaseClient, "_make_api_call", flaky)
    with pytest.raises(BuildError, match=r"/7\.csv failed: connection reset"):
        build_dataset(input=pattern, per_file=True, on_error="skip", output=tmp_path)


def test_worker_processes_get_keys_from_flags_and_no_log_or_file_does(
    s3, inputs, expected, tmp_path
):
    talkative = (
        "import logging, sys; logging.basicConfig(level='INFO'); "
        "from beam_jobs.build import main; sys.exit(main(sys.argv[1:]))"
    )
    flags = (
        f"--s3_endpoint_url={buckets.S3_ENDPOINT} --s3_access_key_id={buckets.ACCESS_KEY} "
        f"--s3_secret_access_key={buckets.SECRET_KEY} --direct_running_mode=multi_processing"
    )
    arguments = TABLE.arguments(s3.upload(inputs, "raw"), f"{s3.url}/out")
    bare = {name: value for name, value in os.environ.items() if "AWS_" not in name}
    log = run(
        [sys.executable, "-c", talkative, *arguments, *flags.split()],
        env=bare | {"AWS_EC2_METADATA_DISABLED": "true"},
    )
    assert shards(s3.download("out", tmp_path)) == expected(TABLE)
    written = log.encode() + b"".join(map(s3.get, s3.names("out/")))
    assert buckets.SECRET_KEY.encode() not in written
    assert buckets.ACCESS_KEY.encode() not in written


def test_a_wrong_key_is_reported_and_not_shown(s3, tmp_path):
    log = build(
        *TABLE.arguments(s3.url, tmp_path),
        f"--s3_access_key_id={buckets.ACCESS_KEY}",
        "--s3_secret_access_key=mistyped-secret",
        status=1,
    )
    assert f"{s3.url}/table.csv failed" in log and "credentials" in log
    assert "Traceback" not in log and "mistyped" not in log and buckets.ACCESS_KEY not in log


def test_a_missing_bucket_or_object_is_named(bucket, shop):
    with pytest.raises(BuildError, match=f"(?s){bucket.url}-not/out failed.*bucket's name"):
        shop.build("x\n1\n", output=f"{bucket.url}-not/out")
    with pytest.raises(BuildError, match=f"{bucket.url}/absent.csv is neither a file"):
        shop.build(input=f"{bucket.url}/absent.csv")


@pytest.mark.parametrize("scheme", ["s3", "gs"])
@pytest.mark.parametrize("is_silent", [True, False], ids=["silent", "refusing"])
def test_an_unreachable_store_is_given_up_on(scheme, is_silent, environment, tmp_path):
    """The process must end too, while a client is still trying."""
    impatient = (
        "import sys; from tfrecord_io.storage import object_store; "
        "assert object_store.PATIENCE < 50; object_store.PATIENCE = 3; "
        "from beam_jobs.build import main; sys.exit(main(sys.argv[1:]))"
    )
    with closing(socket.socket()) as dead:
        dead.bind(("127.0.0.1", 0))
        if is_silent:
            dead.listen()
        endpoint = "http://{}:{}".format(*dead.getsockname())
        log = run(
            [sys.executable, "-c", impatient, *TABLE.arguments(f"{scheme}://b", tmp_path / "out")],
            status=1,
            timeout=60,
            env=os.environ | {"AWS_ENDPOINT_URL": endpoint, "STORAGE_EMULATOR_HOST": endpoint},
        )
    assert f"{scheme}://b/table.csv" in log and "the endpoint" in log and "Traceback" not in log
    assert not (tmp_path / "out").exists()
