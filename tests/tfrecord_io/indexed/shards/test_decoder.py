"""The compiled decoder against protobuf: a value is protobuf's, or else the record is refused."""

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from tensorflow.core.example.example_pb2 import Example

from tests.stock import encode, feature
from tfrecord_io import DatasetError
from tfrecord_io.indexed.padding import one_by_one
from tfrecord_io.indexed.shards.decoder import Decoder
from tfrecord_io.schema import Feature

VALUES = {
    "int64": st.integers(0, 63).flatmap(lambda bits: st.integers(-(2**bits), 2**bits - 1)),
    "float32": st.floats(width=32),
    "float64": st.floats(),
    "string": st.binary(max_size=4) | st.sampled_from([b"a" * 32, b"b" * 33, b"c\0" * 9000]),
}
LISTS = {"float32": "float_list", "string": "bytes_list"}
shapes = st.sampled_from([(), (None,), (3,), (0,), (2, 2), (None, 2), (None, 1, 3)])
schemas = st.dictionaries(
    st.text("ab猫", max_size=3) | st.just("long" * 40),
    st.builds(Feature, st.sampled_from(sorted(VALUES)), shapes),
    min_size=1,
    max_size=4,
)


@st.composite
def records(draw, schema):
    row = {}
    for name, each in schema.items():
        size = each.width * (draw(st.sampled_from([0, 1, 2, 9])) if each.is_sequence else 1)
        row[name] = draw(st.lists(VALUES[each.dtype], min_size=size, max_size=size))
    return encode(row, {name: feature(each.dtype) for name, each in schema.items()})


def comparable(values):
    """The shape and the bits, with one kind of NaN."""
    if values.dtype == "float32":
        values = np.where(np.isnan(values), np.nan, values)
    return values.shape, values.tolist() if values.dtype == object else values.tobytes()


def by_protobuf(record, schema):
    """None unless the record is an Example with the schema's features."""
    try:
        stored, row = Example.FromString(record).features.feature, {}
    except DecodeError:
        return None
    for name, each in schema.items():
        kind = LISTS.get(each.dtype, "int64_list")
        if name not in stored or stored[name].WhichOneof("kind") not in (kind, None):
            return None
        dtype = {"string": object, "float32": np.float32}.get(each.dtype, np.int64)
        values = np.array(list(getattr(stored[name], kind).value), dtype)
        if len(values) % each.width if each.is_sequence else len(values) != each.width:
            return None
        row[name] = comparable(values.reshape([-1 if n is None else n for n in each.shape]))
    return row


def decoded(records, schema):
    # The decoder doesn't check frames. Bytes that continue a varint would show a read too far.
    frames = [b"\xff" * 12 + record + b"\xff" * 4 for record in records]
    data, bounds = np.frombuffer(b"".join(frames), np.uint8), np.cumsum([0, *map(len, frames)])
    columns = Decoder(schema).columns(data, bounds, lambda row, why: DatasetError(f"{why} {row}"))
    rows = [{} for _ in records]
    for name, column in columns.items():
        dtype = object if schema[name].dtype == "string" else schema[name].dtype
        for row, values in zip(rows, one_by_one(column), strict=True):
            assert dtype is object or values.dtype == dtype
            row[name] = comparable(np.asarray(values, dtype))
    return rows


@given(schemas, st.data())
def test_any_of_the_features_in_any_order_have_protobuf_s_values(schema, data):
    written = data.draw(st.lists(records(schema), min_size=1, max_size=3))
    names = data.draw(st.lists(st.sampled_from(sorted(schema)), min_size=1, unique=True))
    wanted = {name: schema[name] for name in names}
    assert decoded(written, wanted) == [by_protobuf(record, wanted) for record in written]


def check_damaged(record, sound, schema):
    """Whether the record, between two sound ones, was refused."""
    try:
        found = decoded([sound, record, sound], schema)
    except DatasetError as error:
        assert str(error).endswith(" in 1")
        return True
    assert found == [by_protobuf(each, schema) for each in (sound, record, sound)]
    return False


@given(schemas, st.data())
def test_damaged_bytes_give_protobuf_s_values_or_an_error_for_that_row(schema, data):
    record = sound = data.draw(records(schema))
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(0, min(len(record), 400))), data.draw(st.integers(0, 2))
        record = (
            record[:at] + data.draw(st.binary(min_size=cut // 2, max_size=2)) + record[at + cut :]
        )
    check_damaged(record, sound, schema)


def test_every_flipped_bit_and_every_cut_of_a_record():
    schema = {"i": Feature("int64", (None,)), "f": Feature("float32", (2,))}
    schema |= {"s": Feature("string", (None,)), "h": Feature("int64")}
    row = {"i": [1, -1, 300], "f": [0.5, 2], "s": [b"ab", b""], "h": -5}
    sound = encode(row, {name: feature(each.dtype) for name, each in schema.items()})
    number = int.from_bytes(sound)
    flipped = [(number ^ 1 << bit).to_bytes(len(sound)) for bit in range(8 * len(sound))]
    assert {check_damaged(record, sound, schema) for record in flipped} == {True, False}
    assert all(check_damaged(sound[:size], sound, schema) for size in range(len(sound)))


def test_every_flipped_bit_of_a_record_of_scalars():
    schema = {"": Feature("int64"), "a long name of a float": Feature("float32")}
    schema |= {"eight by": Feature("string"), "d": Feature("float64")}
    row = {"": 300, "a long name of a float": 0.5, "eight by": b"ab", "d": -2.5}
    sound = encode(row, {name: feature(each.dtype) for name, each in schema.items()})
    in_stored_order = dict(sorted(schema.items(), key=lambda item: sound.find(item[0].encode())))
    number = int.from_bytes(sound)
    flipped = [(number ^ 1 << bit).to_bytes(len(sound)) for bit in range(8 * len(sound))]
    assert {check_damaged(record, sound, in_stored_order) for record in flipped} == {True, False}


def test_thousands_of_strings_that_repeat_or_differ_in_one_byte_keep_their_values():
    rng = np.random.default_rng(0)
    words = [b"x" * rng.integers(40) + rng.bytes(rng.integers(3)) for _ in range(5000)]
    schema, record = (
        {"s": Feature("string", (None,))},
        encode({"s": words}, {"s": feature("string")}),
    )
    assert decoded([record], schema) == [{"s": ((5000,), words)}]


def test_a_huge_shape_is_refused_before_memory_is_asked_for():
    record = encode({"a": [1]}, {"a": feature("int64")})
    with pytest.raises(DatasetError, match='has a "a" that is not int64 of shape'):
        decoded([record] * 999, {"a": Feature("int64", (2**30,))})


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ({"b": ("int64", [1, 2])}, 'lacks "a"'),
        ({"a": ("float32", [1, 2])}, r'has a "a" that is not int64 of shape \[None, 2\]'),
        ({"a": ("int64", [1, 2, 3])}, r'has a "a" that is not int64 of shape \[None, 2\]'),
    ],
)
def test_a_record_of_another_schema_is_refused_by_feature(stored, words):
    row = {name: values for name, (_, values) in stored.items()}
    record = encode(row, {name: feature(dtype) for name, (dtype, _) in stored.items()})
    with pytest.raises(DatasetError, match=words):
        decoded([record], {"a": Feature("int64", (None, 2))})
