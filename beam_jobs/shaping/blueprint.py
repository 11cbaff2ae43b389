"""The options, bound to the columns that the input turned out to have."""

import math
from dataclasses import dataclass, replace

import readers
from beam_jobs.fitting.recipe import Recipe, bind
from beam_jobs.options.spec import Spec
from beam_jobs.shaping import where
from beam_jobs.shaping.catalog import Catalog, Lookup, shown
from readers.errors import BuildError, UsageError
from readers.rows import Column
from readers.storage import Storage
from tfrecord_io.schema import METADATA_ROLES, Feature, Role

#: Input bytes in one bucket of an exchange by key. The bucket decides an example's rank, so this
#: must not follow the chunk size.
_BUCKET_SIZE = 32 << 20


@dataclass(frozen=True)
class Named:
    """The columns that flags name, as tables call them."""

    label: str | None
    source: str | None
    target: str | None
    ids: tuple[str, ...]
    order: str | None
    context: tuple[str, ...]
    groups: tuple[str, ...]
    hashed: tuple[str, ...]
    time: str | None
    split: str | None
    where: dict[str, str]  # by the name in the expression

    def roles(self) -> dict[str, Role]:
        """Later entries outrank earlier ones, where a column serves twice."""
        serving: list[tuple[tuple[str | None, ...], Role]] = [
            ((*self.ids, *self.hashed), "id"),
            (self.groups, "group"),
            ((self.time,), "time"),
            ((self.split,), "split"),
            (self.context, "feature"),
            ((self.source,), "source"),
            ((self.target,), "target"),
        ]
        return {name: role for names, role in serving for name in names if name is not None}


@dataclass(frozen=True)
class Collapse:
    """How rows become one example. A column that is not named here takes its first row's value."""

    stepwise: dict[str, int]  # become sequences, with this many values to a step
    picked: tuple[str, ...]  # of those, the ones of which --sequence-label then takes one step
    constant: tuple[str, ...]  # may not vary
    earliest: str | None  # takes its least value
    channels: tuple[str, ...]


@dataclass(frozen=True)
class Blueprint:
    """Everything that a worker needs to turn its rows into examples."""

    layout: readers.InputSchema
    columns: dict[str, Column]
    named: Named
    stacks: dict[str, tuple[str, ...]]
    lookup: Lookup | None
    collapse: Collapse | None
    features: dict[str, Feature]  # all but the label
    origins: dict[str, str]  # the column of each feature
    buckets: int
    recipe: Recipe
    warnings: tuple[str, ...] = ()

    @property
    def tokenized(self) -> dict[str, str]:
        """The columns of the texts that will be cut into tokens, and the unit of each."""
        return {self.origins[name]: t.unit for name, t in self.recipe.treatments.items() if t.unit}

    @property
    def sequences(self) -> dict[str, int]:
        """The columns of the features that vary in length, and the values in one of their steps."""
        return {self.origins[name]: f.width for name, f in self.features.items() if f.is_sequence}


def draw(spec: Spec, layout: readers.InputSchema, storage: Storage) -> Blueprint:
    shaping = spec.shaping
    catalog = Catalog(layout, spec.join, storage)
    from_rows = bool(shaping.sequence_id) or (shaping.per_file and not layout.samples)
    for name, members in _stacks(spec, catalog, layout).items():
        catalog.stack(name, members, shaping.trim_padding and not from_rows)
    named = _named(spec, catalog, layout)
    if joined := [name for name in named.ids if catalog.is_joined(name)]:
        raise UsageError(f'--sequence-id needs columns of the input, and "{joined[0]}" is joined.')
    collapse = _collapse(named, catalog, shaping.per_file) if from_rows else None
    features, origins, unstored = _features(named, catalog, collapse, spec)
    for name in bind(spec.fitting, catalog, features, origins, named.label).treatments:
        if name in named.hashed:  # what is tokenised or scaled is meant for the model
            features[name] = replace(features[name], role="feature")
    overlap = (shaping.window or 1) / (shaping.stride or shaping.window or 1)
    warnings = layout.warnings
    if unstored:
        warnings += (
            f"only numbers are channels, so {_quoted(unstored)} will not be stored. Name such a "
            "column in --context to store it once for each example, or in --drop.",
        )
    blueprint = Blueprint(
        layout=layout,
        columns=catalog.columns,
        named=named,
        stacks=catalog.stacks,
        lookup=catalog.lookup(),
        collapse=collapse,
        features=features,
        origins=origins,
        buckets=2 ** math.ceil(math.log2(max(layout.size * max(overlap, 1) / _BUCKET_SIZE, 1))),
        recipe=bind(spec.fitting, catalog, features, origins, named.label),
        warnings=warnings,
    )
    _check(blueprint, spec)
    return blueprint


