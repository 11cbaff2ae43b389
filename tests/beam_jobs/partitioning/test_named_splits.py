"""Whole builds in which names decide the splits: of files, of folders, or in a column."""

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_jobs import BuildError, WriteDataset
from tests.building import Built

TRAIN, TEST = list(range(40)), list(range(40, 50))
NAMED = {"train": TRAIN, "test": TEST}
ROWS = {"n": TRAIN + TEST, "split": ["train"] * 40 + ["test"] * 10}


def table(numbers, split=None):
    if split is None:
        return [("n",), *zip(numbers, strict=True)]
    return [("n", "split"), *zip(numbers, split, strict=True)]


def by_split(built, column="n"):
    return {split: sorted(built.column(column, split)) for split in built.splits}


def sizes(built):
    return {split: len(built.rows(split)) for split in built.splits}


@pytest.fixture
def folder(shop):
    shop.file(table(TRAIN), "d/train.csv")
    shop.file(table(TEST), "d/test.csv")
    return shop.folder / "d"


def test_files_keep_the_splits_that_they_are_named_as(shop, folder):
    built = shop.build(input=folder)
    assert (by_split(built), built.warnings) == (NAMED, "")
    assert built.manifest["training_split"] == "train"


def test_an_unnamed_file_stops_the_build_and_each_remedy_works(shop, folder):
    extra = shop.file(table(range(50, 60)), "d/extra.csv")
    with pytest.raises(BuildError, match=r"extra\.csv is not named as any") as raised:
        shop.build(input=folder)
    shares = str(raised.value).rpartition("--splits ")[2].rstrip(".")
    assert list(sizes(shop.build(input=folder, splits=shares)).values()) == [48, 6, 6]
    built = shop.build(input=folder / "t*.csv", split_input={"extra": extra})
    assert by_split(built) == NAMED | {"extra": list(range(50, 60))}


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("csv", {"chunk_size": 64}),
        ("csv", {"drop": "split"}),
        ("parquet", {"select": "n"}),
        ("frame", {"drop": "split"}),
    ],
)
def test_a_column_of_train_and_test_decides_even_if_it_is_not_stored(shop, form, flags):
    pq.write_table(frame := pa.table(ROWS), path := shop.folder / "a.parquet")
    given = {"csv": shop.file(table(*ROWS.values())), "parquet": path, "frame": frame}
    built = shop.build(input=given[form], **flags)
    assert (by_split(built), built.warnings) == (NAMED, "")
    roles = {name: each["role"] for name, each in built.features.items()}
    assert roles == {"n": "feature"} | ({"split": "split"} if "chunk_size" in flags else {})


def test_a_function_may_not_lose_that_column_unless_the_rows_are_pooled(shop):
    flags = {"input": pa.table(ROWS), "map": lambda rows: rows.select(["n"])}
    with pytest.raises(BuildError, match=r"--map does not return it.*give --splits"):
        shop.build(**flags)
    assert sizes(shop.build_whole(**flags)) == {"train": 50}
    assert by_split(shop.build(**flags | {"map": lambda rows: rows})) == NAMED


@pytest.mark.slow
def test_the_column_decides_in_a_users_pipeline_too(shop):
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create(pa.table(ROWS).to_pylist())
        _ = rows | WriteDataset(output=shop.folder / "out", drop="split", quiet=True)
    assert by_split(Built(shop.folder / "out")) == NAMED


def test_the_column_may_be_one_of_a_joined_table(shop):
    rows = [(n, "ab"[n % 2], split) for n, split in zip(*ROWS.values(), strict=True)]
    labels = shop.file([("n", "y", "split"), *rows])
    assert by_split(shop.build(table(ROWS["n"]), join=labels, join_on="n", label="y")) == NAMED


@pytest.mark.parametrize(
    ("split", "flags"),
    [
        (ROWS["split"], {"label": "split"}),
        (ROWS["split"], {"group_by": "n"}),
        (["train"] * 50, {}),
    ],
)
def test_a_label_a_flag_that_splits_or_a_single_name_leaves_it_to_the_shares(shop, split, flags):
    built = shop.build(table(ROWS["n"], split), **flags)
    assert sizes(built) == {"train": 40, "validation": 5, "test": 5}


def test_a_column_holds_out_rows_of_the_training_file_and_brings_none_back(shop):
    shop.file(table([0, 1, 2], ["train", "val", ""]), "d/train.csv")
    shop.file(table([3], ["train"]), "d/test.csv")
    assert by_split(shop.build(input=shop.folder / "d")) == {
        "train": [0, 2],
        "test": [3],
        "val": [1],
    }


@pytest.mark.parametrize("by", ["files", "column"])
def test_sequences_whose_ids_restart_in_each_split_stay_apart(shop, by):
    steps = {"train": "1,0.5\n1,1.5\n2,2.5\n", "test": "1,7.5\n1,8.5\n"}
    for split, rows in steps.items():
        named = "id,x,split\n" + rows.replace("\n", f",{split}\n")
        shop.file(
            *(("id,x\n" + rows, f"d/{split}.csv") if by == "files" else (named, f"d/{rows[2]}"))
        )
    built = shop.build(input=shop.folder / "d", sequence_id="id", window=2)
    assert by_split(built, "sequence") == {"train": [[[0.5], [1.5]]], "test": [[[7.5], [8.5]]]}


def test_pooled_sequences_stay_apart_by_the_field_that_the_warning_advises(shop):
    shop.file("id,x\n1,0.5\n", "d/train.csv")
    shop.file("id,x\n1,7.5\n", "d/test.csv")
    assert "{part}" in shop.build_whole(input=shop.folder / "d", sequence_id="id").warnings
    built = shop.build_whole(input=shop.folder / "d/{part}.csv", sequence_id="id,part")
    assert (sorted(built.column("sequence")), built.warnings) == ([[[0.5]], [[7.5]]], "")


def test_scoring_stays_one_split_in_order_unless_asked(shop, folder):
    path = shop.file(table(*ROWS.values()))
    like = shop.build(input=path).folder
    assert shop.build(input=path, like=like).column("n", "all") == TRAIN + TEST
    assert shop.build(input=folder, like=like).column("n", "all") == TEST + TRAIN
    assert by_split(shop.build(input=path, like=like, split_column="split")) == NAMED


def test_a_later_file_goes_to_the_split_that_it_names_even_alone(shop, folder):
    output = shop.build(input=folder).folder
    shop.build(input=shop.file(table([50]), "new/test-2.csv"), output=output, append=True)
    shop.file(table([51]), "d/train-2.csv")
    built = shop.build(output=output, append=True)
    assert by_split(built) == {"train": [*TRAIN, 51], "test": [*TEST, 50]}
    with pytest.raises(BuildError, match="Give the new files with --split-input"):
        shop.build(input=shop.file(table([52]), "new/more.csv"), output=output, append=True)


def test_later_rows_go_to_the_split_that_their_column_names(shop):
    output = shop.build(table(*ROWS.values()), drop="split").folder
    built = shop.build(table([50, 51], ["test", "test"]), output=output, append=True)
    assert by_split(built) == {"train": TRAIN, "test": [*TEST, 50, 51]}


def test_a_dataset_that_was_pooled_stays_pooled(shop, folder):
    output = shop.build(table(range(50, 100)), splits="train=0.8,validation=0.1,test=0.1").folder
    built = shop.build(input=folder, output=output, append=True)
    assert sizes(built) == {"train": 80, "validation": 10, "test": 10}
