"""Writes and publishes the dataset."""

from typing import Any

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsList, AsSingleton

from beam_jobs.counting.sparse_counts import total
from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.partition import Partitioned
from beam_jobs.stages.shuffle import GroupBlocks
from beam_jobs.stages.stage import Stage
from beam_jobs.stages.transform import Transformed
from beam_jobs.tasks import publish, transform, write
from beam_jobs.tasks.write import LABEL_COUNTS, LENGTHS


class Write(Stage):
    """Sends every example to its shards, and writes the shards, transform and manifest."""

    def expand(self, partitioned: Partitioned | Transformed) -> PCollection[bool]:
        """Writes the dataset, and outputs one element when it is ready to publish."""
        ranked, partitioners, *fitted = partitioned
        partitioner = AsSingleton(partitioners)
        assigned = ranked | "AssignShards" >> self.parallel(
            write.assign_shards, partitioner, outputs=(LABEL_COUNTS,)
        )
        counts = assigned[LABEL_COUNTS.tag] | "AddUpLabels" >> AddUp(self.job, total)
        if self.job.spec.destination.plan_only:
            writing = partitioners | "WriteNothing" >> self.serial(
                write.write_nothing, outputs=(LENGTHS,)
            )
        else:
            blocks = assigned.main | "GroupShards" >> GroupBlocks(self.job)
            writing = blocks | "WriteShards" >> self.parallel(
                write.write_shards, partitioner, outputs=(LENGTHS,)
            )
        lengths = writing[LENGTHS.tag] | "AddUpLengths" >> AddUp(self.job, total)
        if fitted:  # after the shards, so that none of them waits for TensorFlow's import
            save = self.serial(transform.save, AsSingleton(fitted[0]), AsIter(writing.main))
            partitioners |= "SaveTransform" >> save
        # A local worker has Numba loaded, which the launcher would have to import.
        return partitioners | "Complete" >> self.parallel(
            publish.complete, AsSingleton(counts), AsSingleton(lengths), AsList(writing.main)
        )


class Publish(Stage):
    def expand(self, completed: PCollection[bool]) -> PCollection[Any]:
        """Publishes the dataset. Outputs an empty collection for a later task to wait on."""
        last = self.serial(publish.publish, AsIter(completed))
        return completed.pipeline | beam.Impulse() | "Publish" >> last
