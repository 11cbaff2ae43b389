"""What docs/packing.md says of `pack` and `max_tokens`, against plain Python."""

import pickle
import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import flat, numbered

START, IGNORED, PAD = 1, -100, 7
FEATURES = {
    "id": feature("int64", role="id"),
    "source": feature("int64", [None], role="source"),
    "target": feature("int64", [None], role="target"),
    "y": feature("int64", role="label"),
}


def pair(number):
    """A token says whose it is. Some sequences are empty, and some tokens are IGNORED."""
    rng = random.Random(number)
    source, target = ([100 * (number + 1) + n for n in range(rng.randrange(13))] for _ in "st")
    target = [IGNORED if rng.random() < 0.1 else -token for token in target]
    return {"id": number, "source": source, "target": target, "y": number % 3}


PAIRS = [pair(number) for number in range(61)]
EVERY = list(range(len(PAIRS)))

some = settings(max_examples=25)
orders = st.fixed_dictionaries(
    {"seed": st.integers(0, 2**40), "shuffle": st.booleans(), "initial_epoch": st.integers(0, 3)}
)
cuts = st.fixed_dictionaries(
    {
        "padding": st.sampled_from(["pre", "post"]),
        "truncating": st.sampled_from(["pre", "post"]),
        "max_length": st.sampled_from([3, 9, 50]),
        "keep_last": st.booleans(),
        "start_id": st.sampled_from([None, START]),
        "pad_to_multiple_of": st.sampled_from([None, 4]),
    }
)
plans = st.one_of(
    st.fixed_dictionaries({"pack": st.integers(4, 40), "batch_size": st.integers(1, 9)}),
    st.fixed_dictionaries({"max_tokens": st.integers(24, 150)}),
)
hosts = st.integers(1, 5)
FORCED = {"teacher_forcing": True, "sample_weight": True, "ignore_value": IGNORED, "pad_value": PAD}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rows = {"train": PAIRS, "few": PAIRS[:3]}
    path = tmp_path_factory.mktemp("pairs")
    return write_dataset(path, FEATURES, rows, classes="abc", shards=3, indexed=True)


def truncated(tokens, most, cut):
    tokens = list(tokens)
    while len(tokens) > most:
        del tokens[0 if cut["truncating"] == "pre" else -2 if cut["keep_last"] else -1]
    return tokens


def by_hand(number, cut, source_length=99, target_length=99):
    """One example's source, decoder input, labels and weights."""
    source = truncated(PAIRS[number]["source"], min(source_length, cut["max_length"]), cut)
    target = [START] * (cut["start_id"] is not None) + PAIRS[number]["target"]
    target = truncated(target, min(target_length, cut["max_length"]) + 1, cut)
    return source, target[:-1], target[1:], [token != IGNORED for token in target[1:]]


def joined(parts, length, filler, cut):
    steps = flat(parts)
    padding = [filler] * (length - len(steps))
    return padding + steps if cut["padding"] == "pre" else steps + padding


def ids(batch):
    """Of a batch of everything stored, without filler."""
    x, weights = batch if isinstance(batch, tuple) else (batch, np.ones(len(batch["y"])))
    return x["id"][weights > 0][x["y"][weights > 0] >= 0].tolist()


def on_hosts(folder, count, split="train", **arguments):
    arguments |= {"supervised": False, "num_hosts": count}
    return [tfrecord_io.batches(folder, split, host_index=n, **arguments) for n in range(count)]


def steps_of(each_host, steps=None):
    """For each step, the examples of each host."""
    every = zip(*(islice(batches, steps) for batches in each_host), strict=True)
    return [list(map(ids, step)) for step in every]


