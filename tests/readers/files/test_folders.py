"""Columns, labels and splits from the names of folders."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import readers
from readers.errors import BuildError
from tests.readers.reading import options_for, read

CITIES = ["New York", None, "a/b", "50%+é"]
ROW = "x\n5\n"


@pytest.fixture
def hive(save):
    table = pa.table({"x": range(4), "city": CITIES, "year": [2020, 2021, None, 2020]})
    pq.write_to_dataset(table, "h", partition_cols=["city", "year"])
    return table.to_pydict()


def by_x(found):
    return pa.table(found.values).sort_by("x").to_pydict()


@pytest.mark.parametrize("pattern", ["h", "h/*/*/*.parquet", "h/city=*", "h/**/*.parquet"])
def test_partitions_are_columns_of_the_path(hive, pattern):
    found = read(pattern)
    assert (by_x(found), found.warnings) == (hive, "")
    assert [column.from_path for column in found.columns.values()] == [False, True, True]


def test_a_field_takes_a_partitions_place_and_its_value(hive):
    found = read("h/city={label}/**")
    assert by_x(found) == {"x": hive["x"], "label": CITIES, "year": hive["year"]}


def test_the_default_partition_is_a_missing_label(hive):
    found = read("h", required={"city": "label"}, skip_errors=True)
    assert (sorted(found.values["x"]), found.rejects) == ([0, 2, 3], [(1, "empty label")])


def test_a_partition_that_the_pattern_spells_out_is_a_column_on_request(save):
    paths = [save("lr=0.1/a.csv", ROW), save("lr=0.10/a.csv", ROW)]
    assert read(paths).values == {"x": [5, 5]}
    assert read(paths, needed=("lr",)).values == {"x": [5, 5], "lr": ["0.1", "0.10"]}


def test_a_file_that_repeats_its_partition_keeps_its_own_column(save):
    save("h/x=5/a.csv", ROW)
    found = read("h")
    assert (found.values, found.columns["x"].from_path) == ({"x": [5]}, False)


def test_partitions_are_not_taken_for_the_labels_of_samples(save):
    save("h/day=1/cat/0.png", "a")
    assert read("h", per_file=True).values == {"bytes": [b"a"], "day": [1], "label": ["cat"]}


def splits(pattern, **flags):
    groups = readers.list_inputs(options_for(pattern, per_file=True, **flags))
    return [group.split for group in groups for _ in group.paths]


@pytest.mark.parametrize("layout", ["{split}/{label}", "{label}/{split}"])
def test_folders_give_both_splits_and_labels(save, layout):
    for split, label in (("train", "cat"), ("train", "dog"), ("Val", "dog")):
        save(f"pics/{layout}/0.png".format(split=split, label=label), split)
    found = read("pics", per_file=True)
    assert (sorted(found.values["label"]), found.warnings) == (["cat", "dog", "dog"], "")
    assert splits("pics") == [content.decode() for content in found.values["bytes"]]

    divided = read("pics", per_file=True, folder_splits=False)  # by another flag
    assert (divided.values["split"], splits("pics", folder_splits=False)) == (
        splits("pics"),
        [None] * 3,
    )


def test_advice_for_deeper_folders_keeps_the_splits(save):
    save("pics/train/cat/old/0.png", "a")
    with pytest.raises(BuildError, match=r"--input 'pics/\{split\}/\{label\}/\*\*'"):
        read("pics", per_file=True)


def test_a_folder_beside_train_and_test_is_a_split_too(save):
    for split in ("extra", "test", "train"):
        save(f"pics/{split}/cat/0.png", "a")
    assert splits("pics") == ["extra", "test", "train"]


def test_folders_such_as_seg_train_are_splits_and_never_classes(save):
    for split in ("seg_test", "seg_train"):
        save(f"pics/{split}/cat/0.png", "a")
    assert read("pics", per_file=True).values["label"] == ["cat", "cat"]
    assert splits("pics") == ["test", "train"]


@pytest.mark.parametrize(
    ("labelled", "loose"), [("cat/0", "1"), ("train/cat/0", "test/1"), ("cat/train/0", "cat/1")]
)
def test_a_file_outside_the_labels_folders_is_named_or_left_out(save, labelled, loose):
    save(f"pics/{labelled}.png", "a")
    save(f"pics/{loose}.png", "b")
    with pytest.raises(BuildError, match=f"pics/{loose}.png is not in a label's folder"):
        read("pics", per_file=True)
    found = read("pics", per_file=True, skip_errors=True)
    assert dict(zip(found.values["bytes"], found.values["label"], strict=True)) == {
        b"a": "cat",
        b"b": None,  # which the build rejects
    }
