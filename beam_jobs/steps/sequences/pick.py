"""Picks one value for an example, where a label, target, weight or id varies by step."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.labels import ClassNames
from beam_jobs.examples.schema import STEP_CLASSES, Schema
from beam_jobs.examples.step import Idle, Report, Step
from beam_jobs.options.roles import LABEL, TARGET, WEIGHT
from beam_jobs.steps.sequences.gather import codes, varies
from readers import arrays


@dataclass(frozen=True)
class PickLabel(Step):
    """Picks the last or the most common value, by --sequence-label. An id takes the last.

    The rule `constant` rejects values that differ.
    """

    rule: str
    names: ClassNames

    def bind(self, schema: Schema) -> Schema:
        return schema.changing(schema.picked, per_step=False)

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        for name in sorted(schema.picked, key=lambda name: name != schema.label):
            rule = self.rule if name in _ruled(schema) else "last"
            values, offsets = arrays.flat(table[name]), arrays.bounds(table[name])
            meant = self.names.classes(values, counters) if name == schema.label else values
            chosen = _majority(meant, offsets) if rule == "majority" else offsets[1:] - 1
            table = arrays.put(
                table, name, values.take(pa.array(chosen, mask=np.diff(offsets) == 0))
            )
            if rule == "constant":
                each = (
                    "keep every step's label with --step-labels, " if name == schema.label else ""
                )
                message = (
                    f'column "{name}" changes within the sequence that starts here. Pick one value '
                    f"with --sequence-label last or majority, {each}add the column to "
                    "--sequence-id, or "
                ) + SKIP_ADVICE
                table = counters.reject(table, varies(meant, offsets), "label varies", message)
        return table

    def report(self, schema: Schema, counters: Counters) -> Report:
        if not _ruled(schema):
            yield Idle("sequence_label", "no label, target or weight has a value for each step")


def _ruled(schema: Schema) -> set[str]:
    """Returns the columns that follow --sequence-label."""
    label = () if STEP_CLASSES in schema.fields else schema.roles[LABEL]
    return {*label, *schema.roles[TARGET], *schema.roles[WEIGHT]}.intersection(schema.picked)


def _majority(values: pa.Array, offsets: np.ndarray) -> np.ndarray:
    """Returns the index of each run's most common value. In a tie, the last one wins."""
    owner = arrays.owners(offsets)
    pairs = owner * len(values) + codes(values)
    order = np.argsort(pairs, kind="stable")
    runs = arrays.run_bounds(pairs[order])
    last = order[runs[1:] - 1]  # of each value in each run
    ranked = last[np.lexsort((last, np.diff(runs), owner[last]))]
    return ranked[arrays.run_bounds(owner[ranked])[1:] - 1]
