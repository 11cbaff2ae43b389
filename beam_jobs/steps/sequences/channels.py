"""Decides which columns are stored for each step, and which series is forecast."""

from collections.abc import Container
from dataclasses import dataclass, replace

from beam_jobs.examples.schema import STACK, Schema, quoted, shown
from beam_jobs.examples.step import Step
from beam_jobs.options.roles import CONTEXT, ID, JOIN_ON, ORDER_BY, SOURCE, SPLIT_BY_TIME
from beam_jobs.steps.sequences.gather import varying
from beam_jobs.steps.stack import Stacking, stacked, stacked_in_parts
from readers import Names
from readers.errors import UsageError
from readers.options import Columns


@dataclass(frozen=True)
class StackChannels(Stacking):
    """Stacks the numbers and one-hot columns that have no other use, under the name `sequence`.

    A column in --vocabulary stays a separate feature, with a value for each step.
    """

    also: Columns  # channels even if --select or --drop omits them
    one_hot: Columns
    vocabulary: Columns

    def bind(self, schema: Schema) -> Schema:
        also = schema.find(name for name in self.also if name != "sequence")
        schema = schema.using_selected()
        known = Names(list(schema.fields))
        one_hot, ids = (known.resolve(n, lenient=True) for n in (self.one_hot, self.vocabulary))
        had = set(schema.earlier.channels if schema.earlier else ())  # they stay channels
        free = _free_columns(schema, {*also, *had}, {*also, *one_hot, *had}, ids)
        ids = tuple(name for name in ids if name in free and not (name in one_hot or name in had))
        channels = tuple(
            name
            for name in free
            if name in one_hot or not (schema.fields[name].dtype == "string" or name in ids)
            if name in had or not (schema.earlier and name in schema.offered)
        )
        schema = schema.changing(ids, shape=(None,), per_step=True, selected=True)
        if not channels:
            return schema
        if STACK + "sequence" in schema.fields or "sequence" in schema.parts:
            raise UsageError(
                '--stack sequence clashes with the feature "sequence" made from '
                f"{quoted(channels)}. Rename the stack, or remove those columns with --drop."
            )
        schema = replace(schema, channels=channels)
        if channels[1:] and not set(channels).isdisjoint(one_hot):
            return stacked_in_parts(schema, "sequence", channels, one_hot)
        return stacked(schema, "sequence", channels)


def _free_columns(
    schema: Schema, unselected: Container[str], named: Container[str], ids: Container[str]
) -> list[str]:
    """Returns the single-value columns that no other flag has claimed.

    A time, id or join key is included if it is `named` as a channel.
    """
    used = {name for members in schema.stacks.values() for name in members}
    for role, names in schema.roles.items():
        shared = named if role in (ORDER_BY, SPLIT_BY_TIME, ID, JOIN_ON) else ()
        used.update(n for n in names if not (n in shared or (role == JOIN_ON and n in ids)))
    return [
        name
        for name, field in schema.fields.items()
        if (field.selected or name in unselected) and name not in used
        if not (field.shape or field.from_path)
    ]


@dataclass(frozen=True)
class ChooseSeries(Step):
    """Picks the series to forecast: --source, or the only sequence. Also stores its time."""

    trim_padding: bool
    has_categories: bool  # --one-hot or --vocabulary may make numbers of a text

    def bind(self, schema: Schema) -> Schema:
        time = schema.roles[SPLIT_BY_TIME] or schema.roles[ORDER_BY]
        written = (name for name in time if not schema.fields[name].made_of)
        schema = schema.with_role(SPLIT_BY_TIME, time).changing(written, selected=True)
        if source := schema.roles.one(SOURCE):
            if not self._is_series(source, schema):
                raise UsageError(
                    f'--horizon needs a series of numbers, but "{shown(source)}" is not one. Read '
                    "it as a series with --type or --shape, or name another column in --source."
                )
            return schema
        found = [
            name
            for name, field in schema.fields.items()
            if field.selected and field.shape and name not in schema.roles[CONTEXT]
            if self._is_series(name, schema) and not (schema.sequence_key and None in field.shape)
        ] or [name for name, field in schema.fields.items() if field.per_step and field.selected]
        if not found:
            raise UsageError(
                "--horizon needs a series of numbers: the rows of a table, of each file "
                "(--per-file) or of each --sequence-id; a column of lists; or a --stack with "
                "--trim-padding."
            )
        if len(names := list(dict.fromkeys(schema.stack_of(n) or n for n in found))) > 1:
            raise UsageError(
                f"--horizon needs one series, but the input has {quoted(names)}. Name one in "
                "--source."
            )
        return schema.with_role(SOURCE, tuple(found))

    def _is_series(self, name: str, schema: Schema) -> bool:
        field = schema.fields[name]
        is_list = None in field.shape or (field.shape and self.trim_padding)
        has_steps = varying(schema, [name]) if schema.sequence_key else is_list
        return bool(has_steps) and (field.dtype != "string" or self.has_categories)
