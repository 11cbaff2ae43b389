"""`mix` and `merge_every`, for `batches` or for any `tf.data.Dataset`s."""

import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from tfrecord_io.loading.checks import (
    check_choice,
    check_integer,
    check_weights,
    invalid,
    whole_weights,
)
from tfrecord_io.loading.turns import Combine, Stop


def mix(datasets: Sequence[Any], weights: Sequence[float], stop: Stop = "first") -> Any:
    """Returns a dataset that takes turns among `datasets`, in the ratio of `weights`.

    The turns are evenly spread, and not random.

    Args:
        datasets: Results of `batches`, or `tf.data.Dataset`s. The result is of the same kind.
        weights: One number for each dataset. A dataset with weight 0 is not read.
        stop: "first" ends when it is the turn of a dataset that has run out. "all" restarts such
            datasets, and ends when every dataset has been read completely.
    """
    datasets, weights = list(datasets), list(weights)
    check_choice("stop", stop, ("first", "all"))
    check_weights("weights", weights)
    if len(weights) != len(datasets):
        raise invalid("weights", weights, f"Give one for each of the {len(datasets)} datasets.")
    used = {f"datasets[{i}]": dataset for i, dataset in enumerate(datasets) if weights[i]}
    whole = whole_weights([weight for weight in weights if weight])
    return _implementation(datasets).mix_datasets(used, whole, stop)


def merge_every(main: Any, other: Any, every: int, combine: Combine) -> Any:
    """Returns `main` with every n-th element combined with an element of `other`.

    Args:
        main: A result of `batches`, or a `tf.data.Dataset`. The result is as long as `main`.
        other: A dataset of the same kind. It starts again if it runs out.
        every: Elements 0, `every`, 2 x `every` and so on are replaced.
        combine: Takes the element of `main` and the next element of `other`, and returns the
            replacement. For `tf.data.Dataset`s it is traced as in `Dataset.map`, and may change
            shapes but not the structure or types of the element.
    """
    check_integer("every", every, least=1)
    return _implementation([main, other]).merge_datasets(main, other, int(every), combine)


def _implementation(datasets: list[Any]) -> ModuleType:
    """Returns the module that combines this kind of dataset, and imports only that one."""
    tf, indexed = (sys.modules.get(name) for name in ("tensorflow", "tfrecord_io.indexed.batches"))
    if indexed and all(isinstance(each, indexed.Batches) for each in datasets):
        return import_module("tfrecord_io.indexed.mixed")
    if tf and all(isinstance(each, tf.data.Dataset) for each in datasets):
        return import_module("tfrecord_io.streaming.mixing")
    kinds = ", ".join(type(each).__name__ for each in datasets)
    raise ValueError(f"Give only results of `batches`, or only tf.data.Datasets. Got {kinds}.")