@some
@given(cuts, orders, st.sampled_from([4, 8, 32]), st.sampled_from([4, 12, 20]), st.integers(1, 9))
def test_rows_are_whole_examples_each_shifted_alone(folder, cut, order, first, second, size):
    lengths, seen = {"source": first, "target": second}, []
    arguments = {"features": ["source", "source_mask", "id", "y"], **FORCED, **cut, **order}
    for x, y, weights in tfrecord_io.batches(folder, pack=lengths, batch_size=size, **arguments):
        for row in range(len(y)):
            seen += (numbers := x["id"][row][x["y"][row] >= 0].tolist())
            examples = [by_hand(number, cut, first, second) for number in numbers]
            source, inputs, labels, counted = zip(*examples, strict=True)
            assert y[row].tolist() == joined(labels, second, PAD, cut)
            assert weights[row].tolist() == joined(counted, second, 0, cut)
            assert (x["source_mask"][row] == (x["source_segment_ids"][row] > 0)).all()
            for name, parts in (("source", source), ("target", inputs)):
                segments = [[n] * len(part) for n, part in enumerate(parts, 1)]
                positions, length = [range(len(part)) for part in parts], lengths[name]
                assert x[name][row].tolist() == joined(parts, length, PAD, cut)
                assert x[f"{name}_segment_ids"][row].tolist() == joined(segments, length, 0, cut)
                assert x[f"{name}_positions"][row].tolist() == joined(positions, length, 0, cut)
    assert sorted(seen) == EVERY


def test_no_label_of_a_lone_sequence_crosses_a_boundary(tmp_path):
    folder = numbered(tmp_path, [40])  # example n is n + 1, repeated
    counts = Counter()
    for x, y in tfrecord_io.batches(folder, pack=16, teacher_forcing=True):
        assert x.keys() == {"tokens", "tokens_segment_ids", "tokens_positions"}
        assert (np.where(x["tokens_segment_ids"], x["tokens"], IGNORED) == y).all()
        counts.update(y[y > 0].tolist())
    assert counts == +Counter({n + 1: n * 7 % 11 for n in range(40)})


@some
@given(cuts, orders, st.integers(16, 200))
def test_batches_keep_within_max_tokens(folder, cut, order, most):
    seen, arguments = [], {"features": ["source", "id"], **FORCED, **cut, **order}
    for (x, inputs), y, weights in tfrecord_io.batches(folder, max_tokens=most, **arguments):
        seen += (numbers := x["id"].tolist())
        columns = zip(*(by_hand(number, cut) for number in numbers), strict=True)
        for array, rows in zip((x["source"], inputs, y, weights), columns, strict=True):
            width = max(1, *map(len, rows))
            width = min(width + -width % (cut["pad_to_multiple_of"] or 1), cut["max_length"])
            filler = 0 if array is weights else PAD
            assert array.tolist() == [joined([row], width, filler, cut) for row in rows]
            assert array.size <= most
        assert (y != PAD).any() or most < 48  # with less, the empty targets are too many
    assert sorted(seen) == EVERY


@some
@given(plans, orders, hosts, st.booleans())
def test_hosts_take_equal_steps_and_each_example_once(folder, plan, order, count, fills):
    each_host = on_hosts(folder, count, pad_last_batch=fills, **plan, **order)
    (length,) = set(map(len, each_host))
    if "pack" in plan and (count > 1 or fills):
        last = [batches[-1][0] if fills else batches[-1] for batches in each_host]
        assert {x["source"].shape for x in last} == {(plan["batch_size"], plan["pack"])}
    for _ in range(2):
        steps = steps_of(each_host)
        assert len(steps) == length and sorted(flat(flat(steps))) == EVERY
        assert all(flat(steps)) or "pack" in plan or fills


@some
@given(orders, st.integers(4, 40), hosts, st.integers(1, 4))
def test_packed_steps_do_not_depend_on_the_hosts(folder, order, length, count, size):
    alone = steps_of(on_hosts(folder, 1, pack=length, batch_size=size * count, **order))
    shared = steps_of(on_hosts(folder, count, pack=length, batch_size=size, **order))
    assert list(map(flat, shared)) == list(map(flat, alone))


