import gzip
import struct

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from readers.errors import BuildError
from readers.options import ColumnOptions
from tests import stock
from tests.readers.reading import read

KINDS = {int: "int64_list", float: "float_list", bytes: "bytes_list"}


def feature(values):
    return tf.train.Feature(**{KINDS[type(values[0])]: {"value": values}} if values else {})


def example(steps=None, **features):
    context = {"feature": {name: feature(values) for name, values in features.items()}}
    if steps is None:
        return tf.train.Example(features=context).SerializeToString()
    lists = {name: {"feature": map(feature, values)} for name, values in steps.items()}
    message = tf.train.SequenceExample(context=context, feature_lists={"feature_list": lists})
    return message.SerializeToString()


def write(path, records):
    with tf.io.TFRecordWriter(str(path), "GZIP" if path.suffix == ".gz" else None) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.fixture
def tfrecord(tmp_path):
    return lambda *records, **options: read(write(tmp_path / "a.tfrecord", records), **options)


VALUES = {
    "i": st.lists(st.integers(-(2**63), 2**63 - 1)),
    "f": st.lists(st.floats(-1024, 1024, width=32)),
    "b": st.lists(st.binary(min_size=1, max_size=200), max_size=3),
}


@settings(max_examples=40)
@given(rows=st.lists(st.fixed_dictionaries({}, optional=VALUES), max_size=5))
def test_reads_what_protobuf_wrote(tfrecord, rows):
    rows = [*rows, {"i": [1, 2], "f": [1.0, 2.0], "b": [b"\xff", b"a"]}]
    found = tfrecord(*(example(**row) for row in rows))
    assert found.values == {name: [row.get(name, []) for row in rows] for name in VALUES}


def test_single_values_are_scalars_and_unset_ones_missing(tfrecord):
    found = tfrecord(example(n=[], t=["猫".encode()]), example(n=[2]), example(n=[0.5], t=[]))
    assert found.values == {"n": [None, 2, 0.5], "t": ["猫", None, None]}


def test_feature_lists_are_read(tfrecord):
    found = tfrecord(
        example({"xy": [[1.0, 2.0], [3.0, 4.0]], "word": [[b"a"], [], [b"c"]]}, y=[1]),
        example({"xy": [], "word": [[b"d"]]}, y=[0]),
    )
    assert found.values == {
        "xy": [[1, 2, 3, 4], []],
        "word": [["a", None, "c"], ["d"]],
        "y": [1, 0],
    }
    assert (found.columns["xy"].shape, found.columns["word"].shape) == ((None, 2), (None,))


def test_unpacked_values_and_repeated_names_read_as_protobuf_reads_them(tfrecord):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def entry(name, kind, values):
        return field(1, field(1, field(1, name) + field(2, field(kind, values))))

    floats = b"".join(b"\x0d" + struct.pack("<f", value) for value in (1.5, 2.5))
    record = example(i=[9]) + entry(b"i", 3, b"\x08\x01\x08\xac\x02") + entry(b"f", 2, floats)
    parsed = tf.train.Example.FromString(record).features.feature
    assert tfrecord(record).values == {
        "i": [list(parsed["i"].int64_list.value)],
        "f": [list(parsed["f"].float_list.value)],
    }


def test_a_field_that_protobuf_does_not_know_is_passed_over(tfrecord):
    record = example(a=[1, 2]) + b"\x3a\x02zz"
    assert tfrecord(record, record).values == {"a": [[1, 2], [1, 2]]}


def test_packed_bytes_are_unpacked(tfrecord):
    arrays = [np.arange(12), np.arange(250, 256)]  # the first is valid UTF-8 by chance
    wanted = ColumnOptions(types={"data": "raw:int64"}, shapes={"data": (None, 6)})
    found = tfrecord(*(example(data=[array.tobytes()]) for array in arrays), columns=wanted)
    assert found.values == {"data": [array.tolist() for array in arrays]}
    assert found.columns["data"].shape == (None, 6)


def test_a_record_that_is_no_example_is_named_and_can_be_skipped(tfrecord):
    whole = example(x=[300, 2], other=[1.0])
    bad = [b"plain text", *(whole[:size] for size in range(1, len(whole)))]
    bad.append(example(x=[300])[:-1] + b"\x80")  # a varint with no end
    with pytest.raises(BuildError, match=r"a\.tfrecord record 2"):
        tfrecord(example(x=[1]), *bad)
    found = tfrecord(example(x=[1]), *bad, example(x=[3]), skip_errors=True)
    assert (found.values, len(found.rejects)) == ({"x": [1, 3]}, len(bad))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "is truncated in record 3"),
        (lambda data: data[:-5] + b"\x07" + data[-4:], "has a wrong checksum in record 3"),
        (lambda data: gzip.compress(data)[:-9], "is damaged or truncated"),
    ],
)
@pytest.mark.parametrize("chunk_size", [1, 1000])
def test_damage_is_an_error_even_when_skipping(tmp_path, damage, message, chunk_size):
    path = write(tmp_path / "a.tfrecord", [example(x=[n]) for n in range(3)])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BuildError, match=f"a.tfrecord {message}"):
        read(path, skip_errors=True, chunk_sizes=[chunk_size])


def test_gzip_needs_no_gz_in_the_name_and_a_plain_file_is_never_taken_for_it(tmp_path, tfrecord):
    packed = write(tmp_path / "b.gz", [example(x=[n]) for n in range(3)])
    assert read(packed.rename(tmp_path / "b.tfrecord")).values == {"x": [0, 1, 2]}
    text = "a" * 559_880
    assert tfrecord(example(t=[text.encode()])).values == {"t": [text]}
    assert (tmp_path / "a.tfrecord").read_bytes().startswith(b"\x1f\x8b\x08")


def test_zlib_is_read_as_tensorflow_writes_it(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "a.tfrecord"), "ZLIB") as writer:
        for n in range(3):
            writer.write(example(x=[n]))
    assert read(tmp_path / "a.tfrecord").values == {"x": [0, 1, 2]}


def test_gzip_shards_of_a_dataset_read_back(tmp_path):
    rows = [{"x": [n, n + 1]} for n in range(6)]
    features = {"x": stock.feature("int64", [None])}
    stock.write_dataset(tmp_path, features, {"train": rows}, shards=2, compression="gzip")
    assert read(tmp_path / "*/*.tfrecord.gz").values == {"x": [row["x"] for row in rows]}


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_the_indexes_beside_built_shards_are_passed_over(shop, compression):
    built = shop.build_whole("x\n1\n2\n", compression=compression)
    assert list(built.folder.glob("shards-*/*.index"))
    assert sorted(read(built.folder / "shards-*/*.tfrecord*").values["x"]) == [1, 2]


def test_numbers_among_words_are_the_same_text_in_any_chunk(tmp_path):
    values = [b"cat", b"dog", b"eel", b"fox", b"gnu", 2.0, 0.1, 3]
    path = write(tmp_path / "a.tfrecord", [example(x=[value]) for value in values])
    found = read(path, chunk_sizes=[1, 1000])
    assert found.values == {"x": ["cat", "dog", "eel", "fox", "gnu", "2", "0.1", "3"]}
