"""Saves and restores the state between the two jobs of a build with --preprocessing-fn."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import PDone

from beam_jobs.stages.examples import Examples
from beam_jobs.stages.partition import EachDataset, Partition, Partitioned
from beam_jobs.stages.shuffle import Redistribute
from beam_jobs.stages.stage import Stage
from beam_jobs.stages.transform import Fit
from beam_jobs.tasks import checkpoint
from beam_jobs.tasks.checkpoint import METADATA


class SaveCheckpoint(Stage):
    """Fits the flags, and saves the result, the metadata and the batches' names."""

    def expand(self, examples: Examples) -> PDone:
        batches, metadata = examples
        _ = examples | Partition(self.job) | EachDataset(self.job, _FitAndSave)
        _ = metadata | "SaveMetadata" >> self.serial(checkpoint.save_metadata)
        sections = batches | "Number" >> self.serial(checkpoint.number) | beam.GroupByKey()
        _ = sections | "SaveBatches" >> self.serial(checkpoint.save_batches)
        return PDone(batches.pipeline)


class _FitAndSave(Stage):
    def expand(self, partitioned: Partitioned) -> PCollection[bool]:
        return partitioned | Fit(self.job) | "Save" >> self.serial(checkpoint.save_transform)


class RestoreCheckpoint(Stage):
    """Restores the checkpoint. Tasks list the batches, so the job's graph stays small."""

    def expand(self, start: PCollection[bytes]) -> Examples:
        listed = start | "List" >> self.serial(checkpoint.list_sections, outputs=(METADATA,))
        sections = listed.main | "SpreadSections" >> Redistribute(self.job)
        batches = sections | "Restore" >> self.serial(checkpoint.restore_batches)
        return batches | "SpreadBatches" >> Redistribute(self.job), listed[METADATA.tag]
