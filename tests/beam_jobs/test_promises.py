"""Promises 1 to 5, through whole builds."""

import random
import tempfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs import wiring
from beam_jobs.partitioning import shuffle
from beam_jobs.tasks import partition
from tests.building import Workshop, labelled


@settings(max_examples=20)
@given(
    counts=st.lists(st.integers(1, 40), min_size=1, max_size=5),
    parts=st.lists(st.integers(1, 9), min_size=1, max_size=3),
    balance=st.sampled_from(["none", "undersample", "oversample"]),
    shards=st.integers(1, 7),
    chunk_size=st.integers(20, 400),
    workers=st.integers(2, 4),
    seed=st.integers(0, 9),
)
def test_the_promises_hold_for_any_table(counts, parts, balance, shards, chunk_size, workers, seed):
    counts = {f"label{index}": count for index, count in enumerate(counts)}
    shares = {f"s{index}": part / sum(parts) for index, part in enumerate(parts)}
    header, *rows = labelled(counts)
    random.Random(seed).shuffle(rows)
    with tempfile.TemporaryDirectory() as folder:
        shop = Workshop(folder)
        options = {"input": shop.file([header, *rows]), "label": "y", "splits": shares}
        options |= {"balance": balance, "num_shards": shards, "seed": seed}
        built = shop.build(**options)
        other = shop.build(**options, direct_num_workers=workers, chunk_size=chunk_size)
        assert other.content() == built.content()
        stored = {split: built.shards(split) for split in shares}

    seen = Counter()
    for split, its_shards in stored.items():
        entry = built.manifest["splits"][split]
        copies = Counter((row["id"], row["y"]) for shard in its_shards for row in shard)
        assert not seen.keys() & copies.keys()
        seen += copies
        for label, count in counts.items():
            before = entry["label_counts_before_balancing"][label]
            assert abs(before - count * shares[split]) < 1 + 1e-6
            repeats = [n for (_, y), n in copies.items() if y == label]
            assert sum(repeats) == entry["label_counts"][label]
            assert max(repeats, default=0) - min(repeats, default=0) <= 1
            if split != "s0" or balance != "undersample":
                assert len(repeats) == before
            if its_shards:
                assert np.ptp([sum(row["y"] == label for row in s) for s in its_shards]) <= 1
        assert len(its_shards) == min(shards, copies.total())
        assert not its_shards or np.ptp([len(shard) for shard in its_shards]) <= 1
    assert seen.keys() <= set(rows)
    assert built.accounting == {
        "read": len(rows),
        "rejected": 0,
        "filtered": 0,
        "dropped": len(rows) - len(seen),
        "repeated": seen.total() - len(seen),
        "written": seen.total(),
    }


def test_a_label_too_rare_to_split_goes_to_training(shop):
    built = shop.build(labelled({"a": 20, "b": 10, "c": 1}), label="y")
    assert built.counts("train") == {"a": 16, "b": 8, "c": 1}
    assert built.counts("validation") == built.counts("test") == {"a": 2, "b": 1}
    assert 'the split "test" has no example of "c"' in built.warnings


def test_undersampling_and_oversampling(shop):
    table = labelled({"a": 12, "b": 4})
    assert shop.build_whole(table, label="y", balance="undersample").counts() == {"a": 4, "b": 4}
    grown = shop.build_whole(table, label="y", balance="oversample")
    assert Counter(grown.column("id")) == {row: 1 if row < 12 else 3 for row in range(16)}


def test_sorted_input_gives_mixed_shards(shop):
    built = shop.build_whole(labelled({"a": 8, "b": 8}), label="y", num_shards=4)
    assert [sorted(row["y"] for row in shard) for shard in built.shards()] == [list("aabb")] * 4


def test_shard_sizes_differ_by_at_most_one(shop):
    built = shop.build_whole(labelled({"a": 10}), num_shards=4)
    assert [len(shard) for shard in built.shards()] == [3, 3, 2, 2]


def test_shard_size_decides_the_number_of_shards(shop):
    built = shop.build_whole(labelled({"a": 3000}), label="y", shard_size="20kB")
    assert all(15_000 < path.stat().st_size <= 20_500 for path in built.paths())


def test_the_shuffle_reaches_across_chunks_and_follows_the_seed(shop):
    table = labelled({"a": 2000})
    ids = shop.build_whole(table, label="y", chunk_size=2000).column("id")
    assert abs(np.corrcoef(ids, range(2000))[0, 1]) < 0.1
    assert shop.build_whole(table, label="y", seed=1).column("id") != ids


@pytest.mark.slow
def test_hundreds_of_labels_each_get_a_shard(shop):
    table = labelled({f"label{index}": 2 for index in range(300)})
    built = shop.build_whole(table, label="y", shard_layout="by-label")
    shards = built.shards()
    assert sorted((row["id"], row["y"]) for shard in shards for row in shard) == table[1:]
    entries = built.manifest["splits"]["train"]["shards"]
    assert [{row["y"] for row in shard} for shard in shards] == [{e["label"]} for e in entries]
    left = {path.name for path in built.folder.rglob("*") if ".tfrecord" not in path.name}
    left -= {"settled", "columns.json", "carried.json", "inputs.arrow", "rows.arrow"}
    left -= {"held-out.arrow", "training.arrow"}
    assert left == {"manifest.json", ".build", ".manifest", built.paths()[0].parent.name}


def varied_table():
    rng = random.Random(0)
    rows = [
        (
            rng.randrange(150),
            rng.choice([0.5, 1.25, ""]),
            f"g{(run := rng.randrange(25)) % 12}",
            run,
            rng.randrange(40),
            rng.choice(["train", "dev"]),
            "|".join(rng.sample("pqrs", rng.randint(1, 2))),
            "aaabbc"[run % 6],
        )
        for _ in range(300)
    ]
    return [("n", "x", "group", "run", "time", "part", "tags", "y"), *rows]


@pytest.mark.parametrize(
    "options",
    [
        {"where": "n > 20 and x is not None", "keep_labels": "a,c", "compression": "gzip"},
        {"select": "x,group", "dedupe": True},
        {"label": "tags", "multi_label": "|", "balance": "oversample"},
        {"group_by": "group", "per_label": 30},
        {"split_by_time": "time"},
        {"split_by_hash": "n,group"},
        {"split_column": "part"},
        {"shard_layout": "by-label", "num_shards": 5},
        {"sequence_id": "run", "order_by": "time", "select": "n,x"},
        {"sequence_id": "run", "select": "n", "window": 3, "stride": 2, "dedupe": True},
        {"type": {"x": "int64"}, "on_error": "skip", "splits": "train=1", "drop": "n"},
    ],
    ids=lambda options: "+".join(options),
)
def test_the_bytes_follow_neither_chunks_nor_workers(shop, monkeypatch, options):
    table = varied_table()
    if "on_error" in options:
        table[1:] = [(n, "oops" if x == "" else 1, *rest) for n, x, *rest in table[1:]]
    options = {"input": shop.file(table), "label": "y", "num_shards": 3} | options
    monkeypatch.setattr(wiring, "BUCKET_SIZE", 2000)
    first = shop.build(**options)
    # The paths that only a very large input would otherwise take.
    monkeypatch.setattr(shuffle, "FAN_OUT", 2)
    monkeypatch.setattr(partition, "_SECTION", 3)
    second = shop.build(**options, direct_num_workers=3, chunk_size=700)
    assert first.content() == second.content()
    assert first.accounting["written"] == len(first.rows()) > 20
    for key in ("accounting", "features", "warnings", "missing", "lengths", "filtered_by"):
        assert first.manifest[key] == second.manifest[key]
