"""The ways to divide examples between splits: one class for each, chosen in one place."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import accumulate
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.examples import keys
from beam_jobs.examples.counters import GROUP_KEYS, SKIP_ADVICE, Counters
from beam_jobs.examples.labels import texts
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.examples.schema import SPLIT_KEY, Schema
from beam_jobs.examples.step import Idle, Report, Step
from beam_jobs.examples.tables import with_columns
from beam_jobs.options.roles import GROUP_BY, SPLIT_BY_HASH, SPLIT_BY_TIME, SPLIT_COLUMN
from beam_jobs.options.spec import Spec
from beam_jobs.partitioning import groups, times
from beam_jobs.partitioning.overlap import distinct_groups
from beam_jobs.partitioning.sharding import ShardingPlan
from beam_jobs.partitioning.times import TimeCuts
from beam_jobs.steps.sequences.collect import first_place
from readers import arrays
from readers.files.splits import is_held_out
from readers.rows import FILE, LINE, SPLIT
from readers.values.forms import is_time_form, shortest_times
from tfrecord_io.permute import mix, unit


@dataclass(frozen=True)
class Carried:
    """The state that an --append continues from. Splits and classes are in manifest order."""

    counts: list[list[int]] = field(default_factory=list)  # [splits, strata], that the rule placed
    bins: list[list[int]] = field(default_factory=list)  # of groups, for each split with a share
    ends: list[int] = field(default_factory=list)  # the last time of each split but the last
    periods: list[int] | None = None  # the same, where times cut through sequences
    lengths: dict[str, list[list[int]]] = field(default_factory=dict)  # each one, and its count
    gaps: list[str] = field(default_factory=list)  # features that had some, before any transform
    spacing: tuple[float, str] | None = None  # as in `Spacing`
    step_conditions: list[str] = field(default_factory=list)  # of --where, that --like keeps
    map_spans_rows: bool = False  # the results of --map depend on the other rows of a series

    @property
    def has_divided(self) -> bool:
        """Whether any example was split by shares, and did not come with its split."""
        return any(self.bins) if self.bins else any(map(any, self.counts))


@dataclass(frozen=True)
class SplitMethod(Step):
    """The default split method: exact quotas for each label, which need no key.

    A subclass is also a step, which gives each example a SPLIT_KEY. After `started`, it may make
    `passes` rounds of `count` and `refined` over all the keys. `splits` then maps keys to splits,
    and `carried` returns the state that an --append needs.
    """

    shares: tuple[Fraction, ...]
    seed: int
    has_periods: bool = False  # in which case every window comes with its split
    whole: tuple[str, ...] = ()  # the splits of --split-input
    by_names: bool = False  # no flag divides the input, so a column of it may
    earlier: np.ndarray | None = None  # [splits, strata]: the examples that earlier builds placed
    passes: ClassVar[int] = 0

    @property
    def divides(self) -> bool:
        """Whether there is more than one split to choose from."""
        return len(self.shares) > 1

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        """Takes each example's split from the column `split`, if that column decides."""
        if not (self.by_names and (name := schema.roles.one(SPLIT_COLUMN))):
            return table
        own, cells = keys.as_text(table[SPLIT]), keys.as_text(table[name])
        names = own.unique().drop_null().to_pylist()
        # A column may hold out some rows of `train.csv`, and brings none back from `test.csv`.
        firm = texts(each for each in names if each in self.whole or is_held_out(each))
        named = pc.if_else(pc.is_in(own, firm), own, cells.fill_null(own))
        return _reject_empty(arrays.put(table, SPLIT, named), SPLIT, name, counters)

    def report(self, schema: Schema, counters: Counters) -> Report:
        for key in () if self.divides or self.has_periods else _CHOOSING:
            if not (key == "group_by" and self.whole[1:]):  # whose groups are still compared
                yield Idle(key, "there is only one split that examples can go to")
        if self.divides and counters.tally["windowed"] == 1 and not counters.splits:
            yield (
                "the input is one sequence, so all its windows share a split. To divide it, name a "
                "column with each step's time in --split-by-time."
            )
        if self.divides and schema.roles[GROUP_BY] and type(self) is not ByGroup:
            yield (
                "the --like dataset keeps each group in one split, but this build divides groups "
                "between splits. To keep them together, give --group-by again."
            )

    def started(self, carried: Carried, metadata: DatasetMetadata) -> Self:
        """Returns the method before its first pass, with what earlier builds decided."""
        earlier = np.zeros((len(metadata.splits), metadata.strata), np.int64)
        for split, counts in enumerate(carried.counts[: len(self.shares)]):
            earlier[split, : len(counts)] = counts
        return replace(self, earlier=earlier) if carried.counts else self

    def count(self, table: pa.Table, metadata: DatasetMetadata) -> SparseCounts:
        """Counts the keys of a batch's examples that did not come with their split."""
        raise NotImplementedError

    def refined(self, found: SparseCounts) -> Self:
        """Returns the method after a pass, given the sum of every batch's counts."""
        raise NotImplementedError

    def splits(self, table: pa.Table) -> np.ndarray:
        """Returns each example's split, or -1 where the quotas decide."""
        return np.full(len(table), -1)

    def carried(self, plan: ShardingPlan) -> Carried:
        placed = plan.held if self.passes else plan.divided
        return Carried((placed if self.earlier is None else placed + self.earlier).tolist())


