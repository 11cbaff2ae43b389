import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers import arrays
from readers.packing import is_coded, packed, unpacked


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([0, 255], "uint8"),
        ([-1, None, 127], "int8"),
        ([-1, 128], "int16"),
        ([2**32 - 1], "uint32"),
        ([-1, 2**31], "int64"),
        ([None], "int64"),
        ([], "int64"),
    ],
)
def test_integers_get_the_narrowest_type(values, kind):
    column = pa.array(values, pa.int64())
    lists = arrays.lists(np.array([0, 0, len(values)]), column)
    assert (packed(column).type, packed(lists).type.value_type) == (kind, kind)
    assert (unpacked(packed(column)), unpacked(packed(lists))) == (column, lists)


@given(
    st.lists(st.none() | st.text("a\0é", max_size=30), min_size=1, max_size=9), st.integers(0, 5)
)
def test_repeated_texts_are_coded_and_come_back_the_same(texts, start):
    column = pa.array(texts * 20, pa.large_string())[start:]
    assert is_coded(packed(column))
    assert unpacked(packed(column)).to_pylist() == column.to_pylist()


@pytest.mark.parametrize("distinct", [256, 257])
def test_a_code_has_one_byte(distinct):
    column = pa.array(
        [f"the same{n:03}, and the same" for n in range(distinct)] * 9, "large_string"
    )
    assert is_coded(packed(column)) == (distinct == 256)
    assert unpacked(packed(column)) == column
