"""What docs/indexed.md says of epochs, hosts, labels and resuming, against plain Python."""

import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tfrecord_io
from tests.tfrecord_io.loading import flat, label_counts, numbered, tokens_of

COUNTS = [31, 12, 4]
EVERY = list(range(sum(COUNTS)))

layouts = st.sampled_from(["mixed", "by-label"])
sizes, hosts = st.integers(1, 7), st.integers(1, 4)
orders = st.fixed_dictionaries(
    {"seed": st.integers(0, 2**40), "shuffle": st.booleans(), "initial_epoch": st.integers(0, 3)},
    optional={"bucket_by_length": st.just(True), "labels": st.just(["c0", "c2"])},
)
mixed_orders = st.builds(
    lambda order, mix: order | mix, orders, st.sampled_from([{}, {"label_mix": "equal"}])
)
some = settings(max_examples=40)


@pytest.fixture(scope="module")
def open_(tmp_path_factory):
    """Opens the batches of a dataset of COUNTS, in either layout."""
    folders = {
        layout: numbered(
            tmp_path_factory.mktemp("data"), COUNTS, layout=layout, shards=3, indexed=True
        )
        for layout in ("mixed", "by-label")
    }
    return lambda layout="mixed", **a: tfrecord_io.batches(folders[layout], supervised=False, **a)


def ids(batches, name="id"):
    return [batch[name].tolist() for batch in batches]


def steps_of(each_host):
    """The examples of each step, host after host."""
    return [flat(step) for step in zip(*map(ids, each_host), strict=True)]


def on_hosts(open_, count, *layout, **arguments):
    return [open_(*layout, num_hosts=count, host_index=n, **arguments) for n in range(count)]


def chosen(open_, order):
    """The ids of the labels that `order` asks for."""
    (whole,) = open_(batch_size=100, shuffle=False)
    is_wanted = whole["y"] != 1 if "labels" in order else whole["y"] >= 0
    return sorted(whole["id"][is_wanted].tolist())


@some
@given(layouts, sizes, orders)
def test_an_epoch_has_each_example_once_with_its_own_values(open_, layout, size, order):
    batches, wanted = open_(layout, batch_size=size, **order), chosen(open_, order)
    length, epoch = len(batches), list(batches)
    assert sorted(flat(ids(epoch))) == wanted
    assert [len(b["id"]) for b in epoch] == [len(wanted[n:][:size]) for n in EVERY[::size]][:length]
    for batch in epoch:
        rows = [tokens_of(number) for number in batch["id"].tolist()]
        width = max(map(len, rows))
        assert batch["tokens"].tolist() == [row + [0] * (width - len(row)) for row in rows]


@some
@given(layouts, sizes, mixed_orders)
def test_iterating_indexing_and_repeating_give_one_series_of_epochs(open_, layout, size, order):
    batches = open_(layout, batch_size=size, **order)
    by_index = ids(batches[n] for n in range(len(batches)))
    assert ids([batches[-1]]) == by_index[-1:]
    first, second = ids(batches), ids(batches)
    assert first == by_index and (first != second) == order["shuffle"]
    endless = open_(layout, batch_size=size, repeat=True, start_step=2, **order)
    assert ids(islice(endless, 2 * len(first) - 2)) == (first + second)[2:]
    later = order | {"initial_epoch": order["initial_epoch"] + 1}
    assert ids(open_(layout, batch_size=size, **later)) == second
    batches.set_epoch(order["initial_epoch"])
    assert ids(batches) == first
    with pytest.raises(IndexError):
        batches[len(batches)]


@pytest.mark.parametrize(("count", "taken", "epoch"), [(1, 0, 0), (1, 1, 1), (2, 1, 0), (2, 2, 1)])
def test_a_broken_off_iteration_is_an_epoch_but_for_a_look_on_one_of_several_hosts(
    open_, count, taken, epoch
):
    batches = open_(batch_size=4, num_hosts=count)
    list(islice(batches, taken))
    assert ids(batches) == ids(open_(batch_size=4, num_hosts=count, initial_epoch=epoch))


