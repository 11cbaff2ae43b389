"""The schema that passes from step to step: each column's type, shape and role."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from beam_jobs.options import where_syntax
from beam_jobs.options.roles import LABEL, ColumnRole, RoleColumns
from beam_jobs.options.spec import TokenizerSource
from beam_jobs.options.where_syntax import ColumnMention
from beam_jobs.transform.plan import Channels, TransformPlan
from readers import InputSchema
from readers.errors import BuildError
from readers.rows import FILE, LINE, Column, sort_key
from readers.values.times import OWN_CLOCK, TimeFormat
from tfrecord_io.schema import Feature, Role

#: The prefix of a column that a step makes for its own use. No input column may have it.
INTERNAL = "__evenshard:"
#: The prefix of a stack's column, so that a stack may take the name of one of its members.
STACK = "__stack:"

#: Each example's class name: a large_string, or a large_list of them when multi-label.
CLASSES = INTERNAL + "label"
#: With --step-labels, each step's class name. It is stored as `target`, as class indices.
STEP_CLASSES = INTERNAL + "step_classes"
#: The step of its sequence at which a window starts.
WINDOW = INTERNAL + "window"
#: The int64 by which a group, time or hash split decides.
SPLIT_KEY = INTERNAL + "split_key"
#: The columns that say where an example starts in the input. Only windows have the last.
ORIGIN = (FILE, LINE, WINDOW)


@dataclass(frozen=True)
class Field(Column):
    """One column of the tables that pass between steps. `Column` has its type and shape."""

    #: Set for a column that a flag orders by: the int64 column that orders it.
    time_key: str = ""
    #: What that key is made of: "time", or the type of the column's numbers.
    time_kind: str = ""
    #: Set for times that a flag orders or compares. Every flag reads them in this format.
    time_format: TimeFormat | None = None
    is_declared: bool | None = None  # whether --type names the column that a flag orders by
    #: Where rows are gathered into sequences, it keeps a value for each step.
    per_step: bool = False
    #: A label, target, weight or id. It keeps each step's value until one is picked.
    is_picked: bool = False
    #: The columns from which a step has made it.
    made_of: tuple[str, ...] = ()

    @property
    def step_width(self) -> int:
        """The number of values in one entry along the first axis."""
        return math.prod(filter(None, self.shape[1:]))

    def feature(self, role: Role) -> Feature:
        return Feature(self.dtype, self.shape, role, self.channels)


def fields_of(schema: InputSchema) -> dict[str, Field]:
    """Returns a field for each column that the readers give."""
    fields = {name: Field(**vars(column)) for name, column in schema.columns.items()}
    given = schema.before_map.casts if schema.before_map else {}
    for name, cast in schema.casts.items():
        times, before = cast.times, given[name].times if name in given else None
        if times and before and before.clocks and times.clocks in (("UTC",), (OWN_CLOCK,)):
            times = replace(times, clocks=before.clocks)  # --map was given these times in UTC
        if times or cast.order:
            key = sort_key(name) if cast.order else ""
            kind = "time" if isinstance(cast.order, TimeFormat) else cast.order or ""
            field = replace(fields[name], is_declared=cast.is_declared, time_kind=kind)
            fields[name] = replace(field, time_key=key, time_format=times)
    return fields


@dataclass(frozen=True)
class Stored:
    """A feature of the dataset: its source column, its role, and how it is tokenized."""

    column: str
    role: Role = "feature"
    unit: str = ""  # for a fitted vocabulary, what its text will be cut into
    tokenizer: TokenizerSource | None = None  # a pretrained one
    is_labelled: bool = False  # --step-labels has a class for each of its steps
    is_final: bool = False  # no fitted flag may name it
    follows: Channels | None = None  # it holds later steps of these, and is transformed alike
    whole: str = ""  # the feature into which the transform joins this part and others


class Joined(NamedTuple):
    """A table of --join."""

    table: InputSchema
    on: str  # the key's column, in the input or in an earlier table
    offers: tuple[str, ...]  # the columns that are looked up in it


@dataclass(frozen=True)
class Earlier:
    """What an earlier dataset has decided for this build."""

    flag: str = ""  # that names the dataset, for messages
    classes: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()  # of all its features, before the transform
    splits: tuple[str, ...] = ()  # set where the examples are added to these splits
    training_split: str = ""


@dataclass(frozen=True)
class Schema:
    """The columns after a step, and what is known of them. Each method returns a new schema."""

    input: InputSchema
    fields: dict[str, Field]
    #: The tables of --join, and their columns that the input lacks. Each of those becomes a field
    #: once a flag uses it, and is `selected` if a flag asks for it to be stored.
    joins: tuple[Joined, ...] = ()
    offered: dict[str, Field] = field(default_factory=dict)
    roles: RoleColumns = field(default_factory=RoleColumns)
    #: The column for each name, and each `len(name)`, in --where.
    mentions: dict[ColumnMention, str] = field(default_factory=dict)
    #: The conditions of --where that choose steps, and the one that chooses examples, if any.
    step_conditions: tuple[str, ...] = ()
    condition: str = ""
    #: The parts of each stack that has one-hot columns. The transform joins them.
    parts: dict[str, list[str]] = field(default_factory=dict)
    #: Where rows are the steps of sequences, the columns whose values a sequence's rows share.
    sequence_key: tuple[str, ...] = ()
    #: The columns that are stacked as `sequence`, since no flag names them.
    channels: tuple[str, ...] = ()
    #: The column with each step's time, if a sequence's steps can differ in it.
    step_time: str | None = None
    #: The features by name, in the order in which they are written. The label is not among them.
    stored: dict[str, Stored] = field(default_factory=dict)
    transform: TransformPlan = field(default_factory=TransformPlan)
    earlier: Earlier | None = None
    warnings: tuple[str, ...] = ()

    def find(self, names: Iterable[str]) -> tuple[str, ...]:
        """Returns the columns that a user's names and ranges mean, or raises BuildError."""
        return tuple(dict.fromkeys(found for name in names for found in self._find(name)))

    def has(self, name: str) -> bool:
        return STACK + name in self.fields or any(table.has(name) for table in self._tables)

    def using(self, columns: Iterable[str], **changes: Any) -> Self:
        """Adds fields for the joined columns among these. Field order decides feature order."""
        new = [name for name in columns if name in self.offered and name not in self.fields]
        return self.with_fields({name: replace(self.offered[name], **changes) for name in new})

    def using_selected(self) -> Self:
        return self.using(name for name, each in self.offered.items() if each.selected)

    def with_fields(self, fields: Mapping[str, Field]) -> Self:
        """Adds these fields, replacing any that have the same names."""
        return replace(self, fields={**self.fields, **fields}) if fields else self

    def changing(self, columns: Iterable[str], **changes: Any) -> Self:
        """Changes attributes of these columns' fields."""
        return self.with_fields({name: replace(self.fields[name], **changes) for name in columns})

    def with_role(self, role: ColumnRole, columns: tuple[str, ...]) -> Self:
        roles = RoleColumns(self.roles | {role: columns})
        return replace(self.using(columns, selected=True), roles=roles)

    def storing(self, name: str, stored: Stored) -> Self:
        """Adds a feature. Raises BuildError if another has its name."""
        if name in self.stored:
            raise name_clash(name)
        return replace(self, stored=self.stored | {name: stored})

    def marking(self, features: Iterable[str], **changes: Any) -> Self:
        """Changes attributes of these features."""
        changed = {name: replace(self.stored[name], **changes) for name in features}
        return replace(self, stored=self.stored | changed)

    def without(
        self, columns: Container[str], features: Container[str], roles: Container[ColumnRole]
    ) -> Self:
        """Removes these columns, features and roles, and every reference to them."""

        def others(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name not in columns)

        stored = {name: each for name, each in self.stored.items() if name not in features}
        return replace(
            self,
            fields={name: self.fields[name] for name in others(self.fields)},
            offered={name: self.offered[name] for name in others(self.offered)},
            roles=RoleColumns({r: others(self.roles[r]) for r in self.roles if r not in roles}),
            channels=others(self.channels),
            sequence_key=others(self.sequence_key),
            step_time=None if self.step_time and self.step_time in columns else self.step_time,
            stored=stored,
            transform=self.transform.only(stored),
        )

    @property
    def label(self) -> str | None:
        return self.roles.one(LABEL)

    @property
    def spans_files(self) -> bool:
        """Whether a sequence's rows may lie anywhere in the input."""
        return self.sequence_key not in ((), (FILE,))

    @property
    def is_addition(self) -> bool:
        """Whether these examples are being appended to an existing dataset."""
        return bool(self.earlier and self.earlier.splits)

    def tested(self, condition: str) -> dict[str, str]:
        """Returns the columns that a --where condition tests, keyed by their names in it."""
        names = where_syntax.columns(condition) if condition else ()
        return {name: self.mentions[ColumnMention(name, False)] for name in names}

    def stack_of(self, column: str) -> str:
        """Returns the name of the stack that this column is a part of, or "" if there is none."""
        return next((name for name, parts in self.parts.items() if shown(column) in parts), "")

    @cached_property
    def picked(self) -> list[str]:
        return [name for name, each in self.fields.items() if each.is_picked]

    @cached_property
    def features(self) -> dict[str, Feature]:
        return {n: self.fields[each.column].feature(each.role) for n, each in self.stored.items()}

    @cached_property
    def stacks(self) -> dict[str, tuple[str, ...]]:
        """The members of each stack."""
        return {name: each.made_of for name, each in self.fields.items() if name.startswith(STACK)}

    @cached_property
    def sequences(self) -> dict[str, int]:
        """The stored columns that vary in length, each with the number of values in a step."""
        stored = {each.column: self.fields[each.column] for each in self.stored.values()}
        return {name: each.step_width for name, each in stored.items() if each.shape[:1] == (None,)}

    @cached_property
    def stepwise(self) -> dict[str, int]:
        """Like `sequences`, but for the columns that have a value for each step of an example."""
        found = {name: each.step_width for name, each in self.fields.items() if each.per_step}
        return found if self.sequence_key else self.sequences | found

    @property
    def has_sequences(self) -> bool:
        """Whether any feature varies in length, now or after a pretrained tokenizer runs."""
        return bool(self.sequences) or any(each.tokenizer for each in self.stored.values())

    @property
    def units(self) -> dict[str, str]:
        """The columns of text that the transform will cut into tokens, each with its unit."""
        return {each.column: each.unit for each in self.stored.values() if each.unit}

    @property
    def _tables(self) -> list[InputSchema]:
        return [self.input, *(each.table for each in self.joins)]

    def _find(self, name: str) -> tuple[str, ...]:
        if name in self.parts:
            return tuple(STACK + part for part in self.parts[name])
        if STACK + name in self.fields:
            return (STACK + name,)
        for table in (table for table in self._tables if table.has(name)):
            return table.resolve((name,))
        return (name,) if name in self.fields else self.input.resolve((name,))


def shown(name: str) -> str:
    """Returns a column's name without its internal prefix, for messages."""
    return name.removeprefix(STACK)


def quoted(names: Sequence[str]) -> str:
    """Lists the first few of these columns, for a message."""
    return ", ".join(f'"{shown(name)}"' for name in names[:10]) + (", ..." if names[10:] else "")


def name_clash(name: str) -> BuildError:
    return BuildError(
        f'two features would be called "{name}". Remove the column of that name with --drop, or '
        "rename it."
    )
