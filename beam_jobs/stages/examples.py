"""The second pass over the input."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsSingleton

from beam_jobs.examples.batch import ExampleBatch
from beam_jobs.examples.counters import add_up
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.scan import Scanned
from beam_jobs.stages.shuffle import GroupBlocks
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks import examples, input_order
from beam_jobs.tasks.examples import BLOCKS, COUNTERS
from beam_jobs.wiring import most_shuffles

Examples = tuple[PCollection[ExampleBatch], PCollection[DatasetMetadata]]  # many, and a single one


class RestoreInputOrder(Stage):
    """Puts shuffled examples back in the input's order, in new batches."""

    def expand(self, given: Examples) -> PCollection[ExampleBatch]:
        batches, metadata = given[0], AsSingleton(given[1])
        samples = batches | "Sample" >> self.parallel(input_order.sample, metadata)
        pooled = AsSingleton(samples | AddUp(self.job, input_order.pooled))
        blocks = batches | "Send" >> self.parallel(input_order.send, metadata, pooled)
        return blocks | GroupBlocks(self.job) | "Sort" >> self.parallel(input_order.sort, metadata)


class MakeExamples(Stage):
    """Reads typed rows, runs the steps on them, and counts the kept and dropped rows."""

    def expand(self, scanned: Scanned) -> Examples:
        (chunks, plans), spec = scanned, self.job.spec
        plan, outputs = AsSingleton(plans), (BLOCKS, COUNTERS)
        legs = [chunks | "Read" >> self.parallel(examples.read, plan, outputs=outputs)]
        for leg in range(1, most_shuffles(spec, self.job.basis) + 1):
            buckets = legs[-1][BLOCKS.tag] | f"Shuffle{leg}" >> GroupBlocks(self.job)
            resume = self.parallel(examples.resume, plan, leg, outputs=outputs)
            legs.append(buckets | f"Resume{leg}" >> resume)
        counters = [each[COUNTERS.tag] for each in legs] | beam.Flatten() | AddUp(self.job, add_up)
        batches = legs[0].main
        if legs[1:]:  # the input may turn out to need fewer shuffles, and its steps to end earlier
            batches = [each.main for each in legs] | "AllBatches" >> beam.Flatten()
        metadata = plans | "Describe" >> self.serial(examples.describe, AsSingleton(counters))
        if "step_labels" in spec.settings:
            index = self.parallel(examples.index_step_labels, AsSingleton(metadata))
            batches |= "IndexStepLabels" >> index
        if spec.splitting.in_order and legs[1:]:
            batches = (batches, metadata) | RestoreInputOrder(self.job)
        return batches, metadata
