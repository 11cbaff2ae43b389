"""Under any arguments, `batches` gives what plain lists do, and `load` what `batches` does."""

import threading

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.test_steps import lists
from tfrecord_io.indexed import elements

FEATURES = {
    "id": feature("int64", role="id"),
    "source": feature("int64", [None], "source"),
    "target": feature("int64", [None], "target"),
    "signal": feature("float32", [None, 2]),
    "words": feature("string", [None]),
    "y": feature("int64", role="label"),
}
ROWS = [
    {
        "id": n,
        "source": [300 * step - n for step in range(n % 5)],
        "target": [n + step for step in range(n * 3 % 7)],
        "signal": [[n, step / 2] for step in range(n % 3)],
        "words": [b"w" * (20 * step) + b"\0" for step in range(n % 4)],
        "y": n % 3,
    }
    for n in range(11)
]
OFFERED = ["source", "signal", "words", "source_mask", "signal_mask", "words_length", "y"]
#: Each works on an array, a tensor and a list.
FUNCTIONS = {"source": lambda ids: ids[::-2], "signal": lambda steps: steps[1:]}

sides = st.sampled_from(["pre", "post"])


@st.composite
def arguments(draw):
    pad_to = draw(st.sampled_from(["longest", "max_length", None]))
    features = draw(st.lists(st.sampled_from(OFFERED), unique=True))
    return {
        "features": ["id", *features],
        "batch_size": draw(st.integers(1, 12)),
        "padding": draw(sides),
        "truncating": draw(sides),
        "pad_to": pad_to,
        "max_length": draw(
            st.integers(1, 4) | (st.nothing() if pad_to == "max_length" else st.none())
        ),
        "pad_value": draw(st.sampled_from([0, -1])),
        "one_hot": "y" in features and draw(st.booleans()),
        "decode": {
            name: FUNCTIONS[name] for name in draw(st.sets(st.sampled_from(sorted(FUNCTIONS))))
        },
        **{
            name: draw(st.booleans())
            for name in ("teacher_forcing", "sample_weight", "pad_last_batch")
        },
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elements")
    return write_dataset(folder, FEATURES, {"train": ROWS}, classes="abc", shards=2, indexed=True)


def by_hand(ids, real, given):
    """The element of these examples, of which the first `real` are no filler."""
    most, weights = given["max_length"], [int(row < real) for row in range(len(ids))]

    def kept(name, shift=slice(None)):
        rows = [given["decode"].get(name, list)(ROWS[n][name])[shift] for n in ids]
        return [
            row[-most:] if most and given["truncating"] == "pre" else row[:most] for row in rows
        ]

    def padded(rows, value):
        width = {"longest": max(1, *map(len, rows)), "max_length": most, None: 0}[given["pad_to"]]
        fillers = ([value] * (width - len(row)) for row in rows)
        pairs = zip(rows, fillers, strict=True)
        return [more + row if given["padding"] == "pre" else row + more for row, more in pairs]

    def column(name):
        stored, _, form = name.partition("_")
        if name in ("id", "y"):
            values = [ROWS[n][name] for n in ids]
            return np.eye(3)[values].tolist() if name == "y" and given["one_hot"] else values
        if form == "length":
            return list(map(len, kept(stored)))
        if form == "mask":
            return padded([[True] * len(row) for row in kept(stored)], False)
        return padded(kept(name), {"words": b"", "signal": [value] * 2}.get(name, value))

    value, y = given["pad_value"], kept("target")
    x = {name: column(name) for name in given["features"]}
    if given["teacher_forcing"]:
        x, y = (x, padded(kept("target", slice(-1)), value)), kept("target", slice(1, None))
    if given["sample_weight"]:
        weights = padded([[weight] * len(row) for weight, row in zip(weights, y, strict=True)], 0)
    return (x, padded(y, value), weights)[: 2 + (given["sample_weight"] or given["pad_last_batch"])]


def check_epoch(batches, given):
    """Each element is that of its examples, and together they have each example once."""
    length, epoch, seen = len(batches), list(map(lists, batches)), []
    for element in epoch:
        ids = (element[0][0] if given["teacher_forcing"] else element[0])["id"]
        real = min(given["batch_size"], len(ROWS) - len(seen))
        assert len(ids) == (given["batch_size"] if given["pad_last_batch"] else real)
        assert element == by_hand(ids, real, given)
        seen += ids[:real]
    assert sorted(seen) == list(range(len(ROWS))) and length == len(epoch)


@given(arguments())
def test_batches_are_those_of_plain_lists(folder, given):
    check_epoch(tfrecord_io.batches(folder, **given), given)


@settings(max_examples=settings().max_examples // 20)  # TensorFlow traces each anew
@given(arguments())
def test_both_forms_of_load_are_too_and_have_the_same_types(folder, given):
    streamed, indexed = (tfrecord_io.load(folder, indexed=on, **given) for on in (False, True))
    check_epoch(streamed, given)
    check_epoch(indexed, given)
    assert streamed.element_spec == indexed.element_spec
    tensors = tf.nest.flatten(next(iter(streamed)), expand_composites=True)
    arrays = tf.nest.flatten(tfrecord_io.batches(folder, **given)[0])
    assert [array.dtype for array in arrays] == [tensor.dtype.as_numpy_dtype for tensor in tensors]


def test_decode_runs_on_several_examples_at_once(folder, monkeypatch):
    monkeypatch.setattr(elements, "cores", lambda: 2)
    both = threading.Barrier(2, timeout=30)
    meet = {"id": lambda _: both.wait()}
    x, _ = tfrecord_io.batches(folder, features="id", batch_size=2, decode=meet)[0]
    assert sorted(x) == [0, 1]


def test_a_function_s_own_error_and_results_of_two_types_are_reported(folder):
    with pytest.raises(ZeroDivisionError):
        list(tfrecord_io.batches(folder, features="id", decode={"id": lambda n: 1 / (int(n) - 9)}))
    with pytest.raises(ValueError, match="float64 of rank 0 and int64 of rank 0"):
        list(tfrecord_io.batches(folder, features="id", decode={"id": lambda n: n or 0.5}))
