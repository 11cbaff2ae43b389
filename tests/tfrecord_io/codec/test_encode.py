import numpy as np
import pyarrow as pa
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tfrecord_io.codec import arrays
from tfrecord_io.codec.encode import encode, stored_size
from tfrecord_io.codec.framing import frame
from tfrecord_io.schema import Feature

_ARROW = {
    "int64": pa.int64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.large_string(),
}
_EDGES = [
    sign * (2**bits - less) for bits in range(0, 63, 7) for less in (0, 1) for sign in (1, -1)
]
_VALUES = {
    "int64": st.integers(-(2**63), 2**63 - 1) | st.sampled_from([*_EDGES, -(2**63), 2**63 - 1]),
    "float32": st.none() | st.floats(width=32, allow_nan=False),
    "float64": st.none() | st.floats(allow_nan=False),
    "string": st.none() | st.text() | st.sampled_from([126, 127, 128, 20_000]).map("x".__mul__),
}


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 5))
    features, columns = {}, {}
    for name in draw(st.sets(st.text(min_size=1) | st.just("n" * 200), min_size=1, max_size=5)):
        dtype = draw(st.sampled_from(list(_VALUES)))
        shape = draw(st.sampled_from([(), (3,), (None,), (None, 2)]))
        features[name] = feature = Feature(dtype, shape)
        steps = st.integers(0, 20) if feature.is_sequence else st.just(1)
        sizes = [draw(steps) * feature.width for _ in range(rows)]
        lists = [draw(st.lists(_VALUES[dtype], min_size=n, max_size=n)) for n in sizes]
        columns[name] = lists if shape else [values[0] for values in lists]
    return features, columns


def as_table(features, columns):
    types = {
        n: pa.large_list(_ARROW[f.dtype]) if f.shape else _ARROW[f.dtype]
        for n, f in features.items()
    }
    return pa.table({name: pa.array(values, types[name]) for name, values in columns.items()})


def by_protobuf(features, row):
    made = tf.train.Example()
    for name, feature in features.items():
        stored, values = made.features.feature[name], row[name] if feature.shape else [row[name]]
        if feature.dtype == "string":
            stored.bytes_list.value.extend((value or "").encode() for value in values)
        elif feature.dtype == "float32":
            stored.float_list.value.extend(np.array(values, np.float32).tolist())
        else:
            stored.int64_list.value.extend(np.array(values, feature.dtype).view(np.int64).tolist())
    return made.SerializeToString(deterministic=True)


@settings(max_examples=150)
@given(tables(), st.integers(0, 1))
@example(({"a": Feature("float32")}, {"a": [1.5, None]}), 0)
@example(({"a": Feature("int64", (None,))}, {"a": [[], []]}), 1)
def test_records_are_what_protobuf_makes(drawn, skipped):
    features, columns = drawn
    table = as_table(features, columns)
    table = table.slice(min(skipped, len(table) - 1))
    for record, row in zip(encode(table, features).to_pylist(), table.to_pylist(), strict=True):
        expected = by_protobuf(features, row)
        assert tf.train.Example.FromString(record).SerializeToString(deterministic=True) == expected
        assert len(record) == len(expected)


def test_frames_are_what_tensorflow_writes(tmp_path):
    records = [b"", b"a", bytes(range(256)) * 300, b"a"]
    with tf.io.TFRecordWriter(str(tmp_path / "stock")) as writer:
        for record in records:
            writer.write(record)
    ours = arrays.content(frame(pa.array(records, pa.large_binary())))
    assert ours.to_pybytes() == (tmp_path / "stock").read_bytes()


def test_the_estimate_of_size_is_close_and_adds_up():
    rng = np.random.default_rng(0)
    features = {
        "f": Feature("float32"),
        "tokens": Feature("int64", (None,)),
        "s": Feature("string"),
    }
    columns = {
        "f": rng.random(100),
        "tokens": [rng.integers(-5, 50_000, n) for n in range(100)],
        "s": ["é" * n for n in range(100)],
    }
    table = as_table(features, columns)
    estimate = stored_size(table, features)
    assert 0.97 < estimate / arrays.content(frame(encode(table, features))).size < 1.03
    assert estimate == stored_size(table[:37], features) + stored_size(table[37:], features)
