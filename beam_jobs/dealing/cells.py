"""An example's cell: the split that it is bound to, if any, and the label that it counts under."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfrecord_io.codec import arrays
from beam_jobs.dealing import groups, times
from tfrecord_io.permute import mix, unit
from beam_jobs.options.spec import Spec
from beam_jobs.shaping import labels
from beam_jobs.shaping.examples import KEY
from beam_jobs.shaping.inventory import Inventory
from beam_jobs.shaping.labels import LABEL
from readers.rows import SPLIT

Method = Literal["exact", "group", "time", "hash"]


@dataclass(frozen=True)
class Rule:
    """How a KEY becomes a split. Each method fills in what it needs."""

    method: Method
    seed: int
    shares: tuple[Fraction, ...]
    cuts: tuple[times.Cut, ...] = ()
    split_of_bin: np.ndarray | None = None

    def splits(self, keys: np.ndarray) -> np.ndarray:
        if self.method == "time":
            return times.splits(keys, self.cuts)
        if self.method == "group":
            assert self.split_of_bin is not None
            return self.split_of_bin[groups.bins(keys, self.seed)]
        ends = np.array(list(accumulate(self.shares[:-1])), float)
        return np.searchsorted(ends, unit(mix(self.seed, keys)), "right")


def first_rule(spec: Spec) -> Rule:
    """The rule as far as the options settle it. Groups and times need a look at the data too."""
    splitting = spec.splitting
    method: Method = "exact"
    if len(splitting.shares) > 1:
        if splitting.split_by_time:
            method = "time"
        elif splitting.split_by_hash:
            method = "hash"
        elif splitting.group_by or spec.shaping.window:
            method = "group"
    return Rule(method, spec.seed, tuple(splitting.shares.values()))


def free(keys: pa.Table) -> pa.Table:
    """The examples that did not come with their split."""
    return keys if keys[SPLIT].null_count == len(keys) else keys.filter(keys[SPLIT].is_null())


def label_indices(keys: pa.Table, inventory: Inventory) -> pa.Array:
    """The stored label of each example; zeros where there is no label."""
    if not inventory.label:
        return pa.array(np.zeros(len(keys), np.int64))
    return labels.indices(keys[LABEL], inventory.class_names)


def strata(indices: pa.Array, inventory: Inventory) -> np.ndarray:
    if arrays.is_list(indices):
        return labels.rarest(indices, np.array(inventory.class_counts))
    return arrays.numbers(indices)


def cells(keys: pa.Table, indices: pa.Array, inventory: Inventory, rule: Rule) -> np.ndarray:
    """(1 + split) * strata + stratum; or the stratum alone, where the split is still open."""
    split = np.full(len(keys), -1)
    if rule.method != "exact":
        split = rule.splits(arrays.numbers(keys[KEY])).astype(np.int64)
    if keys[SPLIT].null_count < len(keys):
        names = pa.array(inventory.splits, pa.large_string())
        named = pc.index_in(keys[SPLIT].cast(names.type), names).fill_null(-1)
        split = np.where(arrays.numbers(named) >= 0, arrays.numbers(named), split)
    return (1 + split) * inventory.strata + strata(indices, inventory)
