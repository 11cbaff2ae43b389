"""Chooses the columns that are stored, and gives each feature its name and role."""

from collections.abc import Container
from dataclasses import dataclass, replace

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import INTERNAL, Schema, Stored, name_clash, quoted, shown
from beam_jobs.examples.step import Report, Step
from beam_jobs.messages import listed
from beam_jobs.options.roles import (
    CONTEXT,
    ID,
    JOIN_ON,
    LABEL,
    ORDER_BY,
    SOURCE,
    SPLIT_BY_HASH,
    TARGET,
    WEIGHT,
)
from readers import Names
from readers.errors import BuildError
from readers.options import ColumnOptions, Columns
from tfrecord_io.schema import METADATA_ROLES


@dataclass(frozen=True)
class Store(Step):
    """Stores the selected columns and those that a flag asks for, but not a stack's members."""

    columns: ColumnOptions
    join_keys: Columns  # in the joined tables

    def bind(self, schema: Schema) -> Schema:
        selected = schema.find(self.columns.select) if self.join_keys else ()
        schema, roles, label = schema.using(selected).using_selected(), schema.roles, schema.label
        stored_as = roles.stored_as()
        asked_for = {*roles[SOURCE], *roles[TARGET], *roles[CONTEXT], *roles[ID], *roles[WEIGHT]}
        absorbed = {*roles[ORDER_BY], *(m for members in schema.stacks.values() for m in members)}
        absorbed |= {name for name, each in schema.offered.items() if not each.selected}
        stored, unstored = dict[str, Stored](), []
        for column, field in schema.fields.items():
            role = stored_as.get(column, "path" if field.from_path else "feature")
            if column not in asked_for:
                is_used_up = column == label or (column in absorbed and column not in stored_as)
                if is_used_up or not field.selected:
                    continue
                if schema.sequence_key and role == "feature" and not field.per_step:
                    is_used = column in (*schema.mentions.values(), *roles[JOIN_ON])
                    unstored += [] if is_used else [column]
                    continue
            name, whole = role if role in ("source", "target") else shown(column), ""
            if stack := schema.stack_of(column):
                name, whole = shown(column), role if role == "source" else stack
            if name in stored or (label and name == shown(label)):
                raise name_clash(name)
            if (column,) == roles[SOURCE] == roles[TARGET]:
                stored["source"] = Stored(column, "source")
            is_final = role == "weight" or (role in METADATA_ROLES and column in schema.channels)
            stored[name] = Stored(column, role, is_final=is_final, whole=whole)
        if taken := schema.parts.keys() & {*stored, *roles[LABEL]}:
            raise name_clash(min(taken))
        schema = replace(schema, stored=stored, warnings=schema.warnings + _no_place(unstored))
        if all(each.role in METADATA_ROLES for each in stored.values()):
            return as_inputs(schema, stored)  # texts that are split by their own hash
        return schema

    def report(self, schema: Schema, counters: Counters) -> Report:
        """Warns about columns that a flag names to no effect."""
        if schema.earlier:
            return
        fields, flags, known = schema.fields, self.columns, Names(list(schema.fields))
        stored = {each.column for each in schema.stored.values()}
        stored.update(
            schema.roles[LABEL], *(each.made_of for each in fields.values() if each.selected)
        )
        selected = known.resolve(flags.select, lenient=True)
        if lost := [name for name in selected if name not in stored and fields[name].selected]:
            is_order = schema.roles.one(ORDER_BY) in lost
            orders = " --order-by only sorts the steps." if is_order else ""
            yield f"--select names {listed(lost)}, which will not be stored.{orders}"
        stored.difference_update(schema.roles[LABEL])
        if kept := [name for name in known.resolve(flags.drop, lenient=True) if name in stored]:
            yield (
                f"--drop names {listed(kept)}, which is still stored because another flag needs it."
            )
        for flag, names in (("--type", flags.types), ("--shape", flags.shapes)):
            others = (name for name in names if name not in self.join_keys)
            if idle := [name for name in others if not known.resolve([name], lenient=True)]:
                yield f"{flag} names {listed(idle)}, which is not among the columns that are used."


class RequireFeatures(Step):
    """Raises if there is no column to store, or no numeric column for the sequences."""

    def bind(self, schema: Schema) -> Schema:
        if not schema.stored or (schema.sequence_key and not schema.has_sequences):
            kind = "column of numbers for a sequence" if schema.sequence_key else "column to store"
            names = [name for name in schema.fields if not name.startswith(INTERNAL)]
            raise BuildError(f"the input has no {kind}. Its columns are {quoted(names)}.")
        return schema


def as_inputs(schema: Schema, features: Container[str]) -> Schema:
    """Gives the role `feature` to each --split-by-hash column among these features."""
    hashed = (name for name in schema.roles[SPLIT_BY_HASH] if name in features)
    return schema.marking(hashed, role="feature")


def _no_place(columns: list[str]) -> tuple[str, ...]:
    warning = (
        f"only numeric columns become channels, so {quoted(columns)} will not be stored. Name such "
        "a column in --one-hot or --vocabulary to store it for each step, in --context to store it "
        "once for each example, or in --drop."
    )
    return (warning,) if columns else ()