def _stacks(spec: Spec, catalog: Catalog, layout: readers.InputSchema) -> dict[str, tuple[str, ...]]:
    """A range passes over what is dropped or has another use, so it never takes in the label."""
    shaping, splitting = spec.shaping, spec.splitting
    others = (
        *(shaping.label, shaping.target, shaping.order_by, *shaping.sequence_id),
        *(splitting.split_by_time, splitting.split_column, *splitting.group_by),
        *spec.reading.columns.drop,
    )
    given = tuple(n for n in others if n and n not in shaping.stack and layout.has(n))
    taken = {*layout.resolve(given), catalog.join_key}
    stacks = {}
    for name, entries in shaping.stack.items():
        found = [catalog.find((entry,)) for entry in entries]
        members = (m for some in found for m in some if len(some) == 1 or m not in taken)
        stacks[name] = tuple(dict.fromkeys(members))
        if not stacks[name]:
            raise UsageError(f"--stack {name} has only columns that other flags use or drop.")
    return stacks


def _named(spec: Spec, catalog: Catalog, layout: readers.InputSchema) -> Named:
    def implied(name: str) -> str | None:
        """A column that a format or a folder's name supplies, and that needs no flag."""
        column = layout.columns.get(name)
        is_implied = column and (layout.samples or (column.from_path and name == "label"))
        return name if is_implied and name not in spec.reading.columns.drop else None

    shaping, splitting, one = spec.shaping, spec.splitting, catalog.find_one
    tested = where.columns(spec.filters.where) if spec.filters.where else ()
    return Named(
        label=one("--label", shaping.label or implied("label")),
        source=one("--source", shaping.source),
        target=one("--target", shaping.target or implied("target")),
        ids=catalog.find(shaping.sequence_id),
        order=one("--order-by", shaping.order_by),
        context=catalog.find(shaping.context),
        groups=catalog.find(splitting.group_by),
        hashed=catalog.find(splitting.split_by_hash),
        time=one("--split-by-time", splitting.split_by_time),
        split=one("--split-column", splitting.split_column),
        where={name: catalog.find((name,))[0] for name in tested},
    )


def _collapse(named: Named, catalog: Catalog, per_file: bool) -> Collapse:
    """Also adds the stack called `sequence` to the catalog."""
    columns = catalog.columns

    def varying(*names: str | None) -> tuple[str, ...]:
        given = dict.fromkeys(n for n in names if n and n not in (*named.context, *named.ids))
        return tuple(name for name in given if not (per_file and columns[name].from_path))

    serving = {*named.roles(), named.label, named.order, catalog.join_key}
    serving |= {member for members in catalog.stacks.values() for member in members}
    channels = tuple(
        name
        for name, column in columns.items()
        if column.selected and column.dtype != "string" and not column.shape
        if not (column.from_path or name in serving or catalog.is_joined(name))
    )
    if channels and "sequence" in map(shown, catalog.stacks):
        raise UsageError(
            f"--stack sequence takes the name of the feature that {_quoted(list(channels))} would "
            "make. Rename it, or leave those out with --drop."
        )
    if channels:
        catalog.stack("sequence", channels)
    # Beside a source, the target is a sequence too. Alone, it is treated as a label is.
    picked = varying(named.label, None if named.source else named.target)
    vectors = [
        name
        for name, column in columns.items()
        if column.selected and column.shape and None not in column.shape
    ]
    stepwise = varying(*vectors, named.source, named.target, *picked)
    for name in stepwise:
        if None in columns[name].shape or (name in picked and columns[name].shape):
            raise BuildError(
                f'column "{shown(name)}" holds a list in each row, which a sequence of rows can\'t '
                "store. If it is the same throughout a sequence, name it in --context."
            )
    tested = [name for name in named.where.values() if name not in (*picked, named.time)]
    if along := [name for name in tested if name in (*channels, *stepwise, named.order)]:
        raise UsageError(
            f'--where keeps or drops whole examples, and "{shown(along[0])}" has a value for each '
            "step. If it is the same throughout a sequence, name it in --context."
        )
    fields = [n for n, c in columns.items() if c.from_path and c.selected and n not in serving]
    constant = (*named.context, *named.groups, *named.hashed, named.split, *tested)
    return Collapse(
        stepwise={name: math.prod(size or 1 for size in columns[name].shape) for name in stepwise},
        picked=picked,
        constant=tuple(dict.fromkeys(n for n in (*constant, *varying(*fields)) if n)),
        earliest=None if named.time in stepwise else named.time,
        channels=channels,
    )


