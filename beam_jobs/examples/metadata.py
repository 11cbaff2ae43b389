"""What is known once every example is made: the final features, classes, splits and counts."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from beam_jobs.dtypes import float_for
from beam_jobs.examples import labels
from beam_jobs.examples.columns import shown
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.messages import listed
from beam_jobs.options.roles import LABEL, SPLIT_COLUMN
from beam_jobs.options.spec import HELD_OUT_NAME, SPLIT_NAME, SPLIT_NAME_RULE, TRAINING_NAME, Spec
from beam_jobs.transform.plan import TransformPlan
from readers.errors import BuildError
from tfrecord_io.manifest import Transform
from tfrecord_io.schema import Feature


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
    example_size: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    zeros: dict[str, int] = field(default_factory=dict)  # among integer tokens

    @property
    def strata(self) -> int:
        """One for each class, or a single one where there is no label."""
        return max(len(self.classes), 1)

    @property
    def class_names(self) -> pa.Array:
        return pa.array(self.classes, pa.large_string())


def make_metadata(counters: Counters, plan: ExamplePlan, spec: Spec) -> DatasetMetadata:
    """Raises BuildError where the counters show that there is no dataset to write."""
    _check(counters, spec)
    features = {}
    for name, feature in plan.features.items():
        if feature.dtype == "int64" and counters.missing[name]:  # only floats have a NaN
            largest = plan.columns[plan.origins[name]].largest
            feature = replace(feature, dtype=float_for(name, largest))
        features[name] = feature
    if label := plan.roles.one(LABEL):
        features[shown(label)] = Feature(
            "int64", (None,) if spec.examples.multi_label else (), "label"
        )
    classes = labels.in_order(counters.labels)
    by_size = sorted(
        counters.splits, key=lambda name: (name != "train", -counters.splits[name], name)
    )
    named = [*by_size, *spec.splitting.whole] if spec.roles[SPLIT_COLUMN] else spec.splitting.whole
    splits = tuple(dict.fromkeys([*spec.splitting.shares, *named]))
    metadata = DatasetMetadata(
        features=features,
        label=label and shown(label),
        classes=classes,
        class_counts=tuple(counters.labels[name] for name in classes),
        splits=splits,
        training=_training(splits, spec),
        examples=counters.kept,
        free=counters.kept - counters.splits.total(),
        read=counters.read,
        filtered=dict(sorted(counters.filtered.items())),
        rejected=dict(sorted(counters.rejected.items())),
        reject_files=tuple(path for _, path in sorted(counters.reject_files)),
        inputs={"files": plan.schema.files, "bytes": plan.schema.size},
        warnings=(*plan.warnings, *_warnings(counters, classes, spec)),
        transform_plan=plan.transform_plan,
    )
    return measured(metadata, counters)


def measured(metadata: DatasetMetadata, counters: Counters) -> DatasetMetadata:
    """The metadata with the examples' size, gaps and zeros, which a transform changes."""
    features, label = metadata.features, metadata.label
    integers = [name for name, feature in features.items() if feature.dtype == "int64"]
    return replace(
        metadata,
        example_size=counters.size // counters.kept + (len(label) + 12 if label else 0),
        missing={name: counters.missing[name] for name in features if counters.missing[name]},
        zeros={name: counters.zeros[name] for name in integers if counters.zeros[name]},
    )


def _training(splits: tuple[str, ...], spec: Spec) -> int:
    name = next(filter(TRAINING_NAME.fullmatch, sorted(splits, key="train".__ne__)), splits[0])
    is_changed = spec.fitting or spec.balancing.balance != "none" or spec.balancing.per_label
    if is_changed and HELD_OUT_NAME.fullmatch(name):
        raise BuildError(
            f'no example is in a split called "train", so "{name}" would be balanced or fitted on '
            f"in its place. The splits are {listed(splits)}. Call the training split train."
        )
    return splits.index(name)


def _check(counters: Counters, spec: Spec) -> None:
    if counters.rejected and not spec.reading.skip_errors:
        raise BuildError(min(counters.first_rejects)[-1])
    asked = labels.given(spec.filters.keep_labels).to_pylist()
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


def _warnings(counters: Counters, classes: tuple[str, ...], spec: Spec) -> Iterator[str]:
    for alike in labels.lookalikes(classes)[:5]:
        yield (
            f"the labels {listed(alike)} look alike, and are kept apart. If they are one class, "
            f"join them with --label-map {alike[1]!r} {alike[0]!r}."
        )
    if counters.kept >= 10 and len(classes) >= 0.8 * counters.kept:
        yield (
            f"the label has {len(classes):,} different values in {counters.kept:,} examples, which "
            "is probably a mistake. For a number to predict, use --target in place of --label."
        )
    if counters.holes:
        yield (
            f"{counters.holes:,} rejected rows are missing from their sequences, in which the "
            "steps before and after them now adjoin. To keep a step as NaN, name its cell in "
            "--na-values."
        )
    has_field = any("{split}" in each.pattern and not each.split for each in spec.reading.inputs)
    if has_field and not spec.roles[SPLIT_COLUMN]:
        yield (
            "another flag divides the input, so {split} in the pattern is only stored. To keep a "
            "given split whole, name its files with --split-input."
        )
    if unused := [name for name in spec.examples.label_map if name not in counters.mapped]:
        yield f"--label-map names {listed(unused)}, which no example has."
    for name, rises in counters.counting.items():
        if rises == counters.steps > 0:
            yield f'the channel "{name}" only counts rows. Leave it out with --drop {name}.'
    for name in sorted({name.casefold() for name in counters.splits}):
        if len(alike := sorted(s for s in counters.splits if s.casefold() == name)) > 1:
            yield f"the splits {listed(alike)} differ only in case, and are kept apart."
