"""The whole transform: the flags' transforms, and after them the user's own function."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from beam_jobs.transform import tensors
from beam_jobs.transform.artifacts import Artifacts
from beam_jobs.transform.preprocessing import Tensors, preprocess
from beam_jobs.transform.tft_internals import tf
from beam_jobs.transform.users_function import Trial, UsersFunction
from tfrecord_io.codec.arrays import narrowed
from tfrecord_io.schema import DType, Feature
from tfrecord_io.serving import SavedGraph


@dataclass(frozen=True)
class Transformer:
    """Without a user's function, only the features that a flag names go through TensorFlow."""

    raw: dict[str, Feature]  # every feature and the label, as the transform would take them
    label: str | None
    artifacts: Artifacts
    users: UsersFunction | None
    dtypes: Mapping[str, DType]  # of each feature to store
    needs: Mapping[str, list[str]]  # the raw features, for each of those

    @classmethod
    def of(cls, features: dict[str, Feature], label: str | None, artifacts: Artifacts) -> Self:
        raw = features | {name: each.raw for name, each in artifacts.transforms.items()}
        found = cls(raw, label, artifacts, None, {}, {})
        stored = {name: f for name, f in found._transformed.items() if name != label}
        dtypes = {name: feature.dtype for name, feature in stored.items()}
        return replace(found, dtypes=dtypes, needs={name: [name] for name in stored})

    def followed_by(self, users: UsersFunction) -> tuple["Transformer", Trial]:
        trial = users.try_out(tensors.Feed(self._transformed).adapter.TypeSpecs(), self.label)
        return replace(self, users=users, dtypes=trial.dtypes, needs=trial.needs), trial

    @property
    def _transformed(self) -> dict[str, Feature]:
        return self.raw | {name: each.result for name, each in self.artifacts.transforms.items()}

    @cached_property
    def feed(self) -> tensors.Feed:
        names = self.raw if self.users else self.artifacts.transforms
        return tensors.Feed({name: self.raw[name] for name in names})

    def preprocessing_fn(self, inputs: Tensors) -> Tensors:
        outputs = preprocess(inputs, self.artifacts.transforms, self.artifacts)
        if self.users:
            outputs = self.users(outputs, self.label)
        return {name: tensors.storable(tensor) for name, tensor in outputs.items()}

    def features(self, graph: SavedGraph) -> dict[str, Feature]:
        """What is stored, but for the label. A shape may follow from what was fitted."""
        treated, found = self._transformed, {}
        for name, dtype in self.dtypes.items():
            like = replace(treated.get(name, Feature(dtype)), dtype=dtype)
            is_made = name in graph.outputs
            found[name] = tensors.described(graph.outputs[name], like) if is_made else like
        return found

    def apply(
        self, table: pa.Table, graph: SavedGraph, features: Mapping[str, Feature]
    ) -> pa.Table:
        made: dict[str, list[pa.Array]] = {name: [] for name in graph.outputs}
        for batch in self.feed.batches(table):
            with tf.device("CPU"):
                outputs = graph(self.feed.adapter.ToBatchTensors(batch))
            for name, tensor in outputs.items():
                made[name].append(column := tensors.column(tensor, features[name]))
                if self.users and len(column) != len(batch):
                    raise self.users.refusal(
                        f'returns {len(column):,} values of "{name}" for {len(batch):,} examples. '
                        "The first axis is the batch. To leave examples out, use --where."
                    )
        columns = {name: narrowed(pa.concat_arrays(runs)) for name, runs in made.items()}
        return pa.table({name: columns[name] if name in made else table[name] for name in features})

    def signature(self, columns: Mapping[str, str]) -> dict[str, object]:
        """What `load_transform` has to know beside the graph."""
        inputs = {name: asdict(feature) for name, feature in self.raw.items()}
        return {"inputs": inputs, "columns": columns, "needs": self.needs}
