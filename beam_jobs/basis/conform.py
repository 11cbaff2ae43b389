"""Makes an example plan give the features of its basis, without those that the input may lack."""

from collections.abc import Container, Iterator, Set
from dataclasses import replace

from beam_jobs.dtypes import EXACT_IN_FLOAT32, EXACT_IN_FLOAT64
from beam_jobs.examples.columns import quoted, shown
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences.forecast import FUTURE
from beam_jobs.examples.sequences.plan import STEP_CLASSES, SequencePlan
from beam_jobs.options.basis import Basis
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.roles import (
    GROUP_BY,
    ID,
    JOIN_ON,
    LABEL,
    ORDER_BY,
    SEQUENCE_ID,
    SPLIT_BY_HASH,
    TARGET,
    RoleColumns,
)
from beam_jobs.options.spec import Spec
from readers import InputSchema
from readers.errors import BuildError, UsageError
from readers.formats import format_named
from readers.values.forms import is_time
from tfrecord_io.schema import METADATA_ROLES, Feature

_UNGROUPED = (
    "the dataset of --like keeps its groups whole, and this one divides them between splits. To "
    "keep them whole, give --group-by again."
)
_EXACT = {"float32": EXACT_IN_FLOAT32, "float64": EXACT_IN_FLOAT64}


def conform(plan: ExamplePlan, schema: InputSchema, spec: Spec, basis: Basis) -> ExamplePlan:
    """`plan` is bound to the columns that the basis had, and `schema` has those that were found."""
    found = {*schema.columns, *(plan.join.columns if plan.join else ())}
    had = {*plan.schema.columns, *(plan.joined_schema.columns if plan.joined_schema else ())}
    absent = (had & plan.columns.keys()) - found
    answers = _members(plan, (*plan.roles[LABEL], *plan.roles[TARGET]))
    _check_width(schema.before_map or schema, basis, answers - absent)
    _check_time_keys(plan, schema, spec, basis)
    _check_skipped_lines(schema, spec, basis)
    if not basis.is_extended and answers & schema.columns.keys() <= schema.empty:
        absent |= answers & schema.empty  # as a file to be scored often has them
    plan = replace(plan, schema=schema)
    if plan.roles[GROUP_BY] and spec.splitting.by != GROUP_BY and len(spec.splitting.shares) > 1:
        plan = replace(plan, warnings=(*plan.warnings, _UNGROUPED))
    return without(_as_stored(plan, basis), absent, spec, basis)


def without(plan: ExamplePlan, absent: Set[str], spec: Spec, basis: Basis) -> ExamplePlan:
    """Without these columns, and what is made of them. Raises BuildError if one is needed."""
    if plan.join and not absent.isdisjoint(plan.roles[JOIN_ON]):
        absent = absent | set(plan.join.columns)
    if lacking := [name for name in needed(plan, spec, basis) if name in absent]:
        raise BuildError(
            f'There is no column "{lacking[0]}", which the dataset in {basis.folder} was built '
            f"from.\nOf its columns, the input lacks {quoted(sorted(absent))}."
        )
    gone = {name for name in plan.columns if _members(plan, (name,)) & absent}
    has_label = bool(basis.classes) and not gone.intersection(plan.roles[LABEL])
    gone |= set() if has_label else {STEP_CLASSES}
    roles = RoleColumns({r: tuple(n for n in plan.roles[r] if n not in gone) for r in plan.roles})
    roles[LABEL] = roles[LABEL] if has_label else ()
    if not has_label:
        _refuse_label_flags(spec)
    features = {
        name: feature
        for name, feature in plan.features.items()
        if plan.origins[name] not in gone
        if name in basis.raw or (feature.role in METADATA_ROLES and not basis.is_extended)
    }
    is_joined = plan.join and (not plan.join.columns or set(plan.join.columns) - gone)
    schema = replace(
        plan.schema,
        columns={name: each for name, each in plan.schema.columns.items() if name not in gone},
        casts={name: each for name, each in plan.schema.casts.items() if name not in gone},
    )
    return replace(
        plan,
        schema=schema,
        roles=roles,
        stacks={name: members for name, members in plan.stacks.items() if name not in gone},
        join=plan.join if is_joined and roles[JOIN_ON] else None,
        sequence_plan=plan.sequence_plan
        and _steps_without(plan.sequence_plan, gone, has_label, plan),
        features=features,
        origins={name: plan.origins[name] for name in features},
        transform_plan=plan.transform_plan.only(features),
        labelled=plan.labelled if has_label else (),
        tokenizers={name: each for name, each in plan.tokenizers.items() if name in features},
    )


def needed(plan: ExamplePlan, spec: Spec, basis: Basis) -> Iterator[str]:
    """The columns that the input can't do without."""
    for name, origin in plan.origins.items():
        is_optional = plan.features[name].role in (*METADATA_ROLES, "target")
        if name in basis.raw and (basis.is_extended or not is_optional):
            yield from sorted(_members(plan, (origin,)))
    roles = [SEQUENCE_ID, ORDER_BY, *filter(None, [spec.splitting.by])]
    roles += [LABEL] if basis.is_extended and basis.classes else []
    names = [name for role in roles for name in plan.roles[role]]
    names += [name for name in plan.roles[ID] if spec.is_given("id") and name not in basis.raw]
    if (how := plan.sequence_plan) and how.time and spec.examples.window:
        names.append(how.time)
    yield from sorted(_members(plan, (*names, *plan.where.values(), *plan.measured.values())))


