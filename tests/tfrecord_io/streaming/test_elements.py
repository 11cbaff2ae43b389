"""What an element holds."""

import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import numbered, reading_plainly


def only_batch(folder, **arguments):
    with reading_plainly():
        (batch,) = tfrecord_io.load(folder, shuffle=False, **arguments)
    return tf.nest.map_structure(
        lambda t: t.to_list() if isinstance(t, tf.RaggedTensor) else t.numpy().tolist(), batch
    )


def stored(folder, features, *rows, **more):
    rows = [dict(zip(features, row, strict=True)) for row in rows]
    return write_dataset(folder, features, {"train": rows}, **more)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    features = {
        "file": feature("string", role="path"),
        "time (s)": feature("float64"),
        "grid": feature("float32", [2, 2]),
        "n": feature("int64"),
        "y": feature("int64", role="label"),
    }
    rows = [("p", 1700000001.5, [1, 2, 3, 4], -(2**63), 2), ("", -0.1, [5, 6, 7, 8], 7, 0)]
    return stored(tmp_path_factory.mktemp("table"), features, *rows, classes="abc")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    features = {
        "source": feature("int64", [None], "source"),
        "target": feature("int64", [None], "target"),
        "weight": feature("float32"),
    }
    rows = [([5, 6, 7], [2, 8, 3], 1), ([9], [2, 0, 4, 5, 3], 2), ([1], [], 3)]
    return stored(tmp_path_factory.mktemp("pairs"), features, *rows)


