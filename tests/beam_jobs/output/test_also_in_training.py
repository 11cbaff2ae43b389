"""`also_in_training`, against a count that pandas makes of the stored examples."""

import json

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_jobs
from beam_jobs.output import also_in_training
from tests.building import Built, Workshop, sampled
from tests.eager import eagerly
from tests.kinds import KINDS

WARNING = "held-out scores may be too good"


def estimated(built):
    splits = built.manifest["splits"]
    return {name for name in splits if splits[name]["also_in_training_is_estimate"]}


def by_pandas(built, *inputs):
    frames = {
        name: pd.DataFrame(built.rows(name), columns=inputs).map(repr) for name in built.splits
    }
    training = frames["train"].drop_duplicates()
    return {name: len(each.merge(training)) for name, each in frames.items()} | {"train": 0}


def small_table(rows, seed=0, first=0):
    """Inputs that repeat by chance, some with gaps, beside columns that are no inputs."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "n": rng.choice([-3, 0, 7, 300, 70_000], rows),
            "gappy": pd.array(rng.choice([1, 2, 3, 4, 5, None], rows), "Int64"),
            "x": rng.choice([0.1, 2.5, np.nan], rows),
            "town": rng.choice(["", "Oslo", "Santiago de Compostela"], rows),
            "id": np.arange(first, first + rows),
            "w": rng.random(rows),
            "y": rng.choice(["a", "b"], rows, p=[0.8, 0.2]),
        }
    ).to_csv(index=False)


INPUTS, ROLES = ("n", "gappy", "x", "town"), {"label": "y", "id": "id", "weight": "w"}


@settings(max_examples=6)
@given(
    st.lists(st.integers(60, 150), min_size=1, max_size=3),
    st.sampled_from([300, 2000, 10**6]),
    st.sampled_from(["none", "undersample", "oversample"]),
    st.integers(0, 99),
)
def test_it_is_exact_for_any_chunks_balance_and_appends(tmp_path_factory, sizes, chunk, how, seed):
    shop = Workshop(tmp_path_factory.mktemp("shop"))
    options = ROLES | {"balance": how, "seed": seed}
    for number, rows in enumerate(sizes):
        built = shop.build(
            small_table(rows, seed + number, 1000 * number), chunk_size=chunk, **options
        )
        assert built.also_in_training == by_pandas(built, *INPUTS) and not estimated(built)
        assert built.warnings.count(WARNING) == any(built.also_in_training.values())
        options = {"append": True, "output": built.folder, "allow_repeats": True}


def test_copies_that_oversampling_makes_do_not_count(shop):
    rows = [("x", "y"), *((n, "ab"[n < 10]) for n in range(100))]
    built = shop.build(rows, label="y", balance="oversample")
    assert built.accounting["repeated"] and set(built.also_in_training.values()) == {0}
    assert not built.warnings


def test_inputs_are_compared_as_they_are_stored(shop):
    train = shop.file("x,town\n0.0,a\n0.1,b\n0.5,\n")
    test = shop.file("x,town\n-0.0,a\n0.10000000001,b\n0.5,unknown\n0.5,a\n")
    built = shop.build(split_input={"train": train, "test": test}, one_hot="town", type="x=float32")
    assert built.also_in_training == {"train": 0, "test": 3}


def test_a_pair_is_known_by_its_source(shop):
    train = shop.file('{"s": [1, 2], "t": [3], "n": 0}\n{"s": [], "t": [4], "n": 1}\n', "a.jsonl")
    lines = [f'{{"s": {s}, "t": [9], "n": 2}}\n' for s in ([1, 2], [2, 1], [1, 2, 0], [1], [])]
    inputs = {"train": train, "test": shop.file("".join(lines), "b.jsonl")}
    assert shop.build(split_input=inputs, source="s", target="t").also_in_training["test"] == 2


def test_each_fold_and_a_plan_have_their_own_counts(shop):
    path, output = shop.file(small_table(200)), shop.folder / "folds"
    with eagerly():
        plan = beam_jobs.build_dataset(input=path, folds=2, plan_only=True, quiet=True, **ROLES)
        beam_jobs.build_dataset(input=path, folds=2, output=output, quiet=True, **ROLES)
    folds = [Built(output / f"fold-{number}") for number in range(2)]
    assert [fold.also_in_training for fold in folds] == [by_pandas(fold, *INPUTS) for fold in folds]
    assert plan.splits["validation"].also_in_training == folds[0].also_in_training["validation"] > 0


@pytest.mark.parametrize(("copies", "warns"), [(2, False), (3, True)])
def test_over_one_percent_gets_a_warning(shop, copies, warns):
    train, test = (shop.file([["x"], *zip(range(n, n + 200))]) for n in (0, 200 - copies))
    built = shop.build(split_input={"train": train, "test": test})
    assert built.also_in_training["test"] == copies
    assert (
        ('3 of the 200 examples in "test" (1.5%)' in built.warnings)
        == warns
        == bool(built.warnings)
    )


def test_an_append_to_a_dataset_with_no_record_of_its_inputs_gives_no_count(shop):
    first = shop.build(small_table(100), **ROLES)
    for name in ("held-out.arrow", "training.arrow"):
        (first.folder / first.manifest["settled"] / name).unlink()
    manifest = {k: v for k, v in first.manifest.items() if not k.startswith("checksum")}
    (first.folder / "manifest.json").write_text(json.dumps(manifest))
    for seed in (1, 2):
        built = shop.build(small_table(50, seed, 100 * seed), append=True, output=first.folder)
        assert set(built.also_in_training.values()) == {None} and WARNING not in built.warnings


@pytest.mark.parametrize("name", sampled(KINDS, "known future"))
def test_every_kind_of_example_is_counted(shop, name):
    built = KINDS[name].build(shop, range(60))
    roles = {name: feature["role"] for name, feature in built.features.items()}
    role = "source" if "source" in roles.values() else "feature"
    assert built.also_in_training == by_pandas(
        built, *(name for name in roles if roles[name] == role)
    )


def numbers(values):
    return "x\n" + "\n".join(map(str, values.tolist())) + "\n"


def with_copies(kind, training, rows, rng):
    """Returns held-out inputs, of which a fifth are among `training`."""
    own, copies = rng.integers(10**9, 10**12, rows - rows // 5), rows // 5
    among = {"distinct": training, "few": training[:3], "one": training[:1]}[kind]
    return rng.permutation(np.append(own, rng.choice(among, copies)))


@pytest.mark.parametrize("kind", sampled(["distinct", "few", "one"], "one"))
def test_a_large_split_is_estimated_and_a_small_one_counted(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(also_in_training, "HELD_OUT_SAMPLE", 6000)
    monkeypatch.setattr(also_in_training, "TRAINING_SAMPLE", 1000)
    shop, rng, training = Workshop(tmp_path), np.random.default_rng(0), np.arange(20_000)
    inputs = {"train": training, "validation": with_copies(kind, training, 50, rng)}
    inputs["test"] = with_copies(kind, training, 30_000, rng)
    files = {name: shop.file(numbers(values)) for name, values in inputs.items()}
    built, again = (shop.build(split_input=files, chunk_size=size) for size in ("1MB", "100KB"))
    assert built.also_in_training == {
        "train": 0,
        "validation": 10,
        "test": pytest.approx(6000, rel=0.1),
    }
    assert estimated(built) == {"test"} and "about" in built.warnings
    assert again.also_in_training == built.also_in_training
    for name, most in (("held-out.arrow", 7000 * 18), ("training.arrow", 3000 * 8)):
        one, other = (
            (b.folder / b.manifest["settled"] / name).read_bytes() for b in (built, again)
        )
        assert one == other and len(one) < most


@pytest.mark.parametrize(("kind", "expected"), [("distinct", 6000), ("few", None)])
def test_an_append_to_a_sampled_build_gives_a_close_count_or_none(
    tmp_path, monkeypatch, kind, expected
):
    monkeypatch.setattr(also_in_training, "TRAINING_SAMPLE", 5000)
    shop, rng, training = Workshop(tmp_path), np.random.default_rng(0), np.arange(20_000)
    first = shop.build_whole(numbers(training))
    test = {"test": shop.file(numbers(with_copies(kind, training, 30_000, rng)))}
    built = shop.build(split_input=test, append=True, allow_repeats=True, output=first.folder)
    assert built.also_in_training["test"] == (expected and pytest.approx(expected, rel=0.1))
    assert estimated(built) == ({"test"} if expected else set())


@pytest.mark.slow
def test_rows_of_a_pipeline_are_counted(tmp_path):
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create([{"x": n // 2} for n in range(200)])
        _ = rows | beam_jobs.WriteDataset(output=tmp_path, quiet=True)
    built = Built(tmp_path)
    assert built.also_in_training == by_pandas(built, "x") and WARNING in built.warnings


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.01, 0.05])
def test_ten_million_rows_are_estimated_within_a_tenth(tmp_path, share):
    rng, files = np.random.default_rng(0), {}
    training, held_out = np.arange(8_000_000), np.arange(8_000_000, 10_000_000)
    copies = rng.choice(len(held_out), int(share * len(held_out)), replace=False)
    held_out[copies] = rng.choice(training, len(copies))
    for name, values in (("train", training), ("test", held_out)):
        files[name] = tmp_path / f"{name}.parquet"
        pd.DataFrame({"x": values}).to_parquet(files[name])
    plan = beam_jobs.build_dataset(split_input=files, plan_only=True, quiet=True)
    assert plan.splits["test"].also_in_training == pytest.approx(len(copies), rel=0.1)


def test_wine_quality(shop, public_data):
    path = public_data / "wine_quality/winequality-white.csv"
    built = shop.build(input=path, label="quality")
    inputs = pd.read_csv(path, sep=";").columns.drop("quality")
    assert built.also_in_training == by_pandas(built, *inputs) and WARNING in built.warnings
