"""Whether the first row names the columns, and how files and flags are matched to them."""

import gzip

import pytest

from readers.errors import BuildError
from tests.readers.reading import read


@pytest.mark.parametrize("first", ["1,2,3", "0,0,0", "0.5,-1e3,7", "5,,NA", "9,4,1"])
def test_a_first_row_of_numbers_is_data(either, first):
    found = either(f"{first}\n4.5,5.5,6.5\n1,2.5,3\n")
    assert (list(found.values), found.lines, found.warnings) == (["c0", "c1", "c2"], [1, 2, 3], "")


@pytest.mark.parametrize(
    "content",
    [
        "0,1,2\n3,4,5\n",
        ",0,1,2\n0,3.5,4.5,5\n",
        "0,1,label\n3.5,4.5,a\n",
        "0\n3.5\n",
        ",0\n0,3.5\n",
        "2019,2020\n5,7\n",
        "id,400,410,420\na,0.1,0.2,0.3\n",
        "cat,chat\ndog,chien\n",
        "apple\npear\n",
        "Go away.\tVa-t'en !\nHi.\tSalut.\n",
    ],
)
def test_a_first_row_that_may_be_either_asks(either, content):
    with pytest.raises(BuildError, match=r"line 1 may be a header or data.\n.*--header.*--no-h"):
        either(content)
    assert either(content, header=True).lines == [2]
    assert either(content, header=False, categorical=("c0",), types={"c0": "string"}).lines == [
        1,
        2,
    ]


def test_among_rows_of_text_the_choice_is_said_unless_a_flag_makes_it(either):
    named, bare = "name,y\nbo,a\nal,b\ncy,a\n", "bo,a\nal,b\ncy,a\n"
    assert "read as a header" in either(named).warnings
    assert "read as data" in either(bare).warnings
    for found in (either(named, needed=("y",)), either(bare, needed=("c1",))):
        assert (found.rows, found.warnings) == ([["bo", "a"], ["al", "b"], ["cy", "a"]], "")


@pytest.mark.parametrize(
    "content",
    [
        "Stadt,Land\n" + "".join(f"s{n},{'DE' if n % 2 else 'FR'}\n" for n in range(8)),
        "en,fr\nthe black cat,le chat noir\n",
        "who,user_id\nbo,u1\n",
    ],
)
def test_names_above_rows_of_text_are_known_by_their_contrast_or_their_words(table, content):
    assert list(table(content).values) == content.split()[0].split(",")


def test_a_hash_before_a_name_still_shows_the_header(table):
    found = table("#who, kind\nbo, x\nal, y\n", needed=("who",), lenient=True)
    assert (found.values, found.warnings) == ({"#who": ["bo", "al"], "kind": ["x", "y"]}, "")


def test_a_padded_title_above_rows_of_text_is_no_header(either):
    content = "People,\nname,y\nbo,a\n"
    with pytest.raises(BuildError, match=r"(?s)title.*--skip-rows 1.*--header"):
        either(content)
    assert either(content, skip_rows=1).values == {"name": ["bo"], "y": ["a"]}


@pytest.mark.parametrize("above", ["Details,,Values", "Device,A1,on"])
def test_a_header_below_a_row_of_headings_is_found_by_the_names_in_flags(either, above):
    found = either(f"{above}\nx,v,y\n1,2,a\n3,4,b\n", needed=("y",))
    assert found.values == {"x": [1, 3], "v": [2, 4], "y": ["a", "b"]}
    assert "--skip-rows 1" in found.warnings


def test_column_names_stand_in_for_a_header_or_replace_it(either):
    assert either("p,q\nr,s\n", column_names=("a", "b")).values["a"] == ["p", "r"]
    assert either("p,q\nr,s\n", column_names=("a", "b"), header=True).values["a"] == ["r"]
    with pytest.raises(BuildError, match="has 2 columns, but --column-names gives 3"):
        either("1,2\n", column_names=("a", "b", "c"))


def test_an_unnamed_column_is_called_by_its_place(either):
    assert either(",x\n0,5\n1,6\n").values == {"c0": [0, 1], "x": [5, 6]}


def test_two_columns_of_one_name_are_refused(either):
    with pytest.raises(BuildError, match='line 1: 2 columns are called "x"'):
        either("x,x\n1,2\n")


def test_a_name_matches_despite_case_and_spaces_when_only_one_column_fits(either):
    assert either('x,"Label "\n1,a\n', select=("label",)).values == {"Label": ["a"]}
    assert either("Y,y\n1,2\n", select=("y",)).values == {"y": [2]}
    with pytest.raises(BuildError, match=r'no column "label". Did you mean "Label" or "LABEL"'):
        either("Label,LABEL\n1,2\n", select=("label",))


def test_ranges_select_and_drop(either):
    found = either("a,b,c,d,e\n1,2,3,4,5\n", select=("b..e",), drop=("c",), needed=("a",))
    assert found.values == {"a": [1], "b": [2], "d": [4], "e": [5]}
    assert not found.columns["a"].selected


@pytest.mark.parametrize("per_file", [False, True])
def test_columns_are_matched_by_name(save, per_file):
    save("p.csv", "x,y\n1,a\n")
    save("q.csv.gz", gzip.compress(b"y,x\nb,2\n"))
    assert read("*", per_file=per_file).values == {"x": [1, 2], "y": ["a", "b"]}


@pytest.mark.parametrize("per_file", [False, True])
@pytest.mark.parametrize("odd", ["a", "b"])
def test_a_file_of_another_width_is_named_with_both_counts(save, per_file, odd):
    for name in "abc":
        save(f"{name}.csv", "4,5,6,7\n" if name == odd else "4,5,6\n")
    with pytest.raises(BuildError, match=rf"{odd}\.csv: it has 4 columns, but \w\.csv has 3"):
        read("*", per_file=per_file)


def test_files_may_differ_only_in_columns_that_nobody_wants(save):
    save("p.csv", "x,y\n1,2\n")
    save("q.csv", "x,z\n3,4\n")
    with pytest.raises(BuildError, match=r'(?s)q\.csv.*lacks "y". It adds "z".*--select'):
        read("*")
    assert read("*", select=("x",)).values == {"x": [1, 3]}


@pytest.mark.parametrize("files", [("x,y\n4,6\n", "7,9\n"), ("7,9\n", "x,y\n4,6\n")])
def test_a_header_in_only_some_samples_is_named(samples, files):
    with pytest.raises(BuildError, match="Only one of them seems to have a header"):
        samples(*files)


def test_a_header_that_only_starts_as_the_first_files_does_is_read_for_itself(samples):
    assert samples("v\r5\r", "v\r\n6\r\n").lines == [2, 2]
    assert samples("v", "v2\n6\n", skip_errors=True).values == {"v2": [6]}


def test_a_later_sample_that_starts_with_0_1_2_is_read_as_the_first_is(samples):
    assert samples("7,4,6\n", "0,1,2\n").rows == [[7, 4, 6], [0, 1, 2]]


@pytest.mark.parametrize("content", ["", "\n\n", "\ufeff", "x,y\n", "x,y", "x,y\n,\n"])
def test_a_file_with_no_rows_is_named_alone_or_among_others(either, save, content):
    with pytest.raises(BuildError, match=r"\.csv: the file has no rows"):
        either(content)
    with pytest.raises(BuildError, match=r"empty\.csv: the file has no rows"):
        read([save("full.csv", "x,y\n1,2\n"), save("empty.csv", content)])
