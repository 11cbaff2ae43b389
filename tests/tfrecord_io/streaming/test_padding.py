import itertools
from collections import namedtuple

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import reading_plainly
from tfrecord_io import load, padded_batch

SIDES = list(itertools.product(["pre", "post"], repeat=2))


def dataset_of(sequences):
    flat = np.concatenate(sequences)
    rows = tf.RaggedTensor.from_row_lengths(flat, list(map(len, sequences)))
    return tf.data.Dataset.from_tensor_slices(rows)


@pytest.mark.slow
@pytest.mark.parametrize(("padding", "truncating"), SIDES)
@settings(max_examples=6)
@given(
    lengths=st.lists(st.integers(0, 7), min_size=2, max_size=9),
    step=st.sampled_from([(), (2,), (2, 3)]),
    limit=st.none() | st.integers(1, 9),
    fixed=st.booleans(),
    value=st.sampled_from([0, -1]),
)
def test_padding_equals_keras(
    tmp_path_factory, padding, truncating, lengths, step, limit, fixed, value
):
    rng = np.random.default_rng(0)
    sequences = [rng.integers(-1, 9, (length, *step)) for length in lengths]
    sides = {"padding": padding, "truncating": truncating}
    pad_to = "max_length" if fixed and limit else "longest"
    arguments = sides | {"max_length": limit, "pad_value": value, "pad_to": pad_to}
    features, rows = {"s": feature("int64", [None, *step])}, [{"s": s} for s in sequences]
    folder = write_dataset(tmp_path_factory.mktemp("pad"), features, {"train": rows})
    names = ["s", "s_mask", "s_length"]
    with reading_plainly():
        loaded = load(folder, features=names, batch_size=4, shuffle=False, **arguments)
    batched = padded_batch(dataset_of(sequences), 4, **arguments)
    for start, x, alone in zip(range(0, len(rows), 4), loaded, batched, strict=True):
        part = sequences[start : start + 4]
        width = limit if pad_to == "max_length" else min(limit or 99, max(map(len, part)))
        mask = keras.utils.pad_sequences([[1] * len(s) for s in part], width, bool, **sides)
        # Keras takes the shape of a step from the first sequence that has one.
        some = [np.zeros((1, *step))] if width else []
        wanted = keras.utils.pad_sequences([*part, *some], width, value=value, **sides)[: len(part)]
        wanted = wanted.reshape(len(part), width, *step)
        assert np.array_equal(x["s"], wanted) and np.array_equal(alone, wanted)
        assert np.array_equal(x["s_mask"], mask) and np.array_equal(x["s_length"], mask.sum(1))


def test_a_zero_in_the_data_is_not_padding(shop):
    built = shop.build_whole("s\n4 0 6\n9\n", type={"s": "list:int64"})
    (x,) = load(built.folder, features=["s", "s_mask"], padding="pre").as_numpy_iterator()
    assert sorted(zip(x["s"].tolist(), x["s_mask"].tolist(), strict=True)) == [
        ([0, 0, 9], [0, 0, 1]),
        ([4, 0, 6], [1, 1, 1]),
    ]


def test_padded_batch_pads_every_sequence_of_a_nest():
    Pair = namedtuple("Pair", "words fixed")

    def element(n):
        words = tf.as_string(tf.range(n))
        return {"pair": Pair(words, [n, n]), "flags": tf.fill([n], True)}, tf.ones([3 - n, 2]), n

    dataset = tf.data.Dataset.range(1, 4).map(element)
    fills = ({"pair": Pair("-", 0), "flags": 0}, np.nan, 0)
    batches = padded_batch(dataset, 2, padding="pre", pad_value=fills, drop_remainder=True)
    ((x, steps, n),) = batches.as_numpy_iterator()
    assert len(batches) == 1 and batches.element_spec[1].shape == [2, None, 2]
    assert x["pair"].words.tolist() == [[b"-", b"0"], [b"0", b"1"]]
    assert x["pair"].fixed.tolist() == [[1, 1], [2, 2]] and n.tolist() == [1, 2]
    assert x["flags"].tolist() == [[False, True], [True, True]]
    assert np.array_equal(steps[..., 0], [[1, 1], [np.nan, 1]], equal_nan=True)


def test_padded_batch_gives_static_or_ragged_shapes():
    dataset = dataset_of([[1, 2, 3], [4]])
    assert padded_batch(dataset, 2, max_length=5, pad_to="max_length").element_spec.shape[1] == 5
    (ragged,) = padded_batch(dataset, 2, max_length=2, truncating="pre", pad_to=None)
    assert ragged.to_list() == [[2, 3], [4]]


def test_padded_batch_pads_inner_dimensions_at_their_end_with_the_same_value():
    squares = tf.data.Dataset.range(1, 3).map(lambda n: tf.fill([n, n], n))
    (batch,) = padded_batch(squares, 2, padding="pre", pad_value=-1)
    assert batch.numpy().tolist() == [[[-1, -1], [1, -1]], [[2, 2], [2, 2]]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"padding": "left"}, "'pre', 'post'"),
        ({"pad_to": "max_length"}, "Give max_length too"),
        ({"max_length": 0}, "1 or more"),
        ({"pad_value": 0.5}, "int64 can't hold it"),
        ({"pad_value": (0, 0)}, "a nest shaped like"),
    ],
)
def test_padded_batch_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        padded_batch(dataset_of([[1, 2], [3]]), 2, **arguments)


def test_padded_batch_says_so_if_a_shape_hides_every_sequence():
    unknown = tf.data.Dataset.from_tensors(b"").map(lambda b: tf.io.parse_tensor(b, tf.int64))
    with pytest.raises(ValueError, match="ensure_shape"):
        padded_batch(unknown, 2)
