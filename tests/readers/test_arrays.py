import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from readers import arrays


@given(
    st.lists(st.lists(st.integers(0, 200) | st.none(), max_size=3), min_size=2),
    st.sampled_from([pa.uint8(), pa.int64(), pa.float32()]),
    st.lists(st.integers(0, 99)),
)
def test_rows_are_taken_from_a_slice_as_arrow_takes_them(lists, kind, picks):
    table = pa.table({"lists": pa.array(lists, pa.large_list(kind)), "n": range(len(lists))})[1:]
    rows = np.array(picks, np.int64) % len(table)
    assert arrays.take(table, rows).equals(table.take(rows))


@given(st.lists(st.text(max_size=3)), st.integers(0, 3))
def test_the_octets_of_a_slice_are_its_own(texts, start):
    strings = pa.array(texts, pa.large_string())[start:]
    assert arrays.octets(strings).tobytes() == "".join(texts[start:]).encode()
