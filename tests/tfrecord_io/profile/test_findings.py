"""Planted faults are found, and ordinary data gets no finding."""

import json

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.tfrecord_io.profiles import csv_of, findings, profile
from tfrecord_io.profile.measures import number_distance


def ordinary(rows, rare=0.3, seed=0):
    """Columns that are all harmless, though some tell a good deal about the label `y`."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < rare
    return {
        "y": np.where(y, "yes", "no"),
        "score": (2 * y + rng.normal(size=rows)).round(6),
        "stamp": rng.uniform(1e8, 2e9, rows).astype("float32").astype(float) + 0.5,
        "income": rng.lognormal(11, 1, rows).astype(int) // (1 if rows < 1000 else 100),
        "age": rng.integers(18, 90, rows),
        "town": [f"t{n}" for n in rng.zipf(1.3, rows) % 400],
        "note": [f"this is remark number {n}" for n in range(rows)],
    }


@pytest.mark.parametrize(
    ("rows", "rare", "flags"),
    [
        (1500, 0.02, {"balance": "oversample"}),
        (40, 0.3, {}),
        (300, 0.3, {}),
        pytest.param(3000, 0.01, {}, marks=pytest.mark.slow),
        pytest.param(3000, 0.05, {"balance": "undersample"}, marks=pytest.mark.slow),
        pytest.param(2000, 0.3, {"group_by": "age"}, marks=pytest.mark.slow),
        pytest.param(2000, 0.3, {"split_by_time": "stamp"}, marks=pytest.mark.slow),
    ],
)
def test_ordinary_columns_get_no_finding(shop, rows, rare, flags):
    assert findings(shop.build(csv_of(ordinary(rows, rare)), label="y", **flags).folder) == {}


@pytest.mark.parametrize("flags", [{}, {"balance": "oversample", "shard_layout": "by-label"}])
def test_planted_faults_are_found_under_a_rare_label(shop, flags):
    columns, rng = ordinary(2000, 0.05), np.random.default_rng(1)
    y = columns["y"] == "yes"
    columns["refund"] = np.where(y, rng.random(2000), np.nan)
    columns["level"] = (y + rng.random(2000) * 0.9).round(5)
    columns["status"] = np.where(y, "closed for lack of payment", rng.choice(["new", "open"], 2000))
    columns |= {"row": rng.permutation(2000), "key": [f"k{n}" for n in range(2000)]}
    columns |= {"unit": "kg", "zero": np.where(rng.random(2000) < 0.1, np.nan, 0)}
    assert findings(shop.build(csv_of(columns), label="y", **flags).folder) == {
        **dict.fromkeys(["refund", "level", "status"], "predicts_label"),
        **dict.fromkeys(["row", "key"], "identifier"),
        **dict.fromkeys(["unit", "zero"], "constant"),
    }


def test_the_ids_of_a_small_table_are_found_whether_counted_or_drawn(shop):
    columns = ordinary(200) | {"drawn": np.random.default_rng(2).integers(0, 10**9, 200)}
    columns["counted"] = np.arange(200) + 10**6 * (np.arange(200) > 150)
    columns["review"] = [f"这是第{n}条关于这个产品的评论" for n in range(200)]
    found = findings(shop.build(csv_of(columns), label="y").folder)
    assert found == {"drawn": "identifier", "counted": "identifier"}


def test_copied_rows_do_not_make_every_column_predict_the_label(shop):
    columns = {name: np.tile(values, 6) for name, values in ordinary(300).items()}
    assert findings(shop.build(csv_of(columns), label="y").folder) == {}


def test_a_number_to_predict_can_be_given_away_too(shop):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000)).round(4)
    columns = {"price": x, "taxed": x * 1.2, "near": x + noise / 3}
    assert findings(shop.build(csv_of(columns), target="price").folder) == {
        "taxed": "predicts_label"
    }


def test_drift_is_found_in_numbers_categories_and_gaps(shop):
    columns, is_test = ordinary(1000), np.arange(1000) >= 800
    columns["split"] = np.where(is_test, "test", "train")
    columns["age"] = columns["age"] * np.where(is_test, 12, 1)
    columns["town"] = np.where(is_test, np.char.upper(columns["town"]), columns["town"])
    columns["score"][850:] = np.nan
    found = profile(shop.build(csv_of(columns), label="y").folder)["findings"]
    messages = {each["feature"]: each["message"] for each in found if each["kind"] == "drift"}
    assert len(found) == len(messages) == 3
    assert f"its mean is {columns['age'][is_test].mean():.4g} against" in messages["age"]
    assert "100% of its values are unknown, against 0%" in messages["town"]
    assert "75% of its values are missing, against 0%" in messages["score"]


def test_a_forecast_drifts_only_in_a_channel_with_a_trend(shop):
    t = np.arange(2000)
    columns = {"t": t, "wave": np.sin(t / 3).round(4), "trend": t / 100 + np.sin(t).round(4)}
    built = shop.build(csv_of(columns), split_by_time="t", window=8, horizon=2, stride=1)
    (found,) = profile(built.folder)["findings"]
    assert (found["kind"], found["feature"]) == ("drift", "trend")
    assert "The splits are periods" in found["message"]


def test_the_windows_of_a_few_recordings_differ_only_by_chance(shop):
    rng, owner = np.random.default_rng(0), np.arange(2000) // 100
    columns = {"run": owner, "x": (rng.normal(size=20)[owner] * 5 + rng.normal(size=2000)).round(3)}
    columns |= {"code": owner % 2, "y": np.array(["a", "b"])[owner % 2]}
    built = shop.build(csv_of(columns), sequence_id="run", label="y", window=4, stride=1)
    assert findings(built.folder) == {"code": "predicts_label"}


def test_the_distance_of_numbers_is_that_of_kolmogorov_and_smirnov():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=150).round(1), rng.normal(0.5, 2, 90).round(1)
    weights = rng.integers(1, 4, 150)
    assert number_distance(first, None, second) == pytest.approx(ks_2samp(first, second).statistic)
    expected = ks_2samp(np.repeat(first, weights), second).statistic
    assert number_distance(first, weights, second) == pytest.approx(expected)


@pytest.mark.slow
def test_the_findings_of_the_loans_are_those_of_its_truth(shop, public_data):
    truth = json.loads((public_data / "loans/truth.json").read_text())
    built = shop.build(input=f"{public_data}/loans/*.csv", label="grade")
    assert findings(built.folder) == {
        **dict.fromkeys(truth["columns_that_give_grade_away"], "predicts_label"),
        **dict.fromkeys(truth["one_value_for_each_row"], "identifier"),
        **dict.fromkeys(truth["constant_where_present"], "constant"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "label", "expected"),
    [
        ("telco_churn/*.csv", "Churn", {"customerID": "identifier"}),
        ("adult/adult.data", "c14", {}),
        ("wine_quality/*.csv", "quality", {}),
    ],
)
def test_no_column_of_the_usual_tables_predicts_the_label(
    shop, public_data, files, label, expected
):
    assert findings(shop.build(input=f"{public_data}/{files}", label=label).folder) == expected
