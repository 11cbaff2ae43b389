"""Builds the fitted flags as a TensorFlow graph, equivalent to `FittedTransform.apply`."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.operations import stack
from beam_jobs.transform.operations.base import named_channels
from beam_jobs.transform.operations.vocabulary import lookup_table
from beam_jobs.transform.quiet import quiet_import
from beam_jobs.transform.statistics import Fitted
from tfrecord_io.schema import Feature

with quiet_import():
    import tensorflow as tf

    from tfrecord_io.serving.raw_values import batch_spec
    from tfrecord_io.serving.tensor_transform import GRAPH_NAME

Tensors = dict[str, Any]  # by feature; a sequence is a RaggedTensor

#: Where `tft.TFTransformOutput` finds the outputs' schema, and the files of its own vocabularies.
METADATA_NAME = "transformed_metadata"
ASSETS_NAME = f"{METADATA_NAME}/asset_map"

_STORED_AS = {
    "int64": schema_pb2.INT,
    "float32": schema_pb2.FLOAT,
    "float64": schema_pb2.INT,
    "string": schema_pb2.BYTES,
}


def saved_files(
    fitted: FittedTransform, vocabularies: Mapping[str, list[bytes]]
) -> dict[str, bytes]:
    """Returns the SavedModel and its metadata, by path, in tensorflow-transform's layout."""
    model = tf.Module()
    with tf.device("CPU"), tempfile.TemporaryDirectory(prefix="evenshard-") as folder:
        tables = lookup_tables(vocabularies)
        function = tf.function(
            lambda inputs: storable(preprocess(inputs, fitted, tables)), autograph=False
        )
        specs = {name: batch_spec(each.raw) for name, each in fitted.transforms.items()}
        model.resources = [each["table"] for each in tables.values()]
        model.transform_fn = function.get_concrete_function(specs)
        if any(spec.dtype == tf.float64 for spec in specs.values()):
            model.unrounded_fn = model.transform_fn
            model.transform_fn = _taking_float32(function, fitted)
        tf.saved_model.save(model, f"{folder}/{GRAPH_NAME}")
        paths = filter(Path.is_file, Path(folder).rglob("*"))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    schema = _schema(fitted.results({}))
    return files | {f"{METADATA_NAME}/schema.pbtxt": schema.encode(), ASSETS_NAME: b"{}"}


def _taking_float32(function: Any, fitted: FittedTransform) -> Any:
    """Wraps the function for `tft.TFTransformOutput`, whose Keras layer rounds every float64."""
    raw = {name: each.raw for name, each in fitted.transforms.items()}
    wide = {name: replace(f, dtype="float32") for name, f in raw.items() if f.dtype == "float64"}

    def widened(inputs: Tensors) -> Tensors:
        return function(inputs | {name: tf.cast(inputs[name], tf.float64) for name in wide})

    specs = {name: batch_spec(each) for name, each in (raw | wide).items()}
    return tf.function(widened, autograph=False).get_concrete_function(specs)


def lookup_tables(vocabularies: Mapping[str, list[bytes]]) -> dict[str, Fitted]:
    """Returns each vocabulary's tokens and lookup table, to pass to operations in `fitted`."""
    return {
        n: {"tokens": tokens, "table": lookup_table(tokens)} for n, tokens in vocabularies.items()
    }


def preprocess(inputs: Tensors, fitted: FittedTransform, tables: Mapping[str, Fitted]) -> Tensors:
    """Applies each feature's transform, and returns the results with the untouched inputs."""
    outputs = dict(inputs)
    # Scalars that are treated alike go through as one matrix, so a wide table makes a small graph.
    blocks: dict[object, list[str]] = {}
    for name, each in fitted.transforms.items():
        statistics = fitted.statistics_of(name)
        if not each.is_numeric:
            for operation in each.operations:
                own = {**operation.own(statistics), **tables.get(name, {})}
                outputs[name] = operation.apply_in_tensorflow(outputs[name], own)
        elif each.raw.shape:
            work = partial(_numbers, names=[name], fitted=fitted)
            outputs[name] = tf.ragged.map_flat_values(work, inputs[name])
        else:
            kinds = (replace(operation, given=()) for operation in each.operations)
            key = each.raw.dtype, each.result.dtype, *kinds, *statistics
            blocks.setdefault(key, []).append(name)
    for names in blocks.values():
        matrix = tf.stack([inputs[name] for name in names], axis=1)  # [batch, features]
        outputs |= zip(names, tf.unstack(_numbers(matrix, names, fitted), axis=1), strict=True)
    return stack.joined(outputs, fitted.stacks, stack.apply_in_tensorflow)


def storable(outputs: Tensors) -> Tensors:
    """Turns each float64 into the int64 with its bits, as it is stored: tft has no float64."""
    as_bits = partial(tf.ragged.map_flat_values, tf.bitcast, type=tf.int64)
    return {name: as_bits(t) if t.dtype == tf.float64 else t for name, t in outputs.items()}


def _numbers(values: tf.Tensor, names: list[str], fitted: FittedTransform) -> tf.Tensor:
    """Transforms a matrix of features that all have the same operations."""
    transforms, statistics = [fitted.transforms[n] for n in names], map(fitted.statistics_of, names)
    joined: dict[str, list[Any]] = {}
    for key, own in (item for each in statistics for item in each.items()):
        joined.setdefault(key, []).extend(own)
    found = tf.cast(values, tf.float64)
    for alike in zip(*(each.operations for each in transforms), strict=True):
        operation = replace(alike[0], given=tuple(value for each in alike for value in each.given))
        result = operation.apply_in_tensorflow(found, operation.own(joined))
        is_named = named_channels(operation)
        found = result if is_named.all() else tf.where(is_named, result, found)
    return tf.cast(found, transforms[0].result.dtype)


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
