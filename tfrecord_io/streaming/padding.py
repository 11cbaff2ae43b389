"""Pad and truncate sequences on either side, a whole batch at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.checks import check_integer, invalid
from tfrecord_io.loading.options import Padding, PadTo, Side
from tfrecord_io.loading.selection import fill_value


@dataclass(frozen=True)
class Sequences:
    """A batch in which sequence i is `steps[starts[i] : starts[i] + lengths[i]]`."""

    steps: tf.Tensor  # [all steps, ...]
    starts: tf.Tensor  # [batch], int32
    lengths: tf.Tensor  # [batch], int32
    options: Padding
    end_to_end: bool = False  # whether the sequences fill `steps`, with no gap
    length: int | None = None  # that of every sequence, where it is known beforehand

    def without_first(self) -> "Sequences":
        return replace(self.without_last(), starts=self.starts + 1)

    def without_last(self) -> "Sequences":
        return replace(self, lengths=tf.nn.relu(self.lengths - 1), end_to_end=False, length=None)

    def kept_lengths(self) -> tf.Tensor:
        limit = self.options.max_length
        return self.lengths if limit is None else tf.minimum(self.lengths, int(limit))

    def mask(self) -> tf.Tensor | tf.RaggedTensor:
        """[batch, time]: true at real steps."""
        kept = self.kept_lengths()
        if self.options.pad_to is None:
            return _ragged(tf.fill([tf.reduce_sum(kept)], True), kept)
        return self._real(kept)

    def weights(self, row_weights: tf.Tensor | None) -> tf.Tensor | tf.RaggedTensor:
        """The mask as floats, with each row multiplied by its weight."""
        mask = tf.cast(self.mask(), tf.float32)
        if row_weights is None:
            return mask
        if isinstance(mask, tf.RaggedTensor):
            return mask.with_values(tf.gather(row_weights, mask.value_rowids()))
        return mask * row_weights[:, None]

    def padded(self) -> tf.Tensor | tf.RaggedTensor:
        """[batch, time, ...]"""
        kept, starts = self.kept_lengths(), self.starts
        if self.options.truncating == "pre":
            starts += self.lengths - kept
        if self.options.pad_to is None:
            picks = tf.ragged.range(starts, starts + kept).values
            return _ragged(tf.gather(self.steps, picks), kept)
        width = self._width(kept)
        fill = _fill(self.options, self.steps.dtype)
        if self.end_to_end and self.options.padding == self.options.truncating == "post":
            # This copies a whole sequence at a time, where the gather below copies a step.
            rows = _ragged(self.steps, self.lengths)
            size = tf.concat([[tf.size(kept), width], tf.shape(self.steps)[1:]], 0)
            static = [kept.shape[0], tf.get_static_value(width), *self.steps.shape[1:]]
            return tf.ensure_shape(rows.to_tensor(fill, shape=size), static)
        is_whole = self.end_to_end and self.options.max_length is None
        if is_whole and self.options.padding == "pre" and self.steps.shape.rank > 1:
            return self._scattered(width, fill)
        if self.options.padding == "pre":
            starts -= width - kept
        # One gather does it all: padding is a copy of an extra step, put after the real ones.
        shape = tf.shape(self.steps)
        steps = tf.concat([self.steps, tf.fill(tf.concat([[1], shape[1:]], 0), fill)], 0)
        picks = tf.where(self._real(kept), starts[:, None] + tf.range(width), shape[0])
        return tf.gather(steps, picks)

    def _scattered(self, width: Any, fill: tf.Tensor) -> tf.Tensor:
        """Pre-pads with one copy for each sequence, which beats a gather where steps are wide."""
        rows, step_shape = tf.size(self.lengths), tf.shape(self.steps)[1:]
        ends = tf.range(1, rows + 1) * width
        # Each place of the result is a row that holds one step or none.
        places = tf.ragged.range(ends - self.lengths, ends).values
        flat = tf.raw_ops.RaggedTensorToTensor(
            shape=tf.concat([[rows * width, 1], step_shape], 0),
            values=self.steps,
            default_value=fill,
            row_partition_tensors=[rows * width, places],
            row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
        )
        static = [self.lengths.shape[0], tf.get_static_value(width), *self.steps.shape[1:]]
        return tf.ensure_shape(tf.reshape(flat, tf.concat([[rows, width], step_shape], 0)), static)

    def _width(self, kept: tf.Tensor) -> Any:
        limit = self.options.max_length
        if self.options.pad_to == "max_length":
            return limit
        return min(self.length, limit or self.length) if self.length else tf.reduce_max(kept)

    def _real(self, kept: tf.Tensor) -> tf.Tensor:
        width = self._width(kept)
        if self.options.padding == "pre":
            return tf.range(width) >= (width - kept)[:, None]
        return tf.range(width) < kept[:, None]


def _fill(options: Padding, dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.array(fill_value(options, dtype.name), dtype.as_numpy_dtype), dtype)


def _ragged(steps: tf.Tensor, lengths: tf.Tensor) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_lengths(steps, tf.cast(lengths, tf.int64), validate=False)


@tf.autograph.experimental.do_not_convert
def padded_batch(
    dataset: tf.data.Dataset,
    batch_size: int,
    *,
    padding: Side = "post",
    truncating: Side = "post",
    max_length: Any = None,
    pad_value: Any = 0,
    pad_to: PadTo = "longest",
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Batch any dataset, padding each tensor whose first dimension is unknown as `load` would.

    `max_length` and `pad_value` are each one value, or a nest shaped like an element.
    """
    check_integer("batch_size", batch_size, least=1)
    layout = dataset.element_spec
    options = [
        Padding(padding, truncating, length, value, pad_to) if _is_sequence(spec) else None
        for spec, length, value in zip(
            tf.nest.flatten(layout),
            _for_each_tensor("max_length", max_length, layout),
            _for_each_tensor("pad_value", pad_value, layout),
            strict=True,
        )
    ]

    def measure(*element: Any) -> tuple[tuple[tf.Tensor, ...], tf.Tensor]:
        tensors = tuple(tf.nest.flatten(element))
        lengths = [tf.shape(t)[0] if own else 0 for t, own in zip(tensors, options, strict=True)]
        return tensors, tf.stack(lengths)

    def repad(tensors: tuple[tf.Tensor, ...], lengths: tf.Tensor) -> Any:
        padded = [
            _unpadded(tensor, lengths[:, i], own).padded() if own else tensor
            for i, (tensor, own) in enumerate(zip(tensors, options, strict=True))
        ]
        return tf.nest.pack_sequence_as(layout, padded)

    fills = tuple(
        _fill(own or Padding(), spec.dtype)
        for spec, own in zip(tf.nest.flatten(layout), options, strict=True)
    )
    batches = dataset.map(measure).padded_batch(
        batch_size, padding_values=(fills, 0), drop_remainder=drop_remainder
    )
    return batches.map(repad)


