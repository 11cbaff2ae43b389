"""The datasets in format_1/ stand for those that users have. Never build them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import tfrecord_io
from tfrecord_io.__main__ import main

FOLDER = Path(__file__).parent / "format_1"


def examples(name, key):
    """Every example as plain values, with None for NaN."""
    batches = tfrecord_io.load(FOLDER / name, "train", supervised=False, batch_size=1)
    rows = [
        {name: np.where(v != v, None, v)[0:1].tolist()[0] for name, v in batch.items()}
        for batch in batches.as_numpy_iterator()
    ]
    return sorted(rows, key=lambda row: row[key])


@pytest.mark.parametrize("name", ["table", "samples", "pairs"])
@pytest.mark.parametrize("command", ["verify", "inspect", "head"])
def test_every_command_takes_it(command, name):
    assert main([command, str(FOLDER / name)]) == 0


def test_a_balanced_table_with_every_type_and_a_reject():
    names = ("id", "count", "price", "stamp", "name", "box", "words", "y")
    rows = [
        (1, -(2**62), 1.5, 1700000001.5, "Zoë".encode(), [[1, 2], [3, 4]], [b"a", b"b"], 0),
        (2, 0, None, 1700000002.25, b"", [[5, 6], [7, 8]], [], 0),
        *[(3, 7, -2.25, None, b"007", [[9, 10], [11, 12]], [b"c"], 1)] * 2,
    ]
    assert examples("table", "id") == [dict(zip(names, row, strict=True)) for row in rows]
    info = tfrecord_io.info(FOLDER / "table")
    assert info.classes == ["no", "yes"]
    assert json.loads((FOLDER / "table" / info.manifest.rejects).read_text())["line"] == 4


def test_gzip_sequences_in_shards_by_label():
    assert examples("samples", "name") == [
        {"name": b"a", "label": 1, "sequence": [[1, 0.5], [2, 1.5]]},
        {"name": b"b", "label": 0, "sequence": [[3, 2.5]]},
        {"name": b"c", "label": 0, "sequence": [[4, 3.5], [5, 4.5], [6, 5.5]]},
    ]
    assert tfrecord_io.info(FOLDER / "samples").features["sequence"].channels == ("x", "z")
    ((_, labels),) = tfrecord_io.load(FOLDER / "samples", "train", labels=["run"])
    assert labels.numpy().tolist() == [0, 0]


def test_multi_label_pairs_and_their_transform():
    assert examples("pairs", "size") == [
        {"source": [2, 5, 4, 4, 3], "target": [2, 4, 4, 5, 3], "size": -1, "tags": [1, 1]},
        {"source": [2, 4, 3], "target": [2, 5, 4, 3], "size": 1, "tags": [0, 1]},
    ]
    assert tfrecord_io.info(FOLDER / "pairs").vocabularies["target"][4:] == ["好", "你"]
    served = tfrecord_io.load_transform(FOLDER / "pairs")({"en": ["a c"], "size": [4]})
    assert served["source"].numpy().tolist() == [[2, 4, 1, 3]] and served["size"] == 2


@pytest.mark.parametrize("name", ["table", "samples", "pairs"])
def test_the_indexed_loader_needs_no_index_and_gives_the_same(name, tmp_path):
    def rows(batches):
        return sorted(repr(sorted((k, v.tolist()) for k, v in b.items())) for b in batches)

    arguments = {"supervised": False, "batch_size": 1}
    streamed = tfrecord_io.load(FOLDER / name, **arguments).as_numpy_iterator()
    assert rows(tfrecord_io.batches(FOLDER / name, cache=tmp_path, **arguments)) == rows(streamed)
