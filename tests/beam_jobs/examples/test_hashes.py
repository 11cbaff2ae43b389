"""The hashes of rows, which datasets store."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.examples.hashes import row_hashes


@given(st.lists(st.binary(max_size=20), min_size=1, max_size=30))
def test_texts_have_equal_hashes_just_where_they_are_equal(texts):
    def hashed(values):
        return row_hashes({"t": pa.array(values, pa.large_binary())}, len(values)).tolist()

    hashes = hashed(texts)
    assert hashes == [hashed([text])[0] for text in texts]
    assert len(set(hashes)) == len(set(texts))


def test_a_number_has_one_hash_in_every_type_and_a_gap_has_another():
    found = [
        row_hashes({"n": pa.array([0, 7, None], t)}, 3) for t in ("int64", "float32", "double")
    ]
    assert np.array_equal(found[0], found[1]) and np.array_equal(found[0], found[2])
    assert len(set(found[0].tolist())) == 3


def test_the_hashes_that_datasets_have_stored_stay_the_same():
    columns = {
        "n": pa.array([1.5]),
        "t": pa.array(["more than one word"], pa.large_string()),
        "s": pa.array([[1, 2, 3]], pa.large_list(pa.int64())),
    }
    assert row_hashes(columns, 1).tolist() == [15114039509812352714]