@pytest.mark.parametrize("is_exhausted", [False, True])
def test_a_state_from_an_epoch_s_end_resumes_with_the_next(open_, is_exhausted):
    saved, plain, counting = (open_(batch_size=4) for _ in range(3))
    list(islice(saved, len(saved) + is_exhausted))
    state, second = saved.state_dict(), ids(saved)
    plain.load_state_dict(state)
    assert state["epoch"] == 1 and ids(plain) == second
    counting.load_state_dict(state)
    for epoch, wanted in [(0, []), (1, second)][is_exhausted:]:
        counting.set_epoch(epoch)
        assert ids(counting) == wanted


def test_a_look_keeps_a_loaded_place_and_looks_without_end_are_refused(open_):
    batches, shared = open_(batch_size=4), open_(batch_size=4, num_hosts=2)
    batches.load_state_dict(batches.state_dict(steps=3))
    next(iter(batches))
    assert ids(batches) == ids(open_(batch_size=4))[3:]
    with pytest.raises(ValueError, match="with repeat=True"):
        for _ in range(11):
            next(iter(shared))


def test_a_state_of_the_release_resumes(open_):
    batches = open_(batch_size=4)
    first, second, state = ids(batches), ids(batches), batches.state_dict()
    for examples, wanted in ((8, first[2:]), (47, second)):
        place = {"epoch": 0, "examples": examples, "bucket_size": 4}
        batches.load_state_dict(place | {"series": state["series"]})
        assert ids(batches) == wanted


