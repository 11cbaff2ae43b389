"""The statistics of one variable in each split."""

import math
from dataclasses import dataclass, field

import numpy as np

from tfrecord_io.profile.sample import Sample
from tfrecord_io.profile.variables import MISSING, Variable

_BARS = 40
_TAIL = 0.005  # the share of values at each end that the histogram's outer bars may take in
_COMMONEST = 10


@dataclass(frozen=True)
class NumberStatistics:
    """`count` is of the values that are not missing. What follows `infinite` is of finite ones."""

    count: int
    missing: int
    infinite: int
    mean: float | None = None
    deviation: float | None = None  # of a sample, as in pandas
    least: float | None = None
    median: float | None = None
    most: float | None = None


@dataclass(frozen=True)
class CategoryStatistics:
    """`count` is of the values that are not missing, and includes the `unknown` ones."""

    count: int
    missing: int
    distinct: int
    unknown: int  # values that the vocabulary lacks, or without one, that training lacks


@dataclass(frozen=True)
class Description:
    """What the profile says of one variable. It has `numbers` or `categories`, by split."""

    name: str
    feature: str
    role: str
    filled: int | None  # in all splits, before balancing; None if the manifest doesn't say
    counts: dict[str, list[int]]  # by split: between each two `edges`, or of each of `values`
    numbers: dict[str, NumberStatistics] = field(default_factory=dict)  # in the input's units
    stored: dict[str, NumberStatistics] = field(default_factory=dict)  # if those were scaled
    edges: list[float] = field(default_factory=list)  # the outer bars also count what lies beyond
    categories: dict[str, CategoryStatistics] = field(default_factory=dict)
    values: list[str] = field(default_factory=list)  # most common in training; all if one-hot
    is_one_hot: bool = False


def describe(variable: Variable, sample: Sample, filled: int | None) -> Description:
    """Returns the statistics of a variable's values, as they are stored and before scaling."""
    spans = {split: variable.span(rows) for split, rows in sample.rows.items()}
    by_split = {split: variable.values[span] for split, span in spans.items()}
    head = variable.name, variable.feature, variable.spec.role, filled
    if variable.categories is None:
        edges, stored = _edges(variable.values), variable.stored
        return Description(
            *head,
            counts={split: _histogram(values, edges) for split, values in by_split.items()},
            numbers={split: _of_numbers(values) for split, values in by_split.items()},
            stored={}
            if stored is None
            else {s: _of_numbers(stored[at]) for s, at in spans.items()},
            edges=edges.tolist(),
        )
    size, is_one_hot = len(variable.categories), variable.spec.dtype.startswith("float")
    counts = {s: np.bincount(v[v != MISSING], minlength=size) for s, v in by_split.items()}
    training = counts[sample.manifest.training_split]
    stands_in = np.zeros(size, bool)  # for the values that a vocabulary lacks
    if variable.unknown is not None:
        stands_in[variable.unknown] = True
    is_unknown = training == 0 if variable.spec.dtype == "string" else stands_in
    ranked = np.argsort(-training, kind="stable")
    ranked = ranked[~is_unknown[ranked]]
    shown = ranked if is_one_hot else ranked[training[ranked] > 0][:_COMMONEST]
    return Description(
        *head,
        counts={split: found[shown].tolist() for split, found in counts.items()},
        categories={
            split: CategoryStatistics(
                count=int(found.sum()),
                missing=len(by_split[split]) - int(found.sum()),
                distinct=int(np.count_nonzero(found[~stands_in])),
                unknown=int(found[is_unknown].sum()),
            )
            for split, found in counts.items()
        },
        values=list(map(variable.text, shown.tolist())),
        is_one_hot=is_one_hot,
    )


@np.errstate(over="ignore")
def _of_numbers(values: np.ndarray) -> NumberStatistics:
    finite, missing = np.sort(values[np.isfinite(values)]), int(np.isnan(values).sum())
    count = len(values) - missing
    if not len(finite):
        return NumberStatistics(count, missing, count)
    places = (0, (len(finite) - 1) // 2, len(finite) // 2, -1)
    least, below, above, most = (plain(finite[at]) for at in places)
    # In units of a power of two, which changes no digit, the squares can't overflow.
    exponent = math.frexp(max(-least, most))[1]
    scaled = np.ldexp(finite.astype(np.float64), -exponent)
    mean = least if least == most else float(np.ldexp(scaled.mean(), exponent))
    deviation = 0.0 if least == most else float(np.ldexp(scaled.std(ddof=1), exponent))
    return NumberStatistics(
        count,
        missing,
        count - len(finite),
        mean,
        deviation if len(finite) > 1 and math.isfinite(deviation) else None,
        least,
        below if below == above else below / 2 + above / 2,
        most,
    )


def plain(number: np.generic) -> float:
    """Returns a Python number with the same digits: 0.1 for a float32 0.1, not 0.10000000149."""
    return int(number) if isinstance(number, np.integer) else float(str(number))


def _edges(values: np.ndarray) -> np.ndarray:
    """Returns a histogram's edges, or none for a constant. Far outliers don't stretch it."""
    finite = np.sort(values[np.isfinite(values)]).astype(np.float64).clip(-1e300, 1e300)
    if not len(finite) or finite[0] == finite[-1]:
        return np.zeros(0)
    tail = int(_TAIL * len(finite))
    low, high = finite[tail], finite[-1 - tail]
    if low == high or finite[-1] - finite[0] < 1.5 * (high - low):
        low, high = finite[0], finite[-1]
    if (finite % 1).any():
        return np.linspace(low, high, _BARS + 1)
    step = np.ceil((high - low + 1) / _BARS)  # each bar has equally many whole numbers
    return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)


def _histogram(values: np.ndarray, edges: np.ndarray) -> list[int]:
    if not len(edges):
        return []
    finite = np.sort(values[np.isfinite(values)])
    return np.diff(np.searchsorted(finite, edges[1:-1]), prepend=0, append=len(finite)).tolist()
