"""--trim-padding: sequences without the padding at their ends, and still aligned."""

import numpy as np
import pyarrow as pa

from beam_jobs.examples import vectors
from beam_jobs.examples.columns import with_columns
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences.plan import STEP_CLASSES
from beam_jobs.options.roles import SOURCE, TARGET
from beam_jobs.options.spec import Spec
from readers import arrays


def trim(table: pa.Table, plan: ExamplePlan, spec: Spec, counters: Counters) -> pa.Table:
    """What the rows of a sequence made stays aligned, but for a pair."""
    options, how = spec.examples, plan.sequence_plan
    markers = (*spec.reading.dialect.na_values, *options.pad_value)
    widths = {name: width for name, width in plan.sequences.items() if name != STEP_CLASSES}
    steps = {n: vectors.real_steps(arrays.whole(table[n]), w, markers) for n, w in widths.items()}
    pair = plan.roles[SOURCE] + plan.roles[TARGET]
    if how and (aligned := [name for name in steps if name in how.stepwise and name not in pair]):
        longest = np.maximum.reduce([steps[name] for name in aligned])
        for name in (*aligned, *how.picked):
            is_label = name in how.picked and not options.window  # which even padding has
            steps[name] = np.maximum(longest, int(is_label))
    if plan.labelled and (name := plan.origins[plan.labelled[0]]) in steps:
        # A class may be called 0, so labels end where their steps do, if they were padded alike.
        labels = arrays.whole(table[STEP_CLASSES])
        padded_alike = np.diff(arrays.bounds(labels)) * widths[name] == np.diff(
            arrays.bounds(table[name])
        )
        steps[STEP_CLASSES] = np.where(padded_alike, steps[name], vectors.real_steps(labels, 1, ()))
    trimmed = {}
    for name, counts in steps.items():
        values, starts = arrays.flat(table[name]), arrays.bounds(table[name])[:-1]
        trimmed[name] = vectors.slices(values, starts, counts * widths.get(name, 1))
        counters.trimmed += len(values) - len(trimmed[name].values)
    return with_columns(table, trimmed)
