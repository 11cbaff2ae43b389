"""Whole builds in which folders give the splits, labels and columns."""

import os

import pytest

from beam_jobs import UsageError


@pytest.fixture
def pics(shop):
    for name in ("train/cat/0", "train/cat/1", "train/dog/0", "val/dog/0"):
        shop.file(name, f"pics/{name}.png")
    return shop.folder / "pics"


def test_folders_give_the_splits_and_the_labels(shop, pics):
    built = shop.build(input=pics, per_file=True)
    assert {split: built.counts(split) for split in built.splits} == {
        "train": {"cat": 2, "dog": 1},
        "val": {"dog": 1},
    }
    assert built.column("bytes", "val") == ["val/dog/0"]


def test_a_flag_that_divides_the_input_pools_the_folders(shop, pics):
    built = shop.build_whole(input=pics, per_file=True)
    assert built.counts("train") == {"cat": 2, "dog": 2}


def test_classes_named_as_splits_get_a_warning(shop, pics):
    built = shop.build_whole(input=f"{pics}/{{label}}/**")
    assert "the names of splits" in built.warnings


def test_windows_keep_the_split_of_their_folder(shop):
    for name in ("train/a/0", "train/b/0", "test/a/0"):
        shop.file("1.5\n2.5\n3.5\n", f"s/{name}.csv")
    built = shop.build(input=shop.folder / "s", per_file=True, window=2, stride=1)
    assert {split: len(built.rows(split)) for split in built.splits} == {"train": 4, "test": 2}


def test_hives_partitions_serve_any_flag_and_otherwise_stay_out_of_x(shop):
    shop.file("x\n1\n", "h/split=train/city=New%20York/day=1/a.csv")
    shop.file("x\n2\n", "h/split=test/city=a%2Fb/day=2/a.csv")
    built = shop.build(input=shop.folder / "h", label="city", split_column="split")
    assert built.rows("test") == [{"x": 2, "split": "test", "city": "a/b", "day": 2}]
    assert [name for name, one in built.features.items() if one["role"] == "feature"] == ["x"]


def test_an_input_may_be_named_in_latin_1_and_such_an_output_gets_a_message(shop):
    name = os.fsdecode(b"caf\xe9")
    path = shop.file("x\n1\n", f"{name}/{name}.csv")
    assert shop.build_whole(input=path).rows() == [{"x": 1}]
    with pytest.raises(UsageError, match=r"caf\\xe9/out is not a UTF-8 path.*--output"):
        shop.build(input=path, output=shop.folder / name / "out")
