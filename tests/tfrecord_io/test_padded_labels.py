"""Padding in `y` is never a real class or token, unless a weight of 0 comes with it."""

import numpy as np
import pytest

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.test_steps import both_loaders, only_batch
from tests.tfrecord_io.texts import tokenized

FITTED = {"transform": {"path": "fitted", "vocabularies": {"target": "fitted/tokens.json"}}}
KINDS = {
    "integers": {},
    "floats": {"dtype": "float32"},
    "no pad token": {"tokenizer": {"pad_id": None}},
    "pads with its end token": {"tokenizer": {"pad_id": 2}},
    "fitted": FITTED,
    "fitted by the user's function": FITTED | {"options": {"preprocessing_fn": "own:fit"}},
    "step labels": {
        "classes": "abc",
        "label": {"feature": "all", "classes": ["a", "b", "c"], "steps": "target"},
    },
}


def pairs(folder, kind):
    keys = dict(KINDS[kind])
    features = {
        "source": feature("int64", [None], "source"),
        "target": feature(keys.pop("dtype", "int64"), [None], "target"),
        "all": feature("int64", role="label" if "label" in keys else "id"),
    }
    rows = [([5, 6, 7], [1, 0, 2], 0), ([5, 6], [1, 2], 0)]
    tokenizers = {"target": keys.pop("tokenizer")} if "tokenizer" in keys else {}
    return tokenized(folder, features, rows, tokenizers, **keys)


@pytest.mark.parametrize(
    ("kind", "arguments", "wanted"),
    [
        ("step labels", {}, -100),
        ("step labels", {"pad_value": 0}, -100),
        ("step labels", {"pad_value": -1}, -1),
        ("step labels", {"pad_last_batch": True, "batch_size": 2}, -100),
        ("step labels", {"sample_weight": True}, 0),
        ("integers", {}, -100),
        ("integers", {"pad_value": 0}, 0),
        ("floats", {}, 0),
        ("no pad token", {}, -100),
        ("no pad token", {"pad_value": 2}, -100),
        ("no pad token", {"pad_value": 11}, 11),
        ("pads with its end token", {}, -100),
        ("pads with its end token", {"sample_weight": True}, 2),
        ("pads with its end token", {"pad_value": {"target": 2}}, 2),
        ("fitted", {}, 0),
        ("fitted by the user's function", {}, -100),
    ],
)
def test_what_y_is_padded_with(tmp_path, kind, arguments, wanted):
    folder = pairs(tmp_path, kind)
    for loader in ("load", "batches"):
        assert only_batch(loader, folder, **arguments)[1] == [[1, 0, 2], [1, 2, wanted]]
    if "pad_last_batch" not in arguments:
        y = only_batch("batches", folder, pack=6, **arguments)[1]
        assert y == [[1, 0, 2, 1, 2, wanted]]


@pytest.mark.parametrize("weighs", [False, True])
@pytest.mark.parametrize(("kind", "pad_id"), [("fitted", 0), ("pads with its end token", 2)])
def test_the_decoders_input_is_never_padded_with_minus_100(tmp_path, kind, pad_id, weighs):
    folder = pairs(tmp_path, kind)
    arguments = {"teacher_forcing": True, "pad_value": {"target": -100}, "sample_weight": weighs}
    for loader in ("load", "batches"):
        (_, given), y, *_ = only_batch(loader, folder, **arguments)
        assert (given, y) == ([[1, 0], [1, pad_id]], [[0, 2], [2, -100]])
    x, y, *_ = only_batch("batches", folder, pack={"source": 5, "target": 4}, **arguments)
    assert (x["target"], y) == ([[1, 0, 1, pad_id]], [[0, 2, 2, -100]])


def lone(folder, lengths):
    rows = [
        {"tokens": [number + 1] * length, "id": number} for number, length in enumerate(lengths)
    ]
    features = {"tokens": feature("int64", [None]), "id": feature("int64", role="id")}
    return write_dataset(folder, features, {"train": rows}, indexed=True)


@both_loaders
def test_a_batch_of_one_token_examples_has_a_step_of_padding(tmp_path, loader):
    x, y = only_batch(loader, lone(tmp_path, [1, 1]), teacher_forcing=True)
    assert (x, y) == ([[0], [0]], [[-100], [-100]])


@pytest.mark.parametrize("multiple", [None, 4])
@pytest.mark.parametrize(("short", "long"), [(9, 40), (100, 60), (3, 1), (50, 1), (40, 0)])
def test_max_tokens_puts_one_token_examples_beside_longer_ones(tmp_path, short, long, multiple):
    folder = lone(tmp_path, [1] * short + [2 + n % 7 for n in range(long)])
    arguments = {"features": ["tokens", "id"], "pad_to_multiple_of": multiple}
    batches = tfrecord_io.batches(folder, max_tokens=32, teacher_forcing=True, **arguments)
    for _ in range(3):
        epoch = list(batches)
        assert sorted(np.concatenate([x["id"] for x, _ in epoch])) == list(range(short + long))
        assert all(0 < y.size <= 32 for _, y in epoch)
        if short < 4 * long:
            assert all((y != -100).any() for _, y in epoch)
