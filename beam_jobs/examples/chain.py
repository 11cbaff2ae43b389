"""A list of steps that is bound to the input, and how a table passes through it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import pyarrow as pa

import readers
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Idle, ShufflingStep, Step
from beam_jobs.options.roles import ColumnRole


class BoundStep(NamedTuple):
    step: Step
    schema: Schema  # after the step

    @property
    def runs(self) -> bool:
        return not self.step.needs or bool(self.schema.roles[self.step.needs])


@dataclass(frozen=True)
class Chain:
    """The bound steps in order. Each `ShufflingStep` starts a new leg, run by separate tasks."""

    input: readers.InputSchema  # the columns to read
    steps: tuple[BoundStep, ...]

    @classmethod
    def bind(cls, steps: Iterable[Step], schema: Schema, found: readers.InputSchema) -> Self:
        bound = []
        for step in steps:
            schema = step.bind(schema)
            bound.append(BoundStep(step, schema))
        return cls(found, tuple(bound))

    @property
    def schema(self) -> Schema:
        """The schema of the finished examples."""
        return self.steps[-1].schema

    def of_kinds(self, *kinds: type[Step]) -> tuple[BoundStep, ...]:
        return tuple(each for each in self.steps if type(each.step) in kinds)

    def without(
        self, columns: Container[str], features: Container[str], roles: Container[ColumnRole]
    ) -> Self:
        """Returns the chain that neither reads nor makes these columns, features and roles."""
        found = replace(
            self.input,
            columns={n: each for n, each in self.input.columns.items() if n not in columns},
            casts={n: each for n, each in self.input.casts.items() if n not in columns},
        )
        steps = (BoundStep(step, its.without(columns, features, roles)) for step, its in self.steps)
        return replace(self, input=found, steps=tuple(steps))

    def run(
        self, leg: int, table: pa.Table, counters: Counters
    ) -> Iterator[tuple[pa.Table, pa.Array | None]]:
        """Yields a leg's results, each with the keys to shuffle it by, or None if it is final."""
        starts = [n for n, each in enumerate(self.steps) if isinstance(each.step, ShufflingStep)]
        start, end = [0, *starts, len(self.steps)][leg : leg + 2]
        step, schema = self.steps[end] if self.steps[end:] else (None, self.schema)
        for result in through(self.steps[start:end], table, counters):
            yield result, step.keys(result, schema) if isinstance(step, ShufflingStep) else None

    def report(self, counters: Counters) -> Iterator[str | Idle]:
        for each in self.steps:
            yield from each.step.report(self.schema, counters) if each.runs else ()


def through(steps: Sequence[BoundStep], table: pa.Table, counters: Counters) -> Iterator[pa.Table]:
    """Runs the steps on a table and yields the results. Empty tables are skipped."""
    for number, each in enumerate(steps):
        result = (
            each.step.apply(table, each.schema, counters) if each.runs and len(table) else table
        )
        if not isinstance(result, pa.Table):
            for part in result:
                yield from through(steps[number + 1 :], part, counters)
            return
        table = result
    if len(table):
        yield table
