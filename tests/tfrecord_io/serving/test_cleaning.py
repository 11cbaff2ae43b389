"""Serving takes a raw value as the build took the cell."""

import json
import warnings
from datetime import date, datetime, time, timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfrecord_io
from tests.building import Workshop

HEADER = ["id", "colour", "size", "code", "x", "word", "note", "paid", "day"]
CELLS = [
    ["0", "red ", "7", "a1", " 1.5", " ab ", "ok ", "TRUE", "2024-02-29"],
    ["1", "blue\t", " 12 ", "31", "NA", "b", "?", "FALSE", "2024-03-01"],
    ["2", "?", "NA", "31", "-999", "?", " NA", "FALSE", ""],
    ["3", "NA", "-999", "007", "?", "ba", "", "", "2024-03-01"],
    ["4", "", "7", "b2", "+2e1", "", "fine", "TRUE", "2024-03-02"],
    ["5", '" red"', "+12", "c3", "", "a", "fine", "TRUE", "2024-03-02"],
]
RAW = {name: [row[index].strip('"') for row in CELLS] for index, name in enumerate(HEADER)}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The transform, and the stored values. In `colour`, quotes keep the blank of one " red"."""
    built = Workshop(tmp_path_factory.mktemp("table")).build_whole(
        "".join(",".join(row) + "\n" for row in [HEADER, *CELLS]),
        na_values=["?", "-999"],
        type={"code": "string"},
        vocabulary="colour,code,paid,day",
        fill_missing={"x": "mean", "colour": "none", "size": "0"},
        normalize="x",
        tokenize={"word": "chars"},
    )
    stored = sorted(built.rows(), key=lambda row: row["id"])
    transform = tfrecord_io.load_transform(built.folder, pad_to=None)
    return transform, {name: [row[name] for row in stored] for name in HEADER}


def lists(tensors):
    found = {n: t.to_list() if n == "word" else t.numpy().tolist() for n, t in tensors.items()}
    return found | {"note": [text.decode() for text in found["note"]]}


def test_the_cells_of_the_input_give_the_stored_values(table):
    transform, stored = table
    assert len(set(stored["colour"])) == 5 and stored["size"] == [7, 12, 0, 0, 7, 12]
    assert lists(transform(RAW)) == stored
    traced = tf.function(transform, autograph=False)
    assert lists(traced({name: tf.constant(cells) for name, cells in RAW.items()})) == stored


def test_numbers_and_texts_stand_for_each_other(table):
    transform, stored = table
    for given in ([31], [31.0], np.array([31]), tf.constant([31]), [b" 31"]):
        assert transform({"code": given})["code"].numpy().tolist() == [stored["code"][1]]
    assert transform({"x": ["\uff11\uff0e\uff15"]})["x"].numpy().tolist() == stored["x"][:1]
    for given in ([1.5, None, -999], [1.5, "NULL", "-999"], np.float32([1.5, np.nan, -999])):
        assert transform({"x": given})["x"].numpy().tolist() == stored["x"][:3]
    assert transform({"id": ["9007199254740993"]})["id"].numpy().tolist() == [2**53 + 1]
    for name, value, fault in (
        ("x", "12 kg", "'12 kg' is not a number"),
        ("id", 0.5, "not a whole number"),
    ):
        with pytest.raises(ValueError, match=f'"{name}".*{fault}'):
            transform({name: [value]})


def test_booleans_and_dates_are_spelled_as_the_input_had_them(table):
    transform, stored = table
    for given in ([True, False], np.array([True, False]), tf.constant([True, False])):
        assert transform({"paid": given})["paid"].numpy().tolist() == stored["paid"][:2] == [4, 5]
    days = [date(2024, 2, 29), datetime(2024, 3, 1), None]
    for given in (days, np.array(days, "datetime64[ns]")):
        assert transform({"day": given})["day"].numpy().tolist() == stored["day"][:3] == [6, 4, 1]
    assert transform({"day": [datetime(2024, 3, 1, 9)]})["day"].numpy().tolist() == [1]
    for value in (True, date(2024, 3, 1)):
        with pytest.raises(ValueError, match=f'"colour".*give {value} as text'):
            transform({"colour": [value]})


def test_the_typed_values_of_a_parquet_file_give_the_stored_ones(shop):
    moment = datetime(2024, 3, 1, 0, 30, 0, 250_000, timezone(timedelta(hours=2)))
    given = {
        "at": [moment, moment + timedelta(1)],
        "clock": [time(9, 30), time(17, 0, 1)],
        "took": [timedelta(seconds=1.5), timedelta(minutes=2)],
        "paid": [False, True],
    }
    pq.write_table(pa.table(given), path := shop.folder / "rows.parquet")
    built = shop.build_whole(input=path, vocabulary="at,clock,paid")
    rows = sorted(built.rows(), key=lambda row: row["took"])
    stored = {name: [row[name] for row in rows] for name in given}
    assert stored == {"at": [4, 5], "clock": [4, 5], "took": [1.5, 120], "paid": [4, 5]}
    transform = tfrecord_io.load_transform(built.folder)
    for raw in (given, pa.table(given).to_pandas(), given | {"paid": ["false", "true"]}):
        assert {name: each.numpy().tolist() for name, each in transform(raw).items()} == stored


def test_a_misspelt_column_gets_a_warning(table):
    transform, _ = table
    with pytest.warns(UserWarning, match="Is 'Color' meant to be 'colour'"):
        assert list(transform({"x": [1], "Color": ["red"]})) == ["x"]
    with warnings.catch_warnings(action="error", category=UserWarning):
        transform({"x": [1]})
        transform(RAW | {"dropped": [0] * 6})


def test_a_blank_before_a_category_is_dropped_as_in_the_build(shop):
    built = shop.build_whole("a,b,n\n1, red,5\n2, blue,NA\n", vocabulary="b,n")
    first, second = sorted(built.rows(), key=lambda row: row["a"])
    served = tfrecord_io.load_transform(built.folder)({"b": [" red", "blue"], "n": [" 5.0", "NA"]})
    assert served["b"].numpy().tolist() == [first["b"], second["b"]] == [5, 4]
    assert served["n"].numpy().tolist() == [first["n"], second["n"]] == [4, 1]


def test_json_keeps_its_blanks_and_padding_is_trimmed(shop):
    rows = [{"b": "red", "v": [1.0, 0.0, 3.0, 0.0, None]}, {"b": "blue", "v": [0.0]}]
    path = shop.file("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")
    built = shop.build_whole(
        input=path, vocabulary="b", normalize="v", trim_padding=True, pad_value="0"
    )
    transform = tfrecord_io.load_transform(built.folder, pad_to=None)
    assert transform({"b": ["red", " red"]})["b"].numpy().tolist() == [5, 1]
    served = transform({"v": [rows[0]["v"], "0", "[1, 0, 3, nan]"]})["v"].to_list()
    longest = max(built.column("v"), key=len)
    assert len(longest) == 3 and served[1] == []
    assert served[0] == served[2] == longest


def test_numbers_are_read_with_the_marks_that_the_build_found(shop):
    built = shop.build_whole("x;y\n1.000,5;a\n1.002,5;b\n", normalize="x")
    transform = tfrecord_io.load_transform(built.folder)
    served = transform({"x": ["1.000,5", " 1 002,5", 1003.5, "1.001", "999,5"]})
    assert served["x"].numpy().tolist() == [-1, 1, 2, -0.5, -2]
    with pytest.raises(ValueError, match="is not a number"):
        transform({"x": ["1.23.456"]})
