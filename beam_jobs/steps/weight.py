"""--weight: a number that says how much each example counts in a loss."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Step
from beam_jobs.options.roles import CONTEXT, LABEL, SOURCE, TARGET, WEIGHT
from beam_jobs.steps.sequences.collect import reject_rows
from readers import arrays
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag, type_flag


@dataclass(frozen=True)
class CheckWeights(Step):
    """Makes the weights float32, and rejects the rows whose weight is missing or negative."""

    is_scored: bool  # the examples are only to be scored, so a weight may be missing

    needs = WEIGHT

    def bind(self, schema: Schema) -> Schema:
        (name,) = schema.roles[WEIGHT]
        for role in (
            role for role in (LABEL, SOURCE, TARGET, CONTEXT) if name in schema.roles[role]
        ):
            raise UsageError(
                f'--weight and {role.flag} both name "{name}". Remove it from one flag, or make a '
                "copy of the column with --map."
            )
        if schema.fields[name].dtype == "string":
            raise BuildError(
                f'--weight needs numbers, but "{name}" holds text or is empty. To read it as '
                f"numbers, give {type_flag(name, 'float32')}."
            )
        return schema.changing([name], dtype="float32")

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        (name,) = schema.roles[WEIGHT]
        column = arrays.whole(table[name]).cast(pa.float32(), safe=False)
        weights = arrays.numbers(column)
        bad = (weights < 0) | np.isinf(weights) | (np.isnan(weights) & (not self.is_scored))
        where = shell_flag("--where", f"0 <= col({json.dumps(name, ensure_ascii=False)}) < 1e38")

        def messages(bad: np.ndarray) -> list[str]:
            return [
                f'the weight "{name}" is {"missing" if np.isnan(weight) else f"{weight:g}"}, but '
                "it must be a finite number, 0 or more. Correct it, or skip such rows with "
                f"{where} or --on-error skip."
                for weight in weights[bad].tolist()
            ]

        table = arrays.put(table, name, column)
        return reject_rows(table, bad, "bad weight", messages, schema, counters)
