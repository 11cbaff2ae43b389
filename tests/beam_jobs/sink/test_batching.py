"""Elements as the readers give them back. Which of them share a bundle must not show."""

import dataclasses
import datetime as dt
import enum
import tracemalloc
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.utils.timestamp import Timestamp
from hypothesis import given, settings
from hypothesis import strategies as st

import readers
from beam_jobs.output.folder import BuildFolder
from beam_jobs.sink.batching import Batcher, rows_to_table
from readers.errors import BuildError
from readers.files.listing import save_batches
from readers.options import ROWS, Input, ReadOptions
from tfrecord_io import storage


class Point(NamedTuple):
    x: int
    y: str


@dataclasses.dataclass
class Place:
    x: int
    y: str


class Size(enum.IntEnum):
    LARGE = 3


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return BuildFolder.new(str(tmp_path_factory.mktemp("out")), None, True)


def spilled(folder, elements, size=1 << 20):
    batcher = Batcher(folder, size)
    return [batch for each in elements for batch in batcher.add(each)] + batcher.finish()


def read(folder, files):
    """Each column's type, shape and values, in the order of the column `n`."""
    source = Input(ROWS, batches=folder.scratch.new_path())
    save_batches(files, source)
    schema, rows = readers.read_all(ReadOptions((source,)), folder.scratch)
    for message in rows.rejects["message"].to_pylist():
        raise BuildError(message)
    table = rows.table.sort_by("n")
    columns = ((name, column) for name, column in schema.columns.items() if name != "n")
    return {name: (c.dtype, c.shape, table[name].to_pylist()) for name, c in columns}


def read_bundles(folder, *bundles):
    return read(folder, [batch.file for each in bundles for batch in spilled(folder, each)])


def together(folder, values):
    table = rows_to_table([{"n": n, "v": value} for n, value in enumerate(values)])
    return read(folder, [storage.status(folder.scratch.spill(table))])


def apart(folder, values):
    return read_bundles(folder, *([{"n": n, "v": value}] for n, value in enumerate(values)))


NOON = dt.datetime(2024, 1, 2, 12)
PARIS = dt.timezone(dt.timedelta(hours=1))
LIST = (None,)
READ_AS = [
    ([1, None, 2.5], "float32", (), [1, None, 2.5]),
    ([True, 2, np.bool_(False), Size.LARGE], "int64", (), [1, 2, 0, 3]),
    ([True, 0.5], "float32", (), [1, 0.5]),
    ([np.int8(1), 300, np.uint64(7)], "int64", (), [1, 300, 7]),
    ([np.float16(0.5), np.float32(1.5), 2], "float32", (), [0.5, 1.5, 2]),
    ([np.float32(0.5), 2**24 + 1], "float64", (), [0.5, 2**24 + 1]),
    ([2**60 + 1, np.nan, pd.NA, pd.NaT, ""], "int64", (), [2**60 + 1, None, None, None, None]),
    ([2**64 + 1, 5], "string", (), [str(2**64 + 1), "5"]),
    (["a", np.nan, np.str_("b"), Colour.RED], "string", (), ["a", None, "b", "red"]),
    (["007", "1"], "string", (), ["007", "1"]),
    ([1, "2", 3], "int64", (), [1, 2, 3]),
    ([1, 3.0, "a", "b", "c"], "string", (), ["1", "3", "a", "b", "c"]),
    (["a", b"\xff", bytearray(b"c")], "string", (), [b"a", b"\xff", b"c"]),
    ([Decimal("1.50"), Decimal("NaN"), 2], "float32", (), [1.5, None, 2]),
    ([UUID(int=1)], "string", (), ["00000000-0000-0000-0000-000000000001"]),
    ([NOON.date(), NOON], "string", (), ["2024-01-02", "2024-01-02 12:00:00.000000"]),
    (
        [NOON, NOON.replace(tzinfo=PARIS), Timestamp(1)],
        "string",
        (),
        [
            "2024-01-02 12:00:00.000000",
            "2024-01-02 11:00:00.000000Z",
            "1970-01-01 00:00:01.000000Z",
        ],
    ),
    (
        [
            pd.Timestamp(1),
            np.datetime64(2, "ns"),
            np.datetime64("2024-01-02"),
            np.datetime64("NaT"),
        ],
        "string",
        (),
        ["1970-01-01 00:00:00.000000001", "1970-01-01 00:00:00.000000002", "2024-01-02", None],
    ),
    ([dt.timedelta(minutes=1), np.timedelta64(500, "ms")], "float32", (), [60, 0.5]),
    ([[1], (2.5, 3), [], None, 4], "float32", LIST, [[1], [2.5, 3], [], [], [4]]),
    ([np.arange(2), [2], np.array(3), np.array([])], "int64", LIST, [[0, 1], [2], [3], []]),
    ([np.array(["a", "b"]), ["c"]], "string", LIST, [["a", "b"], ["c"]]),
    ([np.eye(2, dtype="f4"), None], "float32", (None, 2), [[1, 0, 0, 1], []]),
    ([np.arange(4).reshape(2, 2).T, [[4, 5]]], "int64", (None, 2), [[0, 2, 1, 3], [4, 5]]),
    ([np.arange(2, dtype=">i4")], "int64", LIST, [[0, 1]]),
    ([np.ma.array([0.5, 9], mask=[0, 1])], "float32", LIST, [[0.5, None]]),
]


