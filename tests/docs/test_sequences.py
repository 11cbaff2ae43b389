"""The guide to sequences and the page on time series, on files such as they describe."""

import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfrecord_io
from tests import manual

pytestmark = pytest.mark.slow

GUIDE = "docs/guides/sequences.md"
AXES = ["ax", "ay", "az"]


@pytest.fixture
def rng(shop):
    keras.utils.set_random_seed(0)
    return np.random.default_rng(0)


def follow(*sections):
    """Runs these sections with the imports that the guide assumes."""
    return manual.follow(GUIDE, *sections, variables={"keras": keras})


def test_a_file_is_a_sample_and_the_loader_pads_it(shop, rng):
    for number in range(80):
        label, level = ("walk", 1) if number % 4 else ("run", -1)
        steps = rng.normal(level, 0.2, (10 + number % 31, 3))
        shop.file([AXES, *steps.round(3)], f"raw/{label}/{number}.csv")
    _, trained, padded = follow("One file for each sample", "Pad and truncate")
    assert trained["accuracy"] == 1

    pre, post, fixed, bucketed, masked = (
        [x for x, _ in padded[name].as_numpy_iterator()]
        for name in ("pre", "post", "fixed", "bucketed", "masked")
    )
    assert pre[0][:, -1].all() and not pre[0][:, 0].all()
    assert post[0][:, 0].all() and not post[0][:, -1].all()
    assert {x.shape[1] for x in fixed} == {20}
    assert sum(x.size for x in bucketed) < sum(x.size for x in post)
    assert (masked[0]["sequence_mask"] == masked[0]["sequence"].any(axis=2)).all()


def test_a_patients_rows_are_collected_in_order(shop, rng):
    visits = [
        (f"P{n}", f"2024-{month:02}-01", 60 + month, 120, 30 + n, "ill" if n % 2 else "well")
        for n in range(40)
        for month in range(1, 3 + n % 5)
    ]
    header = ("patient", "date", "pulse", "pressure", "age", "outcome")
    shop.file([header, *rng.permutation(visits)], "visits.csv")
    (found,) = follow("Rows that share an id")
    for steps, age in zip(found["x"]["sequence"].numpy(), found["x"]["age"].numpy(), strict=True):
        assert np.trim_zeros(steps[:, 0]).tolist() == list(range(61, 63 + age % 5))


def test_no_subjects_windows_are_in_two_splits(shop, rng):
    rows = [
        (subject, time, *rng.normal(size=3).round(3), "walk" if time < 110 else "sit")
        for subject in range(10)
        for time in range(250)
    ]
    shop.file([("subject", "time", *AXES, "activity"), *rows], "sensors.csv")
    _, by_step = follow("Cut sensor data into windows")
    subjects = [
        {int(n) for batch in batches for n in batch["subject"]}
        for split in ("train", "validation", "test")
        for batches in [tfrecord_io.batches("windows", split, supervised=False)]
    ]
    assert sum(map(len, subjects)) == 10
    assert tfrecord_io.info("windows").splits["test"].label_counts == {"sit": 5, "walk": 4}
    assert set(by_step["activities"].numpy().sum(axis=1)) == {0, 10, 50}


def test_the_forecast_continues_the_series(shop, rng):
    hours = np.arange(612)
    daily = 50 + 9 * np.sin(hours * np.pi / 12 + [[0], [1]])
    noisy = (daily + rng.normal(0, 0.9, daily.shape)).round(2)
    power = list(zip(np.datetime64("2024-01-01T00:00") + 60 * hours, *noisy, strict=True))
    shop.file([("date", "load", "temperature"), *power[:600]], "power.csv")
    *_, found = follow("Forecast a series")
    assert found["error"] < 0.2  # of 1, for a forecast of the mean
    assert np.abs(found["next_loads"][:, 0] - daily[0, 600:]).mean() < 2.5  # of 5.7


