"""What is known once every example is made: the final features, classes, splits and counts."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from beam_jobs.counting.spillable import Spillable
from beam_jobs.dtypes import float_for
from beam_jobs.examples import labels
from beam_jobs.examples.chain import Chain
from beam_jobs.examples.counters import LAST_STEPS, RECORDED, REJECTED, TRAINING_STEPS, Counters
from beam_jobs.examples.schema import CLASSES, STEP_CLASSES, Earlier, Schema, shown
from beam_jobs.examples.step import Idle
from beam_jobs.examples.warnings import input_warnings
from beam_jobs.messages import listed
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.roles import SPLIT_COLUMN
from beam_jobs.options.spec import SPLIT_NAME, SPLIT_NAME_RULE, Spec
from beam_jobs.transform.plan import TransformPlan
from readers import arrays
from readers.errors import BuildError
from tfrecord_io.manifest import SavedTokenizer, Transform
from tfrecord_io.schema import HELD_OUT_NAME, TRAINING_NAME, Feature


@dataclass(frozen=True)
class DatasetMetadata(Spillable):
    """The dataset before it is partitioned."""

    features: dict[str, Feature]  # the label among them
    label: str | None
    classes: labels.ClassIndex
    splits: tuple[str, ...]  # those with shares first, in their order
    training: int
    examples: int
    free: int  # examples that did not come with their split
    read: int
    filtered: dict[str, int]
    rejected: dict[str, int]
    reject_files: tuple[str, ...]
    inputs: dict[str, int]
    warnings: tuple[str, ...]
    transform_plan: TransformPlan
    transform: Transform | None = None  # once it is fitted; `features` are then its results
    example_size: int = 0  # the mean, in stored bytes
    class_sizes: tuple[int, ...] = ()  # the mean stored bytes of an example of each class
    missing: dict[str, int] = field(default_factory=dict)
    filled: dict[str, dict[str, int]] = field(default_factory=dict)  # by feature and channel
    zeros: dict[str, int] = field(default_factory=dict)  # among integer tokens
    step_labels: str | None = None  # the feature that has a class index for each step
    training_steps: tuple[str, ...] = ()  # tables in scratch, to fit on in place of the windows
    tokenizers: dict[str, SavedTokenizer] = field(default_factory=dict)
    is_stratified: bool = True
    # These are recorded for later builds:
    periods: tuple[int, ...] | None = None  # as in `Periods.ends`
    spacing: tuple[float, str] | None = None  # as in `Spacing`
    step_conditions: list[str] = field(default_factory=list)  # of --where, that --like keeps
    gaps: tuple[str, ...] = ()  # the features that have missing values before any transform
    #: By kind, tables in scratch: the key of every sequence, and the fingerprints of the input.
    to_record: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def strata(self) -> int:
        """The number of strata: one for each class, or 1 if splits are not stratified."""
        return max(len(self.classes), 1) if self.is_stratified else 1

    def label_indices(self, keys: pa.Table) -> pa.Array:
        """Returns each example's stored label, or zeros where there is no label."""
        if not self.label:
            return pa.array(np.zeros(len(keys), np.int64))
        return self.classes.indices(keys[CLASSES])

    def stratum_of(self, indices: pa.Array) -> np.ndarray:
        """Returns the class that each example is stratified by: its rarest, if it has several."""
        if not self.is_stratified:
            return np.zeros(len(indices), np.int64)
        return self.classes.rarest(indices) if arrays.is_list(indices) else arrays.numbers(indices)


