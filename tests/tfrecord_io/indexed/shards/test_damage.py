"""A damaged shard, index or cache is an error that names the file, whichever way it is read."""

import json
import struct
import zlib
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_io
from tests.stock import feature, shard_paths, write_dataset
from tests.tfrecord_io.loading import flat, load_whole, numbered, tokens_of
from tfrecord_io import DatasetError
from tfrecord_io.dataset_files import read_index, read_manifest
from tfrecord_io.inspect.verify import problems

EVERY = [(number, tokens_of(number)) for number in range(9)]
KINDS = {
    "indexed": {"indexed": True},
    "no index": {},
    "gzip": {"indexed": True, "compression": "gzip"},
    "gzip with no index": {"compression": "gzip"},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        kind: numbered(tmp_path_factory.mktemp("data"), [6, 3], shards=2, **layout)
        for kind, layout in KINDS.items()
    }


def by_batches(folder, **arguments):
    batches = tfrecord_io.batches(folder, supervised=False, batch_size=1, **arguments)
    return sorted((batch["id"].item(), batch["tokens"][0].tolist()) for batch in batches)


def by_examples(folder, **arguments):
    return [(e["id"], e["tokens"].tolist()) for e in tfrecord_io.examples(folder, **arguments)]


def verified(folder):
    return "\n".join(problems(folder, read_manifest(folder)))


def index_of(shard):
    return shard.with_name(f"{shard.name}.index")


@contextmanager
def changed(file, data):
    sound = file.read_bytes()
    file.write_bytes(data)
    try:
        yield
    finally:
        file.write_bytes(sound)


@st.composite
def damaged(draw, data):
    """With a flipped bit, a run of zeros, a cut, or bytes taken out or added."""
    at, size = draw(st.integers(0, len(data) - 1)), draw(st.integers(1, 64))
    before, after = data[:at], data[at:]
    flipped = before + bytes([after[0] ^ 1 << size % 8]) + after[1:]
    zeroed = before + bytes(len(after[:size])) + after[size:]
    ways = [flipped, zeroed, before, before + after[size:], data + data[:size]]
    return draw(st.sampled_from([way for way in ways if way != data]))


readers = st.sampled_from([by_batches, by_examples])


@given(st.sampled_from(sorted(KINDS)), readers, st.data())
def test_any_damage_to_a_dataset_s_file_is_named(folders, tmp_path_factory, kind, read, data):
    folder, cache = folders[kind], tmp_path_factory.mktemp("cache")
    file = data.draw(st.sampled_from(sorted(folder.glob("shards-0/*"))))
    with changed(file, data.draw(damaged(file.read_bytes()))):
        with pytest.raises(DatasetError, match=f"{file} "):
            read(folder, cache=cache)
        assert {line.split()[0] for line in verified(folder).splitlines()} == {str(file)}
    assert read(folder, cache=cache) == EVERY  # the cache kept nothing of it


@given(st.sampled_from(sorted(KINDS.keys() - {"indexed"})), readers, st.data())
def test_any_damage_to_the_cache_is_named_and_deleting_mends_it(folders, kind, read, data):
    folder, cache = folders[kind], folders[kind] / "cache"
    read(folder, cache=cache)
    file = data.draw(st.sampled_from(sorted(f for f in cache.iterdir() if f.suffix != ".lock")))
    file.write_bytes(data.draw(damaged(file.read_bytes())))
    try:
        with pytest.raises(DatasetError, match=f"{file} .* delete it"):
            read(folder, cache=cache)
    finally:
        file.unlink()
    assert read(folder, cache=cache) == EVERY


@given(st.data())
def test_a_wrong_index_with_a_right_checksum_gives_no_wrong_example(folders, data):
    folder = folders["indexed"]
    file = index_of(shard_paths(folder)[1])
    checked = data.draw(damaged(file.read_bytes()[12:]))
    with changed(file, b"EVENSIDX" + struct.pack("<I", zlib.crc32(checked)) + checked):
        try:
            assert by_batches(folder, bucket_by_length=True) == EVERY
        except DatasetError as error:
            assert file.stem in str(error) and str(file) in verified(folder)


