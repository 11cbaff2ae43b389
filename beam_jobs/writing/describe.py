"""The manifest of a finished build, checked against what the shard writers say they wrote."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from beam_jobs.dealing.plan import Plan
from beam_jobs.dealing.quotas import GROWTH_LIMIT
from beam_jobs.dealing.tally import Tally, total
from beam_jobs.options.spec import Spec
from beam_jobs.shaping.inventory import Inventory, listed
from beam_jobs.writing.folder import REJECTS_NAME, BuildFolder
from beam_jobs.writing.shards import Written, shard_name
from readers.errors import BuildError
from tfrecord_io.manifest import Accounting, Label, Lengths, Manifest, Shard, Split

_HISTOGRAM_BARS = 40


@dataclass(frozen=True)
class Outcome:
    """Everything that the pipeline found out."""

    inventory: Inventory
    plan: Plan
    label_counts: np.ndarray  # [before and after balancing, splits, classes]
    written: Mapping[int, Written]  # by shard


def describe(outcome: Outcome, spec: Spec, folder: BuildFolder) -> Manifest:
    inventory = outcome.inventory
    splits = {
        name: _split(index, outcome, spec, folder) for index, name in enumerate(inventory.splits)
    }
    sequences = next(iter(outcome.written.values())).lengths
    has_rejects = inventory.rejected and not spec.destination.plan_only
    return Manifest(
        features=inventory.features,
        splits=splits,
        training_split=inventory.splits[inventory.training],
        accounting=_accounting(outcome),
        label=Label(inventory.label, inventory.classes) if inventory.label else None,
        compression=cast(Literal["none", "gzip"], spec.sharding.compression),
        shard_layout="by-label" if outcome.plan.by_label else "mixed",
        lengths={
            name: summarise_lengths(
                total(shard.lengths[name] for shard in outcome.written.values())
            )
            for name in sequences
        },
        missing=inventory.missing,
        filtered_by=inventory.filtered,
        rejected_by=inventory.rejected,
        rejects=folder.relative(REJECTS_NAME) if has_rejects else None,
        transform=None if spec.destination.plan_only else inventory.transform,
        warnings=(
            *inventory.warnings,
            *_padding_warnings(inventory),
            *_split_warnings(outcome),
            *_balance_warnings(outcome, spec),
        ),
        inputs=inventory.inputs,
        options=spec.recorded,
    )


def summarise_lengths(found: Tally) -> Lengths:
    least, most = int(found.keys[0]), int(found.keys[-1])
    reached = found.counts.cumsum()
    median, p95 = found.keys[np.searchsorted(100 * reached, reached[-1] * np.array([50, 95]))]
    step = -(-(most - least + 1) // _HISTOGRAM_BARS)
    counts = np.bincount((found.keys - least) // step, found.counts).astype(np.int64)
    edges = least + step * np.arange(len(counts) + 1)
    return Lengths(
        least, int(median), int(p95), most, tuple(edges.tolist()), tuple(counts.tolist())
    )


def _split(split: int, outcome: Outcome, spec: Spec, folder: BuildFolder) -> Split:
    inventory, plan = outcome.inventory, outcome.plan
    shards = []
    for index in range(*plan.shard_bounds[split : split + 2]):
        planned, written = plan.shard(index), outcome.written.get(index)
        name = shard_name(inventory.splits[split], planned, spec.sharding.compression)
        if not written or written.examples != planned.examples:
            raise BuildError(
                f"{name} should hold {planned.examples:,} examples, and its writer reports "
                f"{written.examples if written else 0:,}. Nothing was published."
            )
        label = None if planned.stratum is None else inventory.classes[planned.stratum]
        shards.append(
            Shard(folder.relative(name), written.examples, written.bytes, written.crc32c, label)
        )
    before, after = (
        dict(zip(inventory.classes, counts.tolist(), strict=False))
        for counts in outcome.label_counts[:, split]
    )
    has_rounds = inventory.label and plan.round_size[split]
    return Split(
        examples=sum(shard.examples for shard in shards),
        shards=tuple(shards),
        label_counts=after,
        label_counts_before_balancing=before,
        round_size=int(plan.round_size[split]) if has_rounds else None,
    )


def _accounting(outcome: Outcome) -> Accounting:
    inventory, growth = outcome.inventory, outcome.plan.stored - outcome.plan.held
    found = Accounting(
        read=inventory.read,
        rejected=sum(inventory.rejected.values()),
        filtered=sum(inventory.filtered.values()),
        dropped=-int(growth[growth < 0].sum()),
        repeated=int(growth[growth > 0].sum()),
        written=sum(shard.examples for shard in outcome.written.values()),
    )
    if (
        found.read - found.rejected - found.filtered - found.dropped + found.repeated
        != found.written
    ):
        raise BuildError(f"the examples don't add up: {found}. Nothing was published.")
    return found


def _padding_warnings(inventory: Inventory) -> Iterator[str]:
    if inventory.zeros:
        yield (
            f"0 is among the tokens of {listed(list(inventory.zeros))}, and is also the default "
            "pad value, so a model that masks zeros would skip them. Load with another pad_value "
            "or use the loader's masks; or build with --vocabulary, which keeps 0 for padding."
        )


def _split_warnings(outcome: Outcome) -> Iterator[str]:
    inventory = outcome.inventory
    for name, counts in zip(inventory.splits, outcome.label_counts[0], strict=True):
        if not counts.any():
            yield f'the split "{name}" got no example.'
        elif lacking := [inventory.classes[index] for index in np.flatnonzero(counts == 0)]:
            yield f'the split "{name}" has no example of {listed(lacking)}.'


def _balance_warnings(outcome: Outcome, spec: Spec) -> Iterator[str]:
    inventory, asked = outcome.inventory, spec.balancing.per_label
    held, stored = outcome.plan.held[inventory.training], outcome.plan.stored[inventory.training]

    def counts(labels: np.ndarray) -> str:
        named = [f'"{inventory.classes[index]}" has {held[index]:,}' for index in labels[:20]]
        more = f", and {len(labels) - 20:,} more" if len(labels) > 20 else ""
        is_multi = inventory.label and inventory.features[inventory.label].shape
        return ", ".join(named) + more + (" as their rarest label" if is_multi else "")

    if asked and len(short := np.flatnonzero(held < asked)):
        yield f"--per-label asks for {asked:,}, but in the training split {counts(short)}."
    elif len(worn := np.flatnonzero(stored > GROWTH_LIMIT * held)):
        yield (
            f"oversampling to {stored.max():,} repeats some examples over {GROWTH_LIMIT} times: "
            f"{counts(worn)}. --per-label N sets a lower count."
        )