def _is_sequence(spec: tf.TypeSpec) -> bool:
    # A row of a RaggedTensor keeps a ragged spec, of rank 0, though it is an ordinary tensor.
    dense = isinstance(spec, tf.TensorSpec) or getattr(spec, "ragged_rank", None) == 0
    if not dense or spec.shape.rank is None:
        raise ValueError(
            f"padded_batch needs dense tensors of known rank, and the dataset has a {spec}. "
            "Convert it in a map, or state its shape there with tf.ensure_shape."
        )
    return spec.shape.as_list()[:1] == [None]


def _for_each_tensor(option: str, value: Any, layout: Any) -> list[Any]:
    if not tf.nest.is_nested(value):
        return [value] * len(tf.nest.flatten(layout))
    try:
        tf.nest.assert_same_structure(layout, value, check_types=False)
    except ValueError:
        raise invalid(option, value, f"Give one value, or a nest shaped like {layout}.") from None
    return tf.nest.flatten(value)


def _unpadded(batch: tf.Tensor, lengths: tf.Tensor, options: Padding) -> Sequences:
    """The sequences in a batch that is padded at the end."""
    shape = tf.shape(batch)  # [batch, time, ...]
    steps = tf.reshape(batch, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))
    steps = tf.ensure_shape(steps, [None, *batch.shape[2:]])
    starts = tf.ensure_shape(tf.range(shape[0]) * shape[1], batch.shape[:1])
    return Sequences(steps, starts, lengths, options)