@some
@given(layouts, st.integers(2, 30), st.integers(2, 6), orders)
def test_an_unshuffled_pass_has_every_example_once_on_any_hosts(open_, layout, size, count, order):
    each = on_hosts(open_, count, layout, batch_size=size, **order | {"shuffle": False})
    found = [ids(host) for host in each]
    assert sorted(flat(flat(found))) == (wanted := chosen(open_, order))
    assert {*map(len, each), *map(len, found)} == {-(-len(wanted) // (size * count))}
    assert all(0 < len(batch) <= size for batch in flat(found))
    assert all(len(batch) == size for host in found for batch in host[:-2])


@some
@given(layouts, sizes, hosts, mixed_orders)
def test_each_step_holds_the_same_examples_on_any_number_of_hosts(
    open_, layout, size, count, order
):
    order |= {"drop_remainder": count > 1}
    alone = open_(layout, batch_size=size * count, **order)
    assert steps_of(on_hosts(open_, count, layout, batch_size=size, **order)) == ids(alone)


@some
@given(sizes, hosts, sizes, hosts, st.integers(0, 12), mixed_orders)
def test_a_state_resumes_on_other_hosts_and_batch_sizes(
    open_, size, count, new_size, new_count, done, order
):
    before = on_hosts(open_, count, batch_size=size, drop_remainder=count > 1, **order)
    assume(done < len(before[0]) and (done * size * count <= len(chosen(open_, order))))
    told = before[0].state_dict(steps=done)
    seen = flat(steps_of([list(islice(host, done)) for host in before]))
    assert all(host.state_dict() == told for host in before)
    again = order | {"batch_size": new_size, "drop_remainder": new_count > 1}
    after = on_hosts(open_, new_count, **again | {"initial_epoch": 9})
    for host in after:
        host.load_state_dict(told)
        host.set_epoch(order["initial_epoch"])  # as a training loop does
    length, rest = len(after[0]), steps_of(after)
    whole = flat(ids(open_(batch_size=size * count, **order)))
    left = whole[len(seen) :]
    kept = len(left) - (len(left) % (new_size * new_count) if new_count > 1 else 0)
    assert seen == whole[: len(seen)]
    if done or "bucket_by_length" not in order:
        assert flat(rest) == left[:kept]
    following = on_hosts(open_, new_count, **again | {"initial_epoch": order["initial_epoch"] + 1})
    assert steps_of(after) == steps_of(following) and length == len(steps_of(following))


@pytest.mark.parametrize(
    "other", [{"seed": 1}, {"shuffle": False}, {"labels": "c0"}, {"label_mix": "equal"}]
)
def test_the_state_of_another_order_is_refused(open_, other):
    with pytest.raises(ValueError, match="different dataset, split, seed"):
        open_(**other).load_state_dict(open_().state_dict())


@some
@given(layouts, st.integers(1, 30), hosts, orders)
def test_pad_last_batch_gives_each_example_once_in_full_batches(open_, layout, size, count, order):
    each = on_hosts(open_, count, layout, batch_size=size, pad_last_batch=True, **order)
    found, wanted = [list(host) for host in each], chosen(open_, order)
    assert {len(host) for host in found} == {-(-len(wanted) // (size * count))}
    assert {(len(batch["id"]), len(weights)) for batch, weights in flat(found)} == {(size, size)}
    rows = flat(zip(b["id"].tolist(), w.tolist(), strict=True) for b, w in flat(found))
    assert sorted(number for number, weight in rows if weight) == wanted
    assert {weight for _, weight in rows} <= {0, 1} and {number for number, _ in rows} == {*wanted}


@some
@given(layouts, st.integers(0, 3), st.integers(1, 3), st.integers(1, 2), st.integers(0, 99))
def test_every_full_batch_has_the_label_mix(open_, layout, common, rare, rounds, seed):
    mix, size = {"c0": common, "c2": rare}, (common + rare) * rounds
    assume(size <= COUNTS[2] or common)
    batches = open_(layout, label_mix=mix, batch_size=size, drop_remainder=True, seed=seed)
    counts = label_counts(ids(batches, "y") + ids(batches, "y"), 3)
    assert (counts == [common * rounds, 0, rare * rounds]).all()


@pytest.mark.parametrize("layout", ["mixed", "by-label"])
def test_a_label_mix_covers_a_common_label_over_several_epochs(open_, layout):
    batches = open_(layout, label_mix="equal", batch_size=100)
    epochs = [batch for _ in range(6) for batch in batches]
    for label in range(3):
        times = Counter(flat(batch["id"][batch["y"] == label].tolist() for batch in epochs))
        assert len(times) == COUNTS[label] and max(times.values()) - min(times.values()) <= 1


def test_each_epoch_is_a_shuffle_of_the_whole_split_that_keeps_the_mix(tmp_path):
    folder = numbered(tmp_path, [1500, 500], shards=8, indexed=True)
    batches = tfrecord_io.batches(folder, supervised=False, batch_size=16)
    first, second = list(batches), list(batches)
    places = [np.arange(2000), *(np.argsort(flat(ids(epoch))) for epoch in (first, second))]
    assert np.abs(np.corrcoef(places) - np.eye(3)).max() < 0.1
    batch_of = np.stack(places[1:]) // 16
    recurring = sum(n * (n - 1) for n in Counter(zip(*batch_of, strict=True)).values()) / 2000
    assert recurring < 0.25  # of 15 batchmates; 0.11 by chance
    assert (label_counts(ids(first, "y"), 2) == [12, 4]).all()


def test_bucketing_leaves_less_padding(open_):
    plain, bucketed = (
        sum(batch["tokens"].size for batch in open_(batch_size=4, bucket_by_length=on))
        for on in (False, True)
    )
    real = sum(len(tokens_of(number)) for number in EVERY)
    assert bucketed - real < (plain - real) / 3


def test_a_batch_is_the_caller_s_to_keep_and_change(open_):
    batches = open_(batch_size=4)
    kept = list(batches)
    for batch in kept[::2]:
        for array in batch.values():
            array[...] = -1
    batches.set_epoch(0)
    assert ids(kept, "tokens")[1::2] == ids(batches, "tokens")[1::2]


def test_a_pickle_goes_on_alone_from_the_same_epoch(open_):
    batches = open_(batch_size=4)
    batches.set_epoch(5)
    copy = pickle.loads(pickle.dumps(batches))
    batches.set_epoch(0)
    assert ids(copy) == ids(open_(batch_size=4, initial_epoch=5))


def test_hosts_are_told_what_is_left_out(open_, capsys):
    open_(batch_size=4, num_hosts=2)
    assert "leaves out 7 of 47 examples" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"device": "GPU:0"}, "NumPy arrays"),
        ({"batchsize": 3}, "'batch_size'"),
        ({"labels": "c9"}, "Choose from 'c0'"),
        ({"batch_size": 30, "num_hosts": 2}, "pad_last_batch=True"),
        ({"batch_size": 1, "num_hosts": 2, "shuffle": False}, "a row in each of 24 step"),
        ({"num_hosts": "auto", "host_index": 1}, "Set num_hosts to a number"),
        ({"num_hosts": "all"}, "whole number"),
        ({"features": "id", "bucket_by_length": True}, "needs a"),
        ({"cache": "gs://bucket/cache"}, "local folder"),
    ],
)
def test_a_wrong_argument_is_refused(open_, arguments, message):
    with pytest.raises(ValueError, match=message):
        open_(**arguments)
