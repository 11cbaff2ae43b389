"""--map gets whole sequences where the build has them, and may not depend on other rows."""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from beam_jobs import BuildError
from beam_jobs.partitioning import shuffle
from beam_jobs.tasks import mapping

SIZES = (1, 150, "1MB")


def engines(units=6, seed=0):
    """Units that run for 3 to 9 cycles each, with their rows in no order."""
    rng = np.random.default_rng(seed)
    rows = [(unit, cycle) for unit in range(units) for cycle in range(rng.integers(3, 10))]
    frame = pd.DataFrame(rng.permutation(rows), columns=["unit", "cycle"])
    return frame.assign(heat=rng.integers(100, size=len(frame)) / 4)


def life(rows):
    frame = rows.to_pandas() if isinstance(rows, pa.Table) else rows
    units = frame.groupby("unit")
    return frame.assign(left=units.cycle.transform("max") - frame.cycle, total=units.heat.cumsum())


def expected(frame):
    units = life(frame.sort_values("cycle")).groupby("unit")
    return {unit: own[["heat", "left", "total"]].to_numpy().tolist() for unit, own in units}


def sequences(built, split=None):
    return {row["unit"]: row["sequence"] for row in built.rows(split)}


def test_a_sequence_comes_whole_and_in_order_at_any_chunk_size(shop, monkeypatch):
    frame, contents = engines(), []
    path = shop.file(frame.to_csv(index=False) + "7,too,many,cells\n")
    flags = {"sequence_id": "unit", "order_by": "cycle", "on_error": "skip", "map": life}
    for size in SIZES[1:]:
        built = shop.build_whole(input=path, chunk_size=size, **flags)
        assert sequences(built) == expected(frame) and built.accounting["rejected"]
        contents.append(built.content())
    monkeypatch.setattr(mapping, "_BATCH_SIZE", 100)  # several buckets, and then relays
    monkeypatch.setattr(shuffle, "FAN_OUT", 2)
    assert contents == [shop.build_whole(input=path, chunk_size=60, **flags).content()] * 2


@pytest.mark.on_beam
def test_splits_that_both_number_their_sequences_from_0_never_share_a_call(shop):
    frames = {"train": engines(), "test": engines(4, seed=1)}
    flags = {"sequence_id": "unit", "order_by": "cycle", "map": life}
    built = shop.build(split_input=frames, **flags)
    for split, frame in frames.items():
        assert sequences(built, split) == expected(frame)


def test_each_file_is_a_call_of_its_own_in_the_order_of_its_times(shop):
    shop.file("day,v\n01/02/2020,1\n12/31/2019,2\n01/01/2020,4\n", "raw/a.csv")
    shop.file("day,v\n12/30/2019,8\n12/31/2019,16\n", "raw/b.csv")

    def running(rows):
        return rows.append_column("total", [np.cumsum(rows["v"])])

    for size in (1, "1MB"):
        flags = {"per_file": True, "order_by": "day", "map": running, "chunk_size": size}
        built = shop.build_whole(input=shop.folder / "raw/*.csv", **flags)
        assert sorted(built.column("sequence")) == [[[2, 2], [4, 6], [1, 7]], [[8, 8], [16, 24]]]


def test_a_table_that_is_one_series_comes_whole(shop):
    def lagged(rows):
        return rows.to_pandas().assign(before=lambda frame: frame.v.shift(fill_value=0))

    table = [("v",), *((n * n,) for n in range(1, 30))]
    built = shop.build_whole(table, window=1, horizon=1, map=lagged, chunk_size=20)
    assert sorted(built.column("source")) == [[[n * n, (n - 1) ** 2]] for n in range(1, 29)]


@pytest.mark.slow
def test_the_remaining_life_of_cmapss_engines(shop, public_data):
    path, names = public_data / "cmapss/train_FD001.txt", ["unit", "cycle", "heat"]
    names += [f"sensor{n}" for n in range(23)]
    lives = pd.read_csv(path, sep=r"\s+", names=names).groupby("unit").size()
    flags = {"sequence_id": "unit", "order_by": "cycle", "select": "unit,left", "map": life}
    for size in ("50KB", "16MB"):
        built = shop.build(input=path, column_names=names, chunk_size=size, **flags)
        assert sequences(built) == {u: [[n] for n in range(c)][::-1] for u, c in lives.items()}


def with_column(make):
    return lambda rows: rows.to_pandas().assign(new=make)


@pytest.mark.parametrize("size", SIZES)
def test_a_groups_maximum_without_its_sequences_stops_the_build(shop, size):
    with pytest.raises(BuildError, match=r'(?s)"left" .* how rows are batched.*--sequence-id'):
        shop.build(engines().to_csv(index=False), map=life, chunk_size=size)


