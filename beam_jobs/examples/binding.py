"""Binds the options to the input's columns, which gives the example plan."""

import math
from dataclasses import replace

import readers
from beam_jobs.examples import keys, labels
from beam_jobs.examples.columns import ColumnResolver, quoted, shown
from beam_jobs.examples.join import read_join_table, spill_join_table
from beam_jobs.examples.labels import TARGET_CLASSES
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences.forecast import (
    FUTURE,
    FUTURE_STEP,
    Forecast,
    find_series,
    plan_forecast,
)
from beam_jobs.examples.sequences.plan import (
    STEP_CLASSES,
    SequencePlan,
    labelled_features,
    plan_sequences,
)
from beam_jobs.examples.tokens.plan import SECOND_START, plan_tokenizers, stack_joined
from beam_jobs.options import where_syntax
from beam_jobs.options.roles import (
    CONTEXT,
    ID,
    JOIN_ON,
    LABEL,
    ORDER_BY,
    ROLES,
    SEQUENCE_ID,
    SOURCE,
    SPLIT_BY_HASH,
    SPLIT_BY_TIME,
    TARGET,
    RoleColumns,
)
from beam_jobs.options.spec import Spec
from beam_jobs.transform.binding import plan_transform
from beam_jobs.transform.feature_names import FeatureNames
from readers.errors import BuildError, UsageError
from readers.names import Names
from readers.options import NO_ORDER, Columns
from readers.rows import Column
from readers.scratch import Scratch
from readers.unifying import as_settled
from tfrecord_io.schema import METADATA_ROLES, Feature

#: Input bytes in one bucket of a shuffle by key. The bucket decides an example's rank, so this
#: must not follow the chunk size.
_BUCKET_SIZE = 32 << 20
_MADE = ("source", "target", "sequence")  # features that need no column of their name


