"""The build maps values with NumPy and Arrow, and serving with TensorFlow. They must agree."""

import numpy as np
import pyarrow as pa
import pytest

import tfrecord_io
from beam_jobs.options import values as flag_values
from beam_jobs.options.flags import FLAGS
from beam_jobs.transform import graph
from beam_jobs.transform.analysis import Summary
from beam_jobs.transform.operations import OPERATIONS, tokenize
from beam_jobs.transform.operations.base import NumberOperation
from beam_jobs.transform.operations.one_hot import expanded
from beam_jobs.transform.plan import TransformPlan
from readers import arrays
from readers.scratch import Scratch
from tests.beam_jobs.transform.planning import planned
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
#: Settings that apply an operation to the feature "x", where its flag takes more than names.
SETTINGS = {
    "fill_missing": {"fill_missing": {"x": "mean"}},
    "tokenize": {"tokenize": {"x": "chars"}},
    "bos_eos": {"tokenize": {"x": "whitespace"}, "bos_eos": True},
}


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


def random_texts(rng, count):
    pieces = PIECES + BROKEN * (rng.random() < 0.3)

    def text():
        return b"".join(pieces[i] for i in rng.integers(len(pieces), size=rng.integers(6)))

    return pa.array([text() or None for _ in range(count)], "large_binary")


def random_transform(rng, name):
    """A feature of any type and shape, with any of the flags that go together."""
    unit = rng.choice([None, None, None, None, "chars", "whitespace"])
    dtype = "string" if unit else str(rng.choice(["float32", "float64", "float64", "string"]))
    shape = () if unit else SHAPES[rng.integers(len(SHAPES))]
    channels = tuple(f"c{index}" for index in range((shape and shape[-1]) or 0))
    choices = [None, "a b"] if dtype == "string" else [None, "mean", "-1.1"]
    fills = {each: fill for each in channels or [name] if (fill := rng.choice(choices))}
    flags = {"fill_missing": fills, "tokenize": {name: unit} if unit else {}}
    if dtype != "string":
        flags["normalize"] = [each for each in channels or [name] if rng.random() < 0.7]
    elif not unit and rng.random() < 0.4:
        flags["one_hot"] = [name]
    elif unit or rng.random() < 0.7:
        flags |= {"vocabulary": [name], "vocabulary_size": rng.choice([None, 9])}
        flags |= {"bos_eos": True} if rng.random() < 0.5 else {}
    plan = planned({name: Feature(dtype, shape, channels=channels)}, **flags)
    return plan.transforms.get(name) or random_transform(rng, name)


def random_column(rng, raw, make_numbers=random_numbers):
    steps = rng.integers(0, 4, ROWS) if raw.is_sequence else np.ones(ROWS, int)
    count = steps.sum() * raw.width
    is_text = raw.dtype == "string"
    values = random_texts(rng, count) if is_text else make_numbers(rng, count, raw.dtype)
    return arrays.lists(arrays.bounds_of(steps * raw.width), values) if raw.shape else values


def ordinary_numbers(rng, count, dtype):
    values = np.where(rng.random(count) < 0.1, np.nan, rng.standard_t(2, count) + 3)
    return pa.array(values.astype(dtype), from_pandas=True)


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


def fitted_on_half(plan, table, scratch):
    return Summary.of(table, np.arange(0, ROWS, 2), plan.transforms, scratch).fitted(plan, scratch)


def assert_same_bits(served, fitted, table, scratch):
    """`served` is the TensorFlow form, from raw tensors to storable ones."""
    found = served({n: as_tensor(table[n], each.raw) for n, each in fitted.transforms.items()})
    stored = expanded(fitted.apply(table, scratch), fitted.expansions())
    for name, result in fitted.results({}).items():
        tensor = found[name]
        if result.dtype == "float64":
            tensor = tf.ragged.map_flat_values(tf.bitcast, tensor, tf.float64)
        assert bits(tensor) == bits(as_tensor(stored[name], result)), fitted.transforms.get(name)


def eagerly(fitted, scratch):
    tables = graph.lookup_tables(fitted.tokens(scratch))
    return lambda inputs: graph.storable(graph.preprocess(inputs, fitted, tables))


@pytest.mark.parametrize("kind", OPERATIONS, ids=lambda kind: kind.key)
def test_each_operation_has_two_equal_forms(kind, tmp_path):
    """A new operation is taken in if its flag takes COLS or COLS=NUMBER. Else add to `SETTINGS`."""
    rng, scratch = np.random.default_rng(0), Scratch(str(tmp_path))
    convert = FLAGS[kind.key].convert
    settings = SETTINGS.get(kind.key) or {
        kind.key: convert("x" if convert is flag_values.names else "x=2")
    }
    is_numeric = issubclass(kind, NumberOperation)
    for shape in [()] if "tokenize" in settings else SHAPES:
        raw = Feature("float32" if is_numeric else "string", shape)
        plan = planned({"x": raw}, **settings)
        assert kind in map(type, plan.transforms["x"].operations)
        table = pa.table({"x": random_column(rng, raw, ordinary_numbers)})
        fitted = fitted_on_half(plan, table, scratch)
        fitted = fitted.with_medians([1.5] * len(fitted.median_counts()))
        assert_same_bits(eagerly(fitted, scratch), fitted, table, scratch)


@pytest.mark.parametrize("seed", sampled(range(2), 0))
def test_the_saved_graph_gives_the_stored_values_bit_for_bit(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenize, "_RUN_SIZE", 500)
    rng, scratch = np.random.default_rng(seed), Scratch(str(tmp_path))
    transforms = {name: random_transform(rng, name) for name in (f'f {n}/"é' for n in range(40))}
    parts = {
        "n": Feature("float64", (2,), channels=("a", "b")),
        "t": Feature("string", (1,), channels=("t",)),
    }
    stacked = planned(parts, {"x": ["n", "t"]}, normalize=["a"], one_hot=["t"])
    plan = TransformPlan(transforms | stacked.transforms, stacks=stacked.stacks)
    table = pa.table({name: random_column(rng, each.raw) for name, each in plan.transforms.items()})
    fitted = fitted_on_half(plan, table, scratch)
    for name, content in graph.saved_files(fitted, fitted.tokens(scratch)).items():
        tfrecord_io.storage.write_bytes(f"{tmp_path}/{name}", content)
    assert_same_bits(SavedGraph(f"{tmp_path}/transform_fn"), fitted, table, scratch)


def test_more_columns_add_no_arithmetic_to_the_graph(tmp_path):
    def node_count(columns):
        rng, scratch = np.random.default_rng(0), Scratch(str(tmp_path))
        features = {f"c{number}": Feature("float32") for number in range(columns)}
        plan = planned(features, normalize=list(features), fill_missing={"c0..c3": "mean"})
        table = pa.table({name: ordinary_numbers(rng, ROWS, "float32") for name in features})
        function = tf.function(
            eagerly(fitted_on_half(plan, table, scratch), scratch), autograph=False
        )
        traced = function.get_concrete_function(dict.fromkeys(features, tf.TensorSpec([None])))
        return sum(
            op.type not in ("Placeholder", "Identity") for op in traced.graph.get_operations()
        )

    assert node_count(60) == node_count(6)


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
