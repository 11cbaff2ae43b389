"""Where a line of plain text ends."""

import gzip

import pytest

from tests.readers.reading import WHOLE, read

SIZES = [1, 9, WHOLE]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_carriage_return_within_a_line_does_not_shift_the_pairs(save, end):
    source = save("a.en", end.join(["one\rbis", "two", "three", ""]))
    target = save(
        "a.de.gz", gzip.compress(end.join(["eins", "zwei", "drei\rmal"]).encode("utf-16"))
    )
    found = read(source, aligned=target, format="lines", chunk_sizes=SIZES)
    assert found.rows == [["one\rbis", "eins"], ["two", "zwei"], ["three", "drei\rmal"]]
    alone = read(source, format="lines", chunk_sizes=SIZES)
    assert (alone.values["text"], alone.lines) == (["one\rbis", "two", "three"], [1, 2, 3])


@pytest.mark.parametrize("last", ["", "\r", "\n"])
def test_lines_end_in_carriage_returns_where_a_file_has_no_other_line_ends(save, last):
    long = "x" * 5000
    source, target = save("a.en", f"{long}\rtwo{last}"), save("a.de", "eins\nzwei\n")
    found = read(source, aligned=target, format="lines", chunk_sizes=[2000, WHOLE])
    assert found.rows == [[long, "eins"], ["two", "zwei"]]
