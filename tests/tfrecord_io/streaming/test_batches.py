"""Which examples come in which batch: passes, label mixes, hosts, buckets and resuming."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_io
from tests.building import labelled, sampled
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import column, flat, label_counts, load_whole, numbered, tokens_of
from tfrecord_io.loading import epoch_plan
from tfrecord_io.streaming import mixed_layout


def pools_of(records):
    """Small pools, so that a small dataset has several."""
    return mock.patch.object(epoch_plan, "POOL_RECORDS", records)


@st.composite
def runs(draw, kind):
    """Label counts, how they are stored, and arguments that suit them."""
    counts = draw(st.lists(st.integers(4, 25), min_size=2, max_size=4))
    hosts, size = draw(st.integers(1, 3)), draw(st.integers(1, 7))
    if kind == "rounds":
        counts, size = [counts[0] + 3] * len(counts), len(counts) * draw(st.integers(1, 2))
    layout = {
        "shards": draw(st.integers(1, 6)),
        "compression": draw(st.sampled_from(["none", "gzip"])),
        "layout": "by-label" if kind == "by-label" else "mixed",
        "rounds": kind == "rounds",
        "indexed": draw(st.booleans()),
    }
    arguments = {
        "batch_size": min(size, sum(counts) // hosts),
        "num_hosts": hosts,
        "drop_remainder": draw(st.booleans()),
        "shuffle": draw(st.sampled_from([True, True, False])),
        "seed": draw(st.integers(0, 9)),
        "bucket_by_length": draw(st.sampled_from([False, False, True])),
        "padding": draw(st.sampled_from(["pre", "post"])),
    }
    if arguments["batch_size"] == 1 and sum(counts) % hosts:  # a host's last batch would be empty
        arguments["drop_remainder"] = True
    return counts, layout, arguments, draw(st.sampled_from([8, 20, 1000]))


every_kind = pytest.mark.parametrize("kind", sampled(["mixed", "rounds", "by-label"], "mixed"))


@every_kind
@settings(max_examples=4)
@given(data=st.data())
def test_a_pass_is_disjoint_whole_and_equally_long_on_every_host(tmp_path_factory, kind, data):
    counts, layout, arguments, pool = data.draw(runs(kind))
    folder = numbered(tmp_path_factory.mktemp("pass"), counts, **layout)
    hosts, size, total = arguments["num_hosts"], arguments["batch_size"], sum(counts)
    full, rest = divmod(total, hosts * size)
    short = rest and (hosts == 1 or not arguments["shuffle"]) and not arguments["drop_remainder"]
    sizes = [size] * full + [rest] * bool(short)
    with pools_of(pool):
        datasets = [load_whole(folder, host_index=host, **arguments) for host in range(hosts)]
    assert tfrecord_io.steps_per_epoch(folder, **arguments) == len(datasets[0]) == len(sizes)
    for _ in range(2):
        shares = [list(dataset.as_numpy_iterator()) for dataset in datasets]
        found = [[len(batch["id"]) for batch in share] for share in shares]
        ids = flat(batch["id"] for batch in flat(shares))
        if short and hosts > 1:  # the last two steps share what is left
            assert [own[:-2] for own in found] == [sizes[:-2]] * hosts and len(ids) == total
            assert {len(own) for own in found} == {len(sizes)} and all(flat(found))
        else:
            assert found == [sizes] * hosts
        assert len(set(ids)) == len(ids)
        for batch in flat(shares):
            for number, row in zip(batch["id"], batch["tokens"].tolist(), strict=True):
                real = tokens_of(number)
                zeros = [0] * (len(row) - len(real))
                assert row == (zeros + real if arguments["padding"] == "pre" else real + zeros)
            if layout["rounds"] and arguments["shuffle"] and not arguments["bucket_by_length"]:
                assert len(set(np.bincount(batch["y"], minlength=len(counts)))) == 1


@every_kind
@settings(max_examples=3)
@given(data=st.data())
def test_any_run_resumes_at_any_step(tmp_path_factory, kind, data):
    counts, layout, arguments, pool = data.draw(runs(kind))
    folder = numbered(tmp_path_factory.mktemp("resume"), counts, **layout)
    arguments |= {"host_index": arguments["num_hosts"] - 1, "repeat": True}
    if layout["layout"] == "by-label":
        arguments["label_mix"] = data.draw(st.sampled_from([None, "equal", {"c0": 3, "c1": 1}]))
        arguments["batch_size"] = min(arguments["batch_size"], 2)
    steps = tfrecord_io.steps_per_epoch(folder, **arguments)
    with pools_of(pool):
        unbroken = column(load_whole(folder, **arguments).take(4 * steps))
        start = data.draw(st.integers(1, 3 * steps))
        resumed = load_whole(folder, start_step=start, **arguments)
    assert column(resumed.take(4 * steps - start)) == unbroken[start:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "arguments"),
    [
        ({"shards": 4, "rounds": True}, {}),
        ({"layout": "by-label"}, {"label_mix": "equal", "num_hosts": 2, "bucket_by_length": True}),
    ],
)
def test_a_run_resumes_from_every_step(tmp_path, layout, arguments):
    folder = numbered(tmp_path, [13, 13], compression="gzip", **layout)
    arguments = arguments | {"batch_size": 4, "repeat": True}
    steps = tfrecord_io.steps_per_epoch(folder, **arguments)
    with pools_of(8):
        unbroken = column(load_whole(folder, **arguments).take(20))
        for start in range(1, steps + 2):
            resumed = load_whole(folder, start_step=start, **arguments)
            assert column(resumed.take(20 - start)) == unbroken[start:]


@pytest.mark.slow
def test_a_new_process_resumes_with_the_same_batches(shop):
    folder = shop.build_whole(labelled({"a": 12, "b": 8}), label="y").folder
    script = f"""
