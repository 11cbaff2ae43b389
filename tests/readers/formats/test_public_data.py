"""Real files, held against counts from the standard library."""

import json
from collections import Counter

import numpy as np
import pytest

from tests.readers.reading import WHOLE, read


@pytest.mark.parametrize("name", ["JapaneseVowels_TRAIN.ts", "JapaneseVowels_TEST.ts"])
def test_japanese_vowels_match_their_truth(public_data, name):
    folder = public_data / "japanese_vowels"
    truth = json.loads((folder / "truth.json").read_text())[name]
    found = read(folder / name, chunk_sizes=[50_000, WHOLE])
    assert found.columns["sequence"].shape == (None, 12)
    assert Counter(map(str, found.values["label"])) == truth["label_counts"]
    samples = [np.reshape(flat, (-1, 12)) for flat in found.values["sequence"]]
    lengths = list(map(len, samples))
    assert {"min": min(lengths), "max": max(lengths), "sum": sum(lengths)} == truth["length"]
    assert np.concatenate(samples)[:, 0].sum() == pytest.approx(truth["sum_channel_0"])


@pytest.mark.parametrize("number", range(7))
def test_tfx_files_match_their_truth(public_data, number):
    folder = public_data / "tfrecord_tfx"
    name, truth = list(json.loads((folder / "truth.json").read_text())["files"].items())[number]
    found = read(folder / name, chunk_sizes=[400_000])
    assert len(found.lines) == truth["records"]
    assert len(found.columns) == len(truth["features"])
    for key, expected in truth["features"].items():
        name = key.removeprefix("feature_lists/")
        rows, column = found.values[name], found.columns[name]
        values = [value for row in rows for value in row] if column.shape else rows
        values = [value for value in values if value is not None]
        if column.dtype == "string":
            values = [len(text.encode() if isinstance(text, str) else text) for text in values]
        assert len(values) == expected["values"]
        assert sum(values) == pytest.approx(expected["sum"], rel=1e-12)


@pytest.mark.parametrize("name", ["wnut17train.conll", "emerging.dev.conll"])
def test_wnut17_matches_its_truth(public_data, name):
    truth = json.loads((public_data / "wnut17/truth.json").read_text())[name]
    found = read(public_data / "wnut17" / name, chunk_sizes=[50_000, WHOLE])
    assert len(found.lines) == truth["sentences"]
    assert sum(map(len, found.values["c0"])) == truth["tokens"]
    assert Counter(tag for tags in found.values["c1"] for tag in tags) == truth["tags"]
