"""In a series, a row of empty cells is a step whose values are missing."""

import pytest

from tests.readers.reading import WHOLE


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n0.5,1\n1.5,2\n,\n3.5,4", [0.5, 1.5, None, 3.5]),
        ('a;b\r\n;\r\n1;2\r\n"";""\r\n;\r\n\r\n3;4\r\n', [None, 1, None, None, 3]),
        ("a\tb\n1\t2\n\t\n3\t4\n", [1, None, 3]),
        ("a,b\n1,2\n,\n3,4\n,\n,\n\n", [1, None, 3]),
        ('a,b\n1,2\n,\n"",""\n# end\n', [1]),
        ("a,b\n1,2\n,\nTotal,2\n", [1]),
        ('a\n1\n""\n3\n\n5\n\n\n', [1, None, 3, None, 5]),
        ("a\r\r\n1\r\r\n2\r\r\n", [1, 2]),
    ],
)
def test_empty_rows_are_steps_except_at_the_end_of_a_file(table, content, expected):
    flags = {"rows_are_steps": True, "comment": "#", "totals": "skip"}
    assert table(content, chunk_sizes=[1, 6, WHOLE], **flags).values["a"] == expected


def test_each_sample_has_its_own_end(samples):
    found = samples("a,b\n1,2\n,\n", "a,b\n3,4\n,\n5,6\n,\n")
    assert (found.values["a"], found.lines) == ([1, 3, None, 5], [2, 2, 3, 4])


@pytest.mark.parametrize("flags", [{}, {"rows_are_steps": True, "step_keys": ("A",)}])
def test_they_are_skipped_in_a_table_and_where_rows_have_a_time_or_an_id(table, flags):
    assert table("a,b\n1,2\n,\n3,4\n", **flags).values["a"] == [1, 3]
