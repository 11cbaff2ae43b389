"""Real files, read back by stock TensorFlow and held against counts from the standard library."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import tfrecord_io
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
    assert "looks like a row number" in built.warnings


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


def add_life(rows):
    frame = rows.to_pandas()
    return frame.assign(life=frame.groupby("c0").c1.transform("max") - frame.c1)


def test_cmapss(shop, dataset):
    folder, truth = dataset("cmapss")
    options = {"input": folder / "train_FD001.txt", "map": add_life, "window": 30, "stride": 1}
    options |= {"sequence_id": "c0", "order_by": "c1", "id": "c1"}
    options |= {"target": "life", "sequence_label": "last"}
    built, *others = (shop.build(**options, chunk_size=size) for size in ("16MB", "1MB", "150kB"))
    assert all(other.content() == built.content() for other in others)
    columns = [tfrecord_io.examples(built.folder, split) for split in built.splits]
    windows = pd.DataFrame(example for split in columns for example in split)
    assert len(windows) == truth["windows_of_30_with_stride_1"]
    assert windows.target.sum() == truth["sum_of_remaining_life_at_their_last_steps"]
    raw = pd.read_csv(options["input"], sep=r"\s+", header=None).add_prefix("c")
    raw["life"] = raw.groupby("c0").c1.transform("max") - raw.c1
    joined = windows.astype({"c0": int, "c1": int}).merge(raw, on=["c0", "c1"], validate="1:1")
    assert len(joined) == len(windows) and (joined.target == joined.life).all()
    last_steps = np.stack(joined.sequence)[:, -1]
    np.testing.assert_allclose(last_steps, joined.loc[:, "c2":"c25"], rtol=1e-7)


def test_beijing_pm25(shop, dataset):
    folder, truth = dataset("beijing_pm25")
    options = {"split_by_time": "year,month,day,hour", "drop": "No", "one_hot": "cbwd"}
    options |= {"window": 168, "horizon": 24, "stride": 1, "target": "pm2.5", "future": "TEMP"}
    built = shop.build_whole(input=folder / "pollution.csv", **options, fill_missing="source=mean")
    expected = truth["window_168_horizon_24_stride_1_one_split"]
    assert built.accounting["read"] == expected["windows"]
    assert built.accounting["written"] == expected["with_no_missing_pm2.5_in_the_target"]
    raw = pd.read_csv(folder / "pollution.csv")
    hours = pd.Index(pd.to_datetime(raw[["year", "month", "day", "hour"]]))
    winds = pd.get_dummies(raw.cbwd, prefix="cbwd", prefix_sep="=")
    assert winds.sum().tolist() == list(truth["cbwd"].values())
    channels = [built.features["source"]["channels"].index(name) for name in winds]
    targets = futures = 0
    for batch in tfrecord_io.batches(built.folder, "train", supervised=False, batch_size=2048):
        targets += batch["target"].sum(dtype=float)
        futures += batch["future"].sum(dtype=float)
        times = pd.to_datetime({name: batch[name] for name in ("year", "month", "day", "hour")})
        steps = hours.get_indexer(times)[:, None] + np.arange(-168, 0)
        assert (batch["source"][..., channels] == winds.values[steps]).all()
    assert targets == expected["sum_of_those_targets"]
    assert futures == pytest.approx(expected["sum_of_their_future_TEMP"], abs=0.5)


def test_loans(shop, dataset):
    import keras

    folder, truth = dataset("loans")
    raw = pd.read_csv(path := folder / "loans_full_schema.csv")
    dropped = list(truth["columns_that_give_grade_away"])
    texts = [name for name in raw.select_dtypes(exclude="number") if "grade" not in name]
    options = {"label": "grade", "id": "rownames", "drop": dropped, "weight": "loan_amount"}
    options |= {"stack": "x=emp_title..paid_late_fees", "one_hot": texts, "max_categories": 20}
    options |= {"log": "annual_income", "normalize": "x", "fill_missing": "x=median"}
    built = shop.build_whole(input=path, **options)
    rows = sorted(built.rows(), key=lambda row: row["rownames"])
    vectors = pd.DataFrame([row["x"] for row in rows], columns=built.features["x"]["channels"])
    assert built.counts() == truth["grade"]
    assert built.features.keys() == {"x", "grade", "rownames", "loan_amount"}

    logs = np.log1p(raw.annual_income)
    assert logs.mean() == pytest.approx(truth["annual_income"]["mean_of_log1p"])
    scaled = (logs - logs.mean()) / logs.std(ddof=0)
    np.testing.assert_allclose(vectors.annual_income, scaled, atol=1e-5)
    titles, counts = (
        vectors.filter(like="emp_title=").sum(),
        raw.emp_title.str.strip().value_counts(),
    )
    assert sorted(titles[:-1]) == sorted(counts[:19])
    assert titles.index[-1] == "emp_title=<other>"
    assert titles.sum() == truth["rows"] - truth["emp_title"]["missing"]

    served = tfrecord_io.load_transform(built.folder)(raw.drop(columns=dropped))["x"].numpy()
    assert (served == vectors.values).all()

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(len(truth["grade"]))])
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    logits, classes = model.predict_on_batch(served), raw.grade.rank(method="dense").astype(int) - 1
    losses = np.logaddexp.reduce(logits, axis=1) - logits[raw.index, classes]
    weighted = np.mean(losses * raw.loan_amount)
    for load in (tfrecord_io.load, tfrecord_io.batches):
        train = load(built.folder, "train", batch_size=1000)
        train = train if load is tfrecord_io.load else train.for_keras()
        assert model.evaluate(train, verbose=0) == pytest.approx(weighted, rel=1e-4)
