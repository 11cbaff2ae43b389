"""`load_transform` with no TensorFlow, against transformers and ids worked out by hand."""

import subprocess

import numpy as np
import pytest
from transformers import PreTrainedTokenizerFast

import tfrecord_io


@pytest.fixture(scope="module")
def definition(released):
    """A small tokenizer like BERT's, in which "a cat sat" is [1, 4, 5, 7, 2] and 3 pads."""
    return str(next(released.glob("tokenized/*/tokenizers/tokenizer-0.json")))


@pytest.fixture(scope="module")
def pairs(released, definition, tmp_path_factory):
    raw, root = tmp_path_factory.mktemp("pairs") / "pairs.csv", released.parents[1]
    raw.write_text("n,a,b\n1,a cat,sat\n")
    flags = [f"--tokenize=a+b={definition}", "--na-values=cats", "--splits=train=1", "--quiet"]
    build = [root / ".venv/bin/python", "-m", "beam_jobs.build", *flags]
    subprocess.run([*build, "--input", raw, "--output", raw.parent / "out"], check=True, cwd=root)
    return raw.parent / "out"


def test_texts_become_padded_arrays(released):
    transform = tfrecord_io.load_transform(released / "tokenized", padding="pre")
    found = transform({"text": ["A cat sat", None, b"cat", 31]})["text"]
    assert isinstance(found, np.ndarray) and found.dtype == np.int64
    assert found.tolist() == [[1, 4, 5, 7, 2], [3, 3, 3, 1, 2], [3, 3, 1, 5, 2], [3, 3, 1, 0, 2]]
    assert transform({"text": []})["text"].tolist() == []
    with pytest.raises(ValueError, match='"text" should be a batch of string'):
        transform({"text": "one text"})


def test_lists_of_words_may_differ_in_length(released):
    transform = tfrecord_io.load_transform(released / "step_labels", pad_value=9)
    found = transform({"words": [["a", "ba", "a"], ["b"], None]})["source"]
    assert found.tolist() == [[1, 4, 1, 3], [2, 9, 9, 9], [9] * 4]


@pytest.mark.parametrize("length", [6, 7, 20])
def test_two_texts_are_cleaned_joined_and_truncated(pairs, definition, length):
    a, b = ["A cat", "New Yorker cats sat", "a a a"], ["sat sat sat", "a", "a a a"]
    found = tfrecord_io.load_transform(pairs, max_length=length)(
        {"a": np.array([*a, "a"]), "b": [*b, " cats "]}
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=definition, pad_token="[PAD]")
    options = {"truncation": True, "max_length": length, "return_token_type_ids": True}
    wanted = tokenizer([*a, "a"], [*b, ""], padding=True, **options)
    assert found["text"].tolist() == wanted.input_ids
    assert found["text_second_start"].tolist() == [each.index(1) for each in wanted.token_type_ids]


def test_a_fitted_transform_says_that_it_needs_tensorflow(released):
    with pytest.raises(ModuleNotFoundError, match="one_hot needs tensorflow"):
        tfrecord_io.load_transform(released / "one_hot")