@pytest.mark.parametrize(
    "make",
    [
        lambda frame: frame.heat - frame.heat.mean(),
        lambda frame: frame.unit.astype("category").cat.codes,
        lambda frame: [[0] * frame.cycle.max()] * len(frame),
        lambda frame: np.full(len(frame), 1.7e9 + float(frame.heat.max())),
    ],
)
def test_a_dependence_on_other_sequences_stops_the_build(shop, make):
    with pytest.raises(BuildError, match=r'"new" .* with fewer sequences'):
        shop.build(input=engines(), sequence_id="unit", map=with_column(make))


@pytest.mark.parametrize("kind", ["float64", "float32"])
def test_a_groups_maximum_of_large_whole_floats_stops_the_build(shop, kind):
    frame = pd.DataFrame({"g": np.arange(3000) // 10, "x": 10_000_000 + np.arange(3000)})
    largest = with_column(lambda rows: rows.groupby("g").x.transform("max").astype(kind))
    with pytest.raises(BuildError, match="how rows are batched"):
        shop.build(input=frame, map=largest)


def test_the_advice_for_integers_that_pandas_makes_floats_works(shop):
    rows = [("k", "n"), *((k, "" if k == 30 else k % 5) for k in range(40))]
    with pytest.raises(BuildError, match=r'pandas turns integers into floats.*astype\("Int64"\)'):
        shop.build(rows, map=with_column(lambda frame: "n" + frame.n.astype(str)))
    text = with_column(lambda frame: "n" + frame.n.astype("Int64").astype("string").fillna(""))
    built = shop.build(rows, map=text)
    assert {row["k"]: row["new"] for row in built.rows()} == {k: f"n{n}" for k, n in rows[1:]}


def test_filling_one_late_gap_from_other_rows_stops_the_build(shop):
    frame = pd.DataFrame({"v": np.where(np.arange(5000) == 4000, np.nan, np.arange(5000))})
    with pytest.raises(BuildError, match="how rows are batched"):
        shop.build(input=frame, map=lambda rows: rows.to_pandas().ffill())


def test_random_numbers_must_be_seeded_from_the_row(shop):
    with pytest.raises(BuildError, match=r"(?s)each time that it is called.* seed them"):
        shop.build(
            input=engines(), map=with_column(lambda f: np.random.default_rng().random(len(f)))
        )
    seeded = with_column(lambda frame: [np.random.default_rng(n).random() for n in frame.cycle])
    assert len(set(shop.build(input=engines(), map=seeded).column("new"))) == 8


def test_last_bits_and_narrower_types_are_no_dependence(shop):
    def add(rows):
        frame = rows.to_pandas()
        noisy = (frame.heat.astype("float32") / 3 + len(frame) / 7) - np.float32(len(frame) / 7)
        return frame.assign(
            noisy=noisy.tolist(),
            rare=[["x"] if n == 0 else None for n in frame.cycle + frame.unit],
            kind=frame.unit.astype(str).astype("category"),
            gappy=frame.cycle.where(frame.cycle + frame.unit > 0),
        )

    assert len(shop.build(input=engines(), map=add).rows()) == len(engines())


CODE = """\
from __future__ import annotations

import dataclasses, enum, functools
import scales

class Unit(enum.Enum):
    GRAM = 1

@dataclasses.dataclass(frozen=True)
class Scale:
    unit: Unit

    @functools.lru_cache(8)
    def factor(self):
        from more.offsets import OFFSET

        return scales.factor() * self.unit.value + OFFSET + power(0) - 1

@functools.cache
def power(n):
    return 2 * power(n - 1) if n else 1

def add(rows):
    return rows.append_column("b", [rows["a"].to_numpy() * Scale(Unit.GRAM).factor()])

def prepare(inputs):
    return {"b": inputs["a"] * Scale(Unit.GRAM).factor()}
"""


def code(shop, folder, factor, more=""):
    scales = f"import functools\n@functools.cache\ndef factor():\n    return {factor}\n"
    shop.file(scales, f"{folder}/scales.py"), shop.file("OFFSET = 1", f"{folder}/more/offsets.py")
    return shop.file(CODE + more, f"{folder}/code.py")


@pytest.mark.parametrize("on_beam", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_file_may_have_caches_classes_locks_and_modules_beside_it(shop, on_beam):
    lock = "import threading\nScale.lock = threading.Lock()\n"
    for folder, factor, more in (("one", 2, ""), ("two", 4, lock)):
        built = shop.build_whole("a\n1\n2\n", map=f"{code(shop, folder, factor, more)}:add")
        assert sorted(built.column("b")) == [factor + 1, 2 * factor + 2]
    assert not any(str(shop.folder) in path for path in sys.path)


@pytest.mark.slow
def test_a_preprocessing_fn_may_have_them_too(shop):
    built = shop.build_whole("a\n1\n2\n", preprocessing_fn=f"{code(shop, 'one', 2)}:prepare")
    assert sorted(built.column("b")) == [3, 6]
