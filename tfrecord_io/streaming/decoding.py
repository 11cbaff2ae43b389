"""`decode`: a user's TensorFlow function, applied to each example of a batch."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.selection import Selection
from tfrecord_io.streaming.padding import Sequences

_EXAMPLES_AT_ONCE = 16


class DecodeFunction:
    """Traces the function of one feature. Raises ValueError if its results can't be batched."""

    def __init__(self, selection: Selection, name: str) -> None:
        feature, function = selection.features[name], selection.decode[name]
        self._stored = tf.TensorSpec(selection.shape_of(name), tf.as_dtype(feature.dtype))
        # The lambda hides the further parameters of a function such as tf.io.decode_png.
        self._function = tf.function(lambda v: function(v)).get_concrete_function(self._stored)
        result = self._function.structured_outputs
        if not isinstance(result, tf.Tensor | tf.TensorSpec) or result.shape.rank is None:
            advice = "It must return one tensor of known rank. State that with tf.ensure_shape."
            raise invalid(f"decode[{name!r}]", function, advice)
        self._shape, self._dtype = result.shape, result.dtype
        asked = [view for view in selection.views() if view.feature == name]
        if not result.shape.rank and any(view.shift or view.form != "values" for view in asked):
            advice = "It returns a scalar, which has no length, mask or steps."
            raise invalid(f"decode[{name!r}]", function, advice)
        is_padded = name in selection.padded or not result.shape.is_fully_defined()
        self._fill = None  # if the results are only stacked
        if is_padded and result.shape.rank:
            self._fill = selection.padding_of(name).typed("pad_value", result.dtype.name)

    def __call__(self, column: tf.Tensor | Sequences) -> tf.Tensor | Sequences:
        rows = column.starts if isinstance(column, Sequences) else column
        size, static_size = tf.shape(rows)[0], rows.shape[0]

        def decode(i: tf.Tensor) -> tf.Tensor:
            if not isinstance(column, Sequences):
                return self._function(column[i])
            steps = column.steps[column.starts[i] : column.starts[i] + column.lengths[i]]
            return self._function(tf.ensure_shape(steps, self._stored.shape))

        results, shapes = self._each(decode, size)
        if self._fill is None:
            return tf.ensure_shape(results.stack(), [static_size, *self._shape])
        if not self._shape[1:].is_fully_defined():
            results = self._widened(results, shapes)
        steps = tf.ensure_shape(results.concat(), [None, *self._shape[1:]])
        lengths = tf.ensure_shape(shapes[:, 0], [static_size])
        starts = tf.cumsum(lengths, exclusive=True)
        return Sequences(steps, starts, lengths, self._shape[0])

    def _widened(self, results: tf.TensorArray, shapes: tf.Tensor) -> tf.TensorArray:
        """Pads each result at the end of every axis but its first, to the batch's largest."""
        lacking = (tf.reduce_max(shapes, 0) - shapes) * ([0] + [1] * (self._shape.rank - 1))
        margins = tf.stack([tf.zeros_like(lacking), lacking], axis=2)

        def widen(i: tf.Tensor) -> tf.Tensor:
            return tf.pad(results.read(i), margins[i], constant_values=self._fill)

        return self._each(widen, tf.shape(shapes)[0])[0]

    def _each(self, make: Callable[[tf.Tensor], tf.Tensor], size: tf.Tensor) -> tuple[Any, Any]:
        """Runs `make(i)` for i below `size` in parallel. Returns the results and their shapes."""

        def step(i: tf.Tensor, results: tf.TensorArray, shapes: tf.TensorArray) -> Any:
            result = make(i)
            return i + 1, results.write(i, result), shapes.write(i, tf.shape(result))

        results = tf.TensorArray(self._dtype, size, infer_shape=False)
        shapes = tf.TensorArray(tf.int32, size, element_shape=[self._shape.rank])
        _, results, shapes = tf.while_loop(
            lambda i, *_: i < size,
            step,
            (0, results, shapes),
            parallel_iterations=_EXAMPLES_AT_ONCE,
        )
        return results, shapes.stack()
