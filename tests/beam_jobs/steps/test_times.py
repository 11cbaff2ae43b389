"""--where, --order-by and --split-by-time read a time alike, and as Python's datetime does."""

import operator
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from beam_jobs import BuildError
from readers import unifying
from tests.building import sampled

BERLIN = ZoneInfo("Europe/Berlin")
TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def table(times):
    return [("n", "t"), *enumerate(times)]


def kept(shop, times, where, **flags):
    """The numbers of the rows that --where keeps."""
    return sorted(shop.build_whole(table(times), where=where, **flags).column("n"))


def ordered(shop, times, **flags):
    """The numbers of the rows, as --order-by sorts them."""
    built = shop.build_whole(table(times), per_file=True, order_by="t", **flags)
    return [n for (n,) in built.column("sequence")[0]]


def styled(style):
    """Returns a function from a moment to its text, and to the time that strptime reads there."""

    def spell(moment):
        text = moment.strftime(style)
        return text, datetime.strptime(text, style.replace("%-", "%"))

    return spell


def quarter(style):
    def spell(moment):
        number = (moment.month + 2) // 3
        return style.format(y=moment.year, q=number), datetime(moment.year, 3 * number - 2, 1)

    return spell


def week(moment):
    text = moment.strftime("%G-W%V")
    return text, datetime.strptime(f"{text}-1", "%G-W%V-%u")


def pandas_week(moment):
    period = pd.Period(moment, "W")
    return str(period), period.start_time.to_pydatetime()


def with_offset(moment):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=30 * (moment.second % 48 - 22))))
    return moment.isoformat(), moment


def duration(kind):
    def spell(moment):
        span = (moment - datetime(2000, 1, 1)) // timedelta(seconds=999) * timedelta(seconds=1)
        return str(kind(seconds=span.total_seconds())), span

    return spell


STYLES = (
    *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M", "%Y/%m/%d", "%Y%m%d", "%d%m%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%y %-I:%M %p", "%d.%m.%Y %H:%M:%S", "%d %b %Y"),
    *("%Y年%-m月%-d日", "%Y%m%dT%H%M%S", "%Y-%m-%dT%H", "%Y"),
    *("%B %-d, %Y", "%Y-%m", "%YM%m", "%m/%Y", "%b %Y", "%b-%y", "%-H:%M", "%-I:%M %p"),
)
SPELLINGS = {style: styled(style) for style in STYLES} | {
    "2018Q2": quarter("{y}Q{q}"),
    "Q2 2018": quarter("Q{q} {y}"),
    "2020-W46": week,
    "a week of pandas": pandas_week,
    "offsets": with_offset,
    "0 days 03:00:00": duration(pd.Timedelta),
    "1 day, 3:00:00": duration(timedelta),
}


@pytest.mark.parametrize("spelling", sampled(SPELLINGS, "%m/%d/%Y", "2018Q2"))
@pytest.mark.parametrize("seed", sampled(range(3), 0))
def test_every_flag_agrees_with_datetime_for_every_spelling(shop, spelling, seed):
    rng = random.Random(f"{spelling} {seed}")
    moments = [datetime(1995, 1, 1) + timedelta(days=rng.uniform(0, 14_000)) for _ in range(60)]
    texts, times = zip(*map(SPELLINGS[spelling], moments), strict=True)
    assert ordered(shop, texts) == sorted(range(60), key=times.__getitem__)

    # The constants are written as the column is, and in ISO form.
    low, one, high = (sorted(range(60), key=times.__getitem__)[n] for n in (5, 30, 55))
    is_dated = isinstance(times[0], datetime) and times[0].year > 1900
    iso = times[high].isoformat() if is_dated else texts[high]
    sign = rng.choice(list(TESTS))
    where = f"'{texts[low]}' < t <= '{iso}' and (t {sign} '{texts[one]}' or n % 2 == 0)"
    expected = [
        n
        for n, time in enumerate(times)
        if times[low] < time <= times[high] and (TESTS[sign](time, times[one]) or n % 2 == 0)
    ]
    flags = {"split_by_time": "t", "splits": "train=.5,test=.5", "chunk_size": 700}
    built = shop.build(table(texts), where=where, **flags)
    assert sorted(built.column("n")) == expected
    train, test = ([times[n] for n in built.column("n", split)] for split in ("train", "test"))
    assert max(train) < min(test)


DAYS = ["12/30/2019", "12/31/2019", "01/01/2020", "01/02/2020", "", "NA"]