import tfrecord_io
rest = tfrecord_io.load({str(folder)!r}, features="id", batch_size=4, repeat=True, start_step=2)
print([x.numpy().tolist() for x, _ in rest.take(13)])
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[3])
    unbroken = column(load_whole(folder, batch_size=4, repeat=True).take(15))
    assert json.loads(output) == unbroken[2:]


def test_resuming_far_ahead_reads_no_earlier_pass(tmp_path):
    folder = numbered(tmp_path, [12, 8], shards=2)
    early, late = (
        column(load_whole(folder, batch_size=4, repeat=True, start_step=10**11 + n).take(5 - n))
        for n in (0, 3)
    )
    assert sorted(flat(early)) == list(range(20)) and late == early[3:]


def test_each_iteration_has_a_new_order_that_follows_from_the_seed(tmp_path):
    folder = numbered(tmp_path, [30, 10], shards=3)
    first, other = (load_whole(folder, batch_size=8, seed=seed) for seed in (0, 1))
    passes = [column(first) for _ in range(3)]
    assert len({frozenset(map(frozenset, each)) for each in [*passes, column(other)]}) == 4
    assert column(load_whole(folder, batch_size=8, repeat=True).take(15)) == flat(passes)


def test_only_the_training_split_is_shuffled_unless_asked(tmp_path):
    rows = [{"id": i} for i in range(20)]
    features = {"id": feature("int64")}
    folder = write_dataset(tmp_path, features, {"train": rows, "test": rows}, shards=3)
    assert flat(column(load_whole(folder, split="test"))) == list(range(20))
    assert flat(column(load_whole(folder, shuffle=False))) == list(range(20))
    for shuffled in (load_whole(folder), load_whole(folder, split="test", shuffle=True)):
        ids = flat(column(shuffled))
        assert ids != sorted(ids) == list(range(20))


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_balanced_build_gives_exactly_even_batches(shop, hosts):
    rows = labelled({"a": 103, "b": 40, "c": 9})
    folder = shop.build_whole(rows, label="y", balance="oversample", num_shards=7).folder
    with pools_of(48):
        dataset = load_whole(folder, batch_size=12, num_hosts=hosts, host_index=hosts - 1)
    for _ in range(2):
        assert (label_counts(column(dataset, "y")[: 309 // 12], 3) == 4).all()


def test_hosts_that_read_only_their_own_share_are_even_but_for_a_batch_a_shard(tmp_path):
    folder = numbered(tmp_path, [103] * 3, shards=5, rounds=True)
    with mock.patch.object(mixed_layout, "SHARED_READ_BYTES", 0), pools_of(48):
        hosts = [load_whole(folder, batch_size=12, num_hosts=2, host_index=i) for i in range(2)]
    for _ in range(3):
        shares = [list(host.as_numpy_iterator()) for host in hosts]
        assert len(set(flat(batch["id"] for batch in flat(shares)))) == 2 * 12 * 12
        counts = label_counts([batch["y"] for batch in flat(shares)], 3)
        assert (counts != 4).any(axis=1).sum() <= 5 and abs(counts - 4).max() <= 2


def test_an_uneven_mix_is_closer_in_each_batch_than_a_plain_shuffle_gets_it(shop):
    rows = labelled({"a": 2800, "b": 800, "c": 360, "d": 40})
    folder = shop.build_whole(rows, label="y", num_shards=3).folder
    counts = label_counts(column(load_whole(folder, batch_size=100), "y"), 4)
    shares = np.array([0.7, 0.2, 0.09, 0.01])
    plain = np.sqrt(100 * shares * (1 - shares))
    assert (counts.std(axis=0)[:3] < plain[:3] / 2).all()
    assert abs(counts - 100 * shares).max() <= 4


@pytest.mark.parametrize("shuffle", [True, False])
def test_two_hosts_share_one_shard_and_say_what_is_left_out(tmp_path, capsys, shuffle):
    folder = numbered(tmp_path, [11])
    arguments = {"batch_size": 2, "shuffle": shuffle, "drop_remainder": not shuffle}
    hosts = [load_whole(folder, num_hosts=2, host_index=i, **arguments) for i in (0, 1)]
    assert "leaves out 3 of 11 examples" in capsys.readouterr().err
    left_out = Counter()
    for _ in range(6):
        first, second = map(column, hosts)
        assert len(first) == len(second) == 2
        seen = set(flat(first + second))
        assert len(seen) == 8
        left_out.update(set(range(11)) - seen)
    assert max(left_out.values()) < 6 if shuffle else left_out == {8: 6, 9: 6, 10: 6}


def padding_share(folder, names, **arguments):
    masks = [f"{name}_mask" for name in names]
    dataset = tfrecord_io.load(folder, features=masks, **arguments)
    found = [mask for x, _ in dataset.as_numpy_iterator() for mask in x.values()]
    assert len(found) == len(dataset) * len(names)
    return 1 - sum(mask.sum() for mask in found) / sum(mask.size for mask in found)


@pytest.mark.parametrize("other", [{}, {"note": feature("string")}, {"n": feature("int64")}])
def test_buckets_follow_the_length_and_not_the_size_of_a_record(tmp_path, other):
    features = {"tokens": feature("int64", [None]), "y": feature("int64", role="label")} | other
    rows = [
        {"tokens": [9 ** (i % 7)] * (i % 5 + 1), "y": 0, "note": "x" * (i % 31), "n": -(i % 2)}
        for i in range(100)
    ]
    folder = write_dataset(tmp_path, features, {"train": rows}, classes=["a"])
    assert padding_share(folder, ["tokens"], batch_size=10, bucket_by_length=True) == 0


def test_buckets_come_in_no_order_of_length(tmp_path):
    dataset = load_whole(numbered(tmp_path, [110]), batch_size=5, bucket_by_length=True)
    first, second = ([len(batch[0]) for batch in column(dataset, "tokens")] for _ in range(2))
    assert first != second and first != sorted(first) == sorted(second)


def test_bucketing_halves_the_padding_of_motionsense(shop, public_data):
    pattern = public_data / "motionsense" / "A_DeviceMotion_data/{label}_{trial}/sub_{subject}.csv"
    folder = shop.build_whole(input=pattern, per_file=True).folder
    plain, bucketed = (
        padding_share(folder, ["sequence"], batch_size=8, bucket_by_length=on)
        for on in (False, True)
    )
    assert bucketed <= plain / 2


def test_bucketing_halves_the_padding_of_tatoeba(shop, public_data):
    folder = shop.build(
        input=public_data / "tatoeba_cmn_eng" / "cmn.txt",
        column_names="english,chinese",
        no_quoting=True,
        source="english",
        target="chinese",
        tokenize={"english": "whitespace", "chinese": "chars"},
    ).folder
    plain, bucketed = (
        padding_share(folder, ["source", "target"], batch_size=64, bucket_by_length=on)
        for on in (False, True)
    )
    assert bucketed <= plain / 2
