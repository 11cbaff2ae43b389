"""The build maps values with NumPy and Arrow, and serving with TensorFlow. They must agree."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import tfrecord_io
from beam_jobs.transform import graph, tokens
from beam_jobs.transform.analysis import Summary
from beam_jobs.transform.plan import FeatureTransform, TransformPlan
from readers import arrays
from readers.scratch import Scratch
from tests.building import sampled
from tfrecord_io.schema import Feature
from tfrecord_io.serving.tensor_transform import SavedGraph

tf = graph.tf
ROWS = 300
SPACES = [chr(point) for point in range(0x110000) if chr(point).isspace()]
PIECES = [
    text.encode() for text in (*SPACES, *"aaabé中😀\0\u200b\ufeff\ufffe\ufdd0\U0010ffff\u180e")
]
BROKEN = [b"\xff", b"\xc2", b"\xe2\x80", b"\x80", b"\x85", b"\xed\xa0\x80", b"\xf0\x9f"]
SHAPES = [(), (3,), (None,), (None, 2), (2, 2)]


def random_numbers(rng, count, dtype):
    """Of any magnitude that the type has, with its extremes, gaps and infinities among them."""
    limits = np.finfo(dtype)
    power = rng.choice(
        [0, 0, rng.integers(limits.minexp - 10, limits.maxexp - 4), limits.maxexp - 4]
    )
    values = np.ldexp(rng.normal(rng.choice([0, 5]), rng.choice([0, 1, 1]), count), power)
    odd = [np.nan, np.nan, np.inf, -np.inf, -0.0, limits.smallest_subnormal, -limits.tiny / 2]
    odd += [limits.max, -limits.max] * (rng.random() < 0.2)
    values = np.where(rng.random(count) < 0.2, rng.choice(odd, count), values)
    return pa.array(values.astype(dtype), from_pandas=True)


def random_feature(rng):
    """A transform of any kind, and a function that makes values for it."""
    shape = SHAPES[rng.integers(len(SHAPES))]
    channels = (shape and shape[-1]) or 1
    if rng.random() < 0.5:
        dtype = str(rng.choice(["float32", "float64"]))
        scaled = tuple((rng.random(channels) < 0.7).tolist())
        fills = tuple(rng.choice([None, "mean", "-1.1"], channels))
        result = Feature("float32" if all(scaled) else dtype, shape)
        transform = FeatureTransform(Feature(dtype, shape), result, scaled, fills)
        return transform, lambda count: random_numbers(rng, count, dtype)
    unit = rng.choice([None, "chars", "whitespace"])
    shape, channels = ((), 1) if unit else (shape, channels)
    result = Feature(
        "int64" if unit or rng.random() < 0.7 else "string", (None,) if unit else shape
    )
    is_enclosed = result == Feature("int64", (None,)) and rng.random() < 0.5
    fills = tuple(rng.choice([None, "a b"], channels))
    most = rng.choice([None, 9])
    is_one_hot = not (unit or is_enclosed) and rng.random() < 0.4
    transform = FeatureTransform(
        Feature("string", shape), result, (False,) * channels, fills, unit, is_enclosed, most
    )
    if is_one_hot:
        transform = replace(transform, result=Feature("float32", shape), is_one_hot=True)
    pieces = PIECES + BROKEN * (rng.random() < 0.3)

    def text():
        return b"".join(pieces[i] for i in rng.integers(len(pieces), size=rng.integers(6)))

    return transform, lambda count: pa.array([text() or None for _ in range(count)], "large_binary")


def as_tensor(column, feature):
    values = arrays.flat(column)
    values = values.fill_null(b"") if feature.dtype == "string" else values
    flat = tf.constant(arrays.numbers(values).astype(tf.as_dtype(feature.dtype).as_numpy_dtype))
    if not feature.is_sequence:
        return tf.reshape(flat, [-1, *feature.shape])
    steps = tf.reshape(flat, [-1, *feature.shape[1:]])
    return tf.RaggedTensor.from_row_splits(steps, arrays.bounds(column) // feature.width)


def bits(tensor):
    """Its parts as lists that are equal only where every bit is, apart from those of a NaN."""
    parts = [part.numpy() for part in tf.nest.flatten(tensor, expand_composites=True)]
    return [(part.dtype, part.shape, list(map(repr, part.ravel().tolist()))) for part in parts]


@pytest.mark.parametrize("seed", sampled(range(2), 0))
def test_the_saved_graph_gives_the_stored_values_bit_for_bit(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "_RUN_SIZE", 500)
    rng, scratch = np.random.default_rng(seed), Scratch(str(tmp_path))
    transforms, columns = {}, {}
    for name in (f'f {number}/"é' for number in range(40)):
        transforms[name], make = random_feature(rng)
        raw = transforms[name].raw
        steps = rng.integers(0, 4, ROWS) if raw.is_sequence else np.ones(ROWS, int)
        values = make(steps.sum() * raw.width)
        offsets = arrays.bounds_of(steps * raw.width)
        columns[name] = arrays.lists(offsets, values) if raw.shape else values
    table = pa.table(columns)
    fitted = Summary.of(table, np.arange(0, ROWS, 2), transforms, scratch).fitted(
        TransformPlan(transforms), scratch
    )
    for name, content in graph.saved_files(fitted, fitted.tokens(scratch)).items():
        tfrecord_io.storage.write_bytes(f"{tmp_path}/{name}", content)

    inputs = {name: as_tensor(table[name], each.raw) for name, each in transforms.items()}
    served, stored = SavedGraph(f"{tmp_path}/transform_fn")(inputs), fitted.apply(table, scratch)
    for name, each in fitted.transforms.items():
        found = served[name]
        if each.result.dtype == "float64":
            found = tf.ragged.map_flat_values(tf.bitcast, found, tf.float64)
        assert bits(found) == bits(as_tensor(stored[name], each.result)), each


def test_tensorflow_transform_reads_the_folder(shop):
    from beam_jobs.transform.users.tft_internals import tft

    built = shop.build_whole("x,t\n1.5,a b a\n3.5,b a\n", normalize="x", tokenize="t=whitespace")
    output = tft.TFTransformOutput(str(built.folder / built.manifest["transform"]["path"]))
    raw = {"x": tf.constant([1.5, 4.5]), "t": tf.constant(["b a", "c"])}
    for found in (output.transform_raw_features(raw), output.transform_features_layer()(raw)):
        assert (found["x"].numpy().tolist(), found["t"].to_list()) == ([-1, 2], [[5, 4], [1]])
    specs = output.transformed_feature_spec()
    assert specs["x"] == tf.io.FixedLenFeature([], tf.float32)
    assert isinstance(specs["t"], tf.io.RaggedFeature) and specs["t"].dtype == tf.int64