def bind(spec: Spec, schema: readers.InputSchema, scratch: Scratch) -> ExamplePlan:
    """Raises BuildError for a flag that the input's columns can't satisfy."""
    options, basis = spec.examples, spec.basis
    settled = basis.joined if basis else None
    joined = read_join_table(spec.join, scratch, settled) if spec.join else None
    table = joined[0] if joined else None
    if basis:  # bound as its own input was; `basis.conform` then takes out what this one lacks
        own = schema.columns
        schema = as_settled(schema, basis.input, table.columns if table else ())
        table = as_settled(table, settled, schema.columns | own) if table and settled else None
    resolver = ColumnResolver(schema, table)
    schema.resolve(spec.roles[JOIN_ON])  # which must be the input's own
    from_rows = _rows_are_steps(spec, schema)
    if from_rows and "batches" in schema.formats and not spec.roles[ORDER_BY]:
        raise UsageError(NO_ORDER)
    for name, members in _stacks(spec, resolver, schema).items():
        if one_hot := _one_hot_members(name, members, spec, resolver):
            resolver.stack_in_parts(name, members, one_hot)
        else:
            resolver.stack(name, members, options.trim_padding and not from_rows)
    roles = _resolve_roles(spec, resolver, schema)
    tested = where_syntax.columns(spec.filters.where) if spec.filters.where else ()
    where = {name: resolver.find((name,))[0] for name in tested}
    sources = stack_joined(spec, resolver)
    in_len = where_syntax.measured(spec.filters.where) if spec.filters.where else ()
    measured = {n: resolver.find((n,))[0] for n in in_len if n not in _MADE or schema.has(n)}
    if ids := [name for name in roles[SEQUENCE_ID] if resolver.is_joined(name)]:
        raise UsageError(f'--sequence-id needs columns of the input, and "{ids[0]}" is joined.')
    sequences = plan_sequences(roles, where, resolver, options) if from_rows else None
    if options.horizon:
        roles[SOURCE] = (find_series(roles, resolver, sequences, options),)
    features, origins, unstored = _features(roles, where | measured, resolver, sequences, spec)
    names = FeatureNames(
        {shown(name): column for name, column in resolver.columns.items()},
        {
            name: f.channels or resolver.stacks.get(origins[name], ())
            for name, f in features.items()
        },
        {name: shown(origin) for name, origin in origins.items()},
        shown(roles.one(LABEL) or ""),
        resolver.parts,
    )
    if taken := resolver.parts.keys() & {*features, *roles[LABEL]}:
        raise _name_clash(min(taken))
    forecast = plan_forecast(features, origins["source"], options) if options.horizon else None
    if forecast:
        names.call_channels("target", "source", forecast.target.channels)
    fitted = plan_transform(spec.fitting, names, features).names
    tokenizers = plan_tokenizers(spec, sources, names, features, origins, fitted)
    for name, each in tokenizers.items():
        features[name], origins[name] = Feature("int64", (None,), each.raw.role), each.ids
    for name in (*fitted, *tokenizers):
        if name in roles[SPLIT_BY_HASH]:  # what is tokenised or scaled is meant for the model
            features[name] = replace(features[name], role="feature")
    overlap = (options.window or 1) / (options.stride or options.window or 1)
    warnings = schema.warnings + (joined[0].warnings if joined else ())
    if unstored:
        warnings += (
            f"only numbers are channels, so {quoted(unstored)} will not be stored. Name such a "
            "column in --context to store it once for each example, or in --drop.",
        )
    join = None
    if spec.join and joined:
        asked_for = [
            n for n in joined[0].columns if n in resolver.columns and resolver.is_joined(n)
        ]
        join = spill_join_table(spec.join, *joined, asked_for, scratch)
    is_numeric = any(resolver.columns[name].dtype != "string" for name in roles[LABEL])
    as_labels = keys.as_text(labels.numbers_named(spec)).to_pylist()
    plan = ExamplePlan(
        schema=schema,
        columns=resolver.columns | {t.ids: Column("int64", (None,)) for t in tokenizers.values()},
        roles=roles,
        where=where,
        stacks=resolver.stacks,
        join=join,
        label_flags=labels.LabelFlags.of(spec, as_labels if is_numeric else ()),
        sequence_plan=sequences,
        features=features,
        origins=origins,
        buckets=2 ** math.ceil(math.log2(max(schema.size * max(overlap, 1) / _BUCKET_SIZE, 1))),
        transform_plan=plan_transform(spec.fitting, names, features),
        warnings=warnings,
        tokenizers=tokenizers,
        joined_schema=table,
    )
    _check(plan, spec)
    if forecast:
        plan = _with_forecast(plan, forecast)
    elif options.step_labels:
        plan = _with_step_labels(plan, spec)
    for joined_texts in filter(None, (each.saved.joined for each in tokenizers.values())):
        position = Feature("int64"), SECOND_START, Column("int64")
        plan = _with_feature(plan, joined_texts.second_start, *position)
    for name in in_len:
        column = plan.origins.get(name) if name in _MADE else None
        plan = _measuring(plan, name, column or measured.get(name) or resolver.find((name,))[0])
    return plan


def _measuring(plan: ExamplePlan, name: str, column: str) -> ExamplePlan:
    """With the column in which an example has the tokens or steps that `len(name)` counts."""
    how = plan.sequence_plan
    stepwise = [each for each in how.stepwise if each not in how.picked] if how else []
    becomes = {member: stack for stack in stepwise for member in plan.stacks.get(stack, ())}
    becomes |= {each.text: each.ids for each in plan.tokenizers.values()}
    becomes |= dict.fromkeys(plan.roles[LABEL] if plan.labelled else (), STEP_CLASSES)
    column = becomes.get(column, column)
    if column not in plan.sequences:
        if not (plan.columns[column].shape or plan.columns[column].dtype == "string"):
            raise UsageError(
                f'--where: len needs a sequence or a text, and "{name}" holds single numbers.'
            )
        if how and column not in (*how.stepwise, *how.constant):
            how = replace(how, constant=(*how.constant, column))
    return replace(plan, sequence_plan=how, measured=plan.measured | {name: column})


def _rows_are_steps(spec: Spec, schema: readers.InputSchema) -> bool:
    if spec.may_be_one_series:
        return not (schema.samples or any(column.shape for column in schema.columns.values()))
    return bool(spec.roles[SEQUENCE_ID]) or (spec.examples.per_file and not schema.samples)


def _with_forecast(plan: ExamplePlan, forecast: Forecast) -> ExamplePlan:
    """With `target`, which is transformed as its channels of `source` are."""
    future = replace(plan.columns[forecast.series], shape=forecast.target.shape)
    plan = replace(
        _with_feature(plan, "target", forecast.target, FUTURE, future),
        forecast=forecast,
        transform_plan=plan.transform_plan.with_target(forecast.target, forecast.channels),
    )
    if plan.sequence_plan and plan.sequence_plan.time:
        return plan
    return _with_feature(plan, "step", Feature("int64", (), "time"), FUTURE_STEP, Column("int64"))


