"""Frames as their libraries really hand them over, read back through the Parquet reader."""

import datetime as dt
import weakref
from dataclasses import replace
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from readers.errors import BuildError
from readers.frames import tables
from readers.frames.tables import write_frame
from readers.options import ColumnOptions
from tests.readers.reading import read


@pytest.fixture
def rows(tmp_path):
    def rows(frame, **flags):
        path = tmp_path / "frame.parquet"
        write_frame(frame, "<frame>", replace(ColumnOptions(), **flags), str(path))
        return read(path, **flags).values

    return rows


def objects(*values):
    return pd.DataFrame({"x": pd.Series(values, dtype=object)})


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Series([1.5, np.nan]), [1.5, None]),
        (pd.Series([2**60 + 1, pd.NA], dtype="Int64"), [2**60 + 1, None]),
        (pd.Series([True, None], dtype="boolean"), [1, None]),
        (pd.Series(["a", None], dtype="string[python]"), ["a", None]),
        (pd.Series([3, None], dtype="int8[pyarrow]"), [3, None]),
        (objects("a", None, np.nan, pd.NA, pd.NaT).x, ["a", None, None, None, None]),
        (objects(1, np.float32(2.5), None).x, [1, 2.5, None]),
        (objects(Decimal("1.25"), 2).x, [1.25, 2]),
        (objects([1, 2], np.array([3]), None).x, [[1, 2], [3], []]),
        (pd.Categorical(["b", None, "a"], ["a", "b", 3]), ["b", None, "a"]),
        (pd.Categorical([30, 10]), [30, 10]),
        (pd.cut([1, 15, 99], [0, 10, 20]), ["(0, 10]", "(10, 20]", None]),
        (pd.PeriodIndex(["2024-03", None], freq="M"), ["2024-03", None]),
        (objects(pd.Period("2018Q2"), None).x, ["2018Q2", None]),
        (objects(np.eye(2), None, np.array([[5, 6]])).x, [[1, 0, 0, 1], [], [5, 6]]),
        (objects(np.array([1]), np.array([2.5])).x, [[1], [2.5]]),
        (pd.arrays.SparseArray([0, 7, 0]), [0, 7, 0]),
        (pd.to_timedelta(["90s", None]), [90, None]),
        (
            pd.to_datetime(["2024-01-01 12:00+02:00", None]).as_unit("ms"),
            ["2024-01-01 10:00:00.000Z", None],
        ),
    ],
)
def test_a_pandas_column_keeps_its_values_and_gaps(rows, values, expected):
    assert rows(pd.DataFrame({"x": values})) == {"x": expected}


def test_a_named_index_is_a_column_and_an_unnamed_one_is_not(rows):
    frame = pd.DataFrame({"id": [0, 1, 2], "k": list("abc"), "x": [5, 6, 7]})
    counted = frame[["x"]].set_axis(pd.RangeIndex(10, 13, name="id"))
    assert rows(counted) == {"x": [5, 6, 7], "id": [10, 11, 12]}
    assert list(rows(frame.set_index(["k", "id"]))) == ["x", "k", "id"]
    assert rows(frame.set_index("k", drop=False)) == frame.to_dict("list")
    assert rows(frame.iloc[[2, 0]]) == {"id": [2, 0], "k": ["c", "a"], "x": [7, 5]}


def test_names_that_are_not_text_become_ones_that_a_flag_can_hold(rows):
    assert rows(pd.DataFrame(np.eye(2, dtype=int))) == {"0": [1, 0], "1": [0, 1]}
    sums = pd.DataFrame({"k": [1, 1], "x": [2, 3]}).groupby("k").agg(["min", "max"])
    assert rows(sums.reset_index()) == {"k": [1], "x.min": [2], "x.max": [3]}
    with pytest.raises(BuildError, match='two columns called "1"'):
        rows(pd.DataFrame([[5, 6]], columns=[1, "1"]))


