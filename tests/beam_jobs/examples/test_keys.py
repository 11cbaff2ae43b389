"""Keys of several columns."""

import numpy as np
import pyarrow as pa
import pytest

from beam_jobs.examples import keys


@pytest.mark.parametrize("seed", range(5))
def test_rows_have_one_number_where_their_keys_are_equal(seed):
    rng = np.random.default_rng(seed)

    def drawn(values):
        return pa.array(values).take(rng.integers(len(values), size=40))

    repeating = pa.DictionaryArray.from_arrays(drawn([0, 1, 2, None]), ["a", "b", "a"])
    columns = [drawn(["", None, "x"]), drawn([0.0, -0.0, 1.5]), repeating, pa.nulls(40, pa.int64())]
    table = pa.table(columns, names := tuple("abcd"))
    expected = keys.combined(table, names).dictionary_encode().indices.to_pylist()
    assert keys.numbered(table, names).tolist() == expected
