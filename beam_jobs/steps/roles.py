"""Gives columns the roles that flags such as --label, --source and --group-by name."""

from dataclasses import dataclass

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import Schema, shown
from beam_jobs.examples.step import Idle, Report, Step
from beam_jobs.options.roles import (
    ID,
    JOIN_ON,
    LABEL,
    ROLES,
    SEQUENCE_ID,
    SOURCE,
    SPLIT_COLUMN,
    TARGET,
    ColumnRole,
    RoleColumns,
)
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag
from readers.options import Columns


@dataclass(frozen=True)
class NameRoles(Step):
    """Finds each role's columns. The input may imply the label, the target and the split."""

    roles: RoleColumns  # as the user wrote them
    drop: Columns
    makes_target: bool  # another flag makes the feature `target`, so no column implies one

    def bind(self, schema: Schema) -> Schema:
        named = RoleColumns(self.roles)
        named[LABEL] = named[LABEL] or self._implied(schema, "label")
        if not (self.makes_target or named[LABEL] == ("target",)):
            named[TARGET] = named[TARGET] or self._implied(schema, "target")
        named[SPLIT_COLUMN] = named[SPLIT_COLUMN] or _column_of_splits(schema)
        for role in (role for role in ROLES if named[role] and role != JOIN_ON):
            schema = schema.with_role(role, _columns(schema, role, named[role]))
        if ids := [name for name in schema.roles[SEQUENCE_ID] if name in schema.offered]:
            raise UsageError(
                f'--sequence-id needs columns of the input, but "{ids[0]}" comes from a joined '
                "table."
            )
        lists = (name for name in schema.roles[ID] if schema.fields[name].shape == (None,))
        if not schema.sequence_key:  # they have an id for each step
            schema = schema.changing(lists, shape=(), per_step=True, is_picked=True)
        for name in schema.roles.having("one_value"):
            if schema.fields[name].shape:
                raise BuildError(
                    f'column "{shown(name)}" holds lists, but a single value is needed. Compute '
                    "that value with --map."
                )
        return schema

    def report(self, schema: Schema, counters: Counters) -> Report:
        for key in () if schema.sequence_key else ("order_by", "context"):
            yield Idle(key, "each file or record is a whole example already")

    def _implied(self, schema: Schema, name: str) -> Columns:
        column = schema.input.columns.get(name)
        is_implied = column and (schema.input.samples or (column.from_path and name == "label"))
        return (name,) if is_implied and name not in self.drop else ()


def _column_of_splits(schema: Schema) -> Columns:
    """Returns the column that names the splits when no flag does, if there is one."""
    found = [name for name, each in (schema.fields | schema.offered).items() if each.names_splits]
    unmapped = schema.input.before_map.columns if schema.input.before_map else {}
    if not found and (lost := [name for name, each in unmapped.items() if each.names_splits]):
        raise BuildError(
            f'column "{lost[0]}" decides the splits, but --map does not return it. Return the '
            "column unchanged, or give --splits to pool the rows and split them again."
        )
    return tuple(found[:1])


def _columns(schema: Schema, role: ColumnRole, names: Columns) -> tuple[str, ...]:
    found = schema.find(names)
    if role.one_column and names[0] in schema.parts:
        if role == SOURCE:
            return found
        raise BuildError(
            f'{role.flag} can\'t name "{names[0]}", a stack with --one-hot columns. Without that '
            "flag, the stack is stored as an ordinary feature."
        )
    if role.one_column and len(found) > 1:
        stack = shell_flag("--stack", f"NAME={names[0]}")
        raise BuildError(f"{role.flag} takes one column. Join several with {stack}.")
    return found
