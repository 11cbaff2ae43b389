"""The guide to tables, and the pages on the build, transforms, new data and Python."""

import re
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tfrecord_io
from tests import manual
from tests.building import Built

pytestmark = pytest.mark.slow

GUIDE = "docs/guides/tables.md"
PUBLIC_FILES = ("Telco-Customer-Churn.csv", "cmn.txt", "SMSSpamCollection", "A_DeviceMotion_data")


@pytest.fixture
def customers(shop):
    """Makes the guide's example files in the current folder, and returns customers.csv."""
    keras.utils.set_random_seed(0)
    manual.follow(GUIDE, "Make the example files")
    return pd.read_csv("customers.csv")


def stored(folder, split=None):
    return pd.DataFrame(Built(folder).rows(split))


def test_the_guide_shows_the_first_rows_of_its_table(customers):
    (shown,) = [block.text for block in manual.parse(GUIDE) if block.language == "csv"]
    assert Path("customers.csv").read_text().startswith(shown)


def test_the_guide_trains_scores_appends_and_serves(customers):
    sections = (
        "Build a dataset and train a classifier",
        "Build from Parquet or a DataFrame",
        "Balance rare labels",
        "Cross-validate",
        "Score new rows",
        "Append new rows",
        "Serve predictions",
    )
    first, *_, last = manual.follow(GUIDE, *sections)
    assert first["auc"] > 0.85 and len(last["aucs"]) == 5 and min(last["aucs"]) > 0.85
    assert Built("from-frame").rows("test") == Built("churn").shards("test")[0]
    assert Built("cities").counts("train") == {"Lima": 50, "Oslo": 50, "Pune": 50}
    assert stored("cities").calls.min() == 1

    held_out = pd.concat(stored(f"folds/fold-{number}", "validation") for number in range(5))
    assert sorted(held_out.customer) == sorted(customers.customer)
    new, scores = pd.read_csv("unlabelled.csv"), pd.read_csv("scores.csv")
    assert scores.customer.tolist() == new.customer.tolist()
    served = last["final_model"].predict_on_batch(last["transform"](new)["x"])[:, 0]
    np.testing.assert_allclose(scores.risk, served, atol=1e-6)
    assert last["probability"] > 0.7
    assert stored("churn").customer.nunique() == 2200


def test_the_guide_prepares_columns(customers):
    sections = (
        "Choose columns and rows",
        "Encode categories and scale numbers",
        "Handle missing values",
        "Predict a number (regression)",
        "Join a second table",
        "Give each row a weight",
    )
    *_, last = manual.follow(GUIDE, *sections, variables={"keras": keras})
    recent = customers.query("joined >= '2023-01-01' and plan != 'pro'")
    assert sorted(stored("recent").calls) == sorted(recent.calls)
    assert sorted(stored("complete").customer) == sorted(customers.dropna().customer)
    assert last["error"] < (customers.spend - customers.spend.mean()).abs().mean() / 5
    joined = customers.merge(pd.read_csv("households.csv"))[["calls", "income"]]
    assert stored("with-income")[["calls", "income"]].value_counts().to_dict() == (
        joined.value_counts().to_dict()
    )
    assert np.isin(last["weight"], customers.spend.astype("float32")).all()


def test_the_guide_keeps_related_rows_in_one_split(customers):
    manual.follow(GUIDE, "Split by group or by time", "Remove duplicate rows")
    splits = ("train", "validation", "test")
    households = [set(stored("by-household", name).household) for name in splits]
    assert sum(map(len, households)) == customers.household.nunique()
    assert stored("by-date", "train").joined.max() < stored("by-date", "test").joined.min()
    assert [len(stored("given-test", name)) for name in ("train", "validation")] == [1800, 200]
    assert set(stored("given-test", "test").customer) == {f"C{n}" for n in range(2000, 2200)}
    assert sorted(stored("deduped").customer) == sorted(customers.customer)
    for folder, column in (("by-household", "household"), ("by-date", "joined")):
        x, _ = next(iter(tfrecord_io.batches(folder)))
        assert column not in x


