"""--label: gives each example its class, and keeps the classes that --keep-labels names."""

import re
import shlex
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import labels
from beam_jobs.examples.counters import SKIP_ADVICE, Counters, count_values
from beam_jobs.examples.labels import ClassNames
from beam_jobs.examples.metadata import all_classes
from beam_jobs.examples.schema import CLASSES, STEP_CLASSES, WINDOW, Field, Schema, shown
from beam_jobs.examples.step import Idle, Report, Step
from beam_jobs.examples.tables import kept, list_sizes
from beam_jobs.messages import listed
from beam_jobs.options.roles import LABEL
from readers import arrays
from readers.errors import BuildError, UsageError
from readers.files.splits import is_split_name
from tfrecord_io.schema import TRAINING_NAME

_WRITTEN_LIST = re.compile(r"\[.*\]", re.DOTALL)


@dataclass(frozen=True)
class LabelExamples(Step):
    """Adds CLASSES, and rejects the examples that have no class.

    With --step-labels, an example's classes are those that its steps have.
    """

    names: ClassNames
    label_map: dict[str, str]
    needed_by: tuple[str, ...]  # the given flags that need a label

    needs = LABEL

    def bind(self, schema: Schema) -> Schema:
        if not (label := schema.label):
            for flag in self.needed_by:
                raise UsageError(f"{flag} needs --label.")
            return schema
        has_several = self.names.separator or STEP_CLASSES in schema.fields
        if schema.fields[label].shape and not has_several:
            raise BuildError(
                f'column "{shown(label)}" holds lists, but a label must be a single value. For '
                "several labels, add --multi-label ','. For a class for each step or token, use "
                "--step-labels in place of --label."
            )
        classes = Field("string", (None,) if has_several else (), selected=False, made_of=(label,))
        return schema.with_fields({CLASSES: classes})

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        if STEP_CLASSES in schema.fields:
            steps = arrays.whole(table[STEP_CLASSES])
            names = labels.distinct(kept(steps, arrays.numbers(steps.flatten().is_valid())))
        else:
            names = self.names.classes(arrays.whole(table[schema.label]), counters)
        table = arrays.put(table, CLASSES, names)
        lacks = list_sizes(names) == 0 if arrays.is_list(names) else arrays.numbers(names.is_null())
        if {STEP_CLASSES, WINDOW} <= schema.fields.keys():  # no word starts there, as in a long URL
            return counters.filter(table, ~lacks, "--step-labels")
        message = f'the label "{schema.label}" is empty. Fill it in, or {SKIP_ADVICE}'
        return counters.reject(table, lacks, "empty label", message)

    def report(self, schema: Schema, counters: Counters) -> Report:
        classes = all_classes(schema, counters)
        for alike in labels.lookalikes(classes)[:5]:
            # They may print just alike, so the characters that differ are spelled out too.
            spelled = "" if "".join(alike).isascii() else f" ({', '.join(map(ascii, alike[:2]))})"
            yield (
                f"the labels {listed(alike)}{spelled} look alike, but are separate classes. If "
                "they are one class, merge them with --label-map "
                f"{shlex.join([alike[1], alike[0]])}."
            )
        # One such name among others is no sign: a train is also a vehicle, and a form may be valid.
        named = list(filter(is_split_name, classes))
        if len(named) == len(classes) or (named[1:] and any(map(TRAINING_NAME.fullmatch, named))):
            yield (
                f"the labels {listed(named)} are the names of splits. If they are splits, use "
                "--split-column, or {split} in the pattern, in place of the label."
            )
        if all(map(_WRITTEN_LIST.fullmatch, classes)) and re.search(r"[,\s]", "".join(classes)):
            yield (
                f"each whole list, such as {listed(classes[:1])}, is treated as one class. For "
                "several labels, add --multi-label ','. For a class for each step or token, use "
                "--step-labels in place of --label."
            )
        elif counters.kept >= 10 and len(classes) >= 0.8 * counters.kept and not schema.earlier:
            yield (
                f"the label has {len(classes):,} different values in {counters.kept:,} examples, "
                "which is probably a mistake. To predict a number, use --target in place of "
                "--label."
            )
        unused = [name for name in self.label_map if not counters.tally["renamed", name]]
        if unused and not schema.earlier:
            yield f"--label-map names {listed(unused)}, which no example has."
        if counters.labels.total() == counters.kept and not self.names.keep:
            yield Idle("multi_label", "no example has two labels")


@dataclass(frozen=True)
class KeepLabels(Step):
    """Keeps the examples that have any of these classes, and removes their other classes.

    With --step-labels, it keeps the examples in which every step has one of them.
    """

    keep: tuple[str, ...]

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        column = arrays.whole(table[CLASSES])
        counters.seen.update(count_values(arrays.flat(column)))
        matches = arrays.numbers(pc.is_in(arrays.flat(column), labels.texts(self.keep)))
        if STEP_CLASSES in schema.fields:
            matches = ~arrays.lists_with(~matches, arrays.bounds(column))
        elif arrays.is_list(column):
            table = arrays.put(table, CLASSES, kept(column, matches))
            matches = list_sizes(table[CLASSES]) > 0
        return counters.filter(table, matches, "--keep-labels")

    def report(self, schema: Schema, counters: Counters) -> Report:
        known = {*counters.seen, *(schema.earlier.classes if schema.earlier else ())}
        absent = [name for name in self.keep if name not in known]
        if counters.seen and absent and not schema.is_addition:
            others = counters.filtered.keys() - {"--keep-labels"}
            raise BuildError(
                f"--keep-labels names {listed(absent)}, which no example has"
                f"{' after the other filters' if others else ''}. The labels are "
                f"{listed(labels.in_order(counters.seen))}."
            )
        return ()
