"""The profile's statistics equal pandas', in the input's units."""

import numpy as np
import pandas as pd
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.stock import feature, write_dataset
from tests.tfrecord_io.profiles import csv_of, printed, profile
from tfrecord_io.profile import sample


def assert_like_pandas(found, column, tolerance=1e-6):
    expected = {"count": column.count(), "missing": column.isna().sum(), "infinite": 0}
    expected |= {"mean": column.mean(), "deviation": column.std(), "median": column.median()}
    expected |= {"least": column.min(), "most": column.max()}
    assert found == pytest.approx(expected, rel=tolerance, abs=1e-9)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {"id": range(300), "age": rng.integers(18, 90, 300)}
    columns["income"] = np.where(rng.random(300) < 0.2, np.nan, rng.lognormal(9, 1, 300).round())
    columns["rate"] = np.where(rng.random(300) < 0.1, np.nan, rng.normal(0, 3, 300).round(2))
    columns["town"] = rng.choice(["Oslo", "Rome", "Lima", None], 300, p=[0.5, 0.3, 0.1, 0.1])
    return pd.DataFrame(columns)


def test_numbers_and_texts_of_each_split(shop, frame):
    built = shop.build(csv_of(frame), id="id", compression="gzip", num_shards=3)
    found = profile(built.folder)["features"]
    for split in built.splits:
        rows = frame.loc[built.column("id", split)]
        for name in ("age", "income", "rate"):
            assert_like_pandas(found[name]["numbers"][split], rows[name])
            edges = [-np.inf, *found[name]["edges"][1:-1], np.inf]
            stored = rows[name].dropna().astype("float32")
            assert found[name]["counts"][split] == np.histogram(stored, edges)[0].tolist()
        counts = dict(zip(found["town"]["values"], found["town"]["counts"][split], strict=True))
        assert counts == rows.town.value_counts().to_dict()
        assert found["town"]["categories"][split]["missing"] == rows.town.isna().sum()


def test_scaling_and_one_hot_are_undone_and_filled_values_are_counted(shop, frame):
    flags = {"stack": {"x": "age,town,income,rate"}, "one_hot": "town", "normalize": "x"}
    flags |= {"log": "income", "fill_missing": {"income": "median", "town": "?", "rate": "nan"}}
    built = shop.build(csv_of(frame[:200]), id="id", **flags)
    median = frame.income[built.column("id", "train")].median()
    built = shop.build(csv_of(frame[200:]), append=True, output=built.folder)
    found, filled = profile(built.folder)["features"], frame.fillna({"income": median, "town": "?"})
    assert {name: each["filled"] for name, each in found.items() if each["filled"]} == {
        "income": frame.income.isna().sum(),
        "town": frame.town.isna().sum(),
    }
    for split in built.splits:
        rows, stored = filled.loc[built.column("id", split)], np.array(built.column("x", split))
        for name in ("age", "income", "rate"):
            assert_like_pandas(found[name]["numbers"][split], rows[name])
        assert found["income"]["numbers"][split]["least"] == rows.income.min()
        assert_like_pandas(found["age"]["stored"][split], pd.Series(stored[:, 0]))
        counts = dict(zip(found["town"]["values"], found["town"]["counts"][split], strict=True))
        assert {k: n for k, n in counts.items() if n} == rows.town.value_counts().to_dict()


def test_channels_count_every_step_and_texts_know_what_training_lacks(tmp_path):
    features = {"steps": feature("float32", [None, 2]), "words": feature("string", [None])}
    train = [{"steps": [[n, -n]] * n, "words": ["a", "b", "a"][:n]} for n in range(4)]
    test = [{"steps": [], "words": ["a", "new", "new", ""]}]
    found = profile(write_dataset(tmp_path, features, {"train": train, "test": test}))["features"]
    assert_like_pandas(found["steps[1]"]["numbers"]["train"], pd.Series([-1, -2, -2, -3, -3, -3]))
    assert (found["words"]["values"], found["words"]["counts"]["train"]) == (["a", "b"], [4, 2])
    counted = {"count": 3, "missing": 1, "distinct": 2, "unknown": 2}
    assert found["words"]["categories"]["test"] == counted


