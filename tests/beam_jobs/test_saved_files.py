"""Whole builds of files and frames whose form once changed their rows."""

import io

import numpy as np
import pandas as pd
import pytest

from readers.errors import BuildError
from readers.values.objects import convert_rows

SERIES = "a,b\n0.5,1\n1.5,2\n,\n3.5,4\n"
STEPS = [[0.5, 1], [1.5, 2], [np.nan, np.nan], [3.5, 4]]


def test_an_empty_row_in_a_series_is_the_missing_step_that_a_frame_has(shop):
    flags = {"window": 3, "horizon": 1}
    built = shop.build_whole(SERIES + ",\n,\n", **flags)
    np.testing.assert_equal(built.column("source"), [STEPS[:3]])
    frame = pd.read_csv(io.StringIO(SERIES))
    assert built.content() == shop.build_whole(input=frame, **flags).content()
    np.testing.assert_equal(shop.build_whole(SERIES, per_file=True).column("sequence"), [STEPS])


def test_an_empty_row_between_sequences_is_no_step(shop):
    built = shop.build_whole("k,v\np,1\np,3\n,\nq,5\n", sequence_id="k")
    assert sorted(np.ravel(steps).tolist() for steps in built.column("sequence")) == [[1, 3], [5]]


def test_a_range_includes_a_key_that_is_null_in_the_first_line(shop):
    path = shop.file('{"a":1.5,"b":null,"c":3.5}\n{"a":1,"b":2,"c":3}\n', "a.jsonl")
    built = shop.build_whole(input=path, stack="x=a..c")
    np.testing.assert_equal(sorted(built.column("x")), [[1, 2, 3], [1.5, np.nan, 3.5]])
    path = shop.file('{"a":1.5,"b":null,"c":3.5}\n', "never.jsonl")
    for options in ({"like": built.folder}, {"stack": "x=a..c", "splits": "train=1"}):
        np.testing.assert_equal(shop.build(input=path, **options).column("x"), [[1.5, np.nan, 3.5]])


def test_a_frames_categories_of_times_keep_their_zone(shop):
    hours = pd.date_range("2019-12-31 22:00", periods=4, freq="h", tz="America/New_York")
    frame = pd.DataFrame({"t": pd.Categorical(hours), "v": range(4)})
    assert sorted(shop.build_whole(input=frame, where="t < '2020-01-01'").column("v")) == [0, 1]


@pytest.mark.parametrize("frequency", ["Q", "W"])
def test_a_frames_periods_are_put_in_order(shop, frequency):
    periods = pd.period_range("2018-12-20", periods=3, freq=frequency)
    frame = pd.DataFrame({"t": periods, "v": [5, 7, 6]}).iloc[[2, 0, 1]]
    (row,) = shop.build_whole(input=frame, window=2, horizon=1, order_by="t").rows()
    assert row == {"t": str(periods[2]), "source": [[5], [7]], "target": [[6]]}


def test_the_flag_for_totals_is_inherited(shop):
    content = "n,y\n1,a\n2,b\n3,total\n"
    with pytest.raises(BuildError, match="--totals skip"):
        shop.build_whole(content)
    first = shop.build_whole(content, totals="skip")
    assert sorted(shop.build(content, like=first.folder).column("n")) == [1, 2]


@pytest.mark.parametrize(
    "content", ["x\ty\n7\t0.5\t1\n9\t1.5\t2\n", "x\tx\ty\n7\t0.5\t1\n9\t1.5\t2\n"]
)
def test_a_header_that_lacks_or_repeats_a_name_is_replaced_as_advised(shop, content):
    with pytest.raises(BuildError, match="--skip-rows 1 --column-names"):
        shop.build_whole(content)
    assert sorted(shop.build_whole(content, skip_rows=1, column_names="g,x,y").column("g")) == [
        7,
        9,
    ]


def test_arrays_with_two_axes_are_time_by_channels(shop):
    clips = [np.arange(6.0).reshape(3, 2), np.ones((1, 2))]

    def add_clips(rows):
        return rows.to_pandas().assign(clip=lambda frame: [clips[n] for n in frame.n])

    frame = pd.DataFrame({"n": [0, 1], "clip": clips})
    for options in ({"input": frame}, {"content": "n\n0\n1\n", "map": add_clips}):
        built = shop.build_whole(**options)
        assert built.features["clip"]["shape"] == [None, 2]
        assert sorted(built.column("clip")) == [clip.tolist() for clip in clips]


def test_a_pipelines_rows_may_hold_such_arrays_and_periods():
    rows = [{"clip": np.eye(2), "month": pd.Period("2018-07")}]
    assert [each.array.to_pylist() for each in convert_rows(rows)] == [
        [[[1, 0], [0, 1]]],
        ["2018-07"],
    ]
