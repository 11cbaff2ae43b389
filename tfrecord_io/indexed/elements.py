"""Turns records into model inputs, as NumPy arrays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from tfrecord_io.indexed.order.sampler import Picks
from tfrecord_io.indexed.padding import ArrayLayout, DecodedSequences, IdSequences, one_by_one
from tfrecord_io.indexed.shards.decoder import Blame, Decoder
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.loading.limits import cores
from tfrecord_io.loading.selection import Selection, View


class ElementMaker:
    """Makes the elements that `selection` describes. Threads may share one."""

    def __init__(self, reader: Reader, selection: Selection) -> None:
        self._reader, self._selection = reader, selection
        # In the order in which a build writes them, which the decoder tries first.
        needed = [name for name in selection.features if name in selection.needed]
        self._decoder = Decoder({name: selection.features[name] for name in needed})
        self._views = selection.views()
        self._template = selection.element(self._views.index)
        self._paddings = {
            view: selection.padding_of(view.feature, view.shift) for view in self._views
        }

    def make(self, picks: Picks) -> list[Any]:
        """Returns an element for each batch. Making several at once spreads the overhead."""
        columns, batches = self.columns(picks.numbers), [slice(*b) for b in pairwise(picks.batches)]
        weights = self._selection.weights(columns, picks.real)
        arrays = [self._arrays(view, columns, batches, weights) for view in self._views]
        return list(map(self.element, zip(*arrays, strict=True)))

    def examples(self, numbers: np.ndarray, together: bool) -> list[dict[str, Any]]:
        """Returns a dict for each example. `together` says that they will be one batch."""
        columns = self.columns(numbers)
        return by_example({name: one_by_one(columns[name]) for name in self._selection.x})

    def element(self, arrays: Sequence[Any]) -> Any:
        """Returns one batch's nested structure, given an array for each view."""
        return _filled(self._template, arrays)

    def columns(self, numbers: np.ndarray) -> dict[str, Any]:
        """Reads each needed feature of these examples, as an array or as sequences to be padded."""
        selection = self._selection
        data, bounds, blame = self._reader.read(numbers)
        columns = self._decoder.columns(data, bounds, blame)
        if (label := selection.label) in columns:
            columns[label] = self._labels(columns[label], blame)
        for name, truncation in selection.truncations.items():
            if columns[name].lengths.max(initial=0) > truncation.limit:
                ids, start = IdSequences.of(columns[name]), selection.joined[name]
                is_kept, lengths, columns[start] = truncation.apply(ids.lengths, columns[start])
                columns[name] = IdSequences(ids.values[is_kept], lengths, ids.blame)
        for name, function in selection.decode.items():
            results = _in_parallel(function, one_by_one(columns[name]))
            columns[name] = DecodedSequences.of(name, results)
        return columns

    def _labels(self, column: Any, blame: Blame) -> np.ndarray:
        """Checks the class indices and returns them, one-hot or multi-hot if requested."""
        classes, is_single = self._selection.classes, isinstance(column, np.ndarray)
        labels, sizes = (column, 1) if is_single else (column.values, column.lengths)
        count = len(labels) if is_single else np.size(sizes)
        if labels.view(np.uint64).max(initial=0) >= classes:
            row = np.repeat(np.arange(count), sizes)[labels.view(np.uint64).argmax()]
            raise blame(row, "has a label that is not among the manifest's classes in")
        if is_single and not self._selection.contents.one_hot:
            return labels
        hot = np.zeros((count, classes), np.float32)
        hot[np.repeat(np.arange(count), sizes), labels] = 1
        return hot

    def _arrays(
        self, view: View, columns: dict[str, Any], batches: list[slice], weights: Any
    ) -> list[Any]:
        """Returns one view's array for each batch."""
        column = self._column_of(view, columns, weights)
        if isinstance(column, np.ndarray):
            return [column[rows].copy() for rows in batches]  # a view would keep all the others
        how = self._paddings[view], view.shift
        return [
            ArrayLayout(column[rows], *how).array(
                view.form, None if weights is None else weights[rows]
            )
            for rows in batches
        ]

    @staticmethod
    def _column_of(view: View, columns: dict[str, Any], weights: Any) -> Any:
        """Returns the column that a view's arrays are made from."""
        if view.form != "row_weights":
            return columns[view.feature]
        axes = columns[view.feature].ndim - 1 if view.feature else 0
        return weights.reshape(len(weights), *[1] * axes)


def by_example(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Turns a dict of columns into a dict for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _filled(template: Any, arrays: Sequence[Any]) -> Any:
    """Replaces each index in the nested `template` by `arrays[index]`."""
    if isinstance(template, dict):
        return {name: arrays[index] for name, index in template.items()}
    if isinstance(template, tuple):
        return tuple(_filled(part, arrays) for part in template)
    return arrays[template]


def _in_parallel(function: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    if len(values) == 1:
        return [function(values[0])]
    with ThreadPoolExecutor(cores()) as pool:  # one that lasted would not survive a fork
        return list(pool.map(function, values))
