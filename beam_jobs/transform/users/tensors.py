"""Converts between tables of examples and tensorflow-transform's batches and tensors."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio.tensor_adapter import TensorAdapter, TensorAdapterConfig

from beam_jobs.transform.users.tft_internals import tf
from readers import arrays
from tfrecord_io.schema import Feature

#: Bytes of a table in one batch. As tensors, a text's characters take some 50 times its size.
_BATCH_SIZE = 2 << 20

_ARROW = {
    "int64": pa.int64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.large_binary(),
}


class Feed:
    """Feeds features to a `preprocessing_fn`. Missing numbers are NaN; missing texts are empty."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features = features
        self.config = TensorAdapterConfig(
            pa.schema({name: pa.large_list(_ARROW[f.dtype]) for name, f in features.items()}),
            {name: _representation(name, feature) for name, feature in features.items()},
        )

    @cached_property
    def adapter(self) -> TensorAdapter:
        return TensorAdapter(self.config)

    def batches(self, table: pa.Table) -> Iterator[pa.RecordBatch]:
        table = table.select(list(self.features))
        rows = max(len(table) * _BATCH_SIZE // max(table.nbytes, 1), 1)
        for start in range(0, len(table), rows):
            run = table.slice(start, rows)
            columns = [_lists(run[name], feature) for name, feature in self.features.items()]
            yield pa.RecordBatch.from_arrays(columns, schema=self.config.arrow_schema)


def _representation(name: str, feature: Feature) -> schema_pb2.TensorRepresentation:
    if feature.is_sequence:
        steps = [{"uniform_row_length": size} for size in feature.shape[1:]]
        ragged = {"feature_path": {"step": [name]}, "partition": steps}
        return schema_pb2.TensorRepresentation(ragged_tensor=ragged)
    shape = {"dim": [{"size": size} for size in feature.shape]}
    return schema_pb2.TensorRepresentation(dense_tensor={"column_name": name, "shape": shape})


def _lists(column: pa.ChunkedArray, feature: Feature) -> pa.Array:
    """Copies a column into a list for each row. tensorflow-transform refuses sliced lists."""
    values = arrays.flat(column)
    if feature.dtype == "string":
        values = values.cast(pa.large_string()) if pa.types.is_integer(values.type) else values
        values = values.cast(pa.large_binary()).fill_null(b"")
    else:
        values = pa.array(arrays.numbers(values).astype(feature.dtype, copy=False))
    offsets = arrays.bounds(column) if feature.shape else np.arange(len(column) + 1)
    return arrays.lists(offsets, values)


def described(spec: tf.TypeSpec, like: Feature) -> Feature:
    """Returns `like` with the shape of one example in a batch of `spec`."""
    shape = tuple(spec.shape.as_list()[1:])
    return replace(like, shape=shape, channels=like.channels if shape == like.shape else ())


def column(tensor: Any, feature: Feature) -> pa.Array:
    """Converts a batch from `graph.storable` to an Arrow column, with nulls for missing values."""
    values = (tensor.flat_values if feature.is_sequence else tensor).numpy().ravel()
    if feature.dtype == "string":
        array = pa.array(values, pa.large_binary(), mask=values == b"")
    else:
        array = pa.array(values.view(feature.dtype), from_pandas=True)
    if not feature.shape:
        return array
    steps = tensor.row_splits.numpy() if feature.is_sequence else np.arange(len(tensor) + 1)
    return arrays.lists(steps.astype(np.int64) * feature.width, array)
