"""What the files of one input show together: their order in a series, and a shared header."""

import pytest

from readers.errors import BuildError
from tests.readers.reading import read

DAYS = ["30-12-2019", "31-12-2019", "01-01-2020"]


@pytest.mark.parametrize("names", [DAYS, ["jan", "feb", "March"], ["31122019", "01012020"]])
def test_a_series_in_files_whose_dates_do_not_sort_is_refused(save, names):
    paths = [save(f"{name}.csv", f"v\n{n}\n") for n, name in enumerate(names)]
    with pytest.raises(BuildError, match=r"\{date\}.*--order-by date.*--input"):
        read("*.csv", rows_are_steps=True)
    assert read(paths, rows_are_steps=True).values["v"] == list(range(len(names)))
    assert len(read("*.csv").rows) == len(names)


@pytest.mark.parametrize(
    "names", ["30-12-2019 31-12-2019", "2019-12-31 2020-01-01", "20191231 20200101", "may_1 may_2"]
)
def test_dates_that_sort_are_not_refused(save, names):
    paths = [save(f"{name}.csv", "v\n1\n") for name in names.split()]
    assert read("*.csv", rows_are_steps=True).paths == paths


def test_a_first_row_that_two_files_share_is_their_header(save):
    save("a.csv", "city,country\nParis,France\nRome,Italy\n")
    save("b.csv", "city,country\r\nOslo,Norway\r\n")
    assert read("*.csv").values["city"] == ["Paris", "Rome", "Oslo"]
    save("b.csv", "Oslo,Norway\n")
    with pytest.raises(BuildError, match="may be a header or data"):
        read("*.csv")


def test_the_advised_field_puts_the_files_in_order(save):
    for name in DAYS:
        save(f"{name}.csv", "v\n1\n")
    found = read("{date}.csv", rows_are_steps=True, step_keys=("date",), ordered=("date",))
    assert [
        day for _, day in sorted(zip(found.keys["date"], found.values["date"], strict=True))
    ] == DAYS
