"""--order-by and --split-by-time with a time in several columns."""

import numpy as np
import pandas as pd
import pytest

from beam_jobs import BuildError
from tests.building import sampled

#: The distance between steps, and the format of each column.
FORMS = {
    "numbers": ("5h", {"year": "%Y", "month": "%-m", "day": "%-d", "hour": "%-H"}),
    "date and time": ("7h", {"Date": "%d/%m/%Y", "Time": "%H:%M:%S"}),
    "date and hour": ("5h", {"dteday": "%Y-%m-%d", "hr": "%-H"}),
    "digits and clock": ("7h", {"date": "%Y%m%d", "time": "%I:%M %p"}),
    "dots in the clock": ("7h", {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"}),
    "a clock in digits": ("410min", {"Date": "%Y-%m-%d", "Time": "%-H%M"}),
    "a padded clock": ("410min", {"Date": "%Y-%m-%d", "Time": "%H%M"}),
    "by position": ("5h", {"a": "%Y", "b": "%m", "c": "%d", "d": "%H", "e": "%M"}),
    "a buoy's": ("5h", {"YY": "%y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"}),
    "day first": ("D", {"day": "%-d", "month": "%-m", "year": "%Y"}),
    "names of months": ("MS", {"Year": "%Y", "Month": "%b"}),
    "day of the year": ("D", {"year": "%Y", "doy": "%-j"}),
    "weeks": ("W-MON", {"year": "%G", "week": "%-V"}),
}
FORECAST = {"window": 3, "horizon": 1, "stride": 1, "splits": "train=0.5,test=0.5"}


def table(name):
    """Returns 60 steps across the end of 1999, shuffled."""
    step, formats = FORMS[name]
    times = pd.date_range("1999-12-25", periods=60, freq=step)
    columns = {column: times.strftime(form) for column, form in formats.items()}
    return pd.DataFrame(columns | {"v": np.arange(60.0)}).sample(frac=1, random_state=0)


@pytest.mark.parametrize("name", sampled(FORMS, "numbers", "date and time", "names of months"))
def test_the_columns_order_steps_and_cut_splits_as_one_time(shop, name):
    rows, columns = table(name), list(FORMS[name][1])
    built = shop.build(rows.to_csv(index=False), split_by_time=columns, **FORECAST, chunk_size=500)
    assert built.warnings == ""
    written = rows.set_index("v")
    for split, targets in (("train", range(3, 30)), ("test", range(30, 60))):
        found = sorted(built.rows(split), key=lambda row: row["target"])
        steps = [np.ravel(row["source"] + row["target"]).tolist() for row in found]
        assert steps == [list(range(target - 3, target + 1)) for target in targets]
        for column in columns:
            assert built.features[column]["role"] == "time"
            stored = [str(row[column]).lstrip("0") for row in found]
            assert stored == written[column][list(targets)].str.lstrip("0").tolist()


def test_rows_are_split_by_a_range_of_columns(shop):
    rows = table("numbers").to_csv(index=False)
    built = shop.build(rows, split_by_time="year..hour", splits="train=0.5,test=0.5")
    assert sorted(built.column("v", "train")) == list(range(30))


def test_a_name_with_a_comma_is_one_column(shop):
    built = shop.build_whole('id,"Time, s",v\n1,2,5\n1,1,7\n', sequence_id="id", order_by="Time, s")
    assert built.column("sequence") == [[[7], [5]]]


def test_a_part_of_the_time_can_be_a_channel_too(shop):
    rows = table("numbers").to_csv(index=False)
    built = shop.build(rows, split_by_time="year..hour", future="hour", **FORECAST)
    assert built.features["source"]["channels"] == ["hour", "v"]
    assert all(row["future"] == [[row["hour"]]] for row in built.rows())


def test_map_gets_the_steps_in_their_order(shop):
    def with_change(rows):
        return rows.to_pandas().assign(change=lambda frame: frame.v.diff().fillna(1))

    rows = table("day first").assign(id=1).to_csv(index=False)
    built = shop.build_whole(rows, sequence_id="id", order_by="day,month,year", map=with_change)
    assert built.column("sequence") == [[[step, 1] for step in range(60)]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("y,m,d\n2021,2,28\n2021,2,29\n", 'line 3: column "d" has "29", which is not a valid day'),
        ("year,period\n2021,13\n", 'line 2: column "period" has "13", which is not a valid month'),
        ("date,time\n2021-01-01,10:00\n2021-01-01,\n", 'line 3: column "time" is empty'),
        ("date,time\n03/04/2021,10:00\n", '"03/04/2021" is ambiguous'),
        ("from,to\n2021-01-01,2021-01-02\n", 'combined into a time, because of "to"'),
    ],
)
def test_columns_that_make_no_time_are_named(shop, rows, message):
    with pytest.raises(BuildError, match=message):
        shop.build(rows, split_by_time=rows.split("\n")[0])
