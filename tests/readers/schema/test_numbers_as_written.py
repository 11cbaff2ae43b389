"""No type changes or merges what a file says: codes, labels, marks and fine decimals."""

import json
import shlex

import pytest

from readers.errors import BuildError
from tests.readers.reading import WHOLE


def column(*cells):
    return "v;y\n" + "".join(f"{cell};a\n" for cell in cells)


def records(*values):
    return "".join(f'{{"v": {value}}}\n' for value in values)


@pytest.fixture(params=["csv", "jsonl"])
def keys(request, table):
    """Reads bare values as a column of labels or keys."""
    write = column if request.param == "csv" else records
    return lambda *cells, **flags: table(
        write(*cells), name=f"a.{request.param}", categorical=("V",), **flags
    )


@pytest.mark.parametrize("cells", [("1E2", "10E1"), ("250.1", "250.10"), ("100", "1e2")])
def test_keys_that_are_equal_only_as_numbers_stay_apart_with_a_warning(keys, cells):
    found = keys(*cells, "7")
    assert found.values["v"] == [*cells, "7"]
    assert all(f'"{cell}"' in found.warnings for cell in cells)
    assert "treated as different" in found.warnings


def test_only_a_point_and_one_zero_is_the_same_label_and_with_a_warning(keys):
    found = keys("1", "1.0", "2.5")
    assert found.values["v"] == [1, 1, 2.5]
    assert '"1" and "1.0" are treated as one' in found.warnings
    assert keys("250", "250.0", "250.00", "250.10").values["v"] == [
        "250",
        "250",
        "250.00",
        "250.10",
    ]
    assert (keys("1.0", "2.0").values["v"], keys("1.0", "2.0").warnings) == ([1, 2], "")


def test_typed_and_quoted_labels_are_never_rewritten(keys, table):
    cells = ["250", "250.0", "250.1", "250.10"]
    typed = keys(*cells, types={"v": "string"})
    quoted = table(records(*map(json.dumps, cells)), name="a.jsonl", categorical=("v",))
    for found in (typed, quoted):
        assert (found.values["v"], found.warnings) == (cells, "")


def test_twins_among_many_ids_stay_apart(keys):
    cells = [*map(str, range(300)), "900.5", "900.50"]
    found = keys(*cells, chunk_sizes=[900, WHOLE])
    assert found.values["v"] == cells
    assert '"900.50" is treated as different' in found.warnings


def test_labels_that_numpy_wrote_are_numbers(table):
    assert table(column(f"{1:.18e}", f"{0:.18e}"), categorical=("v",)).values["v"] == [1, 0]


def test_a_label_that_reads_as_missing_is_shown(table):
    with pytest.raises(BuildError, match=r'(?s)line 2.*"None".*--type v=string'):
        table(column("None", 1, 2), categorical=("v",), required={"v": "label"})


@pytest.mark.parametrize("code", ["008.45", "-01.5", '"038.9"', " 00.1"])
def test_a_leading_zero_anywhere_makes_decimals_text(table, code):
    found = table(column(*["401.9"] * 20, code, "NA"), chunk_sizes=[60, WHOLE])
    assert found.values["v"] == [*["401.9"] * 20, code.strip(' "'), None]
    assert "--type v=float32" in found.warnings


def test_a_leading_zero_leaves_other_columns_alone(table):
    found = table("zip,v,day\n007,0.5,2020-01-05\n012,1e-05,2020-01-06\n")
    assert found.dtypes == {"zip": "string", "v": "float32", "day": "string"}


@pytest.mark.parametrize(
    "cells", [("1e-60", "3e-120", "0.04"), ("50000.000", "50000.001"), ("2048.0001", "0.5")]
)
def test_decimals_that_float32_would_lose_are_exact(table, cells):
    for found in (table(column(*cells)), table(records(*cells), name="a.jsonl")):
        assert (found.dtypes["v"], found.values["v"]) == ("float64", list(map(float, cells)))


def test_prices_and_measurements_stay_float32(table):
    assert table(column("99999.99", "-54.12345", "0.1234567890123", 0)).dtypes["v"] == "float32"


@pytest.mark.parametrize("code", ["A/5 100", "SC/Paris 2123", "C536379", "85123A", "ab12cd"])
def test_a_code_among_integers_makes_them_text(table, code):
    found = table(column(code, 31200, 47110))
    assert found.values["v"] == [code, "31200", "47110"]
    assert f'"{code}" looks like a code' in found.warnings


def test_among_decimals_only_a_code_with_a_point_makes_text(table):
    assert table(column("V45.81", "401.9", "428.0")).values["v"] == ["V45.81", "401.9", "428.0"]
    with pytest.raises(BuildError, match='"Q1" is not a number'):
        table(column("Q1", "401.9", "428.0"))


