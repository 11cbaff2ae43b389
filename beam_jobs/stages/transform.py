"""Fits the flags on the training split, and applies them to every split."""

from typing import Any

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.examples.counters import add_up
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.runners.runtime import Task
from beam_jobs.stages.combine import AddUp, Refine
from beam_jobs.stages.partition import Partitioned
from beam_jobs.stages.shuffle import Redistribute
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks import transform
from beam_jobs.tasks.examples import COUNTERS
from beam_jobs.tasks.job import Job
from beam_jobs.tasks.partition import RankedBatch
from beam_jobs.transform import medians
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.operations import OPERATIONS

Transformed = tuple[
    PCollection[RankedBatch], PCollection[Partitioner], PCollection[FittedTransform]
]


class Fit(Stage):
    """Fits the transform on the training examples, or restores that of an earlier dataset.

    Each batch is summarised, and the summaries are merged in a tree.
    """

    def expand(self, partitioned: Partitioned) -> PCollection[FittedTransform]:
        ranked, partitioner = partitioned
        found = ranked | "Summarize" >> self.parallel(transform.summarize, AsSingleton(partitioner))
        if self.job.spec.may_have_periods:
            steps = partitioner | "Steps" >> self.serial(transform.list_steps)
            steps |= "SpreadSteps" >> Redistribute(self.job)
            summarize = self.parallel(transform.summarize_steps, AsSingleton(partitioner))
            found = (found, steps | "SummarizeSteps" >> summarize) | beam.Flatten()
        merge = transform.merge
        sections = found | "Group0" >> beam.GroupByKey() | "Merge0" >> self.parallel(merge)
        merged = sections | "Group1" >> beam.GroupByKey() | "Merge1" >> self.parallel(merge)
        fitted = partitioner | "Fit" >> self.serial(transform.fit, AsIter(merged))
        has_medians = any(kind.may_need_medians(self.job.spec.fitting) for kind in OPERATIONS)
        if has_medians and not self.job.basis.fitted_dataset:
            return (fitted, sections) | FindMedians(self.job)
        return fitted


class FindMedians(Stage):
    """Adds medians to the fitted transform, by counting passes over the sorted values."""

    def expand(
        self, given: tuple[PCollection[FittedTransform], PCollection[Any]]
    ) -> PCollection[FittedTransform]:
        fitted, sections = given
        sections |= Redistribute(self.job)
        search = fitted | "Start" >> self.serial(transform.start_search)
        search = (sections, search) | Refine(self.job, medians.PASSES, transform.count_keys)
        return fitted | "Add" >> self.serial(transform.add_medians, AsSingleton(search))


class FitAndTransform(Stage):
    """Fits and applies the transform, and replans the shards. Also outputs a new fit to save."""

    def expand(self, partitioned: Partitioned) -> Partitioned | Transformed:
        fitted = partitioned | Fit(self.job)
        metadata = fitted | "Describe" >> self.serial(
            transform.describe, AsSingleton(partitioned[1])
        )
        transformed = (*partitioned, metadata, fitted) | Apply(self.job, transform.apply)
        return transformed if self.job.basis.fitted_dataset else (*transformed, fitted)


class Apply(Stage):
    """Transforms each batch with `task`, and plans the shards again for the examples' new size."""

    def __init__(self, job: Job, task: Task, on_threads: bool = False) -> None:
        super().__init__(job)
        self._task, self._on_threads = task, on_threads

    def expand(self, given: tuple[PCollection[Any], ...]) -> Partitioned:
        """Applies `task`, given the batches, partitioner, new metadata and transform."""
        ranked, partitioner, metadata, fitted = given
        par_do = self.threaded if self._on_threads else self.parallel
        applied = ranked | "Apply" >> par_do(
            self._task, AsSingleton(metadata), AsSingleton(fitted), outputs=(COUNTERS,)
        )
        replan = self.serial(transform.replan, AsSingleton(partitioner), AsSingleton(metadata))
        return applied.main, applied[COUNTERS.tag] | AddUp(self.job, add_up) | "Replan" >> replan
