"""The flags' fitted transform and then the user's function, as one `preprocessing_fn`."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.graph import (
    ASSETS_NAME,
    METADATA_NAME,
    Tensors,
    lookup_tables,
    preprocess,
    storable,
)
from beam_jobs.transform.users import tensors
from beam_jobs.transform.users.function import Trial, UsersFunction
from beam_jobs.transform.users.tft_internals import SAVED_METADATA, tf
from readers.errors import BuildError
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.schema import DType, Feature
from tfrecord_io.serving.raw_values import blank_batch
from tfrecord_io.serving.tensor_transform import GRAPH_NAME, SavedGraph


@dataclass(frozen=True)
class Transformer:
    """The `preprocessing_fn` that tensorflow-transform analyses: the flags, then the user's."""

    raw: dict[str, Feature]  # every feature and the label, as the graph takes them
    label: str | None
    fitted: FittedTransform
    scratch: Scratch
    users: UsersFunction
    dtypes: Mapping[str, DType]  # of each feature to store
    needs: Mapping[str, list[str]]  # the raw features, for each of those

    @classmethod
    def of(
        cls,
        raw: dict[str, Feature],
        label: str | None,
        fitted: FittedTransform,
        scratch: Scratch,
        users: UsersFunction,
    ) -> tuple[Self, Trial]:
        found = cls(raw, label, fitted, scratch, users, {}, {})
        specs = tensors.Feed(found._after_flags).adapter.TypeSpecs()
        trial = users.try_out(specs, label, found._weight)
        return replace(found, dtypes=trial.dtypes, needs=trial.needs), trial

    @property
    def _after_flags(self) -> dict[str, Feature]:
        return self.fitted.results(self.raw)

    @property
    def _weight(self) -> str | None:
        return next((name for name, each in self.raw.items() if each.role == "weight"), None)

    @cached_property
    def feed(self) -> tensors.Feed:
        return tensors.Feed(self.raw)

    def preprocessing_fn(self, inputs: Tensors) -> Tensors:
        tables = lookup_tables(self.fitted.tokens(self.scratch))
        fitted = preprocess(inputs, self.fitted, tables)
        return storable(self.users(fitted, self.label, self._weight))

    def features(self, graph: SavedGraph) -> dict[str, Feature]:
        """Returns the stored features, except the label, with the shapes that the graph gives."""
        given, found = self._after_flags, {}
        for name, dtype in self.dtypes.items():
            like = replace(given.get(name, Feature(dtype)), dtype=dtype)
            found[name] = tensors.described(graph.outputs[name], like)
        return found


@dataclass(frozen=True)
class SavedFunction:
    """Runs batches through the saved graph of a `Transformer`."""

    name: str
    folder: str
    raw: dict[str, Feature]  # all that the graph takes
    outputs: dict[str, Feature]  # those that follow from what the batches have

    def apply(self, table: pa.Table, graph: SavedGraph) -> dict[str, pa.Array]:
        feed = tensors.Feed({n: f for n, f in self.raw.items() if n in table.column_names})
        runs = [self._apply(batch, feed, graph) for batch in feed.batches(table)]
        return {n: pa.concat_arrays([run[n] for run in runs]) for n in self.outputs}

    def _apply(
        self, batch: pa.RecordBatch, feed: tensors.Feed, graph: SavedGraph
    ) -> dict[str, pa.Array]:
        with tf.device("CPU"):
            given = feed.adapter.ToBatchTensors(batch)
            absent = self.raw.keys() - given.keys()
            given |= {name: blank_batch(self.raw[name], len(batch)) for name in absent}
            outputs = graph({name: given[name] for name in graph.inputs})
        columns = {name: tensors.column(outputs[name], f) for name, f in self.outputs.items()}
        for name, column in columns.items():
            if len(column) != len(batch):
                raise BuildError(
                    f'--preprocessing-fn {self.name} returns {len(column):,} values of "{name}" '
                    f"for {len(batch):,} examples. The first axis is the batch. To filter examples "
                    "out, use --where."
                )
        return columns


def save_graph(graph: str, assets: Mapping[str, str], folder: str) -> None:
    """Copies what the analysis saved. `assets` names the file of each vocabulary that it made."""
    for file in storage.walk(graph):
        name = file.path.removeprefix(f"{graph}/")
        first, _, rest = name.partition("/")
        place = f"{METADATA_NAME}/{rest}" if first == SAVED_METADATA else f"{GRAPH_NAME}/{name}"
        storage.write_bytes(f"{folder}/{place}", storage.read_bytes(file.path))
    storage.write_bytes(f"{folder}/{ASSETS_NAME}", json.dumps(assets, indent=1).encode())


def load_graph(folder: str) -> SavedGraph:
    """Loads the saved graph from a local copy, since TensorFlow can't read every store."""
    with tempfile.TemporaryDirectory(prefix="evenshard-") as copy:
        storage.copy_folder(f"{folder}/{GRAPH_NAME}", copy)
        return SavedGraph(copy)


def own_vocabularies(folder: str) -> Iterator[tuple[str, list[bytes]]]:
    """Yields the name and tokens of each vocabulary that the user's function saved as text."""
    for name, file_name in json.loads(storage.read_bytes(f"{folder}/{ASSETS_NAME}")).items():
        path = f"{folder}/{GRAPH_NAME}/assets/{file_name}"
        if storage.status(path) and not path.endswith(".tfrecord.gz"):
            yield name, storage.read_bytes(path).splitlines()