@some
@given(plans, orders, hosts, hosts, st.integers(0, 40))
def test_resuming_is_exact_and_on_other_hosts_loses_nothing(folder, plan, order, old, new, done):
    arguments = plan | order
    each_host = on_hosts(folder, old, **arguments)
    done %= len(each_host[0])
    unbroken = steps_of(each_host) + steps_of(each_host)
    each_host = on_hosts(folder, old, **arguments)
    before, state = steps_of(each_host, done), each_host[-1].state_dict()

    def resumed(count, **changes):
        each_host = on_hosts(folder, count, **arguments | changes)
        for batches in each_host:
            batches.load_state_dict(state)
        return pickle.loads(pickle.dumps(each_host))

    same = resumed(old)
    assert before + steps_of(same) + steps_of(same) == unbroken
    repeated = on_hosts(folder, old, repeat=True, start_step=done, **arguments)
    assert steps_of(repeated, len(unbroken) - done) == unbroken[done:]
    other = resumed(new, **({"batch_size": 2} if "pack" in plan else {"pad_last_batch": True}))
    assert sorted(flat(flat(before + steps_of(other)))) == EVERY


@pytest.mark.parametrize("count", [2, 7, 11, 20, 30, 61])
def test_nearly_as_many_batches_as_examples_still_go_round_and_resume(folder, count):
    whole = steps_of(each_host := on_hosts(folder, count, max_tokens=24))
    assert all(flat(whole)) and sorted(flat(flat(whole))) == EVERY
    for done in range(len(whole))[-3:]:
        for batches in each_host:
            batches.set_epoch(0)
            batches.load_state_dict(batches.state_dict(steps=done))
        assert steps_of(each_host) == whole[done:]


@pytest.mark.parametrize("plan", [{"pack": 24, "batch_size": 1}, {"max_tokens": 24}])
def test_each_epoch_has_other_neighbours_and_labels_choose(tmp_path, plan):
    folder = numbered(tmp_path, [150, 50], indexed=True)
    (batches,) = on_hosts(folder, 1, **plan)
    first, second = ({frozenset(ids(batch)) for batch in batches} for _ in range(2))
    assert len(first & second) < len(first) / 10
    (rare,) = on_hosts(folder, 1, labels=["c1"], **plan)
    labels = Counter(flat(batch["y"].ravel().tolist() for batch in rare))
    assert (labels[0], labels[1]) == (0, 50)


def test_a_small_split_fills_its_step_with_rows_of_padding(folder):
    last = [batches[0] for batches in on_hosts(folder, 4, "few", pack=40, batch_size=2)]
    assert sorted(map(ids, last)) == [[], [0], [1], [2]]
    assert {batch["source"].shape for batch in last} == {(2, 40)}


def test_drop_remainder_drops_the_last_short_step(folder):
    whole = steps_of(on_hosts(folder, 1, pack=16, batch_size=10))
    assert steps_of(on_hosts(folder, 1, pack=16, batch_size=10, drop_remainder=True)) == whole[:-1]


def test_channels_and_text_are_packed_too(tmp_path):
    features = {"wave": feature("float32", [None, 2]), "words": feature("string", [None])}
    features |= {"tags": feature("int64", [None]), "name": feature("string")}
    rows = [
        {"wave": [[n, -n]] * n, "words": [f"w{n}"] * (6 - n), "tags": [n] * 2, "name": f"n{n}"}
        for n in range(1, 6)
    ]
    folder = write_dataset(tmp_path, features, {"train": rows})
    (x,) = tfrecord_io.batches(folder, pack={"wave": 9, "words": 8, "tags": 4})
    assert sorted(flat(x["name"].tolist())) == [b"", b"n1", b"n2", b"n3", b"n4", b"n5"]
    for row, names in enumerate(x["name"].tolist()):
        own = [rows[int(name[1:]) - 1] for name in names if name]
        for name, length, filler in (("wave", 9, [0, 0]), ("words", 8, ""), ("tags", 4, 0)):
            found = x[name][row].astype(str) if name == "words" else x[name][row]
            parts = [example[name] for example in own]
            assert found.tolist() == joined(parts, length, filler, {"padding": "post"})


