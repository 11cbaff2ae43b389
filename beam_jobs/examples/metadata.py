"""What is known once every example is made: the final features, classes, splits and counts."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from beam_jobs.dtypes import float_for
from beam_jobs.examples import labels
from beam_jobs.examples.columns import shown
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.tokens.plan import not_words
from beam_jobs.examples.warnings import warnings
from beam_jobs.messages import listed
from beam_jobs.options.roles import LABEL, SPLIT_COLUMN
from beam_jobs.options.spec import SPLIT_NAME, SPLIT_NAME_RULE, Spec
from beam_jobs.transform.plan import TransformPlan
from readers.errors import BuildError
from tfrecord_io.manifest import SavedTokenizer, Transform
from tfrecord_io.schema import HELD_OUT_NAME, TRAINING_NAME, Feature


@dataclass(frozen=True)
class DatasetMetadata:
    """The dataset before it is partitioned. Plain values only, since a checkpoint is JSON."""

    features: dict[str, Feature]  # the label among them
    label: str | None
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]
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
    zeros: dict[str, int] = field(default_factory=dict)  # among integer tokens
    step_labels: str | None = None  # the feature that has a class index for each step
    training_steps: tuple[str, ...] = ()  # tables in scratch, to fit on in place of the windows
    tokenizers: dict[str, SavedTokenizer] = field(default_factory=dict)
    is_stratified: bool = True
    # These are recorded for later builds:
    periods: tuple[int, ...] | None = None  # as in `Periods.ends`
    gaps: tuple[str, ...] = ()  # the features that have missing values before any transform
    sequence_files: tuple[str, ...] = ()  # tables in scratch, with the key of every sequence

    @property
    def strata(self) -> int:
        """One for each class, or a single one where labels play no part."""
        return max(len(self.classes), 1) if self.is_stratified else 1

    @cached_property
    def class_index(self) -> labels.ClassIndex:
        return labels.ClassIndex(self.classes, self.class_counts)


def make_metadata(counters: Counters, plan: ExamplePlan, spec: Spec) -> DatasetMetadata:
    """Raises BuildError where the counters show that there is no dataset to write."""
    _check(counters, plan, spec)
    features = {}
    for name, feature in plan.features.items():
        if feature.dtype == "int64" and counters.missing[name]:  # only floats have a NaN
            largest = plan.columns[plan.origins[name]].largest
            feature = replace(feature, dtype=float_for(name, largest))
        features[name] = feature
    if label := plan.roles.one(LABEL):
        label = labels.TARGET_CLASSES if plan.labelled else shown(label)
        shape = (None,) if spec.examples.has_label_lists else ()
        features[label] = Feature("int64", shape, "label")
    known = spec.basis.classes if spec.basis and label else ()
    classes = known + labels.in_order(counters.labels.keys() - set(known))
    by_size = sorted(
        counters.splits, key=lambda name: (name != "train", -counters.splits[name], name)
    )
    whole, free = spec.splitting.whole, counters.kept - counters.splits.total()
    named = [*by_size, *whole] if spec.roles[SPLIT_COLUMN] else [*whole, *by_size]
    # Where folders have given every example its split, the default shares divide nothing.
    are_shared = free or plan.periods or counters.splits.keys() <= set(whole)
    shares = spec.splitting.shares if are_shared else ()
    earlier = spec.extended.manifest if spec.extended else None
    splits = tuple(dict.fromkeys([*(earlier.splits if earlier else shares), *named]))
    if free and not spec.splitting.shares:
        raise BuildError(
            "the dataset has no shares to divide examples by, since each came with its split. "
            "Give the new files with --split-input NAME=PATTERN."
        )
    metadata = DatasetMetadata(
        features=features,
        label=label,
        classes=classes,
        class_counts=tuple(counters.labels[name] for name in classes),
        splits=splits,
        training=splits.index(earlier.training_split) if earlier else training_split(splits, spec),
        examples=counters.kept,
        free=free,
        read=counters.read,
        filtered=dict(sorted(counters.filtered.items())),
        rejected=dict(sorted(counters.rejected.items())),
        reject_files=tuple(path for _, path in sorted(counters.reject_files)),
        inputs={"files": plan.schema.files, "bytes": plan.schema.size},
        warnings=(*plan.warnings, *warnings(counters, classes, plan, spec)),
        transform_plan=plan.transform_plan,
        tokenizers={
            name: replace(each.saved, trims=each.saved.trims and not counters.spaced[name])
            for name, each in plan.tokenizers.items()
        },
        step_labels="target" if plan.labelled else None,
        training_steps=tuple(path for _, path in sorted(counters.step_files)),
        is_stratified=not spec.splitting.in_order,
        periods=plan.periods.ends if plan.periods else None,
        gaps=tuple(name for name in plan.features if counters.missing[name]),
        sequence_files=tuple(path for _, path in sorted(counters.sequence_files)),
    )
    return measured(metadata, counters)


def measured(metadata: DatasetMetadata, counters: Counters) -> DatasetMetadata:
    """The metadata with the examples' size, gaps and zeros, which a transform changes."""
    features, label = metadata.features, metadata.label
    integers = [n for n, f in features.items() if f.dtype == "int64" and n != metadata.step_labels]
    for_label = len(label) + 12 if label else 0
    counts = zip(metadata.classes, metadata.class_counts, strict=True)
    return replace(
        metadata,
        example_size=counters.size // counters.kept + for_label,
        class_sizes=tuple(counters.label_sizes[name] // (n or 1) + for_label for name, n in counts),
        missing={name: counters.missing[name] for name in features if counters.missing[name]},
        zeros={name: counters.zeros[name] for name in integers if counters.zeros[name]},
    )


def training_split(splits: tuple[str, ...], spec: Spec) -> int:
    """Its index. Raises BuildError where a held-out split would be balanced or fitted on."""
    name = next(filter(TRAINING_NAME.fullmatch, sorted(splits, key="train".__ne__)), splits[0])
    is_fitted = spec.fitting and not spec.basis
    is_changed = is_fitted or spec.balancing.balance != "none" or spec.balancing.per_label
    if is_changed and HELD_OUT_NAME.fullmatch(name):
        raise BuildError(
            f'no example is in a split called "train", so "{name}" would be balanced or fitted on '
            f"in its place. The splits are {listed(splits)}. Call the training split train."
        )
    return splits.index(name)


def _check(counters: Counters, plan: ExamplePlan, spec: Spec) -> None:
    if counters.rejected and not spec.reading.skip_errors:
        message = min(counters.first_rejects)[-1]
        if spec.basis and ("--type" in message or "Store it as" in message):
            message += f"\nWith {spec.basis.flag} the types stay those of the dataset."
        raise BuildError(message)
    if not (spec.basis or plan.labelled):
        for name, each in plan.tokenizers.items():
            if 2 * counters.long_items[name] > counters.items[name]:
                raise not_words(each.saved.column)
    for series in counters.first_short:
        if not (counters.placed[series.split] or (spec.extended and counters.kept)):
            raise BuildError(series.message)
    asked = () if spec.extended else plan.label_flags.keep
    if counters.seen and (absent := [name for name in asked if name not in counters.seen]):
        after = " after the other filters" if counters.filtered.keys() - {"--keep-labels"} else ""
        raise BuildError(
            f"--keep-labels names {listed(absent)}, which no example has{after}. The labels are "
            f"{listed(labels.in_order(counters.seen))}."
        )
    if not counters.kept:
        counts = [
            f"{count:,} left out by {flag}" for flag, count in sorted(counters.filtered.items())
        ]
        counts += [f"{counters.rejected.total():,} rejected"] if counters.rejected else []
        first = f" The first reject: {min(counters.first_rejects)[-1]}" if counters.rejected else ""
        raise BuildError(
            f"no example is left, of {', '.join([f'{counters.read:,} read', *counts])}.{first}"
        )
    for name in sorted(counters.splits):
        if not SPLIT_NAME.fullmatch(name):
            raise BuildError(f"the data names a split {name!r}. A name has {SPLIT_NAME_RULE}.")
