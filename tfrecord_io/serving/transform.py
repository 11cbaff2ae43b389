"""`load_transform`, and the SavedModel that it runs."""

import difflib
import json
import uuid
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfrecord_io.dataset_files import PathLike, join, open_binary, read_manifest
from tfrecord_io.errors import DatasetError
from tfrecord_io.loading.options import Contents, PadTo, PadValue, Side
from tfrecord_io.schema import METADATA_ROLES, Feature
from tfrecord_io.serving.cleaning import Cleaning
from tfrecord_io.serving.raw_values import as_batch, batch_spec, blank_batch, row_count, stacked
from tfrecord_io.serving.tokenizers import ServedTokenizer
from tfrecord_io.streaming.padding import Sequences

GRAPH_NAME = "transform_fn"
#: Tells this process from others. A graph that calls Python runs only in the one that made it.
PROCESS = uuid.uuid4().hex

_PYTHON_OPERATIONS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}

Tensors = dict[str, Any]


def load_transform(
    path: PathLike,
    *,
    padding: Side = "post",
    truncating: Side = "post",
    max_length: int | Mapping[str, int] | None = None,
    pad_value: PadValue | Mapping[str, PadValue] | None = None,
    pad_to: PadTo = "longest",
    pad_to_multiple_of: int | None = None,
    keep_last: bool = False,
) -> Callable[[Mapping[str, Any]], Tensors]:
    """The function that made the stored features of the dataset in `path` from raw values.

    It takes a batch of values for each name: lists, arrays, tensors or a DataFrame's columns. It
    returns every stored feature that follows from those, padded as `load` would pad it. Values
    are cleaned as the build cleaned its input's.

        transform = load_transform("out/")
        model.predict(transform({"text": ["see you at six"]})["text"])
    """
    contents = Contents(
        padding,
        truncating,
        max_length,
        pad_value,
        pad_to,
        pad_to_multiple_of=pad_to_multiple_of,
        keep_last=keep_last,
    )
    return _Transform(path, contents)


class SavedGraph:
    """A SavedModel from tensorflow-transform. Its outputs hold a float64 as an int64's bits."""

    def __init__(self, folder: str) -> None:
        self._model = tf.saved_model.load(folder)  # owns the tables
        self.inputs: Tensors = self._model.transform_fn.structured_input_signature[0][0]
        self.outputs: Tensors = self._model.transform_fn.structured_outputs

    @property
    def calls_python(self) -> bool:
        """Whether it uses tf.numpy_function or tf.py_function, whose code is not saved."""
        graph = self._model.transform_fn.graph.as_graph_def()
        nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
        return any(node.op in _PYTHON_OPERATIONS for node in nodes)

    def __call__(self, inputs: Tensors) -> Tensors:
        return self._model.transform_fn(*tf.nest.flatten(inputs, expand_composites=True))


def _load_graph(folder: str) -> tuple[SavedGraph, dict[str, Any]]:
    """The fitted transform, and its signature."""
    try:
        with open_binary(join(folder, "signature.json")) as file:
            signature = json.loads(file.read())
        graph = SavedGraph(join(folder, GRAPH_NAME))
    except (OSError, ValueError, tf.errors.OpError) as error:
        raise DatasetError(f"The transform in {folder} can't be loaded: {error}") from None
    if signature.get("process") != PROCESS and graph.calls_python:
        raise DatasetError(
            f"The transform in {folder} can't be served: its --preprocessing-fn calls Python "
            "through tf.numpy_function or tf.py_function, and that code was not saved. Write "
            "it with TensorFlow operations, and build again. The shards load as they are."
        )
    return graph, signature