def test_truncating_is_told_of_once(folder, capsys):
    pickle.loads(pickle.dumps(tfrecord_io.batches(folder, pack={"source": 10, "target": 12})))
    count = sum(len(example["source"]) > 10 for example in PAIRS)
    told = f'pack truncates to 10 steps. "source" is longer than that in {count} of 61 examples.'
    assert capsys.readouterr().err == f"tfrecord_io: {told}\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"max_tokens": 11}, r'"source" is longer than that in \d+ of 61 .* takes 12 steps'),
        ({"max_tokens": 12, "pad_to_multiple_of": 8}, "takes 16 steps"),
        ({"max_tokens": 12, "num_hosts": 62}, "61 examples are too few"),
        ({"max_tokens": 0}, "1 or more"),
        ({"max_tokens": 99, "batch_size": 4}, "how many rows fit"),
        ({"max_tokens": 99, "pack": 9}, "pack already decides"),
        ({"max_tokens": 99, "bucket_by_length": True}, "max_tokens already decides"),
        ({"max_tokens": 99, "decode": {"source": abs}}, "stored lengths"),
        ({"pack": 9, "label_mix": "equal"}, "pack already decides"),
        ({"pack": 9, "features": "id", "supervised": False}, "It needs a sequence"),
        ({"pack": 9, "pad_to": None}, "Leave it out"),
        ({"pack": 9, "pad_to_multiple_of": 8}, "Give a multiple"),
        ({"pack": 99, "drop_remainder": True}, "A step takes 32"),
        ({"pack": {"source": 9}}, "no length for 'target'"),
        ({"pack": {"sauce": 9}}, "Choose from 'source', 'target'"),
        ({"pack": {}}, "whole number"),
        ({"pack": True}, "whole number"),
    ],
)
def test_what_cannot_be_planned_is_refused_at_once(folder, arguments, words):
    with pytest.raises(ValueError, match=words):
        tfrecord_io.batches(folder, **arguments)


def test_a_state_of_another_plan_is_refused(folder):
    state = tfrecord_io.batches(folder, pack=16).state_dict()
    with pytest.raises(ValueError, match="pack or max_tokens"):
        tfrecord_io.batches(folder, pack=24).load_state_dict(state)


@pytest.mark.parametrize("plan", [{"pack": 24, "batch_size": 7}, {"max_tokens": 48}])
@pytest.mark.parametrize("more", [{}, {"num_hosts": 2, "pad_last_batch": True}])
def test_load_gives_the_same_batches(folder, plan, more):
    import tensorflow as tf

    arguments = plan | more | FORCED
    loaded, batches = (
        tfrecord_io.load(folder, **arguments),
        tfrecord_io.batches(folder, **arguments),
    )
    assert len(loaded) == len(batches) == tfrecord_io.steps_per_epoch(folder, **arguments)
    for _ in range(2):
        for pair in zip(loaded.as_numpy_iterator(), batches, strict=True):
            tf.nest.map_structure(lambda a, b: np.testing.assert_equal(a, b, strict=True), *pair)


def test_distribute_gives_full_packed_batches_and_drops_nothing(folder):
    import tensorflow as tf

    arguments = {"pack": 16, "batch_size": 10, "supervised": False}
    spread = tfrecord_io.distribute(tf.distribute.OneDeviceStrategy("CPU:0"), folder, **arguments)
    batches = [{name: each.numpy() for name, each in batch.items()} for batch in spread]
    assert {batch["source"].shape for batch in batches} == {(10, 16)}
    assert sorted(flat(map(ids, batches))) == EVERY
