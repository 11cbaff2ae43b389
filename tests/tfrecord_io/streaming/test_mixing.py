import itertools

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tfrecord_io.loading import numbered
from tfrecord_io import load, merge_every, mix, padded_batch

Dataset = tf.data.Dataset


def of_unknown_length(dataset):
    return dataset.filter(lambda *_: True)


either_length = pytest.mark.parametrize("made", [lambda dataset: dataset, of_unknown_length])


def values(dataset):
    return [int(value) for value in dataset]


def nested(start, stop):
    def element(i):
        return {"a": (i, tf.range(i % 3)), "r": tf.RaggedTensor.from_tensor([[i]])}, tf.as_string(i)

    return Dataset.range(start, stop).map(element)


@either_length
def test_merge_every_second_element(made):
    main, other = Dataset.range(1, 10).repeat(), made(Dataset.range(10, 100, 10)).repeat()
    assert values(merge_every(main, other, 2, tf.add).take(7)) == [11, 2, 23, 4, 35, 6, 47]


@either_length
@pytest.mark.parametrize("every", [1, 3, 50])
def test_merge_every_discards_nothing_and_starts_the_other_again(made, every):
    merged = merge_every(Dataset.range(10), made(Dataset.range(100, 300, 100)), every, tf.add)
    extras = itertools.cycle([100, 200])
    assert len(merged) == 10
    assert values(merged) == [i if i % every else i + next(extras) for i in range(10)]


@pytest.mark.parametrize("every", [7, 1025, 10**12])
def test_merge_every_keeps_its_pace_in_a_long_run(every):
    merged = merge_every(Dataset.range(2100), Dataset.range(-1, 0), every, lambda _, extra: extra)
    (found,) = merged.batch(2100)
    assert tf.where(found < 0).numpy().ravel().tolist() == list(range(0, 2100, every))


def test_merge_every_takes_nested_elements_and_may_change_their_shapes():
    def combine(element, extra):
        (x, text), (more, word) = element, extra
        joined = tf.concat([x["a"][1], [more["a"][0]]], 0)
        return {"a": (x["a"][0], joined), "r": tf.concat([x["r"], more["r"]], 0)}, text + word

    merged = merge_every(nested(0, 3), nested(7, 9), 2, combine)
    found = [(x["a"][1].numpy().tolist(), x["r"].to_list(), text.numpy()) for x, text in merged]
    assert found == [([7], [[0], [7]], b"07"), ([0], [[1]], b"1"), ([0, 1, 8], [[2], [8]], b"28")]


def test_merge_every_adds_a_batch_to_a_loaded_one(tmp_path):
    main = load(numbered(tmp_path, [12]), features="id", batch_size=4, drop_remainder=True)
    other = Dataset.zip(Dataset.range(100, 104), Dataset.range(4)).batch(2, drop_remainder=True)

    def join(*batches):
        return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *batches)

    merged = merge_every(main, other, 2, join)
    assert [x.numpy()[4:].tolist() for x, _ in merged] == [[100, 101], [], [102, 103]]


def test_combine_may_use_python_conditions():
    def larger(element, extra):
        if element > extra:
            return element
        return extra

    assert values(merge_every(Dataset.range(5), Dataset.range(3, 4), 2, larger)) == [3, 1, 3, 3, 4]


def test_combine_must_keep_the_types():
    with pytest.raises(ValueError, match="combine returned"):
        merge_every(Dataset.range(3), Dataset.range(3), 2, lambda a, b: (a, b))


@either_length
def test_mix_two_to_one(made):
    sources = [made(Dataset.range(1, 7)), made(Dataset.range(70, 90, 10))]
    assert values(mix(sources, [2, 1])) == [1, 70, 2, 3, 80, 4, 5]
    assert values(mix(sources, [2, 1], stop="all")) == [1, 70, 2, 3, 80, 4, 5, 70, 6]


@settings(max_examples=7)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 4)), min_size=1, max_size=3),
    st.sampled_from(["first", "all"]),
)
def test_mix_keeps_the_ratio_and_stops_alike_whether_or_not_lengths_are_known(sources, stop):
    lengths, weights = zip(*sources, strict=True)
    datasets = [Dataset.range(100 * i, 100 * i + length) for i, length in enumerate(lengths)]
    mixed = mix(datasets, [weight / 7 for weight in weights], stop)
    found = values(mixed)
    assert len(mixed) == len(found)
    assert values(mix([of_unknown_length(each) for each in datasets], weights, stop)) == found
    whole = []
    for i, (length, weight) in enumerate(sources):
        own = [value % 100 for value in found if value // 100 == i]
        assert own == [n % length for n in range(len(own))]
        assert stop == "all" or len(own) <= length
        whole.append(len(own) >= length)
        for start in range(len(found) - sum(weights) + 1):
            assert sum(v // 100 == i for v in found[start : start + sum(weights)]) == weight
    assert all(whole) if stop == "all" else any(whole)


@either_length
@pytest.mark.parametrize("stop", ["first", "all"])
def test_mix_takes_nested_elements(made, stop):
    mixed = mix([made(nested(0, 2)), made(nested(5, 7))], [1, 1], stop)
    found = [(int(x["a"][0]), x["r"].to_list(), text.numpy()) for x, text in mixed]
    assert found == [(i, [[i]], b"%d" % i) for i in (0, 5, 1, 6)]


@either_length
def test_sequences_of_different_static_lengths_are_mixed_and_padded(made):
    short, long = (made(Dataset.from_tensors(tf.ones([n])).repeat(2)) for n in (1, 3))
    batches = padded_batch(mix([short, long], [1, 1]), 2, padding="pre")
    assert [batch.numpy().tolist() for batch in batches] == [[[0, 0, 1], [1, 1, 1]]] * 2


def test_endless_sources_and_zero_weights():
    endless = Dataset.range(1).repeat()
    assert mix([endless, endless], [1, 2]).cardinality() == tf.data.INFINITE_CARDINALITY
    assert values(mix([Dataset.range(1, 3), endless, Dataset.range(0)], [1, 1, 0])) == [1, 0, 2, 0]
    with pytest.raises(ValueError, match="never be read in full"):
        mix([endless, Dataset.range(2)], [1, 1], "all")


@either_length
def test_an_empty_source_is_an_error_and_no_hang(made):
    full, empty = Dataset.range(5), made(Dataset.range(0))
    errors = (ValueError, tf.errors.InvalidArgumentError)
    for stop in ("first", "all"):
        with pytest.raises(errors, match=r"datasets\[1\] is empty"):
            list(mix([full, empty], [1, 1], stop))
    with pytest.raises(errors, match="other is empty"):
        list(merge_every(full, empty, 2, tf.add))


@pytest.mark.parametrize("weights", [[1], [0, 0], [1, -1], [1, float("nan")], ["1", 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights="):
        mix([Dataset.range(2)] * 2, weights)
