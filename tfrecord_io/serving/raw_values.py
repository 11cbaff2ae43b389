"""Converts a caller's lists, arrays and tensors to the tensors that a fitted transform takes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecord_io.cells.objects import as_array, cell_text, is_missing
from tfrecord_io.schema import Feature
from tfrecord_io.serving.cleaning import Cleaning


def batch_spec(feature: Feature) -> tf.TypeSpec:
    shape = [None, *feature.shape]
    if feature.is_sequence:
        return tf.RaggedTensorSpec(shape, feature.dtype, ragged_rank=1)
    return tf.TensorSpec(shape, feature.dtype)


def as_batch(values: Any, feature: Feature, cleaning: Cleaning) -> Any:
    """Converts values to a tensor that fits `batch_spec`. Raises TypeError or ValueError."""
    return _finished(*_cleaned(values, feature, cleaning), feature, cleaning)


def stacked(channels: Sequence[Any], feature: Feature, cleaning: Cleaning) -> Any:
    """Stacks one batch for each channel along a new last axis."""
    single = replace(feature, shape=feature.shape[:-1])
    cleaned = zip(*(_cleaned(each, single, cleaning) for each in channels), strict=True)
    values, gaps = (tf.ragged.map_flat_values(tf.stack, list(each), axis=-1) for each in cleaned)
    return _finished(values, gaps, feature, cleaning)


def row_count(batch: Any) -> tf.Tensor:
    return batch.nrows() if isinstance(batch, tf.RaggedTensor) else tf.shape(batch, tf.int64)[0]


def blank_batch(feature: Feature, rows: tf.Tensor) -> Any:
    if feature.is_sequence:
        steps = tf.zeros([0, *feature.shape[1:]], feature.dtype)
        ends = tf.zeros([rows + 1], tf.int64)
        return tf.RaggedTensor.from_row_splits(steps, ends, validate=False)
    return tf.zeros([rows, *feature.shape], feature.dtype)


def _cleaned(values: Any, feature: Feature, cleaning: Cleaning) -> tuple[Any, Any]:
    """Returns the values in the feature's type and shape, and a mask of the missing ones."""
    if not feature.is_sequence:
        return cleaning.apply(_dense(values, feature.shape, feature, cleaning), feature.dtype)
    step = feature.shape[1:]
    if isinstance(values, tf.Tensor) and values.shape.rank != 1:
        values = tf.RaggedTensor.from_tensor(values)
    if isinstance(values, tf.RaggedTensor):
        steps = values.values.to_tensor() if values.ragged_rank > 1 else values.values
        if values.ragged_rank > 1:  # to_tensor would pad a short step
            tf.debugging.assert_equal(tf.size(steps), tf.size(values), "Steps differ in size.")
        lengths = tf.cast(values.row_lengths(), tf.int64)
    else:
        rows = [as_array(_items(row, cleaning), step) for row in values]
        filled = [row for row in rows if len(row)] or [as_array([], step)]
        is_mixed = len({row.dtype for row in filled}) > 1
        steps = np.concatenate(filled, dtype=object if is_mixed else None)
        lengths = np.array([len(row) for row in rows], np.int64)
    found, gaps = cleaning.apply(_dense(steps, step, feature, cleaning), feature.dtype)
    ragged = tf.RaggedTensor.from_row_lengths(found, lengths, validate=False)
    return ragged, ragged.with_values(gaps)


def _finished(values: Any, gaps: Any, feature: Feature, cleaning: Cleaning) -> Any:
    if feature.is_sequence and cleaning.padding is not None:
        is_padding = cleaning.is_padding(values.values, gaps.values)
        is_real = ~tf.reduce_all(is_padding, axis=list(range(1, len(feature.shape))))
        places, rows = tf.range(gaps.row_splits[-1]), gaps.value_rowids()
        last = tf.math.unsorted_segment_max(tf.where(is_real, places, -1), rows, gaps.nrows())
        is_kept = tf.RaggedTensor.from_row_splits(places <= tf.gather(last, rows), gaps.row_splits)
        values, gaps = (tf.ragged.boolean_mask(each, is_kept) for each in (values, gaps))
    if any(is_rounded := [each in cleaning.rounded for each in feature.channels]):
        rounded = tf.cast(tf.cast(values, tf.float32), values.dtype)
        values = tf.ragged.map_flat_values(tf.where, is_rounded, rounded, values)
    return tf.ragged.map_flat_values(cleaning.erase, values, gaps)


def _items(row: Any, cleaning: Cleaning) -> Any:
    """Returns a sequence's values. Numbers may come as a cell's text: `1 2 3` or `[1, 2, 3]`."""
    if cleaning.holds_numbers and isinstance(row, str):
        return re.findall(r"[^\s,\[\]]+", row)
    return [] if np.ndim(row) == 0 and is_missing(row) else row


def _dense(
    values: Any, shape: tuple[int | None, ...], feature: Feature, cleaning: Cleaning
) -> tf.Tensor:
    """Converts values to a tensor [rows, *shape] of numbers, or else of text."""
    if tf.is_symbolic_tensor(values):
        return tf.ensure_shape(values, [None, *shape])
    array = as_array(values, shape)
    if array.dtype == object and feature.dtype.startswith("float"):
        with suppress(TypeError, ValueError):
            if all(isinstance(value, int | float | None) for value in array.flat):
                array = array.astype(np.float64)
    if array.dtype.kind in "biuf" and (feature.dtype != "string" or array.dtype.kind != "f"):
        return tf.constant(array)
    texts = np.array([cell_text(value, cleaning) for value in array.flat], object)
    found = tf.constant(texts, tf.string)
    if cleaning.numerals:
        is_number = tf.constant([isinstance(value, Number) for value in array.flat], tf.bool)
        found = tf.where(is_number, cleaning.as_written(tf.where(is_number, found, "")), found)
    return tf.reshape(found, array.shape)