def test_the_guide_cross_validates_and_scores_the_telco_table(customers, public_data):
    variables = manual.follow(GUIDE, "Build a dataset and train a classifier")[-1]
    telco = pd.read_csv(public_data / "telco_churn/Telco-Customer-Churn.csv")
    telco = telco.rename(columns={"customerID": "customer"})
    telco[:6000].to_csv("customers.csv", index=False)
    telco[6000:].drop(columns="Churn").to_csv("unlabelled.csv", index=False)
    exec("import beam_jobs, numpy as np, pandas as pd", variables)
    variables["columns"] = {
        "label": "Churn",
        "id": "customer",
        "stack": {"x": "gender..TotalCharges"},
        "one_hot": "gender..Dependents,PhoneService..PaymentMethod",
        "normalize": "x",
        "fill_missing": {"x": "median"},
    }
    manual.follow(GUIDE, "Cross-validate", "Score new rows", variables=variables)
    scores = pd.read_csv("scores.csv")
    assert scores.customer.tolist() == telco.customer[6000:].tolist()
    assert min(variables["aucs"]) > 0.8 and roc_auc_score(telco.Churn[6000:], scores.risk) > 0.82


def test_the_build_page(customers):
    manual.follow("docs/build.md")
    assert list(stored("out")) == ["plan", "age", "calls", "spend", "churn"]
    assert stored("out").age.min() == 21
    train, test = (stored("halves", name) for name in ("train", "test"))
    assert abs(len(train) - 1000) < 10 and set(train.household).isdisjoint(test.household)


def test_each_where_example_keeps_the_rows_that_pandas_keeps(customers, shop):
    page = (manual.ROOT / "docs/build.md").read_text()
    section = page.split("### The syntax of `--where`")[1].split("\n#")[0]
    examples = re.findall(r"\| `([^`]+)` \|$", section, re.MULTILINE)
    for_pandas = {
        'col("plan") == "pro"': 'plan == "pro"',
        "age is not None": "age.notna()",
        "len(customer) <= 4": "customer.str.len() <= 4",
    }
    assert len(examples) == 8
    for where in examples:
        built = shop.build_whole(input="customers.csv", where=where)
        expected = customers.query(for_pandas.get(where, where), engine="python").customer
        assert sorted(built.column("customer")) == sorted(expected), where


def test_the_transform_page(customers):
    hours = np.arange(100)
    power = pd.DataFrame({"hour": hours, "load": 50 + np.sin(hours), "holiday": hours // 24 % 2})
    power.to_csv("power.csv", index=False)
    table, forecast = manual.follow("docs/transform.md", skip=PUBLIC_FILES)
    assert table["x"][:, :3].numpy().tolist() == [[0, 0, 1], [1, 0, 0]]
    assert forecast["x"]["future"].numpy().tolist() == [[[0], [1]]]
    prepared = stored("prepared", "train")
    assert set(prepared) == {"spend", "city", "churn"}
    assert (prepared.spend.min(), prepared.spend.max()) == (0, 1)


def test_the_commands_for_public_datasets_run_on_files_of_their_layout(shop):
    """tests/beam_jobs/transform runs them on the datasets themselves."""
    telco, tatoeba, sms, motion = PUBLIC_FILES
    names = "customerID gender Dependents tenure PhoneService PaymentMethod TotalCharges Churn"
    rows = [(f"C{n}", "FM"[n % 2], "No", n, "Yes", "card", n % 9 or " ", n % 2) for n in range(40)]
    shop.file([names.split(), *rows], telco)
    shop.file("Hello there.\t你好。\n" * 20, tatoeba)
    shop.file("ham\tsee you\n" * 30 + 'spam\tWIN a "prize\n' * 10, sms)
    for subject in range(10):
        steps = [("", "roll", "pitch"), *((n, n / 4, subject / 2) for n in range(200))]
        shop.file(steps, f"{motion}/wlk_7/sub_{subject}.csv")
    manual.follow("docs/transform.md", "Examples on public datasets")
    assert Built("telco").features["x"]["shape"] == [7]
    assert [len(stored("tatoeba").loc[0, side]) for side in ("source", "target")] == [4, 5]
    assert Built("sms").counts("train") == {"ham": 24, "spam": 24}
    assert np.shape(Built("motion").column("sequence")) == (20, 128, 2)


def test_the_new_data_page(customers):
    manual.follow("docs/new-data.md")
    assert len(stored("churn")) == 2200
    train = Built("churn").shards("train")[0]
    spend = customers.set_index("customer").spend[[row["customer"] for row in train]]
    expected = (pd.read_csv("unlabelled.csv").spend - spend.mean()) / spend.std(ddof=0)
    np.testing.assert_allclose(stored("to-score").spend, expected, atol=1e-6)


def test_the_python_page(customers):
    manual.follow("docs/python.md")
    homes = stored("with-ratio")
    assert (homes.ratio == homes.price / 4).all()
    expected = sorted(customers.spend / (customers.calls + 1))
    np.testing.assert_allclose(sorted(stored("mapped").spend_per_call), expected, rtol=1e-6)
