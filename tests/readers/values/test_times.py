import pickle
import re
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.values import times


def column(values):
    return pa.chunked_array([values], pa.large_string())


def keys(values):
    found = times.infer_time_format("t", times.time_stats(column(values)))
    assert not found.doubt
    return times.sort_keys(column(values), found).to_pylist()


def microseconds(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)) // timedelta.resolution


@pytest.mark.parametrize(
    "style",
    [
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y-%m-%d %-H:%M",
        "%Y/%m/%d",
        "%d/%m/%Y %H:%M:%S",
        "%-d.%-m.%Y",
        "%-m/%-d/%Y %-I:%M %p",
        "%m-%d-%y",
        "%d-%b-%y",
        "%B %-d, %Y, %I:%M:%S%p",
        "%a, %d %b %Y %H:%M:%S",
        "%b %Y",
        "%Y-%m",
    ],
)
def test_keys_are_the_times_that_strptime_reads(style):
    moments = [datetime(1998, 1, 2) + n * timedelta(days=37, seconds=7013.25) for n in range(200)]
    texts = [moment.strftime(style) for moment in moments]
    parsed = [datetime.strptime(text, style.replace("%-", "%")) for text in texts]
    assert keys(texts) == [microseconds(moment) for moment in parsed]


@given(st.lists(st.tuples(st.datetimes(), st.integers(-720, 840)), max_size=5))
def test_zones_are_taken_into_account(pairs):
    moments = [at.replace(tzinfo=timezone(timedelta(minutes=zone))) for at, zone in pairs]
    assert keys([at.isoformat() for at in moments]) == [microseconds(at) for at in moments]


@pytest.mark.parametrize(
    "ascending",
    [
        ["7:24", "10:05", "10:05:01", "23:59"],
        ["12:10 AM", "1:00 am", "12:00 PM", "1:00 p.m."],
        ["9:59:59", "25:00:00", "100:00:00"],
        ["2020-01-01 00:00:00.000000001", "2020-01-01 00:00:00.000000002", "2020-01-02"],
        ["2020-01-01T09:00+09", "2020-01-01 00:01 UTC", "2020-01-01T00:02Z"],
        ["01/01/2020", "02/02/2020"],
        ["2018Q4", "2019-Q1", "Q2 2019"],
        ["2020-W9", "2020-W46", "2020-W46-2", "2020-W53", "2021-W01"],
        ["2018M7", "2018M10", "2019M01"],
        ["12/2017", "7/2018", "08.2018"],
        ["Dec-99", "Jul-18", "Jan-19"],
        ["-1 days +23:00:00", "0 days 03:00:00", "4:00:00", "2 days", "10 days, 0:00:00"],
    ],
)
def test_times_order_as_times(ascending):
    found = keys(ascending)
    assert found == sorted(set(found))


def test_what_is_no_time_has_no_key():
    bad = ["2021-02-29", "31/04/2020", "2020-01-01 25:00", "13:00 PM", "7:61", "soon", "", None]
    bad += ["2018Q5", "2021-W53", "13/2018", "Jul-18 10:00"]
    assert keys([*bad, "1970-01-02"]) == [None] * len(bad) + [86_400_000_000]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["03/04/2020", "05/01/2020"], '"03/04/2020" is ambiguous.*\n.*YYYY-MM-DD'),
        (["14/09/13", "15/09/13"], "day first or year first"),
        (["13/01/2020", "01/14/2020"], '"01/14/2020" can.t be day first.*"13/01/2020"'),
        (["2020-01-01 10:00", "11:00"], "only one has a date"),
        (["2020-01-01 10:00Z", "2020-01-01 11:00"], "only one has a time zone"),
        (["59:30", "1:00:05"], "hours or minutes"),
        (["9999-12-31", "2020-01-01 00:00:00.000000001"], "nanoseconds"),
    ],
)
def test_an_unknown_order_is_refused(values, message):
    assert re.search(message, times.infer_time_format("t", times.time_stats(column(values))).doubt)


def test_one_date_in_another_chunk_settles_the_order():
    values = ["03/04/2020", "04/03/2020", "01/13/2020"]
    parts = [pickle.loads(pickle.dumps(times.time_stats(column([value])))) for value in values]
    assert (
        times.merge_time_stats(parts)
        == times.merge_time_stats(parts[::-1])
        == times.time_stats(column(values))
    )
    found = times.infer_time_format("t", times.merge_time_stats(parts))
    assert times.sort_keys(column(values[:1]), found)[0].as_py() == microseconds(
        datetime(2020, 3, 4)
    )


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_float_keys_compare_as_the_floats_do(a, b):
    x, y, nan = times.sort_keys(pa.array([a, b, float("nan")]), None).to_pylist()
    assert (x < y, x == y, nan) == (a < b, a == b, None)


def test_integer_keys_are_exact():
    values = [2**63 - 1, 2**63 - 2, None, -(2**63)]
    assert times.sort_keys(pa.chunked_array([values]), None).to_pylist() == values
