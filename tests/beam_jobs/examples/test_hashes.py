"""The hashes of rows, which datasets store."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.examples.hashes import input_hashes, row_hashes
from tfrecord_io.schema import Feature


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
    features = {"n": Feature("float32"), "t": Feature("string"), "s": Feature("int64", (None,))}
    assert input_hashes(pa.table(columns), features).tolist() == [16781135923028223400]


def test_equal_inputs_have_equal_hashes_however_they_are_held():
    texts, lists = pa.array(["b", None, "a long text", "b"]), [[1], [], [2, None], [1]]
    columns = {
        Feature("int64"): [pa.array([0, 5, 100, 0], t) for t in ("int8", "uint16", "int64")],
        Feature("float32"): [
            pa.array([0, None, -5, 0], "int8"),
            pa.array([-0.0, -np.nan, -5, 0], "float32"),
            pa.array([0, None, -5 - 1e-12, -0.0]),
        ],
        Feature("float32", (None,)): [
            pa.array(lists, pa.large_list(t)) for t in (pa.uint8(), pa.float32())
        ],
        Feature("string"): [
            texts,
            texts.dictionary_encode(),
            texts.fill_null("").cast("large_binary"),
        ],
    }
    for feature, forms in columns.items():
        sliced = pa.concat_arrays([forms[0][2:], forms[0]])[2:]
        hashes = {tuple(input_hashes(pa.table({"x": x}), {"x": feature})) for x in (*forms, sliced)}
        (found,) = hashes
        assert found[0] == found[3] and len(set(found)) == 3


def test_similar_inputs_have_different_hashes():
    grid = np.indices([6] * 7).reshape(7, -1) - 2
    for dtype in ("int64", "float32", "float64"):
        features = dict.fromkeys("abcdefg", Feature(dtype))
        hashes = np.sort(input_hashes(pa.table(list(grid), list(features)), features))
        assert np.diff(hashes).all()
        for bits in (hashes >> 60, hashes % 16):
            assert np.bincount(bits.astype(int)) == pytest.approx(len(hashes) / 16, rel=0.04)
