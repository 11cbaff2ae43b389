"""Writing the dataset."""

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, PDone

from beam_jobs.partitioning.sparse_counts import total
from beam_jobs.stages.partition import Partitioned
from beam_jobs.stages.shuffle import GroupBlocks
from beam_jobs.stages.step import Stage
from beam_jobs.tasks import write
from beam_jobs.tasks.write import LABEL_COUNTS


class Write(Stage):
    """Sends every example to its shards, writes those, and publishes the manifest."""

    def expand(self, partitioned: Partitioned) -> PDone:
        ranked, partitioners = partitioned
        partitioner = AsSingleton(partitioners)
        assigned = ranked | "AssignShards" >> self.parallel(
            write.assign_shards, partitioner, outputs=(LABEL_COUNTS,)
        )
        add_up = beam.CombineGlobally(total).without_defaults()
        counts = AsSingleton(assigned[LABEL_COUNTS.tag] | "AddUpLabels" >> add_up)
        if self.job.spec.destination.plan_only:
            written = partitioners | "WriteNothing" >> self.step(write.write_nothing)
        else:
            shards = assigned.main | "GroupShards" >> GroupBlocks(self.job)
            written = shards | "WriteShards" >> self.parallel(write.write_shard, partitioner)
        _ = partitioners | "Publish" >> self.step(write.publish, counts, AsIter(written))
        return PDone(ranked.pipeline)
