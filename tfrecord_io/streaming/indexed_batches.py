"""`load(indexed=True)`: the indexed loader's NumPy batches as a `tf.data.Dataset`."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecord_io.indexed.progress import Place
from tfrecord_io.indexed.series import SplitSource
from tfrecord_io.loading.options import Contents
from tfrecord_io.streaming.batches import Passes
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.padding import Sequences
from tfrecord_io.streaming.stretches import Dataset

#: More calls at once would only wait for the GIL.
_MOST_CALLS = 4


class IndexedBatches:
    """Fetches the batches of `source`, and applies any `decode` functions to them."""

    def __init__(self, source: SplitSource) -> None:
        manifest, contents, order = source.location.manifest, source.contents, source.order
        self._parser = self._fetched = Parser(manifest, contents, order)
        if (selection := self._parser.selection).decode:
            # The functions are TensorFlow's, so they, and the padding after them, run in the graph.
            contents = Contents(
                features=selection.needed, supervised=False, pad_to=None, one_hot=contents.one_hot
            )
            self._fetched = Parser(manifest, contents, order)
        self.series = replace(source, contents=contents).open(order.num_hosts)

    def dataset(self, threads: int, passes: Passes) -> Dataset:
        steps, (first_pass, first_step) = self.series.steps, self.series.origin

        def places(number: tf.Tensor) -> Dataset:
            first = tf.cast(number == first_pass, tf.int64) * first_step
            return Dataset.zip(Dataset.from_tensors(number).repeat(), Dataset.range(first, steps))

        fetched = passes.numbers().flat_map(places)
        fetched = fetched.map(self._fetch, min(threads, _MOST_CALLS), deterministic=True)
        if self._fetched is self._parser:
            return fetched
        return fetched.map(self._decoded, threads, deterministic=True)

    def _fetch(self, epoch: tf.Tensor, step: tf.Tensor) -> Any:
        def arrays(epoch: np.ndarray, step: np.ndarray) -> list[np.ndarray]:
            return tf.nest.flatten(self._batch(int(epoch), int(step)))

        like = self._example()
        parts = tf.nest.flatten(like, expand_composites=True)
        found = tf.numpy_function(arrays, [epoch, step], [part.dtype for part in parts])
        found = tf.nest.flatten(found)
        for tensor, part in zip(found, parts, strict=True):
            tensor.set_shape(part.shape)
        return tf.nest.pack_sequence_as(like, found, expand_composites=True)

    def _batch(self, epoch: int, step: int) -> Any:
        return self.series.make(Place(epoch), step, 1, self.series.order.host_index)[0]

    def _example(self) -> Any:
        """Returns the streaming loader's element, which has the right types and shapes."""
        order = self.series.order
        rows = [order.rows]
        if order.pack:  # which the streaming loader can't do
            return tf.nest.map_structure(
                lambda array: tf.TensorSpec([*rows, *array.shape[1:]], tf.as_dtype(array.dtype)),
                self._batch(self.series.origin[0], 0),
            )
        is_real = tf.TensorSpec(rows, tf.bool) if order.pad_last_batch else None
        parse = tf.function(self._fetched.parse, autograph=False)
        return parse.get_concrete_function(
            tf.TensorSpec(rows, tf.string), is_real
        ).structured_outputs

    def _decoded(self, columns: dict[str, Any], row_weights: tf.Tensor | None = None) -> Any:
        windows = self._parser.selection.windows
        for name, rows in columns.items():
            if isinstance(rows, tf.RaggedTensor):
                columns[name] = Sequences.between(rows.values, rows.row_splits, windows.get(name))
        return self._parser.element(columns, None if row_weights is None else row_weights > 0)
