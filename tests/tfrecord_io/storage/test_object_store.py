"""The stores' real clients against a mock on loopback, which fails as test servers never do."""

import gc
import gzip
import io
import os
import random
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pytest

import readers
from beam_jobs import UsageError
from beam_jobs.output.folder import BuildFolder
from readers.scratch import Scratch
from tests.cluster.servers import serving
from tests.readers.reading import options_for
from tests.tfrecord_io.storage.mock_store import MockStore, Stored
from tfrecord_io import storage
from tfrecord_io.manifest import Manifest
from tfrecord_io.storage import gcs, streams

DATA = random.Random(0).randbytes(600_000)
TEXT = b"".join(b"%d,a\n" % number for number in range(5000))
PART = 256 << 10  # the least that GCS takes


@pytest.fixture(scope="module", autouse=True)
def endpoint():
    with serving(MockStore) as port, pytest.MonkeyPatch.context() as patch:
        url = f"http://127.0.0.1:{port}"
        patch.setenv("STORAGE_EMULATOR_HOST", url)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_REQUEST_PAYER", "requester")
        keys = {"s3_access_key_id": "key", "s3_secret_access_key": "secret"}
        storage.configure({"s3_endpoint_url": url, "s3_region_name": "us-east-1", **keys})
        yield
        storage.configure({})


@pytest.fixture(params=["s3", "gs"])
def url(request, monkeypatch):
    MockStore.reset()
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(streams, "PART", PART)
    monkeypatch.setattr(gcs, "PART", PART)
    return f"{request.param}://b"


@pytest.mark.parametrize("faults", [["cut"] * 3, ["throttle"] * 5, ["cut", "throttle", "cut"]])
def test_a_response_that_is_cut_short_or_throttled_is_tried_again(url, faults):
    MockStore.objects["a"] = Stored(DATA)
    MockStore.faults.extend(faults)
    assert storage.read_listed(storage.status(f"{url}/a")) == DATA
    MockStore.faults.extend(faults)
    assert storage.read_range(f"{url}/a", 1000, 400_000) == DATA[1000:401_000]
    assert not MockStore.faults


@pytest.mark.parametrize("url", ["s3"], indirect=True)
def test_a_response_that_is_always_cut_short_is_the_stores_fault(url):
    MockStore.objects["a"] = Stored(DATA)
    MockStore.faults.extend(["cut"] * 20)
    with pytest.raises(storage.StoreError, match="s3://b/a failed"):
        storage.read_bytes(f"{url}/a")


@pytest.mark.parametrize("size", [9, len(DATA)])
def test_an_upload_that_is_throttled_is_tried_again(url, size):
    MockStore.faults.extend(["refuse"] * 2)
    storage.write_bytes(f"{url}/a", DATA[:size])
    assert MockStore.objects["a"].data == DATA[:size] and not MockStore.faults


@pytest.mark.parametrize("url", ["s3"], indirect=True)
def test_a_boto3_that_is_too_old_to_write_is_named(url, monkeypatch):
    config = storage.file_system(url).requests._client.meta.config
    monkeypatch.delattr(config, "request_checksum_calculation")
    with pytest.raises(storage.StoreError, match=r"needs boto3 1\.36 or later"):
        storage.write_bytes(f"{url}/a", b"")


def test_a_packed_object_gives_its_real_content(url):
    packed = gzip.compress(TEXT)
    MockStore.objects |= {"a.csv": Stored(packed, "gzip"), "plain.csv": Stored(TEXT)}
    path = f"{url}/a.csv"
    assert storage.is_packed(path) and not storage.is_packed(f"{url}/plain.csv")
    assert storage.read_listed(storage.status(path)) == storage.read_bytes(path) == TEXT
    for start in (0, 7, len(packed) + 5):
        assert storage.read_range(path, start, 20) == TEXT[start : start + 20]
    with storage.open(path) as file:
        assert file.seek(-9, io.SEEK_END) == len(TEXT) - 9 and file.read() == TEXT[-9:]


@pytest.mark.parametrize("times", [1, 2])
def test_a_packed_gz_file_is_still_a_gz_file(url, times):
    packed = gzip.compress(TEXT)
    MockStore.objects["a.gz"] = Stored(gzip.compress(packed) if times == 2 else packed, "gzip")
    assert storage.read_bytes(f"{url}/a.gz") == packed


