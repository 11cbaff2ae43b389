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
        "Total,7,NA",
        "Total,7,n/a",
        "Total,7,7\nSource: x,,",
        "Total,7,7\nTotal,7,7",
        "Total sales,7,6.5",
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
        "rating,x\nGood,1\nPoor,2\nAverage,3\nGood,5\nAverage,4\n",
        "title,year\nAlien,1979\nHeat,1995\nTotal Recall,1990\n",
        "title,year,gross\nAlien,1979,1\nTotal Recall,1990,\nHeat,1995,2\n",
        "sensor,step\n" + "".join(f"{n % 10},{n}\n" for n in range(1000)) + ",1000\n",
        "rating,x\n" + "".join(f"{['Good', 'Poor', 'Average'][n % 3]},{n}\n" for n in range(300)),
        "op,x\n" + "".join(f"{['max', 'min', 'sum'][n % 3]},{n + 1}\n" for n in range(30)),
        "op,x\n" + "max,1\n" * 1100 + "sum,2\n" * 20 + "min,3\n",
    ],
    ids=lambda content: content[-16:],
)
@pytest.mark.parametrize("choice", [None, "skip"])
def test_rows_that_only_resemble_totals_are_data(table, content, choice):
    found = table(content, chunk_sizes=[len(content) // 3, WHOLE], totals=choice)
    assert (len(found.rows), found.warnings) == (content.count("\n") - 1, "")


def test_only_the_sums_are_skipped_and_a_warning_says_so(table):
    content = "op,n\nsum,1\nmax,2\nsum,3\nTotal Recall,5\nmin,4\nTotal,15\nmax,6\nmin,1\nTotal,7\n"
    with pytest.raises(BuildError, match="line 7: the row looks like totals"):
        table(content)
    found = table(content, totals="skip")
    assert found.values["n"] == [1, 2, 3, 5, 4, 6, 1]
    assert "line 7: the row looks like totals. Such rows are skipped." in found.warnings