@pytest.mark.parametrize(
    ("times", "where", "rows"),
    [
        (DAYS, "t < '2020-01-01'", [0, 1]),
        (DAYS, "t >= '2020' or t is None", [2, 3, 4]),
        (DAYS, "t not in ['2019-12-30', '1/2/2020', '2020-01', 'NA']", [1, 4]),
        (DAYS, "'/01/' in t or t == '31 Dec 2019'", [1, 2]),
        (["2020-01-01T09:00", "2020-01-01T11:00"], "t < '2020-01-01 10:00'", [0]),
        (["2020-01-01 00:00:00.000000001", "2020-01-01"], "t > '2020-01-01'", [0]),
        (["2019-12-31 23:30+01:00", "2020-01-01 00:30+01:00"], "t < '2020-01-01'", [0]),
        (["2020-01-01 00:30+01:00", "2020-01-01 01:30+01:00"], "t < '2020-01-01T00:00Z'", [0]),
        (["2019-06-01 10:00+09:00", "2020-06-01 10:00-05:00"], "t < '2020-01-01'", [0]),
        (["12/31/2019", "TBD", "01/01/2020"], "t != 'TBD' and t < '2020-01-01'", [0]),
        (["2019", "2020"], "t < '2020-01-01'", [0]),
        # These are no times, and stay text.
        (["b", "12:30", "May 2020", "z"], "'a' < t < 'c' or t == '12:30'", [0, 1]),
        (["1.2.10", "1.2.11", "2.10.12"], "t == '1.2.10' or t == '1.2.45'", [0]),
        (["02020", "02019", "10001"], "t < '2020'", [0, 1, 2]),
        (["2019-12-31_23-59", "2020-01-01_00-00"], "t < '2020-01-01'", [0]),
        (["2020-01-01 09:00 EST", "2020-01-01 11:00 EST", "NA"], "t > '2020-01-01 10:00'", [1]),
        (["2020", "2020-01", "2020-Q1", "2020-02"], "t == '2020-Q1'", [2]),
        (["2020-01-01", "2020-01", "2020-02"], "t not in ['2020-01']", [0, 2]),
        (["10-1", "2020-1", "2020-01", "A-1", "B-2", "C-2"], "t == '2020-01'", [2]),
    ],
)
def test_where_compares_times_as_times_and_text_as_text(shop, times, where, rows):
    assert kept(shop, times, where, header=True) == rows


@pytest.mark.parametrize(
    ("times", "where", "message"),
    [
        (["03/04/2020", "05/01/2020"], "t < '2020-04-01'", '"t": "03/04/2020" is ambiguous'),
        (["2020-03-04", "2020-05-01"], "t < '03/04/2020'", '"03/04/2020" is ambiguous'),
        (DAYS, "t < '2020-02-30'", "holds times, but '2020-02-30' is not a time"),
        (["2020-01-01 10:00"], "t > '09:00'", "only one has a date"),
        (["2020-01-01 10:00"], "t > '2020-01-01 09:00Z'", "only one has a time zone"),
        (["2020-01-01 01:00+09:00", "2020-06-01 10:00-05:00"], "t < '2020'", "a time zone"),
        (["2019-12-31_23-59"], "t < '31 Dec 2020'", "can't be read as a time"),
    ],
)
def test_a_comparison_with_two_readings_or_none_is_refused(shop, times, where, message):
    with pytest.raises(BuildError, match=message):
        kept(shop, times, where)


UNREAD = (
    *("12/31/19 10:00 EST", "31-Dez-19", "12/31/19 10 AM", "12/31/19 10.00", "31 Dez 2019"),
    *("31-DEC-19 10.00.00.000000 AM", "2019/12/31 23h", "2019_12_31", "FY19", "011219"),
)


@pytest.mark.parametrize("cell", sampled(UNREAD, *UNREAD[:2]))
def test_unreadable_times_are_ordered_as_text_only_if_declared_text(shop, cell):
    rows = [("n", "t", "due", "name"), (0, cell, "2020-01-01", "b")]
    for where in ("name > 'a' and t < '2020-01-01'", "due > t"):
        with pytest.raises(BuildError, match=f'(?s)"t".*"{cell}" can.t be read as a.*t=string'):
            shop.build_whole(rows, where=where, header=True)
    assert kept(shop, [cell, "0"], "t < '2020-01-01'", type="t=string") == (
        [0, 1] if cell < "2020-01-01" else [1]
    )


