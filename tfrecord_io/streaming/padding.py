"""Copies sequences into padded or ragged tensors, a whole batch at a time."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from tfrecord_io.loading.checks import check_integer, invalid
from tfrecord_io.loading.options import Padding, PadTo, Side
from tfrecord_io.loading.padding import (
    START,
    SequenceLayout,
    Shift,
    Truncation,
    kept_steps,
    padded_width,
)

#: TensorFlow's functions, by the NumPy names that `loading.padding` calls.
TENSOR_OPS = SimpleNamespace(
    any=tf.reduce_any,
    arange=tf.range,
    asarray=tf.cast,
    full=tf.fill,
    isnan=tf.math.is_nan,
    max=lambda values, initial: tf.maximum(tf.reduce_max(values), initial),
    maximum=tf.maximum,
    minimum=tf.minimum,
    repeat=tf.repeat,
    sum=tf.reduce_sum,
    where=tf.where,
    zeros_like=tf.zeros_like,
)


@dataclass(frozen=True)
class Sequences:
    """A batch in which sequence i is `steps[starts[i] : starts[i] + lengths[i]]`."""

    steps: tf.Tensor  # [all steps, ...]
    starts: tf.Tensor  # [batch], int32
    lengths: tf.Tensor  # [batch], int32
    length: int | None = None  # of every sequence, if it is known while tracing
    has_gaps: bool = False  # some of `steps` belong to no sequence

    @classmethod
    def between(cls, steps: tf.Tensor, bounds: tf.Tensor, length: int | None = None) -> "Sequences":
        """Returns the sequences that lie between consecutive `bounds` of `steps`."""
        bounds = tf.cast(bounds, tf.int32)
        return cls(steps, bounds[:-1], bounds[1:] - bounds[:-1], length)

    @classmethod
    def of_rows(cls, rows: tf.Tensor, lengths: tf.Tensor | None = None) -> "Sequences":
        """Returns the first `lengths` steps of each row of [batch, time, ...]; by default, all."""
        shape = tf.shape(rows)
        steps = tf.reshape(rows, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))
        steps = tf.ensure_shape(steps, [None, *rows.shape[2:]])
        starts = tf.ensure_shape(tf.range(shape[0]) * shape[1], rows.shape[:1])
        if lengths is None:
            return cls(steps, starts, tf.zeros_like(starts) + shape[1], rows.shape[1])
        return cls(steps, starts, lengths, has_gaps=True)

    def truncated(self, truncation: Truncation, starts: tf.Tensor) -> tuple["Sequences", tf.Tensor]:
        """Truncates joined texts, and returns them with the new starts of their second texts."""
        is_kept, kept, starts = truncation.apply(self.lengths, tf.cast(starts, tf.int32), tf)
        kept, starts = (tf.ensure_shape(each, self.lengths.shape) for each in (kept, starts))
        steps, firsts = tf.boolean_mask(self.steps, is_kept), tf.cumsum(kept, exclusive=True)
        return Sequences(steps, firsts, kept), tf.cast(starts, tf.int64)


class TensorLayout(SequenceLayout):
    """Lays out sequences as tensors."""

    arrays = TENSOR_OPS

    def __init__(self, source: Sequences, options: Padding, shift: Shift = None) -> None:
        self._source, self._shift, self._step_shape = source, shift, list(source.steps.shape[1:])
        #: The steps that every sequence keeps, if they are known while tracing.
        self._known = kept_steps(source.length, options, shift) if source.length else None
        super().__init__(source.lengths, source.steps.dtype.name, options, shift)

    def _width(self) -> Any:
        if self._known:  # which gives a static shape
            longest = max(self._known.counts, self.options.least_width)
            return int(padded_width(longest, self.options))
        return super()._width()

    def _ragged(self, steps: tf.Tensor) -> tf.RaggedTensor:
        return _ragged(steps, self.counts)

    def _values(self) -> tf.Tensor:
        source, options, width = self._source, self.options, self.width
        known = self._known
        if known and known.counts == width and known.firsts != START and not options.keep_last:
            rows = tf.reshape(source.steps, self._shape(source.length))  # which need no padding
            return self._as_batch(rows[:, known.firsts : known.firsts + width])
        is_plain = not (source.has_gaps or self._shift or options.keep_last or width is None)
        # These two copy a whole sequence at a time, where the gather below copies a step.
        if is_plain and options.padding == options.truncating == "post":
            return self._padded_after()
        if is_plain and options.padding == "pre" and not options.max_length and self._step_shape:
            return self._padded_before()
        steps, firsts = source.steps, source.starts + self.firsts
        if width is None:
            picks = tf.ragged.range(firsts, firsts + self.counts).values
        else:
            picks = (firsts - self._margins())[:, None] + tf.range(width)
        if self.lasts is not None:
            is_last = picks == self._by_step(firsts + self.counts - 1)
            picks = tf.where(is_last, self._by_step(source.starts + self.lasts), picks)
        if self._shift == "without_last" and options.start_id is not None:
            is_stored = picks != self._by_step(source.starts + START)
            steps, picks = self._or_constant(steps, picks, is_stored, "start_id")
        if width is not None:
            steps, picks = self._or_constant(steps, picks, self._mask(), "pad_value")
        return tf.gather(steps, picks)

    def _padded_after(self) -> tf.Tensor:
        rows = _ragged(self._source.steps, self._source.lengths)
        return self._as_batch(rows.to_tensor(self._constant("pad_value"), shape=self._shape()))

    def _padded_before(self) -> tf.Tensor:
        rows, width = tf.size(self.counts), self.width
        ends = tf.range(1, rows + 1) * width
        # Each place of the result is a ragged row that holds one step or none.
        places = tf.ragged.range(ends - self.counts, ends).values
        flat = tf.raw_ops.RaggedTensorToTensor(
            shape=tf.concat([[rows * width, 1], self._shape()[2:]], 0),
            values=self._source.steps,
            default_value=self._constant("pad_value"),
            row_partition_tensors=[rows * width, places],
            row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
        )
        return self._as_batch(flat)

    def _shape(self, width: int | None = None) -> tf.Tensor:
        sizes = [tf.size(self.counts), width or self.width]
        return tf.concat([sizes, tf.shape(self._source.steps)[1:]], 0)

    def _as_batch(self, steps: tf.Tensor) -> tf.Tensor:
        """Reshapes to [batch, width, ...], and states the sizes that are known while tracing."""
        static = [self.counts.shape[0], tf.get_static_value(self.width), *self._step_shape]
        return tf.ensure_shape(tf.reshape(steps, self._shape()), static)

    def _or_constant(
        self, steps: tf.Tensor, picks: tf.Tensor, is_stored: tf.Tensor, option: str
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Appends a step of an option's value, and picks that step where `is_stored` is false."""
        shape = tf.shape(steps)
        step = tf.fill(tf.concat([[1], shape[1:]], 0), self._constant(option))
        return tf.concat([steps, step], 0), tf.where(is_stored, picks, shape[0])

    def _constant(self, option: str) -> tf.Tensor:
        return tf.constant(self.options.typed(option, self.dtype), self.dtype)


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
    """Returns batches of any dataset, with its sequences padded as `load` would pad them.

    Args:
        dataset: Single examples, as dense tensors in any nesting. A tensor is a sequence if its
            first dimension is unknown.
        batch_size: The number of examples in a batch.
        padding, truncating: The side on which to pad and to cut: "post" or "pre".
        max_length: Truncates longer sequences. One length, or a nest that matches an element.
        pad_value: The value to pad with, or a nest that matches an element.
        pad_to: "longest" in the batch, "max_length", or None for ragged tensors.
        drop_remainder: Drops the last batch if it is short.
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
            TensorLayout(Sequences.of_rows(tensor, lengths[:, i]), own).array() if own else tensor
            for i, (tensor, own) in enumerate(zip(tensors, options, strict=True))
        ]
        return tf.nest.pack_sequence_as(layout, padded)

    fills = tuple(
        tf.constant((own or Padding()).typed("pad_value", spec.dtype.name), spec.dtype)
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
            f"padded_batch needs dense tensors of known rank, but the dataset has a {spec}. "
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
