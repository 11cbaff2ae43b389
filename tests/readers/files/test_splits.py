"""The splits that the names of files and folders give."""

import pytest

import readers
from readers.errors import BuildError
from tests.readers.reading import options_for

POOLED = "-"


@pytest.fixture
def splits(save):
    """Saves the files of `d/name=split ...`. Returns the splits that they get, and the wanted."""

    def splits(layout, pattern="d", **flags):
        wanted = dict(entry.rsplit("=", 1) for entry in layout.split())
        for name in wanted:
            save(f"d/{name}", "x\n5\n")
        groups = readers.list_inputs(options_for(pattern, **flags))
        return {path[2:]: each.split or POOLED for each in groups for path in each.paths}, wanted

    return splits


@pytest.mark.parametrize(
    "layout",
    [
        "train.parquet=train test.parquet=test",
        "data/train-00000-of-00002.pq=train data/train-00001-of-00002.pq=train data/dev-0.pq=dev",
        "x_train.csv=train x_test.csv=test Xval.csv=val",
        "KDDTrain+.txt=train KDDTest-21.txt=test Coffee_VALID.ts=valid",
        "eng.train=train eng.testa=test trainset.csv=train",
        "train2017/0=train val2017/0=val other/0=other",
        "Training/a/0=Training Testing/a/0=Testing",
        "split=train/day=1/0=train split=test/day=1/0=test split=extra/day=1/0=extra",
        "train/0=train train/1=train test.csv=test",
        "train/train.csv=train train/val.csv=val test/test.csv=test",
        "train/test_0.csv=train test/test_0.csv=test",
        "train/train/0=train test/train/0=test test/bus/0=test",
        "train/train.csv=train test/train.csv=test test/test.csv=test",
        "train_test_split/train.csv=train train_test_split/test.csv=test",
        "val.csv=val test.csv=test",
        "a/train.csv=train a/test.csv=test b/training.csv=train b/testing.csv=test",
        "test.csv=-",
        "speed_test_jan.csv=- speed_testing_feb.csv=-",
        "Val_dOr.csv=- Dev_Patel.csv=-",
        "blood_test.csv=- vitals.csv=-",
        "env=dev/0=- env=test/0=- env=prod/0=-",
        "test_1.csv=- test_2.csv=-",
        "train.csv=- more.csv=-",
        "train/0=- bus/0=- contest/0=- latest/0=- TESTAMENT/0=-",
        "train_test_0=- train_test_1=-",
        "dev_1.csv=- val_2.csv=- other.csv=-",
        "test_id=1/0=- train_id=2/0=-",
    ],
)
@pytest.mark.parametrize("pattern", ["d", "d/**", None])
def test_names_decide_the_splits_however_the_files_are_given(splits, layout, pattern):
    names = [f"d/{entry.rpartition('=')[0]}" for entry in layout.split()]
    if not pattern and ("=other" in layout or "=extra" in layout):
        pattern = "d/*"  # as separate inputs, they have no folder that they lie beside
    found, wanted = splits(layout, pattern or names)
    assert found == wanted


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("train/0.png=train test/0.png=test extra/0.png=extra", "d"),
        ("train/0.png=- test/0.png=- cat/0.png=- dog/0.png=-", "d"),
        ("train/0.png=- test/0.png=-", "d/{label}/*"),
        ("train/train/train_0.png=train test/train/train_0.png=test test/bus/0.png=test", "d"),
        ("train/train/0.png=train test/train/0.png=test", ["d/train", "d/test"]),
        ("train/test_0.png=train val/train_0.png=val", "d/*/{label}_{n}.png"),
        ("train/test/0.png=test bus/test/0.png=test test/train/0.png=train cat/val/0.png=val", "d"),
        ("cat/train_0.png=train cat/test_0.png=test", "d"),
        ("a/0.png=- a/1.png=- b/toy_train.png=- b/test_tube.png=-", "d"),
    ],
)
def test_labels_and_chance_names_of_samples_are_no_splits(splits, layout, pattern):
    found, wanted = splits(layout, pattern, per_file=True)
    assert found == wanted


@pytest.mark.parametrize(
    ("layout", "unnamed"),
    [
        ("train.csv=- test.csv=- sample_submission.csv=-", "sample_submission.csv"),
        ("adult.data=- adult.test=-", "adult.data"),
        ("train/0=- val/0=- all.csv=-", "all.csv"),
    ],
)
def test_a_file_that_names_no_split_beside_some_that_do_is_asked_about(splits, layout, unnamed):
    with pytest.raises(BuildError, match=f"d/{unnamed} is not named as any"):
        splits(layout)
    found, wanted = splits(layout, folder_splits=False)
    assert found == wanted


def test_a_folder_that_all_files_share_names_no_split(splits):
    found, wanted = splits("test/a/0=- test/b/0=-", ["d/test/a", "d/test/b"])
    assert found == wanted


def test_in_an_addition_one_name_is_enough(splits):
    layout = "a/test-2.csv=Test val/b/0=val test_runs/more.csv=-"
    found = {}
    for pattern in ("d/a/test-2.csv", "d/val/b", "d/test_runs/*"):
        some, wanted = splits(layout, pattern, earlier_splits=("train", "Test"))
        found |= some
    assert found == wanted