def plain(column):
    """With NaN and empty text as None, and no list as an empty one."""

    def value(each):
        if isinstance(each, list):
            return list(map(value, each))
        return each if each == each and each not in ("", b"") else None

    dtype, shape, values = column
    return dtype, shape, [value(v or [] if shape else v) for v in values]


@pytest.mark.parametrize("batched", [together, apart])
@pytest.mark.parametrize(("values", "dtype", "shape", "wanted"), READ_AS, ids=repr)
def test_values_are_read_as_what_they_are(folder, batched, values, dtype, shape, wanted):
    assert plain(batched(folder, values)["v"]) == (dtype, shape, wanted)


@pytest.mark.parametrize("batched", [together, apart])
def test_a_row_within_a_row_gives_a_column_for_each_field(folder, batched):
    found = batched(folder, [None, Point(1, "a"), {"x": 2}, beam.Row(y="c"), Place(4, "d")])
    assert {name: column[2] for name, column in found.items()} == {
        "v.x": [None, 1, 2, None, 4],
        "v.y": [None, "a", None, "c", "d"],
    }
    found = batched(folder, [[], [Point(1, "a"), Point(2, "b")]])
    assert {name: plain(column)[2] for name, column in found.items()} == {
        "v.x": [[], [1, 2]],
        "v.y": [[], ["a", "b"]],
    }


@pytest.mark.parametrize("batched", [together, apart])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([{1, 2}], r'"v": \{1, 2\}, of type set'),
        ([pd.Series([1, 2])], "of type Series"),
        ([1j], '"v": 1j, of type complex'),
        ([np.timedelta64(1, "M")], '"v": .* of type timedelta64'),
        ([{1: 2}], "the key v.1, but a column's name must be text"),
        (["\ud800"], '"v" has a string that is not Unicode'),
        ([b"a", 1], '"v" holds bytes in some .* and numbers in others'),
        ([1, 2, "twelve kg"], '"v": "twelve kg" is not a number'),
        ([[1, 2], [[1], [2]]], '"v": its (lists are nested to different depths|shape is)'),
        ([[[1], 2]], '"v": its lists are nested to different depths'),
        ([[[1], [2, 3]]], '"v": Its inner lists are empty or differ'),
        ([np.ones((1, 2)), np.ones((1, 3))], '"v": (some rows have inner lists|its shape is)'),
    ],
    ids=ascii,
)
def test_a_value_that_can_not_be_stored_is_named(folder, batched, values, message):
    with pytest.raises(BuildError, match=message):
        batched(folder, values)


_SCALARS = st.sampled_from(
    [None, np.nan, "", True, 0, 7, 2**40 + 1, 0.5, np.float32(1.5), "a", "7", b"b", NOON]
)


@settings(max_examples=100)
@given(st.lists(_SCALARS | st.lists(_SCALARS, max_size=2), min_size=2, max_size=4))
def test_the_neighbours_of_a_value_make_no_difference(folder, values):
    def outcome(batched):
        try:
            columns = map(plain, batched(folder, values).values())
        except BuildError:
            return "refused"
        return list(columns)

    assert outcome(together) == outcome(apart)


def test_rows_of_every_kind_mix_with_tables_and_may_lack_keys(folder):
    table = pa.table({"n": [3, 4], "y": pa.array(["d", "e"]).dictionary_encode(), "z": [0.5, 1]})
    first = [{"n": 0}, beam.Row(n=1, x=1), table, table.slice(0, 0)]
    second = [{"y": "c", "n": 2, "never": None}, pa.record_batch({"n": [5], "x": [2.5]})]
    found = read_bundles(folder, first, second)
    assert {name: plain(column)[2] for name, column in found.items()} == {
        "x": [None, 1, None, None, None, 2.5],
        "y": [None, None, "c", "d", "e", None],
        "z": [None, None, None, 0.5, 1, None],
    }


def test_a_row_with_no_value_is_still_a_row(folder):
    files = [
        batch.file for each in ([{}], [{"n": None}, {"n": 1}]) for batch in spilled(folder, each)
    ]
    source = Input(ROWS, batches=folder.scratch.new_path())
    save_batches(files, source)
    assert len(readers.read_all(ReadOptions((source,)), folder.scratch)[1].table) == 3


@pytest.mark.parametrize("element", [("key", {"x": 1}), "a,b", None, [{"x": 1}]], ids=repr)
def test_an_element_that_is_no_row_is_refused(folder, element):
    with pytest.raises(BuildError, match=f"of type {type(element).__name__}.\nGive it dicts"):
        spilled(folder, [element])


def test_large_rows_and_tables_are_not_held_or_spilled_whole(folder):
    rows = ({"n": n, "image": bytes(100_000)} for n in range(300))
    tracemalloc.start()
    try:
        batches = spilled(folder, rows)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20  # of 30 MB
    finally:
        tracemalloc.stop()
    batches += spilled(folder, [pa.table({"n": np.arange(1 << 20)})])
    assert max(batch.file.size for batch in batches) < 2.1 * 2**20


def test_rows_whose_keys_vary_share_a_file(folder):
    assert len(spilled(folder, ({"n": n, f"key{n // 500}": 1} for n in range(5000)))) == 1


@pytest.mark.parametrize(
    "row", [{"a": "\ud800"}, {"a\ud800": 1}, {"a": {"\udc80": [1]}}], ids=ascii
)
def test_a_lone_surrogate_gets_a_message(row):
    with pytest.raises(BuildError, match="not Unicode") as caught:
        rows_to_table([row])
    assert str(caught.value).isascii()
