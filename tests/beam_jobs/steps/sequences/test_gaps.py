"""--max-gap, and its default."""

import numpy as np
import pandas as pd
import pytest

from beam_jobs import UsageError
from tests.building import sampled

HOURS = pd.date_range("2020-01-01", periods=60, freq="h")
MONTHS = pd.date_range("2018-06-01", periods=60, freq="MS")
SPELLINGS = {
    "hours": HOURS.astype(str),
    "months": MONTHS.strftime("%Y-%m"),
    "ends of months": pd.date_range("2018-06-01", periods=60, freq="ME").astype(str),
    "days over a change of clocks": pd.date_range("2020-03-01", periods=60, tz="CET").astype(str),
    "months in digits": MONTHS.strftime("%Y%m"),
    "weeks in digits": pd.date_range("2020-06-01", periods=60, freq="W").strftime("%G%V"),
    "days in digits": pd.date_range("2019-12-01", periods=60).strftime("%Y%m%d"),
    "hours in digits": HOURS.strftime("%Y%m%d%H"),
    "old days in digits": pd.date_range("1879-12-01", periods=60).strftime("%Y%m%d"),
    "short days in digits": pd.date_range("2019-12-01", periods=60).strftime("%y%m%d"),
    "days of the year": pd.date_range("2020-12-01", periods=60).strftime("%Y%j"),
    "quarters in digits": pd.period_range("2001", periods=60, freq="Q").strftime("%Y%q"),
    "minutes in digits": pd.date_range("2020-01-01 08:30", periods=60, freq="min").strftime("%H%M"),
    "large counts": np.arange(60) + 1040,
    "counts": np.arange(60) * 5,
    "tenths": np.round(np.arange(60) / 10 - 3, 1),
    "an unsteady clock": np.round(np.arange(60) / 50 + np.sin(np.arange(60)) / 2000, 5),
}
#: One step is missing after 9, three after 19, and four after 39.
STEPS = np.delete(np.arange(60), [10, 20, 21, 22, 40, 41, 42, 43])


def series(times, steps=STEPS):
    return [("t", "step"), *((times[step], step * 1.0) for step in steps)]


def starts(built):
    return sorted(int(np.ravel(row["source"])[0]) for row in built.rows())


def spanning_at_most(longest, steps=STEPS):
    """Returns the first step of each window of four with no longer jump."""
    jumps = pd.Series(steps).diff().rolling(3).max().shift(-3)
    return steps[jumps <= longest].tolist()


FORECAST = {"order_by": "t", "window": 3, "horizon": 1, "stride": 1}


@pytest.mark.parametrize(
    "name", sampled(SPELLINGS, "hours", "months", "months in digits", "tenths")
)
def test_by_default_no_window_spans_a_jump_that_is_longer_than_a_window(shop, name):
    built = shop.build_whole(series(SPELLINGS[name]), **FORECAST, chunk_size=300)
    assert starts(built) == spanning_at_most(4)
    assert built.manifest["filtered_by"] == {"--max-gap": 3}
    assert "3 windows are skipped" in built.warnings and "line 38" in built.warnings
    assert "6 windows span a gap in time" in built.warnings and "line 12" in built.warnings


@pytest.mark.parametrize(
    ("name", "max_gap", "longest"),
    [
        ("hours", "2h", 2),
        ("hours", "119min", 1),
        ("months", "1mo", 1),
        ("days in digits", "4d", 4),
        ("hours in digits", "2h", 2),
        ("counts", 10, 2),
        ("tenths", 0.1, 1),
        ("hours", "none", 9),
    ],
)
def test_a_given_gap_is_the_longest_that_a_window_spans(shop, name, max_gap, longest):
    built = shop.build_whole(series(SPELLINGS[name]), **FORECAST, max_gap=max_gap)
    assert (starts(built), built.warnings) == (spanning_at_most(longest), "")


def test_events_at_uneven_times_have_no_default(shop):
    """Some of the short sequences look regular by chance, so all of them decide together."""
    rng = np.random.default_rng(0)
    times = rng.exponential(100, (200, 4)).cumsum(axis=1).round()
    times[0] = [0, 100, 200, 9000]
    rows = [("id", "t", "x"), *((n, t, 0.5) for n, own in enumerate(times) for t in own)]
    built = shop.build_whole(rows, sequence_id="id", order_by="t", window=4)
    assert (built.accounting["written"], built.warnings) == (200, "")


def test_windows_of_files_skip_the_steps_that_where_leaves_out(shop):
    for name in "ab":
        shop.file(series(range(60), range(20)), f"in/{name}.csv")
    options = {"per_file": True, "order_by": "t", "window": 3, "stride": 1}
    built = shop.build_whole(input=shop.folder / "in/*.csv", where="not 4 < step < 15", **options)
    firsts = sorted(steps[0][0] for steps in built.column("sequence"))
    assert firsts == sorted([0, 1, 2, 15, 16, 17] * 2)


def test_new_files_keep_the_spacing_of_the_dataset(shop):
    first = shop.build_whole(series(range(60), range(30)), **FORECAST)
    scored = shop.build(series(range(60), [0, 9, 18, 27, 28, 29, 30]), like=first.folder)
    assert starts(scored) == [27]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("hours", {"max_gap": "2 fortnights"}, "should be a positive duration such as"),
        ("hours", {"max_gap": "3M"}, "should be a positive"),
        ("counts", {"max_gap": 0}, "should be a positive"),
        ("hours", {"max_gap": 2}, '"t", which holds times. Add a unit, as in --max-gap 2h'),
        ("counts", {"max_gap": "2h"}, '"t", which holds numbers. Give a number'),
        ("counts", {"max_gap": 2, "order_by": None}, "Name that column in --order-by"),
    ],
)
def test_a_gap_that_cannot_be_measured_is_refused(shop, name, options, message):
    with pytest.raises(UsageError, match=message):
        shop.build_whole(series(SPELLINGS[name]), **FORECAST | options)
