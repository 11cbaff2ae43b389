"""--stack: several columns side by side, as one vector."""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from beam_jobs.dtypes import float_for
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import STACK, Field, Schema
from beam_jobs.examples.step import Step
from beam_jobs.examples.tables import with_columns
from readers import Names, arrays
from readers.errors import BuildError, UsageError
from readers.faults import type_flag
from readers.options import Columns
from tfrecord_io.schema import DType


class Stacking(Step):
    """Base class for steps that declare stacks with `stacked`. `apply` fills in their values."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        new = [name for name in schema.stacks if table.schema.get_field_index(name) < 0]
        return with_columns(table, {name: _vectors(table, schema.fields[name]) for name in new})


@dataclass(frozen=True)
class Stack(Stacking):
    """Adds the stacks that --stack names."""

    stack: dict[str, Columns]
    skipped: Columns  # a range skips these: dropped columns, and those that other flags use
    one_hot: Columns
    trim_padding: bool

    def bind(self, schema: Schema) -> Schema:
        others = (name for name in self.skipped if name not in self.stack)
        skipped = set(schema.input.resolve(tuple(filter(schema.input.has, others))))
        skipped.update(name for name, each in schema.fields.items() if each.names_splits)
        stacks = {}
        for name, entries in self.stack.items():
            found = [schema.find([entry]) for entry in entries]
            schema = schema.using(column for some in found for column in some)
            chosen = (m for some in found for m in some if len(some) == 1 or m not in skipped)
            stacks[name] = tuple(dict.fromkeys(chosen))
            if not stacks[name]:
                raise UsageError(f"--stack {name} has only columns that other flags use or drop.")
        categories = Names(list(schema.fields)).resolve(self.one_hot, lenient=True)
        for name, members in stacks.items():
            if one_hot := set(members).intersection(
                members if name in self.one_hot else categories
            ):
                schema = stacked_in_parts(schema, name, members, one_hot)
            else:
                schema = stacked(schema, name, members)
                if self.trim_padding and not schema.sequence_key:  # its members are then steps
                    schema = schema.changing([STACK + name], shape=(None,), channels=())
        return schema


def stacked(schema: Schema, name: str, members: tuple[str, ...]) -> Schema:
    """Adds the column `STACK + name`, a vector of these columns."""
    schema = schema.using(members)
    return schema.with_fields({STACK + name: _vector_field(schema, name, members)})


def _vector_field(schema: Schema, name: str, members: tuple[str, ...]) -> Field:
    parts = {member: schema.fields[member] for member in members}
    odd = [member for member, part in parts.items() if part.shape or part.dtype == "string"]
    if odd and (len(odd) < len(parts) or any(part.shape for part in parts.values())):
        raise BuildError(
            f'--stack {name} needs columns that are all numbers or all text, but "{odd[0]}" '
            "differs from the rest. Name it in --one-hot if it holds categories, change it with "
            "--type, or leave it out."
        )
    largest = max(part.largest for part in parts.values())
    vector = Field(_common_type(parts), (len(members),), largest, channels=members, made_of=members)
    return replace(vector, unrounded=any(part.unrounded for part in parts.values()))


def stacked_in_parts(
    schema: Schema, name: str, members: tuple[str, ...], one_hot: Container[str]
) -> Schema:
    """Adds a stack for each one-hot column, and a stack of floats for each run of the others.

    The transform joins them, since only it knows how many categories there are.
    """
    parts = {}
    for category, group in groupby(members, lambda each: each in one_hot and [each]):
        run = tuple(group)
        for member in run:
            column = schema.fields[member]
            if column.shape or (column.dtype == "string" and not category):
                numbers = f"If the texts are numbers, give {type_flag(member, 'float32')}."
                remedy = f"text. Name it in --one-hot, or leave it out. {numbers}"
                raise BuildError(
                    f'--stack {name} makes a vector of numbers, but "{member}" holds '
                    f"{'lists. Leave it out.' if column.shape else remedy}"
                )
        part = part_name(name, run)
        parts[part] = vector = _vector_field(schema, part, run)
        if not category and vector.dtype == "int64":
            widest = max(run, key=lambda member: schema.fields[member].largest)
            parts[part] = replace(vector, dtype=float_for(widest, vector.largest))
    schema = schema.with_fields({STACK + part: vector for part, vector in parts.items()})
    return replace(schema, parts=schema.parts | {name: list(parts)})


def part_name(whole: str, members: tuple[str, ...]) -> str:
    return f"{whole}[{'..'.join(dict.fromkeys((members[0], members[-1])))}]"


def _common_type(parts: dict[str, Field]) -> DType:
    dtypes = {part.dtype for part in parts.values()}
    if len(dtypes) == 1:
        return dtypes.pop()
    dtypes |= {float_for(name, p.largest) for name, p in parts.items() if p.dtype == "int64"}
    return "float64" if "float64" in dtypes else "float32"


def _vectors(table: pa.Table, stack: Field) -> pa.Array:
    """Returns each row's values in the stack's members, as a list. Missing values stay missing."""
    columns, dtype = [arrays.whole(table[name]) for name in stack.made_of], stack.dtype
    offsets = np.arange(len(table) + 1) * len(columns)
    if dtype == "string":
        across = np.arange(offsets[-1]).reshape(len(columns), len(table)).T.ravel()
        return arrays.lists(offsets, pa.concat_arrays(columns).take(across))
    if any(column.type == pa.float64() for column in columns):  # they may be unrounded
        dtype = "float64"
    values = np.empty((len(table), len(columns)), dtype)
    missing = np.zeros(values.shape, bool) if any(c.null_count for c in columns) else None
    for index, column in enumerate(columns):
        if missing is not None and column.null_count:
            missing[:, index] = arrays.numbers(column.is_null())
            column = column.fill_null(0)
        if column.type == pa.float32() and stack.dtype == "float64" and not stack.unrounded:
            # Through its digits, 0.1 becomes 0.1 and not 0.10000000149.
            column = column.cast(pa.string()).cast(pa.float64())
        values[:, index] = arrays.numbers(column)
    mask = None if missing is None else missing.ravel()
    return arrays.lists(offsets, pa.array(values.ravel(), mask=mask))
