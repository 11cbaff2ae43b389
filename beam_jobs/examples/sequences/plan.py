"""Binds the flags that make sequences of rows, and that label their steps, to the columns."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from beam_jobs.examples.columns import ColumnResolver, quoted, shown
from beam_jobs.options.roles import (
    CONTEXT,
    LABEL,
    ORDER_BY,
    SEQUENCE_ID,
    SOURCE,
    SPLIT_BY_TIME,
    TARGET,
    RoleColumns,
)
from beam_jobs.options.spec import ExampleOptions
from readers.errors import BuildError, UsageError
from tfrecord_io.schema import Feature

#: With --step-labels, the class name of each step. It is stored as `target`, as class indices.
STEP_CLASSES = "__evenshard:step_classes"


@dataclass(frozen=True)
class SequencePlan:
    """How rows become one example. A column that is not named here takes its first row's value."""

    stepwise: dict[str, int]  # become sequences, with this many values to a step
    picked: tuple[str, ...]  # of those, the ones of which --sequence-label then takes one step
    constant: tuple[str, ...]  # may not vary
    earliest: str | None  # takes its least value
    channels: tuple[str, ...]
    spans_files: bool  # a sequence's rows may lie anywhere, so a shuffle gathers them
    time: str | None  # the column with each step's time, if steps can differ in it


@dataclass(frozen=True)
class Periods:
    """The span of time that each split has, where --split-by-time cuts through sequences."""

    splits: tuple[str, ...]  # those with a period, in order; then those that --split-input names
    ends: tuple[int, ...]  # the sort key of each period's last moment, but for the last period
    training: int


def plan_sequences(
    roles: RoleColumns, where: dict[str, str], resolver: ColumnResolver, options: ExampleOptions
) -> SequencePlan:
    """Also stacks the columns of numbers that have no other use, under the name `sequence`."""
    label, source, target, time = map(roles.one, (LABEL, SOURCE, TARGET, SPLIT_BY_TIME))
    columns, once = resolver.columns, {*roles[CONTEXT], *roles[SEQUENCE_ID]}

    def varying(*names: str | None) -> tuple[str, ...]:
        given = dict.fromkeys(name for name in names if name and name not in once)
        return tuple(name for name in given if not (options.per_file and columns[name].from_path))

    serving = {name for names in roles.values() for name in names}
    serving |= {member for members in resolver.stacks.values() for member in members}
    forecast = resolver.find(tuple(name for name in options.forecast if name != "sequence"))
    channels = tuple(
        name
        for name, column in columns.items()
        if (column.selected or name in forecast) and column.dtype != "string" and not column.shape
        if not (column.from_path or name in serving or resolver.is_joined(name))
    )
    if channels and "sequence" in map(shown, resolver.stacks):
        raise UsageError(
            f"--stack sequence takes the name of the feature that {quoted(channels)} would "
            "make. Rename it, or leave those out with --drop."
        )
    if channels:
        resolver.stack("sequence", channels)
    # Beside a source, the target is a sequence too. Alone, it is treated as a label is.
    picked = () if options.step_labels else varying(label, None if source else target)
    labelling = varying(label) if options.step_labels else ()
    if options.step_labels and not labelling:
        raise UsageError(
            f'--step-labels needs a class for each step, and "{label}" has one for a whole '
            "sequence. Use --label."
        )
    vectors = [
        name
        for name, column in columns.items()
        if column.selected and column.shape and None not in column.shape
    ]
    stepwise = varying(*vectors, source, target, *picked)
    for name in (*stepwise, *labelling):
        if None in columns[name].shape or (name in (*picked, *labelling) and columns[name].shape):
            raise BuildError(
                f'column "{shown(name)}" holds a list in each row, which a sequence of rows can\'t '
                "store. If it is the same throughout a sequence, name it in --context."
            )
    tested = [name for name in where.values() if name not in (*picked, time)]
    per_step = (*channels, *stepwise, *labelling, *roles[ORDER_BY])
    if along := [name for name in tested if name in per_step]:
        raise UsageError(
            f'--where keeps or drops whole examples, and "{shown(along[0])}" has a value for each '
            "step. If it is the same throughout a sequence, name it in --context."
        )
    fields = [n for n, c in columns.items() if c.from_path and c.selected and n not in serving]
    constant = (*roles.having("constant"), *tested, *varying(*fields))
    widths = {name: math.prod(size or 1 for size in columns[name].shape) for name in stepwise}
    return SequencePlan(
        stepwise=widths | ({STEP_CLASSES: 1} if labelling else {}),
        picked=picked,
        constant=tuple(dict.fromkeys(constant)),
        earliest=None if time in stepwise else time,
        channels=channels,
        spans_files=not options.per_file,
        time=time if varying(time) and time and not resolver.is_joined(time) else None,
    )


def labelled_features(
    features: Mapping[str, Feature], tokenized: Collection[str], context: Collection[str]
) -> tuple[str, ...]:
    """The features whose steps --step-labels describes: the source, or else every sequence.

    Where no length varies, the steps are along the first axis of each vector.
    """
    inputs = [n for n, f in features.items() if f.role == "source"] or [
        n for n, f in features.items() if f.role == "feature" and n not in context
    ]
    found = [name for name in inputs if features[name].is_sequence or name in tokenized]
    if not (found := found or [name for name in inputs if features[name].shape]):
        raise UsageError(
            "--step-labels needs a sequence to label: --per-file, --sequence-id, a column of "
            "lists, or a text with --tokenize."
        )
    return tuple(found)
