"""What the whole input holds once it is shaped and filtered: the final schema and classes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from beam_jobs.fitting.recipe import Recipe
from beam_jobs.options.spec import HELD_OUT_NAME, SPLIT_NAME, SPLIT_NAME_RULE, TRAINING_NAME, Spec
from beam_jobs.shaping import labels
from beam_jobs.shaping.blueprint import Blueprint
from beam_jobs.shaping.catalog import float_for, shown
from beam_jobs.shaping.census import Census
from readers.errors import BuildError
from tfrecord_io.manifest import Transform
from tfrecord_io.schema import Feature

_SHOWN = 20  # names in one message


@dataclass(frozen=True)
class Inventory:
    """Plain values only: a build with a transform hands it from one job to the next as JSON."""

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
    recipe: Recipe
    transform: Transform | None = None  # once it is fitted; `features` are then its results
    example_size: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    zeros: dict[str, int] = field(default_factory=dict)  # among integer tokens

    @property
    def strata(self) -> int:
        return max(len(self.classes), 1)

    @property
    def class_names(self) -> pa.Array:
        return pa.array(self.classes, pa.large_string())


def take_inventory(census: Census, blueprint: Blueprint, spec: Spec) -> Inventory:
    """Raises BuildError where the census shows that there is no dataset to write."""
    _check(census, spec)
    features = {}
    for name, feature in blueprint.features.items():
        if feature.dtype == "int64" and census.missing[name]:  # only floats have a NaN
            largest = blueprint.columns[blueprint.origins[name]].largest
            feature = replace(feature, dtype=float_for(name, largest))
        features[name] = feature
    if label := blueprint.named.label:
        features[shown(label)] = Feature(
            "int64", (None,) if spec.shaping.multi_label else (), "label"
        )
    classes = labels.in_order(census.labels)
    by_size = sorted(census.splits, key=lambda name: (name != "train", -census.splits[name], name))
    named = (
        [*by_size, *spec.splitting.whole] if spec.splitting.split_column else spec.splitting.whole
    )
    splits = tuple(dict.fromkeys([*spec.splitting.shares, *named]))
    inventory = Inventory(
        features=features,
        label=label and shown(label),
        classes=classes,
        class_counts=tuple(census.labels[name] for name in classes),
        splits=splits,
        training=_training(splits, spec),
        examples=census.kept,
        free=census.kept - census.splits.total(),
        read=census.read,
        filtered=dict(sorted(census.filtered.items())),
        rejected=dict(sorted(census.rejected.items())),
        reject_files=tuple(path for _, path in sorted(census.reject_files)),
        inputs={"files": blueprint.layout.files, "bytes": blueprint.layout.size},
        warnings=(*blueprint.warnings, *_warnings(census, classes, spec)),
        recipe=blueprint.recipe,
    )
    return measured(inventory, census)


def measured(inventory: Inventory, census: Census) -> Inventory:
    """With what the census says of the values, which a transform changes."""
    features, label = inventory.features, inventory.label
    integers = [name for name, feature in features.items() if feature.dtype == "int64"]
    return replace(
        inventory,
        example_size=census.size // census.kept + (len(label) + 12 if label else 0),
        missing={name: census.missing[name] for name in features if census.missing[name]},
        zeros={name: census.zeros[name] for name in integers if census.zeros[name]},
    )


def listed(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(f'"{name}"' for name in names[:_SHOWN]) + more


def _training(splits: tuple[str, ...], spec: Spec) -> int:
    name = next(filter(TRAINING_NAME.fullmatch, sorted(splits, key="train".__ne__)), splits[0])
    is_changed = spec.fitting or spec.balancing.balance != "none" or spec.balancing.per_label
    if is_changed and HELD_OUT_NAME.fullmatch(name):
        raise BuildError(
            f'no example is in a split called "train", so "{name}" would be balanced or fitted on '
            f"in its place. The splits are {listed(splits)}. Call the training split train."
        )
    return splits.index(name)


def _check(census: Census, spec: Spec) -> None:
    if census.rejected and not spec.reading.skip_errors:
        raise BuildError(min(census.first_rejects)[-1])
    asked = labels.given(spec.filters.keep_labels).to_pylist()
    if census.seen and (absent := [name for name in asked if name not in census.seen]):
        after = " after the other filters" if census.filtered.keys() - {"--keep-labels"} else ""
        raise BuildError(
            f"--keep-labels names {listed(absent)}, which no example has{after}. The labels are "
            f"{listed(labels.in_order(census.seen))}."
        )
    if not census.kept:
        counts = [
            f"{count:,} left out by {flag}" for flag, count in sorted(census.filtered.items())
        ]
        counts += [f"{census.rejected.total():,} rejected"] if census.rejected else []
        first = f" The first reject: {min(census.first_rejects)[-1]}" if census.rejected else ""
        raise BuildError(
            f"no example is left, of {', '.join([f'{census.read:,} read', *counts])}.{first}"
        )
    for name in sorted(census.splits):
        if not SPLIT_NAME.fullmatch(name):
            raise BuildError(f"the data names a split {name!r}. A name has {SPLIT_NAME_RULE}.")


def _warnings(census: Census, classes: tuple[str, ...], spec: Spec) -> Iterator[str]:
    for alike in labels.lookalikes(classes)[:5]:
        yield (
            f"the labels {listed(alike)} look alike, and are kept apart. If they are one class, "
            f"join them with --label-map {alike[1]!r} {alike[0]!r}."
        )
    if census.kept >= 10 and len(classes) >= 0.8 * census.kept:
        yield (
            f"the label has {len(classes):,} different values in {census.kept:,} examples, which "
            "is probably a mistake. For a number to predict, use --target in place of --label."
        )
    if census.holes:
        yield (
            f"{census.holes:,} rejected rows are missing from their sequences, in which the steps "
            "before and after them now adjoin. To keep a step as NaN, name its cell in --na-values."
        )
    has_field = any("{split}" in each.pattern and not each.split for each in spec.reading.inputs)
    if has_field and not spec.splitting.split_column:
        yield (
            "another flag divides the input, so {split} in the pattern is only stored. To keep a "
            "given split whole, name its files with --split-input."
        )
    if unused := [name for name in spec.shaping.label_map if name not in census.mapped]:
        yield f"--label-map names {listed(unused)}, which no example has."
    for name, rises in census.counting.items():
        if rises == census.steps > 0:
            yield f'the channel "{name}" only counts rows. Leave it out with --drop {name}.'
    for name in sorted({name.casefold() for name in census.splits}):
        if len(alike := sorted(s for s in census.splits if s.casefold() == name)) > 1:
            yield f"the splits {listed(alike)} differ only in case, and are kept apart."
