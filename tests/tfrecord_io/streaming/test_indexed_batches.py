"""Both loaders give equal elements for equal examples, and `decode` means the same in each."""

from itertools import islice

import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import column, load_whole, numbered
from tfrecord_io.streaming import indexed_batches

FEATURES = {
    "source": feature("int64", [None], "source"),
    "target": feature("int64", [None], "target"),
    "signal": feature("float32", [None, 2]),
    "words": feature("string", [None]),
    "price": feature("float64"),
    "blob": feature("string"),
    "tags": feature("int64", [None], "label"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rows = [
        {
            "source": range(1, i % 5 + 1),
            "target": range(i, i + i % 4 + 1),
            "signal": np.full((i % 3, 2), i / 2),
            "words": ["w" * i] * (i % 2),
            "price": i / 3,
            "blob": bytes(range(1, i % 6 + 2)),
            "tags": sorted({i % 3, i % 2}),
        }
        for i in range(11)
    ]
    folder = tmp_path_factory.mktemp("both")
    return write_dataset(folder, FEATURES, {"train": rows}, classes="abc", shards=2, indexed=True)


def plain(dataset):
    def lists(tensor):
        return tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else tensor.numpy().tolist()

    return [tf.nest.map_structure(lists, batch) for batch in dataset]


def sound(blob):
    return tf.io.decode_raw(blob, tf.uint8)


@pytest.mark.parametrize(
    "arguments",
    [
        {"supervised": False, "padding": "pre", "pad_value": {"signal": -1, "words": "-"}},
        {"supervised": False, "pad_to": None, "max_length": 2, "truncating": "pre"},
        {"teacher_forcing": True, "sample_weight": True, "max_length": 2, "pad_to": "max_length"},
        {"features": ["signal_mask", "words_length", "tags"], "drop_remainder": True},
        {"features": ["blob", "blob_length", "source"], "decode": {"blob": sound}},
        {"decode": {"source": lambda ids: ids[::2]}, "sample_weight": True, "padding": "pre"},
    ],
)
def test_equal_examples_give_equal_elements(folder, arguments):
    streamed, indexed = (
        tfrecord_io.load(folder, batch_size=4, shuffle=False, indexed=on, **arguments)
        for on in (False, True)
    )
    assert streamed.element_spec == indexed.element_spec and len(streamed) == len(indexed)
    assert plain(streamed) == plain(indexed)


@pytest.mark.parametrize("indexed", [False, True])
def test_filler_has_no_weight_at_any_step(folder, indexed):
    arguments = {"sample_weight": True, "pad_last_batch": True, "indexed": indexed}
    found = plain(tfrecord_io.load(folder, batch_size=4, decode={"source": tf.abs}, **arguments))
    assert sum(np.sum(weights) for *_, weights in found) == sum(i % 4 + 1 for i in range(11))
    assert len(found[-1][0]) == 4 and not any(found[-1][2][-1])


def test_indexed_gives_the_epochs_of_batches(tmp_path):
    folder = numbered(tmp_path / "data", [14, 9], compression="gzip")
    arguments = {"batch_size": 4, "label_mix": "equal", "num_hosts": 2, "host_index": 1}
    arguments |= {"cache": tmp_path / "cache", "initial_epoch": 1}
    batches = tfrecord_io.batches(folder, supervised=False, **arguments)
    epochs = [[batch["id"].tolist() for batch in batches] for _ in range(2)]
    dataset = load_whole(folder, indexed=True, **arguments)
    assert [column(dataset), column(dataset)] == epochs
    assert tfrecord_io.steps_per_epoch(folder, indexed=True, **arguments) == len(dataset) == 2
    resumed = load_whole(folder, indexed=True, repeat=True, start_step=1, **arguments)
    assert column(resumed.take(3)) == (epochs[0] + epochs[1])[1:]


def test_a_call_into_python_makes_several_batches_and_the_last_call_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(indexed_batches, "_MOST_ARRAYS", 8)  # four batches of x and y
    folder = numbered(tmp_path, [14, 9], indexed=True)
    arguments = {"features": "tokens", "batch_size": 4, "repeat": True, "start_step": 1}
    batches = islice(tfrecord_io.batches(folder, **arguments), 14)
    found = plain(tfrecord_io.load(folder, indexed=True, **arguments).take(14))
    assert found == [(x.tolist(), y.tolist()) for x, y in batches]


def test_decoded_values_are_padded_and_a_caption_s_length_crops_no_image(folder):
    def square(blob):
        if tf.strings.length(blob) > 2:  # a plain `if`, as Dataset.map allows
            blob = tf.strings.substr(blob, 0, 3)
        return tf.tile(sound(blob)[:, None], [1, tf.strings.length(blob)])

    arguments = {"batch_size": 3, "shuffle": False, "max_length": 2, "padding": "pre"}
    (images, _), *_ = plain(
        tfrecord_io.load(folder, features="blob", decode={"blob": square}, **arguments)
    )
    assert images[1] == [[0, 0, 0], [1, 1, 0], [2, 2, 0]] and images[2][2] == [3, 3, 3]
    alone = load_whole(folder, features="blob", decode={"blob": sound}, **arguments)
    assert plain(alone)[0] == [[0, 1], [1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"decode": sound}, "dict of feature name to function"),
        ({"decode": {"blobs": sound}}, "Choose from"),
        ({"features": "blob", "decode": {"blob": tf.io.decode_image}}, "known rank"),
        ({"features": "blob_mask", "decode": {"blob": tf.strings.length}}, "returns a scalar"),
        ({"cache": "folder"}, "needs indexed=True"),
        ({"pad_last_batch": True, "drop_remainder": True}, "Give only one"),
    ],
)
def test_a_wrong_argument_is_refused(folder, arguments, message):
    with pytest.raises(ValueError, match=message):
        tfrecord_io.load(folder, **arguments)
