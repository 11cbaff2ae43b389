import json
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.values.lists import parse_lists, unpack_raw

STYLES = st.sampled_from(
    [repr, lambda row: " ".join(map(str, row)), lambda row: ",".join(map(str, row))]
)


def parse(cells, dtype):
    # Sliced, since a reader's batches often are.
    lists, bad = parse_lists(pa.array(["9 9", *cells], pa.large_string())[1:], dtype)
    return lists.to_pylist(), bad.tolist()


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("int64", st.integers(0, 10**8 - 1)),
        ("int64", st.integers(-(2**63), 2**63 - 1)),
        ("float64", st.floats(allow_nan=False)),
        ("float32", st.floats(allow_nan=False, width=32)),
    ],
)
@given(data=st.data())
def test_numbers_come_back_in_every_style(dtype, values, data):
    rows = data.draw(st.lists(st.lists(values, max_size=4), max_size=4))
    assert parse([data.draw(STYLES)(row) for row in rows], dtype) == (rows, [])


def test_rows_keep_their_values_across_blocks():
    random = np.random.default_rng(0)
    rows = [random.integers(0, 50_000, size).tolist() for size in [*range(400), 60_000, 0, 3]]
    cells = [" ".join(map(str, row)) for row in rows]
    assert parse([*cells, "x"], "int64") == ([*rows, []], [len(rows)])


def test_nested_lists_are_flat_and_gaps_are_null():
    cells = ["[[1,2],[3,4]]", "[[1 2]\n [3 4]]", None, "", "[]", "(+1, null, NaN,)"]
    expected = [[1, 2, 3, 4], [1, 2, 3, 4], [], [], [], [1, None, None]]
    assert parse(cells, "int64") == parse(cells, "float32") == (expected, [])


@pytest.mark.parametrize("dtype", ["int64", "float32"])
@pytest.mark.parametrize(
    "cell", ["1,,2", ",1", ",", "1,5 2,5", "1,,2 3", "[1, 2", "[1 ... 9]", "0x1F", "1e39", "é"]
)
def test_a_doubtful_cell_is_bad_and_leaves_its_neighbours_alone(cell, dtype):
    assert parse(["1,2", cell, "3, 4"], dtype) == ([[1, 2], [], [3, 4]], [1])


def test_integers_are_never_rounded_or_wrapped():
    assert parse(["1.5", str(2**63), str(2**63 - 1)], "int64") == ([[], [], [2**63 - 1]], [0, 1])


def test_bare_strings_part_at_commas_or_else_spaces():
    cells = [" a  b ", "red apple, pear", "[a, b]", "[CLS] a [SEP]", "", "[]", None, '["a", 1']
    rows = [["a", "b"], ["red apple", "pear"], ["a", "b"], ["[CLS]", "a", "[SEP]"], [], [], [], []]
    assert parse(cells, "string") == (rows, [7])


@given(st.lists(st.lists(st.text("a ,[]'\"\\\n\x1f中😀"), max_size=3), max_size=4))
def test_quoted_strings_come_back_as_json_and_python_write_them(rows):
    for write in (json.dumps, repr):
        assert parse([write(row) for row in rows], "string") == (rows, [])


@pytest.mark.parametrize(
    ("dtype", "code", "stored"),
    [("uint8", "B", "int64"), ("int16", "h", "int64"), ("float16", "e", "float")],
)
def test_packed_values_are_widened(dtype, code, stored):
    cells = pa.chunked_array([[struct.pack(f"<3{code}", 1, 200, 3)], [None, b""]], pa.binary())
    lists, bad = unpack_raw(cells, dtype)
    assert (lists.to_pylist(), bad.tolist()) == ([[1, 200, 3], [], []], [])
    assert str(lists.type.value_type) == stored


def test_a_partial_or_oversized_packed_value_is_bad():
    cells = pa.array([b"123", struct.pack("<Q", 7), struct.pack("<Q", 2**63)])
    lists, bad = unpack_raw(cells, "uint64")
    assert (lists.to_pylist(), bad.tolist()) == ([[], [7], []], [0, 2])
