"""Shifting, truncating and padding in both loaders, against plain lists."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import reading_plainly
from tfrecord_io.loading.options import Contents, Order
from tfrecord_io.streaming.elements import Parser

TOKENS = [[5, 6, -100, 8, 9, 10, 3], [], [7], [-100, 3], [4, 5, 6, 3], [9, 8, 7, 6, 3]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    features = {"tokens": feature("int64", [None]), "y": feature("int64", role="label")}
    rows = {"train": [{"tokens": tokens, "y": 0} for tokens in TOKENS]}
    return write_dataset(tmp_path_factory.mktemp("lone"), features, rows, classes="a")


def lists(batch):
    if isinstance(batch, dict):
        return {name: lists(values) for name, values in batch.items()}
    if hasattr(batch, "row_splits"):
        values, splits = np.asarray(batch.values).tolist(), np.asarray(batch.row_splits)
        return [values[start:stop] for start, stop in itertools.pairwise(splits)]
    return tuple(map(lists, batch)) if isinstance(batch, tuple) else np.asarray(batch).tolist()


def only_batch(loader, folder, **arguments):
    with reading_plainly():
        (batch,) = getattr(tfrecord_io, loader)(folder, shuffle=False, **arguments)
    return lists(batch)


def by_hand(padding, truncating, max_length, keep_last, start_id, pad_to, pad_to_multiple_of):
    """Truncates each sequence to one step more than `max_length`, and then shifts it."""
    rows = [[start_id] * (start_id is not None) + tokens for tokens in TOKENS]
    for row in rows:
        while max_length and len(row) > max_length + 1:
            del row[0 if truncating == "pre" else -2 if keep_last else -1]
    width = max(map(len, rows)) - 1
    while width % (pad_to_multiple_of or 1) and width != max_length:
        width += 1

    def padded(row):
        zeros = [0] * (width - len(row)) if pad_to else []
        return zeros + row if padding == "pre" else row + zeros

    x = {
        "tokens": [padded(row[:-1]) for row in rows],
        "tokens_mask": [padded([True for _ in row[:-1]]) for row in rows],
    }
    weights = [padded([token != -100 for token in row[1:]]) for row in rows]
    return x, [padded(row[1:]) for row in rows], weights


CHOICES = {
    "padding": ["post", "pre"],
    "truncating": ["post", "pre"],
    "max_length": [None, 1, 3, 7],
    "keep_last": [False, True],
    "start_id": [None, 0],
    "pad_to": ["longest", None],
    "pad_to_multiple_of": [None, 4],
}
EVERY = [dict(zip(CHOICES, each, strict=True)) for each in itertools.product(*CHOICES.values())]
VALID = [
    each
    for each in EVERY
    if (each["max_length"] or not each["keep_last"])
    and (each["pad_to"] or not each["pad_to_multiple_of"])
]


def test_a_lone_sequence_is_shifted_truncated_and_weighed(folder):
    manifest = tfrecord_io.info(folder).manifest
    path = folder / manifest.splits["train"].shards[0].path
    records = next(iter(tf.data.TFRecordDataset(str(path)).batch(len(TOKENS))))
    fixed = {"teacher_forcing": True, "sample_weight": True, "ignore_value": -100}
    fixed["features"] = ["tokens", "tokens_mask"]
    for arguments in VALID:
        wanted = by_hand(**arguments)
        assert only_batch("batches", folder, **fixed, **arguments) == wanted, arguments
        # Run eagerly, the parser is many times quicker than a traced `load`.
        parser = Parser(manifest, Contents(**fixed, **arguments), Order())
        assert lists(parser.parse(records)) == wanted, arguments


both_loaders = pytest.mark.parametrize("loader", ["load", "batches"])


@both_loaders
def test_a_pair_keeps_its_end_tokens_and_trains_its_first(tmp_path, loader):
    features = {name: feature("string", [None], name) for name in ("source", "target")}
    rows = [{"source": [*"abcd."], "target": [*"w?yz."]}, {"source": ["."], "target": ["."]}]
    folder = write_dataset(tmp_path, features, {"train": rows})
    arguments = {"teacher_forcing": True, "start_id": "^", "keep_last": True, "pad_value": "_"}
    arguments |= {"max_length": 3, "sample_weight": True, "ignore_value": "?"}
    (source, given), y, weights = only_batch(loader, folder, **arguments)
    found = [b"".join(row) for row in source + given + y]
    assert found == [b"ab.", b".__", b"^w?", b"^__", b"w?.", b".__"]
    assert weights == [[1, 0, 1], [1, 0, 0]]


@both_loaders
def test_a_step_with_a_missing_channel_has_no_weight(tmp_path, loader):
    rows = [{"signal": [[1, 2], [3, np.nan], [5, 6]]}]
    folder = write_dataset(tmp_path, {"signal": feature("float32", [None, 2])}, {"train": rows})
    arguments = {"teacher_forcing": True, "sample_weight": True, "ignore_value": np.nan}
    x, _, weights = only_batch(loader, folder, start_id=-1, pad_to_multiple_of=4, **arguments)
    assert np.array_equal(x, [[[-1, -1], [1, 2], [3, np.nan], [0, 0]]], equal_nan=True)
    assert weights == [[1, 0, 1, 0]]


@both_loaders
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start_id": 1}, "needs teacher_forcing=True"),
        ({"start_id": "<s>", "teacher_forcing": True}, "int64 can't hold it"),
        ({"start_id": [1], "teacher_forcing": True}, "a number or a string"),
        ({"ignore_value": -100}, "needs sample_weight=True"),
        ({"keep_last": True}, "needs max_length"),
        ({"pad_to_multiple_of": 0}, "1 or more"),
        ({"pad_to_multiple_of": 8, "pad_to": None}, "needs pad_to='longest'"),
        ({"pad_to_multiple_of": 8, "pad_to": "max_length", "max_length": 9}, "multiple of it"),
        ({"pad_to_multiple_of": 8, "features": "y"}, "needs a sequence"),
        ({"teacher_forcing": True, "features": "y"}, "one sequence in `features`"),
    ],
)
def test_an_argument_that_could_have_no_effect_is_refused(folder, loader, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(tfrecord_io, loader)(folder, **arguments)
