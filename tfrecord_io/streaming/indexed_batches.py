"""`load(indexed=True)`: the indexed loader's NumPy batches as a `tf.data.Dataset`."""

from dataclasses import replace
from functools import partial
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
#: What one call returns, over all its batches. Each array adds to the time of tracing.
_MOST_ARRAYS = 256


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
        like = self._example()
        parts = tf.nest.flatten(like, expand_composites=True)
        types, shapes = [part.dtype for part in parts], [part.shape for part in parts]
        size = max(1, min(self.series.task_steps, steps, _MOST_ARRAYS // len(parts)))

        def places(number: tf.Tensor) -> Dataset:
            first = tf.cast(number == first_pass, tf.int64) * first_step
            firsts = Dataset.range(first, steps, size)
            return Dataset.zip(Dataset.from_tensors(number).repeat(), firsts)

        def unwrap(batch: tf.Tensor) -> Any:
            get = tf.raw_ops.OptionalGetValue
            found = get(optional=batch, output_types=types, output_shapes=shapes)
            return tf.nest.pack_sequence_as(like, found, expand_composites=True)

        fetch, at_once = partial(self._fetch, types, size), min(threads, _MOST_CALLS)
        calls = passes.numbers().flat_map(places).map(fetch, at_once, deterministic=True)
        fetched = calls.unbatch().map(unwrap)
        if self._fetched is self._parser:
            return fetched
        return fetched.map(self._decoded, threads, deterministic=True)

    def _fetch(
        self, types: list[tf.DType], size: int, epoch: tf.Tensor, step: tf.Tensor
    ) -> tf.Tensor:
        """Makes up to `size` batches in one call into Python, and returns a vector of optionals.

        An optional holds a batch's tensors by reference, so batches may differ in shape.
        """
        steps = self.series.steps

        def arrays(epoch: np.ndarray, step: np.ndarray) -> list[np.ndarray]:
            made = self._batches(int(epoch), int(step), min(size, steps - int(step)))
            return tf.nest.flatten(made + made[-1:] * (size - len(made)))

        found = tf.nest.flatten(tf.numpy_function(arrays, [epoch, step], types * size))
        batches = [found[at : at + len(types)] for at in range(0, len(found), len(types))]
        wrapped = [tf.raw_ops.OptionalFromValue(components=batch) for batch in batches]
        return tf.stack(wrapped)[: steps - step]

    def _batches(self, epoch: int, step: int, steps: int) -> list[Any]:
        return self.series.make(Place(epoch), step, steps, self.series.order.host_index)

    def _example(self) -> Any:
        """Returns the streaming loader's element, which has the right types and shapes."""
        order = self.series.order
        rows = [order.rows]
        if order.pack:  # which the streaming loader can't do
            return tf.nest.map_structure(
                lambda array: tf.TensorSpec([*rows, *array.shape[1:]], tf.as_dtype(array.dtype)),
                self._batches(self.series.origin[0], 0, 1)[0],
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
