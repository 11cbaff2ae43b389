"""The ways to divide examples between splits: one strategy for each, chosen in one place."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from beam_jobs.examples import keys
from beam_jobs.examples.builder import SPLIT_KEY, ExampleBuilder
from beam_jobs.examples.counters import SKIP_ADVICE
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.options.basis import Carried
from beam_jobs.options.roles import (
    GROUP_BY,
    SPLIT_BY_HASH,
    SPLIT_BY_TIME,
    SPLIT_COLUMN,
)
from beam_jobs.options.spec import Spec
from beam_jobs.partitioning import groups, times
from beam_jobs.partitioning.plan import ShardingPlan
from beam_jobs.partitioning.sparse_counts import SparseCounts
from beam_jobs.partitioning.strata import label_indices, strata
from readers import arrays
from readers.rows import FILE, LINE, SPLIT, sort_key
from tfrecord_io.permute import mix, unit


@dataclass(frozen=True)
class SplitMethod:
    """The default: the plan's exact quotas divide each label, so no example needs a key.

    Another method gives each example a SPLIT_KEY (`keyed`), may learn from counts of all the keys
    (`count`, then `refined`, `passes` times over), and maps a key to its split (`splits`). What it
    has learnt is `carried` over to an addition, for which it is `resumed`.
    """

    shares: tuple[Fraction, ...]
    seed: int
    earlier: np.ndarray | None = None  # [splits, strata]: the examples that earlier builds placed
    passes: ClassVar[int] = 0

    @property
    def divides(self) -> bool:
        """With a single split there is nothing to learn or to map."""
        return len(self.shares) > 1

    def keyed(self, examples: pa.Table, builder: ExampleBuilder) -> pa.Table:
        return examples

    def count(self, table: pa.Table, metadata: DatasetMetadata) -> SparseCounts:
        """`table` has the keys of a batch's examples that did not come with their split."""
        raise NotImplementedError

    def refined(self, found: SparseCounts, metadata: DatasetMetadata) -> Self:
        raise NotImplementedError

    def splits(self, table: pa.Table) -> np.ndarray:
        """Each example's split, or -1 where the quotas decide."""
        return np.full(len(table), -1)

    def resumed(self, carried: Carried, metadata: DatasetMetadata) -> Self:
        earlier = np.zeros((len(metadata.splits), metadata.strata), np.int64)
        for split, counts in enumerate(carried.counts[: len(self.shares)]):
            earlier[split, : len(counts)] = counts
        return replace(self, earlier=earlier)

    def carried(self, plan: ShardingPlan) -> Carried:
        placed = plan.held if self.passes else plan.divided
        return Carried((placed if self.earlier is None else placed + self.earlier).tolist())


class ByColumn(SplitMethod):
    """--split-column: the data names each example's split, unless --split-input has."""

    def keyed(self, examples: pa.Table, builder: ExampleBuilder) -> pa.Table:
        (name,) = builder.plan.roles[SPLIT_COLUMN]
        named = keys.as_text(examples[SPLIT]).fill_null(keys.as_text(examples[name]))
        return _reject_empty(arrays.put(examples, SPLIT, named), SPLIT, name, builder)


class ByHash(SplitMethod):
    """--split-by-hash: the key alone decides, so an example keeps its split as the data grows."""

    def keyed(self, examples: pa.Table, builder: ExampleBuilder) -> pa.Table:
        return _with_hash(examples, builder.hash_keys(examples))

    def splits(self, table: pa.Table) -> np.ndarray:
        ends = np.array(list(accumulate(self.shares[:-1])), float)
        return np.searchsorted(ends, unit(mix(self.seed, _keys(table))), "right")


