"""`mix` and `merge_every` of `batches`, against the same schedules in plain Python."""

import pickle
from itertools import count, islice

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import flat

SPLITS = {"news": range(40), "chat": range(100, 114)}
weights = st.lists(st.integers(1, 4), min_size=2, max_size=2)
stops = st.sampled_from(["first", "all"])
some = settings(max_examples=20)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    splits = {name: [{"id": n} for n in ids] for name, ids in SPLITS.items()}
    features = {"id": feature("int64")}
    folder = write_dataset(tmp_path_factory.mktemp("data"), features, splits, indexed=True)
    return lambda **a: [tfrecord_io.batches(folder, s, **{"batch_size": 2} | a) for s in SPLITS]


def ids(batches):
    return [batch.tolist() for batch in batches]


def endless(batches):
    return (batch for _ in count() for batch in ids(batches))


@some
@given(weights, stops)
def test_a_mix_takes_the_turns_that_one_of_datasets_takes(both, weights, stop):
    datasets = [tf.data.Dataset.range(ids.start, ids.stop).batch(2) for ids in SPLITS.values()]
    wanted = ids(tfrecord_io.mix(datasets, weights, stop).as_numpy_iterator())
    mixed = tfrecord_io.mix(both(shuffle=False), weights, stop)
    assert len(mixed) == len(wanted) and ids(mixed) == ids(mixed) == wanted
    assert ids(mixed[n] for n in range(len(mixed))) == wanted


@some
@given(weights, stops, st.integers(0, 40))
def test_a_mix_has_new_orders_and_resumes_exactly(both, weights, stop, done):
    mixed, resumed = (tfrecord_io.mix(both(), weights, stop) for _ in range(2))
    first, second, third = ids(mixed), ids(mixed), ids(mixed)
    for examples in SPLITS.values():
        own = [[n for n in flat(epoch) if n in examples] for epoch in (first, second)]
        assert own[0] != own[1] and len(set(own[1])) == min(len(own[1]), len(examples))
    mixed.set_epoch(1)
    before = ids(islice(mixed, done := done % len(mixed)))
    resumed.load_state_dict(pickle.loads(pickle.dumps(mixed.state_dict())))
    assert before + ids(resumed) == second and ids(resumed) == third


def test_hosts_get_their_own_examples_of_a_mix_and_are_told_what_it_leaves_out(both, capsys):
    hosts = [tfrecord_io.mix(both(num_hosts=2, host_index=n), [1, 1]) for n in (0, 1)]
    assert "takes 4 of the 10 batches of source 0" in capsys.readouterr().err
    next(iter(hosts[0]))
    for _ in range(2):
        found = flat(flat(map(ids, hosts)))
        assert len(found) == len(set(found)) == 2 * 7 * 2


def test_a_source_that_repeats_goes_on_from_epoch_to_epoch(both):
    (news, _), (_, chat), (plain, _) = both(repeat=True), both(), both()
    mixed = tfrecord_io.mix([news, chat], [1, 1])
    taken = [batch for _ in range(4) for batch in ids(mixed) if batch[0] in SPLITS["news"]]
    assert taken == list(islice(endless(plain), 32))
    forever = ids(islice(tfrecord_io.mix(both(repeat=True), [1, 1]), 200))
    assert [forever[n::2] for n in (0, 1)] == [list(islice(endless(b), 100)) for b in both()]


@pytest.mark.parametrize("every", [1, 3, 50])
def test_merge_every_combines_whole_batches_and_reshuffles_both(both, every):
    merged = tfrecord_io.merge_every(*both(), every, lambda clean, extra: clean + 1000 * extra)
    news, chat = both()
    extras = []
    for _ in range(2):
        other, epoch = (batch for _ in count() for batch in list(chat)), ids(merged)
        assert epoch == ids(b if n % every else b + 1000 * next(other) for n, b in enumerate(news))
        extras.append([n // 1000 for n in flat(epoch[::every])])
    assert extras[0] != extras[1] and len(merged) == 20


def test_what_cannot_be_mixed_is_refused(both):
    news, chat = both()
    with pytest.raises(ValueError, match="Got Batches, _RangeDataset"):
        tfrecord_io.mix([news, tf.data.Dataset.range(3)], [1, 1])
    with pytest.raises(ValueError, match="different num_hosts"):
        tfrecord_io.mix([both(num_hosts=1)[0], both(num_hosts=2)[1]], [1, 1])
    state = tfrecord_io.mix([news, chat], [1, 2]).state_dict()
    with pytest.raises(ValueError, match="other weights"):
        tfrecord_io.mix([news, chat], [1, 1]).load_state_dict(state)
    with pytest.raises(ValueError, match="on both sources"):
        tfrecord_io.merge_every(news, chat, 2, max).for_transformers()
    news.set_epoch(3)
    with pytest.raises(ValueError, match="on them, not on their sources"):
        tfrecord_io.mix([news, chat], [1, 1])
