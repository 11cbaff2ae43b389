"""`mix` and `merge_every` for any `tf.data.Dataset`s, with TensorFlow ops alone."""

from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.turns import Combine, Stop, mixed_length, round_of_turns

Dataset: TypeAlias = tf.data.Dataset
Optional: TypeAlias = tf.experimental.Optional

#: A short schedule is written out to about this length, since starting a dataset again is slow.
_TURNS = 1024


def mix_datasets(sources: dict[str, Dataset], weights: list[int], stop: Stop) -> Dataset:
    """Mixes datasets, whose keys are their names in error messages."""
    (first, like), *others = ((name, source.element_spec) for name, source in sources.items())
    for name, spec in others:
        if not _are_alike(like, spec):
            raise ValueError(
                f"{name} has elements of {_types(spec)}, but {first} has {_types(like)}. Make them "
                "match with a `map`, such as one that gives unweighted examples a weight of 1."
            )
    lengths = [_length(name, source) for name, source in sources.items()]
    period = round_of_turns(weights)
    turns = Dataset.from_tensor_slices(np.tile(period, max(1, _TURNS // len(period)))).repeat()
    finite = [None if length == tf.data.INFINITE_CARDINALITY else length for length in lengths]
    length = mixed_length(period, finite, stop)
    if tf.data.UNKNOWN_CARDINALITY in lengths:
        return (_until_first if stop == "first" else _until_all)(sources, turns)
    length = tf.data.INFINITE_CARDINALITY if length is None else length
    mixed = Dataset.choose_from_datasets([s.repeat() for s in sources.values()], turns.take(length))
    return mixed.apply(tf.data.experimental.assert_cardinality(length))


def merge_datasets(main: Dataset, other: Dataset, every: int, combine: Combine) -> Dataset:
    _length("other", other)
    some = _optional(_endless("other", other))
    none = Dataset.from_tensors(Optional.empty(other.element_spec)).repeat()
    rest = Dataset.from_tensors(np.int64(1)).repeat(every - 1)
    turns = Dataset.from_tensors(np.int64(0)).concatenate(rest)
    extras = Dataset.choose_from_datasets([some, none], turns.repeat())

    def merged(element: Any, extra: Optional) -> Any:
        result = combine(element, extra.get_value())
        if not _are_alike(element, result):
            wanted, got = _types(element), _types(result)
            raise ValueError(f"combine returned {got}, but the elements of main are {wanted}.")
        return tf.nest.pack_sequence_as(element, tf.nest.flatten(result))

    def merge(element: Any, extra: Optional) -> Any:
        return tf.cond(extra.has_value(), lambda: merged(element, extra), lambda: element)

    result = Dataset.zip(main, extras).map(merge)
    length = int(main.cardinality())
    known = length != tf.data.UNKNOWN_CARDINALITY
    return result.apply(tf.data.experimental.assert_cardinality(length)) if known else result


def _until_first(sources: dict[str, Dataset], turns: Dataset) -> Dataset:
    def checked(name: str, source: Dataset) -> Dataset:
        def check(index: tf.Tensor, element: Optional) -> Optional:
            tf.debugging.Assert((index > 0) | element.has_value(), [f"{name} is empty."])
            return element

        end = Dataset.from_tensors(Optional.empty(source.element_spec))
        return _optional(source).concatenate(end).enumerate().map(check)

    mixed = Dataset.choose_from_datasets([checked(*entry) for entry in sources.items()], turns)
    return mixed.take_while(lambda e: e.has_value()).map(lambda e: e.get_value())


def _until_all(sources: dict[str, Dataset], turns: Dataset) -> Dataset:
    def marked(name: str, source: Dataset) -> Dataset:
        """Returns each element, paired with whether the source has now been read in full."""
        with_next = _optional(source).window(2, shift=1)
        first = with_next.map(
            lambda two: (two.cardinality() < 2, two.take(1).get_single_element().get_value())
        )
        again = Dataset.zip(Dataset.from_tensors(True).repeat(), _endless(name, source))
        return first.concatenate(again)

    def note(seen: tf.Tensor, taken: tuple[tf.Tensor, Any]) -> tuple[tf.Tensor, Any]:
        turn, (whole, element) = taken
        now = seen | (whole & (tf.range(len(sources), dtype=tf.int64) == turn))
        return now, (tf.reduce_all(seen), element)

    mixed = Dataset.choose_from_datasets([marked(*entry) for entry in sources.items()], turns)
    noted = Dataset.zip(turns, mixed).scan(tf.zeros([len(sources)], tf.bool), note)
    return noted.take_while(lambda done, _: ~done).map(lambda _, element: element)


def _length(name: str, dataset: Dataset) -> int:
    if not (length := int(dataset.cardinality())):
        raise ValueError(f"{name} is empty.")
    return length


def _endless(name: str, dataset: Dataset) -> Dataset:
    """Repeats `dataset` for ever. If it turns out to be empty, iterating fails with `name`."""
    if dataset.cardinality() != tf.data.UNKNOWN_CARDINALITY:
        return dataset.repeat()

    def fail(never: tf.Tensor) -> Any:
        with tf.control_dependencies([tf.debugging.Assert(never, [f"{name} is empty."])]):
            return Optional.empty(dataset.element_spec).get_value()

    return dataset.repeat().concatenate(Dataset.from_tensors(False).map(fail))


def _optional(dataset: Dataset) -> Dataset:
    # The zip keeps `map` from unpacking an element that is a tuple.
    return Dataset.zip((dataset,)).map(Optional.from_value)


def _types(nest: Any) -> Any:
    return tf.nest.map_structure(lambda part: getattr(part, "dtype", type(part)), nest)


def _are_alike(first: Any, second: Any) -> bool:
    """Returns whether two elements, or their specs, have the same structure and types."""
    try:
        tf.nest.assert_same_structure(first, second, check_types=False)
    except ValueError:
        return False
    return bool(tf.nest.flatten(_types(first)) == tf.nest.flatten(_types(second)))
