"""A row that looks like totals is never read as data until --totals says that it is."""

import pytest

from readers.errors import BuildError
from tests.readers.reading import WHOLE

TABLE = "shop,n,price\nal,1,1.5\nbo,2,2.5\ncy,4,3\n"


@pytest.mark.parametrize(
    "last",
    [
        "total,7,7",
        ",7,7",
        "Grand total:,7,",
        "Sum (all),7,7",
        "Gesamt,7,7\n,,\n\n",
        "All,7,7\n# end",
        "Total,7,7\nAverage,2,2.3",
    ],
)
def test_totals_at_the_end_are_refused_until_a_flag_settles_them(table, last):
    content, flags = TABLE + last, {"comment": "#", "chunk_sizes": [5, WHOLE]}
    with pytest.raises(BuildError, match=r"(?s)line 5: .*--totals skip.*--totals keep"):
        table(content, **flags)
    for skipping in ({"totals": "skip"}, {"skip_errors": True}):
        assert table(content, **flags, **skipping).values["n"] == [1, 2, 4]
    assert table(content, totals="keep", **flags).values["n"][:4] == [1, 2, 4, 7]


def test_the_word_may_be_in_any_column_and_each_file_has_its_own_end(samples):
    plain = "n,shop\n1,al\n2,bo\n"
    with pytest.raises(BuildError, match=r"1\.csv line 4: the row looks like totals"):
        samples(plain, plain + "3,Total\n", plain)
    assert samples(plain, plain + "3,Total\n", plain, totals="skip").values["n"] == [1, 2] * 3


@pytest.mark.parametrize("row", ["Subtotal,7,7", "North Total,7,"])
def test_totals_between_groups_are_found_too(table, row):
    content = f"{TABLE}{row}\ndi,8,1\n"
    with pytest.raises(BuildError, match="line 5: the row looks like totals"):
        table(content)
    assert table(content, totals="skip").values["n"] == [1, 2, 4, 8]


@pytest.mark.parametrize(
    "content",
    [
        "firm,n\nTotal,1\nShell,2\n",
        "n,rating\n1,average\n2,good\n3,average\n4,poor\n5,average\n",
        "n,rating\n" + "1,good\n" * 40 + "2,average\n" * 2,
        TABLE + ",9,1\n",
    ],
    ids=["a firm", "a class", "the last class", "a missing name"],
)
def test_rows_that_only_resemble_totals_are_data(table, content):
    found = table(content, chunk_sizes=[40, WHOLE])
    assert (len(found.rows), found.warnings) == (content.count("\n") - 1, "")