@pytest.mark.parametrize("array", ["offsets", "labels", "lengths"])
def test_verify_compares_the_index_with_the_records(folders, array):
    folder = folders["indexed"]
    file, shard = index_of(shard_paths(folder)[0]), read_manifest(folder).splits["train"].shards[0]
    index = read_index(str(file), shard)
    wrong = {
        "offsets": index.offsets + (np.arange(6) == 2),
        "labels": 1 - index.labels,
        "lengths": {"tokens": index.lengths["tokens"] + 1},
    }
    with changed(file, replace(index, **{array: wrong[array]}).to_bytes(shard.crc32c)):
        assert verified(folder).startswith(f"{file} has other {array}")


def test_verify_counts_each_of_an_example_s_labels(tmp_path):
    rows = [{"y": [0, 1]}, {"y": [1]}]
    features = {"y": feature("int64", [None], "label")}
    file = write_dataset(tmp_path, features, {"train": rows}, classes="ab") / "manifest.json"
    assert verified(tmp_path) == ""
    file.write_text(file.read_text().replace('"b": 2', '"b": 1'))
    assert verified(tmp_path) == f'{file} gives "train" 1 of "b", but it holds 2.'


@pytest.mark.parametrize("read", [by_batches, tfrecord_io.load])
def test_an_index_that_is_another_shard_s_is_named(tmp_path, read):
    first, second = map(index_of, shard_paths(numbered(tmp_path, [5000], shards=2, indexed=True)))
    first.write_bytes(second.read_bytes())
    with pytest.raises(DatasetError, match=f"{first} is not the index of the shard"):
        read(tmp_path)


def test_an_index_that_was_not_copied_is_made_again_but_not_for_streaming(tmp_path):
    folder = numbered(tmp_path, [5000], shards=2, indexed=True)
    wanted = tfrecord_io.batches(folder, features="id")[7][0].tolist()
    (file := index_of(shard_paths(folder)[0])).unlink()
    with pytest.warns(UserWarning, match=r"lacks \.index files"):
        assert tfrecord_io.batches(folder, features="id")[7][0].tolist() == wanted
    assert verified(folder) == f"{file} is missing."
    with pytest.raises(DatasetError, match=f"{file} is missing"):
        tfrecord_io.load(folder)


def test_a_shard_that_is_cut_during_a_run_is_named_with_its_record(folders):
    folder = folders["indexed"]
    batches = tfrecord_io.batches(folder, batch_size=2, shuffle=False)
    dataset = load_whole(folder, batch_size=2, indexed=True)
    shard = shard_paths(folder)[1]
    with changed(shard, shard.read_bytes()[:-1]):
        with pytest.raises(DatasetError, match=f"{shard} is truncated in record 4"):
            list(batches)
        with pytest.raises(tf.errors.OpError, match=f"{shard} is truncated in record 4"):
            list(dataset)


def test_a_run_outlasts_the_deletion_of_its_shards(tmp_path):
    batches = tfrecord_io.batches(numbered(tmp_path, [9], shards=2, indexed=True), features="id")
    for file in tmp_path.glob("shards-0/*"):
        file.unlink()
    assert sorted(flat(x.tolist() for x, _ in batches)) == list(range(9))


def test_a_manifest_that_moves_an_example_between_shards_is_refused(folders):
    for folder in (folders["indexed"], folders["no index"]):
        contents = json.loads((file := folder / "manifest.json").read_text())
        first, second = contents["splits"]["train"]["shards"]
        first["examples"], second["examples"] = second["examples"], first["examples"]
        with changed(file, json.dumps(contents).encode()):
            with pytest.raises(DatasetError, match="train-00000"):
                by_examples(folder)
            assert "has 5 records, and should have 4" in verified(folder)