def _with_feature(
    plan: ExamplePlan, name: str, feature: Feature, origin: str, column: Column
) -> ExamplePlan:
    """With a feature that the builder makes, in the column `origin`."""
    if name in plan.features:
        raise _name_clash(name)
    return replace(
        plan,
        columns=plan.columns | {origin: column},
        features=plan.features | {name: feature},
        origins=plan.origins | {name: origin},
    )


def _with_step_labels(plan: ExamplePlan, spec: Spec) -> ExamplePlan:
    """With `target`. It joins the features last, since no fitting flag may name it."""
    if TARGET_CLASSES in plan.features:
        raise _name_clash(TARGET_CLASSES)
    tokenized = [name for name, column in plan.origins.items() if column in plan.tokenized]
    labelled = labelled_features(plan.features, tokenized, plan.roles[CONTEXT])
    if labelled[1:] and (cut := [name for name in labelled if name in plan.tokenizers]):
        raise UsageError(
            f"--step-labels can't follow both the tokens of {quoted(cut[:1])} and the steps of "
            "other features. Name the labelled column in --source."
        )
    uncut = [plan.origins[name] for name in labelled if not plan.features[name].is_sequence]
    if spec.examples.window and uncut:
        raise UsageError(
            f"--window can't cut {quoted(uncut)} as it cuts the labels. Read it as a list, with "
            "--type COL=list:TYPE."
        )
    target, names = Feature("int64", (None,), "target"), Column("string", (None,))
    plan = _with_feature(plan, "target", target, STEP_CLASSES, names)
    tokenizers = {n: t.by_words() if n in labelled else t for n, t in plan.tokenizers.items()}
    return replace(plan, labelled=labelled, tokenizers=tokenizers)


def _stacks(
    spec: Spec, resolver: ColumnResolver, schema: readers.InputSchema
) -> dict[str, tuple[str, ...]]:
    """The members of each --stack. A range passes over what is dropped or has another role."""
    others = (*spec.roles.having("outside_stacks"), *spec.reading.columns.drop)
    others = tuple(name for name in others if name not in spec.examples.stack and schema.has(name))
    taken = set(schema.resolve(others))
    stacks = {}
    for name, entries in spec.examples.stack.items():
        found = [resolver.find((entry,)) for entry in entries]
        members = (m for some in found for m in some if len(some) == 1 or m not in taken)
        stacks[name] = tuple(dict.fromkeys(members))
        if not stacks[name]:
            raise UsageError(f"--stack {name} has only columns that other flags use or drop.")
    return stacks


def _one_hot_members(
    name: str, members: tuple[str, ...], spec: Spec, resolver: ColumnResolver
) -> set[str]:
    entries = spec.fitting.one_hot
    named = members if name in entries else Names(list(resolver.columns)).resolve(entries, True)
    if (found := set(named).intersection(members)) and spec.examples.trim_padding:
        raise UsageError(f"--trim-padding can't go with --one-hot columns in --stack {name}.")
    return found


def _resolve_roles(
    spec: Spec, resolver: ColumnResolver, schema: readers.InputSchema
) -> RoleColumns:
    def implied(name: str) -> Columns:
        """A column that a format or a folder's name supplies, and that needs no flag."""
        column = schema.columns.get(name)
        is_implied = column and (schema.samples or (column.from_path and name == "label"))
        return (name,) if is_implied and name not in spec.reading.columns.drop else ()

    given = {role: spec.roles[role] or implied(role.option) for role in (LABEL, TARGET)}
    if given[LABEL] == ("target",) or spec.examples.step_labels or spec.examples.horizon:
        given[TARGET] = spec.roles[TARGET]  # the name is taken, so no column implies a target
    if spec.examples.horizon and not spec.roles[SPLIT_BY_TIME]:  # a forecast stores its time
        given[SPLIT_BY_TIME] = spec.roles[ORDER_BY]
    names = RoleColumns(spec.roles | given)
    return RoleColumns({role: resolver.find_for(role, names[role]) for role in ROLES})


