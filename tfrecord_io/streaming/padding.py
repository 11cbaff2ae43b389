"""Pad and truncate sequences on either side, a whole batch at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.checks import check_integer, invalid
from tfrecord_io.loading.joined import Truncation
from tfrecord_io.loading.options import Padding, PadTo, PadValue, Side
from tfrecord_io.loading.selection import fill_value, typed_value
from tfrecord_io.loading.steps import START, KeptSteps, Shift, kept_steps, padded_width


@dataclass(frozen=True)
class Sequences:
    """A batch in which sequence i is `steps[starts[i] : starts[i] + lengths[i]]`."""

    steps: tf.Tensor  # [all steps, ...]
    starts: tf.Tensor  # [batch], int32
    lengths: tf.Tensor  # [batch], int32
    options: Padding
    end_to_end: bool = False  # whether the sequences fill `steps`, with no gap
    length: int | None = None  # that of every sequence, where it is known beforehand
    shift: Shift = None

    def kept_lengths(self) -> tf.Tensor:
        return self._kept().counts

    def truncated(self, truncation: Truncation, starts: tf.Tensor) -> tuple["Sequences", tf.Tensor]:
        """Returns joined texts, which lie end to end, and their second texts' starts, truncated."""
        is_kept, kept, starts = truncation.apply(self.lengths, tf.cast(starts, tf.int32), tf)
        kept, starts = (tf.ensure_shape(each, self.lengths.shape) for each in (kept, starts))
        steps, firsts = tf.boolean_mask(self.steps, is_kept), tf.cumsum(kept, exclusive=True)
        return replace(self, steps=steps, starts=firsts, lengths=kept), tf.cast(starts, tf.int64)

    def mask(self) -> tf.Tensor | tf.RaggedTensor:
        """[batch, time]: true at real steps."""
        kept = self.kept_lengths()
        if self.options.pad_to is None:
            return _ragged(tf.fill([tf.reduce_sum(kept)], True), kept)
        return self._real(kept)

    def weights(self, row_weights: tf.Tensor | None) -> tf.Tensor | tf.RaggedTensor:
        """The mask as floats, each row multiplied by its weight, and 0 at `ignore_value`."""
        weights = tf.cast(self.mask(), tf.float32)
        if self.options.ignore_value is not None:
            weights = tf.ragged.map_flat_values(self._without_ignored, weights, self.padded())
        if row_weights is None:
            return weights
        if isinstance(weights, tf.RaggedTensor):
            of_steps = tf.gather(row_weights, weights.value_rowids())
            return weights.with_values(weights.values * of_steps)
        return weights * row_weights[:, None]

    def padded(self) -> tf.Tensor | tf.RaggedTensor:
        """[batch, time, ...]"""
        firsts, kept, lasts = self._kept()
        if lasts is not None or (self.shift and self.options.start_id is not None):
            return self._copied().padded()
        starts, is_plain = self.starts + firsts, self.end_to_end and not self.shift
        if self.options.pad_to is None:
            picks = tf.ragged.range(starts, starts + kept).values
            return _ragged(tf.gather(self.steps, picks), kept)
        width = self._width(kept)
        fill = _fill(self.options, self.steps.dtype)
        if is_plain and self.options.padding == self.options.truncating == "post":
            # This copies a whole sequence at a time, where the gather below copies a step.
            rows = _ragged(self.steps, self.lengths)
            size = tf.concat([[tf.size(kept), width], tf.shape(self.steps)[1:]], 0)
            static = [kept.shape[0], tf.get_static_value(width), *self.steps.shape[1:]]
            return tf.ensure_shape(rows.to_tensor(fill, shape=size), static)
        is_whole = is_plain and self.options.max_length is None
        if is_whole and self.options.padding == "pre" and self.steps.shape.rank > 1:
            return self._scattered(width, fill)
        if self.options.padding == "pre":
            starts -= width - kept
        return self._gather(starts[:, None] + tf.range(width), self._real(kept), fill)

    def _kept(self) -> KeptSteps:
        return kept_steps(self.lengths, self.options, self.shift, tf)

    def _gather(self, picks: tf.Tensor, is_stored: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        """The steps at `picks`. Where one is not stored, a step that is all `other`."""
        shape = tf.shape(self.steps)
        steps = tf.concat([self.steps, tf.fill(tf.concat([[1], shape[1:]], 0), other)], 0)
        return tf.gather(steps, tf.where(is_stored, picks, shape[0]))

    def _copied(self) -> "Sequences":
        """The kept steps alone, with `start_id` and the last steps in their places."""
        firsts, kept, lasts = self._kept()
        ranges = tf.ragged.range(firsts, firsts + kept)
        numbers, rows = ranges.values, ranges.value_rowids()
        if lasts is not None:
            is_last = numbers == tf.gather(firsts + kept - 1, rows)
            numbers = tf.where(is_last, tf.gather(lasts, rows), numbers)
        picks = tf.gather(self.starts, rows) + numbers
        if self.options.start_id is None:
            steps = tf.gather(self.steps, picks)
        else:
            steps = self._gather(picks, numbers != START, self._value("start_id"))
        options, starts = replace(self.options, keep_last=False), tf.cumsum(kept, exclusive=True)
        return Sequences(steps, starts, kept, options, True, None if self.shift else self.length)

    def _without_ignored(self, weights: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        value = self._value("ignore_value")
        is_nan = self.options.ignore_value != self.options.ignore_value
        found = tf.math.is_nan(steps) if is_nan else steps == value
        found = tf.reduce_any(found, list(range(weights.shape.rank, steps.shape.rank)))
        return weights * tf.cast(~found, tf.float32)

    def _value(self, option: str) -> tf.Tensor:
        return _constant(typed_value(self.options, option, self.steps.dtype.name), self.steps.dtype)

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
        if self.length and not self.shift:
            longest = min(self.length, self.options.max_length or self.length)
            return int(padded_width(longest, self.options))
        longest = tf.maximum(tf.reduce_max(kept), self.options.least_width)
        return padded_width(longest, self.options, tf)

    def _real(self, kept: tf.Tensor) -> tf.Tensor:
        width = self._width(kept)
        if self.options.padding == "pre":
            return tf.range(width) >= (width - kept)[:, None]
        return tf.range(width) < kept[:, None]


def _fill(options: Padding, dtype: tf.DType) -> tf.Tensor:
    return _constant(fill_value(options, dtype.name), dtype)


def _constant(value: PadValue, dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.array(value, dtype.as_numpy_dtype), dtype)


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
