"""Turns a batch of serialized records into model inputs, with one parse."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecord_io.loading.options import Contents, Order
from tfrecord_io.loading.selection import Selection, View
from tfrecord_io.manifest import Manifest
from tfrecord_io.schema import METADATA_ROLES, Feature
from tfrecord_io.streaming.decoding import DecodeFunction
from tfrecord_io.streaming.padding import TENSOR_OPS, Sequences, TensorLayout

_STORED_AS = {"int64": tf.int64, "float32": tf.float32, "float64": tf.int64, "string": tf.string}

_PARTS_OF_POOL = 16

Columns = dict[str, Any]  # a Sequences for each sequence, and a tensor for every other feature


class Parser:
    """Parses records into what `contents` asks for. Raises ValueError if the dataset lacks it."""

    def __init__(self, manifest: Manifest, contents: Contents, order: Order) -> None:
        self.selection = selection = Selection(manifest, contents, order)
        self.features, self.label = manifest.features, selection.label
        self.sequences = selection.sequences
        self._decoders = {name: DecodeFunction(selection, name) for name in selection.decode}
        counts = manifest.splits[manifest.training_split].label_counts
        classes = manifest.label.classes if manifest.label else ()
        self._rarity = np.argsort([counts.get(c, 0) for c in classes], kind="stable").argsort()

    def parse(self, records: tf.Tensor, is_real: tf.Tensor | None = None) -> Any:
        columns = self._columns(records, self.selection.needed)
        if (label := self.label) in columns:
            if isinstance(columns[label], Sequences):
                columns[label] = _multi_hot(columns[label], self.selection.classes)
            elif self.selection.contents.one_hot:
                columns[label] = tf.one_hot(columns[label], self.selection.classes)
        return self.element(columns, is_real)

    def element(self, columns: Columns, is_real: tf.Tensor | None) -> Any:
        """Decodes, truncates and pads parsed columns. The label already has its final form."""
        columns = columns | {name: run(columns[name]) for name, run in self._decoders.items()}
        for name, truncation in self.selection.truncations.items():
            start = self.selection.joined[name]
            columns[name], columns[start] = columns[name].truncated(truncation, columns[start])
        weights = self.selection.weights(columns, is_real, TENSOR_OPS)

        def array_of(view: View) -> Any:
            if view.form == "row_weights":
                axes = array_of(View(view.feature)).shape.rank - 1 if view.feature else 0
                return weights[(..., *[None] * axes)]
            if not isinstance(found := columns[view.feature], Sequences):
                return found
            options = self.selection.padding_of(view.feature, view.shift)
            return TensorLayout(found, options, view.shift).array(view.form, weights)

        return self.selection.element(array_of)

    def read_labels(self, records: tf.Tensor) -> tf.Tensor:
        """Returns each record's class index; under multi-label, the rank of its rarest label."""
        (labels,) = self._columns(records, [str(self.label)]).values()
        if not isinstance(labels, Sequences):
            return tf.cast(labels, tf.int32)
        ranks = tf.gather(self._rarity.astype(np.int32), labels.steps)
        rarest = tf.math.unsorted_segment_min(ranks, _rows(labels), tf.size(records))
        return tf.minimum(rarest, len(self._rarity))

    def read_lengths(self, records: tf.Tensor) -> tf.Tensor:
        """Returns numbers to sort records by, so that neighbours need little padding."""
        if all(
            feature.dtype == "float32" if name in self.sequences else _is_small(feature)
            for name, feature in self.features.items()
        ):
            # Every step takes the same number of bytes, so there is no need to parse.
            return tf.strings.length(records)

        def lengths(part: tf.Tensor) -> tf.Tensor:
            found, padding_of = self._columns(part, self.sequences), self.selection.padding_of
            return tf.add_n([TensorLayout(found[n], padding_of(n)).counts for n in found])

        # A part at a time, since a parsed integer may be eight times as large as a stored one.
        size = tf.size(records, tf.int64)
        parts = tf.data.Dataset.from_tensor_slices(records).batch(size // _PARTS_OF_POOL + 1)
        return parts.map(lengths).rebatch(size[None]).get_single_element()

    def _columns(self, records: tf.Tensor, names: Iterable[str]) -> Columns:
        # The raw op, because tf.io.parse_example is slow to trace and makes op names from keys.
        features, shapes = self.features, {name: self.selection.shape_of(name) for name in names}
        fixed = {name: features[name] for name, shape in shapes.items() if None not in shape}
        ragged = {name: features[name] for name in shapes if name not in fixed}
        found = tf.raw_ops.ParseExampleV2(
            serialized=records,
            names=tf.constant([], tf.string),
            sparse_keys=tf.constant([], tf.string),
            num_sparse=0,
            sparse_types=[],
            dense_keys=tf.constant(list(fixed), tf.string),
            dense_defaults=[tf.constant([], _STORED_AS[f.dtype]) for f in fixed.values()],
            dense_shapes=[shapes[name] for name in fixed],
            ragged_keys=tf.constant(list(ragged), tf.string),
            ragged_value_types=[_STORED_AS[f.dtype] for f in ragged.values()],
            ragged_split_types=[tf.int32] * len(ragged),
        )
        parsed = {n: _typed(v, fixed[n]) for n, v in zip(fixed, found.dense_values, strict=True)}
        for name in fixed.keys() & self.selection.windows:
            parsed[name] = Sequences.of_rows(parsed[name])
        for name, values, splits in zip(
            ragged, found.ragged_values, found.ragged_row_splits, strict=True
        ):
            feature = ragged[name]
            steps = tf.reshape(_typed(values, feature), [-1, *feature.shape[1:]])
            splits = tf.ensure_shape(splits, [records.shape[0] and records.shape[0] + 1])
            parsed[name] = Sequences.between(steps, splits // feature.width)
        return parsed


def _typed(values: tf.Tensor, feature: Feature) -> tf.Tensor:
    return tf.bitcast(values, tf.float64) if feature.dtype == "float64" else values


def _is_small(feature: Feature) -> bool:
    """Whether the feature's stored size differs by only a few bytes between records."""
    if feature.dtype == "string":
        return feature.role in METADATA_ROLES and not feature.shape
    return not feature.shape or (feature.dtype == "float32" and not feature.is_sequence)


def _rows(labels: Sequences) -> tf.Tensor:
    return tf.searchsorted(labels.starts, tf.range(tf.size(labels.steps)), side="right") - 1


def _multi_hot(labels: Sequences, classes: int) -> tf.Tensor:
    rows = _rows(labels)
    places = tf.stack([rows, tf.cast(labels.steps, tf.int32)], axis=1)
    shape = [tf.size(labels.starts), classes]
    counts = tf.scatter_nd(places, tf.ones_like(rows, tf.float32), shape)
    return tf.ensure_shape(tf.minimum(counts, 1), [labels.starts.shape[0], classes])
