"""Every reader of numbers follows the rule for a cell: lists, the quick casts, and serving."""

import math

import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from readers.options import Dialect
from readers.values.lists import parse_lists
from readers.values.numbers import parse_numbers, plain_numbers
from tfrecord_io.cells.numbers import MISSING_WORDS
from tfrecord_io.serving.cleaning import Cleaning

PIECES = st.sampled_from([*"0123456789+-.eE−x_", "00", ".0", "inf", "Infinity"])
TOKENS = st.one_of(
    st.lists(PIECES, min_size=1, max_size=5).map("".join),
    st.sampled_from(MISSING_WORDS),
    st.integers(-(2**63), 2**63 - 1).map(str),
    st.floats(-1e15, 1e15).map(repr),
)
SERVING = Cleaning(holds_numbers=True, missing_words=[word.lower() for word in MISSING_WORDS])


def as_cell(token, dtype):
    values, bad = parse_numbers(pa.array([token], pa.large_string()), dtype, Dialect())
    return "bad" if bad[0] else values[0].as_py()


@pytest.mark.parametrize("dtype", ["int64", "float64"])
@settings(max_examples=50)
@given(tokens=st.lists(TOKENS | st.sampled_from(["none", "+nan", "1e999", "9" * 19]), min_size=1))
@example(tokens=["n/a", "#N/A", "<NA>", "7.0", "1e3", "−1", "0x1F"])
def test_a_number_in_a_list_is_read_as_a_cell_is(dtype, tokens):
    lists, bad = parse_lists(pa.array(tokens), dtype)
    found = ["bad" if row in bad else each[0] for row, each in enumerate(lists.to_pylist())]
    assert repr(found) == repr([as_cell(token, dtype) for token in tokens])


@given(TOKENS)
def test_the_quick_cast_of_a_column_gives_the_cells_values(token):
    if quick := plain_numbers(pa.array(["1.5"] * 9 + [token], pa.large_string()), Dialect()):
        assert quick[-1].as_py() == as_cell(token, "float64")


@given(TOKENS)
def test_a_served_text_is_read_as_a_cell_is(token):
    try:
        values, gaps = SERVING.apply(tf.constant([token]), "float64")
        served = None if gaps[0] else values.numpy()[0]
    except ValueError:
        served = "bad"
    overflows = isinstance(served, float) and math.isinf(served) and "inf" not in token.lower()
    assert as_cell(token, "float64") == ("bad" if overflows else served)
