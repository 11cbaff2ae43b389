"""The fitting flags, against NumPy and `str.split` on the training split."""

import json
import subprocess
import sys
from collections import Counter
from functools import cache

import numpy as np
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError
from tests.building import Workshop

RESERVED = ["<pad>", "<unk>", "<s>", "</s>"]
HEADER = ("id", "x", "n", "flat", "town", "text", "y")
WORDS = ["to", "be", "or", "not", "é", "中文", "<pad>"]


def make_rows(rng, ids):
    return [
        (
            index,
            "" if index % 7 == 0 else round(rng.normal(50, 9), 3),
            "" if index % 5 == 0 else int(rng.integers(100)),
            0.1,
            str(rng.choice(["Oslo", "Lima", "two\nlines", ""])),
            rng.choice([" ", "  ", "\u3000"]).join(rng.choice(WORDS, rng.integers(0, 6))),
            "ab"[index % 10 == 1],
        )
        for index in ids
    ]


def column(rows, name):
    return np.array([row[HEADER.index(name)] for row in rows], object)


def numbers(rows, name):
    return np.array([np.nan if cell == "" else cell for cell in column(rows, name)], float)


def ranked(tokens):
    counts = Counter(filter(None, tokens))
    return RESERVED + sorted(counts, key=lambda token: (-counts[token], token.encode()))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The raw rows of each split, and their build. Only the test split has the last row."""
    rng, shop = np.random.default_rng(0), Workshop(tmp_path_factory.mktemp("table"))
    free = make_rows(rng, range(300))
    test = [*make_rows(rng, range(300, 320)), (320, 1e6, 9999, 7.1, "Atlantis", "be unseen", "a")]
    built = shop.build(
        input=shop.file([HEADER, *free]),
        split_input={"test": shop.file([HEADER, *test])},
        label="y",
        balance="oversample",
        normalize="x,flat",
        fill_missing={"x": "mean", "n": "-1"},
        vocabulary="town",
        tokenize={"text": "whitespace"},
        bos_eos=True,
        chunk_size=2000,
    )
    built.rows = cache(built.rows)
    rows = {row[0]: row for row in free + test}
    raw = {s: [rows[i] for i in sorted(set(built.column("id", s)))] for s in built.splits}
    return raw, built


def stored(built, split, name):
    by_id = {row["id"]: row[name] for row in built.rows(split)}
    return [by_id[index] for index in sorted(by_id)]


def test_statistics_are_those_of_the_training_split_before_balancing(table):
    raw, built = table
    assert built.accounting["repeated"] > 100
    known = numbers(raw["train"], "x")
    folder = built.folder / built.manifest["transform"]["path"]
    found = json.loads((folder / "statistics.json").read_text())["x"]
    assert found["count"] == [np.isfinite(known).sum()]
    assert found["mean"] == pytest.approx([np.nanmean(known)], rel=1e-12)
    assert found["variance"] == pytest.approx([np.nanvar(known)], rel=1e-12)
    for split, rows in raw.items():
        scores = np.nan_to_num((numbers(rows, "x") - np.nanmean(known)) / np.nanstd(known))
        assert stored(built, split, "x") == pytest.approx(scores, rel=1e-5, abs=1e-5)


def test_a_filled_integer_column_stays_one(table):
    raw, built = table
    assert built.features["n"]["dtype"] == "int64" and "n" not in built.manifest["missing"]
    assert stored(built, "test", "n") == np.nan_to_num(numbers(raw["test"], "n"), nan=-1).tolist()


def test_a_constant_column_is_centred_and_named(table):
    _, built = table
    assert set(built.column("flat", "train")) == {0}
    assert stored(built, "test", "flat")[-1] == pytest.approx(7)
    assert 'only one value of "flat"' in built.warnings


def test_vocabularies_hold_the_tokens_of_the_training_split(table):
    raw, built = table
    words = ranked(word for text in column(raw["train"], "text") for word in text.split())
    towns = ranked(column(raw["train"], "town"))
    assert tfrecord_io.info(built.folder).vocabularies == {"town": towns, "text": words}

    def id_in(tokens, token):
        return tokens.index(token, 4) if token in tokens[4:] else 1

    for split, rows in raw.items():
        texts = [[2, *(id_in(words, w) for w in text.split()), 3] for text in column(rows, "text")]
        assert stored(built, split, "text") == texts
        assert stored(built, split, "town") == [id_in(towns, t) for t in column(rows, "town")]
    assert stored(built, "test", "text")[-1][2] == stored(built, "test", "town")[-1] == 1


@pytest.mark.slow
def test_a_fresh_process_turns_raw_rows_into_the_stored_values(table):
    raw, built = table
    names = ["x", "n", "flat", "town", "text"]
    given = {n: [None if cell == "" else cell for cell in column(raw["test"], n)] for n in names}
    serve = """