def test_ip_addresses_are_no_numbers(table):
    with pytest.raises(BuildError, match="--type v=string"):
        table(column("192.168.100.200", "172.116.254.123"))
    assert table(column("1.100.200.150"), thousands=".").values["v"] == [1100200150]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2,5", "3,75", "4"], [2.5, 3.75, 4]),
        (["1,234,567", "6,718.50"], [1234567, 6718.5]),
        (["1,234,567", "6,718", "12"], [1234567, 6718, 12]),
        (["6,718", "2.5"], [6718, 2.5]),
        (["6,125", "0,125"], [6.125, 0.125]),
        (["1.234", "1.234,5", "NA"], [1234, 1234.5, None]),
        (["1.234", "16.777.217"], [1234, 16777217]),
        (["1 234,5", "\u22122,5"], [1234.5, -2.5]),
        (["1'234", "5\xa0000"], [1234, 5000]),
    ],
    ids=ascii,
)
def test_marks_that_allow_one_reading_are_read_with_a_warning(table, cells, values):
    found = table(column(*cells))
    assert found.values["v"] == values
    assert "is read as a number" in found.warnings


def test_marks_that_allow_two_readings_need_a_flag_or_another_column(table):
    with pytest.raises(BuildError, match=r'(?s)"6,125" is ambiguous.*--thousands.*--decimal'):
        table(column("6,125", 12))
    assert table(column("6,125", 12), thousands=",").values["v"] == [6125, 12]
    assert table(column("6,125", 12), decimal=",").values["v"] == [6.125, 12]
    assert table("v;w\n6,125;2,5\n").rows == [[6.125, 2.5]]
    assert table("v;w\n6,125;2.5\n").rows == [[6125, 2.5]]
    for content in ("v;w\n1.125;2,5\n", "v;w\n1.125;6,125\n"):
        with pytest.raises(BuildError, match="--thousands"):
            table(content)
    assert table("v;w\n1.125;2,5\n", thousands=".").rows == [[1125, 2.5]]
    with pytest.raises(BuildError, match="--thousands space"):
        table(column("12 345", 7))
    assert table(column("12 345", 7), thousands="space").values["v"] == [12345, 7]


@pytest.mark.parametrize("cells", [("2,5", "3,5", "12 kg"), ("2.5", "3.5", "4,5")])
def test_a_cell_that_fits_no_reading_is_the_one_shown(table, cells):
    with pytest.raises(BuildError, match=f'line 4, column "v": "{cells[-1]}" is not a number'):
        table(column(*cells))


def test_a_unicode_minus_and_gaps_in_any_case(table):
    found = table(column("1.5", "\u221214.75", "NuLL", "Nan", "\u20133", "Na"))
    assert (found.values["v"], found.warnings) == ([1.5, -14.75, None, None, -3, None], "")


def test_a_number_in_na_values_matches_with_any_zeros(table):
    assert table(column("-999.0", "1.5", "-999.00"), na_values=("-999",)).values["v"] == [
        None,
        1.5,
        None,
    ]


def test_a_number_in_na_values_matches_by_its_value_in_any_format(table):
    flags = {"na_values": ("-9999", "9.97e36")}
    cells = ["-9999", "-9.999e3", "9.970E+36", "-9999.0001", "2"]
    for found in (table(column(*cells), **flags), table(records(*cells), "a.jsonl", **flags)):
        assert found.values["v"] == [None, None, None, pytest.approx(-9999.0001), 2]
    assert table(records(-9999, 2), "a.jsonl", **flags).values["v"] == [None, 2]
    assert table(column("-9,999", "1,234"), thousands=",", **flags).values["v"] == [None, 1234]


def test_spaces_that_do_not_break_may_pad_a_number(table):
    found = table(column("1.5\xa0", "\xa02", "\xa0", "-NaN", "#n/a"))
    assert (found.values["v"], found.warnings) == ([1.5, 2, None, None, None], "")


def test_a_decimal_comma_counts_within_a_list(table):
    cells = column("1,5", "1,5 -2,25e1 3", "[1,5]", "1, 5", "1,2,3")
    found = table(cells, types={"v": "list:float32"}, decimal=",")
    assert found.values["v"] == [[1.5], [1.5, -22.5, 3], [1, 5], [1, 5], [1, 2, 3]]


@pytest.mark.parametrize("cell", ["(14.75)", "($1,200)", "14.75-"])
def test_a_number_written_for_people_is_not_offered_for_skipping(table, cell):
    with pytest.raises(BuildError, match=r"(?s)line 3.*plain numbers") as refusal:
        table(column("1.5", cell, "2.5"))
    assert "skip" not in str(refusal.value)


def test_advice_can_be_pasted_into_a_shell(table):
    with pytest.raises(BuildError) as refusal:
        table("unit price ($),y\n1,a\n2,a\noops,a\n")
    assert shlex.split(str(refusal.value).partition("text with ")[2].partition(", or")[0]) == [
        "--type",
        "unit price ($)=string",
    ]
