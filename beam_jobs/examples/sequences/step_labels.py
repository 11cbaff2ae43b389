"""--step-labels: a class for each step. The example's own labels are the classes that it holds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import filters, keys, labels
from beam_jobs.examples.columns import shown
from beam_jobs.examples.counters import SKIP_ADVICE, Counters, Message, count_values
from beam_jobs.examples.labels import CLASSES
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences.plan import STEP_CLASSES
from beam_jobs.options.roles import LABEL
from readers import arrays, parse_lists

#: What is stored for a step with no class, and what marks one in the input. PyTorch ignores it.
NO_CLASS = -100


def as_lists(cells: pa.Array) -> pa.Array:
    """A list for each cell. Text is split at blanks, unless it is a list as pandas saves one."""
    if arrays.is_list(cells):
        return cells
    texts = pc.utf8_trim_whitespace(keys.as_text(cells)).fill_null("")
    words = pc.utf8_split_whitespace(texts).cast(pa.large_list(pa.large_string()))
    words = labels.kept(words, arrays.numbers(pc.not_equal(words.flatten(), "")))
    is_written_out = pc.match_substring_regex(texts, r"(?s)^\[.*\]$")
    if not pc.any(is_written_out).as_py():
        return words
    return pc.if_else(is_written_out, parse_lists(texts, "string")[0], words)


def aligned(table: pa.Table, plan: ExamplePlan, counters: Counters) -> pa.Table:
    """Rejects the examples that lack a class for some step, or have too many."""
    label = shown(plan.roles[LABEL][0])
    for name in plan.labelled:
        classes, steps = np.diff(arrays.bounds(table[STEP_CLASSES])), _steps(table, name, plan)
        message = _mismatch(label, classes, name, steps, plan)
        table = counters.reject(table, classes != steps, "unequal lengths", message)
    is_empty = pc.equal(arrays.flat(table[STEP_CLASSES]), "").fill_null(True)
    empty = np.diff(arrays.bounds_of(arrays.numbers(is_empty))[arrays.bounds(table[STEP_CLASSES])])
    message = f'a step has no class in "{label}". Fill it in, or {SKIP_ADVICE}'
    table = counters.reject(table, empty > 0, "empty label", message)
    names = arrays.flat(table[STEP_CLASSES])
    names = pc.if_else(pc.equal(names, str(NO_CLASS)), None, names)
    return arrays.put(table, STEP_CLASSES, arrays.lists(arrays.bounds(table[STEP_CLASSES]), names))


def with_a_class(windows: pa.Table, counters: Counters) -> pa.Table:
    """Without the windows in which no word starts, such as those within a long URL."""
    has_class = arrays.numbers(arrays.flat(windows[STEP_CLASSES]).is_valid())
    counts = np.diff(arrays.bounds_of(has_class)[arrays.bounds(windows[STEP_CLASSES])])
    return counters.filter(windows, counts > 0, "--step-labels")


def classes_in(table: pa.Table) -> pa.Array:
    """Each example's sorted list of the classes that its steps have."""
    steps = arrays.whole(table[STEP_CLASSES])
    return labels.distinct(labels.kept(steps, arrays.numbers(steps.flatten().is_valid())))


def indexed(features: pa.Table, index: labels.ClassIndex) -> pa.Table:
    """With class indices in place of the target's class names."""
    found = index.of_each(features["target"])
    found = arrays.lists(arrays.bounds(found), found.flatten().fill_null(NO_CLASS))
    return arrays.put(features, "target", arrays.narrowed(found))


def of_classes(table: pa.Table, keep: tuple[str, ...], counters: Counters) -> pa.Table:
    """--keep-labels: the examples in which every step has one of these classes."""
    names, offsets = arrays.flat(table[CLASSES]), arrays.bounds(table[CLASSES])
    counters.seen.update(count_values(names))
    is_other = ~arrays.numbers(pc.is_in(names, labels.texts(keep)))
    others = np.diff(arrays.bounds_of(is_other)[offsets])
    return counters.filter(table, others == 0, "--keep-labels")


def as_stored(features: pa.Table) -> pa.Table:
    """For measuring sizes before the classes are known: with an index of one byte for each step."""
    offsets = arrays.bounds(features["target"])
    return arrays.put(
        features, "target", arrays.lists(offsets, pa.array(np.ones(offsets[-1], np.uint8)))
    )


def _steps(table: pa.Table, name: str, plan: ExamplePlan) -> np.ndarray:
    feature, column = plan.features[name], plan.origins[name]
    if not feature.shape:  # a pretrained tokenizer's text has a class for each word
        return filters.count_tokens(table[column], plan.tokenized.get(column, "whitespace"))
    if feature.is_sequence:
        return np.diff(arrays.bounds(table[column])) // feature.width
    return np.full(len(table), feature.shape[0])


def _mismatch(
    label: str, classes: np.ndarray, name: str, steps: np.ndarray, plan: ExamplePlan
) -> Message:
    column = plan.origins[name]
    parts = "tokens" if column in plan.tokenized else "words"
    unit = "steps" if plan.features[name].shape else parts
    choose = "name the labelled column in --source, " if plan.labelled[1:] else ""
    return lambda bad: [
        f'"{label}" has {found:,} classes and "{shown(column)}" has {needed:,} {unit}, but '
        f"--step-labels needs one for each. Make them equally long, {choose}or {SKIP_ADVICE}"
        for found, needed in zip(classes[bad].tolist(), steps[bad].tolist(), strict=True)
    ]