NOON = dt.datetime(2024, 1, 1, 12)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (objects(1, None, "a"), 'mixes the int "1" in row 1 with the str "a" in row 3'),
        (objects(1.5, True), "float .* with the bool"),
        (objects("a", b"b"), "str .* with the bytes"),
        (objects(NOON, 5), "datetime .* with the int"),
        (objects(NOON.date(), NOON), "date .* with the datetime"),
        (objects(NOON, NOON.replace(tzinfo=dt.UTC)), r'12:00:00\+00:00" in row 2'),
        (objects(2**70), "too large"),
        (pd.DataFrame({"x": [1j]}), "complex128"),
        (pl.DataFrame({"x": pl.Series([object()], dtype=pl.Object)}), "no type for Object"),
        (pl.LazyFrame({"x": pl.Series([1], dtype=pl.Int128)}), "no type for Int128"),
        (pa.table({"x": pa.array([(1, 2, 3)], pa.month_day_nano_interval())}), "interval"),
    ],
)
def test_a_column_that_would_be_misread_is_named_unless_it_is_dropped(rows, frame, cause):
    with pytest.raises(BuildError, match=f'^<frame>, column "x": .*{cause}'):
        rows(frame)
    if isinstance(frame, pd.DataFrame):
        frame = frame.assign(y=1)
    elif isinstance(frame, pa.Table):
        frame = frame.append_column("y", [[1]])
    else:
        frame = frame.with_columns(y=1)
    assert list(rows(frame, drop=("x",))) == ["y"]


@pytest.mark.parametrize("form", [pl.DataFrame, pl.LazyFrame])
def test_polars_views_and_categories_are_text_at_any_depth(rows, form):
    texts = ["longer than the twelve bytes of a view", None, "b"]
    frame = form(
        {
            "view": texts,
            "category": pl.Series(texts, dtype=pl.Categorical),
            "enum": pl.Series(texts, dtype=pl.Enum(["b", texts[0]])),
            "list": pl.Series([["p", "q"], [], ["q"]], dtype=pl.List(pl.Categorical)),
            "struct": [{"a": text} for text in texts],
            "nan": [0.5, float("nan"), None],
        }
    )
    assert rows(frame.slice(1)) == {
        **dict.fromkeys(("view", "category", "enum", "struct.a"), texts[1:]),
        "list": [[], ["q"]],
        "nan": [None, None],
    }


def test_a_duckdb_query_is_run_and_its_failure_is_shown(rows):
    query = "select i, 'b'::enum('a', 'b') e, i * 1.5 d, [i, 1]::int[2] v from range(2) t(i)"
    expected = {"i": [0, 1], "e": ["b", "b"], "d": [0, 1.5], "v": [[0, 1], [1, 1]]}
    assert rows(duckdb.sql(query)) == expected
    with pytest.raises(BuildError, match=r"^<frame> can't be read: .*x0"):
        rows(duckdb.sql("select ('x' || i)::int from range(2) t(i)"))


def test_an_arrow_dataset_is_scanned(rows):
    dataset = pyarrow.dataset.dataset(pa.table({"x": [1, 2, 3]}))
    assert rows(dataset) == {"x": [1, 2, 3]}
    assert rows(dataset.scanner(filter=pyarrow.dataset.field("x") > 1)) == {"x": [2, 3]}


def test_a_reader_that_is_used_up_or_changes_its_schema_is_refused(rows):
    whole, halves = pa.record_batch({"x": [1]}), pa.record_batch({"x": [0.5]})
    reader = pa.RecordBatchReader.from_batches(whole.schema, [whole, whole])
    assert rows(reader) == {"x": [1, 1]}
    with pytest.raises(BuildError, match=r"has no rows.\n.*read already"):
        rows(reader)
    with pytest.raises(BuildError, match=r"^<frame> .*(int64.*double)"):
        rows(pa.RecordBatchReader.from_batches(whole.schema, [whole, halves]))


@pytest.mark.parametrize("column", [pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]])])
def test_a_single_column_is_no_frame(rows, column):
    with pytest.raises(BuildError, match="is a single column"):
        rows(column)


def test_a_stream_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_GROUP_SIZE", 20_000)
    made, alive = [], []

    def batches():
        for start in range(0, 100_000, 1000):
            made.append(weakref.ref(numbers := np.arange(start, start + 1000)))
            alive.append(sum(each() is not None for each in made))
            yield pa.record_batch({"x": numbers})

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches())
    write_frame(reader, "<frame>", ColumnOptions(), path := str(tmp_path / "a.parquet"))
    assert 2 < max(alive) < 12
    assert pq.read_table(path)["x"].to_pylist() == list(range(100_000))
    assert pq.read_metadata(path).num_row_groups == 40
