"""Gzipped and remote shards are copied once, and a dataset with no index is indexed."""

import errno
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfrecord_io
from tests.cluster.servers import serving
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import column, flat, load_whole, numbered
from tests.tfrecord_io.storage.mock_store import MockStore, Stored
from tfrecord_io import DatasetError, storage
from tfrecord_io.__main__ import main
from tfrecord_io.indexed.shards import cache, reader


def ids(folder, **arguments):
    return flat(x.tolist() for x, _ in tfrecord_io.batches(folder, features="id", **arguments))


@pytest.fixture
def reads(monkeypatch):
    """The names of the shards that have been read from end to end."""
    found, unpacking = [], cache.unpacking
    watched = lambda path, *more: found.append(path) or unpacking(path, *more)  # noqa: E731
    monkeypatch.setattr(cache, "unpacking", watched)
    return found


@pytest.mark.parametrize("layout", [{}, {"compression": "gzip"}])
def test_loaders_that_start_together_read_each_shard_once(tmp_path, reads, layout):
    wanted = ids(numbered(tmp_path / "plain", [20, 9], shards=5, indexed=True))
    folder = numbered(tmp_path / "data", [20, 9], shards=5, **layout)
    # A lock belongs to an open file, so threads contend for it just as processes do.
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: ids(folder, cache=tmp_path / "new/cache"), range(5)))
    assert found == [wanted] * 5 and len(reads) == len(set(reads)) == 5


def test_a_cache_on_a_disk_with_no_locks_serves_loaders_that_start_together(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    folder = numbered(tmp_path / "data", [20, 9], shards=5, compression="gzip")
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: sorted(ids(folder, cache=tmp_path / "cache")), range(4))
    assert list(found) == [list(range(29))] * 4 and not list(tmp_path.rglob("*.partial"))


def test_one_cache_serves_a_rebuild_and_outlasts_a_copy_that_was_broken_off(tmp_path):
    for count in (5, 6):
        folder = numbered(tmp_path / "data", [count], compression="gzip")
        assert sorted(ids(folder, cache=tmp_path / "cache")) == list(range(count))
    for copy in tmp_path.glob("cache/*.tfrecord"):
        copy.rename(f"{copy}.partial")
    assert sorted(ids(folder, cache=tmp_path / "cache")) == list(range(6))


def test_equal_bytes_under_another_schema_get_an_index_of_their_own(tmp_path):
    rows = {"train": [{"x": [1, 2]}]}
    for shape, length in (([None], 2), ([None, 2], 1), ([2], 2)):
        write_dataset(tmp_path, {"x": feature("int64", shape)}, rows)
        assert len(tfrecord_io.examples(tmp_path, cache=tmp_path / "cache")[0]["x"]) == length
    assert len(list(tmp_path.glob("cache/*.index"))) == 3


def test_a_cache_that_is_needed_or_can_t_be_written_is_asked_for(tmp_path):
    folder = numbered(tmp_path, [5], compression="gzip")
    with pytest.raises(ValueError, match=r"gzipped. Give a local folder"):
        ids(folder)
    with pytest.raises(DatasetError, match=r"can't be written: .* Give another cache"):
        ids(folder, cache=folder / "manifest.json")


def test_more_shards_than_may_stay_open_are_all_read(tmp_path, monkeypatch):
    folder = numbered(tmp_path, [20, 9], shards=6, indexed=True)
    wanted = ids(folder)
    monkeypatch.setattr(reader, "_files_allowed", lambda _: 2)
    assert ids(folder) == wanted


@pytest.fixture
def store(monkeypatch):
    with serving(MockStore) as port:
        MockStore.reset()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", url := f"http://127.0.0.1:{port}")
        monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
        keys = {"s3_access_key_id": "key", "s3_secret_access_key": "secret"}
        storage.configure({"s3_endpoint_url": url, "s3_region_name": "us-east-1", **keys})
        yield MockStore
        storage.configure({})


@pytest.mark.parametrize("url", ["s3://b/out", "gs://b/out"])
def test_a_store_is_read_once_through_the_cache(tmp_path, store, url):
    folder = numbered(tmp_path / "out", [20, 9], shards=2, indexed=True)
    for file in [folder / "manifest.json", *folder.glob("shards-0/*")]:
        store.objects[str(file.relative_to(tmp_path))] = Stored(file.read_bytes())
    assert [main([command, url]) for command in ("inspect", "head", "verify")] == [0, 0, 0]
    with pytest.raises(ValueError, match=r"remote. Give a local folder"):
        ids(url)
    arguments = {"cache": tmp_path / "cache", "batch_size": 8}
    assert ids(url, **arguments) == ids(folder)
    store.requests.clear()
    assert flat(column(load_whole(url, indexed=True, **arguments))) == ids(folder)
    assert tfrecord_io.steps_per_epoch(url, indexed=True, **arguments) == 4
    assert store.requests and not [path for _, path, _ in store.requests if "shards-0" in path]
