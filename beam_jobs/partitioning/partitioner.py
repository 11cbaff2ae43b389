"""Finds each example's split from its own batch's keys, without reading other batches.

An example's cell is its stratum, plus its split if that is already decided. Its rank is how many
examples of that cell come before it in the input. The cell and rank decide the rest.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.counting.sparse_counts import SparseCounts, ranks
from beam_jobs.counting.spillable import Spillable
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.options.spec import Spec
from beam_jobs.options.splitting import PART, TRAIN, VALIDATION
from beam_jobs.partitioning.assign import SplitPositions, assign_splits
from beam_jobs.partitioning.sharding import ShardingPlan, make_plan
from beam_jobs.partitioning.split_methods import SplitMethod
from readers import arrays
from readers.errors import BuildError
from readers.rows import SPLIT


@dataclass(frozen=True)
class Partitioner(Spillable):
    """The schema, split method and sharding plan, which every worker gets as a side input."""

    metadata: DatasetMetadata
    method: SplitMethod
    plan: ShardingPlan

    @classmethod
    def of(
        cls, found: np.ndarray, metadata: DatasetMetadata, method: SplitMethod, spec: Spec
    ) -> Self:
        """Plans the shards, given the number of examples in each cell."""
        return cls(metadata, method, _plan(found, metadata, method, spec))

    def resized(self, metadata: DatasetMetadata, spec: Spec) -> Self:
        """Plans the shards again for the examples' new size. Their splits stay as they are."""
        divided = self.plan.divided
        found = np.vstack([divided.sum(axis=0), self.plan.held - divided])
        return replace(self, metadata=metadata, plan=_plan(found, metadata, self.method, spec))

    def split(self, keys: pa.Table, starts: SparseCounts) -> tuple[pa.Array, SplitPositions]:
        """Returns a batch's labels and splits. `starts` has its first rank in each cell."""
        indices = self.metadata.label_indices(keys)
        found = cells(keys, indices, self.metadata, self.method)
        return indices, assign_splits(found, ranks(found, starts), self.plan, self.method.seed)


@dataclass(frozen=True)
class FoldPartitioner(Partitioner):
    """The partitioner of one fold, which validates on one part and trains on the others."""

    parts: Partitioner
    cell_of: np.ndarray  # for each cell of the parts
    first: np.ndarray  # the number there of that cell's first example

    @classmethod
    def of_parts(cls, parts: Partitioner, number: int, spec: Spec) -> Self:
        """Plans the fold `number`, whose options are `spec`."""
        held, strata = parts.plan.held, parts.metadata.strata
        folds = sum(name.startswith(PART) for name in parts.metadata.splits)
        split_of = np.append(np.arange(folds) == number, 2 + np.arange(len(held) - folds))
        found, first = np.zeros((2 + split_of.max(), strata), np.int64), np.zeros_like(held)
        for part, split in enumerate(split_of):
            first[part] = found[1 + split]
            found[1 + split] += held[part]
        if not found[2].any():
            raise BuildError(
                f"fold {number} has no example to validate on, since there are fewer examples or "
                f"groups than --folds {folds}. Use fewer folds. All the windows of a sequence "
                "count as one group."
            )
        splits = (TRAIN, VALIDATION, *parts.metadata.splits[folds:])
        metadata = replace(parts.metadata, splits=splits, training=0)
        method, cell_of = SplitMethod((), spec.seed), split_of[:, None] * strata + np.arange(strata)
        plan = _plan(found, metadata, method, spec)
        return cls(metadata, method, plan, parts, cell_of.ravel(), first.ravel())

    def split(self, keys: pa.Table, starts: SparseCounts) -> tuple[pa.Array, SplitPositions]:
        indices, at = self.parts.split(keys, starts)
        return indices, SplitPositions(self.cell_of[at.cells], at.numbers + self.first[at.cells])


def _plan(
    found: np.ndarray, metadata: DatasetMetadata, method: SplitMethod, spec: Spec
) -> ShardingPlan:
    return make_plan(
        found.reshape(-1, metadata.strata),
        shares=[spec.splitting.shares.get(name, Fraction()) for name in metadata.splits],
        training=metadata.training,
        balancing=spec.balancing,
        sharding=spec.sharding,
        example_size=metadata.example_size,
        class_sizes=metadata.class_sizes if metadata.is_stratified else (),
        earlier=method.earlier,
        is_trained_on=not spec.splitting.folds,
        in_order=spec.splitting.in_order,
    )


def cells(
    keys: pa.Table, indices: pa.Array, metadata: DatasetMetadata, method: SplitMethod
) -> np.ndarray:
    """Returns each example's cell, (1 + split) * strata + stratum. An undecided split is -1."""
    split = method.splits(keys) if method.divides else np.full(len(keys), -1)
    if keys[SPLIT].null_count < len(keys):
        names = pa.array(metadata.splits, pa.large_string())
        named = pc.index_in(keys[SPLIT].cast(names.type), names).fill_null(-1)
        split = np.where(arrays.numbers(named) >= 0, arrays.numbers(named), split)
    return (1 + split) * metadata.strata + metadata.stratum_of(indices)
