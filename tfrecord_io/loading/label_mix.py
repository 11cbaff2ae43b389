"""`labels` and `label_mix` as whole weights, and each label's part of any number of slots."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfrecord_io.loading.checks import as_list, check_choice, invalid, whole_weights
from tfrecord_io.loading.options import Order


def label_weights(counts: dict[str, int], order: Order) -> dict[str, int]:
    """Returns the labels to read, in the order of `counts`, with weights in lowest terms."""
    chosen = set(counts if order.labels is None else map(str, as_list(order.labels)))
    for label in sorted(chosen - counts.keys()):
        check_choice("labels", label, counts)
    counts = {label: count for label, count in counts.items() if label in chosen}
    if order.label_mix is None:
        factor = math.gcd(*counts.values())
        return {label: count // factor for label, count in counts.items()}
    if not isinstance(order.label_mix, Mapping):
        return dict.fromkeys(counts, 1)
    given = {str(label): weight for label, weight in order.label_mix.items()}
    for label in sorted(given.keys() - counts.keys()):
        check_choice("label_mix key", label, counts)
    if order.labels is not None and (unweighted := sorted(chosen - given.keys())):
        raise invalid("label_mix", order.label_mix, f"It has no weight for {unweighted}.")
    used = [label for label in counts if given.get(label)]
    return dict(zip(used, whole_weights([given[label] for label in used]), strict=True))


def apportion(slots: Any, weights: Sequence[int], arrays: Any = np) -> Any:
    """Returns [n, labels]: how many of the first `slots[i]` slots each label gets.

    The slots are divided between two halves of the labels, and again within each half. Unlike
    rounding each label's share, this always sums to `slots` and never takes a slot back. `arrays`
    is the library that computes it: NumPy, or `tf.experimental.numpy` for tensors.
    """
    periods, rest = slots[:, None] // sum(weights), slots[:, None] % sum(weights)
    depth = (len(weights) - 1).bit_length()
    leaves = np.pad(np.array(weights, np.float64), (0, 2**depth - len(weights)))
    shares = arrays.asarray(rest, np.float64)
    for level in range(depth):
        halves = leaves.reshape(2**level, 2, -1).sum(axis=2)
        left = arrays.floor(shares * halves[:, 0] / np.maximum(halves.sum(axis=1), 1) + 0.5)
        shares = arrays.reshape(arrays.stack([left, shares - left], 2), [-1, 2 ** (level + 1)])
    whole = periods * np.array(weights, np.int64)
    return whole + arrays.asarray(shares[:, : len(weights)], np.int64)
