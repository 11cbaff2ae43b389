"""`mix` and `merge_every`, for `batches` or for any `tf.data.Dataset`s."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tfrecord_io.loading.checks import (
    check_choice,
    check_integer,
    check_weights,
    invalid,
    whole_weights,
)
from tfrecord_io.loading.turns import Stop


def mix(datasets: Sequence[Any], weights: Sequence[float], stop: Stop = "first") -> Any:
    """Takes elements from `datasets` in the ratio of `weights`, evenly spread and not at random.

    Args:
        datasets: Results of `batches`, or `tf.data.Dataset`s. The mix is of the same kind.
        weights: One for each dataset. A dataset of weight 0 is not read.
        stop: "first" ends on the first turn that a source can't take. With "all", sources that run
            out start again, and the mix ends as soon as each has been seen whole.
    """
    datasets, weights = list(datasets), list(weights)
    check_choice("stop", stop, ("first", "all"))
    check_weights("weights", weights)
    if len(weights) != len(datasets):
        raise invalid("weights", weights, f"Give one for each of the {len(datasets)} datasets.")
    used = {f"datasets[{i}]": dataset for i, dataset in enumerate(datasets) if weights[i]}
    whole = whole_weights([weight for weight in weights if weight])
    if _are_tf_datasets(datasets):
        from tfrecord_io.streaming.mixing import mix_datasets

        return mix_datasets(used, whole, stop)
    from tfrecord_io.indexed.batches import Batches
    from tfrecord_io.indexed.mixed import MixSource

    return Batches(MixSource(_sources(used.values()), tuple(whole), stop))


def merge_every(main: Any, other: Any, every: int, combine: Callable[[Any, Any], Any]) -> Any:
    """Elements 0, `every`, 2 x `every`, ... of `main` become `combine(element, next_of_other)`.

    The result is as long as `main`; `other` starts again if it runs out. Both are results of
    `batches`, or both are `tf.data.Dataset`s. For the latter, `combine` is traced as in
    `Dataset.map`, and may change shapes but not the structure or types of `main`'s elements.
    """
    check_integer("every", every, least=1)
    if _are_tf_datasets([main, other]):
        from tfrecord_io.streaming.mixing import merge_datasets

        return merge_datasets(main, other, every, combine)
    from tfrecord_io.indexed.batches import Batches
    from tfrecord_io.indexed.mixed import MergeSource

    return Batches(MergeSource(_sources([main, other]), int(every), combine))


def _sources(batches: Iterable[Any]) -> tuple[Any, ...]:
    if any(each.is_placed for each in batches):
        raise ValueError(
            "The result keeps its own place in the run. Call set_epoch or load_state_dict on the "
            "result, not on its sources."
        )
    return tuple(each.source for each in batches)


def _are_tf_datasets(datasets: list[Any]) -> bool:
    """Returns False for results of `batches`, and refuses anything else. It imports neither."""
    tf, indexed = (sys.modules.get(name) for name in ("tensorflow", "tfrecord_io.indexed.batches"))
    if indexed and all(isinstance(each, indexed.Batches) for each in datasets):
        return False
    if tf and all(isinstance(each, tf.data.Dataset) for each in datasets):
        return True
    kinds = ", ".join(type(each).__name__ for each in datasets)
    raise ValueError(f"Give only results of `batches`, or only tf.data.Datasets. Got {kinds}.")
