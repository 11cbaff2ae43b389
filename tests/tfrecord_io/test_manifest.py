"""A manifest that was damaged or edited is refused with its cause, or loses no example."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_io
from tests.tfrecord_io.loading import flat, numbered
from tests.tfrecord_io.manifests import manifest_of
from tfrecord_io import DatasetError, Manifest
from tfrecord_io.__main__ import main

GONE = object()
SHARD = ("splits", "train", "shards", 0)
EXTRAS = {
    "lengths": {
        "tokens": {"least": 1, "median": 5, "p95": 9, "most": 9, "edges": [1, 10], "counts": [9]}
    },
    "missing": {"id": 0},
    "warnings": ["Look."],
    "rejects": None,
    "transform": {"path": "shards-0", "vocabularies": {"tokens": "tokens.json"}},
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """For each layout, a folder of nine examples and the contents of its manifest."""
    found = {}
    for layout, indexed in (("mixed", True), ("by-label", False)):
        folder = tmp_path_factory.mktemp(layout)
        numbered(folder, [6, 3], shards=2, layout=layout, indexed=indexed, **EXTRAS)
        (folder / "tokens.json").write_text(json.dumps(list("abcdefghij")))
        contents = json.loads(Manifest.from_json((folder / "manifest.json").read_text()).to_json())
        del contents["checksum"]
        found[layout] = folder, contents
    return found


def edited(folder, contents, *changes):
    """Writes the manifest with the value at each path of keys replaced, or GONE."""
    contents = deepcopy(contents)
    for (*outer, key), value in sorted(changes, key=lambda c: (len(c[0]), str(c[0])), reverse=True):
        if value is GONE:
            del reduce(getitem, outer, contents)[key]
        else:
            reduce(getitem, outer, contents)[key] = value
    (folder / "manifest.json").write_text(json.dumps(contents))
    return folder


def places(value, above=()):
    """The path of keys to everything within `value`."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*above, key)
            yield from places(value[key], (*above, key))


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (SHARD, GONE, 'gives "train" 9 examples, but its shards hold 4'),
        ((*SHARD, "examples"), 4, "its shards hold 8"),
        ((*SHARD, "examples"), 0, 'a shard of "train" has no examples'),
        ((*SHARD, "examples"), "5", r'splits.train.shards\[0\].examples can\'t be "5"'),
        ((*SHARD, "bytes"), -1, "bytes can't be -1"),
        ((*SHARD, "crc32c"), GONE, "crc32c is missing"),
        ((*SHARD, "path"), "shards-0/train-00001-of-00002.tfrecord", "lists a shard twice"),
        ((*SHARD, "path"), "\ud800", "is not Unicode"),
        ((*SHARD, "index"), "../other.index", "points outside its folder"),
        ((*SHARD, "label"), "c0", "doesn't suit shard_layout"),
        (("splits", "train", "label_counts", "c1"), 4, "its labels hold 10"),
        (("splits", "train", "round_size"), 2, "round_size that doesn't match its label counts"),
        (("accounting", "read"), 10, "its accounting leaves 10"),
        (("format_version",), 3, "Upgrade evenshard"),
        (("features", "tokens", "role"), "weight", 'weight "tokens" is not one number'),
        (("format_version",), GONE, "format_version can't be null"),
        (("training_split",), "val", "training_split is not among its splits"),
        (("compression",), "zstd", 'compression can\'t be "zstd"'),
        (("features", "tokens", "shape"), [2, None], "an axis other than the first"),
        (("features", "id", "shape"), [0, 2**40], "too large a shape"),
        (("features", "y", "dtype"), "string", "not a feature of class indices"),
        (("label",), None, '"y" is a label with no classes'),
        (("label", "classes", 1), GONE, "counts a label that is not in label.classes"),
        (("label", "steps"), "tags", "label.steps is not a feature"),
    ],
)
def test_a_fault_is_named(sound, keys, value, cause):
    folder = edited(*sound["mixed"], (keys, value))
    for opened in (tfrecord_io.info, tfrecord_io.load, tfrecord_io.batches, tfrecord_io.examples):
        with pytest.raises(DatasetError, match=f"manifest.json .*{cause}"):
            opened(folder)


def test_shards_under_each_other_s_labels_are_refused(tmp_path):
    file = numbered(tmp_path, [3, 3], layout="by-label", indexed=True) / "manifest.json"
    first, second = (*SHARD, "label"), (*SHARD[:-1], 1, "label")
    edited(tmp_path, json.loads(file.read_text()), (first, "c1"), (second, "c0"))
    with pytest.raises(DatasetError, match=r'00000-of.* has examples that are not of class "c1"'):
        tfrecord_io.batches(tmp_path, labels="c1")
    assert main(["verify", str(tmp_path)]) == 1


def test_an_editor_s_encoding_and_unknown_keys_change_nothing():
    manifest = manifest_of({"猫": 4, "dog": 2})
    contents = json.loads(manifest.to_json()) | {"added_later": [1]}
    text = json.dumps(contents, ensure_ascii=False, indent=2).replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert Manifest.from_json(text.encode(encoding)) == manifest


@given(st.data())
def test_any_bytes_give_a_manifest_or_an_error_that_names_it(data):
    text = manifest_of({"a": 4, "b": 2}).to_json().encode()
    start, cut = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from([0, 1, 9, 9999]))
    insert = data.draw(st.binary(max_size=4) | st.sampled_from([b"[" * 5000, b"9" * 5000, b"NaN"]))
    try:
        found = Manifest.from_json(text[:start] + insert + text[start + cut :], "the.json")
    except DatasetError as error:
        assert str(error).startswith("the.json ")
    else:
        assert Manifest.from_json(found.to_json()).to_json() == found.to_json()


WORDS = ["id", "tokens", "y", "c0", "c1", "train", "label", "target", "source", "by-label", "mixed"]
WORDS += ["gzip", "string", "float32", "float64", "shards-0", "tokens.json", "", ".", "x" * 300]
plain = st.none() | st.integers(0, 9) | st.sampled_from([*WORDS, 2**31 - 1, 2**63 - 1, "\udc80"])
values = st.just(GONE) | plain | st.lists(plain, max_size=3) | st.floats() | st.text(max_size=2)
values |= st.dictionaries(st.sampled_from(WORDS), plain, max_size=2)


@given(st.data())
def test_after_any_edits_an_epoch_is_whole_or_an_error_names_a_file(sound, data):
    folder, contents = sound[data.draw(st.sampled_from(sorted(sound)))]
    keys = st.sampled_from(list(places(contents)))
    changes = data.draw(st.dictionaries(keys, values, min_size=1, max_size=2))
    edited(folder, contents, *changes.items())
    statuses = [main([command, str(folder)]) for command in ("verify", "head", "inspect")]
    assert statuses[0] == 1 or statuses == [0, 0, 0]
    try:
        epoch = list(tfrecord_io.batches(folder, supervised=False, cache=folder / "cache"))
    except DatasetError as error:
        assert str(folder) in str(error) and statuses[0] == 1
    else:
        assert len(epoch) == 1 and {len(values) for values in epoch[0].values()} == {9}
        if not any(keys[0] == "features" for keys in changes):
            assert sorted(flat(batch["id"] for batch in epoch)) == list(range(9))
