import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from beam_jobs.encoding.encode import RecordEncoder, encode
from beam_jobs.encoding.sizes import stored_sizes
from readers import packing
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
    features = {"s": Feature("string")}
    table = as_table(features, {"s": ["", "a", "long" * 20_000, *("x" * n for n in range(130))]})
    with tf.io.TFRecordWriter(str(tmp_path / "stock")) as writer:
        for row in table.to_pylist():
            writer.write(by_protobuf(features, row))
    data, offsets = RecordEncoder([table], features).frames(np.arange(len(table)))
    assert data.tobytes() == (tmp_path / "stock").read_bytes()
    assert list(np.diff(offsets)) == [len(r) + 16 for r in encode(table, features).to_pylist()]


def test_rows_are_gathered_from_tables_whose_types_differ():
    features = {"n": Feature("int64"), "f": Feature("float32"), "l": Feature("int64", (None,))}
    tables = []
    for count, bits in [(3, 8), (0, 8), (200, 16), (1, 32), (40, 63)]:
        numbers = [2**bits - 1 - row for row in range(count + 1)]
        columns = {
            "n": pa.array(numbers),
            "f": pa.array([None if n % 3 else n % 1000 for n in numbers], pa.int64()),
            "l": pa.array([[n] * (n % 70) for n in numbers], pa.large_list(pa.int64())),
        }
        tables.append(pa.table({n: packing.packed(c) for n, c in columns.items()})[1:])
    given = [row for table in tables for row in table.to_pylist()]
    rows = np.random.default_rng(0).integers(0, len(given), 1000)
    encoder = RecordEncoder(tables, features)
    for row, record in zip(rows, encoder.records(rows).to_pylist(), strict=True):
        ours = tf.train.Example.FromString(record).SerializeToString(deterministic=True)
        assert ours == by_protobuf(features, given[row])
    for row in (-1, len(given)):
        with pytest.raises(IndexError):
            encoder.frames(np.array([row]))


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
    estimate = stored_sizes(table, features)
    real = np.diff(RecordEncoder([table], features).frames(np.arange(100))[1])
    assert 0.97 < estimate.sum() / real.sum() < 1.03
    assert abs(estimate - real).max() <= 8
    assert list(estimate[37:]) == list(stored_sizes(table[37:], features))
