"""Shards in memory are read through a mapping, which gives the same batches and the same errors."""

import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tfrecord_io
from tests.stock import shard_paths
from tests.tfrecord_io.loading import numbered, tokens_of
from tfrecord_io import DatasetError
from tfrecord_io.indexed.shards import kernels, mapped, reader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux maps shards.")

COUNT = 600
EVERY = [(number, tokens_of(number)) for number in range(COUNT)]

# A signal would end the tests' own process, so this runs in another.
DAMAGING = """
import os, sys, time, tfrecord_io

loader, folder, shard = sys.argv[1:]
arguments = {"batch_size": 100, "repeat": True, "features": "id"}
if loader == "load":
    arguments["indexed"] = True
batches, sound = getattr(tfrecord_io, loader)(folder, **arguments), open(shard, "rb").read()
for turn in range(24):
    running = iter(batches)
    for _ in range(50 + turn):
        next(running)
    assert shard in open("/proc/self/maps").read()
    time.sleep(turn % 4 / 4000)  # so that the threads that read ahead are at different places
    with open(shard, "r+b") as file:
        if turn % 3:
            file.truncate([0, len(sound) - 1][turn % 2])
        else:
            file.write(bytes(len(sound) // 2))
    try:
        for _ in range(10_000):
            next(running)
    except Exception as error:
        print(repr(f"{type(error).__name__}: {error}"))
    with open(shard, "r+b") as file:
        file.write(sound)
"""


@pytest.fixture
def folder(tmp_path):
    return numbered(tmp_path / "data", [400, 200], shards=3, indexed=True)


def opened(folder, **arguments):
    """Batches of which one epoch has been read."""
    batches = tfrecord_io.batches(folder, supervised=False, batch_size=150, **arguments)
    list(batches)
    return batches


def epoch(batches):
    rows = (zip(batch["id"], batch["tokens"], strict=True) for batch in batches)
    return sorted((int(i), ids[: len(tokens_of(i))].tolist()) for each in rows for i, ids in each)


def mappings(folder):
    return Path("/proc/self/maps").read_text().count(str(folder))


@pytest.mark.parametrize("loader", ["batches", pytest.param("load", marks=pytest.mark.slow)])
def test_a_shard_that_is_cut_or_overwritten_while_threads_read_it_is_an_error(folder, loader):
    shard = shard_paths(folder)[1]
    command = [sys.executable, "-c", DAMAGING, loader, folder, shard]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    errors = done.stdout.splitlines()
    assert len(errors) == 24
    for turn, error in enumerate(errors):
        fault = "is truncated" if turn % 3 else "has a wrong checksum"
        assert f"DatasetError: {shard} {fault} in record" in error


def test_mapped_shards_need_no_pread_and_are_unmapped_with_their_loader(folder, monkeypatch):
    batches = opened(folder)
    monkeypatch.delattr(kernels, "read_frames")
    assert epoch(batches) == EVERY and mappings(folder) == 3
    del batches
    gc.collect()
    assert mappings(folder) == 0


def test_the_plain_copies_of_gzipped_shards_are_mapped(tmp_path):
    folder = numbered(tmp_path / "data", [400, 200], shards=3, compression="gzip")
    batches = opened(folder, cache=tmp_path / "cache")
    assert epoch(batches) == EVERY and (mappings(folder), mappings(tmp_path / "cache")) == (0, 3)


def test_a_fork_and_a_pickle_read_what_their_parent_has_mapped(folder):
    batches = opened(folder)
    assert epoch(pickle.loads(pickle.dumps(batches))) == EVERY
    if not (child := os.fork()):
        try:
            del kernels.read_frames
            os._exit(epoch(batches[i] for i in range(len(batches))) != EVERY)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_cut_within_a_mapped_page_is_named_with_its_record(folder):
    batches, shard = opened(folder, shuffle=False), shard_paths(folder)[2]
    os.truncate(shard, shard.stat().st_size - 1)
    with pytest.raises(DatasetError, match=f"{shard} is truncated in record 200"):
        list(batches)


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (mapped, "_can_copy", lambda: False),
        (mapped, "_MOST_BYTES", 1000),
        (mapped, "_BYTES_FOR_A_READ", 8),
        (mapped, "_spare_mappings", lambda: 2),
        (reader, "_files_allowed", lambda _: 2),
        (reader, "_use_of_disk", iter(range(10**9)).__next__),
    ],
    ids=["refused", "large split", "large records", "many mappings", "many files", "cold"],
)
def test_shards_that_are_not_to_be_mapped_are_read_as_well(
    folder, monkeypatch, module, name, value
):
    monkeypatch.setattr(module, name, value)
    batches = opened(folder)
    assert epoch(batches) == EVERY and mappings(folder) == 0