import json, sys, keras, tfrecord_io
served = tfrecord_io.load_transform(sys.argv[1], pad_to=None)(json.load(sys.stdin))
assert keras.__version__ >= "3" and "tensorflow_transform" not in sys.modules
lists = {n: t.to_list() if n == "text" else t.numpy().tolist() for n, t in served.items()}
print(json.dumps(lists))
"""
    command = [sys.executable, "-c", serve, built.folder]
    served = json.loads(subprocess.check_output(command, input=json.dumps(given), text=True))
    assert served == {name: stored(built, "test", name) for name in names}


def test_serving_pads_as_the_loader_does_and_names_what_is_wrong(table):
    _, built = table
    transform = tfrecord_io.load_transform(built.folder, padding="pre")
    be = tfrecord_io.info(built.folder).vocabularies["text"].index("be")
    assert transform({"text": ["be", ""]})["text"].numpy().tolist() == [[2, be, 3], [0, 2, 3]]
    with pytest.raises(ValueError, match="No stored feature can be computed from"):
        transform({"txet": ["be"]})
    with pytest.raises(ValueError, match='"x" should be a batch of float64'):
        transform({"x": ["tall"]})


def test_fitting_leaves_the_process_with_keras_3(table):
    import tensorflow as tf

    assert tf.keras.Model.__module__.startswith("keras.")


def test_sequences_are_scaled_channel_by_channel(shop):
    rng = np.random.default_rng(0)
    samples = [rng.normal([0, 100, -5], [1, 20, 3], (rng.integers(2, 9), 3)) for _ in range(30)]
    samples = [sample.round(2) for sample in samples]
    samples[4][1, 1] = np.nan
    for index, sample in enumerate(samples):
        shop.file([list("abc"), *sample.tolist()], f"raw/{index}.csv")
    built = shop.build(input=shop.folder / "raw/{id}.csv", per_file=True, normalize="a..b")
    steps = np.concatenate([samples[int(index)] for index in built.column("id", "train")])
    mean, deviation = np.nanmean(steps, axis=0) * [1, 1, 0], np.nanstd(steps, axis=0)
    deviation[2] = 1
    for row in built.rows():
        expected = (samples[int(row["id"])] - mean) / deviation
        np.testing.assert_allclose(row["sequence"], expected, atol=1e-5)
    served = tfrecord_io.load_transform(built.folder)({"sequence": [samples[int(row["id"])]]})
    np.testing.assert_array_equal(served["sequence"][0], np.float32(row["sequence"]))


def test_each_side_of_a_pair_has_a_vocabulary_of_its_own(shop):
    built = shop.build_whole(
        "en,zh\nb a a,好好你\nc a b,你好吗\nd d d d\u3000d\xa0d d,长\n",
        source="en",
        target="zh",
        tokenize={"en": "whitespace", "zh": "chars"},
        vocabulary_size=6,
        max_length=6,
    )
    assert tfrecord_io.info(built.folder).vocabularies == {
        "source": [*RESERVED, "a", "b"],
        "target": [*RESERVED, "好", "你"],
    }
    pairs = sorted((row["source"], row["target"]) for row in built.rows())
    assert pairs == [([1, 4, 5], [5, 4, 1]), ([5, 4, 4], [4, 4, 5])]


def test_a_shared_vocabulary_counts_both_sides(shop):
    built = shop.build_whole(
        "en,de\nhotel in Rome,Hotel in Rom\nin Rome,in Rom Rom\n",
        source="en",
        target="de",
        tokenize={"en,de": "whitespace"},
        shared_vocabulary=True,
        vocabulary_size=7,
    )
    tokens = [*RESERVED, "in", "Rom", "Rome"]
    assert tfrecord_io.info(built.folder).vocabularies == {"source": tokens, "target": tokens}
    pairs = sorted((row["source"], row["target"]) for row in built.rows())
    assert pairs == [([1, 4, 6], [1, 4, 5]), ([4, 6], [4, 5, 5])]
    served = tfrecord_io.load_transform(built.folder)({"en": ["Rom"], "de": ["Rome"]})
    assert (served["source"].numpy().tolist(), served["target"].numpy().tolist()) == ([[5]], [[6]])


def test_a_token_that_is_the_pad_value_gets_a_warning_or_an_id(shop):
    options = {"input": shop.file("t\n0 7 7\n7\n"), "header": True, "delimiter": ","}
    options["type"] = {"t": "list:int64"}
    assert "default pad value" in shop.build_whole(**options).warnings
    coded = shop.build_whole(**options, vocabulary="t")
    assert sorted(coded.column("t")) == [[4], [5, 4, 4]] and not coded.warnings


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"normalize": "t"}, BuildError, '--normalize needs numbers, but "t"'),
        ({"normalize": "y"}, BuildError, "names the label"),
        ({"normalize": "z"}, BuildError, '--normalize: .*"z"'),
        ({"normalize": "x", "drop": "x"}, BuildError, "--normalize"),
        ({"fill_missing": "x=some"}, BuildError, "'some' is not a number"),
        ({"fill_missing": "t=mean"}, BuildError, "no mean"),
        ({"tokenize": "x=chars", "type": "x=float32"}, BuildError, "--type x=string"),
        ({"tokenize": "t=words"}, UsageError, "whitespace, chars, the path"),
        ({"vocabulary": "t", "bos_eos": True}, UsageError, "sequence of tokens"),
        ({"vocabulary": "t", "shared_vocabulary": True}, UsageError, "the source has none"),
        ({"vocabulary": "t", "vocabulary_size": 4}, UsageError, "no room"),
    ],
)
def test_a_flag_that_does_not_fit_its_column_is_refused(shop, options, kind, message):
    with pytest.raises(kind, match=message):
        shop.build("x,t,y\n1.5,some words,a\n", label="y", **options)


def test_a_fitted_build_keeps_to_the_shard_size(shop):
    rows = [[*"abcdefgh", "y"], *([*(n + c / 8 for c in range(8)), n % 2] for n in range(2000))]
    built = shop.build_whole(rows, label="y", normalize="a..h", shard_size="50kB")
    assert all(30_000 < path.stat().st_size < 60_000 for path in built.paths())
