"""Real files, read back by stock TensorFlow and held against counts from the standard library."""

import json
from collections import Counter

import numpy as np
import pytest

from beam_jobs import BuildError


@pytest.fixture
def dataset(public_data):
    return lambda name: (
        public_data / name,
        json.loads((public_data / name / "truth.json").read_text()),
    )


def assert_samples(built, truth, channel, path_of):
    rows = {path_of(row): row for row in built.rows()}
    assert rows.keys() == truth.keys()
    for path, row in rows.items():
        steps, expected = np.array(row["sequence"]), truth[path]
        assert (row["label"], len(steps)) == (expected["label"], expected["length"])
        assert steps[:, channel].sum() == pytest.approx(expected["sum"], abs=1e-2)


def test_adult(shop, dataset):
    folder, truth = dataset("adult")
    built = shop.build(
        input=folder / "adult.data",
        split_input={"test": folder / "adult.test"},
        splits="train=0.9,validation=0.1",
        label="c14",
        comment="|",
        na_values="?",
        label_map={"<=50K.": "<=50K", ">50K.": ">50K"},
    )
    train, validation, test = map(built.rows, built.splits)
    for rows, expected in ((train + validation, truth["adult.data"]), (test, truth["adult.test"])):
        counts = {name.rstrip("."): count for name, count in expected["label_counts"].items()}
        assert Counter(row["c14"] for row in rows) == counts
        assert sum(row["c0"] for row in rows) == expected["sum"]["value"]
        for column, count in expected["missing_cells"].items():
            assert sum(row[f"c{column}"] == "" for row in rows) == count
    assert Counter(row["c14"] for row in validation) == {"<=50K": 2472, ">50K": 784}


@pytest.mark.parametrize("name", ["winequality-red.csv", "winequality-white.csv"])
def test_wine_quality(shop, dataset, name):
    folder, truth = dataset("wine_quality")
    built = shop.build(input=folder / name, label="quality")
    assert built.counts() == truth[name]["label_counts"]
    assert sum(built.column("alcohol")) == pytest.approx(truth[name]["sum"]["value"], abs=0.01)
    distinct = shop.build(input=folder / name, label="quality", dedupe=True)
    assert distinct.accounting["filtered"] == truth[name]["duplicate_rows"]


def test_penguins(shop, dataset):
    folder, truth = dataset("penguins_raw")
    built = shop.build(input=folder / "penguins_raw.csv", label="Species", na_values="NA")
    assert built.counts() == truth["label_counts"]
    assert np.nansum(built.column("Body Mass (g)")) == truth["sum"]["value"]
    assert built.manifest["missing"] == truth["missing_cells"]


def test_goemotions_has_every_label_near_its_shares(shop, dataset):
    folder, truth = dataset("goemotions")
    built = shop.build(input=folder / "train.tsv", no_header=True, label="c1", multi_label=",")
    counts = [Counter(y for ys in built.column("c1", split) for y in ys) for split in built.splits]
    assert sum(counts, Counter()) == truth["train.tsv"]["label_counts"]
    for label, total in truth["train.tsv"]["label_counts"].items():
        assert [each[label] / total for each in counts] == pytest.approx([0.8, 0.1, 0.1], abs=0.015)


MOTIONSENSE = "A_DeviceMotion_data/{label}_{trial}/sub_{subject}.csv"


def test_motionsense(shop, dataset):
    folder, truth = dataset("motionsense")
    built = shop.build(input=folder / MOTIONSENSE, per_file=True)
    assert_samples(built, truth["per_sample"], 1, MOTIONSENSE.format_map)
    assert "only counts rows" in built.warnings


def test_motionsense_windows_keep_each_subject_in_one_split(shop, dataset):
    folder, truth = dataset("motionsense")
    built = shop.build(
        input=folder / MOTIONSENSE, per_file=True, group_by="subject", window=128, stride=64
    )
    subjects = [set(built.column("subject", split)) for split in built.splits]
    assert all(subjects) and sum(map(len, subjects)) == len(set.union(*subjects)) == 24
    lengths = [sample["length"] for sample in truth["per_sample"].values()]
    assert built.accounting["written"] == sum((length - 128) // 64 + 1 for length in lengths)


def test_gesture_keyboard(shop, dataset):
    folder, truth = dataset("gesture_keyboard")
    pattern = "data/{label}_sample_{name}.txt"
    options = {"input": folder / pattern, "per_file": True, "delimiter": "space"}
    with pytest.raises(BuildError, match=r"/_sample_0_0\.txt.*label"):
        shop.build(**options)
    built = shop.build(**options, on_error="skip")
    with_label = {path: sample for path, sample in truth["per_sample"].items() if sample["label"]}
    assert_samples(built, with_label, 0, pattern.format_map)
    assert built.accounting["rejected"] == truth["label_counts"][""]


def test_arem(shop, dataset):
    folder, truth = dataset("arem")
    pattern = "{label}/{name}.csv"
    built = shop.build(input=folder / pattern, per_file=True, comment="#")
    assert_samples(built, truth["per_sample"], 1, pattern.format_map)


def test_gps_trajectories(shop, dataset):
    folder, truth = dataset("gps_trajectories")
    built = shop.build(
        input=folder / "go_track_trackspoints.csv",
        sequence_id="track_id",
        order_by="time",
        drop="id",
        join=folder / "go_track_tracks.csv",
        join_on="track_id=id",
        label="car_or_bus",
        chunk_size="100kB",
    )
    rows = built.rows()
    found = {
        str(r["track_id"]): {"label": r["car_or_bus"], "length": len(r["sequence"])} for r in rows
    }
    assert found == truth["per_sequence"]
    latitudes = sum(step[0] for row in rows for step in row["sequence"])
    assert latitudes == pytest.approx(truth["sum"]["value"], abs=0.01)


def test_toy_reverse(shop, dataset):
    folder, truth = dataset("toy_reverse")
    built = shop.build(
        input=folder / "{split}/data.txt", type="c0..c1=list:int64", source="c0", target="c1"
    )
    assert sorted(built.splits) == ["dev", "test", "train"]
    for split in built.splits:
        rows, expected = built.rows(split), truth[f"{split}/data.txt"]
        assert len(rows) == expected["pairs"]
        assert sum(len(row["source"]) for row in rows) == expected["source_length"]["sum"]
        assert sum(sum(row["source"]) for row in rows) == expected["source_token_sum"]
        assert all(row["source"] == row["target"][::-1] for row in rows)


@pytest.mark.parametrize("language", ["deu", "fra", "jpn"])
def test_ntrex(shop, dataset, language):
    folder, truth = dataset("ntrex")
    names = {"source": "newstest2019-src.eng.txt", "target": f"newstest2019-ref.{language}.txt"}
    built = shop.build(
        input=folder / names["source"], target_input=folder / names["target"], chunk_size="50kB"
    )
    rows = built.rows()
    for side, name in names.items():
        assert sum(len(row[side]) for row in rows) == truth[name]["chars"]["sum"]
    lines = [(folder / name).read_bytes().decode().split("\r\n")[:-1] for name in names.values()]
    assert sorted((r["source"], r["target"]) for r in rows) == sorted(zip(*lines, strict=True))
