"""The interface of a step from rows to examples."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import pyarrow as pa

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import Schema
from beam_jobs.options.roles import ColumnRole


class Idle(NamedTuple):
    """Says that a flag had no effect. It is shown only if the flag was given to this build."""

    key: str
    reason: str


Report = Iterable[str | Idle]


class Step:
    """One feature of the build. A subclass is a frozen dataclass of its own options.

    `bind` runs once. The other methods run on workers, and get the schema that `bind` returned.
    """

    #: If set, the step is bound but not run where no column has this role.
    needs: ClassVar[ColumnRole | None] = None

    def bind(self, schema: Schema) -> Schema:
        """Returns the schema after this step. Raises BuildError if the options don't suit it."""
        return schema

    def apply(
        self, table: pa.Table, schema: Schema, counters: Counters
    ) -> pa.Table | Iterator[pa.Table]:
        """Returns the table after this step, or yields a much larger one in parts.

        A row leaves a table only by `counters.filter` or `counters.reject`.
        """
        return table

    def report(self, schema: Schema, counters: Counters) -> Report:
        """Yields warnings, or raises BuildError, given the final schema and total counts."""
        return ()


class ShufflingStep(Step):
    """A step that needs all the rows with equal keys in one table. A shuffle comes before it."""

    def keys(self, table: pa.Table, schema: Schema) -> pa.Array:
        """Returns each row's key, as bytes."""
        raise NotImplementedError
