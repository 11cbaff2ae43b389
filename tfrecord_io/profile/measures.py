"""The arithmetic behind the findings: how well a column predicts, and how far two splits differ."""

import math

import numpy as np

from tfrecord_io.permute import mix

#: Two samples of one distribution are this many times sqrt(1/n + 1/m) apart about once in 8,000
#: times, by the Kolmogorov distribution.
CHANCE = 2.2
_CUTS = 200  # from each of two samples, at which their distributions are compared
_CLOSE = 10  # with gaps this small, chance would make some values equal
_RARE = 10  # categories that training has fewer times are counted together


def prediction_errors(
    values: np.ndarray, answers: np.ndarray, new: np.ndarray, right: np.ndarray, is_ordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the errors of predicting `right` from `new`, and those of the best constant guess.

    The prediction is the typical answer that the same value has in `values`. A number that is not
    among them takes that of the nearest, and a category takes the guess. Answers are classes if
    they are integers, and an error is then 0 or 1.
    """
    if values.dtype.kind == "f":  # a missing number is a value of its own, far from the others
        values, new = (np.nan_to_num(each, nan=np.finfo(each.dtype).max) for each in (values, new))
    known, owners = np.unique(values, return_inverse=True)
    guess = _typical(np.zeros_like(owners), answers)[0]
    if is_ordered:
        nearest = np.searchsorted(known[:-1] / 2 + known[1:] / 2, new)
        predicted = _typical(owners, answers)[nearest]
    else:
        at = np.searchsorted(known[:-1], new)
        predicted = np.where(known[at] == new, _typical(owners, answers)[at], guess)
    if answers.dtype.kind == "f":
        return abs(predicted - right), abs(guess - right)
    return predicted != right, guess != right


def _typical(owners: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Returns each owner's median number, or its most common class."""
    if answers.dtype.kind == "f":
        counts = np.bincount(owners)
        return answers[np.lexsort((answers, owners))][counts.cumsum() - counts // 2 - 1]
    classes = int(answers.max()) + 1
    pairs, counts = np.unique(owners * classes + answers, return_counts=True)
    best = np.zeros(owners.max() + 1, np.int64)
    np.maximum.at(best, pairs // classes, counts * classes + pairs % classes)
    return best % classes


def set_codes(labels: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Returns a small integer for each example, which is equal where their labels are."""
    sums = np.append(np.uint64(0), mix(1, labels).cumsum())
    return np.unique(np.diff(sums[bounds]), return_inverse=True)[1]


def are_whole(values: np.ndarray) -> bool:
    """Returns whether all are integers, and not just floats too large to have a fraction."""
    if values.dtype.kind != "f":
        return True
    return bool((abs(values) < 2 ** np.finfo(values.dtype).nmant).all() and not (values % 1).any())


def are_like_ids(values: np.ndarray) -> bool:
    """Returns whether integers lie close together, as if counted, or evenly, as if drawn."""
    found = np.unique(values.astype(np.float64))
    even = np.linspace(found[0], found[-1], len(found))
    is_even = number_distance(found, None, even) < CHANCE / math.sqrt(len(found))
    return is_even or bool(np.median(np.diff(found)) <= _CLOSE)


def number_distance(first: np.ndarray, weights: np.ndarray | None, second: np.ndarray) -> float:
    """Returns the Kolmogorov-Smirnov distance. A missing number counts as the largest."""
    order = np.argsort(first) if weights is not None else None
    first, second = np.sort(first), np.sort(second)
    cuts = np.concatenate([each[:: len(each) // _CUTS + 1] for each in (first, second)])
    reached = np.arange(len(first) + 1)
    if weights is not None:
        reached = np.append(0, weights[order].cumsum())
    gaps = [
        reached[np.searchsorted(first, cuts, side)] / reached[-1]
        - np.searchsorted(second, cuts, side) / len(second)
        for side in ("left", "right")
    ]
    return float(np.abs(gaps).max())


def category_distance(
    first: np.ndarray, weights: np.ndarray | None, second: np.ndarray, fresh: float
) -> tuple[float, float]:
    """Returns the total variation distance, and what chance adds to it with so many categories.

    Codes start at -1. `fresh` is the share of the values that don't repeat another window's.
    """
    size = int(max(first.max(), second.max())) + 2
    ours, theirs = np.bincount(first + 1, weights, size), np.bincount(second + 1, None, size)
    is_common = np.minimum(ours, np.bincount(first + 1, None, size)) * fresh >= _RARE
    gaps = (ours / ours.sum() - theirs / theirs.sum())[is_common]
    variance = (1 / min(ours.sum(), len(first)) + 1 / len(second)) / fresh
    noise = 0.4 * math.sqrt(max(len(gaps) - 2, 0) * variance)  # 0.4 is half of E|z|
    return float(abs(gaps).sum() + abs(gaps.sum())) / 2, noise
