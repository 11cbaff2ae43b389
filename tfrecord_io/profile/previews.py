"""A few training examples of each label, to be printed or drawn."""

from dataclasses import dataclass, field

import numpy as np

from tfrecord_io.profile.sample import Sample
from tfrecord_io.profile.statistics import plain
from tfrecord_io.profile.variables import Variable

_MOST_LABELS, _EACH, _UNLABELLED = 30, 3, 6
_MOST_SERIES = 6  # channels of one feature
_MOST_STEPS = 200  # of a longer series, every so many are kept
_MOST_CHARACTERS = 400


@dataclass(frozen=True)
class Preview:
    """One example's texts by name, and its sequences of numbers by feature and channel."""

    label: str | None
    row: int  # in the sample
    texts: dict[str, str] = field(default_factory=dict)
    series: dict[str, dict[str, list[float | None]]] = field(default_factory=dict)


def choose(sample: Sample) -> list[Preview]:
    """Returns an empty preview for each of the first examples of the most common labels."""
    label, training = sample.manifest.label, sample.training
    if not label:
        return [Preview(None, row) for row in range(training.start, training.stop)[:_UNLABELLED]]
    bounds = sample.bounds[label.feature]
    labels = sample.values[label.feature][bounds[training.start] : bounds[training.stop]]
    counts = sample.manifest.splits[sample.manifest.training_split].label_counts
    sizes = [-counts.get(name, 0) for name in label.classes]
    previews = []
    for index in np.sort(np.argsort(sizes, kind="stable")[:_MOST_LABELS]).tolist():
        places = np.flatnonzero(labels == index)[:_EACH] + bounds[training.start]
        rows = np.searchsorted(bounds, places, "right") - 1
        previews += [Preview(label.classes[index], row) for row in rows.tolist()]
    return previews


def add(previews: list[Preview], variable: Variable, sample: Sample) -> None:
    """Puts a variable in the previews, if it is a text or a sequence that a model sees."""
    if not (variable.is_input or variable.spec.role == "target"):
        return
    if variable.is_single and not variable.is_prose:
        return
    is_one_hot = variable.categories is not None and variable.spec.dtype.startswith("float")
    features = sample.manifest.features.values()
    is_forecast = any(f.role == "target" and variable.name in f.channels for f in features)
    for preview in () if is_one_hot else previews:
        values = variable.of(slice(preview.row, preview.row + 1))
        if variable.categories is not None:
            text = " ".join(map(variable.text, values[: _MOST_CHARACTERS + 1].tolist()))
            preview.texts[variable.name] = text[:_MOST_CHARACTERS] + "..." * (
                len(text) > _MOST_CHARACTERS
            )
            continue
        series = preview.series.setdefault(variable.feature, {})
        if len(series) < _MOST_SERIES or (is_forecast and len(series) < 2 * _MOST_SERIES):
            kept = values[:: len(values) // (_MOST_STEPS + 1) + 1]
            series[variable.name] = [plain(each) if np.isfinite(each) else None for each in kept]