def test_declared_text_is_equal_as_text_and_its_dates_are_ordered_as_dates(shop):
    assert kept(shop, ["3:16", "03:16"], "t == '3:16'", type="t=string") == [0]
    assert kept(shop, DAYS, "t < '2020-01-01'", type="t=string") == [0, 1]
    assert kept(shop, ["3:16", "03:16"], "t == '3:16'", type="t=string", map=lambda r: r) == [0]


def test_two_columns_of_text_are_compared_as_text(shop):
    rows = "n,a,b\n0,ann,bob\n1,eve,bob\n"
    assert shop.build_whole(rows, where="a < b").column("n") == [0]


def test_each_remedy_for_a_cell_that_is_no_time_works(shop):
    times, where = ["12/31/2019", "TBD", "01/01/2020"], "t < '2020-01-01'"
    with pytest.raises(BuildError, match=r'line 3: .*"TBD".*--na-values.*t=string.*error skip'):
        kept(shop, times, where)
    assert kept(shop, times, where, na_values="TBD") == [0]
    assert kept(shop, times, where, on_error="skip") == [0]
    assert kept(shop, times, where, type="t=string") == [0, 2]


def test_two_columns_are_compared_as_times(shop):
    rows = "n,due,paid\n0,31/12/2019,2019-12-31 00:00\n1,31/12/2019,2019-12-31 09:00\n"
    rows += "2,02/01/2020,2019-12-31 09:00\n3,02/01/2020,\n"
    for sign, expected in (("==", [0]), ("<", [1]), (">", [2])):
        assert shop.build_whole(rows, where=f"due {sign} paid").column("n") == expected


def test_path_fields_joined_columns_and_mapped_ones_hold_times_too(shop):
    for n, day in enumerate(["31-12-2019", "01-01-2020"]):
        shop.file(f"n\n{n}\n", f"in/{day}.csv")
    built = shop.build_whole(input=f"{shop.folder}/in/{{t}}.csv", where="t < '2020'")
    assert built.column("n") == [0]
    joined = {"join": shop.file(table(DAYS)), "join_on": "n", "where": "t < '2020'"}
    assert sorted(shop.build_whole("n\n1\n2\n0\n4\n", **joined).column("n")) == [0, 1]
    assert kept(shop, DAYS, "u < '2020'", map=lambda rows: rows.append_column("u", rows["t"])) == [
        0,
        1,
    ]


@pytest.mark.parametrize("zone", sampled([None, "Europe/Berlin", "+05:30"], "Europe/Berlin"))
def test_a_constant_means_what_it_does_in_pandas_for_that_column(shop, zone):
    times = pd.date_range("2020-03-28 12:00", periods=40, freq="h", tz=zone)
    frame, where = pd.DataFrame({"n": range(40), "t": times}), "'2020-03-29' <= t < '2020-03-30'"
    expected = frame.n[(frame.t >= "2020-03-29") & (frame.t < "2020-03-30")].tolist()
    ways = [{"input": frame}, {"input": shop.file(frame.to_csv(index=False))}]
    for flags in (*ways, {"input": frame, "map": lambda rows: rows}):
        assert sorted(shop.build_whole(where=where, **flags).column("n")) == expected


def test_where_chooses_the_steps_of_a_series_by_their_time(shop):
    days = pd.date_range("2019-12-01", periods=50)
    flags = {"window": 3, "horizon": 1, "stride": 1, "split_by_time": "t"}
    built = shop.build(table(days.strftime("%m/%d/%Y")), where="t < '2020-01-10'", **flags)
    assert built.content() == shop.build(table(days[:40].strftime("%m/%d/%Y")), **flags).content()


def test_later_builds_read_dates_in_the_datasets_order(shop):
    built = shop.build_whole(table(DAYS), where="t < '2020-02-01'")
    unsettled = table(["03/01/2020", "01/03/2020"])
    assert shop.build(unsettled, like=built.folder, where="t < '2020-02'").column("n") == [1]
    grown = shop.build("n,t\n8,03/01/2020\n9,01/03/2020\n", append=True, output=built.folder)
    assert sorted(grown.column("n")) == [0, 1, 2, 3, 9]


def test_an_append_needs_times_that_can_be_ordered_among_the_datasets(shop):
    built = shop.build(table(["30122019", "31122019"]), split_by_time="t", splits="a=.5,b=.5")
    with pytest.raises(BuildError, match="only the new times have a zone"):
        shop.build("n,t\n2,2020-01-03 10:00Z\n", append=True, output=built.folder)
    grown = shop.build("n,t\n2,01022020\n", append=True, output=built.folder)
    assert sorted(grown.column("n", "b")) == [1, 2]


