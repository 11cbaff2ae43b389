"""The columns that flags can name: the input's, the joined table's, and stacks of those."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

import readers
from beam_jobs.dtypes import float_for
from beam_jobs.options.roles import ColumnRole
from readers.errors import BuildError
from readers.faults import shell_flag
from readers.options import Columns
from readers.rows import Column
from tfrecord_io.schema import DType

_STACK = "__stack:"  # so that a stack may take the name of one of its own columns


class ColumnResolver:
    """Finds the columns that users' names mean. `columns` gains each stack and joined column."""

    def __init__(self, schema: readers.InputSchema, joined: readers.InputSchema | None) -> None:
        self.columns: dict[str, Column] = dict(schema.columns)
        self.stacks: dict[str, tuple[str, ...]] = {}
        self.parts: dict[str, list[str]] = {}  # of each stack that has one-hot columns
        self._schema, self._joined = schema, joined

    def find(self, names: Columns) -> tuple[str, ...]:
        return tuple(dict.fromkeys(found for name in names for found in self._find(name)))

    def find_for(self, role: ColumnRole, names: Columns) -> tuple[str, ...]:
        found = self.find(names)
        if role.one_column and names and names[0] in self.parts:
            raise BuildError(
                f'{role.flag} can\'t name "{names[0]}", a stack with --one-hot columns. Without '
                "that flag it is stored as a feature."
            )
        if role.one_column and len(found) > 1:
            stack = shell_flag("--stack", f"NAME={names[0]}")
            raise BuildError(f"{role.flag} takes one column. Join several with {stack}.")
        return found

    def has(self, name: str) -> bool:
        is_joined = self._joined and self._joined.has(name)
        return bool(is_joined or self._schema.has(name) or _STACK + name in self.stacks)

    def is_joined(self, name: str) -> bool:
        return name not in self._schema.columns and name not in self.stacks

    def stack(self, name: str, members: tuple[str, ...], is_trimmed: bool = False) -> str:
        """Adds a vector of these columns, and returns the name that it has in tables."""
        parts = {member: self.columns[member] for member in members}
        odd = [member for member, part in parts.items() if part.shape or part.dtype == "string"]
        if odd and (len(odd) < len(parts) or any(part.shape for part in parts.values())):
            raise BuildError(
                f'--stack {name} needs columns that are all numbers or all text, and "{odd[0]}" '
                "is not like the rest. Name it in --one-hot if it holds categories, change it with "
                "--type, or leave it out."
            )
        largest = max(part.largest for part in parts.values())
        shape, channels = ((None,), ()) if is_trimmed else ((len(members),), members)
        self.columns[_STACK + name] = Column(_common_type(parts), shape, largest, channels=channels)
        self.stacks[_STACK + name] = members
        return _STACK + name

    def stack_in_parts(self, name: str, members: tuple[str, ...], one_hot: Container[str]) -> None:
        """Adds a stack for each one-hot column, and one of floats for each run of the others.

        The transform joins them, since only it knows how many categories there are.
        """
        self.parts[name] = []
        for category, group in groupby(members, lambda each: each in one_hot and [each]):
            run = tuple(group)
            for member in run:
                column = self.columns[member]
                if column.shape or (column.dtype == "string" and not category):
                    remedy = "Leave" if column.shape else "Name it in --one-hot, or leave"
                    raise BuildError(
                        f'--stack {name} makes a vector of numbers, and "{member}" holds '
                        f"{'lists' if column.shape else 'text'}. {remedy} it out."
                    )
            part = self.stack(f"{name}[{'..'.join(dict.fromkeys((run[0], run[-1])))}]", run)
            if not category and (column := self.columns[part]).dtype == "int64":
                self.columns[part] = replace(column, dtype=float_for(shown(part), column.largest))
            self.parts[name].append(shown(part))

    def _find(self, name: str) -> tuple[str, ...]:
        if name in self.parts:
            return tuple(_STACK + part for part in self.parts[name])
        if _STACK + name in self.stacks:
            return (_STACK + name,)
        if self._joined and not self._schema.has(name) and self._joined.has(name):
            (found,) = self._joined.resolve((name,))
            self.columns[found] = replace(self._joined.columns[found], selected=True)
            return (found,)
        return self._schema.resolve((name,))


def shown(name: str) -> str:
    """A column's name as users know it."""
    return name.removeprefix(_STACK)


def quoted(names: Sequence[str]) -> str:
    """The first few of these columns, for a message."""
    return ", ".join(f'"{shown(name)}"' for name in names[:10]) + (", ..." if names[10:] else "")


def without_columns(table: pa.Table, names: Container[str]) -> pa.Table:
    return table.select([index for index, n in enumerate(table.column_names) if n not in names])


def with_columns(table: pa.Table, new: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Table:
    """The table with these columns too, or in place of its own. One by one would be quadratic."""
    if not new:
        return table
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **new})


def _common_type(parts: dict[str, Column]) -> DType:
    dtypes = {part.dtype for part in parts.values()}
    if len(dtypes) == 1:
        return dtypes.pop()
    dtypes |= {float_for(name, p.largest) for name, p in parts.items() if p.dtype == "int64"}
    return "float64" if "float64" in dtypes else "float32"
