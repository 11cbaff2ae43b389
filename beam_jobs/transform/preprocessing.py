"""The fitting flags as a tensorflow-transform `preprocessing_fn`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from beam_jobs.options.spec import RESERVED_TOKENS
from beam_jobs.transform import analyzers
from beam_jobs.transform.artifacts import Artifacts
from beam_jobs.transform.plan import MEAN, FeatureTransform, blocks
from beam_jobs.transform.tft_internals import tf

Tensors = dict[str, Any]  # by feature; a sequence is a RaggedTensor

_UNKNOWN, _START, _END = 1, 2, 3
_OTHER_SPACE = r"[\x1c-\x1f\x85]|[^ \PZ]"  # at which Python's `str.split` cuts too


def preprocess(
    inputs: Tensors, transforms: Mapping[str, FeatureTransform], artifacts: Artifacts
) -> Tensors:
    """The inputs, with each that has a transform replaced by its result."""
    outputs = dict(inputs)
    for block in blocks(transforms):
        name, transform = next(iter(block.items()))
        if not transform.is_numeric:
            outputs[name] = _text(inputs[name], name, transform, artifacts)
        elif transform.raw.shape:
            work = partial(_numbers, block=block, artifacts=artifacts)
            outputs[name] = tf.ragged.map_flat_values(work, inputs[name])
        else:
            matrix = tf.stack([inputs[name] for name in block], axis=1)  # [batch, features]
            outputs |= zip(
                block, tf.unstack(_numbers(matrix, block, artifacts), axis=1), strict=True
            )
    return outputs


def _numbers(
    values: tf.Tensor, block: Mapping[str, FeatureTransform], artifacts: Artifacts
) -> tf.Tensor:
    """Gaps are filled in the channel's own units, and then it is scaled. Both are in float64."""
    scaled = np.array([each for transform in block.values() for each in transform.scaled])
    fills = [each for transform in block.values() for each in transform.fills]
    by_mean = np.array([fill == MEAN for fill in fills])
    fill = tf.constant([np.nan if f in (None, MEAN) else float(f) for f in fills], tf.float64)
    found = tf.cast(values, tf.float64)
    if scaled.any() or by_mean.any():
        rows = tf.reshape(values, [-1, len(scaled)])  # [rows, channels]
        keep = partial(artifacts.keep_moments, next(iter(block)))
        mean, variance = analyzers.mean_and_variance(rows, keep)
        fill = tf.where(by_mean, mean, fill)
    if any(fills):
        found = tf.where(tf.math.is_nan(found), fill, found)
    if scaled.any():
        deviation = tf.where(tf.logical_and(scaled, variance > 0), tf.sqrt(variance), 1)
        found = (found - tf.where(scaled, mean, 0)) / deviation
    return tf.cast(found, next(iter(block.values())).result.dtype)


def _text(texts: Any, name: str, transform: FeatureTransform, artifacts: Artifacts) -> Any:
    if any(transform.fills):
        fills = [fill or "" for fill in transform.fills]
        texts = tf.ragged.map_flat_values(lambda t: tf.where(t == "", fills, t), texts)
    if not transform.has_vocabulary:
        return texts
    if transform.unit == "chars":
        texts = tf.strings.unicode_split(texts, "UTF-8")
    elif transform.unit:  # TensorFlow cuts only at the spaces of ASCII
        texts = tf.strings.split(tf.strings.regex_replace(texts, _OTHER_SPACE, " "))
    ids = tf.ragged.map_flat_values(_ids, texts, name, transform, artifacts)
    return _enclosed(ids) if transform.is_enclosed else ids


def _ids(
    tokens: tf.Tensor, name: str, transform: FeatureTransform, artifacts: Artifacts
) -> tf.Tensor:
    most = transform.most_ids and transform.most_ids - len(RESERVED_TOKENS)
    keep = partial(artifacts.keep_tokens, name)
    known = analyzers.vocabulary(tf.reshape(tokens, [-1]), most, keep)
    # Until it is fitted, `known` is a placeholder. To depend on it puts off what needs the ids.
    is_fitted = not tf.is_symbolic_tensor(known)
    with tf.init_scope():
        keys = tf.concat([[""], known], 0) if is_fitted else [""]  # a table may not be empty
        ids = np.append(_UNKNOWN, len(RESERVED_TOKENS) + np.arange(len(keys) - 1))
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, ids), _UNKNOWN)
    with tf.control_dependencies([] if is_fitted else [known]):
        return tf.identity(table.lookup(tokens))


def _enclosed(ids: Any) -> Any:
    is_ragged = isinstance(ids, tf.RaggedTensor)
    column = tf.ones([ids.nrows() if is_ragged else tf.shape(ids)[0], 1], tf.int64)
    return tf.concat([column * _START, ids, column * _END], axis=1)
