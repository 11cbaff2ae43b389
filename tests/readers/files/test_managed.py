"""Tables with a log, and the markers of Databricks jobs, on a disk and in a store."""

import json
import os

import pytest

import readers
from readers.errors import BuildError
from tests.readers.reading import options_for, read
from tfrecord_io import storage
from tfrecord_io.storage.object_store import ObjectStore
from tfrecord_io.storage.requests import Entry

LOGS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5e1f-77.metadata.json",
}
PATTERNS = [
    "lake/t",
    "lake",
    "lake/t/data/day=1",
    "lake/t/data/day=1/a.parquet",
    "lake/t/data/*/*.parquet",
    "lake/*/data/day=1/*.parquet",
    "lake/**/*.parquet",
]


class Bucket:
    """The requests of a store that listing needs. It counts them, and refuses those for `shut`."""

    def __init__(self):
        self.keys, self.requests, self.shut = [], 0, ()

    def head(self, bucket, key):
        self.requests += 1
        return Entry(key, 1, key, 0) if key in self.keys else None

    def list(self, bucket, prefix, is_shallow):
        self.requests += 1
        if prefix.startswith(self.shut):
            raise PermissionError("access denied")
        below = (key for key in self.keys if key.startswith(prefix))
        shown = (key for key in below if not (is_shallow and "/" in key[len(prefix) :]))
        return iter([Entry(key, 1, key, 0) for key in shown])


@pytest.fixture
def bucket(monkeypatch):
    bucket = Bucket()
    monkeypatch.setitem(storage._connections, "s3", ObjectStore(bucket))
    return bucket


def listed(pattern):
    return [path for group in readers.list_inputs(options_for(pattern)) for path in group.paths]


@pytest.mark.parametrize("kind", LOGS)
def test_a_table_is_refused_behind_any_pattern(save, bucket, kind):
    bucket.keys = [save(f"lake/t/{name}", "") for name in (LOGS[kind], "data/day=1/a.parquet")]
    for pattern in (*PATTERNS, *(f"s3://b/{each}" for each in PATTERNS)):
        with pytest.raises(BuildError, match=f"lake/t/ is an? {kind} table"):
            listed(pattern)


@pytest.mark.parametrize("kind", LOGS)
def test_a_table_that_a_wildcard_stands_for_is_refused_and_its_neighbour_is_not(save, bucket, kind):
    names = (f"t/{LOGS[kind]}", "t/a.parquet", "u/b.parquet", "u/metadata/notes.metadata.json")
    bucket.keys = [save(f"lake/{name}", "") for name in names]
    for start in ("", "s3://b/"):
        with pytest.raises(BuildError, match=f"lake/t/ is an? {kind} table"):
            listed(f"{start}lake/*/*.parquet")
        assert listed(f"{start}lake/*/b.parquet") == [f"{start}lake/u/b.parquet"]


def test_a_table_is_found_through_a_link_and_from_within(save, monkeypatch):
    save(f"t/{LOGS['Delta Lake']}", "")
    save("t/day=1/a.parquet", "")
    os.symlink("t/day=1", "link")
    with pytest.raises(BuildError, match="t/ is a Delta Lake table"):
        listed("link/*.parquet")
    monkeypatch.chdir("t/day=1")
    with pytest.raises(BuildError, match="t/ is a Delta Lake table"):
        listed("*.parquet")


def test_the_requests_do_not_grow_with_files_or_folders(bucket):
    counts = []
    for days in (2, 200):
        bucket.keys, bucket.requests = [f"a/t/{day}/0.parquet" for day in range(days)], 0
        assert len(listed("s3://b/a/t/*/*.parquet")) == days
        counts.append(bucket.requests)
    assert counts[0] == counts[1]


def test_folders_above_the_input_need_not_be_readable(bucket):
    bucket.keys, bucket.shut = ["a/t/0.parquet"], ("_", ".", "m", "a/_", "a/.", "a/m")
    assert listed("s3://b/a/t") == ["s3://b/a/t/0.parquet"]


@pytest.fixture
def job(save):
    """Writes a job's marker and its part, whose one row is the job's number; and maybe commits."""

    def job(number, commits=True, removed=(), name=None):
        name = name or f"part-00000-tid-{number}-0a1b-1-c000.csv"
        save(f"out/_started_{number}", "")
        save(f"out/{name}", f"x\n{number}\n")
        if commits:
            save(f"out/_committed_{number}", json.dumps({"added": [name], "removed": removed}))
        return name

    return job


@pytest.mark.parametrize("pattern", ["out", "out/*.csv", "*/part-{n}-*.csv"])
def test_only_the_files_that_databricks_committed_and_kept_are_read(save, job, pattern):
    failed = job(1, commits=False)
    job(3, removed=[job(2)])
    job(4)
    save("out/part-00000-tid-4-0a1b-2-c000.csv", "x\n44\n")  # a second try of the same task
    found = read(pattern)
    assert found.values["x"] == [3, 4] and f"{failed} are skipped" in found.warnings


def test_an_uncommitted_file_is_refused_by_its_own_name(job):
    failed, good = job(1, commits=False), job(2)
    assert read(f"out/{good}").values == {"x": [2]}
    with pytest.raises(BuildError, match="is not committed"):
        read(f"out/{failed}")


def test_a_file_that_may_be_a_failed_jobs_is_refused_until_that_is_cleared(job):
    job(1, commits=False, name="part-1.csv")
    job(2, name="part-2.csv")
    with pytest.raises(BuildError, match=r"_started_1 marks a job .* out/part-1\.csv may be"):
        read("out")
    for name in ("part-1.csv", "_started_1"):
        os.remove(f"out/{name}")
    assert read("out").values == {"x": [2]}


@pytest.mark.parametrize("pattern", ["out", "out/day=1/*.csv", "*/*/*.csv"])
def test_only_the_files_in_the_log_of_a_streaming_job_are_read(save, pattern):
    for log, parts in {"8": [3], "9.compact": [0, 1], "10": [2]}.items():
        entries = ({"path": f"s3a://b/out/day=1/part-{n}.csv", "action": "add"} for n in parts)
        save(f"out/_spark_metadata/{log}", "\n".join(["v1", *map(json.dumps, entries)]))
    for number in range(5):
        save(f"out/day=1/part-{number}.csv", f"x\n{number}\n")
    assert read(pattern).values["x"] == [0, 1, 2]
