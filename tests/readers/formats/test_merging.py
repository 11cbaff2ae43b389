"""Parts that give one column different types agree on one, however the input is cut."""

import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readers.errors import BuildError
from tests.readers.formats.test_tfrecord import example, write
from tests.readers.reading import read

BIG = 2**64 - 1


@pytest.mark.parametrize(
    ("parts", "dtype", "values"),
    [
        ([pa.array([1]), pa.array([2.5])], "float32", [1, 2.5]),
        ([pa.array([2**24 + 1]), pa.array([0.1])], "float64", [2**24 + 1, 0.1]),
        ([pa.array([1], pa.int8()), pa.array([True]), pa.nulls(1)], "int64", [1, 1, None]),
        ([pa.nulls(1), pa.array(["007"]), pa.array(["NA"])], "string", [None, "007", "NA"]),
        ([pa.nulls(1, pa.string()), pa.array([2.5])], "float32", [None, 2.5]),
        ([pa.nulls(1), pa.nulls(1, pa.int64())], "float32", [None, None]),
        ([pa.array(["é"]), pa.array([b"\xff"])], "string", ["é".encode(), b"\xff"]),
        ([pa.array([7], pa.uint64()), pa.array([-1])], "int64", [7, -1]),
        ([pa.array([7], pa.uint64()), pa.array([BIG], pa.uint64())], "string", ["7", str(BIG)]),
        (
            [pa.array([[7]]), pa.array([[BIG]], pa.list_(pa.uint64()))],
            "string",
            [["7"], [str(BIG)]],
        ),
        ([pa.array([1]), pa.nulls(1), pa.array([[2.5, 3]])], "float32", [[1], [], [2.5, 3]]),
    ],
)
def test_parquet_files(tmp_path, parts, dtype, values):
    for number, part in enumerate(parts):
        pq.write_table(pa.table({"v": part}), tmp_path / f"{number}.parquet")
    found = read(tmp_path)
    assert (found.dtypes["v"], found.values["v"]) == (dtype, values)


@pytest.mark.parametrize(
    ("written", "dtype", "values"),
    [
        ([1, None, 2.5], "float32", [1, None, 2.5]),
        ([0.1, 2**24 + 1], "float64", [0.1, 2**24 + 1]),
        ([1, "2"], "int64", [1, 2]),
        ([1, None, [2.5, 3]], "float32", [[1], [], [2.5, 3]]),
        (["", "NA", ["a", ""]], "string", [[], ["NA"], ["a", ""]]),
        (["12", "", [1, 2]], "int64", [[12], [], [1, 2]]),
        ([[1.5], ["NaN", 2], math.nan], "float32", [[1.5], [None, 2], []]),
        ([[1.5], ["a", "b"]], "string", [["1.5"], ["a", "b"]]),
        (["a", math.nan, "b", True, []], "string", ["a", None, "b", "1", None]),
        ([7, BIG], "string", ["7", str(BIG)]),
    ],
    ids=str,
)
def test_json_lines(table, written, dtype, values):
    found = table("\n".join(json.dumps({"k": 0, "v": one}) for one in written), name="a.jsonl")
    assert (found.dtypes["v"], found.values["v"]) == (dtype, values)


@pytest.mark.parametrize(
    ("written", "dtype", "values"),
    [
        ([[1], [], [2.5]], "float32", [1, None, 2.5]),
        ([[], []], "float32", [None, None]),
        ([[1], [], [2, 3]], "int64", [[1], [], [2, 3]]),
        ([[math.nan], [2.0, 3.0]], "float32", [[None], [2, 3]]),
        ([[b""], [b"12"], [b"\xff"]], "string", [None, b"12", b"\xff"]),
        ([[b""], [b"a", b"\xff"]], "string", [[b""], [b"a", b"\xff"]]),
        ([[1], [b"2"]], "int64", [1, 2]),
        ([[2.0], [b"3"], [1]], "float32", [2, 3, 1]),
        ([[b"a"], [7], [b"b"], [0.5], [b"c"]], "string", ["a", "7", "b", "0.5", "c"]),
    ],
    ids=str,
)
def test_tfrecords(tmp_path, written, dtype, values):
    found = read(write(tmp_path / "a.tfrecord", [example(v=one) for one in written]))
    assert (found.dtypes["v"], found.values["v"]) == (dtype, values)


def test_a_word_in_lists_of_numbers_is_never_silently_text(table):
    with pytest.raises(BuildError, match=r'line 2, column "v": "oops" is not a number'):
        table('{"v": [1, 2]}\n{"v": [3, "oops"]}', name="a.jsonl")


def test_bytes_among_numbers_are_refused(tmp_path):
    path = write(tmp_path / "a.tfrecord", [example(v=[1]), example(v=[b"\xff"])])
    with pytest.raises(BuildError, match='"v" holds bytes in some records and numbers in others'):
        read(path)