@dataclass(frozen=True)
class ByGroup(SplitMethod):
    """--group-by: whole groups, placed so that each label comes near its shares."""

    split_of_bin: np.ndarray | None = None
    passes = 1

    def keyed(self, examples: pa.Table, builder: ExampleBuilder) -> pa.Table:
        return _with_hash(examples, builder.group_keys(examples))

    def count(self, table: pa.Table, metadata: DatasetMetadata) -> SparseCounts:
        stratum = strata(label_indices(table, metadata), metadata)
        return SparseCounts.of(groups.bins(_keys(table), self.seed) * metadata.strata + stratum)

    def refined(self, found: SparseCounts, metadata: DatasetMetadata) -> Self:
        shares = np.array(self.shares, float)
        training = metadata.training if metadata.training < len(shares) else 0
        earlier = None
        if self.split_of_bin is not None and self.earlier is not None:
            earlier = self.split_of_bin, self.earlier[: len(shares)]
        splits = groups.assign(found, metadata.strata, shares, training, self.seed, earlier)
        return replace(self, split_of_bin=splits)

    def splits(self, table: pa.Table) -> np.ndarray:
        assert self.split_of_bin is not None
        return self.split_of_bin[groups.bins(_keys(table), self.seed)].astype(np.int64)

    def resumed(self, carried: Carried, metadata: DatasetMetadata) -> Self:
        split_of_bin = groups.no_bins()
        for split, bins in enumerate(carried.bins):
            split_of_bin[bins] = split
        return replace(super().resumed(carried, metadata), split_of_bin=split_of_bin)

    def carried(self, plan: ShardingPlan) -> Carried:
        splits = () if self.split_of_bin is None else range(len(self.shares))
        bins = [np.flatnonzero(self.split_of_bin == split).tolist() for split in splits]
        return replace(super().carried(plan), bins=bins)


class BySequence(ByGroup):
    """The default with --window: a sequence's windows overlap, so they are one group."""

    def keyed(self, examples: pa.Table, builder: ExampleBuilder) -> pa.Table:
        if builder.plan.spans_files:
            return _with_hash(examples, builder.sequence_keys(examples))
        origin = (FILE,) if builder.plan.sequence_plan else (FILE, LINE)
        key = mix(*(arrays.numbers(examples[name]) for name in origin))
        return arrays.put(examples, SPLIT_KEY, key.view(np.int64))


@dataclass(frozen=True)
class ByTime(SplitMethod):
    """--split-by-time: the earliest examples go to the first split.

    Windows that were cut in periods come with their split, and leave nothing to divide.
    """

    cuts: tuple[times.Cut, ...] = ()
    done: int = 0  # passes
    ends: tuple[int, ...] = ()  # as `times.ends` gives them, once they are known
    passes = times.PASSES

    def keyed(self, examples: pa.Table, builder: ExampleBuilder) -> pa.Table:
        (name,) = builder.plan.roles[SPLIT_BY_TIME]
        examples = _reject_empty(examples, sort_key(name), name, builder)
        return arrays.put(examples, SPLIT_KEY, examples[sort_key(name)])

    def count(self, table: pa.Table, metadata: DatasetMetadata) -> SparseCounts:
        return times.digits(_keys(table), self._cuts(metadata), self.done)

    def refined(self, found: SparseCounts, metadata: DatasetMetadata) -> Self:
        cuts, done = tuple(times.narrow(found, self._cuts(metadata))), self.done + 1
        ends = self.ends or (tuple(times.ends(cuts)) if done == self.passes else ())
        return replace(self, cuts=cuts, done=done, ends=ends)

    def splits(self, table: pa.Table) -> np.ndarray:
        return np.searchsorted(np.array(self.ends, np.int64), _keys(table))

    def resumed(self, carried: Carried, metadata: DatasetMetadata) -> Self:
        return replace(super().resumed(carried, metadata), ends=tuple(carried.ends))

    def carried(self, plan: ShardingPlan) -> Carried:
        return replace(super().carried(plan), ends=list(self.ends))

    def _cuts(self, metadata: DatasetMetadata) -> tuple[times.Cut, ...]:
        if self.ends:
            return ()
        return self.cuts or tuple(times.first_cuts(metadata.free, self.shares))


_BY_ROLE = {SPLIT_COLUMN: ByColumn, SPLIT_BY_TIME: ByTime, SPLIT_BY_HASH: ByHash, GROUP_BY: ByGroup}


def choose_split_method(spec: Spec) -> SplitMethod:
    default = BySequence if spec.examples.window else SplitMethod
    kind = _BY_ROLE[by] if (by := spec.splitting.by) else default
    return kind(tuple(spec.splitting.shares.values()), spec.seed)


def _keys(table: pa.Table) -> np.ndarray:
    return arrays.numbers(table[SPLIT_KEY])


def _with_hash(examples: pa.Table, of: pa.Array) -> pa.Table:
    return arrays.put(examples, SPLIT_KEY, keys.hashed(of))


def _reject_empty(table: pa.Table, column: str, shown: str, builder: ExampleBuilder) -> pa.Table:
    message = f'column "{shown}", which decides the split, is empty. Fill it in, or {SKIP_ADVICE}'
    lacks = arrays.numbers(table[column].is_null())
    return builder.counters.reject(table, lacks, "empty split", message)
