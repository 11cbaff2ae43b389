"""Combine any datasets on a fixed schedule, with TensorFlow ops alone."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.checks import (
    check_choice,
    check_integer,
    check_weights,
    invalid,
    whole_weights,
)

Dataset: TypeAlias = tf.data.Dataset
Optional: TypeAlias = tf.experimental.Optional

#: A short schedule is written out to about this length, since starting a dataset again is slow.
_TURNS = 1024


def mix(
    datasets: Sequence[Dataset], weights: Sequence[float], stop: Literal["first", "all"] = "first"
) -> Dataset:
    """Take elements from `datasets` in the ratio of `weights`, evenly spread and not at random.

    With `stop="first"` it ends on the first turn that a source can't take. With `"all"`, sources
    that run out start again, and it ends as soon as each has been seen whole.
    """
    datasets, weights = list(datasets), list(weights)
    check_choice("stop", stop, ("first", "all"))
    check_weights("weights", weights)
    if len(weights) != len(datasets):
        raise invalid("weights", weights, f"Give one for each of the {len(datasets)} datasets.")
    sources = {f"datasets[{i}]": dataset for i, dataset in enumerate(datasets) if weights[i]}
    lengths = [_length(name, source) for name, source in sources.items()]
    if stop == "all" and tf.data.INFINITE_CARDINALITY in lengths:
        raise invalid("stop", stop, "An endless dataset is never seen whole. Use 'first'.")
    period = _period(whole_weights([weight for weight in weights if weight]))
    turns = _rounds_of(period).repeat()
    if tf.data.UNKNOWN_CARDINALITY in lengths:
        return (_until_first if stop == "first" else _until_all)(sources, turns)
    if stop == "first":
        ends = [_turn_of(period, i, length) for i, length in enumerate(lengths) if length > 0]
        length = min(ends, default=tf.data.INFINITE_CARDINALITY)
    else:
        length = 1 + max(_turn_of(period, i, length - 1) for i, length in enumerate(lengths))
    mixed = Dataset.choose_from_datasets([s.repeat() for s in sources.values()], turns.take(length))
    return mixed.apply(tf.data.experimental.assert_cardinality(length))


def merge_every(
    main: Dataset, other: Dataset, every: int, combine: Callable[[Any, Any], Any]
) -> Dataset:
    """Elements 0, `every`, 2 x `every`, ... of `main` become `combine(element, next_of_other)`.

    The result is as long as `main`; `other` starts again if it runs out. `combine` is traced as
    in `Dataset.map`, and may change shapes but not the structure or types of `main`'s elements.
    """
    check_integer("every", every, least=1)
    _length("other", other)
    some = _optional(_endless("other", other))
    none = Dataset.from_tensors(Optional.empty(other.element_spec)).repeat()
    listed = min(every, _TURNS)
    rest = Dataset.from_tensors(np.int64(1)).repeat(every - listed)
    turns = _rounds_of(np.arange(listed, dtype=np.int64).clip(max=1)).concatenate(rest)
    extras = Dataset.choose_from_datasets([some, none], turns.repeat())

    def merged(element: Any, extra: Optional) -> Any:
        result = combine(element, extra.get_value())
        _check_like(element, result)
        return tf.nest.pack_sequence_as(element, tf.nest.flatten(result))

    def merge(element: Any, extra: Optional) -> Any:
        return tf.cond(extra.has_value(), lambda: merged(element, extra), lambda: element)

    result = Dataset.zip(main, extras).map(merge)
    length = int(main.cardinality())
    known = length != tf.data.UNKNOWN_CARDINALITY
    return result.apply(tf.data.experimental.assert_cardinality(length)) if known else result


def _period(weights: list[int]) -> np.ndarray:
    """One round of the schedule: source i has `weights[i]` turns in it, evenly spaced."""
    times = np.concatenate([(np.arange(weight) + 0.5) / weight for weight in weights])
    return np.repeat(np.arange(len(weights), dtype=np.int64), weights)[times.argsort(kind="stable")]


def _rounds_of(period: np.ndarray) -> Dataset:
    return Dataset.from_tensor_slices(np.tile(period, max(1, _TURNS // len(period))))


def _turn_of(period: np.ndarray, source: int, element: int) -> int:
    """The index in the mixed dataset of element number `element` of `source`."""
    places = np.flatnonzero(period == source)
    rounds, rest = divmod(element, len(places))
    return rounds * len(period) + int(places[rest])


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
        """Each element, and whether the source has been seen whole once it is taken."""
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
    """`dataset` repeated for ever. If it turns out to be empty, iterating fails with `name`."""
    if dataset.cardinality() != tf.data.UNKNOWN_CARDINALITY:
        return dataset.repeat()

    def fail(never: tf.Tensor) -> Any:
        with tf.control_dependencies([tf.debugging.Assert(never, [f"{name} is empty."])]):
            return Optional.empty(dataset.element_spec).get_value()

    return dataset.repeat().concatenate(Dataset.from_tensors(False).map(fail))


def _optional(dataset: Dataset) -> Dataset:
    # The zip keeps `map` from unpacking an element that is a tuple.
    return Dataset.zip((dataset,)).map(Optional.from_value)


def _check_like(element: Any, result: Any) -> None:
    wanted, got = (
        tf.nest.map_structure(lambda t: getattr(t, "dtype", type(t)), nest)
        for nest in (element, result)
    )
    try:
        tf.nest.assert_same_structure(wanted, got, check_types=False)
        alike = tf.nest.flatten(wanted) == tf.nest.flatten(got)
    except ValueError:
        alike = False
    if not alike:
        raise ValueError(f"combine returned {got}, but the elements of main are {wanted}.")