class ByColumn(SplitMethod):
    """--split-column: a column gives each example's split, unless --split-input already has."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        (name,) = schema.roles[SPLIT_COLUMN]
        named = keys.as_text(table[SPLIT]).fill_null(keys.as_text(table[name]))
        return _reject_empty(arrays.put(table, SPLIT, named), SPLIT, name, counters)


class ByHash(SplitMethod):
    """--split-by-hash: the key alone decides, so an example keeps its split as the data grows."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        """Adds each example's hash. Numbers are hashed by value, even in a text column."""
        names, numbers = schema.roles[SPLIT_BY_HASH], {}
        for name in (name for name in names if schema.fields[name].number_text):
            texts = arrays.whole(table[name])
            numbers[name] = keys.as_text(keys.as_numbers(texts)).fill_null(texts)
        return _with_hash(table, names, numbers)

    def splits(self, table: pa.Table) -> np.ndarray:
        ends = np.array(list(accumulate(self.shares[:-1])), float)
        return np.searchsorted(ends, unit(mix(self.seed, _keys(table))), "right")


@dataclass(frozen=True)
class ByGroup(SplitMethod):
    """--group-by: whole groups, placed so that each label comes near its shares."""

    split_of_bin: np.ndarray = field(default_factory=groups.no_bins)
    strata: int = 1
    training: int = 0
    passes = 1

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        """Adds the hash of each example's group. Equal times hash alike in any unit."""
        names = schema.roles[GROUP_BY]
        timed = (name for name in names if is_time_form(schema.fields[name].form))
        respelled = {name: shortest_times(arrays.whole(table[name])) for name in timed}
        values = with_columns(table.select(names), respelled)
        counters.set_aside(GROUP_KEYS, distinct_groups(values, table[SPLIT]), first_place(table))
        return _with_hash(table, names, respelled)

    def started(self, carried: Carried, metadata: DatasetMetadata) -> Self:
        split_of_bin = groups.no_bins()
        for split, bins in enumerate(carried.bins):
            split_of_bin[bins] = split
        training = metadata.training if metadata.training < len(self.shares) else 0
        method = super().started(carried, metadata)
        return replace(method, split_of_bin=split_of_bin, strata=metadata.strata, training=training)

    def count(self, table: pa.Table, metadata: DatasetMetadata) -> SparseCounts:
        stratum = metadata.stratum_of(metadata.label_indices(table))
        return SparseCounts.of(groups.bins(_keys(table), self.seed) * self.strata + stratum)

    def refined(self, found: SparseCounts) -> Self:
        shares = np.array(self.shares, float)
        earlier = None if self.earlier is None else (self.split_of_bin, self.earlier[: len(shares)])
        splits = groups.assign(found, self.strata, shares, self.training, self.seed, earlier)
        return replace(self, split_of_bin=splits)

    def splits(self, table: pa.Table) -> np.ndarray:
        return self.split_of_bin[groups.bins(_keys(table), self.seed)].astype(np.int64)

    def carried(self, plan: ShardingPlan) -> Carried:
        splits = range(len(self.shares)) if self.divides else ()
        bins = [np.flatnonzero(self.split_of_bin == split).tolist() for split in splits]
        return replace(super().carried(plan), bins=bins)


