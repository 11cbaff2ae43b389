"""--step-labels: a class for each step or token, stored as `target`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys, labels
from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.labels import TARGET_CLASSES, ClassNames
from beam_jobs.examples.schema import STEP_CLASSES, Field, Schema, Stored, name_clash, quoted, shown
from beam_jobs.examples.step import Step
from beam_jobs.examples.tables import count_tokens, list_sizes, words
from beam_jobs.options.roles import CONTEXT, LABEL, SOURCE
from beam_jobs.steps.sequences.gather import lists_in_rows, varying
from readers import arrays, parse_lists
from readers.errors import UsageError

#: What is stored for a step with no class, and what marks one in the input. PyTorch ignores it.
NO_CLASS = -100


@dataclass(frozen=True)
class NameSteps(Step):
    """Adds STEP_CLASSES: the class name of each row, or of each step in a row's label."""

    names: ClassNames
    vocabulary: tuple[str, ...]

    needs = LABEL

    def bind(self, schema: Schema) -> Schema:
        (label,), per_step = schema.roles[LABEL], bool(schema.sequence_key)
        if label in self.vocabulary and label not in (*schema.roles[SOURCE], "source"):
            raise UsageError(
                f'--step-labels and --vocabulary both name "{label}", but --step-labels already '
                "turns it into class indices, and stores it only as the target.\nRemove the column "
                "from --vocabulary. Or, to predict each step from the steps before it, use "
                "--window N --horizon 1 in place of --step-labels."
            )
        if per_step and not varying(schema, [label]):
            raise UsageError(
                f'--step-labels needs a class for each step, but "{label}" has one value for a '
                "whole sequence. Use --label instead."
            )
        if per_step and schema.fields[label].shape:
            raise lists_in_rows(label)
        classes = Field("int64", (None,), selected=False, per_step=per_step, made_of=(label,))
        return schema.with_fields({STEP_CLASSES: classes})

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        cells = arrays.whole(table[schema.label])
        cells = cells if schema.sequence_key else as_lists(cells)
        return arrays.put(table, STEP_CLASSES, self.names.renamed(cells, counters))


@dataclass(frozen=True)
class AlignStepLabels(Step):
    """Stores the classes, and rejects the examples that don't have exactly one for each step."""

    has_windows: bool

    needs = LABEL

    def bind(self, schema: Schema) -> Schema:
        if TARGET_CLASSES in schema.stored:
            raise name_clash(TARGET_CLASSES)
        labelled = {name: schema.stored[name] for name in labelled_features(schema)}
        if len(labelled) > 1 and (
            cut := [name for name, each in labelled.items() if each.tokenizer]
        ):
            raise UsageError(
                f"--step-labels can't label both the tokens of {quoted(cut[:1])} and the steps of "
                "other features. Name the labelled column in --source."
            )
        uncut = [
            e.column for e in labelled.values() if not (e.column in schema.sequences or e.tokenizer)
        ]
        if self.has_windows and uncut:
            raise UsageError(
                f"--window can't cut {quoted(uncut)} into the same windows as the labels. Read it "
                "as a list, with --type COL=list:TYPE. For a text, also give --vocabulary in place "
                "of --tokenize."
            )
        schema = schema.marking(labelled, is_labelled=True)
        return schema.storing("target", Stored(STEP_CLASSES, "target", is_final=True))

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        labelled = [each.column for each in schema.stored.values() if each.is_labelled]
        for column in labelled:
            table = _equally_long(table, column, len(labelled) > 1, schema, counters)
        is_empty = pc.equal(arrays.flat(table[STEP_CLASSES]), "").fill_null(True)
        lacks = arrays.lists_with(arrays.numbers(is_empty), arrays.bounds(table[STEP_CLASSES]))
        message = f'a step has no class in "{shown(schema.label or "")}". Fill it in, or '
        table = counters.reject(table, lacks, "empty label", message + SKIP_ADVICE)
        names, offsets = arrays.flat(table[STEP_CLASSES]), arrays.bounds(table[STEP_CLASSES])
        names = pc.if_else(pc.equal(names, str(NO_CLASS)), None, names)
        return arrays.put(table, STEP_CLASSES, arrays.lists(offsets, names))


def labelled_features(schema: Schema) -> list[str]:
    """Returns the features whose steps have classes: the source, or else every sequence.

    If no feature varies in length, the steps run along the first axis of each vector.
    """
    stored, context = schema.stored, schema.roles[CONTEXT]
    inputs = [name for name, each in stored.items() if each.role == "source"] or [
        name for name, each in stored.items() if each.role == "feature" and name not in context
    ]
    found = [
        name
        for name in inputs
        if schema.features[name].is_sequence or stored[name].unit or stored[name].tokenizer
    ]
    if not (found := found or [name for name in inputs if schema.features[name].shape]):
        raise UsageError(
            "--step-labels needs a sequence to label: --per-file, --sequence-id, a column of "
            "lists, or a text with --tokenize."
        )
    return found


def as_lists(cells: pa.Array) -> pa.Array:
    """Returns each cell as a list. Splits text at whitespace, or parses it if it is `[a, b]`."""
    if arrays.is_list(cells):
        return cells
    texts = pc.utf8_trim_whitespace(keys.as_text(cells)).fill_null("")
    is_written_out = pc.match_substring_regex(texts, r"(?s)^\[.*\]$")
    if not pc.any(is_written_out).as_py():
        return words(texts)
    return pc.if_else(is_written_out, parse_lists(texts, "string")[0], words(texts))


def indexed(features: pa.Table, index: labels.ClassIndex) -> pa.Table:
    """Replaces the target's class names by their indices, once all the classes are known."""
    found = index.of_each(features["target"])
    found = arrays.lists(arrays.bounds(found), found.flatten().fill_null(NO_CLASS))
    return arrays.put(features, "target", found)


def _equally_long(
    table: pa.Table, column: str, has_choice: bool, schema: Schema, counters: Counters
) -> pa.Table:
    """Rejects the examples that have more or fewer classes than `column` has steps."""
    field, classes = schema.fields[column], list_sizes(table[STEP_CLASSES])
    if field.shape:
        steps, unit = list_sizes(table[column]) // field.step_width, "steps"
    else:  # a pretrained tokenizer's text has a class for each word
        steps = count_tokens(table[column], schema.units.get(column, "whitespace"))
        unit = "tokens" if column in schema.units else "words"
    choose = "name the labelled column in --source, " if has_choice else ""

    def messages(bad: np.ndarray) -> list[str]:
        return [
            f'"{shown(schema.label or "")}" has {found:,} classes and "{shown(column)}" has '
            f"{needed:,} {unit}, but --step-labels needs one for each. Make them equally long, "
            f"{choose}or {SKIP_ADVICE}"
            for found, needed in zip(classes[bad].tolist(), steps[bad].tolist(), strict=True)
        ]

    return counters.reject(table, classes != steps, "unequal lengths", messages)
