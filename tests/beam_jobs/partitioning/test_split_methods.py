"""Splits that the data or a flag decides."""

from itertools import combinations

import pytest

from beam_jobs import BuildError
from tests.building import labelled


def by_split(built, column):
    return {split: set(built.column(column, split)) for split in built.splits}


def assert_apart(sets):
    assert all(sets.values())
    assert not any(a & b for a, b in combinations(sets.values(), 2))


def test_no_group_is_divided(shop):
    table = [("x", "patient", "y"), *((n, f"p{n % 20}", "ab"[n % 20 < 10]) for n in range(200))]
    built = shop.build(table, label="y", group_by="patient", chunk_size=300)
    assert_apart(by_split(built, "patient"))
    assert built.counts("test") == {"a": 10, "b": 10}
    assert built.features["patient"]["role"] == "group"


def test_group_keys_of_several_columns_do_not_run_together(shop):
    built = shop.build("p,q,x\na,bc,1\nab,c,2\n", group_by="p,q", splits="train=0.5,test=0.5")
    assert [len(built.rows(split)) for split in built.splits] == [1, 1]


@pytest.mark.parametrize(
    "times",
    [
        ["5", "1", "4", "2", "3"],
        ["0.5", "-10", "0.25", "-2", "0"],
        ["23:00", "7:24", "11:00", "9:59", "10:05"],
        ["01/03/2021", "31/12/2020", "13/02/2021", "02/01/2021", "01/02/2021"],
    ],
)
def test_the_earliest_examples_are_trained_on(shop, times):
    table = [("rank", "t"), *zip([5, 1, 4, 2, 3], times, strict=True)]
    built = shop.build(table, split_by_time="t", splits="train=0.6,test=0.4")
    assert by_split(built, "rank") == {"train": {1, 2, 3}, "test": {4, 5}}


def test_equal_times_stay_together(shop):
    table = [("x", "day"), *((n, n // 7) for n in range(70))]
    built = shop.build(table, split_by_time="day", splits="train=0.72,test=0.28")
    assert by_split(built, "day") == {"train": set(range(7)), "test": {7, 8, 9}}


def test_an_example_keeps_its_hashed_split_as_the_data_grows(shop):
    table = labelled({"a": 1000})
    before = by_split(shop.build(table, split_by_hash="id"), "id")
    # The new rows also turn the column into one of decimals.
    after = by_split(shop.build([*table, (0.5, "b"), (2000, "b")], split_by_hash="id"), "id")
    assert all(before[split] <= after[split] for split in before)
    assert 760 < len(before["train"]) < 840


def test_hashed_splits_never_change_between_releases(shop):
    built = shop.build(labelled({"a": 40}), split_by_hash="id")
    assert sorted(built.column("id", "test")) == [5, 14, 18, 28]


def test_a_column_or_a_folder_names_the_split(shop):
    built = shop.build("x,part\n1,test\n2,train\n3,train\n", split_column="part")
    assert by_split(built, "x") == {"train": {2, 3}, "test": {1}}
    shop.file("x\n1\n2\n", "raw/train/a.csv")
    shop.file("x\n3\n", "raw/dev/a.csv")
    built = shop.build(input=f"{shop.folder}/raw/{{split}}/a.csv")
    assert by_split(built, "x") == {"train": {1, 2}, "dev": {3}}


def test_a_split_named_like_a_path_is_refused(shop):
    with pytest.raises(BuildError, match=r"invalid split name '\.\./x'"):
        shop.build("x,part\n1,../x\n2,train\n", split_column="part")


def test_an_official_test_set_stays_whole_and_unbalanced(shop):
    test = shop.file("id,y\n100,a\n101,a\n102,b\n")
    built = shop.build(
        labelled({"a": 20, "b": 10}), label="y", split_input={"test": test}, balance="oversample"
    )
    assert set(built.column("id", "test")) == {100, 101, 102}
    assert built.counts("train") == {"a": 18, "b": 18}
    assert built.counts("validation") == {"a": 2, "b": 1}


def test_without_a_split_called_train_the_first_is_balanced(shop):
    table = labelled({"a": 8, "b": 4})
    built = shop.build(table, label="y", splits="fit=0.5,check=0.5", balance="undersample")
    assert (built.counts("fit"), built.counts("check")) == ({"a": 2, "b": 2}, {"a": 4, "b": 2})


def test_exact_splits_hold_for_what_is_not_rejected(shop):
    table = labelled({"a": 20, "b": 10})
    table[5:5] = [("oops", "a"), (7, "")] * 3
    built = shop.build(table, label="y", type="id=int64", on_error="skip")
    assert built.counts("train") == {"a": 16, "b": 8}
    assert built.accounting["rejected"] == 6