class BySequence(ByGroup):
    """The default with --window: a sequence's windows overlap, so they are one group."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        table = SplitMethod.apply(self, table, schema, counters)
        if schema.spans_files:
            return _with_hash(table, schema.sequence_key, {})
        key = mix(*(arrays.numbers(table[name]) for name in schema.sequence_key or (FILE, LINE)))
        return arrays.put(table, SPLIT_KEY, key.view(np.int64))


@dataclass(frozen=True)
class ByTime(SplitMethod):
    """--split-by-time: the earliest examples go to the first split."""

    cuts: TimeCuts = field(default_factory=lambda: TimeCuts.start(0, ()))
    passes = times.PASSES

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        name = schema.roles[SPLIT_BY_TIME][0]
        key = schema.fields[name].time_key
        table = _reject_empty(table, key, name, counters)
        return arrays.put(table, SPLIT_KEY, table[key])

    def started(self, carried: Carried, metadata: DatasetMetadata) -> Self:
        cuts = TimeCuts.start(metadata.free, self.shares, carried.ends)
        return replace(super().started(carried, metadata), cuts=cuts)

    def count(self, table: pa.Table, metadata: DatasetMetadata) -> SparseCounts:
        return self.cuts.count(_keys(table))

    def refined(self, found: SparseCounts) -> Self:
        return replace(self, cuts=self.cuts.refined(found))

    def splits(self, table: pa.Table) -> np.ndarray:
        return np.searchsorted(np.array(self.cuts.ends, np.int64), _keys(table))

    def carried(self, plan: ShardingPlan) -> Carried:
        return replace(super().carried(plan), ends=list(self.cuts.ends))


_CHOOSING = ("group_by", "split_by_time", "split_by_hash")
_BY_ROLE = {SPLIT_COLUMN: ByColumn, SPLIT_BY_TIME: ByTime, SPLIT_BY_HASH: ByHash, GROUP_BY: ByGroup}


def choose_split_method(spec: Spec, has_periods: bool = False) -> SplitMethod:
    default = BySequence if "window" in spec.settings else SplitMethod
    kind = _BY_ROLE[by] if (by := spec.splitting.by) else default
    shares, whole = tuple(spec.splitting.shares.values()), spec.splitting.whole
    return kind(shares, spec.seed, has_periods, whole, spec.reading.folder_splits)


def _keys(table: pa.Table) -> np.ndarray:
    return arrays.numbers(table[SPLIT_KEY])


def _with_hash(table: pa.Table, names: tuple[str, ...], respelled: dict[str, pa.Array]) -> pa.Table:
    """Adds the hash of these columns as SPLIT_KEY, using the `respelled` values where given."""
    combined = keys.combined(with_columns(table.select(dict.fromkeys(names)), respelled), names)
    return arrays.put(table, SPLIT_KEY, keys.hashed(combined))


def _reject_empty(table: pa.Table, column: str, shown: str, counters: Counters) -> pa.Table:
    message = f'column "{shown}", which decides the split, is empty. Fill it in, or {SKIP_ADVICE}'
    return counters.reject(table, arrays.numbers(table[column].is_null()), "empty split", message)
