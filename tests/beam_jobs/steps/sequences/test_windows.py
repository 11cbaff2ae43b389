"""--horizon, and time splits through a series, against a model in plain Python."""

import csv
import json
import random
import statistics
from collections import Counter
from itertools import accumulate

import numpy as np
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError

SPLITS = ("train", "validation", "test")
HALVES = "train=0.5,test=0.5"


def periods_of(times, shares):
    """The split of each time. A cut lies where it misses its share of the steps by least."""
    counts = Counter(times)
    ordered = sorted(counts)
    reached = list(accumulate(counts[time] for time in ordered))
    ends = [
        min(zip(reached, ordered, strict=True), key=lambda r: (abs(100 * r[0] - goal), -r[1]))[1]
        for goal in accumulate(share * len(times) for share in shares[:-1])
    ]
    return {time: SPLITS[sum(time > end for end in ends)] for time in ordered}


def model(series, period, window, horizon, stride):
    """Each kept window's split, series, time, source and target; and how many are left out."""
    kept, left_out = [], Counter()
    for name, times in series.items():
        starts = range(0, len(times) - window - horizon + 1, stride)
        left_out["--window"] += not starts
        for start in starts:
            source, target = times[start : start + window], times[start + window :][:horizon]
            if len(splits := {period[time] for time in target or source}) > 1:
                left_out["--split-by-time"] += 1
            else:
                kept.append((splits.pop(), name, (target or source)[0], source, target))
    return sorted(kept), +left_out


def stored_statistics(built):
    folder = built.folder / built.manifest["transform"]["path"]
    return json.loads((folder / "statistics.json").read_text())


def hours(count):
    return [("t", "v"), *((t, 10 * t) for t in range(count))]


@pytest.mark.parametrize("seed", range(6))
def test_no_window_sees_a_step_of_a_later_period(shop, seed):
    """The channel `clock` repeats each step's time, so a window shows which steps it holds."""
    rng = random.Random(seed)
    horizon = rng.randint(1, 4) * (seed % 3 > 0)
    window, stride = rng.randint(1, 6), rng.randint(1, 4)
    series = {0: sorted(rng.sample(range(-60, 60), 90))}
    for name in range(1, 8 if horizon else 1):
        first = rng.randint(-60, 30)
        series[name] = sorted(rng.sample(range(first, first + 40), rng.choice([2, 9, 35])))
    rows = [(name, time, time, name) for name, times in series.items() for time in times]
    rng.shuffle(rows)
    shares = rng.choice([(60, 20, 20), (50, 30, 20), (34, 33, 33)])
    built = shop.build(
        [("id", "t", "clock", "owner"), *rows],
        sequence_id="id",
        split_by_time="t",
        splits=dict(zip(SPLITS, shares, strict=True)),
        window=window,
        horizon=horizon or None,
        stride=stride,
        max_gap="none",
        chunk_size=rng.choice([300, 2000, 1 << 20]),
    )

    def clock(steps, name):
        assert {owner for _, owner in steps} <= {name}
        return [time for time, _ in steps]

    found = [
        (split, row["id"], row["t"], *(clock(row.get(side, []), row["id"]) for side in sides))
        for sides in [("source" if horizon else "sequence", "target")]
        for split in SPLITS
        for row in built.rows(split)
    ]
    period = periods_of([row[1] for row in rows], shares)
    for split, _, _, source, target in found:
        assert max(SPLITS.index(period[time]) for time in source + target) == SPLITS.index(split)
    assert (sorted(found), built.manifest["filtered_by"]) == model(
        series, period, window, horizon, stride
    )
    assert built.accounting["read"] - built.accounting["filtered"] == len(found)


def test_statistics_count_each_training_step_once_and_scale_the_target_too(shop):
    rng = random.Random(0)
    rows = [(n, t, rng.gauss(t, 1), rng.gauss(9 * n, 3)) for n in range(3) for t in range(20)]
    for name in range(3):
        shop.file([("t", "a", "b"), *(row[1:] for row in rows if row[0] == name)], f"in/{name}.csv")
    options = {"input": shop.folder / "in/{id}.csv", "per_file": True, "split_by_time": "t"}
    options |= {"window": 4, "horizon": 2, "stride": 3, "target": "b", "splits": HALVES}
    built = shop.build(**options, normalize="a,b", chunk_size=1000)

    _, _, a, b = zip(*(row for row in rows if row[1] < 10), strict=True)
    found = stored_statistics(built)
    assert found["source"]["count"] == [30, 30]
    assert found["source"]["mean"] == pytest.approx([statistics.mean(a), statistics.mean(b)])
    assert found["target"]["deviation"] == pytest.approx([statistics.pstdev(b)])
    assert built.features["target"]["channels"] == ["b"]
    scaled = {row[:2]: (row[3] - statistics.mean(b)) / statistics.pstdev(b) for row in rows}
    for row in built.rows():
        steps = [step[-1] for step in row["source"] + row["target"]]
        expected = [scaled[int(row["id"]), row["t"] + offset] for offset in range(-4, 2)]
        assert steps == pytest.approx(expected, abs=1e-5)
    served = tfrecord_io.load_transform(built.folder)({"target": [[[statistics.mean(b)]]]})
    assert np.asarray(served["target"][0]) == pytest.approx(0, abs=1e-5)


