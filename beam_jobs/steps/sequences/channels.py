"""Decides which columns of a sequence's rows are stored for each step."""

from dataclasses import dataclass, replace

from beam_jobs.examples.schema import STACK, Schema, quoted
from beam_jobs.options.roles import JOIN_ON, ORDER_BY, SPLIT_BY_TIME
from beam_jobs.steps.stack import Stacking, stacked, stacked_in_parts
from readers import Names
from readers.errors import UsageError
from readers.options import Columns


@dataclass(frozen=True)
class StackChannels(Stacking):
    """Stacks the numbers and one-hot columns that have no other use, under the name `sequence`.

    A column that will be ids stays a feature of its own, with a value for each step.
    """

    also: Columns  # channels even if --select or --drop omits them
    one_hot: Columns
    vocabulary: Columns

    def bind(self, schema: Schema) -> Schema:
        also = schema.find(name for name in self.also if name != "sequence")
        schema = schema.using_selected()
        known, roles = Names(list(schema.fields)), schema.roles
        one_hot, ids = (
            known.resolve(each, lenient=True) for each in (self.one_hot, self.vocabulary)
        )
        # A time or a join's key is stored for each step too, if a flag asks for it by name.
        named = {JOIN_ON: (*also, *one_hot, *ids), ORDER_BY: also + one_hot}
        named[SPLIT_BY_TIME] = named[ORDER_BY]
        used = {name for role in roles for name in roles[role] if name not in named.get(role, ())}
        used.update(*schema.stacks.values())
        free = {
            name: field
            for name, field in schema.fields.items()
            if (field.selected or name in also) and not (field.shape or field.from_path)
            if name not in used
        }
        ids = tuple(name for name in ids if name in free and name not in one_hot)
        channels = tuple(
            name
            for name, field in free.items()
            if name in one_hot or not (field.dtype == "string" or name in ids)
        )
        schema = schema.changing(ids, shape=(None,), per_step=True, selected=True)
        if not channels:
            return schema
        if STACK + "sequence" in schema.fields or "sequence" in schema.parts:
            raise UsageError(
                f"--stack sequence takes the name of the feature that {quoted(channels)} would "
                "make. Rename it, or leave those out with --drop."
            )
        schema = replace(schema, channels=channels)
        if channels[1:] and not set(channels).isdisjoint(one_hot):
            return stacked_in_parts(schema, "sequence", channels, one_hot)
        return stacked(schema, "sequence", channels)
