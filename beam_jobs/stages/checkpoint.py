"""Between the two jobs of a fitted build."""

from apache_beam import PCollection
from apache_beam.pvalue import AsIter

from beam_jobs.stages.examples import Examples
from beam_jobs.stages.shuffle import Redistribute
from beam_jobs.stages.step import Stage
from beam_jobs.tasks import checkpoint
from beam_jobs.tasks.checkpoint import METADATA


class SaveCheckpoint(Stage):
    def expand(self, examples: Examples) -> PCollection[bool]:
        batches, metadata = examples
        return metadata | "Save" >> self.step(checkpoint.save, AsIter(batches))


class RestoreCheckpoint(Stage):
    """A step reads the batches' names, so the job's graph does not grow with them."""

    def expand(self, start: PCollection[bytes]) -> Examples:
        restored = start | "Restore" >> self.step(checkpoint.restore, outputs=(METADATA,))
        return restored.main | Redistribute(self.job), restored[METADATA.tag]
