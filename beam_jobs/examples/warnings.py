"""What a user should know of the examples: doubtful labels and gaps, and flags that did nothing."""

import re
import shlex
from collections.abc import Iterator

from beam_jobs.examples import labels
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.keys import NUMBER
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.messages import listed
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.resolve import SHARED_DIALECT
from beam_jobs.options.roles import LABEL, ORDER_BY, SPLIT_COLUMN
from beam_jobs.options.spec import Spec
from readers.faults import shell_flag
from readers.files.folders import is_split_name
from readers.names import Names
from tfrecord_io.schema import TRAINING_NAME

#: The formats that heed each flag for how a file is written.
_FORMATS_OF = {
    **dict.fromkeys(("escape", "no_quoting"), ("csv",)),
    **dict.fromkeys(("delimiter", "comment", "skip_rows", "header", "no_header"), ("csv", "conll")),
    **dict.fromkeys(("decimal", "thousands"), ("csv", "jsonl", "ts")),
    "column_names": ("csv", "conll", "npy"),
    "encoding": ("csv", "conll", "jsonl", "lines", "ts"),
}
_WRITTEN_LIST = re.compile(r"\[.*\]", re.DOTALL)


def warnings(
    counters: Counters, classes: tuple[str, ...], plan: ExamplePlan, spec: Spec
) -> Iterator[str]:
    """In an order that does not depend on how the counters were added up."""
    yield from _labels(counters, classes, spec)
    yield from _steps(counters, plan, spec)
    yield from _series(counters, plan, spec)
    yield from _splits(counters, spec)
    yield from () if spec.basis else _columns(plan, spec)
    yield from _missing_numbers(plan, spec)
    for key, is_idle, reason in _idle_flags(counters, plan, spec):
        if is_idle and spec.is_given(key):
            yield f"{FLAGS[key].name} has no effect: {reason}."


def _labels(counters: Counters, classes: tuple[str, ...], spec: Spec) -> Iterator[str]:
    for alike in labels.lookalikes(classes)[:5]:
        yield (
            f"the labels {listed(alike)} look alike, and are kept apart. If they are one class, "
            f"join them with --label-map {shlex.join([alike[1], alike[0]])}."
        )
    # One such name among others is no sign: a train is also a vehicle, and a form may be valid.
    named = list(filter(is_split_name, classes))
    if len(named) == len(classes) > 0 or (named[1:] and any(map(TRAINING_NAME.fullmatch, named))):
        yield (
            f"the labels {listed(named)} are the names of splits. If they are splits, use "
            "--split-column, or {split} in the pattern, in place of the label."
        )
    if all(map(_WRITTEN_LIST.fullmatch, classes)) and re.search(r"[,\s]", "".join(classes)):
        yield (
            f"each whole list, such as {listed(classes[:1])}, is one class. For several labels, "
            "add --multi-label ','. For a class for each step or token, use --step-labels in "
            "place of --label."
        )
    elif counters.kept >= 10 and len(classes) >= 0.8 * counters.kept and not spec.basis:
        yield (
            f"the label has {len(classes):,} different values in {counters.kept:,} examples, which "
            "is probably a mistake. For a number to predict, use --target in place of --label."
        )
    unused = [name for name in spec.examples.label_map if name not in counters.mapped]
    if unused and not spec.basis:
        yield f"--label-map names {listed(unused)}, which no example has."


def _steps(counters: Counters, plan: ExamplePlan, spec: Spec) -> Iterator[str]:
    if counters.untokenized:
        yield (
            f"the tokenizer makes no token of {counters.untokenized:,} word"
            f"{'s' * (counters.untokenized > 1)}, such as invisible characters, so their classes "
            "are not stored."
        )
    if counters.tails and plan.tokenizers:
        yield (
            f"--window leaves out the {counters.tails:,} tokens after the last whole window of "
            "each text. To keep every token, store whole texts and load them with max_tokens."
        )
    if counters.holes:
        windows = ", so windows run across those gaps" if spec.examples.window else ""
        yield (
            f"{counters.holes:,} rejected rows are missing from their sequences, in which the "
            f"steps before and after them now adjoin{windows}. To keep a step as NaN, name its "
            "cell in --na-values."
        )
    for name, rises in sorted(counters.counting.items()):
        if rises == counters.steps > 0:
            drop = shell_flag("--drop", name)
            yield f'the channel "{name}" only counts rows. Leave it out with {drop}.'
    numbers = [cell for cell in spec.reading.dialect.na_values if re.fullmatch(NUMBER, cell)]
    markers = [cell for cell in numbers if spec.examples.trim_padding or float(cell) == 0]
    for name, column in plan.origins.items():
        if markers and column in plan.stacks and counters.missing[name]:
            yield (
                f"--na-values makes every {markers[0]} missing, not only those at the end: "
                f'"{name}" has {counters.missing[name]:,} missing values. To drop only padding, '
                f"use --trim-padding {shell_flag('--pad-value', markers[0])} in its place."
            )