def test_the_chunk_size_does_not_show_in_the_shards(shop):
    options = {"input": shop.file(hours(200)), "window": 8, "horizon": 3, "split_by_time": "t"}
    whole, cut = shop.build(**options, stride=1), shop.build(**options, stride=1, chunk_size=200)
    assert whole.content() == cut.content()
    assert [len(whole.rows(split)) for split in SPLITS] == [150, 18, 18]


def test_many_sequences_without_a_horizon_stay_whole(shop):
    table = [("id", "t", "v"), *((n, n + t, t) for n in range(4) for t in range(6))]
    built = shop.build(table, sequence_id="id", window=2, split_by_time="t", splits=HALVES)
    assert sorted(built.column("t", "train")) == [0, 0, 0, 1, 1, 1]


def test_a_log_with_step_labels_is_split_by_time_beside_a_named_split(shop):
    log = [("t", "v", "state"), *((t, t, "ab"[t % 2]) for t in range(8))]
    options = {"window": 2, "step_labels": "state", "split_by_time": "t", "splits": HALVES}
    built = shop.build(log, split_input={"extra": shop.file(log[:3])}, **options)
    assert [sorted(built.column("t", split)) for split in built.splits] == [[0, 2], [4, 6], [0]]
    assert built.column("target") == [[0, 1]] * 5


def test_lists_are_forecast_too_and_store_the_step(shop):
    lines = '{"target": [1, 2, 3, 4, 5]}\n{"target": [6, 7]}\n'
    built = shop.build_whole(input=shop.file(lines, "in.jsonl"), window=2, horizon=2, stride=1)
    assert sorted((row["step"], row["source"], row["target"]) for row in built.rows()) == [
        (2, [1, 2], [3, 4]),
        (3, [2, 3], [4, 5]),
    ]
    assert (
        "no window could be made for 1 series. " in built.warnings
        and "in.jsonl line 2" in built.warnings
    )


def test_the_order_is_the_time_where_another_flag_splits(shop):
    table = [("id", "t", "a", "b", "c"), *((1, t, t, -t, 7) for t in (3, 1, 2))]
    options = {"window": 2, "horizon": 1, "target": ["c", "a"], "select": "a,b"}
    built = shop.build_whole(table, sequence_id="id", order_by="t", **options)
    assert built.rows() == [{"t": 3, "source": [[1, -1, 7], [2, -2, 7]], "target": [[7, 3]]}]


def test_a_series_too_short_for_a_split_is_named(shop):
    options = {"window": 4, "horizon": 3, "stride": 1, "split_by_time": "t"}
    problem = r'input0.csv line 2: .* has 2 steps in the period of "test".*--horizon.*--splits'
    with pytest.raises(BuildError, match=problem):
        shop.build(hours(20), splits="train=0.9,test=0.1", **options)
    table = [("id", "t", "v"), *(("long", t, 0) for t in range(20)), ("brief", 1, 0)]
    built = shop.build(table, sequence_id="id", splits=HALVES, **options)
    assert 'no window in "train" could be made for 1 series' in built.warnings
    assert 'line 22: the series "brief"' in built.warnings


def test_series_that_are_mixed_up_do_not_pass_in_silence(shop):
    table = [("n", "t", "v"), *((n, n // 2, n * n) for n in range(20))]
    options = {"window": 2, "horizon": 1, "split_by_time": "t", "splits": HALVES}
    assert '10 steps have the same "t"' in shop.build(table, **options).warnings
    with pytest.raises(BuildError, match='line 2: "t" decreases while "n" increases'):
        shop.build([*table, (20, 0, 0)], order_by="n", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 1}, "--horizon needs --window"),
        ({"horizon": 1, "window": 2, "future": "v"}, '--future names "v", so the model'),
        ({"target": ["t", "v"]}, "--target takes one column"),
    ],
)
def test_flags_that_do_not_fit_are_refused(shop, options, message):
    with pytest.raises(UsageError, match=message):
        shop.build(hours(9), split_by_time="t", **options)


def test_etth1_gives_the_published_protocol(shop, public_data):
    path = public_data / "etth1/ETTh1.csv"
    truth = json.loads(path.with_name("truth.json").read_text())
    with path.open() as file:
        end = list(csv.DictReader(file))[14_400]["date"]
    built = shop.build(
        input=path,
        where=f"date < '{end}'",
        window=96,
        horizon=96,
        stride=1,
        split_by_time="date",
        splits="train=60,validation=20,test=20",
        normalize="source",
    )
    info, found = tfrecord_io.info(built.folder), stored_statistics(built)["source"]
    assert {name: split.examples for name, split in info.splits.items()} == truth["windows"]
    assert found["mean"] == pytest.approx(truth["train_mean"], abs=6e-5)
    assert found["deviation"] == pytest.approx(truth["train_std"], abs=6e-5)

    def by_channel(split):  # [windows * channels, steps], with a column of ones for the bias
        x, y = tfrecord_io.batches(built.folder, split, batch_size=10_000)[0]
        x, y = (each.transpose(0, 2, 1).reshape(-1, 96).astype(float) for each in (x, y))
        return np.c_[x, np.ones(len(x))], y

    (x, y), (test_x, test_y) = by_channel("train"), by_channel("test")
    error = np.mean((test_x @ np.linalg.solve(x.T @ x, x.T @ y) - test_y) ** 2)
    expected = truth["test_mse_of_one_least_squares_map_shared_by_all_channels_with_bias"]
    assert error == pytest.approx(expected, abs=1e-4)