def test_packing_that_cannot_be_undone_is_named(url):
    MockStore.objects |= {"a": Stored(TEXT, "br"), "b": Stored(gzip.compress(TEXT)[:99], "gzip")}
    with pytest.raises(storage.StoreError, match="Content-Encoding: br"):
        storage.read_bytes(f"{url}/a")
    with pytest.raises(OSError, match="Content-Encoding: gzip, and can't be unpacked"):
        storage.read_bytes(f"{url}/b")


def test_a_change_of_content_is_told_from_one_of_metadata(url):
    MockStore.objects["raw/a"] = Stored(b"one")
    (listed,) = storage.walk(f"{url}/raw")
    MockStore.objects["raw/a"].year = 2021
    assert storage.status(listed.path) == listed and storage.read_listed(listed) == b"one"
    assert time.gmtime(storage.last_written(f"{url}/raw")).tm_year == 2021
    MockStore.objects["raw/a"] = Stored(b"two")  # with the size and time that were listed
    assert storage.status(listed.path) != listed and storage.read_listed(listed) is None


@pytest.mark.parametrize("size", [2 * PART, len(DATA)])
def test_a_large_file_goes_up_while_it_is_written(url, size):
    with storage.create(f"{url}/a") as file:
        file.write(DATA[: PART + 1])
        assert MockStore.uploads == {"a": DATA[:PART]} and not MockStore.objects
        file.write(DATA[PART + 1 : size])
    assert MockStore.objects["a"].data == DATA[:size] and not MockStore.uploads


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_upload_that_is_cut_short_publishes_nothing(url, is_killed):
    file = storage.create(f"{url}/a")
    file.write(DATA)
    if not is_killed:
        with pytest.raises(ZeroDivisionError), file:
            raise ZeroDivisionError
        assert url.startswith("gs") or not MockStore.uploads  # S3 charges for the parts
    del file
    gc.collect()
    assert not MockStore.objects


def test_arrow_writes_to_an_upload(url):
    table, scratch = pa.table({"x": range(100_000)}), Scratch(url)
    assert scratch.load(scratch.spill(table)) == table


def test_a_large_gz_input_streams_to_scratch_and_needs_no_disk(url, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no disk"))
    text = TEXT * 30
    MockStore.objects["a.csv.gz"] = Stored(gzip.compress(text))
    options = options_for(f"{url}/a.csv.gz", chunk_size=PART)
    (files,) = readers.list_inputs(options)
    chunks = list(readers.split_into_chunks(files, options, Scratch(f"{url}/scratch")))
    assert [one.data for name, one in MockStore.objects.items() if "scratch" in name] == [text]
    assert len(chunks) == sum(method == "PUT" for method, *_ in MockStore.requests) == 4


@pytest.mark.parametrize("url", ["s3"], indirect=True)
def test_a_directory_bucket_in_which_the_requester_pays(url):
    storage.check_reachable([f"{url}/raw/*.csv"])
    storage.write_bytes(f"{url}/raw/a.csv", DATA)
    assert [storage.read_listed(found) for found in storage.walk(f"{url}/raw")] == [DATA]
    storage.remove_tree(f"{url}/raw")
    assert not MockStore.objects
    assert {headers["x-amz-request-payer"] for *_, headers in MockStore.requests} == {"requester"}


def test_of_two_builds_into_a_new_folder_the_second_to_publish_fails(url):
    text = (Path(__file__).parents[2] / "format_1/samples/manifest.json").read_text()
    old = Manifest.from_json(text, "manifest.json").paths()
    builds = [BuildFolder.new(f"{url}/out", None, False, overwrite=False) for _ in range(2)]
    first, second = (
        Manifest.from_json(text.replace(next(iter(old)).split("/")[0], f"shards-{one.build}"), "")
        for one in builds
    )
    builds[0].publish(first)
    with pytest.raises(UsageError, match="another build published"):
        builds[1].publish(second)
    builds[0].publish(first)  # as a runner may do again
    assert MockStore.objects["out/manifest.json"].data == first.to_json().encode()


def test_an_object_is_replaced_only_if_it_is_as_it_was_listed(url):
    storage.write_bytes(f"{url}/a", b"first")
    listed = storage.status(f"{url}/a")
    storage.write_over(listed, b"second")
    with pytest.raises(FileExistsError):
        storage.write_over(listed, b"third")
    assert storage.read_bytes(f"{url}/a") == b"second"
