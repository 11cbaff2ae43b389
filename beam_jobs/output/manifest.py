"""The manifest of a finished build, checked against what the shard writers say they wrote."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.messages import listed
from beam_jobs.options.spec import Spec
from beam_jobs.output.folder import REJECTS_NAME, SETTLED_NAME, BuildFolder
from beam_jobs.output.shards import WrittenShard, sequence_features, shard_name
from beam_jobs.partitioning.quotas import GROWTH_LIMIT
from beam_jobs.partitioning.sharding import ShardingPlan
from readers.errors import BuildError
from tfrecord_io.codec.index import INDEX_SUFFIX
from tfrecord_io.manifest import Accounting, Label, Lengths, Manifest, Shard, Split

_HISTOGRAM_BARS = 40
_LENGTH_BITS = 32  # no example may have more steps


@dataclass(frozen=True)
class BuildResult:
    """What the plan, the partitioning and the shard writers each report."""

    metadata: DatasetMetadata
    plan: ShardingPlan
    label_counts: np.ndarray  # [before balancing, after it, and steps after it; splits; classes]
    written: Mapping[int, WrittenShard]  # by shard
    lengths: SparseCounts  # by `length_keys`; none with --plan-only


def make_manifest(result: BuildResult, spec: Spec, folder: BuildFolder) -> Manifest:
    metadata, label = result.metadata, result.metadata.label
    classes = tuple(metadata.classes)
    splits = {
        name: _split(index, classes, result, spec, folder)
        for index, name in enumerate(metadata.splits)
    }
    has_rejects = metadata.rejected and not spec.destination.plan_only
    return Manifest(
        features=metadata.features,
        splits=splits,
        training_split=metadata.splits[metadata.training],
        accounting=_accounting(result),
        label=Label(label, classes, metadata.step_labels) if label else None,
        compression=cast(Literal["none", "gzip"], spec.sharding.compression),
        shard_layout="by-label" if result.plan.by_label else "mixed",
        lengths={name: summarise_lengths(each) for name, each in length_counts(result).items()},
        missing=metadata.missing,
        filled=metadata.filled,
        filtered_by=metadata.filtered,
        rejected_by=metadata.rejected,
        rejects=folder.relative(REJECTS_NAME) if has_rejects else None,
        transform=None if spec.destination.plan_only else metadata.transform,
        tokenizers={} if spec.destination.plan_only else metadata.tokenizers,
        warnings=(
            *metadata.warnings,
            *_padding_warnings(metadata),
            *split_warnings(splits, spec.splitting.in_order),
            *_balance_warnings(result, spec),
        ),
        inputs=metadata.inputs,
        options=spec.recorded,
        settled=None if spec.destination.plan_only else folder.relative(SETTLED_NAME),
        in_input_order=spec.splitting.in_order,
    )


def length_keys(lengths: Iterable[np.ndarray]) -> np.ndarray:
    """Packs the lengths of all `sequence_features` into keys that can be counted together."""
    keys = (number << _LENGTH_BITS | steps for number, steps in enumerate(lengths))
    return np.concatenate([np.zeros(0, np.int64), *keys])


def length_counts(result: BuildResult) -> dict[str, SparseCounts]:
    """Returns how many examples have each length, by feature."""
    feature, steps = np.divmod(result.lengths.keys, 1 << _LENGTH_BITS)
    return {
        name: SparseCounts(steps[its], result.lengths.counts[its])
        for number, name in enumerate(sequence_features(result.metadata))
        if (its := feature == number).any()
    }


def summarise_lengths(found: SparseCounts) -> Lengths:
    least, most = int(found.keys[0]), int(found.keys[-1])
    reached = found.counts.cumsum()
    median, p95 = found.keys[np.searchsorted(100 * reached, reached[-1] * np.array([50, 95]))]
    step = -(-(most - least + 1) // _HISTOGRAM_BARS)
    counts = np.bincount((found.keys - least) // step, found.counts).astype(np.int64)
    edges = least + step * np.arange(len(counts) + 1)
    return Lengths(
        least, int(median), int(p95), most, tuple(edges.tolist()), tuple(counts.tolist())
    )


def _split(
    split: int, classes: tuple[str, ...], result: BuildResult, spec: Spec, folder: BuildFolder
) -> Split:
    metadata, plan = result.metadata, result.plan
    shards = []
    for index in range(*plan.shard_bounds[split : split + 2]):
        planned, written = plan.shard(index), result.written.get(index)
        name = shard_name(metadata.splits[split], planned, spec.sharding.compression)
        if not written or written.examples != planned.examples:
            raise BuildError(
                f"{name} should hold {planned.examples:,} examples, but its writer reports "
                f"{written.examples if written else 0:,}. Nothing was published."
            )
        label = None if planned.stratum is None else classes[planned.stratum]
        path = folder.relative(name)
        index_path = None if spec.destination.plan_only else path + INDEX_SUFFIX
        shards.append(
            Shard(path, written.examples, written.bytes, written.crc32c, label, index_path)
        )

    def by_class(counts: np.ndarray) -> dict[str, int]:
        return dict(zip(classes, counts.tolist(), strict=False))

    before, after, steps = result.label_counts[:, split]
    stored = by_class(after)
    has_rounds = metadata.label and plan.round_size[split]
    return Split(
        examples=sum(shard.examples for shard in shards),
        shards=tuple(shards),
        label_counts=stored,
        label_counts_before_balancing=stored if np.array_equal(before, after) else by_class(before),
        step_counts=by_class(steps) if metadata.step_labels else {},
        round_size=int(plan.round_size[split]) if has_rounds else None,
    )


def _accounting(result: BuildResult) -> Accounting:
    metadata, growth = result.metadata, result.plan.stored - result.plan.held
    found = Accounting(
        read=metadata.read,
        rejected=sum(metadata.rejected.values()),
        filtered=sum(metadata.filtered.values()),
        dropped=-int(growth[growth < 0].sum()),
        repeated=int(growth[growth > 0].sum()),
        written=sum(shard.examples for shard in result.written.values()),
    )
    kept = found.read - found.rejected - found.filtered - found.dropped
    if kept + found.repeated != found.written:
        raise BuildError(f"the examples don't add up: {found}. Nothing was published.")
    return found


def _padding_warnings(metadata: DatasetMetadata) -> Iterator[str]:
    tokenizers = metadata.tokenizers
    for name in (name for name, each in tokenizers.items() if each.pad_id is None):
        yield (
            f'the tokenizer of "{name}" has no pad token, so batches are padded with 0, which is '
            "also a real token. Use the loader's masks or weights, or load with another pad_value."
        )
    if zeros := [name for name in metadata.zeros if name not in tokenizers]:
        yield (
            f"0 is among the tokens of {listed(zeros)}, and is also the default "
            "pad value, so a model that masks zeros would skip them. Load with another pad_value "
            "or use the loader's masks; or build with --vocabulary, which keeps 0 for padding."
        )


def split_warnings(splits: Mapping[str, Split], is_for_scoring: bool) -> Iterator[str]:
    for name, split in splits.items():
        lacking = [label for label, n in split.label_counts_before_balancing.items() if not n]
        if not split.examples:
            yield f'the split "{name}" has no examples.'
        elif lacking and not is_for_scoring:
            yield (
                f'the split "{name}" has no example of {listed(lacking)}. If a class has too few '
                "examples or groups to reach every split, enlarge the split with --splits, merge "
                "the class with --label-map, or keep only the other classes with --keep-labels."
            )


def _balance_warnings(result: BuildResult, spec: Spec) -> Iterator[str]:
    metadata, asked = result.metadata, spec.balancing.per_label
    held, stored = result.plan.held[metadata.training], result.plan.stored[metadata.training]

    def counts(labels: np.ndarray) -> str:
        named = [f'"{metadata.classes[index]}" has {held[index]:,}' for index in labels[:20]]
        more = f", and {len(labels) - 20:,} more" if len(labels) > 20 else ""
        is_multi = metadata.label and metadata.features[metadata.label].shape
        return ", ".join(named) + more + (" as their rarest label" if is_multi else "")

    if asked and len(short := np.flatnonzero(stored < asked)):
        yield f"--per-label asks for {asked:,}, but in the training split {counts(short)}."
    elif len(worn := np.flatnonzero(stored > GROWTH_LIMIT * held)):
        yield (
            f"oversampling to {stored.max():,} repeats some examples over {GROWTH_LIMIT} times: "
            f"{counts(worn)}. Set a lower count with --per-label N."
        )
