"""Decides how many examples go to each split and shard."""

from collections.abc import Callable

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsList, AsSingleton

from beam_jobs.options.roles import GROUP_BY
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.split_methods import choose_split_method
from beam_jobs.stages.combine import Refine
from beam_jobs.stages.examples import Examples
from beam_jobs.stages.shuffle import GroupBlocks, Redistribute
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks import partition
from beam_jobs.tasks.job import Job
from beam_jobs.tasks.partition import STARTS, RankedBatch

Partitioned = tuple[PCollection[RankedBatch], PCollection[Partitioner]]  # many, and a single one


class Partition(Stage):
    """Counts the examples by split and label, plans the shards, and ranks every batch."""

    def expand(self, examples: Examples) -> Partitioned:
        batches, metadata = examples[0], AsSingleton(examples[1])
        methods = examples[1] | "Start" >> self.serial(
            partition.start_method, *self._shared(examples)
        )
        if (method := choose_split_method(self.job.spec)).divides and method.passes:
            learn = Refine(self.job, method.passes, partition.count_keys, metadata)
            methods = (batches, methods) | learn
        sections = (
            batches
            | "Count" >> self.parallel(partition.count_cells, metadata, AsSingleton(methods))
            | "GroupSections" >> beam.GroupByKey()
        )
        totals = AsList(sections | "AddUpSections" >> self.parallel(partition.add_up_section))
        planned = methods | "Plan" >> self.serial(
            partition.plan_shards, metadata, totals, outputs=(STARTS,)
        )
        ranked = sections | "Rank" >> self.parallel(
            partition.rank, metadata, AsSingleton(planned[STARTS.tag])
        )
        return ranked | Redistribute(self.job), planned.main

    def _shared(self, examples: Examples) -> list[AsList]:
        """Returns a side input of the groups that two inputs share, if any could."""
        spec = self.job.spec
        has_named = spec.splitting.whole or self.job.basis.extends
        if spec.splitting.by != GROUP_BY or not has_named or "separate_groups" in spec.settings:
            return []
        shared = (
            examples[1]
            | "ListGroups" >> self.serial(partition.list_groups)
            | "SpreadGroups" >> Redistribute(self.job)
            | "SendGroups" >> self.parallel(partition.send_groups)
            | GroupBlocks(self.job)
            | "CompareGroups" >> self.parallel(partition.compare_groups)
        )
        return [AsList(shared)]


class EachDataset(Stage):
    """Runs `stage` for the dataset, or for each fold, and outputs all the results."""

    def __init__(self, job: Job, stage: Callable[[Job], beam.PTransform]) -> None:
        super().__init__(job)
        self._stage = stage

    def expand(self, partitioned: Partitioned) -> PCollection[bool]:
        if not self.job.spec.splitting.folds:
            return partitioned | self._stage(self.job)
        (ranked, parts), ends = partitioned, []
        for job in self.job.datasets:
            partitioner = parts | f"Plan{job.fold}" >> Stage(job).serial(partition.plan_fold)
            ends.append((ranked, partitioner) | f"Fold{job.fold}" >> self._stage(job))
        return ends | beam.Flatten()
