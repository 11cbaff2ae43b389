"""Types are settled over the whole input, however it is cut."""

import re

import numpy as np
import pytest

import readers
from readers.errors import BuildError
from readers.scratch import Scratch
from tests.readers.reading import WHOLE, options_for, read


def column(*cells):
    return "v,y\n" + "".join(f'"{cell}",a\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["3", "-4", "+5"], "int64", [3, -4, 5]),
        ([2**63 - 1, -(2**63), ""], "int64", [2**63 - 1, -(2**63), None]),
        (["3", "4.5", "1e3", ".5", "5."], "float32", [3, 4.5, 1000, 0.5, 5]),
        (["1.5", "inf", "-Infinity"], "float32", [1.5, np.inf, -np.inf]),
        (["1.5", "NA", "nan", "#N/A", "null", ""], "float32", [1.5, *[None] * 5]),
        (["1.5", "1700000001.5"], "float64", [1.5, 1700000001.5]),
        (["0.1", "16777217.0"], "float64", [0.1, 16777217]),
        (["0.1", "16777217"], "float64", [0.1, 16777217]),
        (["0.1", "1234567.89"], "float64", [0.1, 1234567.89]),
        (["12", "007"], "string", ["12", "007"]),
        (["7", 2**64], "string", ["7", str(2**64)]),
        (["1.50", "+3", "a", "b", "c"], "string", ["1.50", "+3", "a", "b", "c"]),
        (["NA", "ZA", "None", ""], "string", ["NA", "ZA", "None", None]),
        (["", ""], "float32", [None, None]),
        (["NaN", ""], "float32", [None, None]),
    ],
    ids=str,
)
def test_a_column_gets_the_type_that_keeps_every_value(either, samples, cells, dtype, values):
    for found in (either(column(*cells)), samples(*map(column, cells))):
        assert (found.dtypes["v"], found.values["v"]) == (dtype, values)


@pytest.mark.parametrize(("last", "ends"), [("4.5", [12.0, 4.5]), ("007", ["12", "007"])])
def test_the_millionth_row_decides_for_all(save, last, ends):
    options = options_for(save("a.csv", "v\n" + "12\n" * 999_999 + last), chunk_size=1 << 18)
    values = readers.read_all(options, Scratch("scratch"))[1].table["v"]
    assert (len(values), repr(values.unique().to_pylist())) == (1_000_000, repr(ends))


def test_what_na_values_names_has_no_say_in_the_type(either):
    found = either(column("+5", "-9.9", "NA", "6"), na_values=("-9.9",))
    assert (found.dtypes["v"], found.values["v"]) == ("int64", [5, None, None, 6])


def test_an_empty_column_is_text_where_a_flag_says_so(either):
    assert either(column("", ""), categorical=("v",)).dtypes["v"] == "string"
    assert either(column("", ""), types={"v": "string"}).dtypes["v"] == "string"


@pytest.mark.parametrize("cell", ["#DIV/0!", "12 kg", "1,23.5", "0x10", "1e999", "5%", "nan(1)"])
@pytest.mark.parametrize("number", ["2", "2.5"])
def test_one_odd_cell_among_numbers_is_shown_with_the_flag_that_settles_it(either, number, cell):
    content = column(*[number] * 20, cell)
    shown = rf'(?s)line 22, column "v": "{re.escape(cell)}" is not a number.*--type v=string'
    with pytest.raises(BuildError, match=shown):
        either(content, chunk_sizes=[60, WHOLE])
    assert either(content, na_values=(cell,), chunk_sizes=[60]).values["v"][-2:] == [
        float(number),
        None,
    ]
    assert either(content, types={"v": "string"}, chunk_sizes=[60]).values["v"][-1] == cell


@pytest.mark.parametrize("cells", [["?"] * 30 + ["2"], ["low", "1", "2", "high", "low"]])
def test_numbers_outvoted_by_text_get_a_warning(either, cells):
    found = either(column(*cells), header=True, chunk_sizes=[30, WHOLE])
    assert found.values["v"] == cells
    assert "--na-values" in found.warnings


def test_lists_are_text_with_a_warning_until_typed(either):
    content = column("1 2 3", "[4, 5]", "")
    assert "--type v=list:int64" in either(content).warnings
    assert either(content, types={"v": "list:int64"}).values["v"] == [[1, 2, 3], [4, 5], []]


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_a_bad_list_changes_nothing_in_the_lists_beside_it(table, dtype):
    content = column("1 2", "70000", "?", "3 x", "-4 255")
    found = table(content, types={"v": f"list:{dtype}"}, na_values=("?",), skip_errors=True)
    assert found.values["v"] == [[1, 2], [70000], [], [-4, 255]]
    assert len(found.rejects) == 1


def test_a_shape_must_fit_every_list(either):
    flags = {"types": {"v": "list:float32"}, "shapes": {"v": (None, 2)}}
    assert either(column("1 2 3 4"), **flags).columns["v"].shape == (None, 2)
    with pytest.raises(BuildError, match=r'line 3, column "v": it has 3 values.*shape -1,2'):
        either(column("1 2", "1 2 3"), **flags)


def test_a_label_of_numbers_keeps_its_digits_and_may_mix_with_text(either):
    assert either(column("1", "1.0", "0.1"), categorical=("v",)).values["v"] == [1, 1, 0.1]
    mixed = ["1", "2", "3", "other"]
    assert either(column(*mixed), categorical=("v",)).values["v"] == mixed


@pytest.mark.parametrize(
    ("kind", "cell", "message"),
    [
        ("int64", "2.5", "does not fit int64"),
        ("int64", 2**63, "does not fit int64"),
        ("int64", "", "a value is missing"),
        ("float32", "1e39", "does not fit float32"),
    ],
)
def test_a_given_type_never_bends_a_value(either, kind, cell, message):
    assert either(column("7.0", "007"), types={"v": kind}).values["v"] == [7, 7]
    with pytest.raises(BuildError, match=f'line 3, column "v": .*{message}'):
        either(column("1", cell), types={"v": kind})


@pytest.mark.parametrize(
    "rising",
    [
        ["7:24", "10:05", "23:00"],
        ["28/01/2020", "03/02/2020", "01/03/2020"],
        ["01/28/2020", "02/03/2020", "03/01/2020"],
        ["9", "10", "10.5"],
        ["008", "9", "010"],
    ],
    ids=str,
)
def test_times_are_ordered_as_times(either, samples, rising):
    for found in (
        either(column(*rising), ordered=("v",)),
        samples(*map(column, rising), ordered=("v",)),
    ):
        assert (np.diff(found.keys["v"]) > 0).all()


def test_dates_that_may_be_day_or_month_first_get_a_message(either):
    with pytest.raises(BuildError, match=r'column "v": "01/02/2020" is ambiguous'):
        either(column("01/02/2020", "03/04/2020"), ordered=("v",))


def test_a_path_field_is_an_integer_or_else_its_text(save):
    for name in ("1_1.1", "2_1.10"):
        save(f"{name}.csv", "x\n5\n")
    assert read("{n}_{version}.csv").values == {
        "x": [5, 5],
        "n": [1, 2],
        "version": ["1.1", "1.10"],
    }


def test_gaps_among_the_decimals_of_a_wide_table_are_missing(save):
    rows = [["0.5"] * 1000] * 20 + [["", "NA", "-999.0", "nULL", *["1.5"] * 996]]
    found = read(save("a.csv", "\n".join(map(",".join, rows))), [1 << 20], na_values=("-999",))
    assert found.rows[-1][:5] == [None, None, None, None, 1.5]
    assert set(found.dtypes.values()) == {"float32"}