def _series(counters: Counters, plan: ExamplePlan, spec: Spec) -> Iterator[str]:
    for first in counters.first_short:
        within = f' in "{first.split}"' if first.split else ""
        count = counters.short[first.split]
        yield f"there is no window{within} of {count:,} series. {first.message}"
    if counters.ties:
        yield (
            f'{counters.ties:,} steps have the same "{plan.step_time}" as the step before. If they '
            "belong to different series, name the columns that tell those apart in --sequence-id."
        )
    is_divided = len(spec.splitting.shares) < 2 or counters.splits or plan.periods
    if counters.windowed == 1 and not is_divided:
        yield (
            "the input is one sequence, so all its windows share a split. To divide it, name a "
            "column with each step's time in --split-by-time."
        )


def _splits(counters: Counters, spec: Spec) -> Iterator[str]:
    has_field = any("{split}" in each.pattern and not each.split for each in spec.reading.inputs)
    if has_field and not spec.roles[SPLIT_COLUMN]:
        yield (
            "another flag divides the input, so {split} in the pattern is only stored. To keep a "
            "given split whole, name its files with --split-input."
        )
    for name in sorted({name.casefold() for name in counters.splits}):
        if len(alike := sorted(s for s in counters.splits if s.casefold() == name)) > 1:
            yield f"the splits {listed(alike)} differ only in case, and are kept apart."


def _columns(plan: ExamplePlan, spec: Spec) -> Iterator[str]:
    """Columns that a flag names, and does nothing for."""
    known, flags = Names(list(plan.columns)), spec.reading.columns
    stored = {*plan.before_tokenizers.origins.values(), *plan.roles[LABEL]}
    stored.update(member for members in plan.stacks.values() for member in members)
    selected = known.resolve(flags.select, lenient=True)
    if lost := [name for name in selected if name not in stored and plan.columns[name].selected]:
        orders = " --order-by only sorts the steps." if plan.roles.one(ORDER_BY) in lost else ""
        yield f"--select names {listed(lost)}, which will not be stored.{orders}"
    stored.difference_update(plan.roles[LABEL])
    if kept := [name for name in known.resolve(flags.drop, lenient=True) if name in stored]:
        yield f"--drop names {listed(kept)}, which another flag stores all the same."
    key = spec.join and spec.join.key
    for flag, names in (("--type", flags.types), ("--shape", flags.shapes)):
        if unread := [n for n in names if n != key and not known.resolve([n], lenient=True)]:
            yield f"{flag} names {listed(unread)}, which is not among the columns that are used."


def _missing_numbers(plan: ExamplePlan, spec: Spec) -> Iterator[str]:
    """Numbers in --na-values, where a list may hold them."""
    if spec.examples.trim_padding:  # which does look for them
        return
    for cell in filter(re.compile(NUMBER).fullmatch, spec.reading.dialect.na_values):
        if names := [
            name
            for name, column in plan.schema.columns.items()
            if column.dtype != "string" and column.largest >= abs(float(cell))
            if column.shape
        ]:
            yield (
                f"--na-values matches whole cells, so {cell} stays wherever "
                f"{listed(names)} has it within a list. Save such values as NaN."
            )


def _idle_flags(
    counters: Counters, plan: ExamplePlan, spec: Spec
) -> Iterator[tuple[str, bool, str]]:
    """Flags that some inputs leave nothing to do: the key, whether this one does, and why."""
    how, has_one_label = plan.sequence_plan, counters.labels.total() == counters.kept
    for key in ("order_by", "context"):
        yield key, not how, "each file or record is a whole example already"
    yield "sequence_label", not (how and how.picked), "no label or target has a value for each step"
    yield "trim_padding", not counters.trimmed, "nothing ends in a missing value or in --pad-value"
    yield "multi_label", has_one_label and not spec.filters.keep_labels, "no example has two labels"
    is_unused = bool(plan.join and not plan.join.columns and not counters.rejected)
    yield "join", is_unused, "no flag names a column of its table. Name them in --select"
    has_no_choice = len(spec.splitting.shares) < 2 and not plan.periods
    for key in ("group_by", "split_by_time", "split_by_hash"):
        yield key, has_no_choice, "no example has a choice of split"
    is_named = all(each.split for each in spec.reading.inputs)
    yield "split_column", is_named, "--split-input names the split of every file"
    for key, formats in _FORMATS_OF.items():
        is_heeded = not plan.schema.formats.isdisjoint(formats)
        is_heeded |= bool(plan.join) and key in SHARED_DIALECT
        is_heeded |= bool(spec.reading.columns.types) and key in ("decimal", "thousands")
        yield (
            key,
            not is_heeded,
            f"the input is read as {' and '.join(sorted(plan.schema.formats))}",
        )
