"""Which columns make which features, and how."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import readers
from beam_jobs.examples import labels
from beam_jobs.examples.join import JoinTable
from beam_jobs.examples.sequences.forecast import (
    FUTURE,
    Forecast,
)
from beam_jobs.examples.sequences.plan import (
    Periods,
    SequencePlan,
)
from beam_jobs.examples.tokens.plan import TokenizedFeature
from beam_jobs.options.roles import (
    RoleColumns,
)
from beam_jobs.options.spec import Spec
from beam_jobs.transform.plan import TransformPlan
from readers.rows import Column
from tfrecord_io.schema import Feature


@dataclass(frozen=True)
class ExamplePlan:
    """Everything that a worker needs to turn its rows into examples."""

    schema: readers.InputSchema
    columns: dict[str, Column]  # the input's, the joined ones and the stacks
    roles: RoleColumns
    where: dict[str, str]  # the column for each name in --where
    stacks: dict[str, tuple[str, ...]]
    join: JoinTable | None
    label_flags: labels.LabelFlags
    sequence_plan: SequencePlan | None  # set where several rows make one example
    features: dict[str, Feature]  # all but the label
    origins: dict[str, str]  # the column of each feature
    buckets: int
    transform_plan: TransformPlan
    warnings: tuple[str, ...] = ()
    labelled: tuple[str, ...] = ()  # the features that have a step for each of --step-labels
    tokenizers: dict[str, TokenizedFeature] = field(default_factory=dict)  # the pretrained ones
    measured: dict[str, str] = field(default_factory=dict)  # the column for each len() in --where
    forecast: Forecast | None = None
    joined_schema: readers.InputSchema | None = None
    periods: Periods | None = None  # set once it is known that time splits cut through sequences

    @property
    def spans_files(self) -> bool:
        """Whether a shuffle must gather the rows of each sequence."""
        return bool(self.sequence_plan and self.sequence_plan.spans_files)

    @property
    def step_time(self) -> str | None:
        """The column of times, where each window has its own and not that of its sequence."""
        how = self.sequence_plan
        return how.time if how and (self.forecast or self.periods) else None

    def with_spellings(self, spec: Spec, found: Collection[str]) -> "ExamplePlan":
        """The plan, once it is known how text labels spell the numbers that flags name."""
        return replace(self, label_flags=labels.LabelFlags.of(spec, found)) if found else self

    @property
    def tokenized(self) -> dict[str, str]:
        """The columns of the texts that will be cut into tokens, and the unit of each."""
        return {self.origins[name]: unit for name, unit in self.transform_plan.units.items()}

    @property
    def before_tokenizers(self) -> "ExamplePlan":
        """The plan for the steps at which pretrained tokenizers' features still hold their text."""
        features = self.features | {name: each.raw for name, each in self.tokenizers.items()}
        origins = self.origins | {name: each.text for name, each in self.tokenizers.items()}
        return replace(self, features=features, origins=origins, tokenizers={})

    @property
    def sequences(self) -> dict[str, int]:
        """The columns of the features that vary in length, and the values in one of their steps."""
        found = {self.origins[name]: f.width for name, f in self.features.items() if f.is_sequence}
        return {name: width for name, width in found.items() if name != FUTURE}  # made of another