def test_by_default_x_is_every_input_and_y_the_label(table):
    grids = [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    x = {"time (s)": [1700000001.5, -0.1], "grid": grids, "n": [-(2**63), 7]}
    assert only_batch(table) == (x, [2, 0])
    assert only_batch(table, supervised=False) == x | {"file": [b"p", b""], "y": [2, 0]}


def test_a_name_gives_a_tensor_and_a_list_gives_a_dict(table):
    assert only_batch(table, features="file") == ([b"p", b""], [2, 0])
    assert only_batch(table, features=["file"], one_hot=True) == (
        {"file": [b"p", b""]},
        [[0, 0, 1], [1, 0, 0]],
    )


def test_shapes_and_types_are_static(table, pairs):
    x, y = tfrecord_io.load(table, batch_size=2, drop_remainder=True, one_hot=True).element_spec
    assert x["grid"] == tf.TensorSpec([2, 2, 2]) and y == tf.TensorSpec([2, 3])
    assert x["time (s)"] == tf.TensorSpec([2], tf.float64)
    fixed = {"max_length": {"source": 4, "target": 6}, "pad_to": "max_length"}
    shifted = {"teacher_forcing": True, "sample_weight": True}
    for size, full in ((3, True), (None, False)):
        dataset = tfrecord_io.load(pairs, batch_size=3, drop_remainder=full, **fixed, **shifted)
        shapes = [spec.shape.as_list() for spec in tf.nest.flatten(dataset.element_spec)]
        assert shapes == [[size, 4], [size, 6], [size, 6], [size, 6]]


def test_with_no_label_and_no_target_an_element_is_x_alone(tmp_path):
    folder = stored(tmp_path, {"words": feature("string", [None])}, [["a", "b"]], [["c"]])
    assert only_batch(folder) == [[b"a", b"b"], [b"c", b""]]
    assert only_batch(folder, padding="pre", pad_value="?") == [[b"a", b"b"], [b"?", b"c"]]


def test_a_target_outranks_a_label(tmp_path):
    features = {
        "v": feature("float32"),
        "price": feature("float32", role="target"),
        "kind": feature("int64", role="label"),
    }
    assert only_batch(stored(tmp_path, features, (1, 2.5, 0), classes="a")) == ([1], [2.5])


def test_multi_label_is_multi_hot(tmp_path):
    features = {"v": feature("int64", [None]), "y": feature("int64", [None], "label")}
    rows = [([1], []), ([2], [0, 2]), ([3], []), ([4, 5], [1]), ([6], [])]
    folder = stored(tmp_path, features, *rows, classes="abc")
    _, y = only_batch(folder, max_length=1)
    assert y == [[0, 0, 0], [1, 0, 1], [0, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_a_sequence_of_float64_comes_back_exactly(tmp_path):
    features = {"s": feature("float64", [None, 2])}
    folder = stored(tmp_path, features, [[[16777217.0, 0.1], [1e300, -0.3]]], [[[1.5, 2.5]]])
    assert only_batch(folder, padding="pre", pad_value=0.1) == [
        [[16777217.0, 0.1], [1e300, -0.3]],
        [[0.1, 0.1], [1.5, 2.5]],
    ]


def test_a_pair_keeps_its_own_lengths_and_values_of_padding(pairs):
    assert only_batch(pairs, pad_value={"target": -1}, max_length={"target": 4}) == (
        [[5, 6, 7], [9, 0, 0], [1, 0, 0]],
        [[2, 8, 3, -1], [2, 0, 4, 5], [-1] * 4],
    )


def test_teacher_forcing_shifts_before_it_pads(pairs):
    (_, given), wanted, weights = only_batch(
        pairs, teacher_forcing=True, sample_weight=True, padding="pre", pad_value=-1
    )
    assert given == [[-1, -1, 2, 8], [2, 0, 4, 5], [-1] * 4]
    assert wanted == [[-1, -1, 8, 3], [0, 4, 5, 3], [-1] * 4]
    assert weights == [[0, 0, 1, 1], [1, 1, 1, 1], [0] * 4]


@pytest.mark.parametrize(
    ("side", "given", "wanted"), [("post", [2, 0], [0, 4]), ("pre", [4, 5], [5, 3])]
)
def test_teacher_forcing_shifts_before_it_truncates(pairs, side, given, wanted):
    x, y = only_batch(pairs, teacher_forcing=True, max_length=2, truncating=side, pad_to=None)
    assert (x[1], y) == ([[2, 8], given, []], [[8, 3], wanted, []])


def test_under_teacher_forcing_the_targets_length_and_mask_are_those_of_the_shifted_one(pairs):
    names = ["target_length", "target_mask"]
    (x, given), _ = only_batch(pairs, features=names, teacher_forcing=True)
    assert x["target_length"] == [2, 4, 0] and np.shape(x["target_mask"]) == np.shape(given)


def test_ragged(pairs):
    x, y, weights = only_batch(
        pairs, features=["source", "source_mask", "source_length"], pad_to=None, sample_weight=True
    )
    assert x["source"] == [[5, 6, 7], [9], [1]] and x["source_length"] == [3, 1, 1]
    assert x["source_mask"] == [[True] * 3, [True], [True]]
    assert (y, weights) == ([[2, 8, 3], [2, 0, 4, 5, 3], []], [[1] * 3, [1] * 5, []])


def test_a_stored_feature_outranks_a_length_of_the_same_name(tmp_path):
    features = {"s": feature("int64", [None]), "s_length": feature("float32")}
    assert only_batch(stored(tmp_path, features, ([1], 2.5)), features="s_length") == [2.5]


def test_info_gives_classes_and_weights_for_keras(tmp_path):
    found = tfrecord_io.info(numbered(tmp_path, [6, 2, 0]))
    assert found.classes == ["c0", "c1", "c2"] and found.splits["train"].examples == 8
    assert found.class_weights == pytest.approx({0: 2 / 3, 1: 2, 2: 1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "val"}, "Choose from 'train'"),
        ({"features": "gird"}, "Choose from 'file'"),
        ({"features": "n_mask"}, "features='n_mask'"),
        ({"batch_size": 0}, "1 or more"),
        ({"batch_size": 3, "drop_remainder": True}, "Give a smaller batch_size"),
        ({"host_index": 1}, "give 0 to 0"),
        ({"start_step": 2}, "needs repeat=True"),
        ({"repeat": 3}, "True, False"),
        ({"truncating": "left"}, "'pre', 'post'"),
        ({"max_length": {"n": 3}}, "max_length key='n'"),
        ({"teacher_forcing": True}, "target is a sequence"),
        ({"sample_weight": True, "supervised": False}, "needs supervised=True"),
        ({"bucket_by_length": True}, "needs a sequence"),
        ({"labels": "a"}, "--shard-layout by-label"),
        ({"label_mix": "equal"}, "--shard-layout by-label"),
        ({"device": "GPU:9"}, "finds only CPU:0"),
    ],
)
def test_an_argument_that_does_not_suit_is_refused_at_once(table, arguments, message):
    with pytest.raises(ValueError, match=message):
        tfrecord_io.load(table, **arguments)


def test_arguments_that_do_not_suit_a_pair_are_refused(pairs):
    with pytest.raises(ValueError, match="needs a label"):
        tfrecord_io.load(pairs, one_hot=True)
    with pytest.raises(ValueError, match="int64 can't hold it"):
        tfrecord_io.load(pairs, pad_value=np.nan)
    with pytest.raises(ValueError, match="no length for 'target'"):
        tfrecord_io.load(pairs, max_length={"source": 3}, pad_to="max_length")