def test_dates_that_a_dataset_ordered_as_numbers_take_no_append(shop, monkeypatch):
    flags = {"split_by_time": "t", "splits": "a=.5,b=.5"}
    built = shop.build(table([1, 30122019, 31122019]), **flags)
    january = table(["13012020", "14012020"])
    # These are numbers, as the first row shows, whatever a later file looks like.
    shop.build(january, append=True, output=built.folder)

    def as_numbers(name, cast, *_):  # as earlier versions ordered all digits
        return replace(cast, order="int64" if name == "t" else None)

    with monkeypatch.context() as patch:
        patch.setattr(unifying, "with_times", as_numbers)
        built = shop.build(table([30122019, 31122019]), **flags)
    for rows in (january, table(["02012020"])):
        with pytest.raises(BuildError, match=r"(?s)ordered them as numbers.*Build it again"):
            shop.build(rows, append=True, output=built.folder)
    assert sorted(shop.build(january, like=built.folder).column("n")) == [0, 1]


@pytest.mark.parametrize("frequency", sampled(["Y", "Q", "M", "W", "D", "h"], "W"))
def test_the_periods_of_pandas_are_ordered(shop, frequency):
    periods = pd.period_range("2019-12-30", periods=14, freq=frequency)
    frame = pd.DataFrame({"n": range(14), "t": periods, "id": 1}).sample(frac=1, random_state=0)
    built = shop.build_whole(input=frame, sequence_id="id", order_by="t")
    assert built.column("sequence") == [[[n] for n in range(14)]]


def steps(start, count, step, style):
    return pd.date_range(start, periods=count, freq=step).strftime(style).tolist()


def local(start, zone):
    moments = (start.replace(tzinfo=UTC) + timedelta(minutes=20 * n) for n in range(12))
    return [moment.astimezone(zone).strftime("%Y-%m-%d %H:%M") for moment in moments]


QUICK = ("midnight", "pivot", "months", "Berlin")
MISREAD = {
    "midnight": (["23:58:00", "23:59:00", "00:00:00", "00:01:00"], "midnight"),
    "two rows": (["23:59:00", "00:00:00"], "midnight"),
    "latest first": (["1:00 AM", "12:00 AM", "11:00 PM", "10:00 PM"], "midnight"),
    "office hours": (3 * steps("2020-01-01 09:00", 9, "h", "%H:%M"), "different days"),
    "HHMM": ([2358, 2359, 0, 1], "HHMM, and midnight"),
    "hours as HHMM": (["2200", "2300", "0000", "0100"], "HHMM, and midnight"),
    "HHMMSS": (["235958", "235959", "000000", "000001"], "HHMMSS, and midnight"),
    "pivot": (["12/30/68", "12/31/68", "01/01/69", "01/02/69"], "century"),
    "births": (["5-Mar-85", "17-Jan-52"], "century"),
    "DDMMYY": (["301219", "311219", "010120", "020120"], "DDMMYY"),
    "MMDDYY": (["123168", "010169"], "MMDDYY"),
    "YYMMDD": (["991230", "991231", "000101", "000102"], "YYMMDD"),
    "MMYYYY": ([112019, 122019, 12020, 22020], "MMYYYY"),
    "no year": (steps("2019-07-29", 6, "D", "%b-%d"), "days, with no year"),
    "months": (["2018.10", "2018.8", "2018.9"], "month or a week.*\n.*t=float64"),
    "month and year": (["11.2019", "12.2019", "1.2020"], "month and its year"),
    "Berlin": (local(datetime(2020, 10, 24, 23), BERLIN), "clocks were put back"),
    "New York": (local(datetime(2020, 11, 1, 4), ZoneInfo("America/New_York")), "put back"),
    "Sydney": (local(datetime(2021, 4, 3, 14), ZoneInfo("Australia/Sydney")), "put back"),
}


@pytest.mark.parametrize("case", sampled(MISREAD, *QUICK))
def test_times_with_a_second_reading_are_refused_by_its_cause(shop, case):
    times, cause = MISREAD[case]
    path, messages = shop.file([(*row, "a") for row in table(times)]), set()
    for size in (1, 1000) if len(times) < 7 else (40, 1000):
        with pytest.raises(BuildError, match=cause) as error:
            shop.build(input=path, split_by_time="t", chunk_size=size, header=True)
        messages.add(str(error.value))
    assert len(messages) == 1
    with pytest.raises(BuildError, match=cause):
        shop.build(input=path, sequence_id="a", order_by="t", header=True)


