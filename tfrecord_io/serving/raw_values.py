"""Convert a caller's lists, arrays and tensors to the tensors that a fitted transform takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecord_io.schema import Feature


def batch_spec(feature: Feature) -> tf.TypeSpec:
    shape = [None, *feature.shape]
    if feature.is_sequence:
        return tf.RaggedTensorSpec(shape, feature.dtype, ragged_rank=1)
    return tf.TensorSpec(shape, feature.dtype)


def as_batch(values: Any, feature: Feature) -> Any:
    """A tensor that fits `batch_spec`. Raises TypeError or ValueError for values that don't."""
    if not feature.is_sequence:
        return _dense(values, feature.dtype, feature.shape)
    step = feature.shape[1:]
    if isinstance(values, tf.Tensor):
        values = tf.RaggedTensor.from_tensor(values)
    if isinstance(values, tf.RaggedTensor):
        values = values.with_row_splits_dtype(tf.int64)
        steps = values.values.to_tensor() if values.ragged_rank > 1 else values.values
        if values.ragged_rank > 1:  # to_tensor would pad a short step
            tf.debugging.assert_equal(tf.size(steps), tf.size(values), "Steps differ in size.")
        return values.with_values(_dense(steps, feature.dtype, step))
    rows = [_array(row, feature.dtype, step) for row in values]
    steps = np.concatenate([_array([], feature.dtype, step), *rows])
    lengths = np.array([len(row) for row in rows], np.int64)
    flat = tf.constant(steps, feature.dtype)
    return tf.RaggedTensor.from_row_lengths(flat, lengths, validate=False)


def stacked(channels: Sequence[Any], feature: Feature) -> Any:
    """Stacks one batch for each channel along a new last axis."""
    batches = [as_batch(each, replace(feature, shape=feature.shape[:-1])) for each in channels]
    if feature.is_sequence:
        return tf.ragged.map_flat_values(tf.stack, batches, axis=-1)
    return tf.stack(batches, axis=-1)


def row_count(batch: Any) -> tf.Tensor:
    return batch.nrows() if isinstance(batch, tf.RaggedTensor) else tf.shape(batch, tf.int64)[0]


def blank_batch(feature: Feature, rows: tf.Tensor) -> Any:
    if feature.is_sequence:
        steps = tf.zeros([0, *feature.shape[1:]], feature.dtype)
        ends = tf.zeros([rows + 1], tf.int64)
        return tf.RaggedTensor.from_row_splits(steps, ends, validate=False)
    return tf.zeros([rows, *feature.shape], feature.dtype)


def _dense(values: Any, dtype: str, shape: tuple[int | None, ...]) -> tf.Tensor:
    if not tf.is_symbolic_tensor(values):
        return tf.constant(_array(values, dtype, shape), dtype)
    if dtype == "string" and values.dtype.is_integer:
        values = tf.strings.as_string(values)
    elif dtype.startswith("float") or values.dtype.is_integer:
        values = tf.cast(values, dtype)
    return tf.ensure_shape(tf.convert_to_tensor(values, dtype), [None, *shape])


def _array(values: Any, dtype: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """`values` as an array of shape [rows, *shape]. None and NaN are missing values."""
    if dtype == "string":
        array = np.asarray(values, object)
        array = np.array([_text(value) for value in array.flat], object).reshape(array.shape)
    else:
        array = np.asarray(values, None if dtype == "int64" else dtype)
        if array.dtype.kind == "f" and dtype == "int64" and not (array % 1 == 0).all():
            raise ValueError("a value is missing or not whole.")
        array = array.astype(dtype, copy=False)
    if array.shape == (0,):
        return array.reshape(0, *shape)
    if not array.ndim or array.shape[1:] != shape:
        raise ValueError(f"found the shape {list(array.shape)}.")
    return array


def _text(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, float | np.floating):  # how pandas holds integers with gaps
        value = None if np.isnan(value) else int(value) if value % 1 == 0 else value
    return b"" if value is None else str(value).encode(errors="surrogateescape")
