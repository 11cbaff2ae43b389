"""The datasets in format_1/ stand for those that users have. Never build them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfrecord_io
from tests.tokenizer_files import PAD, ids
from tfrecord_io.__main__ import main

FOLDER = Path(__file__).parent / "format_1"
NAMES = sorted(path.name for path in FOLDER.iterdir())


def examples(name, key, loader="load"):
    """Every example as plain values, with None for NaN."""
    batches = getattr(tfrecord_io, loader)(FOLDER / name, "train", supervised=False, batch_size=1)
    rows = [
        {name: np.where(v != v, None, v)[0:1].tolist()[0] for name, v in batch.items()}
        for batch in (batches.as_numpy_iterator() if loader == "load" else batches)
    ]
    return sorted(rows, key=lambda row: row[key])


@pytest.mark.parametrize("name", NAMES)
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


def served(name, **raw):
    found = tfrecord_io.load_transform(FOLDER / name)(raw)
    return {key: values.numpy().tolist() for key, values in found.items()}


@pytest.mark.parametrize("loader", ["load", "batches"])
def test_an_addition_has_a_new_class_and_the_first_builds_scale(loader):
    # The first build had the sizes 0.5 and 2.5, and the addition 4.5 and 1.5.
    rows = [(1, -1, 0), (2, 1, 1), (3, 3, 2), (4, 0, 0)]
    assert [(r["id"], r["size"], r["y"]) for r in examples("appended", "id", loader)] == rows
    assert tfrecord_io.info(FOLDER / "appended").classes == ["no", "yes", "maybe"]
    assert served("appended", size=[3.5]) == {"size": [2]}


@pytest.mark.parametrize("loader", ["load", "batches"])
def test_texts_of_a_pretrained_tokenizer(loader):
    texts = [ids("a cat sat"), ids("new york ##er cat ##s"), ids("")]
    rows = examples("tokenized", "id", loader)
    assert [(row["text"], row["y"]) for row in rows] == list(zip(texts, [0, 1, 0], strict=True))
    assert served("tokenized", text=["A cat sat", ""])["text"] == [
        texts[0],
        [*texts[2], *[PAD] * 3],
    ]


@pytest.mark.parametrize("loader", ["load", "batches"])
def test_step_labels_of_words_whose_first_has_no_space(loader):
    # "a ba a" and "b", with the tokens " ", "a", "b", " a" and " b"; the classes are O and X.
    rows = [(row["source"], row["target"]) for row in examples("step_labels", "id", loader)]
    assert rows == [([1, 4, 1, 3], [1, 0, -100, 1]), ([2], [0])]
    assert served("step_labels", words=[["a", "ba", "a"]]) == {"source": [rows[0][0]]}


@pytest.mark.parametrize("flag", ["like", "append"])
def test_new_words_are_tokenised_as_the_stored_ones_were(shop, flag):
    old = shutil.copytree(FOLDER / "step_labels", shop.folder / "old")
    file = shop.file('{"id": 3, "words": ["b", "b"], "tags": ["O", "X"]}', "new.jsonl")
    flags = {"like": old} if flag == "like" else {"append": True, "output": old}
    built = shop.build(input=file, **flags)
    assert [row["source"] for row in built.rows() if row["id"] == 3] == [[2, 4]]
    assert served(built.folder, words=[["b", "b"]]) == {"source": [[2, 4]]}


@pytest.mark.parametrize("loader", ["load", "batches"])
def test_a_forecast_of_a_scaled_channel(loader):
    load, heat = 10 * np.arange(5) + 0.5, np.arange(5) % 2 + 0.5
    fitted = load[[0, 1, 1, 2, 2, 3]]  # the steps of the three sources
    steps = np.column_stack([(load - fitted.mean()) / fitted.std(), heat])
    rows = examples("forecast", "t", loader)
    assert [row["t"] for row in rows] == [2, 3, 4]
    assert np.allclose([row["source"] for row in rows], [steps[n : n + 2] for n in range(3)])
    assert np.allclose([row["target"] for row in rows], steps[2:, None, :1])
    assert np.allclose(served("forecast", load=[load[:2]], heat=[heat[:2]])["source"], [steps[:2]])


@pytest.mark.parametrize("loader", ["load", "batches"])
def test_a_stack_with_one_hot_channels_and_a_filled_gap(loader):
    rows = [(row["x"], row["y"]) for row in examples("one_hot", "id", loader)]
    assert rows == [([20, 1, 0], 0), ([40, 0, 1], 1), ([30, 1, 0], 0)]
    found = served("one_hot", age=[None, 7], town=["Rome", "Bern"])
    assert found == {"x": [[30, 0, 1], [7, 0, 0]]}


@pytest.mark.parametrize("name", ["table", "samples", "pairs"])
def test_the_indexed_loader_needs_no_index_and_gives_the_same(name, tmp_path):
    def rows(batches):
        return sorted(repr(sorted((k, v.tolist()) for k, v in b.items())) for b in batches)

    arguments = {"supervised": False, "batch_size": 1}
    streamed = tfrecord_io.load(FOLDER / name, **arguments).as_numpy_iterator()
    assert rows(tfrecord_io.batches(FOLDER / name, cache=tmp_path, **arguments)) == rows(streamed)