def _features(
    roles: RoleColumns,
    where: dict[str, str],
    resolver: ColumnResolver,
    sequences: SequencePlan | None,
    spec: Spec,
) -> tuple[dict[str, Feature], dict[str, str], list[str]]:
    """The stored features, the column of each, and the columns that a sequence has no place for."""
    stored_as, label = roles.stored_as(), roles.one(LABEL)
    selected = set(resolver.find(spec.reading.columns.select) if spec.join else ())
    asked_for = {*roles[SOURCE], *roles[TARGET], *roles[CONTEXT], *roles[ID]}
    asked_for.update(roles[SPLIT_BY_TIME] if spec.examples.horizon else ())
    absorbed = {member for members in resolver.stacks.values() for member in members}
    absorbed.update(roles[ORDER_BY])
    features, origins, unstored = {}, {}, []
    for name, column in resolver.columns.items():
        role = stored_as.get(name, "path" if column.from_path else "feature")
        is_asked_for = name in asked_for
        is_used_up = name == label or (name not in stored_as and name in absorbed)
        if not is_asked_for and (is_used_up or not column.selected):
            continue
        if resolver.is_joined(name) and name not in stored_as and name not in selected:
            continue  # looked up only for --where
        feature = Feature(column.dtype, column.shape, role, column.channels)
        if sequences and name in sequences.stepwise and name not in sequences.picked:
            feature = replace(feature, shape=(None, *column.shape))
        elif sequences and role == "feature" and not is_asked_for:
            unstored += [] if name in (*where.values(), *roles[JOIN_ON]) else [name]
            continue
        elif spec.examples.trim_padding and column.shape:
            feature = replace(feature, shape=(None, *column.shape[1:]))
        stored = role if role in ("source", "target") else shown(name)
        if stored in features or (label and stored == shown(label)):
            raise _name_clash(stored)
        if (name,) == roles[SOURCE] == roles[TARGET]:
            features["source"], origins["source"] = replace(feature, role="source"), name
        features[stored], origins[stored] = feature, name
    if all(feature.role in METADATA_ROLES for feature in features.values()):
        # Texts that are split by their own hash are still the model's input.
        features |= {
            n: replace(features[n], role="feature") for n in roles[SPLIT_BY_HASH] if n in features
        }
    return features, origins, unstored


def _name_clash(name: str) -> BuildError:
    return BuildError(
        f'two features would be called "{name}". Leave the column of that name out with --drop, '
        "or rename it."
    )


def _check(plan: ExamplePlan, spec: Spec) -> None:
    """Refuses flags that turn out to have nothing to work on."""
    label, given = plan.roles.one(LABEL), spec.recorded
    if not plan.features or (plan.sequence_plan and not plan.sequences):
        kind = "column of numbers for a sequence" if plan.sequence_plan else "column to store"
        raise BuildError(f"the input has no {kind}. It has {quoted(list(plan.columns))}.")
    has_tokens = plan.tokenizers or plan.transform_plan.adds_ends
    for key, lacks, what in (
        ("bos_eos", not has_tokens, "a sequence of tokens. Cut a text with --tokenize"),
        ("multi_label", not label, "--label"),
        ("label_map", not label, "--label"),
        ("keep_labels", not label, "--label"),
        ("per_label", not label, "--label"),
        ("balance", not label and given.get("balance") != "none", "--label"),
        ("shard_layout", not label and given.get("shard_layout") != "mixed", "--label"),
        ("window", not plan.sequences, "--per-file, --sequence-id or a column of lists"),
        ("trim_padding", not plan.sequences, "--stack, a sequence or a column of lists"),
        ("min_length", not (plan.sequences or plan.tokenized), "sequences or --tokenize"),
        ("max_length", not (plan.sequences or plan.tokenized), "sequences or --tokenize"),
    ):
        if key in given and lacks:
            raise UsageError(f"--{key.replace('_', '-')} needs {what}.")
    for name in (*plan.roles.having("one_value"), None if spec.examples.has_label_lists else label):
        if name and plan.columns[name].shape:
            remedy = (
                " For several labels, add --multi-label ','. For a class for each step or token, "
                "use --step-labels in place of --label."
            )
            problem = f'column "{shown(name)}" holds lists, and one value is needed.'
            raise BuildError(problem + (remedy if name == label else ""))
