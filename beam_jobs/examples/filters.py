"""Which examples are kept: by length, by --where, by label, and one of each set of duplicates."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.encoding.encode import encode
from beam_jobs.examples import labels, where
from beam_jobs.examples.columns import with_columns
from beam_jobs.examples.counters import Counters, count_values
from beam_jobs.examples.labels import CLASSES
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences.windows import WINDOW
from beam_jobs.options.roles import ID, LABEL, SEQUENCE_ID, SPLIT_COLUMN
from beam_jobs.options.spec import Filters
from readers import arrays
from readers.rows import FILE, LINE, SPLIT
from tfrecord_io.schema import TRAINING_NAME, Feature

EXAMPLE_LIMIT = 256 << 20  # bytes; far below the 2 GiB of protobuf, since a batch holds many


def by_length(table: pa.Table, plan: ExamplePlan, filters: Filters, counters: Counters) -> pa.Table:
    """Keeps the examples whose sequences, and texts to be tokenised, are all within the bounds."""
    for flag, bound, within in (
        ("--min-length", filters.min_length, np.greater_equal),
        ("--max-length", filters.max_length, np.less_equal),
    ):
        if bound is not None:
            lengths = [_lengths(table, name, plan) for name in (*plan.sequences, *plan.tokenized)]
            table = counters.filter(table, np.logical_and.reduce(within(lengths, bound)), flag)
    return table


def by_where(table: pa.Table, expression: str, plan: ExamplePlan, counters: Counters) -> pa.Table:
    values = {name: arrays.whole(table[column]) for name, column in plan.where.items()}
    lengths = {
        name: pa.array(_lengths(table, column, plan)) for name, column in plan.measured.items()
    }
    holds = where.holds(expression, values, lengths)
    return counters.filter(table, arrays.numbers(holds), "--where")


def by_label(table: pa.Table, keep: tuple[str, ...], counters: Counters) -> pa.Table:
    """Keeps the examples with any of these labels, and of their labels only these."""
    column = arrays.whole(table[CLASSES])
    counters.seen.update(count_values(arrays.flat(column)))
    matches = arrays.numbers(pc.is_in(arrays.flat(column), labels.texts(keep)))
    if arrays.is_list(column):
        table = arrays.put(table, CLASSES, labels.kept(column, matches))
        matches = np.diff(arrays.bounds(table[CLASSES])) > 0
    return counters.filter(table, matches, "--keep-labels")


def by_size(table: pa.Table, plan: ExamplePlan, counters: Counters) -> pa.Table:
    if table.nbytes <= EXAMPLE_LIMIT:
        return table
    sizes = sum(_bytes(arrays.whole(table[column])) for column in plan.origins.values())
    message = (
        f"the example that starts here is above the limit of {EXAMPLE_LIMIT >> 20} MiB. Cut it "
        "with --window, or leave it out with --max-length or --on-error skip."
    )
    return counters.reject(table, np.asarray(sizes) > EXAMPLE_LIMIT, "example too large", message)


def content(table: pa.Table, plan: ExamplePlan) -> pa.Array:
    """Bytes that are equal exactly where examples are, whatever their path, id or named split."""
    identifying = plan.roles[SEQUENCE_ID] + plan.roles[SPLIT_COLUMN] + plan.roles[ID]
    features = {
        column: feature
        for column, feature in zip(plan.origins.values(), plan.features.values(), strict=True)
        if not (plan.columns[column].from_path or column in identifying)
    }
    if plan.labelled:
        features[plan.origins["target"]] = Feature("string", (None,))  # class names so far
    elif plan.roles[LABEL]:
        features[CLASSES] = Feature("string", (None,) if arrays.is_list(table[CLASSES]) else ())
    texts = {}
    for name, feature in features.items():
        if feature.dtype == "int64":  # as text, in which a gap differs from every number
            text = pa.large_list(pa.large_string()) if feature.shape else pa.large_string()
            texts[name] = table[name].cast(text)
            features[name] = replace(feature, dtype="string")
        elif arrays.flat(table[name][:0]).type == pa.float64():  # perhaps not yet rounded
            features[name] = replace(feature, dtype="float64")
    if not features:
        return pa.repeat(pa.scalar(b"", pa.large_binary()), len(table))
    return encode(with_columns(table, texts), features)


def distinct(table: pa.Table, contents: pa.Array, counters: Counters) -> pa.Table:
    """The first of each set of equal examples, in file order.

    One whose split is named comes before the rest, and a held-out split before the training split,
    so that an official test set keeps an example that the training data repeats.
    """
    places = [arrays.numbers(table[n]) for n in (WINDOW, LINE, FILE) if n in table.column_names]
    splits = table[SPLIT].cast(pa.large_string())
    is_training = pc.match_substring_regex(splits, f"^{TRAINING_NAME.pattern}$", ignore_case=True)
    order = np.lexsort((*places, arrays.numbers(is_training.cast(pa.int8()).fill_null(2))))
    codes = arrays.numbers(contents.dictionary_encode().indices)[order]
    keep = np.zeros(len(table), bool)
    keep[np.unique(codes, return_index=True)[1]] = True
    return counters.filter(table.take(order), keep, "--dedupe")


def _lengths(table: pa.Table, column: str, plan: ExamplePlan) -> np.ndarray:
    """Each example's steps in a list, or tokens in a text. One that stays text has characters."""
    values = table[column]
    if arrays.is_list(values):
        inner = math.prod(filter(None, plan.columns[column].shape[1:]))
        return np.diff(arrays.bounds(values)) // plan.sequences.get(column, inner)
    if pa.types.is_large_binary(values.type) and column not in plan.tokenized:
        return np.diff(arrays.bounds(values.fill_null(b"")))
    return count_tokens(values, plan.tokenized.get(column, "chars"))


def count_tokens(texts: pa.ChunkedArray, unit: str) -> np.ndarray:
    texts = texts.cast(pa.large_string()).fill_null("")
    if unit == "chars":
        return arrays.numbers(pc.utf8_length(texts))
    # A token ends wherever Python's `str.split` would cut.
    return arrays.numbers(pc.count_substring_regex(texts, r"[^\t-\r\x1c-\x1f\x85\pZ]+"))


def _bytes(column: pa.Array) -> np.ndarray:
    values = arrays.flat(column)
    if pa.types.is_primitive(values.type):
        ends = np.arange(len(values) + 1) * values.type.byte_width
    else:
        ends = arrays.bounds(values)
    return np.diff(ends[arrays.bounds(column)] if arrays.is_list(column) else ends)