def _members(plan: ExamplePlan, names: tuple[str, ...]) -> set[str]:
    """The columns of the input or the joined table of which these are made."""
    made = {each.ids: (each.text,) for each in plan.tokenizers.values()} | plan.stacks
    made |= {STEP_CLASSES: plan.roles[LABEL], FUTURE: ()}
    return set().union(*(_members(plan, made[n]) if n in made else {n} for n in names))


def _as_stored(plan: ExamplePlan, basis: Basis) -> ExamplePlan:
    """With the types and roles that the basis has. Raises BuildError for another shape or type."""
    features, transforms = dict(plan.features), plan.transform_plan
    raw, is_users = plan.transform_plan.raw(features), "preprocessing_fn" in basis.manifest.options
    for name, had in basis.raw.items():
        if not (name in raw and _becomes(raw[name], had)):
            raise BuildError(
                f'"{name}" is {_described(had)} in {basis.folder}, and the input gives '
                f"{_described(raw[name]) if name in raw else 'no such feature'}."
            )
        features[name] = replace(features[name], role=had.role)
        dtype, is_exact = had.dtype, True
        if name in transforms.names:
            result = transforms.result(name)
            dtype = (result if is_users else basis.manifest.features.get(name, result)).dtype
            is_exact = transforms.keeps_numbers(name)
            transforms = transforms.with_result(name, dtype, had.role)
        else:
            features[name] = had
        if dtype in _EXACT and is_exact:
            _check_integers(name, dtype, plan)
    return replace(plan, features=features, transform_plan=transforms)


def _becomes(found: Feature, had: Feature) -> bool:
    """Integers were stored as floats if they had gaps."""
    is_typed = found.dtype == had.dtype or (found.dtype == "int64" and had.dtype in _EXACT)
    return is_typed and (found.shape, found.channels) == (had.shape, had.channels)


def _described(feature: Feature) -> str:
    channels = f", with the channels {quoted(feature.channels)}" if feature.channels else ""
    return f"{feature.dtype} of the shape {feature.shape}{channels}"


def _check_integers(name: str, dtype: str, plan: ExamplePlan) -> None:
    origin = plan.origins[name]
    for member in plan.stacks.get(origin, (origin,)):
        column = plan.schema.columns.get(member)
        if column and column.dtype == "int64" and column.largest > _EXACT[dtype]:
            raise BuildError(
                f'column "{shown(member)}" has an integer as large as {column.largest:,}, which '
                f'does not fit {dtype}, the type of "{name}" in the dataset.'
            )


def _check_width(schema: InputSchema, basis: Basis, answers: Set[str]) -> None:
    """Columns that have no names may lack only a label at the end, or the others would shift."""
    had = basis.input.width
    if had and schema.width and (schema.width > had or (schema.width < had and answers)):
        raise BuildError(
            f"The input has {schema.width} columns with no names, and that of {basis.folder} had "
            f"{had}, so it is not known which is which.\nKeep the place of a label with an empty "
            "cell, or name the columns with --column-names, from c0, c1 and so on."
        )


def _check_time_keys(plan: ExamplePlan, schema: InputSchema, spec: Spec, basis: Basis) -> None:
    """A class, sequence or hash goes by a time's text, which has as many digits as its unit."""
    roles = [LABEL, SEQUENCE_ID] + [SPLIT_BY_HASH] * (spec.splitting.by == SPLIT_BY_HASH)
    for name in (name for role in roles for name in plan.roles[role] if name in schema.columns):
        had, form = plan.columns[name].form, schema.columns[name].form
        if basis.is_extended and is_time(had) and is_time(form) and had != form:
            raise BuildError(
                f'Column "{name}" has times in the form {form}, and in the dataset {had}, so equal '
                "ones would not be recognised. Give them in the dataset's form or unit."
            )


def _check_skipped_lines(schema: InputSchema, spec: Spec, basis: Basis) -> None:
    """The title above a table is no reason to lose the first lines of another format."""
    was_table, count = basis.input.header is not None, spec.reading.dialect.skip_rows
    others = sorted(name for name in schema.formats - {"csv"} if format_named(name).text)
    if count and was_table and others and not spec.is_given("skip_rows"):
        raise BuildError(
            f"{basis.folder} was built from tables with --skip-rows {count}, and the input is "
            f"{others[0]}. Say how many of its lines to pass over, as with --skip-rows 0."
        )


def _refuse_label_flags(spec: Spec) -> None:
    uses = {
        "keep_labels": spec.filters.keep_labels,
        "per_label": spec.balancing.per_label,
        "balance": spec.balancing.balance != "none",
        "shard_layout": spec.sharding.shard_layout != "mixed",
    }
    for key in filter(uses.__getitem__, uses):
        raise UsageError(f"{FLAGS[key].name} needs a label, and the input has none.")


def _steps_without(
    how: SequencePlan, gone: Container[str], has_label: bool, plan: ExamplePlan
) -> SequencePlan:
    def stays(name: str | None) -> bool:
        return name not in gone and (has_label or name not in plan.roles[LABEL])

    return replace(
        how,
        stepwise={name: width for name, width in how.stepwise.items() if stays(name)},
        picked=tuple(filter(stays, how.picked)),
        constant=tuple(filter(stays, how.constant)),
        earliest=how.earliest if stays(how.earliest) else None,
        time=how.time if stays(how.time) else None,
    )
