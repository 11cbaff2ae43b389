"""Turn a batch of serialized records into what a model takes, with one parse."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfrecord_io.loading.checks import as_list, check_choice, invalid
from tfrecord_io.loading.options import Contents, Padding
from tfrecord_io.manifest import Manifest
from tfrecord_io.schema import METADATA_ROLES, Feature
from tfrecord_io.streaming.padding import Sequences, fill_value

_STORED_AS = {"int64": tf.int64, "float32": tf.float32, "float64": tf.int64, "string": tf.string}

_PARTS_OF_POOL = 16

Parsed = dict[str, Any]  # a Sequences for each sequence, and a tensor for every other feature


class Parser:
    """Parses records into what `contents` asks for. Raises ValueError if the dataset lacks it."""

    def __init__(self, manifest: Manifest, contents: Contents) -> None:
        self.features, self.contents = manifest.features, contents
        self.label = manifest.label.feature if manifest.label else None
        self.classes = len(manifest.label.classes) if manifest.label else 0
        self.sequences = [n for n, f in self.features.items() if f.is_sequence and n != self.label]
        #: Each name that can be asked for, with its feature and what is wanted of it.
        self.views = {name: (name, "values") for name in self.features}
        for name in self.sequences:
            for view in ("length", "mask"):
                self.views.setdefault(f"{name}_{view}", (name, view))
        self.y = next(iter(self._with_role("target")), self.label) if contents.supervised else None
        self.x = self._default_x() if contents.features is None else as_list(contents.features)
        self._check()
        needed = [self.views[name][0] for name in self.x] + ([self.y] if self.y else [])
        self.needed = list(dict.fromkeys(needed))
        self.padded = [name for name in self.needed if name in self.sequences]
        for name in self.padded:
            fill_value(contents.padding_of(name), tf.as_dtype(self.features[name].dtype))

    def elements(self, records: tf.Tensor) -> Any:
        contents = self.contents
        parsed = self._parse(records, self.needed)
        inputs = parsed
        if contents.teacher_forcing and self.y:
            inputs = parsed | {self.y: parsed[self.y].without_last()}
            parsed = parsed | {self.y: parsed[self.y].without_first()}
        x: Any = {name: self._view(inputs, name) for name in self.x}
        unnamed = contents.features is None and contents.supervised and len(x) == 1
        if unnamed or isinstance(contents.features, str):
            x = x[self.x[0]]
        if self.y is None:
            return x
        if contents.teacher_forcing:
            x = (x, inputs[self.y].padded())
        if contents.sample_weight:
            return x, self._view(parsed, self.y), tf.cast(parsed[self.y].mask(), tf.float32)
        return x, self._view(parsed, self.y)

    def read_labels(self, records: tf.Tensor) -> tf.Tensor:
        return self._parse(records, [str(self.label)])[str(self.label)]

    def read_lengths(self, records: tf.Tensor) -> tf.Tensor:
        """Numbers to sort records by, so that neighbours need little padding."""
        if all(
            feature.dtype == "float32" if name in self.padded else _is_small(feature)
            for name, feature in self.features.items()
        ):
            # Every step takes the same number of bytes, so there is no need to parse.
            return tf.strings.length(records)

        def lengths(part: tf.Tensor) -> tf.Tensor:
            return tf.add_n([s.kept_lengths() for s in self._parse(part, self.padded).values()])

        # A part at a time, since a parsed integer may be eight times as large as a stored one.
        size = tf.size(records, tf.int64)
        parts = tf.data.Dataset.from_tensor_slices(records).batch(size // _PARTS_OF_POOL + 1)
        return parts.map(lengths).rebatch(size[None]).get_single_element()

    def _with_role(self, *roles: str) -> list[str]:
        return [name for name, feature in self.features.items() if feature.role in roles]

    def _default_x(self) -> list[str]:
        if not self.contents.supervised:
            return list(self.features)
        inputs = [name for name in self._with_role("feature") if name != self.label]
        if names := self._with_role("source") or inputs:
            return names
        advice = f"No feature is an input by default. Choose from {list(self.features)}."
        raise invalid("features", None, advice)

    def _check(self) -> None:
        contents = self.contents
        for name in self.x:
            check_choice("features", name, self.views)
        contents.check_keys(self.sequences)
        for option in ("teacher_forcing", "sample_weight"):
            if getattr(contents, option) and self.y not in self.sequences:
                raise invalid(option, True, "It needs a dataset whose target is a sequence.")
        if contents.one_hot and (self.label is None or self.label not in [self.y, *self.x]):
            raise invalid("one_hot", True, "It needs a label, and these elements have none.")

    def _view(self, parsed: Parsed, name: str) -> Any:
        feature, view = self.views[name]
        found = parsed[feature]
        if feature == self.label:
            if isinstance(found, Sequences):
                return _multi_hot(found, self.classes)
            return tf.one_hot(found, self.classes) if self.contents.one_hot else found
        if view == "length":
            return tf.cast(found.kept_lengths(), tf.int64)
        if view == "mask":
            return found.mask()
        return found.padded() if isinstance(found, Sequences) else found

    def _parse(self, records: tf.Tensor, names: Iterable[str]) -> Parsed:
        # The raw op, because tf.io.parse_example is slow to trace and makes op names from keys.
        fixed = {name: self.features[name] for name in names if not self.features[name].is_sequence}
        ragged = {name: self.features[name] for name in names if name not in fixed}
        found = tf.raw_ops.ParseExampleV2(
            serialized=records,
            names=tf.constant([], tf.string),
            sparse_keys=tf.constant([], tf.string),
            num_sparse=0,
            sparse_types=[],
            dense_keys=tf.constant(list(fixed), tf.string),
            dense_defaults=[tf.constant([], _STORED_AS[f.dtype]) for f in fixed.values()],
            dense_shapes=[f.shape for f in fixed.values()],
            ragged_keys=tf.constant(list(ragged), tf.string),
            ragged_value_types=[_STORED_AS[f.dtype] for f in ragged.values()],
            ragged_split_types=[tf.int32] * len(ragged),
        )
        parsed = {n: _typed(v, fixed[n]) for n, v in zip(fixed, found.dense_values, strict=True)}
        for name, values, splits in zip(
            ragged, found.ragged_values, found.ragged_row_splits, strict=True
        ):
            feature = ragged[name]
            steps = tf.reshape(_typed(values, feature), [-1, *feature.shape[1:]])
            splits //= feature.width  # [batch + 1]
            starts, ends = (tf.ensure_shape(s, records.shape) for s in (splits[:-1], splits[1:]))
            # Labels are never padded, and a max_length for each feature needn't name them.
            options = self.contents.padding_of(name) if name != self.label else Padding()
            parsed[name] = Sequences(steps, starts, ends - starts, options, end_to_end=True)
        return parsed


def _typed(values: tf.Tensor, feature: Feature) -> tf.Tensor:
    return tf.bitcast(values, tf.float64) if feature.dtype == "float64" else values


def _is_small(feature: Feature) -> bool:
    """Whether the feature's stored size differs by only a few bytes between records."""
    if feature.dtype == "string":
        return feature.role in METADATA_ROLES and not feature.shape
    return not feature.shape or (feature.dtype == "float32" and not feature.is_sequence)


def _multi_hot(labels: Sequences, classes: int) -> tf.Tensor:
    rows = tf.searchsorted(labels.starts, tf.range(tf.size(labels.steps)), side="right") - 1
    places = tf.stack([rows, tf.cast(labels.steps, tf.int32)], axis=1)
    shape = [tf.size(labels.starts), classes]
    counts = tf.scatter_nd(places, tf.ones_like(rows, tf.float32), shape)
    return tf.ensure_shape(tf.minimum(counts, 1), [labels.starts.shape[0], classes])
