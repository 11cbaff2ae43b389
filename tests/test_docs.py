"""Every command and snippet of the README and the recipes, on files such as they describe."""

import csv
import re
import subprocess
from collections import Counter

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import tfrecord_io
from beam_jobs.options.flags import FLAGS
from tests import manual
from tests.manual import ROOT, follow
from tests.tokenizer_files import ids, word_piece

WORDS = ("cat", "dog", "eel", "fox")
PAGES = [ROOT / page for page in manual.PAGES]


def customers(ids):
    """Some of the Telco sample's columns."""
    names = "customerID gender Dependents tenure PhoneService PaymentMethod TotalCharges Churn"
    rows = [(f"C{n}", "FM"[n % 2], n % 3, n % 70, "Yes", "card", n % 9 or " ") for n in ids]
    return [names.split(), *((*row, "Yes" if row[3] < 20 else "No") for row in rows)]


@pytest.fixture
def folder(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    rng = np.random.default_rng(0)
    drawings = [(rng.random(), word, int(n % 5 > 0)) for n in range(200) for word in WORDS]
    shop.file([("ink", "word", "recognized"), *drawings], "drawings.csv")
    lengths = rng.integers(2, 8, (50, 2, 1))
    np.save("tokens.npy", rng.integers(1, 99, (50, 2, 9)) * (np.arange(9) < lengths))
    for name, value in (("signal", 1), ("noise", 100)):
        shop.file([[f"t{n}" for n in range(10)], *[[value] * 10] * 40], f"{name}.csv")
    with tf.io.TFRecordWriter("old.tfrecord.gz", "GZIP") as writer:
        for number in range(40):
            steps = rng.integers(1, 99, (rng.integers(2, 9), 6))
            shop.file((steps / 4).tolist(), f"raw/{'run' if number % 4 else 'walk'}/{number}.csv")
            example = tf.train.Example()
            example.features.feature["data"].bytes_list.value.append(steps.tobytes())
            example.features.feature["label"].int64_list.value.append(number % 2)
            writer.write(example.SerializeToString())
    hours = np.arange(600)
    daily = np.sin(hours * np.pi / 12 + [[0], [1]]) + rng.normal(0, 0.1, (2, 600))
    power = zip(np.datetime64("2024-01-01T00:00") + 60 * hours, *(50 + 9 * daily), strict=True)
    shop.file([("date", "load", "temperature"), *power], "power.csv")
    lines = [" ".join(rng.choice(["a", "cat", "sat"], rng.integers(1, 9))) for _ in range(80)]
    shop.file("\n".join([*lines, "a"]), "train.en")
    shop.file("\n".join([*lines, "cat " * 9]), "train.de")
    rows = ["New\tB\nYorkers\tI\n", "a\tO\n", "new\tO\ncats\tO\n"]
    sentences = ("".join(rng.choice(rows, rng.integers(1, 6))) for _ in range(800))
    shop.file("\n".join(sentences), "entities.conll")
    shop.file(customers(range(300)), "Telco-Customer-Churn.csv")
    shop.file([row[:-1] for row in customers(range(900, 950))], "new-customers.csv")
    tokenizer = shop.file(word_piece(), "cache/blob")
    with pytest.MonkeyPatch.context() as patch:  # a small one stands in for each of the hub's
        patch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: tokenizer)
        yield shop.folder


def first(dataset):
    return next(dataset.as_numpy_iterator())


