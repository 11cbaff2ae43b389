import numpy as np
import pyarrow as pa
import pytest

from beam_jobs.transform.analysis import Summary
from readers.scratch import Scratch


@pytest.mark.parametrize(
    ("texts", "is_spaced"),
    [
        ([" a", "b"], True),
        (["a", "", "b\t", None], True),
        (["a", None, " b"], True),
        (["", "a b", "", "c\td", None], False),
        (["", None], False),
    ],
)
def test_a_blank_counts_only_at_either_end_of_a_text(texts, is_spaced, tmp_path):
    column = pa.array([" outside ", *texts, " outside "], pa.large_string())[1:-1]
    summary = Summary.of(pa.table({"t": column}), np.arange(0), {}, Scratch(str(tmp_path)))
    assert summary.spaced == ({"t"} if is_spaced else set())
