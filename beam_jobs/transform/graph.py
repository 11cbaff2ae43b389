"""The fitted flags as a TensorFlow graph, which gives what `FittedTransform.apply` does."""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from beam_jobs.options.spec import RESERVED_TOKENS
from beam_jobs.transform.fitted import END_ID, START_ID, UNKNOWN_ID, Coefficients, FittedTransform
from beam_jobs.transform.one_hot import with_stacks
from beam_jobs.transform.plan import FeatureTransform, blocks
from beam_jobs.transform.quiet import quiet_import
from tfrecord_io.schema import DType, Feature

with quiet_import():
    import tensorflow as tf

    from tfrecord_io.serving.raw_values import batch_spec
    from tfrecord_io.serving.tensor_transform import GRAPH_NAME

Tensors = dict[str, Any]  # by feature; a sequence is a RaggedTensor

#: Where `tft.TFTransformOutput` finds the outputs' schema, and the files of its own vocabularies.
METADATA_NAME = "transformed_metadata"
ASSETS_NAME = f"{METADATA_NAME}/asset_map"

_OTHER_SPACE = r"[\x1c-\x1f\x85]|[^ \PZ]"  # at which Python's `str.split` cuts too
_STORED_AS = {
    "int64": schema_pb2.INT,
    "float32": schema_pb2.FLOAT,
    "float64": schema_pb2.INT,
    "string": schema_pb2.BYTES,
}


def saved_files(
    fitted: FittedTransform, vocabularies: Mapping[str, list[bytes]]
) -> dict[str, bytes]:
    """The SavedModel and its metadata, by path, laid out as tensorflow-transform does it."""
    model = tf.Module()
    with tf.device("CPU"), tempfile.TemporaryDirectory(prefix="evenshard-") as folder:
        tables = lookup_tables(vocabularies)
        function = tf.function(
            lambda inputs: storable(preprocess(inputs, fitted, tables)), autograph=False
        )
        specs = {name: batch_spec(each.raw) for name, each in fitted.transforms.items()}
        model.resources = list(tables.values())
        model.transform_fn = function.get_concrete_function(specs)
        tf.saved_model.save(model, f"{folder}/{GRAPH_NAME}")
        paths = filter(Path.is_file, Path(folder).rglob("*"))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    schema = _schema(fitted.results({}))
    return files | {f"{METADATA_NAME}/schema.pbtxt": schema.encode(), ASSETS_NAME: b"{}"}


def lookup_tables(vocabularies: Mapping[str, list[bytes]]) -> dict[str, Any]:
    tables = {}
    with tf.init_scope():
        for name, tokens in vocabularies.items():
            ids = np.append(UNKNOWN_ID, len(RESERVED_TOKENS) + np.arange(len(tokens)))
            # With the empty token, since a table may not be empty.
            entries = tf.lookup.KeyValueTensorInitializer([b"", *tokens], ids)
            tables[name] = tf.lookup.StaticHashTable(entries, UNKNOWN_ID)
    return tables


def preprocess(inputs: Tensors, fitted: FittedTransform, tables: Mapping[str, Any]) -> Tensors:
    """The inputs, with each that has a transform replaced by its result."""
    outputs = dict(inputs)
    for block in blocks(fitted.transforms):
        name, transform = next(iter(block.items()))
        if not transform.is_numeric:
            outputs[name] = _text(inputs[name], transform, tables.get(name))
            continue
        work = partial(_numbers, by=fitted.coefficients(block), dtype=transform.result.dtype)
        if transform.raw.shape:
            outputs[name] = tf.ragged.map_flat_values(work, inputs[name])
        else:
            matrix = tf.stack([inputs[name] for name in block], axis=1)  # [batch, features]
            outputs |= zip(block, tf.unstack(work(matrix), axis=1), strict=True)
    results = fitted.results({})
    joined = {
        name: tf.ragged.map_flat_values(_stacked, [outputs[p] for p in parts], results[name].dtype)
        for name, parts in fitted.stacks.items()
    }
    return with_stacks(outputs, fitted.stacks, joined)


def storable(outputs: Tensors) -> Tensors:
    """Each float64 as the int64 with its bits, as it is stored: tft allows no float64."""
    as_bits = partial(tf.ragged.map_flat_values, tf.bitcast, type=tf.int64)
    return {name: as_bits(t) if t.dtype == tf.float64 else t for name, t in outputs.items()}


def _numbers(values: tf.Tensor, by: Coefficients, dtype: DType) -> tf.Tensor:
    found = tf.cast(values, tf.float64)
    if not np.isnan(by.fill).all():
        found = tf.where(tf.math.is_nan(found), by.fill, found)
    if by.is_scaled.any():
        scores = (found * by.unit - by.centre) * by.factor
        found = scores if by.is_scaled.all() else tf.where(by.is_scaled, scores, found)
    return tf.cast(found, dtype)


def _text(texts: Any, transform: FeatureTransform, table: Any) -> Any:
    if any(transform.fills):
        fills = transform.text_fills
        texts = tf.ragged.map_flat_values(lambda t: tf.where(t == "", fills, t), texts)
    if not transform.has_vocabulary:
        return texts
    if transform.unit == "chars":
        texts = tf.strings.unicode_split(texts, "UTF-8")
    elif transform.unit:  # TensorFlow cuts only at the spaces of ASCII
        texts = tf.strings.split(tf.strings.regex_replace(texts, _OTHER_SPACE, " "))
    ids = tf.ragged.map_flat_values(table.lookup, texts)
    if transform.is_one_hot:
        return tf.ragged.map_flat_values(_one_hot, ids, transform.result)
    return _enclosed(ids) if transform.is_enclosed else ids


def _one_hot(ids: tf.Tensor, result: Feature) -> tf.Tensor:
    found = tf.one_hot(ids - len(RESERVED_TOKENS), len(result.channels))
    return tf.reshape(found, [-1, *filter(None, result.shape)])


def _stacked(parts: list[tf.Tensor], dtype: DType) -> tf.Tensor:
    return tf.concat([tf.cast(part, dtype) for part in parts], axis=-1)


def _enclosed(ids: Any) -> Any:
    is_ragged = isinstance(ids, tf.RaggedTensor)
    column = tf.ones([ids.nrows() if is_ragged else tf.shape(ids)[0], 1], tf.int64)
    return tf.concat([column * START_ID, ids, column * END_ID], axis=1)


def _schema(outputs: Mapping[str, Feature]) -> str:
    schema = schema_pb2.Schema()
    for name, feature in sorted(outputs.items()):
        entry = schema.feature.add(name=name, type=_STORED_AS[feature.dtype])
        found = schema_pb2.TensorRepresentation()
        if feature.is_sequence:
            entry.name = f"{name}$ragged_values"
            found.ragged_tensor.feature_path.step.append(entry.name)
            for size in feature.shape[1:]:
                found.ragged_tensor.partition.add(uniform_row_length=size)
            schema.tensor_representation_group[""].tensor_representation[name].CopyFrom(found)
        else:
            entry.presence.min_fraction = 1
            entry.shape.CopyFrom(schema_pb2.FixedShape(dim=[{"size": n} for n in feature.shape]))
    return text_format.MessageToString(schema)