def test_october_is_not_january_once_it_has_become_a_float(shop):
    with pytest.raises(BuildError, match="month or a week"):
        ordered(shop, ["2018.9", "2018.10"], map=lambda rows: rows)
    assert ordered(shop, ["2018.9", "2018.1"], map=lambda rows: rows, type="t=float64") == [1, 0]
    assert ordered(shop, ["2018.4", "2018.1"], map=lambda rows: rows) == [1, 0]


def assert_split_in_order(shop, ascending, times, **flags):
    built = shop.build(table(times), split_by_time="t", splits="a=.5,b=.5", **flags)
    early, late = ([ascending.index(times[n]) for n in built.column("n", s)] for s in "ab")
    assert max(early) < min(late) and len(early + late) == len(times)


@pytest.mark.parametrize(
    "times", [range(0, 2400, 100), range(0, 2400, 50), [n / 10 for n in range(11, 20)]], ids=len
)
def test_stations_that_each_count_from_the_start_are_split_by_their_numbers(shop, times):
    assert_split_in_order(shop, times, 3 * list(times), chunk_size=200)


MONTHS = [f"{month}-{year}" for year in (18, 19, 20) for month in ("Jan", "Feb", "Mar")]
HOURS = steps("2020-01-01 09:00", 9, "h", "%H:%M")
PANELS = {
    "hours": (HOURS, 3 * HOURS, "string"),
    "months": (MONTHS, [*MONTHS[::3], *MONTHS[1::3], *MONTHS[2::3]], "string"),
    "numbers": ([0, 1, 2358, 2359], [2358, 2359, 0, 1], "int64"),
}


@pytest.mark.parametrize("case", PANELS)
@pytest.mark.parametrize("way", sampled(["plain", "mapped"], "plain"))
def test_a_declared_type_settles_a_second_reading(shop, case, way):
    (ascending, times, kind), flags = PANELS[case], {"map": lambda r: r} if way == "mapped" else {}
    with pytest.raises(BuildError, match=f"--type t={kind}"):
        assert_split_in_order(shop, ascending, times, **flags)
    assert_split_in_order(shop, ascending, times, type=f"t={kind}", **flags)


def test_the_remedies_for_a_second_reading_work(shop):
    zoned = pd.to_datetime(MISREAD["Berlin"][0]).tz_localize(BERLIN, ambiguous="infer")
    assert ordered(shop, zoned) == list(range(12))
    assert ordered(shop, sorted(MISREAD["midnight"][0])) == [0, 1, 2, 3]
    assert ordered(shop, ["2018.8", "2018.9", "2018.10"], type="t=float64") == [2, 0, 1]
    assert ordered(shop, ["1.2020", "12.2019"], type="t=string") == [1, 0]


@pytest.mark.parametrize(
    "ascending",
    [
        ["30122019", "31122019", "01012020", "02012020"],
        [30122019, 31122019, 1012020, 2012020],
        ["311220192200", "311220192300", "010120200000", "010120200100"],
        [12312019230000, 12312019235959, 1012020000000, 1012020000001],
        steps("2019-12-01", 60, "D", "%Y%m%d"),
        steps("2019-12-01", 60, "D", "%y%m%d"),
        steps("2020-10-25", 60, "23min", "%H:%M"),
        steps("2020-10-25", 60, "7min", "%Y-%m-%d %H:%M"),
        range(1_577_836_800, 1_577_842_800, 100),
        [2018 + n / 12 for n in range(30)],
        [2018 + n / 4 for n in range(9)],
        [round(2018 + n / 100, 2) for n in range(99)],
        ["1.10", "1.11", "1.9", "2.5"],
    ],
    ids=lambda times: str(times[1]),
)
def test_ordinary_times_are_sorted_from_any_order(shop, ascending):
    places = random.Random(1).sample(range(len(ascending)), len(ascending))
    found = ordered(shop, [ascending[place] for place in places])
    assert [places[n] for n in found] == sorted(places)


def test_sequences_that_each_start_their_clock_anew_are_in_order(shop):
    rows = [(day, f"{hour}:00", hour) for day in range(3) for hour in range(24)]
    built = shop.build_whole([("day", "t", "x"), *rows], sequence_id="day", order_by="t")
    assert built.column("sequence") == 3 * [[[hour] for hour in range(24)]]