class _Transform:
    def __init__(self, path: PathLike, contents: Contents) -> None:
        manifest = read_manifest(path)
        if not (manifest.transform or manifest.tokenizers):
            raise DatasetError(
                f"The dataset in {path} has no transform: it was built without --normalize, "
                "--fill-missing, --one-hot, --vocabulary, --tokenize and --preprocessing-fn."
            )
        self._graph = None
        signature: dict[str, Any] = {"inputs": {}, "columns": {}}
        signature["needs"] = {name: [name] for name in manifest.tokenizers}
        if manifest.transform:
            self._graph, signature = _load_graph(join(path, manifest.transform.path))
        self._raw = {
            name: Feature(each["dtype"], tuple(each["shape"]), channels=tuple(each["channels"]))
            for name, each in signature["inputs"].items()
        }
        recorded = signature.get("cleaning", {"all": {}, "inputs": {}})
        self._cleaning = {
            name: Cleaning(**recorded["all"], **recorded["inputs"].get(name, {}))
            for name in self._raw
        }
        self._label = manifest.label and manifest.label.feature
        self._columns: dict[str, str] = signature["columns"]
        self._needs: dict[str, list[str]] = signature["needs"]
        self._fed = dict(self._raw)  # the graph takes a tokenizer's ids, and the caller its text
        self._tokenizers = {n: ServedTokenizer(path, t) for n, t in manifest.tokenizers.items()}
        for name, each in self._tokenizers.items():
            self._raw[name], self._cleaning[name] = each.raw, each.cleaning
            self._columns[name] = manifest.tokenizers[name].column
        self._stored, self._contents, self._pad_ids = manifest.features, contents, manifest.pad_ids
        self._traced: dict[tuple[str, ...], Callable[[list[Any]], Tensors]] = {}
        contents.check_keys([name for name in self._needs if self._stored[name].is_sequence])

    @tf.autograph.experimental.do_not_convert
    def __call__(self, raw: Mapping[str, Any]) -> Tensors:
        keys = {name: found for name in self._raw if (found := self._keys(name, raw))}
        outputs = tuple(name for name, needs in self._needs.items() if keys.keys() >= set(needs))
        names = list(dict.fromkeys(name for output in outputs for name in self._needs[output]))
        if not names:
            needed = dict.fromkeys(name for needs in self._needs.values() for name in needs)
            raise ValueError(
                f"No stored feature follows from {list(raw)}. The transform also takes "
                f"{self._absent(needed, raw)}."
            )
        self._warn_of_strays(raw, keys)
        inputs = [self._batch(name, keys[name], raw) for name in names]
        counts = {name: each.shape[0] for name, each in zip(names, inputs, strict=True)}
        if len(set(counts.values()) - {None}) > 1:
            raise ValueError(f"Each name needs a value for each example, and they have {counts}.")
        if outputs not in self._traced:
            self._traced[outputs] = tf.function(
                lambda given: self._apply(dict(zip(names, given, strict=True)), outputs),
                input_signature=[[batch_spec(self._raw[name]) for name in names]],
                autograph=False,
            )
        return self._traced[outputs](inputs)

    def _keys(self, name: str, raw: Mapping[str, Any]) -> tuple[str, ...]:
        """Where a feature is in `raw`: under its own name, its column's, or its channels'."""
        choices = ((name,), (self._columns.get(name, name),), self._raw[name].channels)
        return next((keys for keys in choices if all(key in raw for key in keys)), ())

    def _warn_of_strays(self, raw: Mapping[str, Any], keys: Mapping[str, tuple[str, ...]]) -> None:
        """A column that the transform doesn't take may be a misspelling of one that it lacks."""
        lacking = {
            need: None
            for output, needs in self._needs.items()
            for need in needs
            if need not in keys and self._stored[output].role not in METADATA_ROLES
        }
        used = {self._label, *(key for found in keys.values() for key in found)}
        if not lacking or not (strays := [key for key in raw if key not in used]):
            return
        wanted = self._absent(lacking, raw)
        folded = {key.casefold(): key for key in wanted}
        hints = "".join(
            f" Is {stray!r} meant to be {folded[close]!r}?"
            for stray in strays
            for close in difflib.get_close_matches(str(stray).casefold(), folded, 1)
        )
        warnings.warn(
            f"The transform ignores {strays}, and leaves out what needs {wanted}.{hints}",
            stacklevel=3,
        )

    def _absent(self, names: Iterable[str], raw: Mapping[str, Any]) -> list[str]:
        """The columns of these features that `raw` lacks."""
        columns = (self._raw[name].channels or [self._columns.get(name, name)] for name in names)
        return [key for keys in columns for key in keys if key not in raw]

    def _batch(self, name: str, keys: tuple[str, ...], raw: Mapping[str, Any]) -> Any:
        feature, cleaning = self._raw[name], self._cleaning[name]
        try:
            if keys == feature.channels and keys != (name,):
                return stacked([raw[key] for key in keys], feature, cleaning)
            return as_batch(raw[keys[0]], feature, cleaning)
        except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
            shape = ", ".join(str(size or "time") for size in ("batch", *feature.shape))
            raise ValueError(
                f'"{name}" should be a batch of {feature.dtype}, shaped [{shape}]: {error}'
            ) from None

    def _apply(self, given: Tensors, outputs: tuple[str, ...]) -> Tensors:
        found = given | {n: each(given[n]) for n, each in self._tokenizers.items() if n in given}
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
        ends = tf.cast(tensor.row_splits, "int32")
        options = self._contents.padding_of(name, self._pad_ids.get(name, 0))
        return Sequences(steps, ends[:-1], ends[1:] - ends[:-1], options).padded()