def test_known_future_values_are_used_and_a_week_is_appended(shop, rng):
    hours = pd.date_range("2024-01-01", periods=4 * 168, freq="h")
    days = pd.Series(rng.choice(["work", "rest"], 28), hours[::24].strftime("%Y-%m-%d"), name="day")
    days.to_csv("calendar.csv", index_label="Date")
    sales = pd.DataFrame({"Date": hours.strftime("%Y-%m-%d"), "Time": hours.strftime("%H:%M")})
    sales = sales.merge(pd.DataFrame({"shop": ["a", "b"]}), "cross")
    sales["price"], sales["weather"] = (rng.choice(n, len(sales)) for n in (9, ["sun", "rain"]))
    sales["sold"] = 20 - sales.price + 5 * (sales.Date.map(days) == "rest")
    for week, name in enumerate(["sales/week-1", "sales/week-2", "sales/week-3", "latest-week"]):
        shop.file(sales[week * 336 :][:336].to_csv(index=False), f"{name}.csv")
    _, found = follow("Forecast with known future values", "Append each week's data")
    assert found["error"] < 0.1  # of 1, for a model that is not given the future
    assert tfrecord_io.info("demand").manifest.additions[0].examples["test"] == 2 * 168

    longer = pd.concat([sales[-48:], sales[-2:].assign(Date="2024-01-29", Time="00:00")])
    pd.concat([days, pd.Series({"2024-01-29": "work"}, name="day")]).to_csv(
        "calendar.csv", index_label="Date"
    )
    shop.build(longer.to_csv(index=False), append=True, on_error="skip", output="demand")
    assert tfrecord_io.info("demand").manifest.additions[1].examples["test"] == 2


def test_remaining_life_is_predicted_by_engine_and_cycle(shop, rng):
    cycles = [(n, t, 60 + n - t) for n in range(1, 21) for t in range(1, 61 + n)]
    lines = (f"{n} {t} {life / 8} {rng.random():.3f}  \n" for n, t, life in cycles)
    shop.file("".join(lines), "train_FD001.txt")
    (found,) = follow("Predict remaining life")
    errors = [life - (60 + unit - cycle) for (unit, cycle), life in found["predicted"].items()]
    assert len(errors) > 50 and np.abs(errors).mean() < 6  # of 11, for the mean


def test_the_next_item_of_a_cycle_is_learned(shop, rng):
    bought = [
        (n, 2 * t, f"item {(n + t) % 7}", "buy") for n in range(300) for t in range(1 + n % 9)
    ]
    viewed = [(user, time + 1, f"item {rng.integers(7)}", "view") for user, time, *_ in bought]
    shop.file([("user", "time", "item", "action"), *viewed, *bought], "events.csv")
    (found,) = follow("Predict the next item")
    assert found["accuracy"] > 0.99


def test_each_clip_gets_its_label_from_the_table(shop):
    labels = [(f"{n}.wav", "loud" if n % 2 else "soft") for n in range(40)]
    shop.file([("filename", "category"), *labels], "clips.csv")
    for number, (name, label) in enumerate(labels):
        sound = tf.fill([8000 - 100 * (number % 4), 1], 0.5 if label == "loud" else 0.125)
        tf.io.write_file(f"clips/{name}", tf.audio.encode_wav(sound, 8000))
    (found,) = follow("Audio and images")
    assert found["waves"][:, 0, 0].numpy().tolist() == [[0.5, 0.125][n] for n in found["labels"]]


def test_every_third_signal_gets_noise(shop):
    for name, value in (("signal", 1), ("noise", 100)):
        shop.file([[f"t{n}" for n in range(10)], *[[value] * 10] * 40], f"{name}.csv")
    merged, _ = follow("Mix in noise")
    firsts = np.concatenate([batch[:, 0] for batch in merged["train"]])
    assert firsts.tolist() == [1 if n % 3 else 101 for n in range(40)]


def test_the_diagram_of_a_split_by_time_shows_the_stored_windows(shop):
    shop.file([("date", "n"), *((f"2024-01-0{n}", n) for n in range(1, 10))], "counts.csv")
    manual.follow("docs/series.md")
    (diagram,) = (b.text for b in manual.parse("docs/series.md") if b.language == "plaintext")
    days, _, *windows = diagram.splitlines()
    for split in ("train", "test"):
        drawn = [
            [int(days[mark.start()]) for mark in re.finditer(r"\bt\b", line)]
            for line in windows
            if line.endswith(split)
        ]
        ((_, targets),) = tfrecord_io.batches("counts", split)
        assert sorted(targets[..., 0].tolist()) == drawn