def make_metadata(
    counters: Counters, chain: Chain, spec: Spec, periods: tuple[int, ...] | None
) -> DatasetMetadata:
    """Returns the metadata from the total counts. Raises BuildError if nothing can be written."""
    schema, earlier = chain.schema, chain.schema.earlier or Earlier()
    if counters.rejected and not spec.reading.skip_errors:
        raise BuildError(counters.firsts[REJECTED].message)
    reports = [*chain.report(counters), *input_warnings(chain, counters, spec)]
    goes_on = schema.is_addition and periods is not None and schema.spans_files
    if goes_on and not counters.kept and (counters.paths(LAST_STEPS) or not counters.rejected):
        reports.append(
            "the new steps are not yet enough for a window. They are kept for the next --append."
        )
    else:
        _check(counters)
    features = dict(schema.features)
    for name, feature in features.items():
        if feature.dtype == "int64" and counters.missing[name]:  # only floats have a NaN
            members = schema.stacks.get(column := schema.stored[name].column, [column])
            widest = max(members, key=lambda member: schema.fields[member].largest)
            dtype = float_for(widest, schema.fields[widest].largest)
            features[name] = replace(feature, dtype=dtype)
    has_step_labels = STEP_CLASSES in schema.fields
    if label := schema.label:
        label = labels.TARGET_CLASSES if has_step_labels else shown(label)
        features[label] = Feature("int64", schema.fields[CLASSES].shape, "label")
    by_size = sorted(
        counters.splits, key=lambda name: (name != "train", -counters.splits[name], name)
    )
    whole, free = spec.splitting.whole, counters.kept - counters.splits.total()
    named = [*by_size, *whole] if spec.roles[SPLIT_COLUMN] else [*whole, *by_size]
    # Where folders have given every example its split, the default shares divide nothing.
    are_shared = free or periods is not None or counters.splits.keys() <= set(whole)
    shares = spec.splitting.shares if are_shared else ()
    splits = tuple(dict.fromkeys([*(earlier.splits or shares), *named]))
    if free and not spec.splitting.shares:
        raise BuildError(
            "the new examples have no split, and the dataset has no shares to divide them by, "
            "since all its examples came with a split. Give the new files with --split-input "
            "NAME=PATTERN."
        )
    metadata = DatasetMetadata(
        features=features,
        label=label,
        classes=labels.ClassIndex(all_classes(schema, counters), counters.labels),
        splits=splits,
        training=splits.index(earlier.training_split)
        if earlier.splits
        else training_split(splits, spec),
        examples=counters.kept,
        free=free,
        read=counters.read,
        filtered=dict(sorted(counters.filtered.items())),
        rejected=dict(sorted(counters.rejected.items())),
        reject_files=counters.paths(REJECTED),
        inputs={"files": chain.input.files, "bytes": chain.input.size},
        warnings=(*schema.warnings, *_worded(reports, spec.given)),
        transform_plan=schema.transform,
        tokenizers={
            name: replace(saved, trims=saved.trims and not counters.tally["spaced", name])
            for name, each in schema.stored.items()
            if (saved := each.tokenizer and each.tokenizer.saved)
        },
        step_labels="target" if has_step_labels else None,
        training_steps=counters.paths(TRAINING_STEPS),
        is_stratified=not spec.splitting.in_order,
        periods=periods,
        gaps=tuple(name for name in schema.stored if counters.missing[name]),
        to_record={kind: counters.paths(kind) for kind in RECORDED},
    )
    return measured(metadata, counters)


def measured(metadata: DatasetMetadata, counters: Counters) -> DatasetMetadata:
    """Returns the metadata with the counted sizes, missing values and zeros filled in."""
    features, label = metadata.features, metadata.label
    integers = [n for n, f in features.items() if f.dtype == "int64" and n != metadata.step_labels]
    for_label = len(label) + 12 if label else 0
    counts, sizes = metadata.classes.counted(counters.labels)
    filled = dict(metadata.filled)  # a --preprocessing-fn is measured after the flags
    for (name, channel), count in sorted(counters.filled.items()):
        filled[name] = filled.get(name, {}) | {channel: count}
    return replace(
        metadata,
        filled=filled,
        example_size=counters.size // max(counters.kept, 1) + for_label,
        class_sizes=tuple((sizes // np.maximum(counts, 1) + for_label).tolist()),
        missing={name: counters.missing[name] for name in features if counters.missing[name]},
        zeros={name: counters.zeros[name] for name in integers if counters.zeros[name]},
    )


def training_split(splits: tuple[str, ...], spec: Spec) -> int:
    """Returns the training split's index. Refuses to balance or fit on a held-out split."""
    name = next(filter(TRAINING_NAME.fullmatch, sorted(splits, key="train".__ne__)), splits[0])
    is_fitted = spec.fitting and not spec.is_settled
    is_changed = is_fitted or spec.balancing.balance != "none" or spec.balancing.per_label
    if is_changed and HELD_OUT_NAME.fullmatch(name):
        raise BuildError(
            f'no example is in a split called "train", so "{name}" would be balanced or fitted on '
            f'instead. The splits are {listed(splits)}. Name the training split "train".'
        )
    return splits.index(name)


def all_classes(schema: Schema, counters: Counters) -> tuple[str, ...]:
    """Returns the classes in the order of their indices. An earlier dataset's come first."""
    known = schema.earlier.classes if schema.earlier and schema.label else ()
    return known + labels.in_order(set(counters.labels.names.to_pylist()).difference(known))


def _worded(reports: Iterable[str | Idle], given: Container[str]) -> Iterator[str]:
    for each in reports:
        if isinstance(each, str):
            yield each
        elif each.key in given:
            yield f"{FLAGS[each.key].name} has no effect: {each.reason}."


def _check(counters: Counters) -> None:
    if not counters.kept:
        counts = [
            f"{count:,} left out by {flag}" for flag, count in sorted(counters.filtered.items())
        ]
        counts += [f"{counters.rejected.total():,} rejected"] if counters.rejected else []
        reject = counters.firsts.get(REJECTED)
        first = f" The first rejected row: {reject.message}" if reject else ""
        raise BuildError(
            f"no examples are left: {', '.join([f'{counters.read:,} read', *counts])}.{first}"
        )
    for name in sorted(counters.splits):
        if not SPLIT_NAME.fullmatch(name):
            raise BuildError(
                f"the data has the invalid split name {name!r}. A split name may have "
                f"{SPLIT_NAME_RULE}."
            )
