"""Whole builds from frames."""

import json

import duckdb
import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tfrecord_io
from beam_jobs import BuildError, UsageError


def test_every_library_gives_the_bytes_of_the_same_rows_in_a_file(shop):
    rows = ((n, n / 8 if n % 7 else "", f"text {n % 5}", "abc"[n % 3]) for n in range(300))
    path = shop.file([("id", "x", "t", "y"), *rows])
    flags = {"label": "y", "balance": "oversample", "num_shards": 2}
    expected = shop.build(input=path, **flags).content()
    pandas, polars = pd.read_csv(path), pl.read_csv(path)
    pandas.to_parquet(parquet := shop.folder / "a.parquet")
    table = polars.to_arrow()
    for frame in (
        parquet,
        pandas.astype({"y": "category"}),
        polars.lazy(),
        duckdb.read_csv(path),
        pa.RecordBatchReader.from_batches(table.schema, table.to_batches(7)),
        [polars[:100], pandas[100:]],
    ):
        assert shop.build(input=frame, chunk_size="2KB", **flags).content() == expected


def test_frames_are_splits_beside_files_and_the_manifest_holds_none_of_their_rows(shop):
    test = pd.DataFrame({"x": ["a secret"]})
    built = shop.build("x\nb\nc\n", header=True, splits="train=1", split_input={"test": test})
    assert built.column("x", "test") == ["a secret"]
    recorded = json.dumps(built.manifest)
    assert "<frame>" in recorded and "secret" not in recorded


def test_a_message_names_the_frame_and_its_row_and_nothing_is_left(shop):
    output, good = shop.folder / "out", pd.DataFrame({"x": [1, 2], "y": ["a", "b"]})
    for frames, message in (
        ([good, good.assign(y=["a", None])], '<frame 2> row 2, column "y": the label is empty'),
        (pa.table([[1], [2]], ["y", "y"]), '<frame> has two columns called "y"'),
        (good.assign(x=[1, "b"]), '<frame>, column "x": it mixes'),
    ):
        with pytest.raises(BuildError, match=f"^{message}"):
            shop.build(input=frames, label="y", output=output)
        assert not output.exists()
    with pytest.raises(UsageError, match="should be a path, or a pandas"):
        shop.build(input=np.eye(2))


def test_a_fault_that_is_found_after_reading_is_also_in_a_row(shop):
    frame = pd.DataFrame({"run": [1, 2, 2], "x": 0.5, "y": ["a", "a", "b"]})
    frame.to_parquet(parquet := shop.folder / "a.parquet")
    for rows, place in ((frame, "<frame> row 2"), (parquet, "a.parquet row 2")):
        with pytest.raises(BuildError, match=f"{place}: "):
            shop.build(input=rows, sequence_id="run", label="y")


def test_telco_churn_goes_from_pandas_to_keras_as_through_scikit_learn(shop, public_data):
    frame = pd.read_csv(public_data / "telco_churn/Telco-Customer-Churn.csv", na_values=" ")
    built = shop.build(
        input=frame,
        label="Churn",
        stack={"x": "gender..TotalCharges"},
        one_hot="gender..Dependents,PhoneService..PaymentMethod",
        normalize="x",
        fill_missing={"x": "median"},
    )

    numbers = ["tenure", "MonthlyCharges", "TotalCharges"]
    categories = [name for name in frame.columns[1:-1] if name not in numbers]
    theirs = ColumnTransformer(
        [
            ("n", make_pipeline(StandardScaler(), SimpleImputer(strategy="median")), numbers),
            ("c", OneHotEncoder(feature_name_combiner="{}={}".format), categories),
        ],
        verbose_feature_names_out=False,
    )
    by_id = frame.set_index("customerID")
    theirs.fit(by_id.loc[built.column("customerID", "train")])
    names, channels = list(theirs.get_feature_names_out()), built.features["x"]["channels"]
    assert sorted(names) == sorted(channels) and frame.TotalCharges.isna().sum() == 11
    expected = theirs.transform(by_id.loc[built.column("customerID")])
    ordered = expected[:, [names.index(name) for name in channels]]
    np.testing.assert_allclose(built.column("x"), ordered, atol=1e-5)

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(16, "relu"), keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    train = tfrecord_io.load(built.folder, "train", features="x")
    model.fit(train, epochs=5, shuffle=False, verbose=0)
    scores = model.predict(np.array(built.column("x", "validation")), verbose=0)
    assert roc_auc_score(built.column("Churn", "validation"), scores) > 0.82