def write_sequence_inputs(shop):
    """Sales that follow from their price and day, engines that wear, and cycles of items."""
    rng, hours = np.random.default_rng(0), pd.date_range("2024-01-01", periods=4 * 168, freq="h")
    days = pd.Series(rng.choice(["work", "rest"], 28), hours[::24].strftime("%Y-%m-%d"), name="day")
    days.to_csv("calendar.csv", index_label="Date")
    sales = pd.DataFrame({"Date": hours.strftime("%Y-%m-%d"), "Time": hours.strftime("%H:%M")})
    sales = sales.merge(pd.DataFrame({"shop": ["a", "b"]}), "cross")
    sales["price"], sales["weather"] = (rng.choice(n, len(sales)) for n in (9, ["sun", "rain"]))
    sales["sold"] = 20 - sales.price + 5 * (sales.Date.map(days) == "rest")
    for week, name in enumerate(["sales/week-1", "sales/week-2", "sales/week-3", "latest-week"]):
        shop.file(sales[week * 336 :][:336].to_csv(index=False), f"{name}.csv")
    cycles = [(n, t, 60 + n - t) for n in range(1, 21) for t in range(1, 61 + n)]
    shop.file(
        "".join(f"{n} {t} {life / 8} {rng.random():.3f}  \n" for n, t, life in cycles),
        "train_FD001.txt",
    )
    shop.file(
        re.search(r"```py\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)[1], "life.py"
    )
    bought = [
        (n, 2 * t, f"item {(n + t) % 7}", "buy") for n in range(300) for t in range(1 + n % 9)
    ]
    viewed = [(user, time + 1, f"item {rng.integers(7)}", "view") for user, time, *_ in bought]
    shop.file([("user", "time", "item", "action"), *viewed, *bought], "events.csv")
    labels = [(f"{n}.wav", "loud" if n % 2 else "soft") for n in range(40)]
    shop.file([("filename", "category"), *labels], "clips.csv")
    for number, (name, label) in enumerate(labels):
        sound = tf.fill([50 + number, 1], 0.5 if label == "loud" else 0.125)
        tf.io.write_file(f"clips/{name}", tf.audio.encode_wav(sound, 8000))


def check_sequence_recipes(demand, engines, baskets, sounds):
    assert demand["error"] < 0.1  # of 1, for a model that is not given the future
    assert tfrecord_io.info("demand").manifest.additions[0].examples["test"] == 2 * 168
    errors = [life - (60 + unit - cycle) for (unit, cycle), life in engines["predicted"].items()]
    assert len(errors) > 50 and np.abs(errors).mean() < 6  # of 11, for the mean
    assert baskets["accuracy"] > 0.99
    assert sounds["waves"][:, 0, 0].numpy().tolist() == [[0.5, 0.125][n] for n in sounds["labels"]]


@pytest.mark.slow
def test_the_recipes_do_their_jobs(folder, shop):
    write_sequence_inputs(shop)
    keras.utils.set_random_seed(0)
    folds, final, *others = follow("docs/recipes.md")
    assert len(folds["aucs"]) == 5 and list(final["risk"]) == [b"C%d" % n for n in range(900, 950)]
    mined, words, pairs, texts, tagger, waves, samples, padded, forecast, *others = others
    check_sequence_recipes(*others)
    assert Counter(first(mined["train"])[1]) == {0: 8, 1: 8, 2: 8}
    assert sum(len(y) for _, y in mined["train"]) == 300
    assert Counter(first(words["train"])[1]) == {0: 8, 2: 24}
    assert pairs["source"].shape[1] == 7
    assert ((pairs["next_target"] > 0).numpy() == (pairs["weights"].numpy() > 0)).all()
    assert tfrecord_io.info("translation").manifest.filtered_by == {"--where": 1}
    source, earlier, target = (
        np.array(texts[n]) for n in ("source", "earlier_target", "next_target")
    )
    assert (source == target).all() and not earlier[:, 0].any()
    assert sum(x["target_segment_ids"].numpy().max(1).sum() for x, *_ in texts["packed"]) == 64
    assert texts["prompt"].numpy().tolist() == [ids("[UNK] cat sat [UNK]")]
    assert tagger["accuracy"] > 0.99
    assert first(waves["train"])[:4, 0].tolist() == [101, 1, 1, 101]
    assert samples["steps"].shape[::2] == [32, 6]
    pre, post = first(padded["pre"])[0], first(padded["post"])[0]
    assert pre[:, -1].all() and not pre[:, 0].all() and post[:, 0].all() and not post[:, -1].all()
    assert forecast["error"] < 0.2  # of 1, for a forecast of the mean


def test_the_churn_recipe_on_the_real_table(shop, monkeypatch, public_data):
    monkeypatch.chdir(shop.folder)
    with open(public_data / "telco_churn/Telco-Customer-Churn.csv", newline="") as file:
        names, *rows = csv.reader(file)
    shop.file([names, *rows[:6000]], "Telco-Customer-Churn.csv")
    shop.file([row[:-1] for row in (names, *rows[6000:])], "new-customers.csv")
    keras.utils.set_random_seed(0)
    _, found = follow("docs/recipes.md", "Cross-validate, train and predict")
    risks = [found["risk"][row[0].encode()] for row in rows[6000:]]
    auc = roc_auc_score([row[-1] for row in rows[6000:]], risks)
    print("AUC of the folds:", found["aucs"], "and of the new customers:", auc)
    assert min(found["aucs"]) > 0.8 and auc > 0.82 and len(found["risk"]) == 1043


def test_the_pipelines_page_runs(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    follow("docs/pipelines.md")
    splits = tfrecord_io.info("payments").splits
    assert splits["train"].label_counts == {"fraud": 720, "honest": 720}
    assert splits["test"].label_counts == {"fraud": 10, "honest": 90}


@pytest.mark.slow
@pytest.mark.skipif(
    not (ROOT / ".venv/installed.toml").exists(), reason="run_local.sh would install"
)
def test_the_readme_works_from_top_to_bottom(folder):
    printed = []

    def shell(command):
        if command[0] == "./run_local.sh":  # `test` may not run this test again
            only = (
                ["tests/beam_jobs/partitioning/test_times.py", "-n0"] if "test" in command else []
            )
            printed.append(
                subprocess.check_output([ROOT / command[0], *command[1:], *only], text=True)
            )
        elif command[0] != "source":
            manual.run(command)

    model = keras.Sequential([keras.layers.Dense(len(WORDS), "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    follow("README.md", variables={"model": model}, shell=shell, skip=["import torch"])
    assert model.history.epoch[-1] > 0
    assert "Test accuracy" in printed[0] and " passed" in printed[1]


@pytest.mark.parametrize("page", PAGES, ids=manual.PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_flag_is_in_the_manual():
    named = {flag for page in PAGES for flag in re.findall(r"--\w[\w-]*", page.read_text())}
    assert [flag.name for flag in FLAGS.values() if flag.name not in named] == []
