from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readers.errors import BuildError
from readers.formats import FilePart, parquet
from readers.options import Input, ReadOptions
from tests.readers.reading import read

NOON = datetime(2020, 3, 4, 12, 0, 0, 5, UTC)
CASES = {
    "small": (pa.array([200, None], pa.uint8()), [200, None]),
    "half": (pa.array(np.array([1.5, np.nan], np.float16)), [1.5, None]),
    "double": (pa.array([1700000001.5, np.nan]), [1700000001.5, None]),
    "flag": (pa.array([True, False]), [1, 0]),
    "category": (pa.array(["007", "b"]).dictionary_encode(), ["007", "b"]),
    "blob": (pa.array([b"\xff\0", b"ab"], pa.binary(2)), [b"\xff\0", b"ab"]),
    "money": (pa.array([Decimal("1.25"), None]), [1.25, None]),
    "day": (pa.array([date(2020, 3, 4), None]), ["2020-03-04", None]),
    "clock": (pa.array([time(7, 24), None], pa.time32("ms")), ["07:24:00.000", None]),
    "at": (
        pa.array([NOON, None], pa.timestamp("us", "Asia/Tokyo")),
        ["2020-03-04 12:00:00.000005Z", None],
    ),
    "took": (pa.array([timedelta(seconds=1.5), None]), [1.5, None]),
    "tokens": (pa.array([[1, 2], None]), [[1, 2], []]),
    "vector": (pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)), [[1, 2], [3, 4]]),
    "steps": (pa.array([[], [[1, 2], [3, 4]]]), [[], [1, 2, 3, 4]]),
    "image": (
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8).reshape(2, 2, 2)),
        [[0, 1, 2, 3], [4, 5, 6, 7]],
    ),
}


def test_reads_all_ordinary_types(tmp_path):
    columns = {name: array for name, (array, _) in CASES.items()} | {
        "place": pa.array([{"x": 1}, None]),
        "counts": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
        "__index_level_0__": pa.array([5, 9]),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=1)
    found = read(tmp_path / "a.parquet")
    assert found.values == {name: values for name, (_, values) in CASES.items()} | {
        "place.x": [1, None],
        "counts.key": [["a"], []],
        "counts.value": [[1], []],
    }
    shapes = [found.columns[name].shape for name in ("tokens", "vector", "steps", "image")]
    assert shapes == [(None,), (2,), (None, 2), (2, 2)]


def test_a_tensor_that_is_stored_transposed_is_turned_back(tmp_path):
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3], permutation=[1, 0])
    tensors = pa.ExtensionArray.from_storage(kind, pa.array([range(6)], kind.storage_type))
    pq.write_table(pa.table({"t": tensors}), tmp_path / "a.parquet")
    found = read(tmp_path / "a.parquet")
    assert (found.columns["t"].shape, found.values["t"]) == ((3, 2), [[0, 3, 1, 4, 2, 5]])


@pytest.mark.parametrize("row_group_size", [7, 1000])
def test_a_large_file_is_read_in_bounded_parts_that_hold_every_row(tmp_path, row_group_size):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"n": range(1000)}), path, row_group_size=row_group_size)
    options = ReadOptions((Input(str(path)),), chunk_size=100)
    ranges = parquet.divide(FilePart(str(path), lambda: path.open("rb")), options)
    assert max(one.stop - one.start for one in ranges) <= 100
    found = read(path, chunk_sizes=[100, 1 << 20])
    assert (found.values["n"], found.lines) == (list(range(1000)), list(range(1, 1001)))


def test_a_file_cut_short_is_named(tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "a.parquet")
    (tmp_path / "a.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-5])
    with pytest.raises(BuildError, match=r"a\.parquet can't be read as Parquet"):
        read(tmp_path / "a.parquet")


def test_large_list_views_are_lists(tmp_path):
    views = pa.array([[1, 2], None, [3]], pa.large_list_view(pa.int32()))
    pq.write_table(pa.table({"v": views}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").values == {"v": [[1, 2], [], [3]]}


def test_dasks_row_numbers_are_left_out_unless_asked_for(tmp_path):
    pq.write_table(pa.table({"x": [7], "__null_dask_index__": [0]}), path := tmp_path / "a.parquet")
    assert read(path).values == {"x": [7]}
    assert read(path, needed=("__null_dask_index__",)).values["__null_dask_index__"] == [0]


def test_int96_timestamps_keep_every_year_and_nanosecond(tmp_path):
    far = pa.array([datetime(9999, 12, 31, 0, 0, 1, 2), datetime(1, 1, 1, 0, 0, 0, 999_999), None])
    fine = pa.array([[1_000_000_007], [-1], []], pa.list_(pa.timestamp("ns")))
    table = pa.table({"far": far, "fine": fine, "ms": pa.array([1, 2, 3], pa.time32("ms"))})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert read(tmp_path / "a.parquet").values == {
        "far": ["9999-12-31 00:00:01.000002000", "0001-01-01 00:00:00.999999000", None],
        "fine": [["1970-01-01 00:00:01.000000007"], ["1969-12-31 23:59:59.999999999"], []],
        "ms": ["00:00:00.001", "00:00:00.002", "00:00:00.003"],
    }


@pytest.mark.parametrize(
    "times",
    [
        pa.array([0, 2**31 - 1], pa.date32()),  # PostgreSQL's infinity
        pa.array([0, 2**63 - 1], pa.timestamp("us", "UTC")),
        pa.array([0, 10**12], pa.time64("us")),
        pa.array([[0, 0], [0, -(2**62)]], pa.list_(pa.timestamp("ms"))),
    ],
    ids=lambda times: str(times.type),
)
def test_a_time_that_cannot_be_written_is_a_bad_row(tmp_path, times):
    pq.write_table(pa.table({"n": [1, 2], "t": times}), path := tmp_path / "a.parquet")
    with pytest.raises(BuildError, match='row 2, column "t": it is not a valid date or time'):
        read(path)
    assert read(path, skip_errors=True).values["n"] == [1]
    assert read(path, drop=("t",)).values == {"n": [1, 2]}
