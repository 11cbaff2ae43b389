"""`load_transform` in TensorFlow, and the SavedModel that it runs."""

import json
import tempfile
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfrecord_io import storage
from tfrecord_io.dataset_files import PathLike, join, open_binary
from tfrecord_io.errors import DatasetError
from tfrecord_io.loading.options import Contents
from tfrecord_io.manifest import Manifest
from tfrecord_io.serving.base import ServedTransform
from tfrecord_io.serving.cleaning import Cleaning
from tfrecord_io.serving.raw_values import as_batch, batch_spec, blank_batch, row_count, stacked
from tfrecord_io.streaming.padding import Sequences, TensorLayout

GRAPH_NAME = "transform_fn"
#: Tells this process from others. A graph that calls Python runs only in the one that made it.
PROCESS = uuid.uuid4().hex

_PYTHON_OPERATIONS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}

Tensors = dict[str, Any]


class SavedGraph:
    """A SavedModel from tensorflow-transform. Its outputs hold a float64 as an int64's bits."""

    def __init__(self, folder: str) -> None:
        if storage.has_wildcards(folder):
            self._copy = tempfile.TemporaryDirectory(prefix="evenshard-")  # lasts as long as this
            storage.copy_folder(folder, self._copy.name)
            folder = self._copy.name
        self._model = tf.saved_model.load(folder)  # owns the tables
        self._function = getattr(self._model, "unrounded_fn", self._model.transform_fn)
        self.inputs: Tensors = self._function.structured_input_signature[0][0]
        self.outputs: Tensors = self._function.structured_outputs

    @property
    def calls_python(self) -> bool:
        """Whether it uses tf.numpy_function or tf.py_function, whose code is not saved."""
        graph = self._function.graph.as_graph_def()
        nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
        return any(node.op in _PYTHON_OPERATIONS for node in nodes)

    def __call__(self, inputs: Tensors) -> Tensors:
        return self._function(*tf.nest.flatten(inputs, expand_composites=True))


def _load_graph(folder: str) -> tuple[SavedGraph, dict[str, Any]]:
    """Returns the fitted transform and its signature."""
    try:
        with open_binary(join(folder, "signature.json")) as file:
            signature = json.loads(file.read())
        graph = SavedGraph(join(folder, GRAPH_NAME))
    except (OSError, ValueError, tf.errors.OpError) as error:
        raise DatasetError(f"The transform in {folder} can't be loaded: {error}") from None
    if signature.get("process") != PROCESS and graph.calls_python:
        raise DatasetError(
            f"The transform in {folder} can't be served: its --preprocessing-fn calls Python "
            "through tf.numpy_function or tf.py_function, and that code was not saved. Write it "
            "with TensorFlow operations, and build again. The shards can still be loaded."
        )
    return graph, signature


class TensorTransform(ServedTransform):
    """Gives tensors. It works eagerly, in a tf.function and in `Dataset.map`."""

    _bad_values = (TypeError, ValueError, tf.errors.InvalidArgumentError)

    def __init__(self, path: PathLike, manifest: Manifest, contents: Contents) -> None:
        self._graph: SavedGraph | None = None
        signature: dict[str, Any] = {}
        if manifest.transform:
            self._graph, signature = _load_graph(join(path, manifest.transform.path))
        super().__init__(path, manifest, contents, signature)
        recorded = signature.get("cleaning", {"all": {}, "inputs": {}})
        self._cleaning = {
            name: Cleaning(**recorded["all"], **recorded["inputs"].get(name, {}))
            for name in self._raw
        }
        for name, each in manifest.tokenizers.items():
            self._cleaning[name] = Cleaning(trims=each.trims, na_values=each.na_values)
        self._traced: dict[tuple[str, ...], Callable[[list[Any]], Tensors]] = {}

    @tf.autograph.experimental.do_not_convert
    def __call__(self, raw: Mapping[str, Any]) -> Tensors:
        """Returns the stored features that can be computed from `raw`, a batch for each column."""
        groups = {name: self._group(name) for name in self._needs}
        nested = [key for key in groups.values() if key in raw and isinstance(raw[key], Mapping)]
        rest = {key: raw[key] for key in raw if key not in nested}
        found = self._served(*self._batches(rest)) if rest or not nested else {}
        for name in (name for name in groups if groups[name] in nested):
            found |= self._served(*self._batches(raw[groups[name]], only=name))
        return found

    def _served(self, inputs: Tensors, outputs: tuple[str, ...]) -> Tensors:
        names = list(inputs)
        if outputs not in self._traced:
            self._traced[outputs] = tf.function(
                lambda given: self._apply(dict(zip(names, given, strict=True)), outputs),
                input_signature=[[batch_spec(self._raw[name]) for name in names]],
                autograph=False,
            )
        return dict(self._traced[outputs](list(inputs.values())))

    def _converted(self, name: str, values: list[Any], are_channels: bool) -> Any:
        how = self._raw[name], self._cleaning[name]
        return stacked(values, *how) if are_channels else as_batch(values[0], *how)

    def _tokenized(self, name: str, batch: tf.Tensor | tf.RaggedTensor) -> Tensors:
        """Returns a feature's ragged ids and, for joined texts, each second text's start."""
        tokenizer = self._tokenizers[name]
        joined = tokenizer.saved.joined
        given = [batch.values, batch.row_lengths()] if tokenizer.raw.is_sequence else [batch]
        types = [tf.int64] * (3 if joined else 2)
        found = tf.numpy_function(tokenizer, given, types, stateful=False)
        ids, counts, *starts = (tf.ensure_shape(each, [None]) for each in found)
        ragged = tf.RaggedTensor.from_row_lengths(ids, counts, validate=False)
        return {name: ragged} | ({joined.second_start: starts[0]} if joined else {})

    def _apply(self, given: Tensors, outputs: tuple[str, ...]) -> Tensors:
        found = dict(given)
        for name in filter(given.__contains__, self._tokenizers):
            found |= self._tokenized(name, given[name])
        if self._graph:
            # It takes every input. What follows from the blank ones is pruned, and never runs.
            rows = row_count(next(iter(given.values())))
            fed = {
                name: found[name] if name in found else blank_batch(self._fed[name], rows)
                for name in self._graph.inputs
            }
            found |= self._graph(fed)
        return {name: self._as_loaded(name, found[name]) for name in outputs}

    def _as_loaded(self, name: str, tensor: Any) -> Any:
        feature = self._stored[name]
        values = tensor.flat_values if feature.is_sequence else tensor
        if values.dtype != feature.dtype:
            values = tf.bitcast(values, feature.dtype)
        if not feature.is_sequence:
            return values
        steps = tf.reshape(values, [-1, *feature.shape[1:]])
        sequences = Sequences.between(steps, tensor.row_splits)
        return TensorLayout(sequences, self._padding_of(name)).array()
