"""Fitting the flags on the training split, and applying them to every split."""

from typing import Any

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.examples.counters import add_up
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.partition import Partitioned
from beam_jobs.stages.shuffle import Redistribute
from beam_jobs.stages.step import Stage
from beam_jobs.tasks import transform
from beam_jobs.tasks.examples import COUNTERS
from beam_jobs.tasks.partition import RankedBatch
from beam_jobs.tasks.transform import Keyed
from beam_jobs.transform import medians
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.plan import MEDIAN

Transformed = tuple[
    PCollection[RankedBatch], PCollection[Partitioner], PCollection[FittedTransform]
]


class Summarize(Stage):
    """Summarises each batch, and merges the summaries in a tree. Gives two of its levels."""

    def expand(self, partitioned: Partitioned) -> tuple[PCollection[Keyed], PCollection[Keyed]]:
        ranked, partitioner = partitioned
        found = ranked | "Summarize" >> self.parallel(transform.summarize, AsSingleton(partitioner))
        if self.job.spec.may_have_periods:
            steps = partitioner | "Steps" >> self.step(transform.list_steps)
            steps |= "SpreadSteps" >> Redistribute(self.job)
            summarize = self.parallel(transform.summarize_steps, AsSingleton(partitioner))
            found = (found, steps | "SummarizeSteps" >> summarize) | beam.Flatten()
        merge = transform.merge
        sections = found | "Group0" >> beam.GroupByKey() | "Merge0" >> self.parallel(merge)
        return sections, sections | "Group1" >> beam.GroupByKey() | "Merge1" >> self.parallel(merge)


class Fit(Stage):
    """Gives one element."""

    def expand(self, partitioned: Partitioned) -> PCollection[FittedTransform]:
        sections, found = partitioned | Summarize(self.job)
        fitted = partitioned[1] | "Fit" >> self.step(transform.fit, AsIter(found))
        if MEDIAN in self.job.spec.fitting.get("fill_missing", {}).values():
            return (fitted, sections) | FindMedians(self.job)
        return fitted


class FindMedians(Stage):
    """Adds them to the fitted transform, by counting passes over each section's sorted values."""

    def expand(
        self, given: tuple[PCollection[FittedTransform], PCollection[Any]]
    ) -> PCollection[FittedTransform]:
        fitted, sections = given
        sections |= Redistribute(self.job)
        search = fitted | "Start" >> self.step(transform.start_search)
        for number in range(medians.PASSES):
            count = self.parallel(transform.count_below, AsSingleton(search))
            counts = sections | f"Count{number}" >> count
            below = AsSingleton(counts | f"AddUp{number}" >> AddUp(self.job, transform.add_arrays))
            search |= f"Narrow{number}" >> self.step(transform.narrow_search, below)
        return fitted | "Add" >> self.step(transform.add_medians, AsSingleton(search))


class FitAndTransform(Stage):
    """Gives the same batches transformed, a partitioner for their new size, and what was fitted."""

    def expand(self, partitioned: Partitioned) -> Transformed:
        fitted = partitioned | Fit(self.job)
        metadata = fitted | "Describe" >> self.step(transform.describe, AsSingleton(partitioned[1]))
        ranked, resized = (*partitioned, metadata, fitted) | Apply(self.job)
        return ranked, resized, fitted


class Restore(Stage):
    """Gives the transformed metadata, with any drift, and the basis's transform."""

    def expand(
        self, partitioned: Partitioned
    ) -> tuple[PCollection[DatasetMetadata], PCollection[FittedTransform]]:
        _, found = partitioned | Summarize(self.job)
        fitted = partitioned[1] | "Restore" >> self.step(transform.restore)
        describe = self.step(
            transform.describe_restored, AsSingleton(partitioned[1]), AsIter(found)
        )
        return fitted | "Describe" >> describe, fitted


class TransformLikeBasis(Stage):
    """As `FitAndTransform`, with nothing fitted and so nothing to save."""

    def expand(self, partitioned: Partitioned) -> Partitioned:
        return (*partitioned, *(partitioned | Restore(self.job))) | Apply(self.job)


class Apply(Stage):
    """Takes the batches, the partitioner, the transformed metadata and the fitted transform."""

    def expand(self, given: tuple[PCollection[Any], ...]) -> Partitioned:
        ranked, partitioner, metadata, fitted = given
        applied = ranked | "Apply" >> self.parallel(
            transform.apply, AsSingleton(metadata), AsSingleton(fitted), outputs=(COUNTERS,)
        )
        return applied.main, (partitioner, metadata, applied[COUNTERS.tag]) | Replan(self.job)


class Replan(Stage):
    """Takes the partitioner, the transformed metadata, and each transformed batch's counters."""

    def expand(
        self, given: tuple[PCollection[Partitioner], PCollection[DatasetMetadata], PCollection[Any]]
    ) -> PCollection[Partitioner]:
        partitioner, metadata, counters = given
        replan = self.step(transform.replan, AsSingleton(partitioner), AsSingleton(metadata))
        return counters | AddUp(self.job, add_up) | "Replan" >> replan
