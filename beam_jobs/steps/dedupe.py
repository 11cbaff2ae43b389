"""--dedupe: keeps one of each set of equal examples."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.encoding.encode import encode
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import CLASSES, ORIGIN, STEP_CLASSES, Schema
from beam_jobs.examples.step import ShufflingStep, Step
from beam_jobs.examples.tables import with_columns
from beam_jobs.options.roles import ID, SEQUENCE_ID, SPLIT_COLUMN
from readers import arrays
from readers.rows import SPLIT
from tfrecord_io.schema import TRAINING_NAME, Feature


class DedupeTable(Step):
    """Keeps the first of each set of equal examples within one table, in file order.

    Examples that come with a split take priority, and held-out splits outrank training. So an
    official test set keeps an example that the training data repeats.
    """

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        places = [arrays.numbers(table[n]) for n in reversed(ORIGIN) if n in table.column_names]
        splits, training = table[SPLIT].cast(pa.large_string()), f"^{TRAINING_NAME.pattern}$"
        is_training = pc.match_substring_regex(splits, training, ignore_case=True)
        order = np.lexsort((*places, arrays.numbers(is_training.cast(pa.int8()).fill_null(2))))
        codes = arrays.numbers(_content(table, schema).dictionary_encode().indices)[order]
        keep = np.zeros(len(table), bool)
        keep[np.unique(codes, return_index=True)[1]] = True
        return counters.filter(table.take(order), keep, "--dedupe")


class Dedupe(DedupeTable, ShufflingStep):
    """Removes duplicates across the whole input.

    `DedupeTable` comes first, or an example with millions of copies would flood its bucket.
    """

    def keys(self, table: pa.Table, schema: Schema) -> pa.Array:
        return _content(table, schema)


def _content(table: pa.Table, schema: Schema) -> pa.Array:
    """Returns each example's bytes for comparison, leaving out its path, id and given split."""
    identifying = schema.roles[SEQUENCE_ID] + schema.roles[SPLIT_COLUMN] + schema.roles[ID]
    features = {
        each.column: schema.features[name]
        for name, each in schema.stored.items()
        if not (schema.fields[each.column].from_path or each.column in identifying)
    }
    if schema.label:
        label = STEP_CLASSES if STEP_CLASSES in features else CLASSES
        features[label] = Feature("string", (None,) if arrays.is_list(table[label]) else ())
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