def _features(
    named: Named, catalog: Catalog, collapse: Collapse | None, spec: Spec
) -> tuple[dict[str, Feature], dict[str, str], list[str]]:
    """The stored features, the column of each, and the columns that a sequence has no place for."""
    roles = named.roles()
    selected = catalog.find(spec.reading.columns.select) if spec.join else ()
    stacked = {member for members in catalog.stacks.values() for member in members}
    features, origins, unstored = {}, {}, []
    for name, column in catalog.columns.items():
        role = roles.get(name, "path" if column.from_path else "feature")
        is_asked_for = name in (named.source, named.target, *named.context)
        is_used_up = name == named.label or (name not in roles and name in (*stacked, named.order))
        if not is_asked_for and (is_used_up or not column.selected):
            continue
        if catalog.is_joined(name) and name not in (*roles, *selected):
            continue  # looked up only for --where
        feature = Feature(column.dtype, column.shape, role, column.channels)
        if collapse and name in collapse.stepwise and name not in collapse.picked:
            feature = replace(feature, shape=(None, *column.shape))
        elif collapse and role == "feature" and not is_asked_for:
            unstored += [] if name in (*named.where.values(), catalog.join_key) else [name]
            continue
        elif spec.shaping.trim_padding and len(column.shape) == 1:
            feature = replace(feature, shape=(None,))
        stored = role if role in ("source", "target") else shown(name)
        if stored in features or (stored == named.label and name != named.label):
            raise BuildError(
                f'two features would be called "{stored}". Leave the column of that name out with '
                "--drop, or rename it."
            )
        if name == named.source == named.target:
            features["source"], origins["source"] = replace(feature, role="source"), name
        features[stored], origins[stored] = feature, name
    if all(feature.role in METADATA_ROLES for feature in features.values()):
        # Texts that are split by their own hash are still the model's input.
        features |= {n: replace(features[n], role="feature") for n in named.hashed if n in features}
    return features, origins, unstored


def _check(blueprint: Blueprint, spec: Spec) -> None:
    """Refuses flags that turn out to have nothing to work on."""
    named, given = blueprint.named, spec.recorded
    if not blueprint.features or (blueprint.collapse and not blueprint.sequences):
        kind = "column of numbers for a sequence" if blueprint.collapse else "column to store"
        raise BuildError(f"the input has no {kind}. It has {_quoted(list(blueprint.columns))}.")
    for key, lacks, what in (
        ("multi_label", not named.label, "--label"),
        ("label_map", not named.label, "--label"),
        ("keep_labels", not named.label, "--label"),
        ("per_label", not named.label, "--label"),
        ("balance", not named.label and given.get("balance") != "none", "--label"),
        ("shard_layout", not named.label and given.get("shard_layout") != "mixed", "--label"),
        ("window", not blueprint.sequences, "--per-file, --sequence-id or a column of lists"),
        ("trim_padding", not blueprint.sequences, "--stack or a column of lists"),
        ("min_length", not (blueprint.sequences or blueprint.tokenized), "sequences or --tokenize"),
        ("max_length", not (blueprint.sequences or blueprint.tokenized), "sequences or --tokenize"),
    ):
        if key in given and lacks:
            raise UsageError(f"--{key.replace('_', '-')} needs {what}.")
    keys = (*named.ids, *named.groups, *named.hashed, named.order, named.time, named.split)
    for name in (*keys, None if spec.shaping.multi_label else named.label):
        if name and blueprint.columns[name].shape:
            remedy = " For several labels, add --multi-label ','." if name == named.label else ""
            raise BuildError(
                f'column "{shown(name)}" holds lists, and one value is needed.{remedy}'
            )


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{shown(name)}"' for name in names[:10]) + (", ..." if names[10:] else "")
