"""`load(indexed=True)`: the indexed loader's NumPy batches as a `tf.data.Dataset`."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrecord_io.dataset_files import PathLike, read_manifest
from tfrecord_io.indexed.batches import Batches
from tfrecord_io.loading.options import Contents, Order
from tfrecord_io.streaming.batches import pass_numbers
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.padding import Sequences
from tfrecord_io.streaming.shards import Dataset

#: More calls at once would only wait for the GIL.
_MOST_CALLS = 4


class IndexedBatches:
    def __init__(
        self,
        path: PathLike,
        split: str | None,
        contents: Contents,
        order: Order,
        cache: PathLike | None,
    ) -> None:
        manifest = read_manifest(path, client=True)
        self._parser = self._fetched = Parser(manifest, contents, order)
        if (selection := self._parser.selection).decode and not order.is_planned:
            # The functions are TensorFlow's, so they, and the padding after them, run in the graph.
            contents = Contents(
                features=selection.needed, supervised=False, pad_to=None, one_hot=contents.one_hot
            )
            self._fetched = Parser(manifest, contents, order)
        self.batches = Batches(path, split, contents, order, cache)

    def dataset(self, threads: int) -> Dataset:
        order, steps = self.batches.order, self.batches.steps
        first_pass, first_step = order.start(steps)

        def places(number: tf.Tensor) -> Dataset:
            first = tf.cast(number == first_pass, tf.int64) * first_step
            return Dataset.zip(Dataset.from_tensors(number).repeat(), Dataset.range(first, steps))

        fetched = pass_numbers(order, first_pass).flat_map(places)
        fetched = fetched.map(self._fetch, min(threads, _MOST_CALLS), deterministic=True)
        if self._fetched is self._parser:
            return fetched
        return fetched.map(self._decoded, threads, deterministic=True)

    def _fetch(self, epoch: tf.Tensor, step: tf.Tensor) -> Any:
        def arrays(epoch: np.ndarray, step: np.ndarray) -> list[np.ndarray]:
            return tf.nest.flatten(self.batches.run(int(epoch), int(step), 1))

        like = self._example()
        parts = tf.nest.flatten(like, expand_composites=True)
        found = tf.numpy_function(arrays, [epoch, step], [part.dtype for part in parts])
        found = tf.nest.flatten(found)
        for tensor, part in zip(found, parts, strict=True):
            tensor.set_shape(part.shape)
        return tf.nest.pack_sequence_as(like, found, expand_composites=True)

    def _example(self) -> Any:
        """The streaming loader's element for the same arguments, for its types and shapes."""
        order = self.batches.order
        rows = [order.batch_size if order.full_batches_only else None]
        if order.pack:  # which the streaming loader can't do
            return tf.nest.map_structure(
                lambda array: tf.TensorSpec([*rows, *array.shape[1:]], tf.as_dtype(array.dtype)),
                self.batches.run(order.start(self.batches.steps)[0], 0, 1)[0],
            )
        weights = tf.TensorSpec(rows) if order.pad_last_batch else None
        parse = tf.function(self._fetched.parse, autograph=False)
        return parse.get_concrete_function(
            tf.TensorSpec(rows, tf.string), weights
        ).structured_outputs

    def _decoded(self, columns: dict[str, Any], row_weights: tf.Tensor | None = None) -> Any:
        def column(name: str, values: Any) -> Any:
            if not isinstance(values, tf.RaggedTensor):
                return values
            bounds = tf.cast(values.row_splits, tf.int32)
            options = self._parser.selection.padding_of(name)
            return Sequences(values.values, bounds[:-1], bounds[1:] - bounds[:-1], options, True)

        return self._parser.element({n: column(n, v) for n, v in columns.items()}, row_weights)