@pytest.mark.filterwarnings("error")
def test_extreme_and_absent_values_and_an_empty_split_get_plain_lines(tmp_path):
    features = {"vast": feature("float64"), "none": feature("float32"), "big": feature("int64")}
    features["blank"] = feature("string")
    values = [1.7e308, -1.7e308, np.inf, np.nan, 1.7e308]
    rows = [
        {"vast": value, "none": np.nan, "big": 2**63 - 1 - n, "blank": ""}
        for n, value in enumerate(values)
    ]
    write_dataset(tmp_path, features, {"train": rows, "test": rows[:1], "empty": []})
    found = profile(tmp_path)["features"]
    vast = found["vast"]["numbers"]["train"]
    assert (vast["count"], vast["infinite"], vast["median"]) == (4, 1, 1.7e308)
    assert vast["mean"] == pytest.approx(1.7e308 / 3)
    assert found["big"]["numbers"]["train"]["least"] == 2**63 - 5
    text = " ".join(printed(tmp_path).split())
    assert '"empty" has no examples.' in text and "blank no values" in text
    printed(tmp_path, "--html", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("It has no values.") == 2


@pytest.mark.parametrize("in_order", [False, True])
def test_a_large_split_is_sampled_from_all_its_shards(tmp_path, monkeypatch, in_order):
    monkeypatch.setattr(sample, "MOST_EXAMPLES", 50)
    features = {"n": feature("int64"), "y": feature("int64", role="label")}
    rows = [{"n": n, "y": int(n >= 400)} for n in range(500)]
    keys = {"classes": ["a", "b"], "layout": "by-label", "shards": 2, "in_input_order": in_order}
    found = profile(write_dataset(tmp_path, features, {"train": rows}, **keys))
    assert (found["splits"]["train"]["examples"], found["splits"]["train"]["read"]) == (500, 50)
    assert found["features"]["y"]["counts"]["train"] == [40, 10]
    if in_order:
        assert found["features"]["n"]["numbers"]["train"]["mean"] == pytest.approx(250, abs=10)
    assert "a fair sample" in printed(tmp_path)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"t": ["2020-01-01T09:00+05:00", "2020-01-01T05:00Z"]}, (0, 1)),
        ({"t": ["1/2/2020 7:05", "13/1/2020 17:00", "2/1/2020 9:00"]}, (2, 0)),
        ({"t": ["1/2/2020", "2/1/2020"]}, None),
        ({"t": [20120131, 20111231]}, (1, 0)),
        ({"t": [31122019, 15012020]}, (0, 1)),
        ({"t": [10, 9]}, (1, 0)),
        ({"day": [1, 31], "month": [2, 1], "year": [2020, 2020]}, ("2020 1 31", "2020 2 1")),
    ],
)
def test_the_first_and_last_time_follow_the_calendar(tmp_path, columns, expected):
    kinds = {name: "string" if isinstance(c[0], str) else "int64" for name, c in columns.items()}
    features = {name: feature(kind, role="time") for name, kind in kinds.items()}
    rows = pd.DataFrame(columns).to_dict("records")
    found = profile(write_dataset(tmp_path, features, {"train": rows}))["splits"]["train"]
    if expected and "t" in columns:
        expected = tuple(str(columns["t"][at]) for at in expected)
    assert (found["first_time"], found["last_time"]) == (expected or (None, None))


def test_groups_are_counted(shop):
    built = shop.build(csv_of({"g": np.arange(200) // 5, "x": np.arange(200) % 7}), group_by="g")
    for name, split in profile(built.folder)["splits"].items():
        assert split["groups"] == len(set(built.column("g", name)))


@pytest.mark.slow
def test_every_number_of_the_loans(shop, public_data):
    file = public_data / "loans/loans_full_schema.csv"
    built, frame = shop.build(input=str(file), label="grade"), pd.read_csv(file)
    found, numbers = profile(built.folder)["features"], frame.select_dtypes("number")
    for split in built.splits:
        rows = numbers.loc[np.array(built.column("rownames", split)) - 1]
        for name in numbers:
            assert_like_pandas(found[name]["numbers"][split], rows[name])


def test_a_column_whose_name_starts_like_a_category_is_not_one(shop):
    table = {"town": ["Oslo", "Rome"] * 2, "town=port": ["no", "yes"] * 2, "town=km": [1, 2, 3, 6]}
    built = shop.build_whole(csv_of(table), stack={"x": ",".join(table)}, one_hot="town,town=port")
    found = profile(built.folder)["features"]
    assert found["town"]["values"] == ["Oslo", "Rome"]
    assert found["town=port"]["values"] == ["no", "yes"]
    assert found["town=km"]["numbers"]["train"]["mean"] == 3


def test_the_unknown_token_is_no_distinct_value_where_its_id_is_0(shop):
    tokenizer = Tokenizer(models.WordLevel({"<unk>": 0, "a": 1, "b": 2}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    path = shop.file(tokenizer.to_str(), "tokenizer.json")
    built = shop.build_whole("id,text\n1,a b\n2,a new\n", id="id", tokenize={"text": path})
    found = profile(built.folder)["features"]["text"]["categories"]["train"]
    assert found == {"count": 4, "missing": 0, "distinct": 2, "unknown": 1}
