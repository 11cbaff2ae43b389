"""Finished examples, as they wait in scratch to be split and written."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from beam_jobs.examples import keys
from beam_jobs.examples.counters import Counters, count_values
from beam_jobs.examples.schema import CLASSES, ORIGIN, SPLIT_KEY, STEP_CLASSES, Schema
from readers import arrays, packing
from readers.rows import SPLIT
from readers.scratch import Scratch


@dataclass(frozen=True)
class ExampleBatch:
    """Finished examples, as two tables in scratch. `index` orders batches as the input is."""

    index: tuple[int, int]
    keys: str  # CLASSES, SPLIT and SPLIT_KEY: all that partitioning needs
    features: str

    @classmethod
    def spilled(
        cls, index: tuple[int, int], keys: pa.Table, features: pa.Table, scratch: Scratch
    ) -> Self:
        return cls(index, scratch.spill(keys), scratch.spill_packed(features))


def finished(
    examples: pa.Table, schema: Schema, counters: Counters, in_order: bool
) -> tuple[pa.Table, pa.Table]:
    """Counts the examples as kept. Returns their keys and their features, for an ExampleBatch."""
    columns, measured, raw = {}, {}, schema.transform.raw(schema.features)
    for name, stored in schema.stored.items():
        column = arrays.whole(examples[stored.column])
        if raw[name].dtype == "float32":  # they may have come unrounded
            column = column.cast(
                pa.large_list(pa.float32()) if arrays.is_list(column) else "float32"
            )
        columns[name] = measured[name] = column
        if stored.column == STEP_CLASSES:  # the indices are not known yet, and count a byte each
            offsets = arrays.bounds(column)
            measured[name] = arrays.lists(offsets, pa.array(np.ones(offsets[-1], np.uint8)))
    if schema.label:
        examples = arrays.put(examples, CLASSES, packing.packed(arrays.whole(examples[CLASSES])))
    counters.keep(pa.table(measured), schema.features, examples[CLASSES] if schema.label else None)
    if examples[SPLIT].null_count < len(examples):
        counters.splits.update(count_values(keys.as_text(examples[SPLIT])))
    else:
        examples = arrays.put(examples, SPLIT, pa.nulls(len(examples)))  # which takes no space
    wanted = (CLASSES, SPLIT, SPLIT_KEY, *(ORIGIN if in_order else ()))
    return examples.select([n for n in wanted if n in examples.column_names]), pa.table(columns)
