"""Adapts the steps to input that lacks some of an earlier dataset's columns, or refuses it."""

from collections.abc import Iterable, Sequence, Set

from beam_jobs.basis.dataset import EarlierDataset
from beam_jobs.dtypes import EXACT_IN
from beam_jobs.examples.chain import Chain
from beam_jobs.examples.schema import CLASSES, STEP_CLASSES, Schema, quoted, shown
from beam_jobs.options.flags import needing_label
from beam_jobs.options.roles import ID, LABEL, ORDER_BY, SEQUENCE_ID, TARGET
from beam_jobs.options.spec import Spec
from readers import InputSchema
from readers.errors import BuildError, UsageError
from readers.formats import format_named
from tfrecord_io.schema import METADATA_ROLES

#: These flags say how a label's cells are written, which is harmless where there are none.
_OF_CELLS = {"multi_label", "label_map"}


def absent_columns(chain: Chain, joined: Sequence[InputSchema]) -> set[str]:
    """Returns the columns that the steps expect, but the input or a joined table lacks."""
    schema = chain.schema
    absent = schema.input.columns.keys() - chain.input.columns.keys()
    for (_, on, offers), table in zip(schema.joins, joined, strict=True):
        used = schema.fields.keys() & offers
        absent |= used if on in absent else used - table.columns.keys()
    return absent


def answers(schema: Schema) -> set[str]:
    """Returns the columns that hold the label or the target."""
    return sources(schema, (*schema.roles[LABEL], *schema.roles[TARGET]))


def sources(schema: Schema, names: Iterable[str]) -> set[str]:
    """Returns the input columns and joined columns from which these columns are made."""
    return set().union(*(sources(schema, schema.fields[n].made_of) or {n} for n in names))


def needed(
    schema: Schema, features: Iterable[str], spec: Spec, dataset: EarlierDataset
) -> list[str]:
    """Returns the columns that these features, and the flags that shape or split them, need."""
    roles = [SEQUENCE_ID, ORDER_BY, *filter(None, [spec.splitting.by])]
    names = [name for role in roles for name in schema.roles[role]]
    names += [name for name in schema.roles[ID] if "id" in spec.given and name not in dataset.raw]
    names += [schema.step_time] if schema.step_time and "window" in spec.settings else []
    groups = [
        *([schema.stored[name].column] for name in features),
        [*names, *schema.mentions.values()],
    ]
    return [column for group in groups for column in sorted(sources(schema, group))]


def without(
    chain: Chain, absent: Set[str], needs: Iterable[str], spec: Spec, dataset: EarlierDataset
) -> Chain:
    """Removes the absent columns and whatever is made from them. Raises if one is needed."""
    schema, needs = chain.schema, dict.fromkeys(needs)
    for name in filter(absent.__contains__, needs):
        raise BuildError(
            f'There is no column "{name}", which the dataset in {dataset.folder} was built '
            f"from.\nThe input lacks these columns of the dataset: {quoted(sorted(absent))}."
        )
    label, roles = sources(schema, schema.roles[LABEL]), []
    if not dataset.classes or label & absent:
        for flag in needing_label({key: spec.settings.get(key) for key in spec.given - _OF_CELLS}):
            raise UsageError(f"{flag} needs a label, and the input has none.")
        absent, roles = absent | (label - needs.keys()), [LABEL]
    gone = {name for name in schema.fields if not absent.isdisjoint(sources(schema, [name]))}
    for offers in (set(each.offers) for each in schema.joins):
        if (used := offers & schema.fields.keys()) and used <= absent:
            gone |= offers  # so that the table is not looked up at all
    gone |= {CLASSES, STEP_CLASSES} if LABEL in roles else set()
    lost = {
        name
        for name, each in schema.stored.items()
        if each.column in gone
        or not (name in dataset.raw or (each.role in METADATA_ROLES and not schema.is_addition))
    }
    return chain.without(gone, lost, roles)


def check_input(chain: Chain, absent: Set[str], spec: Spec, dataset: EarlierDataset) -> None:
    """Raises BuildError for input that the dataset's settings would misread or round."""
    assert dataset.types.input
    found, had = chain.input.before_map or chain.input, dataset.types.input.width
    # Columns that have no names may lack only a label at the end, or the others would shift.
    if (
        had
        and found.width
        and (found.width > had or (found.width < had and answers(chain.schema) - absent))
    ):
        raise BuildError(
            f"The input has {found.width} columns with no names, but {dataset.folder} was built "
            f"from {had}, so the columns can't be matched by position.\nIf the label is missing, "
            "leave an empty cell in its place. Or name the columns with --column-names, using the "
            "dataset's names c0, c1 and so on."
        )
    # The title above a table is no reason to lose the first lines of another format.
    was_table, count = dataset.types.input.header is not None, spec.reading.dialect.skip_rows
    others = sorted(name for name in chain.input.formats - {"csv"} if format_named(name).text)
    if count and was_table and others and "skip_rows" not in spec.given:
        raise BuildError(
            f"{dataset.folder} was built from tables with --skip-rows {count}, and the input is "
            f"{others[0]}. Say how many of its lines to skip, for example with --skip-rows 0."
        )
    for name in dataset.raw:
        _check_integers(name, chain)


def _check_integers(name: str, chain: Chain) -> None:
    """Raises BuildError if the feature's float type would round an integer in the input."""
    schema, transform = chain.schema, chain.schema.transform
    if name in transform.names and not transform.keeps_numbers(name):
        return
    dtype = (transform.result(name) if name in transform.names else schema.features[name]).dtype
    origin = schema.stored[name].column
    for member in schema.stacks.get(origin, (origin,)) if dtype in EXACT_IN else ():
        column = chain.input.columns.get(member)
        if column and column.dtype == "int64" and column.largest > EXACT_IN[dtype]:
            raise BuildError(
                f'column "{shown(member)}" has an integer as large as {column.largest:,}, which '
                f'does not fit {dtype}, the type of "{name}" in the dataset.'
            )
